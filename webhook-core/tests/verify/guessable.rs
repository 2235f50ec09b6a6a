//! Nothing that an outsider could guess becomes a key.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::Novex;
use serde::Deserialize;
use webhook_core::{
    Secret,
    signature::{Key, Signer, Verifier},
};

use crate::fixture::*;

for_each_provider!(
    what_is_no_secret_is_refused_with_the_cause,
    a_comment_is_ignored,
    two_joined_secrets_are_never_one,
    the_manuals_secret_works,
);

/// Whether `verifier` takes a delivery whose key is the bytes of `word`.
fn is_signed_by<P: Fixture>(verifier: &Verifier<P>, word: &str) -> bool {
    let (timestamp, body) = (NOW.to_string(), P::BODY.as_bytes());
    let tag = Key::new(word.into()).unwrap().sign(None, timestamp.as_bytes(), body);
    verifier.authenticate(&P::write_headers("", &timestamp, &[tag]), body).is_ok()
}

#[test]
fn no_word_of_a_badly_set_variable_signs() {
    #[derive(Deserialize)]
    struct Case {
        provider: String,
        variable: String,
        must_not_sign: String,
    }

    fn check<P: Fixture>(case: &Case) {
        let has_comment = case.variable.trim().contains(" # ");
        for verifier in [
            Verifier::<P>::from_secrets(Secret::list(&case.variable)),
            Verifier::new(&case.variable),
        ] {
            assert_eq!(verifier.is_ok(), has_comment, "{}", case.variable);
            if let Ok(verifier) = verifier.map(stopped) {
                assert!(!is_signed_by(&verifier, &case.must_not_sign), "{}", case.variable);
                assert!(is_signed_by(&verifier, case.variable.split(' ').next().unwrap()));
            }
        }
    }

    for line in include_str!("../cases/secrets.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        match case.provider.as_str() {
            "novex" => check::<Novex>(&case),
            _ => check::<Fluxis>(&case),
        }
    }
}

fn what_is_no_secret_is_refused_with_the_cause<P: Fixture>() {
    let causes: [(_, &[_]); _] = [
        ("comment", &["#", "# paste the secret here", "#from-the-dashboard-2026"]),
        ("too short", &["null", "undefined", "TODO", "s3cr3t", "whsec_1", "whsec_a1b2c3d4"]),
        (
            "placeholder",
            &[
                "changeme",
                "whsec_changeme",
                "ChangeMe123456789012",
                "<your-webhook-secret>",
                "[webhook-secret-2026]",
                "your-fluxis-secret-1",
                "YourWebhookSecretHere",
                "whsec_00000000000000000000000000000000",
                "whsec_XXXXXXXXXXXXXXXXXXXXXXXX",
                "00000000-0000-4000-8000-000000000000",
                "12345678901234567890",
                "from-the-dashboard-in-may",
                "FLUXIS_WEBHOOK_SECRET",
                "whsec_33e130d8df704587...",
                "whsec_33e1****************7a26",
            ],
        ),
        (
            "not expanded",
            &[
                "$SHOP2_WEBHOOK_SECRET",
                "${SHOP2_WEBHOOK_SECRET:-}",
                "whsec_${SHOP2_WEBHOOK_SECRET}",
                "$(cat /run/secrets/webhook)",
                "%SHOP2_WEBHOOK_SECRET%",
                "${{ secrets.WEBHOOK_SECRET }}",
                "{{shop2.webhook_secret}}",
                "@Microsoft.KeyVault(SecretName=shop2)",
            ],
        ),
        (
            "path",
            &[
                "/run/secrets/novex_webhook",
                "/run/secrets/SHOP2_WEBHOOK_SECRET",
                "/Users/ana/secrets/webhook2",
                "./secrets/webhook2",
                "projects/12/secrets/webhook",
                r"C:\secrets\webhook2",
                "webhook-secret-2026.txt",
                "op://Shop2/Webhook/Secret",
                "arn:aws:secretsmanager:sa-east-1:123:secret:shop2",
            ],
        ),
    ];
    for (cause, texts) in causes {
        for text in texts {
            assert_says(&Verifier::<P>::new(text).expect_err(text), cause);
            assert_says(&Signer::<P>::new(text).expect_err(text), cause);
            assert_says(&Verifier::<P>::from_secrets(Secret::list(text)).expect_err(text), cause);
            if cause != "comment" {
                let after_a_secret = Secret::list(&format!("{SECRET} {text}"));
                assert_says(&Verifier::<P>::from_secrets(after_a_secret).expect_err(text), cause);
            }
        }
    }
}

