use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Method, Request, Response};
use http_body::Body;
use http_body_util::Full;
use tokio::time::Instant;

use super::{Receiver, Rejection, body};
use crate::{Provider, inbox::Stored};

impl<P: Provider, B: Body<Data: Send> + Send + 'static> tower_service::Service<Request<B>>
    for Receiver<P>
{
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (receiver, started) = (self.clone(), Instant::now());
        Box::pin(async move {
            let result = receiver.serve(request, started + Self::time_to_answer()).await;
            Ok(receiver.reply(result, started).to_response())
        })
    }
}

impl<P: Provider> Receiver<P> {
    async fn serve(
        &self,
        request: Request<impl Body>,
        deadline: Instant,
    ) -> Result<Stored, Rejection> {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return Err(Rejection::NotPost);
        }
        let body = body::read(body, self.verifier.max_body_bytes(), deadline).await?;
        self.store(&head.headers, &body.bytes, deadline).await
    }
}
