//! `from_env`. Setting a variable in this process is `unsafe`, so each case runs in a child.

use std::{env, process::Command};

use serde_json::json;

use crate::{
    LIST, empty_list, fluxis_login,
    stub::{Stub, answer},
};

const ROLE: &str = "CLIENT_TEST_CHILD";

/// In the child, the role that it was given. Each test is both the parent and the child.
fn role() -> Option<String> {
    env::var(ROLE).ok()
}

fn run_child(test: &str, role: &str, variables: &[(&str, &str)]) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &format!("environment::{test}")]);
    let is_ours =
        |name: &str| ["NEXIUZ_", "FLUXIS_", "NOVEX_"].iter().any(|it| name.starts_with(it));
    for (name, _) in env::vars_os().filter(|(name, _)| is_ours(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    let output = command.env(ROLE, role).envs(variables.iter().copied()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

#[tokio::test]
async fn each_variable_reaches_the_request() {
    if let Some(base_url) = role() {
        let nexiuz = nexiuz::Client::from_env().unwrap();
        let fluxis = fluxis::Client::from_env().unwrap();
        let novex = novex::Client::from_env().unwrap();
        // Nothing is sent unless all three left their default base URLs.
        assert_eq!(format!("{nexiuz:?}{fluxis:?}{novex:?}").matches(&base_url).count(), 3);
        nexiuz.statement_page(None).await.unwrap();
        fluxis.endpoints_page().await.unwrap();
        novex.endpoints_page().await.unwrap();
        return;
    }
    let stub = Stub::start().await;
    let url = stub.url("");
    stub.on("GET /api/public/v1/accounts/n1/transactions?limit=50", empty_list()).await;
    stub.on("POST /auth/token", fluxis_login()).await;
    stub.on("GET /account/f1/webhook/list", answer(200, json!({ "status": "success" }))).await;
    stub.on(LIST, empty_list()).await;
    let variables = [
        ("NEXIUZ_BASE_URL", url.as_str()),
        ("NEXIUZ_API_TOKEN", "nexiuz-token\r\n"),
        ("NEXIUZ_ACCOUNT_ID", "n1"),
        ("FLUXIS_BASE_URL", &url),
        ("FLUXIS_API_KEY", "fluxis-key"),
        ("FLUXIS_API_SECRET", "fluxis-secret"),
        ("FLUXIS_ACCOUNT_ID", " f1 "),
        ("NOVEX_BASE_URL", &url),
        ("NOVEX_API_KEY", "\"novex-key\""),
    ];
    run_child("each_variable_reaches_the_request", &url, &variables);

    let requests = stub.requests().await;
    assert_eq!(requests[0].headers["authorization"], "Bearer nexiuz-token");
    let login = json!({ "api_key": "fluxis-key", "api_secret": "fluxis-secret" });
    assert_eq!(requests[1].body_json::<serde_json::Value>().unwrap(), login);
    assert_eq!(requests[3].headers["authorization"], "Bearer novex-key");
}

#[tokio::test]
async fn a_call_that_the_base_url_may_have_failed_names_its_variable() {
    if let Some(expected) = role() {
        let error = novex::Client::from_env().unwrap().endpoints_page().await.unwrap_err();
        assert!(error.to_string().contains(&expected), "{error}");
        return;
    }
    let (unheard, stub) = (tokio::net::TcpSocket::new_v4().unwrap(), Stub::start().await);
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    stub.on(LIST, answer(404, json!({}))).await;
    for (expected, url) in [
        (
            "could not connect: check NOVEX_BASE_URL",
            format!("http://{}", unheard.local_addr().unwrap()),
        ),
        ("check the id and NOVEX_BASE_URL", stub.url("")),
    ] {
        let test = "a_call_that_the_base_url_may_have_failed_names_its_variable";
        run_child(test, expected, &[("NOVEX_API_KEY", "k"), ("NOVEX_BASE_URL", &url)]);
    }
}

/// These clients are only built.
#[test]
fn a_missing_variable_is_named_and_an_optional_one_has_its_default() {
    if let Some(expected) = role() {
        let clients =
            (nexiuz::Client::from_env(), fluxis::Client::from_env(), novex::Client::from_env());
        let shown = format!("{clients:?}");
        assert!(shown.contains(&expected), "{shown}");
        return;
    }
    let fluxis = |key| [("FLUXIS_API_KEY", key), ("FLUXIS_API_SECRET", "s")];
    let cases: [(&str, &[(&str, &str)]); 10] = [
        ("NEXIUZ_BASE_URL is not set", &[]),
        ("NEXIUZ_API_TOKEN is not set", &[("NEXIUZ_BASE_URL", "https://api.example")]),
        ("FLUXIS_API_KEY is not set", &[]),
        ("FLUXIS_API_SECRET is not set", &[("FLUXIS_API_KEY", "fxs.prd.k")]),
        ("NOVEX_API_KEY is not set", &[("NOVEX_API_KEY", " ")]),
        ("starts with `Bearer`", &[("NOVEX_API_KEY", "Bearer k")]),
        (
            "\"https://novexfinance.com.br/api/v1\"",
            &[("NOVEX_API_KEY", "k"), ("NOVEX_BASE_URL", "")],
        ),
        ("\"https://api.fluxis.us/v1\"", &fluxis("fxs.prd.k")),
        ("\"https://api.stgfluxis.us/v1\"", &fluxis("fxs.stg.k")),
        ("or set the base URL (FLUXIS_BASE_URL)", &fluxis("k")),
    ];
    for (expected, variables) in cases {
        let test = "a_missing_variable_is_named_and_an_optional_one_has_its_default";
        run_child(test, expected, variables);
    }
}
