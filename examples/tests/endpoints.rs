//! The `endpoints` example, run as a program against the mocks.

use axum::Router;
use novex::{
    Inbox,
    generic::{Receiver, Verifier},
};
use testkit::{Fixture, Mock, Profile};
use tokio::{net::TcpListener, process::Command};

struct Terminal<P: Profile> {
    mock: Mock<P>,
    secret: String,
}

impl<P: Profile> Terminal<P> {
    /// Standard output on success, and standard error on failure.
    async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_endpoints-under-test"));
        command.env_clear().envs(self.mock.variables()).env(P::SECRET_VARIABLE, &self.secret);
        let output = command.arg(P::NAME).args(arguments).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// Creates an endpoint, serves it, and checks the commands that all providers share.
    async fn with_endpoint() -> (Self, String) {
        let mut terminal = Self { mock: Mock::start().await, secret: String::new() };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let created = terminal.run(&["create", &url]).await.unwrap();
        let id = value_after(&created, "id: ");
        terminal.secret = value_after(&created, "_SECRET=");
        let receiver = Receiver::new(
            Verifier::<P>::new(&terminal.secret).unwrap(),
            &Inbox::temporary().await.unwrap(),
        );
        tokio::spawn(async {
            axum::serve(listener, Router::new().fallback_service(receiver)).await
        });

        assert_eq!(terminal.run(&["list"]).await.unwrap(), format!("{id}\tactive\t{url}\n"));
        terminal.mock.emit(Fixture::paid()).await;
        assert!(terminal.run(&["deliveries"]).await.unwrap().ends_with("\t200\tdelivered\n"));
        terminal.run(&["test", &id]).await.unwrap();
        assert!(terminal.run(&["delete", "nothing"]).await.unwrap_err().contains("not found"));
        (terminal, id)
    }
}

fn value_after(text: &str, label: &str) -> String {
    text.split_once(label).unwrap().1.lines().next().unwrap().into()
}

#[tokio::test]
async fn nexiuz_retries_and_rotates_in_place() {
    let (terminal, id) = Terminal::<nexiuz::Nexiuz>::with_endpoint().await;
    terminal.mock.set_faults(testkit::Faults::seeded(1).drop(1.0));
    terminal.mock.emit(Fixture::paid()).await;
    assert_eq!(terminal.run(&["retry", &id]).await.unwrap(), "1 of 1 failed deliveries retried\n");
    terminal.mock.settle().await;
    terminal.mock.assert_all_delivered();
    assert_ne!(
        value_after(&terminal.run(&["rotate", &id]).await.unwrap(), "_SECRET="),
        terminal.secret
    );
    terminal.run(&["delete", &id]).await.unwrap();
    assert_eq!(terminal.run(&["list"]).await.unwrap(), "");
}

#[tokio::test]
async fn fluxis_rotates_by_replacement_and_cannot_retry() {
    let (terminal, id) = Terminal::<fluxis::Fluxis>::with_endpoint().await;
    let replacement = value_after(&terminal.run(&["rotate", &id]).await.unwrap(), "id: ");
    assert!(
        terminal
            .run(&["retire", &id, &replacement])
            .await
            .unwrap_err()
            .contains("no successful delivery")
    );
    assert!(
        terminal.run(&["retry", &id]).await.unwrap_err().contains("cannot send a delivery again")
    );
}

#[tokio::test]
async fn novex_rotates_only_to_another_url() {
    let (mut terminal, id) = Terminal::<novex::Novex>::with_endpoint().await;
    assert!(terminal.run(&["rotate", &id]).await.unwrap_err().contains("repeated URL"));
    terminal.run(&["rotate", &id, "http://127.0.0.1:1/v2"]).await.unwrap();
    terminal.secret = "whsec_YW5vdGhlci1lbmRwb2ludHMtc2VjcmV0".into();
    assert!(terminal.run(&["test", &id]).await.unwrap_err().contains("not delivered: HTTP 401"));
}

#[tokio::test]
async fn a_missing_variable_is_named() {
    let output = Command::new(env!("CARGO_BIN_EXE_endpoints-under-test"))
        .env_clear()
        .args(["novex", "list"])
        .output()
        .await
        .unwrap();
    assert_eq!(
        (output.status.code(), &*output.stderr),
        (Some(1), &b"error: NOVEX_API_KEY is not set\n"[..])
    );
}
