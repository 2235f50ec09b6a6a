//! `trigger`, `audit` and `serve`, run as a program.

use std::process::Stdio;

use axum::Router;
use testkit::{Fixture, Mock, Profile, novex::SECRET};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};
use webhook_core::signature::Verifier;

use crate::support::{answering, serve, verifying};

for_each_provider!(
    trigger_and_audit_pass_a_sound_endpoint,
    trigger_names_the_payment_and_repeats_it
);

pub(crate) fn cli(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_webhook-testkit"));
    command.args(arguments).env_clear().kill_on_drop(true);
    command
}

/// The exit code, and all that was printed.
pub(crate) async fn run(command: &mut Command) -> (i32, String) {
    let output = command.output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

async fn trigger_and_audit_pass_a_sound_endpoint<P: Profile>() {
    let url = serve(verifying::<P>()).await;
    for arguments in
        [["trigger", P::NAME, P::PAID, "--to", &url].as_slice(), &["audit", P::NAME, "--url", &url]]
    {
        let (code, text) =
            run(cli(arguments).env(P::SECRET_VARIABLE, format!("\"{}\"\r\n", P::SECRET))).await;
        assert_eq!(code, 0, "{text}");
    }
}

async fn trigger_names_the_payment_and_repeats_it<P: Profile>() {
    let (sender, mut deliveries) = tokio::sync::mpsc::unbounded_channel();
    let note = move |headers: http::HeaderMap, body: String| {
        let verifier = Verifier::<P>::new(P::SECRET).unwrap();
        let identity = verifier.authenticate(&headers, body.as_bytes()).unwrap().identity();
        let json: serde_json::Value = body.parse().unwrap();
        sender.send((identity, Fixture::<P>::from_json(json, 0))).unwrap();
        std::future::ready(())
    };
    let (url, mock) = (serve(Router::new().fallback(note)).await, Mock::<P>::start().await);
    mock.add_endpoint(&url, P::SECRET);
    for way in [["--to", &url], ["--via", mock.base_url()]] {
        let mut command = cli(&["trigger", P::NAME, P::PAID, "--duplicate"]);
        command.args(["--reference", "1234", "--resource", "pay-7"]).args(way);
        let (code, text) = run(command.env(P::SECRET_VARIABLE, P::SECRET)).await;
        assert_eq!((code, text.matches("pay-7").count()), (0, 2), "{text}");
        let (first, second) = (deliveries.recv().await.unwrap(), deliveries.recv().await.unwrap());
        assert_eq!(first.0, second.0, "{way:?}");
        assert_eq!(first.1.resource_id(), "pay-7");
        assert_eq!(first.1.get(P::FIELDS.reference), "1234");
    }
}

#[tokio::test]
async fn set_keeps_text_as_text_and_numbers_as_numbers() {
    let echo = async |novex::Verified { event, .. }: novex::Verified| {
        let data = &event.json().parse::<serde_json::Value>().unwrap()["data"];
        format!("{} {} {}", data["reference"], data["amount"], data["description"])
            .replace('"', "~")
    };
    let url =
        serve(Router::new().fallback(echo).with_state(novex::Verifier::new(SECRET).unwrap())).await;
    let mut command = cli(&["trigger", "novex", "charge.paid", "--to", &url, "--secret", SECRET]);
    command.args([
        "--set",
        "data.reference=48219",
        "--set",
        "data.amount=5990",
        "--set",
        "data.description:=null",
    ]);
    let (_, text) = run(&mut command).await;
    assert!(text.contains("~48219~ 5990 null"), "{text}");
}

#[tokio::test]
async fn failures_exit_1_and_mistakes_exit_2() {
    let (lax, noisy) = (
        serve(answering(200)).await,
        serve(Router::new().fallback(async || (http::StatusCode::GONE, "\x1b[2J"))).await,
    );
    let remote = "https://shop.invalid/webhooks";
    let cases: [(&[&str], _, _); _] = [
        (&["audit", "novex", "--url", &lax], 1, "FAIL  refuses a forged event"),
        (&["trigger", "novex", "charge.paid", "--to", &noisy], 1, r#"NOT delivered: 410 Gone in"#),
        (&["audit", "novex", "--url", remote], 2, "--allow-remote"),
        (&["trigger", "novex", "charge.paid", "--to", remote], 2, "--allow-remote"),
        (&["trigger", "novex", "charge.paid", "--via", remote], 2, "must be on loopback"),
        (&["serve", "novex", "--to", remote], 2, "--allow-remote"),
        (&["trigger", "novex", "paid", "--to", &lax], 2, "choose from charge.paid"),
        (
            &["trigger", "novex", "charge.paid", "--to", &lax, "--set", "amount"],
            2,
            "must look like",
        ),
        (&["audit", "fluxis", "--url", &lax, "--secret", "changeme"], 2, "placeholder"),
        (&["serve", "fluxis", "--to", &lax, "--secret", "# paste it here"], 2, "only a comment"),
        (&["trigger", "fluxis", "completed", "--to", &lax], 2, "set FLUXIS_WEBHOOK_SECRET"),
    ];
    for (arguments, expected_code, expected_text) in cases {
        let (code, text) = run(cli(arguments).env("NOVEX_WEBHOOK_SECRET", SECRET)).await;
        assert!(
            code == expected_code && text.contains(expected_text) && !text.contains('\x1b'),
            "{arguments:?}: {code} {text}"
        );
    }
}

#[tokio::test]
async fn serve_prints_its_variables_and_delivers_what_is_triggered() {
    let url = serve(verifying::<novex::Novex>()).await;
    let mut server = cli(&["serve", "novex", "--to", &url])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut exports = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut trigger = cli(&["trigger", "novex", "charge.refunded", "--set", "data.id=ch_7"]);
    for name in ["NOVEX_BASE_URL", "NOVEX_API_KEY", "NOVEX_WEBHOOK_SECRET"] {
        trigger.env(
            name,
            exports
                .next_line()
                .await
                .unwrap()
                .unwrap()
                .strip_prefix(&format!("export {name}="))
                .unwrap(),
        );
    }
    let (code, text) = run(&mut trigger).await;
    assert!(code == 0 && text.contains("1 endpoint"), "{text}");

    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let (_hint, attempt) = (log.next_line().await, log.next_line().await.unwrap().unwrap());
    assert!(
        attempt.contains(&format!("charge.refunded ch_7 to {url}, attempt 1: 200 OK")),
        "{attempt}"
    );
}

#[tokio::test]
async fn a_closed_pipe_is_a_quiet_exit_with_the_usual_code() {
    let (sound, lax) = (serve(verifying::<novex::Novex>()).await, serve(answering(200)).await);
    let cases: [(&[&str], _); _] = [
        (&["audit", "novex", "--url", &sound], 0),
        (&["audit", "novex", "--url", &lax], 1),
        (&["trigger", "novex", "charge.paid", "--to", &sound], 0),
        (&["sign", "novex"], 0),
    ];
    for (arguments, code) in cases {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = cli(arguments);
        command.env("NOVEX_WEBHOOK_SECRET", SECRET).stdin(Stdio::null());
        let child = command.stdout(closed).stderr(Stdio::piped()).spawn().unwrap();
        let output = child.wait_with_output().await.unwrap();
        assert_eq!(
            (output.status.code(), &*output.stderr),
            (Some(code), &b""[..]),
            "{arguments:?}"
        );
    }
}
