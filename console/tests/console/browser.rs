//! The page in Chromium, through its WebDriver. With `SCREENSHOTS` set to a folder, it saves each
//! page there: wide and narrow, light and dark.

use std::{path::Path, process::Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{
    scene::{EMAIL, bad_night, hostile_event},
    support::{Db, SECOND, runtime, until, within},
};

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";

struct Browser {
    session: String,
    _driver: Child,
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(60 * SECOND).build().unwrap()
}

async fn post(url: &str, body: Value) -> Value {
    let response = client().post(url).body(body.to_string()).send().await.unwrap();
    let (status, text) = (response.status(), response.text().await.unwrap());
    assert!(status.is_success(), "{url}: {text}");
    text.parse::<Value>().unwrap()["value"].take()
}

impl Browser {
    async fn start() -> Self {
        let driver = Command::new("chromedriver")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let mut driver = driver.expect("chromedriver is on the PATH");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            if let Some((_, port)) =
                lines.next_line().await.unwrap().unwrap().split_once("successfully on port ")
            {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
        ];
        // Chromium's sandbox does not start for root.
        arguments
            .extend(whoami::username().is_ok_and(|name| name == "root").then_some("--no-sandbox"));
        let wanted = json!({ "goog:chromeOptions": { "args": arguments }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let sessions = format!("http://127.0.0.1:{port}/session");
        let session = post(&sessions, json!({ "capabilities": { "alwaysMatch": wanted } })).await;
        Self {
            session: format!("{sessions}/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
        }
    }

    async fn send(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), body).await
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.send("goog/cdp/execute", json!({ "cmd": command, "params": parameters })).await
    }

    async fn open(&self, url: &str) {
        self.send("url", json!({ "url": url })).await;
    }

    async fn read(&self, expression: &str) -> Value {
        self.send("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .await
    }

    async fn until_it_says(&self, text: &str) {
        let says = format!(
            "document.readyState == 'complete' && document.body.innerText.includes({text:?})"
        );
        within(20 * SECOND, text, until(async || self.read(&says).await == true)).await;
    }

    async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| {
            ["keyDown", "keyUp"].map(|stroke| json!({ "type": stroke, "value": key }))
        });
        self.send("actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": Vec::from_iter(strokes) }] })).await;
    }

    async fn tab_to(&self, label: &str) {
        for _ in 0..40 {
            self.press(TAB).await;
            let focused = self
                .read("document.activeElement.ariaLabel ?? document.activeElement.innerText")
                .await;
            if focused.as_str().unwrap().starts_with(label) {
                return;
            }
        }
        panic!("the keyboard does not reach {label:?}");
    }

    async fn choose(&self, label: &str, then: &str) {
        self.tab_to(label).await;
        self.press(ENTER).await;
        self.until_it_says(then).await;
    }

    /// Checks that the page fits a desk and a phone, and follows the colour scheme.
    async fn inspect(&self, name: &str) {
        for (width, scheme, background) in [
            (1100, "light", "246"),
            (1100, "dark", "18"),
            (360, "light", "246"),
            (360, "dark", "18"),
        ] {
            let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
            self.devtools("Emulation.setEmulatedMedia", json!({ "features": features })).await;
            let screen =
                json!({ "width": width, "height": 400, "deviceScaleFactor": 1, "mobile": true });
            self.devtools("Emulation.setDeviceMetricsOverride", screen).await;
            assert_eq!(
                self.read("document.documentElement.scrollWidth").await,
                width,
                "{name} overflows"
            );
            assert_eq!(
                self.read(r"getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]").await,
                background
            );
            if let Some(folder) = std::env::var_os("SCREENSHOTS") {
                let height = self.read("document.documentElement.scrollHeight").await;
                let all = json!({ "x": 0, "y": 0, "width": width, "height": height, "scale": 1 });
                let shot = self
                    .devtools(
                        "Page.captureScreenshot",
                        json!({ "captureBeyondViewport": true, "clip": all }),
                    )
                    .await;
                let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
                std::fs::write(
                    Path::new(&folder).join(format!("{name}-{width}-{scheme}.png")),
                    png,
                )
                .unwrap();
            }
        }
    }
}

/// Killing the driver would leave the browser running.
impl Drop for Browser {
    fn drop(&mut self) {
        let quit =
            || runtime().block_on(async { client().delete(&self.session).send().await.map(drop) });
        std::thread::scope(|scope| drop(scope.spawn(quit).join()));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs .ci/browser.sh"]
async fn a_payment_is_found_and_mended_by_keyboard() {
    let (db, browser) = (Db::sqlite().await, Browser::start().await);
    let (url, _server) = bad_night(&db).await.ui().await;
    a_day_of_trade(&db).await;
    browser.open(&url).await;
    browser.inspect("overview").await;
    browser.tab_to("Order reference").await;
    browser.press(&format!("1234{ENTER}")).await;
    browser.until_it_says("order 1234 has no shipping address").await;
    browser.inspect("payment").await;
    browser.choose("Event 4", "[hidden]").await;
    browser.inspect("event").await;
    browser.choose("Reveal", EMAIL).await;
    browser.open(&format!("{url}failures")).await;
    browser.inspect("failures").await;
    browser.choose("Replay all 2", "Replay 2 events?").await;
    browser.inspect("preview").await;
    browser.choose("Replay 2 events", "2 events replayed.").await;
    browser.inspect("done").await;
    assert_eq!(db.count("webhook_audit WHERE action = 'replay' AND actor = 'ana'").await, 2);
    browser.open(&format!("{url}source?provider=novex&name=seller-7")).await;
    browser.choose("Pause", "Handling stops").await;
    browser.inspect("source").await;

    hostile_event(&db).await;
    for (name, path) in [
        ("hostile", "find?q=evt_hostile"),
        ("events", "events?provider=novex"),
        ("audit", "audit"),
        ("nothing", "find?q=unheard"),
    ] {
        browser.open(&format!("{url}{path}")).await;
        browser.inspect(name).await;
        assert_eq!(browser.read("document.querySelectorAll('script, img').length").await, 0);
    }
    assert_eq!(
        browser.send("se/log", json!({ "type": "browser" })).await,
        json!([]),
        "something was refused"
    );
    browser.open(&format!("{url}event?id=0")).await;
    browser.inspect("error").await;
}

/// Gives the chart something to draw. The ids are negative so as to come before the others.
async fn a_day_of_trade(db: &Db) {
    db.fill_with("seller-2", 1500, "'done', 1, NULL, 1").await;
    db.run("UPDATE webhook_inbox SET id = -id, received_at = unixepoch() * 1000 - (id * 35000 + id * id * id / 120) WHERE source = 'seller-2'").await;
    db.run("UPDATE webhook_inbox_totals SET last_accepted_at = unixepoch() * 1000 - 280000 WHERE source = 'seller-2'").await;
}
