//! The extractor, the mocks and the command line.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use nexiuz::Nexiuz;
use testkit::{Fixture, Mock, Profile};
use tower::ServiceExt;
use webhook_core::{receiver::Verified, signature::Verifier};

use crate::{
    measure::{race_async, typical},
    payload,
    table::{self, Target},
};

fn extracting<P: Profile>() -> Router {
    Router::new()
        .fallback(async |_: Verified<P>| ())
        .with_state(Verifier::<P>::new(P::SECRET).unwrap())
}

pub async fn run() -> Result<()> {
    let standard = std::sync::Arc::new(standardwebhooks::Webhook::new(Nexiuz::SECRET)?);
    let by_hand = Router::new().fallback(async move |headers: HeaderMap, body: Bytes| {
        let is_event = standard.verify(&body, &headers).is_ok()
            && serde_json::from_slice::<serde_json::Value>(&body).is_ok();
        if is_event { StatusCode::OK } else { StatusCode::UNAUTHORIZED }
    });
    let (ours, by_hand) = (extracting::<Nexiuz>(), by_hand.with_state(()));
    for (name, size) in payload::SIZES.into_iter().step_by(2) {
        let request = payload::signed::<Nexiuz>(size).request("/");
        let call = async |app: &Router| {
            assert_eq!(app.clone().oneshot(request.clone()).await.unwrap().status(), 200)
        };
        let [ours, theirs] =
            race_async(5000, async || call(&ours).await, async || call(&by_hand).await).await;
        table::times(
            &format!("Nexiuz extractor in a router, {name}"),
            ours,
            "standardwebhooks, `Value`",
            theirs,
            Target::None,
        );
    }

    mock::<Nexiuz>().await?;
    mock::<fluxis::Fluxis>().await?;
    mock::<novex::Novex>().await?;

    let program = std::env::current_exe()?.with_file_name("webhook-testkit");
    let sign = async |_| {
        let output = std::process::Command::new(&program)
            .args(["sign", "novex", "--secret", "whsec_anything"])
            .output();
        ensure!(output.context("bench/run builds the command line")?.status.success());
        Ok(())
    };
    table::alone(
        "`webhook-testkit sign`, start to exit",
        Duration::from_secs_f64(typical(51, sign).await?),
        None,
    );
    Ok(())
}

async fn mock<P: Profile>() -> Result<()> {
    let start = async |_| {
        Mock::<P>::start().await.client();
        Ok(())
    };
    table::alone(
        &format!("Start the {} mock and its client", P::NAME),
        Duration::from_secs_f64(typical(51, start).await?),
        Some(Duration::from_millis(10)),
    );
    let deliver = async |_| {
        let mock = Mock::<P>::start().await;
        mock.add_endpoint("https://shop.example/", P::SECRET);
        mock.deliver_into(extracting::<P>());
        for _ in 0..1000 {
            mock.emit(Fixture::paid()).await;
        }
        mock.assert_all_delivered();
        Ok(())
    };
    table::alone(
        &format!("1,000 {} deliveries into a router", P::NAME),
        Duration::from_secs_f64(typical(5, deliver).await?),
        Some(Duration::from_secs(1)),
    );
    Ok(())
}
