//! What `--json` prints.

use serde_json::{Value, json};
use webhook_core::inbox::{AuditEntry, Entry, Failure, Preview, Problem, Share, Story, WatchInfo};

use crate::{
    status::{SourceStatus, Status},
    text::{is_unprintable, without_secrets},
};

/// With no secret, and with escapes for the unprintable characters that JSON allows.
pub(crate) fn safe(mut document: Value) -> String {
    hide_secrets(&mut document);
    let mut text = String::new();
    for c in format!("{document:#}").chars() {
        match c != '\n' && is_unprintable(c) {
            true => text += &format!("\\u{:04x}", u32::from(c)),
            false => text.push(c),
        }
    }
    text
}

fn hide_secrets(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_secrets(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(hide_secrets),
        Value::Object(fields) => fields.values_mut().for_each(hide_secrets),
        _ => {}
    }
}

pub(crate) fn each<T>(items: &[T], json: fn(&T) -> Value) -> Value {
    items.iter().map(json).collect()
}

pub(crate) fn status(Status { health, sources }: &Status) -> Value {
    json!({
        "is_ok": health.is_ok(), "worker_seen_at": health.worker_seen_at,
        "problems": each(&health.problems, problem), "sources": each(sources, source),
    })
}

fn problem(it: &Problem) -> Value {
    json!({
        "kind": it.kind.as_str(), "provider": it.provider, "source": it.source, "since": it.since,
        "count": it.count, "summary": it.summary(), "detail": it.detail, "advice": it.advice(),
    })
}

fn source(SourceStatus { stats: it, is_paused, is_rotating, .. }: &SourceStatus) -> Value {
    json!({
        "provider": it.provider, "source": it.source, "is_paused": is_paused, "is_rotating": is_rotating,
        "waiting": it.waiting, "running": it.running, "done": it.done, "superseded": it.superseded,
        "dead": it.dead, "held": it.held, "discarded": it.discarded,
        "oldest_waiting_seconds": it.oldest_waiting.map(|age| age.as_secs()), "last_accepted_at": it.last_accepted_at,
    })
}

pub(crate) fn event(it: &Entry) -> Value {
    json!({
        "id": it.id.0, "provider": it.provider, "source": it.source, "key": it.key, "origin": it.origin.as_str(),
        "type": it.event_type, "resource": it.resource, "reference": it.reference, "state": it.state.as_str(),
        "reason": it.reason.map(|reason| reason.as_str()), "change": it.change.map(|change| change.as_str()),
        "attempts": it.attempts, "last_error": it.last_error,
        "received_at": it.received_at, "due_at": it.due_at, "finished_at": it.finished_at,
    })
}

pub(crate) fn story(it: &Story) -> Value {
    json!({
        "provider": it.provider, "source": it.source, "resource": it.resource, "reference": it.reference,
        "is_mention": it.is_mention, "is_stuck": it.stuck().is_some(), "watch": it.watch.as_ref().map(watch),
        "is_partial": it.is_partial, "events": each(&it.events, event),
        "audit": each(&it.audit, audit), "obstacles": each(&it.obstacles, problem),
    })
}

fn watch(it: &WatchInfo) -> Value {
    json!({
        "watched_at": it.watched_at, "reference": it.reference, "amount_due": it.amount_due.map(|due| due.to_string()),
        "lookups": it.lookups, "next_lookup_at": it.next_lookup_at, "last_error": it.last_error,
    })
}

pub(crate) fn failure(it: &Failure) -> Value {
    json!({
        "reason": it.reason.as_str(), "count": it.count, "sources": it.sources, "since": it.since, "latest": event(&it.latest),
    })
}

pub(crate) fn audit(it: &AuditEntry) -> Value {
    json!({
        "made_at": it.made_at, "actor": it.actor, "action": it.action, "provider": it.provider, "source": it.source,
        "event": it.event.map(|id| id.0), "events": it.events, "detail": it.detail,
    })
}

/// `changed` is `None` if it was only previewed.
pub(crate) fn repair(it: &Preview, changed: Option<u64>) -> Value {
    let share = |it: &Share| json!({ "provider": it.provider, "source": it.source, "state": it.state.as_str(), "count": it.count });
    json!({
        "action": it.repair.as_str(), "matched": it.count(), "is_applied": changed.is_some(), "changed": changed.unwrap_or(0),
        "shares": each(&it.shares, share), "sample": each(&it.sample, event),
    })
}
