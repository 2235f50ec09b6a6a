//! What `status` prints. The problems come last, so that they stay on the screen.

use webhook_core::inbox::{Problem, ProblemKind};

use super::screen::Screen;
use crate::{
    status::{SourceStatus, Status},
    words::{self, counted, number},
};

const MAX_SOURCES: usize = 20;
const MAX_PROBLEMS_OF_A_KIND: usize = 5;

pub(super) fn status(Status { health, sources }: &Status, shows_all: bool) -> Screen {
    let limit = |usual| if shows_all { usize::MAX } else { usual };
    let mut screen = Screen::default();
    if sources.is_empty() {
        screen.line("No event has come yet.");
    } else {
        source_table(&mut screen, sources, limit(MAX_SOURCES));
    }
    screen.gap().line(words::worker_seen(health.worker_seen_at));
    screen.line(match health.problems.len() {
        0 => "All is well.".into(),
        count => format!("{}:", counted(count as u64, "problem")),
    });
    problems(&mut screen, &health.problems, limit(MAX_PROBLEMS_OF_A_KIND));
    screen
}

fn source_table(screen: &mut Screen, sources: &[SourceStatus], limit: usize) {
    let row = |source: &SourceStatus| {
        let it = &source.stats;
        [
            it.source.clone(),
            it.provider.clone(),
            number(it.waiting),
            number(it.running),
            number(it.dead),
            number(it.held),
            number(it.done),
            it.oldest_waiting.map_or("-".into(), words::span),
            it.last_accepted_at.map_or("never".into(), words::ago),
            source.remark().unwrap_or_default().into(),
        ]
    };
    let headings = [
        "source",
        "provider",
        ">waiting",
        ">running",
        ">dead",
        ">held",
        ">done",
        "oldest wait",
        "last webhook",
        "",
    ];
    screen.table(headings, sources.iter().take(limit).map(row));
    if let Some(more) = more(sources.len(), limit) {
        screen.line(more);
    }
}

/// At most `limit` of each kind, and then what to do about that kind.
pub(super) fn problems(screen: &mut Screen, problems: &[Problem], limit: usize) {
    for alike in problems.chunk_by(|a, b| a.kind == b.kind) {
        screen.gap();
        for it in alike.iter().take(limit) {
            let source = words::source(&it.provider, &it.source);
            screen.line(format!("! {source}: {}, for {}", it.summary(), words::age(it.since)));
            if let Some(detail) = &it.detail {
                screen.line(format!("  {detail}"));
            }
        }
        let (more, first) = (more(alike.len(), limit), &alike[0]);
        for line in
            [more.as_deref(), Some(first.advice()), commands(first.kind)].into_iter().flatten()
        {
            screen.line(format!("  {line}"));
        }
    }
}

fn more(sources: usize, limit: usize) -> Option<String> {
    let left_out = sources.saturating_sub(limit) as u64;
    (left_out > 0)
        .then(|| format!("and {}: `status --all` lists them.", counted(left_out, "more source")))
}

/// With placeholders, since a source's name is not safe to paste into a shell.
fn commands(kind: ProblemKind) -> Option<&'static str> {
    Some(match kind {
        ProblemKind::DeadEvents => "Next: `webhook-console failures`, then `replay --like <id>`",
        ProblemKind::HeldEvents => {
            "Next: `webhook-console list --held`, then `release <id>` or `discard <id>`"
        }
        ProblemKind::PaidAfterReversal => {
            "Next: `webhook-console list --reason paid_after_reversal`, then `discard <id>`"
        }
        ProblemKind::OldBacklog => "Next: `webhook-console list --waiting`",
        ProblemKind::Paused => "Next: `webhook-console resume <source>`",
        ProblemKind::NeedsPerson => "Afterwards: `webhook-console dismiss <source>`",
        _ => return None,
    })
}
