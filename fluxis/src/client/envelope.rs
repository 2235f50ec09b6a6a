//! The envelope around every answer, and the page inside it.

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use webhook_core::provider::{
    Undecoded,
    json::{self, ParseError, field},
};

use crate::{
    Cursor, Error, ErrorKind,
    client::{Page, Request},
};

const PAGE_SIZE: u32 = 20;

#[derive(Deserialize)]
struct Envelope<T> {
    status: Option<String>,
    data: Option<T>,
}

impl<T> Envelope<T> {
    fn is_error(&self) -> bool {
        self.status.as_deref() == Some("error")
    }
}

pub(super) fn open<T: DeserializeOwned>(body: &str) -> Result<T, Undecoded> {
    match json::parse::<Option<Envelope<T>>>(body) {
        Ok(Some(envelope)) if envelope.is_error() => Err(Undecoded::ErrorBody),
        Ok(Some(Envelope { data: Some(data), .. })) => Ok(data),
        // Without this, any JSON from something that is not Fluxis would read as an empty list.
        Ok(Some(Envelope { status, .. })) if status.as_deref() != Some("success") => {
            Err(unexpected("status", "expected `success` or `error`"))
        }
        Ok(_) => json::parse("null").map_err(|_| unexpected("data", "it is missing")),
        Err(_)
            if json::parse(body)
                .is_ok_and(|envelope: Envelope<IgnoredAny>| envelope.is_error()) =>
        {
            Err(Undecoded::ErrorBody)
        }
        Err(error) => Err(error.into()),
    }
}

fn unexpected(path: &str, problem: &str) -> Undecoded {
    ParseError::Field { path: path.into(), problem: problem.into() }.into()
}

/// Fetches a numbered page. Its cursor is its number, counted from 1.
pub(super) async fn page<T: DeserializeOwned>(
    request: Request<'_>,
    cursor: Option<Cursor>,
) -> Result<Page<T>, Error> {
    #[derive(Deserialize)]
    #[serde(bound = "T: DeserializeOwned")]
    struct Wire<T> {
        #[serde(default = "Vec::new", deserialize_with = "field::or_default")]
        data: Vec<T>,
        // With these defaults, a bare `[]` reads as an empty page.
        #[serde(default)]
        page: Option<u32>,
        #[serde(default)]
        total_pages: Option<u32>,
    }

    let asked: u32 = cursor
        .map_or(Ok(1), |cursor| cursor.as_str().parse())
        .map_err(|_| Error::new(ErrorKind::Config, "a Fluxis cursor is a page number"))?;
    let wire: Option<Wire<T>> =
        request.query("page", asked).query("page_size", PAGE_SIZE).send().await?;
    let Some(wire) = wire else { return Ok(Page::new(Vec::new(), None)) };
    // Counting from the server's number turns an ignored `page` into a repeated cursor.
    let number = wire.page.unwrap_or(asked);
    let has_more = wire.total_pages.map_or(!wire.data.is_empty(), |total| number < total);
    Ok(Page::new(wire.data, has_more.then(|| number.saturating_add(1).to_string().into())))
}
