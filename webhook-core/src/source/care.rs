//! Carrying out the plan for one source's endpoints.

use std::time::Duration;

use super::{
    AnyAccount, SourceError, StoreKey,
    account::Listed,
    plan::{OVERLAP, Step, next_step, revivals},
    random_bytes,
};
use crate::{
    Clock,
    client::{Error, ErrorKind},
    inbox::{
        Inbox, InboxError, OurEndpoint, Phase, Record, SealedSecret, SourceRow, Trouble,
        TroubleKind,
    },
};

/// More steps than any state needs, in case a provider's list contradicts its answers.
const MAX_STEPS: usize = 16;
/// The longest that a provider keeps signing with a secret that was rotated in place.
const OLD_SECRET_LIFE: i64 = 24 * 60 * 60 * 1000;

/// One pass over one source.
pub(crate) struct Carer<'a> {
    pub(crate) inbox: &'a Inbox,
    pub(crate) key: &'a StoreKey,
    pub(crate) clock: &'a Clock,
    pub(crate) public_url: &'a str,
    pub(crate) row: SourceRow,
}

/// What keeps a source from rest, and when to try again if that is known.
struct Obstacle {
    kind: TroubleKind,
    detail: String,
    wait: Option<Duration>,
}

impl SourceRow {
    /// What its secrets are bound to, so that none can be moved to another source.
    pub(crate) fn owner(&self) -> String {
        format!("{}\0{}", self.provider, self.name)
    }

    pub(crate) fn seal(&self, key: &StoreKey, secret: &str) -> SealedSecret {
        let id = (i64::from_le_bytes(random_bytes()) >> 12).abs().max(1);
        SealedSecret { id, sealed: key.seal(&self.owner(), secret), expires_at: None }
    }
}

