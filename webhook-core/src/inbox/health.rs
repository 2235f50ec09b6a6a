//! What needs a person. It is read from the database, so every process sees the same.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};

use super::{
    Inbox, InboxError, Phase, Record, State, TroubleKind,
    state::stored_enum,
    store::{Finding, Store},
};
use crate::text::excerpt;

const OLD_BACKLOG: SignedDuration = SignedDuration::from_mins(15);
/// Three of a worker's heartbeats.
const NO_WORKER: SignedDuration = SignedDuration::from_secs(30);
const STALLED_REQUEST: SignedDuration = SignedDuration::from_mins(5);
/// A source's name may come from a request's path, so their number is bounded.
const MAX_REFUSED_SOURCES: usize = 500;

stored_enum! {
    /// The kind of a [`Problem`].
    ProblemKind {
        /// The source has no endpoint that works: it is disabled, lost or not yet made.
        NoEndpoint = "no_endpoint",
        /// A person deactivated its endpoint at the provider.
        EndpointDeactivated = "endpoint_deactivated",
        /// Its deliveries' signatures are refused, and none has been accepted since.
        RefusedSignatures = "refused_signatures",
        /// Lookups have found payments of its, and no webhook has ever arrived.
        NoDeliveries = "no_deliveries",
        /// Payments are watched under this name, and `Webhooks` has no such source.
        UnknownSource = "unknown_source",
        /// It has events waiting, and no worker serves it.
        NoWorker = "no_worker",
        /// It has dead events.
        DeadEvents = "dead_events",
        /// It has held events.
        HeldEvents = "held_events",
        /// An event of its has waited for over 15 minutes.
        OldBacklog = "old_backlog",
        /// Its handling is paused.
        Paused = "paused",
        /// A payment of its is dated after its reversal.
        PaidAfterReversal = "paid_after_reversal",
        /// A rotation cannot go on. The old endpoint stays.
        RotationStalled = "rotation_stalled",
        /// Its endpoints cannot be checked or removed.
        CareFailing = "care_failing",
        /// Its log cannot be read, or payments cannot be looked up.
        CatchUpFailing = "catch_up_failing",
        /// Catching up met something that only a person can check.
        NeedsPerson = "needs_person",
    }
}

/// Something about one source that needs a person.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// What kind it is.
    pub kind: ProblemKind,
    /// The provider's name.
    pub provider: String,
    /// The source's name.
    pub source: String,
    /// When it began, or when the oldest event in question arrived.
    pub since: Timestamp,
    /// How many events, payments or requests it concerns, if it is about any.
    pub count: Option<u64>,
    /// What the provider or catching up said.
    pub detail: Option<String>,
}

/// What needs a person, the most urgent kinds first. Its `Display` is a line for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// The problems.
    pub problems: Vec<Problem>,
    /// When a worker last said that it runs, as each does every 10 s.
    pub worker_seen_at: Option<Timestamp>,
}

impl Health {
    /// Whether there is no problem.
    pub fn is_ok(&self) -> bool {
        self.problems.is_empty()
    }
}

impl Problem {
    /// What is wrong, in a few words.
    pub fn summary(&self) -> String {
        let counted = |one: &str, many: &str| match self.count.unwrap_or_default() {
            1 => format!("1 {one}"),
            count => format!("{count} {many}"),
        };
        match self.kind {
            ProblemKind::NoEndpoint => "no working endpoint".into(),
            ProblemKind::EndpointDeactivated => "its endpoint is deactivated".into(),
            ProblemKind::RefusedSignatures => counted("signature refused", "signatures refused"),
            ProblemKind::NoDeliveries => {
                "it takes payments, and no webhook has ever arrived".into()
            }
            ProblemKind::UnknownSource => counted(
                "payment is watched, and there is no such source",
                "payments are watched, and there is no such source",
            ),
            ProblemKind::NoWorker => {
                counted("event waits with no worker", "events wait with no worker")
            }
            ProblemKind::DeadEvents => counted("dead event", "dead events"),
            ProblemKind::HeldEvents => counted("held event", "held events"),
            ProblemKind::OldBacklog => {
                counted("event has waited too long", "events in an old backlog")
            }
            ProblemKind::Paused => "handling is paused".into(),
            ProblemKind::PaidAfterReversal => counted(
                "payment is dated after its reversal",
                "payments are dated after their reversal",
            ),
            ProblemKind::RotationStalled => "its rotation has stalled".into(),
            ProblemKind::CareFailing => "its endpoints cannot be checked".into(),
            ProblemKind::CatchUpFailing if self.count.is_some() => {
                counted("payment cannot be looked up", "payments cannot be looked up")
            }
            ProblemKind::CatchUpFailing => "catching up fails".into(),
            ProblemKind::NeedsPerson => "catching up needs a person".into(),
        }
    }

