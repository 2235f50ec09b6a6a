//! What a resource's handled events mean for the next one.

use super::{Origin, feed::Reader};
use crate::{
    Stage,
    payment::{Change, Fact, Standing},
};

/// An event that was handled, as it is stored.
#[derive(Clone, Debug)]
pub(crate) struct Handled {
    pub(super) stage: String,
    pub(super) rank: i64,
    pub(super) origin: Origin,
    /// `None` if no payment handler was asked, as with a plain `handle` or in format 1.
    pub(super) change: Option<Option<Change>>,
}

/// A resource's handled events, in order of arrival.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    reader: &'a Reader,
    events: &'a [Handled],
}

impl<'a> History<'a> {
    pub(crate) fn new(reader: &'a Reader, events: &'a [Handled]) -> Self {
        Self { reader, events }
    }

    /// A fact that a plain handler saw counts as having made its change, so that an application
    /// which moves to a payment handler repeats nothing.
    pub(crate) fn standing(self) -> Standing {
        let mut standing = Standing::default();
        for (event, fact) in self.facts() {
            standing.note(fact, event.change.unwrap_or(standing.change_for(fact)));
        }
        standing
    }

    pub(super) fn furthest(self) -> Option<&'a Handled> {
        self.events.iter().max_by_key(|event| event.rank)
    }

    /// The furthest event that makes `own` late. Only money can make money late.
    pub(super) fn overtaker(self, own: Stage) -> Option<&'a Handled> {
        let moves_money = |event: &Handled| self.stage(event).is_none_or(Stage::moves_money);
        let further = self.events.iter().filter(|event| event.rank > own.rank());
        further
            .filter(|event| !own.moves_money() || moves_money(event))
            .max_by_key(|event| event.rank)
    }

    pub(crate) fn has_stage(self, stage: Stage) -> bool {
        self.events.iter().any(|event| event.stage == stage.name())
    }

    /// Whether a webhook and a lookup tell of one thing, and the other was handled first.
    pub(super) fn has_twin(self, own: Stage, origin: Origin) -> bool {
        let came_by = |origin| {
            self.events.iter().any(|event| event.stage == own.name() && event.origin == origin)
        };
        match origin {
            Origin::Polled => self.has_stage(own),
            _ => came_by(Origin::Polled) && !came_by(Origin::Webhook),
        }
    }

    /// Whether `own` and an earlier event show a payment dated after its reversal.
    pub(super) fn shows_payment_after_reversal(self, own: Stage) -> bool {
        // A reported fact has no date.
        let dated =
            self.facts().filter(|(event, _)| event.origin != Origin::Reported && own.rank() > 0);
        dated.map(|(event, fact)| (event.rank.cmp(&own.rank()), fact, own.fact())).any(|pair| {
            use std::cmp::Ordering::{Greater, Less};
            matches!(
                pair,
                (Less, Fact::Reversed, Some(Fact::Paid))
                    | (Greater, Fact::Paid, Some(Fact::Reversed))
            )
        })
    }

    fn facts(self) -> impl Iterator<Item = (&'a Handled, Fact)> {
        self.events.iter().filter_map(move |event| Some((event, self.stage(event)?.fact()?)))
    }

    fn stage(self, event: &Handled) -> Option<Stage> {
        self.reader.stage(&event.stage, event.rank)
    }
}
