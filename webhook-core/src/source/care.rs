//! Carrying out the plan for one source's endpoints.

use std::time::Duration;

use super::{
    AnyAccount, SourceError, StoreKey,
    account::{Listed, Policy},
    plan::{MAX_STEPS, NONCE_BYTES, Step, next_step, working},
    random_bytes,
};
use crate::{
    Clock,
    client::{Error, ErrorKind},
    inbox::{Inbox, InboxError, Lookups, Phase, Record, SourceRow, Trouble, TroubleKind},
    text::excerpt,
};

/// The wait after a first failure, which then doubles.
const FIRST_BACKOFF: Duration = Duration::from_secs(5);
/// How soon we notice that a person has activated an endpoint again.
const WHILE_DEACTIVATED: Duration = Duration::from_secs(60);

const UNFOUND: &str =
    "its endpoint was disabled or lost, and the payments made meanwhile cannot all be looked up";

/// One pass over one source.
pub(crate) struct Carer<'a> {
    pub(crate) inbox: &'a Inbox,
    pub(crate) key: &'a StoreKey,
    pub(crate) clock: &'a Clock,
    pub(crate) public_url: &'a str,
    pub(crate) row: SourceRow,
}

/// What keeps a source from rest.
struct Obstacle {
    kind: TroubleKind,
    detail: String,
    /// For how long it is no use trying again.
    wait: Duration,
}

impl Obstacle {
    fn new(kind: TroubleKind, detail: &str) -> Self {
        Self { kind, detail: detail.into(), wait: Duration::ZERO }
    }

    fn retry_in(&self, failures: u32) -> Duration {
        match self.kind {
            TroubleKind::Deactivated => WHILE_DEACTIVATED,
            _ => self.wait.max(FIRST_BACKOFF * (1 << failures.saturating_sub(1))),
        }
    }
}

