//! Authenticating, verifying and rejecting.

use std::{hint::black_box, time::SystemTime};

use fluxis::Fluxis;
use hmac::{Hmac, KeyInit, Mac};
use nexiuz::Nexiuz;
use novex::Novex;
use serde_json::Value;
use sha2::Sha256;
use standardwebhooks::Webhook;
use subtle::ConstantTimeEq;
use testkit::{Flaw, Profile, Signed};
use webhook_core::{Secret, signature::Verifier};

use crate::{
    measure::race,
    payload::{SIZES, signed, with_cart, with_text},
    table::{self, Target},
};

const STANDARD: &str = "standardwebhooks";
const STANDARD_AND_VALUE: &str = "standardwebhooks, `Value`";
const NOVEX_RECIPE: &str = "hmac, `Value`";
const FLUXIS_RECIPE: &str = "`Value`, print, hmac";

pub fn run() {
    let standard = Webhook::new(Nexiuz::SECRET).unwrap();
    let standard = |it: &Signed| standard.verify(it.body.as_bytes(), &it.headers).is_ok();
    let standard_and_value =
        |it: &Signed| standard(it) && black_box(serde_json::from_str::<Value>(&it.body)).is_ok();

    for (name, size) in SIZES {
        duel(
            &format!("Nexiuz authenticate, {name}"),
            &signed::<Nexiuz>(size),
            authenticate::<Nexiuz>(),
            STANDARD,
            standard,
        );
    }
    against_bare_hmac::<Nexiuz>("Nexiuz");
    against_bare_hmac::<Novex>("Novex");
    for (name, size) in SIZES {
        duel(
            &format!("Nexiuz verify, {name}"),
            &signed::<Nexiuz>(size),
            verify::<Nexiuz>(),
            STANDARD_AND_VALUE,
            standard_and_value,
        );
    }
    for (name, size) in SIZES {
        duel(
            &format!("Novex verify, {name}"),
            &signed::<Novex>(size),
            verify::<Novex>(),
            NOVEX_RECIPE,
            novex_recipe,
        );
    }
    for (name, size) in SIZES {
        duel(
            &format!("Fluxis authenticate, {name}"),
            &signed::<Fluxis>(size),
            authenticate::<Fluxis>(),
            FLUXIS_RECIPE,
            fluxis_recipe,
        );
    }

    duel(
        "Fluxis verify, 300 B",
        &signed::<Fluxis>(300),
        verify::<Fluxis>(),
        FLUXIS_RECIPE,
        fluxis_recipe,
    );
    let whole_charge = testkit::novex::charge_paid().signed(Novex::SECRET);
    duel(
        "Novex verify, a whole charge",
        &whole_charge,
        verify::<Novex>(),
        NOVEX_RECIPE,
        novex_recipe,
    );
    let withdrawal = testkit::novex::withdrawal_paid().signed(Novex::SECRET);
    duel("Novex verify, a withdrawal", &withdrawal, verify::<Novex>(), NOVEX_RECIPE, novex_recipe);
    let text = with_text::<Novex>(16 << 10).signed(Novex::SECRET);
    duel(
        "Novex verify, 16 KiB of one string",
        &text,
        verify::<Novex>(),
        NOVEX_RECIPE,
        novex_recipe,
    );
    let text = with_text::<Fluxis>(16 << 10).signed(Fluxis::SECRET);
    duel(
        "Fluxis authenticate, 16 KiB of one string",
        &text,
        authenticate::<Fluxis>(),
        FLUXIS_RECIPE,
        fluxis_recipe,
    );

    reject::<Nexiuz>("Nexiuz", STANDARD, standard);
    reject::<Novex>("Novex", NOVEX_RECIPE, novex_recipe);
    reject::<Fluxis>("Fluxis", FLUXIS_RECIPE, fluxis_recipe);
    two_secrets(standard);
    worst_shapes();
}

fn duel(
    work: &str,
    delivery: &Signed,
    ours: impl Fn(&Signed) -> bool,
    against: &str,
    theirs: impl Fn(&Signed) -> bool,
) {
    let [ours, theirs] = race([&|| ours(black_box(delivery)), &|| theirs(black_box(delivery))]);
    table::times(work, ours, against, theirs, Target::None);
}

fn authenticate<P: Profile>() -> impl Fn(&Signed) -> bool {
    let verifier = Verifier::<P>::new(P::SECRET).unwrap();
    move |it| black_box(verifier.authenticate(&it.headers, it.body.as_bytes())).is_ok()
}

