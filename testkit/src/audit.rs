//! Finds the usual bugs in a webhook endpoint, from outside.

use std::{fmt, time::Duration};

use jiff::Timestamp;

use crate::{Answer, Fixture, Flaw, Profile, Signed, Target, fixture::UNKNOWN_TYPE, json};

/// Sends `target` genuine, awkward and forged deliveries, and reports how it answered each.
///
/// The genuine ones are **correctly signed fake payments**, with references that start `audit-`.
/// It sees only answers: whether a duplicate took effect twice is for your own test to check.
///
/// # Panics
/// If `secret` is not valid for the provider.
pub async fn audit<P: Profile>(secret: &str, target: Target) -> Report {
    let mut checks = Vec::new();
    for Case { name, must_accept, sent, delivery, fix } in cases::<P>(secret) {
        let answer = target.send(&delivery, P::DEADLINE).await;
        let passed = answer.status.is_some_and(|status| match must_accept {
            true => P::is_delivered(status),
            false => status.is_client_error(),
        });
        let fix = match answer.status.map(|status| status.as_u16()) {
            None if answer.elapsed >= P::DEADLINE => {
                "Store the event, answer, and do the work afterwards."
            }
            None => {
                "Check that the server runs at this address, and does not crash on this request."
            }
            Some(300..400) => {
                "Register the final URL: providers are not known to follow redirects."
            }
            Some(404 | 405) => "Check the path, and that it takes POST.",
            Some(201..300) if must_accept => {
                "Answer exactly 200: this provider counts nothing else as delivered."
            }
            Some(500..) if !must_accept => {
                "Refuse it with 400 or 401. A 5xx shows that it reached code that failed on it."
            }
            _ => fix,
        };
        checks.push(Check { name, passed, sent, delivery, answer, fix });
        if !checks[0].passed {
            // An endpoint that refuses everything would pass the checks for refusals.
            break;
        }
    }
    Report { provider: P::NAME, advised_time: P::ADVISED_ANSWER_TIME, checks }
}

/// One delivery, and what an endpoint must do with it.
pub struct Case {
    name: &'static str,
    must_accept: bool,
    sent: &'static str,
    delivery: Signed,
    fix: &'static str,
}

impl Case {
    /// A delivery that must be accepted: the check's name, what was sent, and how to mend a failure.
    pub fn accepts(
        name: &'static str,
        sent: &'static str,
        delivery: Signed,
        fix: &'static str,
    ) -> Self {
        Self { name, must_accept: true, sent, delivery, fix }
    }
}

fn cases<P: Profile>(secret: &str) -> Vec<Case> {
    let paid = || Fixture::<P>::paid().reference(&format!("audit-{}", fastrand::u32(..)));
    let refuses = |name, sent, flaw, fix| Case {
        name,
        must_accept: false,
        sent,
        delivery: paid().broken(secret, flaw),
        fix,
    };
    let (genuine, spaced) = (paid(), paid());
    let spaced_body = format!(
        " {}\r\n",
        json::indented_in_order(&spaced.json, P::FIELDS.key_order).replace("\n  ", "\r\n\t")
    );
    let mut cases = vec![
        Case::accepts(
            "accepts a genuine event",
            "a correctly signed payment",
            genuine.signed(secret),
            "Check that the endpoint has this secret, and that it verifies what the provider signs, not JSON that it printed again.",
        ),
        refuses(
            "refuses a forged event",
            "a payment signed with another secret",
            Flaw::WrongSecret,
            "Compute the HMAC, and compare it in constant time before anything else. As it is, anyone can mark an order paid.",
        ),
        refuses(
            "refuses a tampered event",
            "a payment whose id was changed after signing",
            Flaw::Tampered,
            "Verify the signature over the whole body that was received.",
        ),
        refuses(
            "refuses an unsigned event",
            "a payment with no signature header",
            Flaw::MissingHeader,
            "Treat a missing header as a failed check, not as nothing to check.",
        ),
        refuses(
            "refuses a stale event",
            "a payment signed an hour ago",
            Flaw::Stale,
            "Refuse a timestamp more than 300 s old, or a captured delivery can be replayed.",
        ),
        refuses(
            "refuses a future event",
            "a payment signed an hour from now",
            Flaw::Future,
            "Check the timestamp in both directions: compare the absolute difference with 300 s. Fluxis's own sample does not.",
        ),
        Case::accepts(
            "accepts a duplicate",
            "the first payment again",
            genuine.signed(secret),
            "Answer 200 to an event that you already have, and do nothing else. Any other answer counts as a failed delivery.",
        ),
        Case::accepts(
            "accepts an unknown type",
            "a correctly signed event of the type `testkit.unknown`",
            paid().set(P::FIELDS.event_type, UNKNOWN_TYPE).signed(secret),
            "Answer 200 to types that you do not handle. Providers add types, and may disable an endpoint that keeps failing.",
        ),
        Case::accepts(
            "accepts accented text",
            "a payment with accents and an emoji in its reference",
            paid().reference("audit-São João, açaí e pão 🧀").signed(secret),
            "Sign UTF-8 bytes, with no other encoding and no `\\u` escapes added on the way.",
        ),
        Case::accepts(
            "accepts unusual whitespace",
            "a payment with tabs, CRLF and space around it",
            spaced.sign(&[secret], Timestamp::now(), spaced_body),
            "Verify what the provider signs. Do not trim the body, change its line ends or print it again.",
        ),
    ];
    cases.extend(P::audit_cases(&paid, secret));
    cases
}

/// The result of one of the audit's checks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// What the endpoint must do, such as `refuses a stale event`.
    pub name: &'static str,
    /// Whether it did.
    pub passed: bool,
    /// What was sent, in words.
    pub sent: &'static str,
    /// What was sent.
    pub delivery: Signed,
    /// What came back.
    pub answer: Answer,
    /// How to fix it, if it failed.
    pub fix: &'static str,
}

/// What an [`audit`] found. Print it, or call [`assert_passed`](Self::assert_passed).
#[derive(Clone, Debug)]
#[must_use = "print the report or call `assert_passed`"]
pub struct Report {
    provider: &'static str,
    advised_time: Option<Duration>,
    checks: Vec<Check>,
}

impl Report {
    /// Every check, in the order made. If the genuine event was not accepted, that is the only one.
    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// The checks that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| !check.passed)
    }

    /// The checks that passed, but took longer than the provider advises.
    pub fn warnings(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| self.missed_advice(check).is_some())
    }

    fn missed_advice(&self, check: &Check) -> Option<Duration> {
        self.advised_time.filter(|advised| check.passed && check.answer.elapsed > *advised)
    }

    /// Whether every check passed.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }

    /// Panics with the report if any check failed.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (total, failed) = (self.checks.len(), self.failures().count());
        write!(f, "{} endpoint audit: {} of {total} checks passed", self.provider, total - failed)?;
        for check @ Check { name, passed, sent, answer, fix, .. } in &self.checks {
            match (passed, self.missed_advice(check)) {
                (true, None) => write!(f, "\n  ok    {name}")?,
                (true, Some(advised)) => write!(
                    f,
                    "\n  warn  {name}\n        got:  {answer}\n        fix:  Answer within {advised:?}, as {} advises, and do the work afterwards.",
                    self.provider
                )?,
                (false, _) => write!(
                    f,
                    "\n  FAIL  {name}\n        sent: {sent}\n        got:  {answer}\n        fix:  {fix}"
                )?,
            }
        }
        if total == 1 {
            f.write_str(
                "\n  The other checks were not tried: they mean nothing until this one passes.",
            )?;
        }
        Ok(())
    }
}