impl Carer<'_> {
    /// Gives when to try again, if something stood in the way. A provider's failure is not an
    /// error: it is kept as the source's trouble.
    pub(crate) async fn care(
        &mut self,
        account: Result<&dyn AnyAccount, &Error>,
    ) -> Result<Option<Duration>, InboxError> {
        let outcome = match account {
            Ok(account) => self.settle_endpoints(account).await,
            Err(error) => Err(error.clone().into()),
        };
        let obstacle = match outcome {
            Ok(obstacle) => obstacle,
            Err(SourceError::Provider(error)) => Some(self.obstacle_of(&error, account.ok())),
            Err(SourceError::Inbox(error)) => return Err(error),
        };
        self.write_down(obstacle.as_ref()).await?;
        Ok(obstacle.map(|obstacle| obstacle.retry_in(self.row.record.failures)))
    }

    /// A gap is caught up on once an endpoint works again. Any sooner would miss what comes meanwhile.
    async fn mind_the_gap(&mut self, listed: &[Listed], policy: Policy) -> Result<(), InboxError> {
        let record = &self.row.record;
        match (record.has_gap, working(record, listed) > 0) {
            (false, false) if record.is_receiving() => {
                let lookups = self.lookups();
                if !policy.has_lookups || !lookups.has_watches().await? {
                    let now = self.clock.now();
                    lookups.tell_a_person(&format!("{UNFOUND} (noticed at {now:.0})")).await?;
                }
                self.change(|record| record.has_gap = true).await
            }
            (true, true) => {
                self.lookups().note_gap().await?;
                // A leak may have opened another gap by now.
                self.change(|record| record.has_gap = !record.is_receiving()).await
            }
            _ => Ok(()),
        }
    }

    async fn write_down(&mut self, obstacle: Option<&Obstacle>) -> Result<(), InboxError> {
        let (key, owner, now) = (self.key, self.row.owner(), self.now());
        let trouble = obstacle.map(|&Obstacle { kind, ref detail, .. }| {
            let (provider, source) = (&self.row.provider, &self.row.name);
            tracing::warn!(provider, ?source, ?kind, detail, "an endpoint needs attention");
            Trouble { kind, since: now, detail: excerpt(&self.inbox.store().spell(detail), 1000) }
        });
        let conclude = |record: &mut Record| {
            record.note_outcome(trouble.clone());
            record.tidy_secrets(key, &owner, now);
        };
        // Most passes change nothing, and every instance reads each change.
        let mut concluded = self.row.record.clone();
        conclude(&mut concluded);
        if concluded == self.row.record { Ok(()) } else { self.change(conclude).await }
    }

    async fn settle_endpoints(
        &mut self,
        account: &dyn AnyAccount,
    ) -> Result<Option<Obstacle>, SourceError> {
        let mut listed = account.list().await?;
        // Read after the list, so that it has the intent behind every endpoint listed.
        if let Some(row) = self.inbox.store().source(&self.row.provider, &self.row.name).await? {
            self.row = row;
        }
        self.remember_events(&listed).await?;
        for _ in 0..MAX_STEPS {
            self.mind_the_gap(&listed, account.policy()).await?;
            let now = self.now();
            match next_step(&self.row.record, &listed, account.policy(), self.public_url, now) {
                Step::Rest => return Ok(None),
                Step::MarkRemoved => self.mark_removed().await?,
                Step::Forget { url } => self.forget(&url).await?,
                Step::Identify { url, id } => self.change(|it| it.identify(&url, id)).await?,
                Step::Delete { url, id } => self.delete(account, &mut listed, &url, &id).await?,
                Step::Create => self.create(account, &mut listed).await?,
                Step::Rotate { url, id } => self.rotate(account, &url, &id).await?,
                Step::Retire { url, old, new, has_overlapped, has_moved } => {
                    // A new address must be seen to work. The old endpoint has shown that for its own.
                    let is_safe =
                        has_overlapped && (!has_moved || account.has_delivered(&new).await?);
                    if !is_safe && !account.retire_early(&old, &new).await? {
                        let detail = "the new endpoint has had no delivery yet";
                        let stalled = Obstacle::new(TroubleKind::RotationStalled, detail);
                        return Ok(has_overlapped.then_some(stalled));
                    }
                    self.delete(account, &mut listed, &url, &old).await?;
                }
                Step::LeaveDeactivated => {
                    let detail = "a person deactivated it at the provider";
                    return Ok(Some(Obstacle::new(TroubleKind::Deactivated, detail)));
                }
                Step::BackOff { until } => {
                    let detail = "the provider keeps disabling or losing it".into();
                    let wait = Duration::from_millis(until.abs_diff(now));
                    return Ok(Some(Obstacle { kind: TroubleKind::NoEndpoint, detail, wait }));
                }
            }
        }
        let detail = "the provider's list contradicts its answers";
        Ok(Some(Obstacle::new(TroubleKind::CareFailing, detail)))
    }

    /// By the time that an endpoint is replaced, the provider may no longer list it.
    async fn remember_events(&mut self, listed: &[Listed]) -> Result<(), InboxError> {
        match self.row.record.listed_events(listed) {
            Some(events) if self.row.record.events.as_ref() != Some(events) => {
                self.change(|record| record.events = Some(events.clone())).await
            }
            _ => Ok(()),
        }
    }

    /// The intent is recorded first, under a URL that no other endpoint has. So whatever becomes of
    /// the answer, the next pass can tell which endpoint is ours.
    async fn create(
        &mut self,
        account: &dyn AnyAccount,
        listed: &mut Vec<Listed>,
    ) -> Result<(), SourceError> {
        let active = listed.iter().filter(|theirs| theirs.is_active).count();
        if let Some(limit) = account.policy().max_endpoints.filter(|limit| active >= *limit) {
            let full = format!(
                "the account has its limit of {limit} endpoints: delete one that is not needed"
            );
            return Err(Error::new(ErrorKind::Conflict, full).into());
        }
        let (public_url, now) = (self.public_url, self.now());
        let nonce = const_hex::encode(random_bytes::<NONCE_BYTES>());
        let url = format!("{public_url}/{}{}{nonce}", self.row.provider, self.row.record.marker());
        self.change(|record| record.intend(&url, public_url, now)).await?;
        let events = self.row.record.events.clone();
        let (id, secret) = match account.create(&url, events.clone()).await {
            Ok(created) => created,
            Err(error) => {
                if error.kind() != ErrorKind::OutcomeUnknown {
                    self.forget(&url).await?;
                }
                return Err(error.into());
            }
        };
        listed.push(Listed {
            id: id.clone(),
            url: url.clone(),
            is_active: true,
            events,
            takes_payments: true,
        });
        let secret = self.row.seal(self.key, &secret);
        self.change(|record| record.note_created(&url, id, secret, now)).await?;
        self.log("an endpoint was created");
        Ok(())
    }

    /// The request stands until the new secret is stored, so a lost answer makes us rotate again.
    async fn rotate(
        &mut self,
        account: &dyn AnyAccount,
        url: &str,
        id: &str,
    ) -> Result<(), SourceError> {
        let newest =
            self.row.record.endpoint_at(url).and_then(|ours| Some(ours.secrets.first()?.id));
        let (secret, now) = (self.row.seal(self.key, &account.rotate(id).await?), self.now());
        self.change(|record| record.note_rotated(url, newest, secret, now)).await?;
        self.log("a secret was rotated");
        Ok(())
    }

    async fn delete(
        &mut self,
        account: &dyn AnyAccount,
        listed: &mut Vec<Listed>,
        url: &str,
        id: &str,
    ) -> Result<(), SourceError> {
        account.delete(id).await?;
        listed.retain(|theirs| theirs.id != id);
        self.log("an endpoint was deleted");
        Ok(self.forget(url).await?)
    }

    async fn forget(&mut self, url: &str) -> Result<(), InboxError> {
        let now = self.now();
        self.change(|record| record.forget(url, now)).await
    }

    /// No later survey would clear its last one's failure from health.
    async fn mark_removed(&mut self) -> Result<(), InboxError> {
        self.lookups().set_failure(None).await?;
        self.change(Record::mark_removed).await
    }

    fn obstacle_of(&self, error: &Error, account: Option<&dyn AnyAccount>) -> Obstacle {
        let record = &self.row.record;
        let is_overdue = matches!(
            (&record.endpoints[..], account),
            ([_, .., new], Some(account)) if self.now() - new.since > account.policy().overlap
        );
        let kind = match record.phase {
            Phase::Managed if !record.is_receiving() => TroubleKind::NoEndpoint,
            Phase::Managed if record.rotate_since.is_some() || is_overdue => {
                TroubleKind::RotationStalled
            }
            _ => TroubleKind::CareFailing,
        };
        let detail = match error.kind() {
            // Its own message advises what we are about to do.
            ErrorKind::OutcomeUnknown => "the provider's answer failed or was lost".into(),
            _ => error.to_string(),
        };
        Obstacle { kind, detail, wait: error.retry_after().unwrap_or_default() }
    }

    async fn change(&mut self, change: impl FnOnce(&mut Record)) -> Result<(), InboxError> {
        let SourceRow { provider, name, .. } = &self.row;
        self.row = self.inbox.store().change_source(provider, name, change).await?.1;
        Ok(())
    }

    fn lookups(&self) -> Lookups {
        self.inbox.lookups(&self.row.provider, &self.row.name.as_str().into(), 0)
    }

    fn log(&self, what: &str) {
        tracing::info!(provider = self.row.provider, source = ?self.row.name, "{what}");
    }

    fn now(&self) -> i64 {
        self.clock.now().as_millisecond()
    }
}
