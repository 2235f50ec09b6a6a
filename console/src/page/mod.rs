//! The console as a page. Every path is one step below the token, so links are relative.

mod chart;
mod events;
mod guard;
mod layout;
mod overview;
mod query;
mod repair;
mod source;
mod story;

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result, anyhow};
use axum::{
    Router,
    extract::FromRef,
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    middleware,
    response::Redirect,
    routing::{get, post},
};
use tokio::net::TcpListener;
use webhook_core::inbox::Inbox;

use self::{layout::Refusal, repair::Runs};

pub(crate) struct Server {
    listener: TcpListener,
    token: Arc<str>,
    url: String,
}

#[derive(Clone)]
struct App {
    inbox: Inbox,
    runs: Arc<Runs>,
}

impl FromRef<App> for Inbox {
    fn from_ref(app: &App) -> Self {
        app.inbox.clone()
    }
}

impl Server {
    pub(crate) async fn listen(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener
            .with_context(|| format!("cannot listen on port {port}, so give another --port"))?;
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        let token = const_hex::encode(random);
        Ok(Self {
            url: format!("http://{}/{token}/", listener.local_addr()?),
            token: token.into(),
            listener,
        })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Until Ctrl-C.
    pub(crate) async fn serve(self, inbox: &Inbox) -> Result<()> {
        let style = ([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"));
        let router = Router::new()
            .route("/{token}", get(async |uri: Uri| Redirect::to(&format!("{}/", uri.path()))))
            .route("/{token}/", get(overview::overview))
            .route("/{token}/style.css", get(style))
            .route("/{token}/find", get(story::find))
            .route("/{token}/event", get(events::event).post(events::reveal))
            .route("/{token}/events", get(events::list))
            .route("/{token}/failures", get(events::failures))
            .route("/{token}/audit", get(events::audit))
            .route("/{token}/preview", get(repair::preview))
            .route("/{token}/apply", post(repair::apply))
            .route("/{token}/progress", get(repair::progress))
            .route("/{token}/source", get(source::source).post(source::ask))
            .fallback(async || Refusal(StatusCode::NOT_FOUND, "there is no such page".into()))
            .layer(middleware::from_fn_with_state(self.token, guard::guard))
            .with_state(App { inbox: inbox.clone(), runs: Arc::default() });
        tokio::select! {
            served = axum::serve(self.listener, router) => Ok(served?),
            stopped = tokio::signal::ctrl_c() => Ok(stopped?),
        }
    }
}