impl Carer<'_> {
    /// Gives how soon the source needs care again, if sooner than usual. A provider's failure is
    /// not an error: it is kept as the source's trouble.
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
            Err(SourceError::Inbox(error)) => return Err(error),
            Err(SourceError::Provider(error)) => Some(self.obstacle_of(&error)),
        };
        let is_receiving = self.row.record.is_receiving()
            && obstacle.as_ref().is_none_or(|it| it.kind != TroubleKind::Deactivated);
        if self.row.record.has_gap && is_receiving {
            self.inbox.request_catch_up((&*self.row.provider, &*self.row.name)).await?;
        }
        let (inbox, key, owner, now, had_gap) =
            (self.inbox, self.key, self.row.owner(), self.now(), self.row.record.has_gap);
        let conclude = |record: &mut Record| {
            record.has_gap = (record.has_gap && !(had_gap && is_receiving))
                || obstacle.as_ref().is_some_and(|it| it.kind == TroubleKind::Deactivated);
            record.failures = if obstacle.is_some() { (record.failures + 1).min(8) } else { 0 };
            record.trouble = obstacle.as_ref().map(|Obstacle { kind, detail, .. }| {
                let since = record
                    .trouble
                    .as_ref()
                    .filter(|old| old.kind == *kind)
                    .map_or(now, |old| old.since);
                Trouble {
                    kind: *kind,
                    since,
                    detail: crate::text::excerpt(&inbox.store().spell(detail), 1000),
                }
            });
            tidy_secrets(record, key, &owner, now);
        };
        let mut concluded = self.row.record.clone();
        conclude(&mut concluded);
        if concluded != self.row.record {
            self.change(conclude).await?;
        }
        Ok(obstacle.map(|Obstacle { kind, detail, wait }| {
            tracing::warn!(provider = self.row.provider, source = ?self.row.name, ?kind, detail, "a source's endpoint needs attention");
            let backoff = Duration::from_millis(2500) * (1 << self.row.record.failures);
            if kind == TroubleKind::Deactivated { wait.unwrap_or(backoff).min(Duration::from_secs(60)) } else { wait.unwrap_or(backoff) }
        }))
    }

    async fn settle_endpoints(
        &mut self,
        account: &dyn AnyAccount,
    ) -> Result<Option<Obstacle>, SourceError> {
        let mut listed = account.list().await?;
        // Read after the list, so that it has the intent behind every endpoint listed.
        self.row = self
            .inbox
            .store()
            .source(&self.row.provider, &self.row.name)
            .await?
            .unwrap_or_else(|| self.row.clone());
        let home = format!("{}/{}/{}/", self.public_url, self.row.provider, self.row.record.token);
        let obstacle =
            |kind, detail: &str, wait| Ok(Some(Obstacle { kind, detail: detail.into(), wait }));
        for _ in 0..MAX_STEPS {
            if !matches!(self.row.record.phase, Phase::Managed | Phase::Removing) {
                return Ok(None);
            }
            let now = self.now();
            match next_step(&self.row.record, &listed, account.policy(), &home, now) {
                Step::Rest => return Ok(None),
                Step::MarkRemoved => self.mark_removed().await?,
                Step::Forget { url } => self.forget(&url).await?,
                Step::Identify { url, id } => {
                    self.change_endpoint(&url, |ours| ours.id = Some(id)).await?
                }
                Step::Delete { url, id } => self.delete(account, &mut listed, &url, &id).await?,
                Step::Create => self.create(account, &mut listed, &home).await?,
                Step::Rotate { url, id } => self.rotate(account, &url, &id).await?,
                Step::Retire { url, old, new, has_overlapped, has_moved } => {
                    // A new URL must be seen to work, where the old one has shown that for its own.
                    let is_safe =
                        has_overlapped && (!has_moved || account.has_delivered(&new).await?);
                    if is_safe || account.retire_early(&old, &new).await? {
                        self.delete(account, &mut listed, &url, &old).await?;
                    } else if has_overlapped {
                        return obstacle(
                            TroubleKind::RotationStalled,
                            "the new endpoint has had no delivery yet",
                            None,
                        );
                    } else {
                        return Ok(None);
                    }
                }
                Step::LeaveDeactivated => {
                    return obstacle(
                        TroubleKind::Deactivated,
                        "a person deactivated it at the provider",
                        None,
                    );
                }
                Step::BackOff { until } => {
                    let wait = Duration::from_millis((until - now).unsigned_abs());
                    return obstacle(
                        TroubleKind::NoEndpoint,
                        "the provider keeps disabling or losing it",
                        Some(wait),
                    );
                }
            }
        }
        obstacle(TroubleKind::CareFailing, "the provider's list contradicts its answers", None)
    }

    /// The intent is recorded first, under a URL that no other endpoint has. So whatever becomes of
    /// the answer, the next pass can tell which endpoint is ours.
    async fn create(
        &mut self,
        account: &dyn AnyAccount,
        listed: &mut Vec<Listed>,
        home: &str,
    ) -> Result<(), SourceError> {
        if let Some(limit) = account.policy().max_endpoints.filter(|limit| listed.len() >= *limit) {
            let full = format!(
                "the account has its limit of {limit} endpoints: delete one that is not needed"
            );
            return Err(Error::new(ErrorKind::Conflict, full).into());
        }
        let (url, now) = (format!("{home}{}", const_hex::encode(random_bytes::<4>())), self.now());
        let asked = self.row.record.rotate_since;
        self.change(|record| {
            record.endpoints.push(OurEndpoint {
                url: url.clone(),
                since: now,
                ..OurEndpoint::default()
            })
        })
        .await?;
        let (id, secret) = match account.create(&url).await {
            Err(error) if error.kind() != ErrorKind::OutcomeUnknown => {
                return self.forget(&url).await.map_err(Into::into).and(Err(error.into()));
            }
            created => created?,
        };
        listed.push(Listed { id: id.clone(), url: url.clone(), is_active: true });
        let secret = self.row.seal(self.key, &secret);
        self.change(|record| {
            let Some(ours) = record.endpoints.iter_mut().find(|ours| ours.url == url) else {
                return;
            };
            (ours.id, ours.secrets) = (Some(id), vec![secret]);
            record.rotate_since.take_if(|since| Some(*since) == asked);
            if record.has_gap {
                (record.revivals, record.revived_at) = (revivals(record, now) + 1, now);
            }
        })
        .await?;
        tracing::info!(provider = self.row.provider, source = ?self.row.name, "an endpoint was created");
        Ok(())
    }

    /// The request stands until the new secret is stored, so a lost answer makes us rotate again.
    async fn rotate(
        &mut self,
        account: &dyn AnyAccount,
        url: &str,
        id: &str,
    ) -> Result<(), SourceError> {
        let asked = self.row.record.rotate_since;
        let secret = self.row.seal(self.key, &account.rotate(id).await?);
        let old_ends_at = self.now() + OLD_SECRET_LIFE;
        let stored = self.change(|record| {
            let Some(ours) = record.endpoints.iter_mut().find(|ours| ours.url == url) else {
                return;
            };
            ours.secrets.iter_mut().for_each(|old| _ = old.expires_at.get_or_insert(old_ends_at));
            ours.secrets.insert(0, secret);
            record.rotate_since.take_if(|since| Some(*since) == asked);
        });
        Ok(stored.await?)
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
        tracing::info!(provider = self.row.provider, source = ?self.row.name, id, "an endpoint was deleted");
        Ok(self.forget(url).await?)
    }

    async fn forget(&mut self, url: &str) -> Result<(), InboxError> {
        let now = self.now();
        self.change(|record| {
            let Some(place) = record.endpoints.iter().position(|ours| ours.url == url) else {
                return;
            };
            let gone = record.endpoints.remove(place);
            if record.endpoints.is_empty() {
                record.has_gap |= gone.id.is_some();
            } else if place == record.endpoints.len() {
                // It was the replacement, so the rotation starts again.
                record.rotate_since.get_or_insert(now);
            }
        })
        .await
    }

    async fn mark_removed(&mut self) -> Result<(), InboxError> {
        self.change(|record| {
            if record.phase == Phase::Removing && record.endpoints.is_empty() {
                *record = Record {
                    token: std::mem::take(&mut record.token),
                    phase: Phase::Removed,
                    ..Record::default()
                };
            }
        })
        .await
    }

    fn obstacle_of(&self, error: &Error) -> Obstacle {
        let record = &self.row.record;
        let is_rotating = record.rotate_since.is_some()
            || record
                .endpoints
                .last()
                .is_some_and(|new| record.endpoints.len() > 1 && self.now() > new.since + OVERLAP);
        let kind = match record.phase {
            Phase::Managed if !self.row.record.is_receiving() => TroubleKind::NoEndpoint,
            Phase::Managed if is_rotating => TroubleKind::RotationStalled,
            _ => TroubleKind::CareFailing,
        };
        let detail = match error.kind() {
            ErrorKind::OutcomeUnknown => {
                "the provider's answer was lost, which the next try mends".into()
            }
            _ => error.to_string(),
        };
        Obstacle { kind, detail, wait: error.retry_after() }
    }

    async fn change_endpoint(
        &mut self,
        url: &str,
        change: impl FnOnce(&mut OurEndpoint),
    ) -> Result<(), InboxError> {
        self.change(|record| {
            _ = record.endpoints.iter_mut().find(|ours| ours.url == url).map(change)
        })
        .await
    }

    async fn change(&mut self, change: impl FnOnce(&mut Record)) -> Result<(), InboxError> {
        self.row =
            self.inbox.store().change_source(&self.row.provider, &self.row.name, change).await?.1;
        Ok(())
    }

    fn now(&self) -> i64 {
        self.clock.now().as_millisecond()
    }
}

/// Drops the secrets that have expired, and moves the others under the first key.
fn tidy_secrets(record: &mut Record, key: &StoreKey, owner: &str, now: i64) {
    for ours in &mut record.endpoints {
        ours.secrets.retain(|secret| secret.expires_at.is_none_or(|end| now < end));
        for secret in &mut ours.secrets {
            if let Ok(opened) = key.open(owner, &secret.sealed)
                && opened.is_stale
            {
                secret.sealed = key.seal(owner, &opened.text);
            }
        }
    }
}
