//! Canned answers on plain wiremock. The providers' wire tests use this file too.

use serde_json::Value;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

/// A server whose routes are request lines, such as `GET /webhooks?page=1`, matched literally.
pub(crate) struct Stub(pub(crate) MockServer);

impl Stub {
    pub(crate) async fn start() -> Self {
        Self(MockServer::builder().start().await)
    }

    pub(crate) fn url(&self, path: &str) -> String {
        self.0.uri() + path
    }

    pub(crate) async fn on(&self, line: &str, answer: ResponseTemplate) {
        route(line, answer).mount(&self.0).await;
    }

    /// Answers once. Of several answers for one line, the one given first is used first.
    pub(crate) async fn once(&self, line: &str, answer: ResponseTemplate) {
        route(line, answer).up_to_n_times(1).mount(&self.0).await;
    }

    pub(crate) async fn requests(&self) -> Vec<Request> {
        self.0.received_requests().await.unwrap()
    }

    pub(crate) async fn lines(&self) -> Vec<String> {
        self.requests().await.iter().map(line_of).collect()
    }

    pub(crate) async fn count(&self, line: &str) -> usize {
        self.lines().await.iter().filter(|seen| *seen == line).count()
    }

    /// Checks the last request's line, the given headers, and its JSON body or that it has none.
    pub(crate) async fn assert_last(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: Option<Value>,
    ) {
        let request = self.requests().await.pop().expect("a request was sent");
        assert_eq!(line_of(&request), line);
        for (name, value) in headers {
            let sent: Vec<_> = request.headers.get_all(*name).iter().collect();
            assert_eq!(sent, [value], "header {name}");
        }
        match body {
            Some(body) => {
                assert_eq!(request.headers["content-type"], "application/json");
                assert_eq!(request.body_json::<Value>().unwrap(), body);
            }
            None => assert_eq!(request.body, b""),
        }
    }
}

pub(crate) fn answer(status: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}

/// An answer with exactly this text, for digits that a `Value` would change and for what is not JSON.
pub(crate) fn text(status: u16, body: &str) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_string(body)
}

fn route(line: &str, answer: ResponseTemplate) -> Mock {
    let line = line.to_owned();
    Mock::given(move |request: &Request| line_of(request) == line).respond_with(answer)
}

fn line_of(request: &Request) -> String {
    let query = request.url.query().map(|query| format!("?{query}")).unwrap_or_default();
    format!("{} {}{query}", request.method, request.url.path())
}
