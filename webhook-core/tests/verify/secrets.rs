//! Several secrets, their rotation, and secrets as people paste them.

use std::thread;

use webhook_core::{
    Clock, Secret, SecretError,
    signature::{AuthError, Signer, Verifier},
};

use crate::fixture::*;

for_each_provider!(
    any_of_several_secrets_verifies,
    any_of_several_signatures_verifies,
    a_secret_stops_at_its_expiry,
    having_only_expired_secrets_is_its_own_error,
    replacing_reaches_every_clone,
    a_failed_replacement_changes_nothing,
    replacing_never_interrupts_a_secret_that_stays,
    what_surrounds_a_pasted_secret_is_dropped,
    a_blank_secret_is_refused,
    a_bad_secret_among_several_is_named_by_its_position,
    a_badly_pasted_secret_says_what_is_wrong,
);

fn accepted<P: Fixture>(verifier: &Verifier<P>) -> [bool; 3] {
    [SECRET, SECOND_SECRET, THIRD_SECRET].map(|secret| outcome(verifier, secret, NOW).is_ok())
}

fn any_of_several_secrets_verifies<P: Fixture>() {
    let verifier = Verifier::<P>::from_secrets([SECRET, SECOND_SECRET].map(Secret::new)).unwrap();
    assert_eq!(accepted(&stopped(verifier)), [true, true, false]);
}

fn any_of_several_signatures_verifies<P: Fixture>() {
    let signer = Signer::<P>::from_secrets([SECRET, SECOND_SECRET].map(Secret::new)).unwrap();
    let headers = signer.sign("msg_1", instant(NOW), P::BODY.as_bytes()).unwrap();
    let accepted = [SECRET, SECOND_SECRET, THIRD_SECRET].map(|secret| {
        let verifier = stopped(Verifier::<P>::new(secret).unwrap());
        verifier.authenticate(&headers, P::BODY.as_bytes()).is_ok()
    });
    assert_eq!(accepted, [true, true, false]);
}

fn a_secret_stops_at_its_expiry<P: Fixture>() {
    let secrets = [Secret::new(SECRET).expires_at(instant(NOW + 1)), Secret::new(SECOND_SECRET)];
    let before = stopped(Verifier::<P>::from_secrets(secrets).unwrap());
    assert_eq!(accepted(&before), [true, true, false]);
    // The deliveries still claim a time before the expiry: only the verifier's clock counts.
    let after = before.with_clock(Clock::fixed(instant(NOW + 1)));
    assert_eq!(accepted(&after), [false, true, false]);
}

fn having_only_expired_secrets_is_its_own_error<P: Fixture>() {
    let verifier = Verifier::<P>::from_secrets([Secret::new(SECRET).expires_at(instant(NOW))]);
    let error = outcome(&stopped(verifier.unwrap()), SECRET, NOW).unwrap_err();
    assert_eq!(error, AuthError::SecretsExpired);
    assert_says(&error, "expired");
    assert_eq!((error.reason(), error.status().as_u16()), ("secrets_expired", 401));
}

fn replacing_reaches_every_clone<P: Fixture>() {
    let original = verifier::<P>();
    let clone = original.clone().with_max_body_bytes(4096);
    original.replace_secrets([Secret::new(SECOND_SECRET)]).unwrap();
    assert_eq!(accepted(&original), [false, true, false]);
    assert_eq!(accepted(&clone), [false, true, false]);
}

fn a_failed_replacement_changes_nothing<P: Fixture>() {
    let verifier = verifier::<P>();
    assert_eq!(verifier.replace_secrets([]), Err(SecretError::Empty));
    assert_says(
        &verifier.replace_secrets([SECOND_SECRET, ""].map(Secret::new)).unwrap_err(),
        "is empty",
    );
    assert_eq!(accepted(&verifier), [true, false, false]);
}

fn replacing_never_interrupts_a_secret_that_stays<P: Fixture>() {
    let verifier = verifier::<P>();
    thread::scope(|scope| {
        scope.spawn(|| {
            for other in [SECOND_SECRET, THIRD_SECRET].repeat(100) {
                verifier.replace_secrets([other, SECRET].map(Secret::new)).unwrap();
            }
        });
        for _ in 0..200 {
            assert_eq!(outcome(&verifier, SECRET, NOW), Ok(()));
        }
    });
}

fn what_surrounds_a_pasted_secret_is_dropped<P: Fixture>() {
    for pattern in [
        " @ ",
        "\t@\n",
        "@\r\n",
        "\u{feff}@\r\n",
        "\u{a0}@\u{200b}",
        "\"@\"",
        "'@'\n",
        "`@`",
        "“@”",
        "\u{feff}\" @ \"\r\n",
    ] {
        let verifier = Verifier::<P>::new(&pattern.replace('@', SECRET)).expect(pattern);
        assert_eq!(outcome(&stopped(verifier), SECRET, NOW), Ok(()), "{pattern:?}");
    }
}

fn a_blank_secret_is_refused<P: Fixture>() {
    for blank in ["", " \r\n", "\"\"", "\u{feff}"] {
        assert_eq!(Verifier::<P>::new(blank).unwrap_err(), SecretError::Empty, "{blank:?}");
        assert_eq!(Signer::<P>::new(blank).unwrap_err(), SecretError::Empty, "{blank:?}");
    }
    assert_eq!(Verifier::<P>::from_secrets([]).unwrap_err(), SecretError::Empty);
    assert_eq!(Signer::<P>::from_secrets([]).unwrap_err(), SecretError::Empty);
}

fn a_bad_secret_among_several_is_named_by_its_position<P: Fixture>() {
    let secrets = || Secret::<P>::list(&format!("{SECRET} whsec_Zq7 {SECOND_SECRET}"));
    for error in [
        Verifier::from_secrets(secrets()).unwrap_err(),
        Signer::from_secrets(secrets()).unwrap_err(),
    ] {
        assert_says(&error, "secret 2 of 3: the webhook secret is too short");
        assert!(!format!("{error} {error:?}").contains("Zq7"), "{error}");
    }
    assert!(matches!(Verifier::<P>::new("whsec_Zq7"), Err(SecretError::Malformed(_))));
}

fn a_badly_pasted_secret_says_what_is_wrong<P: Fixture>() {
    for (pattern, hint) in [
        ("WEBHOOK_SECRET=@", "variable's name"),
        ("SHOP2_WEBHOOK_SECRET=@", "variable's name"),
        ("export WEBHOOK_SECRET=\"@\"", "variable's name"),
        ("@ @", "space or a line break"),
        ("@\n@", "space or a line break"),
        ("\"@", "stray quote"),
        ("\"@\",", "stray quote"),
        ("@;", "semicolon"),
        ("@\\n", "`\\n`"),
        ("\u{fffd}\u{fffd}@\0", "UTF-8"),
        ("@…", "non-ASCII"),
    ] {
        let error = Verifier::<P>::new(&pattern.replace('@', SECRET)).expect_err(pattern);
        assert_says(&error, hint);
        assert!(!format!("{error} {error:?}").contains(&SECRET[6..14]), "{error}");
    }
}
