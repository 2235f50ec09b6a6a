//! The `marketplace` example as real processes, on the mocks.

mod site;

use std::time::Duration;

use futures_util::{StreamExt, future::join3, stream};
use novex::{
    Inbox,
    inbox::{Filter, Origin, Reason},
};
use site::{KEY, PATIENCE, PUBLIC_URL, Site, marketplace, pay, until};
use testkit::{Stall, fluxis::completed, nexiuz::pix_settled, novex::charge_paid};
use tokio::{io::AsyncWriteExt, net::TcpStream, process::Command, time::timeout};

macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(super::Site::on_sqlite().await).await;
            }
        )+}
        mod postgres {$(
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs TEST_POSTGRES_URL"]
            async fn $test() {
                super::$test(super::Site::on_postgres().await).await;
            }
        )+}
    };
}

on_both!(
    two_instances_start_together_and_sign_sellers_up,
    a_kill_while_creating_or_rotating_loses_nothing,
    a_leaked_secret_is_refused_by_both_instances,
    a_watched_charge_is_found_after_novex_disables_the_endpoint,
    sigterm_ends_it_despite_half_sent_requests,
);

async fn two_instances_start_together_and_sign_sellers_up(site: Site) {
    let instances = <[_; 2]>::from(tokio::join!(site.start(), site.start()));
    site.until_live(3).await;
    assert_eq!(site.endpoints().len(), 3);

    let sign_up = async |number: usize| {
        let seller = format!("seller-{number}");
        assert_eq!(instances[number % 2].call("POST", &format!("/sellers/{seller}")).await.0, 200);
        pay(&site.fluxis, completed().set("data.account_id", seller)).await
    };
    let traffic = stream::iter(0..20).then(|_| site.pay_at_each()).concat();
    let sellers = stream::iter(0..200).map(sign_up).buffer_unordered(16).collect::<Vec<_>>();
    site.assert_ledger(<[_; 2]>::from(tokio::join!(traffic, sellers)).concat()).await;
    let endpoints = site.endpoints();
    assert!(endpoints.len() == 203 && endpoints.iter().all(|endpoint| endpoint.is_active));
    assert_eq!(instances[0].call("GET", "/health").await, (200, "all is well\n".into()));

    let taken = format!("/sellers/{}", testkit::fluxis::ACCOUNT_ID);
    assert_eq!(instances[0].call("POST", &taken).await.0, 409);
    assert_eq!(instances[0].call("POST", "/sellers/a%00b").await.0, 400);
}

/// Starts an instance, and kills it in its first change at each provider.
async fn kill_midway(site: &Site, stall: Stall) {
    // Fluxis's first is its login.
    let stalls =
        join3(site.nexiuz.stall(0, stall), site.fluxis.stall(1, stall), site.novex.stall(0, stall));
    let instance = site.start().await;
    timeout(PATIENCE, stalls).await.expect("it calls each provider");
    site.kill(instance).await;
}