fn verify<P: Profile>() -> impl Fn(&Signed) -> bool {
    let verifier = Verifier::<P>::new(P::SECRET).unwrap();
    move |it| black_box(&verifier.verify(&it.headers, it.body.as_bytes())).is_ok()
}

fn against_bare_hmac<P: Profile>(provider: &str) {
    let keyed = Hmac::<Sha256>::new_from_slice(b"any key").unwrap();
    for (name, size) in SIZES {
        let delivery = signed::<P>(size);
        let claim = P::read_headers(&delivery.headers).unwrap();
        let id = claim.id.map(|id| format!("{id}.")).unwrap_or_default();
        let content = [id.as_bytes(), claim.timestamp, b".", delivery.body.as_bytes()].concat();
        let bare = |_: &Signed| {
            !black_box(keyed.clone().chain_update(black_box(&content)).finalize().into_bytes())
                .is_empty()
        };
        duel(
            &format!("{provider} authenticate, {name}"),
            &delivery,
            authenticate::<P>(),
            "a pre-keyed HMAC",
            bare,
        );
    }
}

fn reject<P: Profile>(provider: &str, against: &str, theirs: impl Fn(&Signed) -> bool) {
    let (forged, ours) =
        (with_cart::<P>(1024).broken(P::SECRET, Flaw::WrongSecret), authenticate::<P>());
    duel(
        &format!("{provider} reject a forgery, 1 KiB"),
        &forged,
        |it| !ours(it),
        against,
        |it| !theirs(it),
    );
}

fn two_secrets(standard: impl Fn(&Signed) -> bool) {
    let old = Nexiuz::make_secret(*b"an-older-made-up-secret!");
    let (ours, old) = (
        Verifier::<Nexiuz>::from_secrets([&old, Nexiuz::SECRET].map(Secret::new)).unwrap(),
        Webhook::new(&old).unwrap(),
    );
    let ours = |it: &Signed| ours.authenticate(&it.headers, it.body.as_bytes()).is_ok();
    let theirs = |it: &Signed| old.verify(it.body.as_bytes(), &it.headers).is_ok() || standard(it);
    duel(
        "Nexiuz authenticate, second of two secrets, 1 KiB",
        &signed::<Nexiuz>(1024),
        ours,
        "standardwebhooks, twice",
        theirs,
    );
}

/// What an unauthenticated sender can make Fluxis's verifier do, within the default limit.
fn worst_shapes() {
    let keys: Vec<_> =
        (0..100_000_u32).map(|n| format!("\"{}\":0", n.wrapping_mul(7919) % 100_000)).collect();
    let shapes = [
        (
            "126 unsorted levels around 1 MB",
            format!(
                "{}\"{}\"{}",
                r#"{"b":"#.repeat(126),
                "<".repeat(1_000_000),
                r#","1":0}"#.repeat(126)
            ),
        ),
        ("100,000 shuffled keys", format!("{{{}}}", keys.join(","))),
        ("200,000 huge numbers", format!("[{}-0]", "1e20,".repeat(200_000))),
    ];
    let ours = authenticate::<Fluxis>();
    for (shape, body) in shapes {
        let forged = Signed { body, ..signed::<Fluxis>(300) };
        duel(
            &format!("Fluxis reject {shape}"),
            &forged,
            |it| !ours(it),
            FLUXIS_RECIPE,
            |it| !fluxis_recipe(it),
        );
    }
}

/// What both pages have their readers write: check the age, then sign `<timestamp>.<content>`.
fn is_signed(secret: &str, timestamp: &str, content: &str, signature: &str) -> bool {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    mac.update(format!("{timestamp}.{content}").as_bytes());
    let expected = const_hex::encode(mac.finalize().into_bytes());
    timestamp.parse().is_ok_and(|signed_at| now.abs_diff(signed_at) <= 300)
        && bool::from(expected.as_bytes().ct_eq(signature.as_bytes()))
}

fn novex_recipe(delivery: &Signed) -> bool {
    let header = delivery.headers["novex-signature"].to_str().unwrap();
    let field =
        |name| header.split(',').find_map(|part| part.strip_prefix(name)).unwrap_or_default();
    let body = str::from_utf8(black_box(delivery.body.as_bytes())).unwrap();
    is_signed(Novex::SECRET, field("t="), body, field("v1="))
        && black_box(serde_json::from_str::<Value>(body)).is_ok()
}

fn fluxis_recipe(delivery: &Signed) -> bool {
    let header = |name| delivery.headers[name].to_str().unwrap();
    let sorted = serde_json::from_slice::<Value>(delivery.body.as_bytes()).unwrap().to_string();
    is_signed(Fluxis::SECRET, header("x-request-timestamp"), &sorted, header("x-request-signature"))
}