    /// What to do about it.
    pub fn advice(&self) -> &'static str {
        match self.kind {
            ProblemKind::NoEndpoint => {
                "Check that the application runs, its credentials work and the public URL reaches it. It then makes one and catches up."
            }
            ProblemKind::EndpointDeactivated => {
                "Activate it at the provider, or remove the source."
            }
            ProblemKind::RefusedSignatures => {
                "Check the source's secret and this machine's clock, or rotate the secret."
            }
            ProblemKind::NoDeliveries => {
                "Check that the public URL, with its path, leads to the mounted service. The provider's delivery log shows what it was answered."
            }
            ProblemKind::UnknownSource => {
                "Set the provider's variables, its account among them, or add the source. If the watches misname it, make them again."
            }
            ProblemKind::NoWorker => "Start the application, with a handler for this provider.",
            ProblemKind::DeadEvents => "Read their errors, mend the cause, and replay them.",
            ProblemKind::HeldEvents => "Release the real ones, and discard the rest.",
            ProblemKind::OldBacklog => "Read the oldest one's last error, or add workers.",
            ProblemKind::Paused => "Resume it when you are ready.",
            ProblemKind::PaidAfterReversal => {
                "Check with the provider whether the money was kept, and then discard the event's flag."
            }
            ProblemKind::RotationStalled => {
                "The old endpoint still receives. Mend what the provider refuses; if it allows no second endpoint, rotate as for a leak."
            }
            ProblemKind::CareFailing | ProblemKind::CatchUpFailing => {
                "Check the credentials and the provider's status. It keeps trying; meanwhile check any payment named by hand."
            }
            ProblemKind::NeedsPerson => {
                "Check this in the provider's dashboard, report what you find, and dismiss it."
            }
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} source {:?}: {} since {:.0}",
            self.provider,
            self.source,
            self.summary(),
            self.since
        )?;
        if let Some(detail) = &self.detail {
            write!(f, " ({})", excerpt(detail, 500))?;
        }
        write!(f, ". {}", self.advice())
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_ok() {
            return f.write_str("all is well");
        }
        f.write_str(&self.problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl Inbox {
    /// What needs a person. It is cheap: it reads no event that is done.
    ///
    /// Alert on it, and give a load balancer [`is_ready`](Self::is_ready) instead.
    pub async fn health(&self) -> Result<Health, InboxError> {
        self.0.refusals.flush(&self.0.store).await;
        let (findings, now) = self.0.store.findings().await?;
        let mut problems = problems_in(&findings, now);
        for row in self.0.store.troubled_sources().await? {
            let Some((kind, since, detail)) = trouble_of(&row.record, now) else { continue };
            problems.push(Problem {
                kind,
                provider: row.provider,
                source: row.name,
                since,
                count: None,
                detail,
            });
        }
        problems.sort_by_key(|problem| (problem.kind as u8, problem.since));
        let heartbeats = findings.iter().filter(|it| it.what == "worker");
        Ok(Health { problems, worker_seen_at: heartbeats.map(|it| it.since).max() })
    }

    /// Whether an event could be stored now.
    pub async fn is_ready(&self) -> bool {
        !self.0.closing.is_cancelled()
            && self.0.store.can_write(Duration::from_secs(2)).await.is_ok()
    }

    /// Sets the gauges of `metrics` from [`stats`](Self::stats) and [`health`](Self::health).
    /// `Webhooks` calls it every 15 s.
    pub async fn export_gauges(&self) -> Result<(), InboxError> {
        let (stats, health) = (self.stats().await?, self.health().await?);
        for sources in stats.chunk_by(|a, b| a.provider == b.provider) {
            let provider = &sources[0].provider;
            let counts = sources.iter().map(|it| [it.waiting, it.running, it.dead, it.held]);
            for (index, state) in
                [State::Waiting, State::Running, State::Dead, State::Held].into_iter().enumerate()
            {
                let gauge = metrics::gauge!("webhook_inbox_events", "provider" => provider.clone(), "state" => state.as_str());
                gauge.set(counts.clone().map(|counts| counts[index]).sum::<u64>() as f64);
            }
            let oldest =
                sources.iter().filter_map(|source| source.oldest_waiting).max().unwrap_or_default();
            metrics::gauge!("webhook_inbox_oldest_waiting_seconds", "provider" => provider.clone())
                .set(oldest);
        }
        for kind in ProblemKind::ALL {
            let count = health.problems.iter().filter(|problem| problem.kind == *kind).count();
            metrics::gauge!("webhook_problems", "kind" => kind.as_str()).set(count as f64);
        }
        Ok(())
    }

    pub(crate) fn note_refused_signature(&self, provider: &'static str, source: &Arc<str>) {
        let mut counts = self.0.refusals.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (provider, Arc::clone(source));
        if counts.len() < MAX_REFUSED_SOURCES || counts.contains_key(&key) {
            let (count, last_at) = counts.entry(key).or_insert((0, Timestamp::UNIX_EPOCH));
            (*count, *last_at) = (*count + 1, Timestamp::now());
        }
    }
}

/// Refused signatures that are not in the database yet: how many for each source, and the last's
/// time. They are written now and then, so that forgeries cannot flood it.
#[derive(Default)]
pub(super) struct Refusals(Mutex<HashMap<ProviderAndSource, (i64, Timestamp)>>);

type ProviderAndSource = (&'static str, Arc<str>);

impl Refusals {
    pub(super) async fn flush(&self, store: &Store) {
        let counts = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let refused = counts.iter().map(|((provider, source), (count, last_at))| {
            (
                *provider,
                &**source,
                *count,
                Timestamp::now().duration_since(*last_at).as_millis() as i64,
            )
        });
        if !counts.is_empty()
            && let Err(error) = store.note_refusals(refused.collect()).await
        {
            tracing::debug!(%error, "refused signatures could not be counted");
        }
    }
}

fn problems_in(findings: &[Finding], now: Timestamp) -> Vec<Problem> {
    let time_of: HashMap<_, _> =
        findings.iter().map(|it| ((&*it.what, &*it.provider, &*it.source), it.since)).collect();
    let mut problems = Vec::new();
    for Finding { what, provider, source, count, since, detail } in findings {
        let has_worker = ["", source]
            .into_iter()
            .filter_map(|source| time_of.get(&("worker", provider, source)));
        let has_worker = has_worker.max().is_some_and(|seen| now.duration_since(*seen) < NO_WORKER);
        let kind = match what.as_str() {
            "in_line" if time_of.contains_key(&("paused", provider, source)) => continue,
            "in_line" if !has_worker => ProblemKind::NoWorker,
            "in_line" if now.duration_since(*since) >= OLD_BACKLOG => ProblemKind::OldBacklog,
            "dead" => ProblemKind::DeadEvents,
            "held" => ProblemKind::HeldEvents,
            "flagged" => ProblemKind::PaidAfterReversal,
            "refused" => ProblemKind::RefusedSignatures,
            "missed" => ProblemKind::NoDeliveries,
            "unknown" => ProblemKind::UnknownSource,
            "paused" => ProblemKind::Paused,
            "failing" => ProblemKind::CatchUpFailing,
            "person" => ProblemKind::NeedsPerson,
            _ => continue,
        };
        let (provider, source) = (provider.clone(), source.clone());
        problems.push(Problem {
            kind,
            provider,
            source,
            since: *since,
            count: *count,
            detail: detail.clone(),
        });
    }
    problems
}

fn trouble_of(record: &Record, now: Timestamp) -> Option<(ProblemKind, Timestamp, Option<String>)> {
    let time = |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap_or(now);
    if let Some(trouble) = &record.trouble {
        let kind = match trouble.kind {
            TroubleKind::NoEndpoint => ProblemKind::NoEndpoint,
            TroubleKind::Deactivated => ProblemKind::EndpointDeactivated,
            TroubleKind::RotationStalled => ProblemKind::RotationStalled,
            TroubleKind::CareFailing => ProblemKind::CareFailing,
        };
        return Some((kind, time(trouble.since), Some(trouble.detail.clone())));
    }
    if record.phase == Phase::Managed && !record.is_receiving() {
        let detail = "no instance has made one yet".into();
        return Some((ProblemKind::NoEndpoint, time(record.asked_at), Some(detail)));
    }
    let asked_at = record
        .rotate_since
        .map(time)
        .filter(|asked_at| now.duration_since(*asked_at) >= STALLED_REQUEST);
    let is_next = record.endpoints.len() < 2;
    asked_at
        .filter(|_| is_next)
        .map(|since| (ProblemKind::RotationStalled, since, Some("no instance has begun it".into())))
}
