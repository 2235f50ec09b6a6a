//! What a source's endpoints need next. This is a pure function of what we have on record and
//! what the provider lists, so a kill at any point leaves a state that it can go on from.

#[cfg(test)]
mod tests;

use super::account::{Listed, Policy};
use crate::{
    client::same_url,
    inbox::{OurEndpoint, Phase, Record},
};

const SECOND: i64 = 1000;
const HOUR: i64 = 60 * 60 * SECOND;
/// An endpoint that has lasted this long is brought back at once the next time.
const STABLE: i64 = HOUR;
/// More steps than a source needs, in case a provider's list contradicts its answers.
pub(super) const MAX_STEPS: usize = 24;
/// An endpoint's URL ends in the source's marker, and then this many random bytes in hexadecimal.
pub(super) const NONCE_BYTES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    /// Drop the record of the endpoint at `url`, which the provider does not have.
    Forget {
        url: String,
    },
    /// Record the id of the endpoint at `url`, whose creation's answer was lost.
    Identify {
        url: String,
        id: String,
    },
    Delete {
        url: String,
        id: String,
    },
    Create,
    Rotate {
        url: String,
        id: String,
    },
    /// Delete `old` if that can lose no event.
    Retire {
        url: String,
        old: String,
        new: String,
        has_overlapped: bool,
        has_moved: bool,
    },
    /// A person has deactivated the endpoint.
    LeaveDeactivated,
    /// The endpoint is to be brought back, but not yet.
    BackOff {
        until: i64,
    },
    MarkRemoved,
    Rest,
}

pub(super) fn next_step(
    record: &Record,
    listed: &[Listed],
    policy: Policy,
    public_url: &str,
    now: i64,
) -> Step {
    if !matches!(record.phase, Phase::Managed | Phase::Removing) {
        return Step::Rest;
    }
    let listing = |ours: &OurEndpoint| {
        listed.iter().find(|theirs| {
            ours.id.as_ref().map_or_else(|| same_url(&ours.url, &theirs.url), |id| *id == theirs.id)
        })
    };
    let delete =
        |theirs: &Listed, url: &str| Step::Delete { url: url.into(), id: theirs.id.clone() };

    let mut live = Vec::new();
    for ours in &record.endpoints {
        let url = ours.url.clone();
        let Some(theirs) = listing(ours) else { return Step::Forget { url } };
        let is_disabled = !theirs.is_active && !policy.only_people_deactivate;
        match (&ours.id, ours.secrets.is_empty()) {
            (None, _) => return Step::Identify { url, id: theirs.id.clone() },
            _ if record.phase == Phase::Removing || is_disabled => return delete(theirs, &url),
            (Some(id), true) if policy.rotates_in_place => {
                return Step::Rotate { url, id: id.clone() };
            }
            (_, true) if theirs.is_active => return delete(theirs, &url),
            _ => live.push((ours, theirs)),
        }
    }
    // One that we made and lost track of, as when the database was restored from a backup. We never
    // use a URL twice, so a second endpoint at a known one is somebody else's.
    let is_stray = |theirs: &&Listed| {
        is_made_for(record, &theirs.url)
            && live.iter().all(|(_, known)| !same_url(&known.url, &theirs.url))
    };
    if let Some(stray) = listed.iter().find(is_stray) {
        return delete(stray, "");
    }

    let has_moved = |ours: &OurEndpoint| ours.public_url != public_url;
    match live[..] {
        _ if record.phase == Phase::Removing => Step::MarkRemoved,
        [] => match record.revived_at + revival_delay(record, now) {
            until if now < until => Step::BackOff { until },
            _ => Step::Create,
        },
        [.., (_, newest)] if !newest.is_active => Step::LeaveDeactivated,
        [(ours, _)] if has_moved(ours) => Step::Create,
        [(ours, theirs)] if record.rotate_since.is_some() && policy.rotates_in_place => {
            Step::Rotate { url: ours.url.clone(), id: theirs.id.clone() }
        }
        [_] if record.rotate_since.is_some() => Step::Create,
        [_] => Step::Rest,
        [(old, old_listed), .., (new, new_listed)] => Step::Retire {
            url: old.url.clone(),
            old: old_listed.id.clone(),
            new: new_listed.id.clone(),
            has_overlapped: now >= new.since.saturating_add(policy.overlap),
            has_moved: old.is_adopted || has_moved(old),
        },
    }
}

/// How many of its endpoints are active at the provider, and have a secret that we trust.
pub(super) fn working(record: &Record, listed: &[Listed]) -> usize {
    let is_active = |id| listed.iter().any(|theirs| theirs.is_active && Some(&theirs.id) == id);
    let ours = record.endpoints.iter();
    ours.filter(|ours| !ours.secrets.is_empty() && is_active(ours.id.as_ref())).count()
}

fn is_made_for(record: &Record, url: &str) -> bool {
    url.rsplit_once(&record.marker())
        .is_some_and(|(_, nonce)| const_hex::decode_to_array::<_, NONCE_BYTES>(nonce).is_ok())
}

/// How many times in a row the endpoint has been brought back.
pub(super) fn revivals(record: &Record, now: i64) -> u32 {
    if now - record.revived_at > STABLE { 0 } else { record.revivals }
}

/// Nothing the first time, and then 10 s, doubling to 15 minutes.
fn revival_delay(record: &Record, now: i64) -> i64 {
    match revivals(record, now) {
        0 => 0,
        count => ((5 * SECOND) << count.min(10)).min(HOUR / 4),
    }
}
