//! What each step of care does to a source's record. Each runs on the record as it is stored at
//! that moment, which a request or an instance that outlived its lease may have changed.

use serde_json::Value;

use super::{StoreKey, account::Listed, plan::revivals, random_bytes};
use crate::inbox::{OurEndpoint, Phase, Record, SealedSecret, SourceRow, Trouble};

/// The longest that a provider keeps signing with a secret that was rotated in place.
const OLD_SECRET_LIFE: i64 = 24 * 60 * 60 * 1000;
/// Where the wait after a failure stops doubling.
const MAX_FAILURES: u32 = 7;

impl SourceRow {
    /// What its secrets are bound to, so that none can be moved to another source.
    pub(crate) fn owner(&self) -> String {
        format!("{}\0{}", self.provider, self.name)
    }

    pub(crate) fn seal(&self, key: &StoreKey, secret: &str) -> SealedSecret {
        // Small enough for a JSON reader that has only doubles.
        let id = (i64::from_le_bytes(random_bytes()) >> 12).abs().max(1);
        SealedSecret { id, sealed: key.seal(&self.owner(), secret), expires_at: None }
    }
}

impl Record {
    pub(super) fn intend(&mut self, url: &str, public_url: &str, now: i64) {
        self.awaits_secret = true;
        self.endpoints.push(OurEndpoint {
            url: url.into(),
            public_url: public_url.into(),
            since: now,
            ..OurEndpoint::default()
        });
    }

    pub(super) fn identify(&mut self, url: &str, id: String) {
        if let Some(ours) = self.endpoint_at(url) {
            ours.id = Some(id);
        }
    }

    pub(super) fn note_created(&mut self, url: &str, id: String, secret: SealedSecret, now: i64) {
        self.awaits_secret = false;
        // If another instance took the answer for lost, it has made this secret useless.
        let Some(ours) = self.endpoint_at(url).filter(|ours| ours.id.is_none()) else { return };
        (ours.id, ours.secrets) = (Some(id), vec![secret]);
        self.rotate_since = None;
        if self.has_gap {
            (self.revivals, self.revived_at) = (revivals(self, now) + 1, now);
        }
    }

    /// `newest_before` is the id of the secret that the provider was asked to replace.
    pub(super) fn note_rotated(
        &mut self,
        url: &str,
        newest_before: Option<i64>,
        secret: SealedSecret,
        now: i64,
    ) {
        let Some(ours) = self.endpoint_at(url) else { return };
        // Of two rotations at once there is no telling which lasts, so a third settles it.
        let has_raced = ours.secrets.first().is_some_and(|newest| Some(newest.id) != newest_before);
        for old in &mut ours.secrets {
            old.expires_at.get_or_insert(now + OLD_SECRET_LIFE);
        }
        ours.secrets.insert(0, secret);
        self.rotate_since = has_raced.then_some(now);
    }

    pub(super) fn forget(&mut self, url: &str, now: i64) {
        let Some(place) = self.endpoints.iter().position(|ours| ours.url == url) else { return };
        let gone = self.endpoints.remove(place);
        if !self.is_receiving() {
            self.has_gap |= gone.id.is_some();
        } else if place == self.endpoints.len() {
            // It was the replacement, so the rotation starts again.
            self.rotate_since.get_or_insert(now);
        }
    }

    pub(super) fn mark_removed(&mut self) {
        if self.phase == Phase::Removing && self.endpoints.is_empty() {
            let token = std::mem::take(&mut self.token);
            *self = Self { token, phase: Phase::Removed, ..Self::default() };
        }
    }

    /// Ends a pass. A trouble that goes on keeps the time at which it began.
    pub(super) fn note_outcome(&mut self, trouble: Option<Trouble>) {
        self.awaits_secret = false;
        let Some(mut trouble) = trouble else {
            (self.failures, self.trouble) = (0, None);
            return;
        };
        if let Some(old) = self.trouble.as_ref().filter(|old| old.kind == trouble.kind) {
            trouble.since = old.since;
        }

        (self.failures, self.trouble) = ((self.failures + 1).min(MAX_FAILURES), Some(trouble));
    }

    /// Drops the secrets that have expired, and moves the others under the first key.
    pub(super) fn tidy_secrets(&mut self, key: &StoreKey, owner: &str, now: i64) {
        for ours in &mut self.endpoints {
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

    /// The events of its newest endpoint among those `listed`.
    pub(crate) fn listed_events<'a>(&self, listed: &'a [Listed]) -> Option<&'a Value> {
        let mut ids = self.endpoints.iter().rev().filter_map(|ours| ours.id.as_ref());
        ids.find_map(|id| listed.iter().find(|theirs| theirs.id == *id))?.events.as_ref()
    }

    pub(super) fn endpoint_at(&mut self, url: &str) -> Option<&mut OurEndpoint> {
        self.endpoints.iter_mut().find(|ours| ours.url == url)
    }
}