fn a_comment_is_ignored<P: Fixture>() {
    let exposed = |pattern: &str| {
        let text = pattern.replace('@', SECRET).replace('&', SECOND_SECRET);
        Secret::<P>::list(&text).iter().map(|it| it.expose().to_owned()).collect::<Vec<_>>()
    };
    for one in [
        "@ # live key",
        "@\t#&",
        "\"@\" # Ana's \"live\" key",
        "'@ # live key'",
        "\u{feff}# from the dashboard\r\n@\r\n",
        "# old\r@",
    ] {
        assert_eq!(exposed(one), [SECRET], "{one:?}");
        assert_eq!(Secret::<P>::new(&one.replace('@', SECRET)).expose(), SECRET, "{one:?}");
    }
    for two in ["@ & # both", "\"@ &\" # both", "@ # new\n& # old"] {
        assert_eq!(exposed(two), [SECRET, SECOND_SECRET], "{two:?}");
    }
    let stuck = Secret::list(&format!("{SECRET}# dashboard-may-2026"));
    assert_says(&Verifier::<P>::from_secrets(stuck).unwrap_err(), "comment");
}

fn two_joined_secrets_are_never_one<P: Fixture>() {
    for joint in [",", ";", "|"] {
        let joined = [&SECRET[6..], &SECOND_SECRET[6..]].join(joint);
        assert_says(&Verifier::<P>::new(&joined).unwrap_err(), "two secrets");
    }
    assert_says(&Verifier::<P>::new(&[SECRET, SECOND_SECRET].concat()).unwrap_err(), "two secrets");
}

fn the_manuals_secret_works<P: Fixture>() {
    let verifier = stopped(Verifier::<P>::new("whsec_anything").unwrap());
    assert_eq!(outcome(&verifier, "whsec_anything", NOW), Ok(()));
}

#[test]
fn a_prefix_is_required_where_the_provider_has_one() {
    assert_says(&Verifier::<Nexiuz>::new(&SECRET[6..]).unwrap_err(), "`whsec_`");
    assert_says(&Verifier::<Novex>::new(&SECRET[6..]).unwrap_err(), "`whsec_`");
}

#[test]
fn random_secrets_in_the_usual_encodings_are_taken() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let bytes: [u8; 24] = std::array::from_fn(|_| random.u8(..));
        for text in
            [const_hex::encode(bytes), STANDARD.encode(bytes), URL_SAFE_NO_PAD.encode(bytes)]
        {
            let prefixed = format!("whsec_{text}");
            Verifier::<Fluxis>::new(&text).expect(&text);
            Verifier::<Novex>::new(&prefixed).expect(&text);
            Verifier::<Nexiuz>::new(&prefixed).expect(&text);
        }
    }
}

#[test]
fn every_base64_spelling_of_a_nexiuz_secret_is_one_key() {
    let padded = "whsec_OPWpGw81Eyb/2RRIOyCc9j/CX88QHOWhPP8UExKG+IM=";
    for spelling in [
        "whsec_OPWpGw81Eyb/2RRIOyCc9j/CX88QHOWhPP8UExKG+IN",
        "whsec_OPWpGw81Eyb_2RRIOyCc9j_CX88QHOWhPP8UExKG-IM=",
        "whsec_OPWpGw81Eyb_2RRIOyCc9j_CX88QHOWhPP8UExKG-IP",
    ] {
        let verifier = stopped(Verifier::<Nexiuz>::new(spelling).expect(spelling));
        assert_eq!(outcome(&verifier, padded, NOW), Ok(()), "{spelling}");
    }
}