async fn a_kill_while_creating_or_rotating_loses_nothing(site: Site) {
    // While creating, and then while mending what that left.
    for stall in [Stall::BeforeEffect, Stall::AfterEffect, Stall::BeforeEffect, Stall::AfterEffect]
    {
        kill_midway(&site, stall).await;
    }
    let instance = site.start().await;
    site.until_live(3).await;
    let (old, mut paid) = (site.endpoints(), site.pay_at_each().await);
    assert_eq!(old.len(), 3);
    site.assert_ledger(paid.clone()).await;
    site.kill(instance).await;

    for source in ["nexiuz", "fluxis", "novex"] {
        site.inbox.rotate(source).await.unwrap();
    }
    for stall in [Stall::BeforeEffect, Stall::AfterEffect, Stall::AfterEffect] {
        kill_midway(&site, stall).await;
    }
    let instance = site.start().await;
    site.until_live(3).await;
    paid.extend(site.pay_at_each().await);
    site.assert_ledger(paid.clone()).await;
    site.kill(instance).await;

    // Takes the first digit off each endpoint's time, which ends the overlap.
    site.select(r#"UPDATE webhook_sources SET record = replace(record, '"since":1', '"since":')"#)
        .await;
    let _instance = site.start().await;
    until("the old endpoints are gone", async || site.endpoints().len() == 3).await;
    assert!(site.endpoints().iter().zip(old).all(|(new, old)| new.secret != old.secret));
    paid.extend(site.pay_at_each().await);
    site.assert_ledger(paid).await;
}

async fn a_leaked_secret_is_refused_by_both_instances(site: Site) {
    let instances = <[_; 2]>::from(tokio::join!(site.start(), site.start()));
    site.until_live(3).await;
    let (old, mut paid) = (site.nexiuz.endpoints().remove(0), site.pay_at_each().await);
    let path = old.url.strip_prefix(PUBLIC_URL).unwrap();

    let leaked = site.inbox.rotate_leaked("nexiuz").await.unwrap();
    for instance in &instances {
        let target = testkit::Target::url(&format!("http://{}/webhooks{path}", instance.address));
        let answer = target.unwrap().send(&pix_settled().signed(&old.secret), PATIENCE).await;
        assert_eq!(answer.status.unwrap(), 401);
    }
    site.until_live(3).await;
    paid.extend(site.pay_at_each().await);
    site.assert_ledger(paid).await;
    assert_eq!(site.inbox.list(Filter::default().verified_by(leaked[0])).await.unwrap().len(), 1);
}

async fn a_watched_charge_is_found_after_novex_disables_the_endpoint(site: Site) {
    let instance = site.start().await;
    site.until_live(3).await;
    assert_eq!(instance.call("POST", "/orders/novex/ch_1").await.0, 200);
    site.kill(instance).await;
    site.novex.set_endpoint_active(&site.novex.endpoints()[0].url, false);
    site.novex.emit(charge_paid().resource("ch_1")).await;

    let _instance = site.start().await;
    site.assert_ledger(vec!["novex ch_1 paid".into()]).await;
    let is_back = async || matches!(&site.novex.endpoints()[..], [endpoint] if endpoint.is_active);
    until("the endpoint is back", is_back).await;
}

async fn sigterm_ends_it_despite_half_sent_requests(site: Site) {
    let mut instance = site.start().await;
    site.until_live(3).await;
    let path = site.novex.endpoints()[0].url.replace(PUBLIC_URL, "/webhooks");
    let head = format!("POST {path} HTTP/1.1\r\nhost: marketplace\r\ncontent-length: 100\r\n");
    let mut clients = Vec::new();
    for half in [head.clone(), head + "\r\n{"] {
        clients.push(TcpStream::connect(&instance.address).await.unwrap());
        clients.last_mut().unwrap().write_all(half.as_bytes()).await.unwrap();
    }
    site.assert_ledger(site.pay_at_each().await).await;
    assert_eq!(instance.call("GET", "/ready").await.0, 200);

    let signal = format!("kill -TERM {}", instance.process.id().unwrap());
    assert!(Command::new("sh").args(["-c", &signal]).status().await.unwrap().success());
    let ended = timeout(Duration::from_secs(20), instance.process.wait()).await;
    assert!(ended.expect("it ends within its grace").unwrap().success());
}

/// What it says as it refuses to start.
async fn refusal(command: &mut Command) -> String {
    let output = timeout(PATIENCE, command.output()).await.expect("it does not start").unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_start_names_what_is_missing() {
    let site = Site::on_sqlite().await;
    let said = refusal(marketplace().envs(site.novex.variables())).await;
    for name in ["DATABASE_URL", "WEBHOOK_PUBLIC_URL", "WEBHOOK_STORE_KEY"] {
        assert!(said.contains(&format!("{name} is not set")), "{said}");
    }
    let credentials = ["NEXIUZ_API_TOKEN", "FLUXIS_API_KEY", "NOVEX_API_KEY"];
    for name in credentials.into_iter().chain(["FLUXIS_API_SECRET", "WEBHOOK_STORE_KEY"]) {
        let said = refusal(site.command().env_remove(name)).await;
        assert!(said.contains(&format!("{name} is not set")), "{said}");
    }
    let mut bare = marketplace();
    bare.env("DATABASE_URL", &site.database).env("WEBHOOK_PUBLIC_URL", PUBLIC_URL);
    let said = refusal(bare.env("WEBHOOK_STORE_KEY", KEY)).await;
    assert!(credentials.iter().all(|name| said.contains(name)), "{said}");
    let said = refusal(site.command().env("WEBHOOK_ACCEPT_TEST_EVENTS", "maybe")).await;
    assert!(said.contains("`true` or `false`"), "{said}");
    assert_eq!(site.calls(), 0);
}

#[tokio::test]
async fn a_start_names_the_variable_that_is_wrong_and_no_password() {
    let site = Site::on_sqlite().await;
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let unheard = unheard.local_addr().unwrap();
    for (name, value, why) in [
        ("DATABASE_URL", &*format!("postgres://shop:hunter2@{unheard}/shop"), "refused"),
        ("DATABASE_URL", &format!("postgres://shop:hunter2/x@{unheard}/shop"), "percent-encode"),
        ("DATABASE_URL", "mysql://shop:hunter2@db/shop", "must start with"),
        ("DATABASE_URL", "sqlite::memory:", "in-memory"),
        ("WEBHOOK_PUBLIC_URL", "shop.example/webhooks", "is not a URL"),
        ("WEBHOOK_PUBLIC_URL", "https://shop:hunter2@shop.example", "user name"),
        ("WEBHOOK_MOVING", &format!("http://old.example {PUBLIC_URL}"), "must be HTTPS"),
        ("NEXIUZ_BASE_URL", "api.example", "is not a URL"),
        ("FLUXIS_BASE_URL", "http://api.example", "must be HTTPS"),
        ("NOVEX_BASE_URL", "https://shop:hunter2@api.example", "user name"),
        ("NOVEX_API_KEY", "Bearer hunter2", "starts with `Bearer`"),
    ] {
        let said = refusal(site.command().env(name, value)).await;
        assert!(said.contains(name) && said.contains(why) && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn a_copy_or_a_wrong_key_does_not_start() {
    let site = Site::on_sqlite().await;
    let instance = site.start().await;
    site.until_live(3).await;
    site.kill(instance).await;
    let endpoints = site.endpoints();

    let said = refusal(site.command().env("WEBHOOK_PUBLIC_URL", "https://staging.example")).await;
    assert!(said.contains("WEBHOOK_PUBLIC_URL") && said.contains("If this is a copy"), "{said}");
    let said = refusal(site.command().env("WEBHOOK_STORE_KEY", "ab".repeat(32))).await;
    assert!(said.contains("does not open the stored secrets"), "{said}");
    assert_eq!(site.endpoints(), endpoints);
}

#[tokio::test]
async fn a_mistyped_url_is_corrected_by_variables_as_an_env_file_gives_them() {
    let (site, mistyped) = (Site::on_sqlite().await, "https://typo.example");
    let instance = site.start_with(site.command().env("WEBHOOK_PUBLIC_URL", mistyped)).await;
    site.until_live(3).await;
    site.kill(instance).await;

    let mut command = site.command();
    command.env("WEBHOOK_PUBLIC_URL", format!("\"{PUBLIC_URL}\" # corrected"));
    command.env("WEBHOOK_MOVING", format!("{mistyped} {PUBLIC_URL}"));
    let _instance = site.start_with(&mut command).await;
    let said = refusal(site.command().env("WEBHOOK_PUBLIC_URL", mistyped)).await;
    assert!(said.contains(&format!("endpoints are at {PUBLIC_URL},")), "{said}");
}

#[tokio::test]
async fn variables_choose_a_sandbox_and_an_endpoint_made_by_hand() {
    let site = Site::on_sqlite().await;
    site.novex.add_endpoint(&format!("{PUBLIC_URL}/novex"), testkit::novex::SECRET);
    let mut command = site.command();
    command.env("NOVEX_WEBHOOK_SECRET", testkit::novex::SECRET);
    let _instance = site.start_with(command.env("WEBHOOK_ACCEPT_TEST_EVENTS", "true")).await;
    site.until_live(3).await;
    let mut paid = site.pay_at_each().await;
    paid.push(pay(&site.nexiuz, pix_settled().in_test_environment()).await);
    site.assert_ledger(paid).await;
    assert_eq!(site.endpoints().len(), 3);
}

#[tokio::test]
async fn a_secrets_variable_does_not_give_a_receivers_account_a_second_name() {
    let (site, secret) = (Site::on_sqlite().await, testkit::novex::SECRET);
    let receiver = novex::Receiver::new(novex::Verifier::new(secret).unwrap(), &site.inbox);
    let delivery = charge_paid().signed(secret);
    let receiver = receiver.with_source("main");
    assert_eq!(receiver.receive(&delivery.headers, delivery.body.as_bytes()).await.status(), 200);
    let said = refusal(site.command().env("NOVEX_WEBHOOK_SECRET", secret)).await;
    assert!(said.contains("\"main\"") && said.contains("_WEBHOOK_SECRET"), "{said}");
}

#[tokio::test]
async fn the_demonstration_leaves_a_database_to_look_into() {
    let folder = tempfile::tempdir().unwrap();
    let output = marketplace().env("TMPDIR", folder.path()).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let said = String::from_utf8(output.stdout).unwrap();
    let last = said.lines().last().unwrap().strip_suffix(" webhook-console ui").unwrap();
    let inbox = Inbox::open(last.strip_prefix("DATABASE_URL=").unwrap()).await.unwrap();

    let entries = inbox.list(Filter::default()).await.unwrap();
    let count = |reason| entries.iter().filter(|entry| entry.reason == Some(reason)).count();
    assert_eq!([Reason::GaveUp, Reason::Failed, Reason::TestEvent].map(count), [3, 2, 1]);
    assert!(entries.iter().any(|entry| entry.origin == Origin::Polled));
    assert!(entries.iter().all(|entry| entry.reference.is_some()), "{entries:#?}");
}
