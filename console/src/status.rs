//! How the whole inbox is doing.

use std::{cmp::Reverse, collections::BTreeMap};

use webhook_core::inbox::{Health, Inbox, InboxError, ProblemKind, SourceInfo, SourceStats};

pub(crate) struct Status {
    pub(crate) health: Health,
    /// Those with a problem come first, and then those with the most that is stuck or waiting.
    pub(crate) sources: Vec<SourceStatus>,
}

#[derive(Default)]
pub(crate) struct SourceStatus {
    pub(crate) stats: SourceStats,
    has_problem: bool,
    pub(crate) is_paused: bool,
    pub(crate) is_rotating: bool,
    /// Whether the application looks after its endpoint, and so can rotate it.
    pub(crate) is_managed: bool,
}

impl Status {
    pub(crate) async fn read(inbox: &Inbox) -> Result<Self, InboxError> {
        let (health, stats, known) =
            tokio::try_join!(inbox.health(), inbox.stats(), inbox.sources())?;
        let mut sources = BTreeMap::<_, SourceStatus>::new();
        for stats in stats {
            let name = (stats.provider.clone(), stats.source.clone());
            sources.entry(name).or_default().stats = stats;
        }
        for SourceInfo { provider, name, is_manual, is_rotating, .. } in known {
            let source = sources.entry((provider, name)).or_default();
            (source.is_managed, source.is_rotating) = (!is_manual, is_rotating);
        }
        for problem in &health.problems {
            let source =
                sources.entry((problem.provider.clone(), problem.source.clone())).or_default();
            source.has_problem = true;
            source.is_paused |= problem.kind == ProblemKind::Paused;
        }
        let named = |(name, mut source): (_, SourceStatus)| {
            (source.stats.provider, source.stats.source) = name;
            source
        };
        let mut sources: Vec<_> = sources.into_iter().map(named).collect();
        sources.sort_by_key(|it| {
            Reverse((it.has_problem, it.stats.dead + it.stats.held, it.stats.waiting))
        });
        Ok(Self { health, sources })
    }
}

impl SourceStatus {
    /// A word for what is unusual about it.
    pub(crate) fn remark(&self) -> Option<&'static str> {
        self.is_paused.then_some("paused").or(self.is_rotating.then_some("rotating"))
    }
}
