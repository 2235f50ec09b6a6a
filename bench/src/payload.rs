//! Events of a given size, from a seed.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use testkit::{Fixture, Profile, Signed};

pub const SIZES: [(&str, usize); 4] =
    [("300 B", 300), ("1 KiB", 1 << 10), ("16 KiB", 16 << 10), ("256 KiB", 256 << 10)];

const WORDS: [&str; 8] =
    ["pão", "queijo", "café", "camiseta", "azul", "entrega", "livro", "ingresso"];

/// A payment padded with a shopping cart, whose keys are not in sorted order.
pub fn with_cart<P: Profile>(size: usize) -> Fixture<P> {
    let (base, path) = base::<P>(size);
    let mut random = fastrand::Rng::with_seed(size as u64);
    let (mut cart, mut room) = (Vec::new(), size.saturating_sub(base.body().len() + 12));
    while room > 0 {
        let [name, kind] = [(); 2].map(|()| WORDS[random.usize(..WORDS.len())]);
        let item = json!({
            "id": random.u32(..), "description": format!("{name} {kind}"), "status": "ok", "tags": [kind],
            "amount": f64::from(random.u32(..50_000) * 2 + 1) / 100.0,
            "reference": format!("sku-{}", random.u16(..)), "taxed": random.bool(),
        });
        let length = item.to_string().len() + 1;
        cart.push(if length <= room { item } else { "x".repeat(room).into() });
        room = room.saturating_sub(length);
    }
    if cart.is_empty() { base } else { base.set(path, cart) }
}

/// A payment padded with one long text, where parsing has the least to do.
pub fn with_text<P: Profile>(size: usize) -> Fixture<P> {
    let (base, path) = base::<P>(size);
    base.set(path, "lorem ipsum ".repeat(size / 12))
}

fn base<P: Profile>(size: usize) -> (Fixture<P>, &'static str) {
    let paid = Fixture::paid();
    match P::NAME {
        "nexiuz" => (paid, "data.object.extra"),
        "fluxis" => (paid, "data.extra"),
        // A whole Novex charge takes about 520 bytes.
        _ if size < 520 => {
            let optional =
                ["data.customer", "data.metadata", "data.available_at", "data.description"];
            (optional.into_iter().fold(paid, Fixture::without), "data.metadata.extra")
        }
        _ => (paid, "data.metadata.extra"),
    }
}

/// With the headers that a request has after a proxy, ahead of the provider's own.
pub fn signed<P: Profile>(size: usize) -> Signed {
    let Signed { headers: own, body } = with_cart::<P>(size).signed(P::SECRET);
    let usual = [
        "host",
        "user-agent",
        "accept",
        "accept-encoding",
        "content-length",
        "x-forwarded-for",
        "x-forwarded-proto",
        "x-request-id",
    ];
    let mut headers: HeaderMap = usual
        .map(|name| (HeaderName::from_static(name), HeaderValue::from_static("1")))
        .into_iter()
        .collect();
    headers.extend(own);
    Signed { headers, body }
}
