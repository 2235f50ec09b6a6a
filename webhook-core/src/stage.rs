use jiff::Timestamp;

use crate::payment::Fact;

/// How far along its resource (a charge, a payment request) an event is.
///
/// Stages of one resource are totally ordered, so that any order of delivery ends in the same
/// furthest stage: by phase, then by time where the provider gives one, then by step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    name: &'static str,
    rank: i64,
    moves_money: bool,
    fact: Option<Fact>,
}

// The inbox stores ranks, so this layout is part of its format:
// bit 62 is the phase, bits 8 to 61 are microseconds since 1970, bits 0 to 7 are the step.
const STEP_BITS: u32 = 8;
const LATEST_MICROSECOND: i64 = (1 << 54) - 1;
const SECOND_PHASE: i64 = 1 << 62;

impl Stage {
    /// A stage that only reports a status. A higher `step` is further along.
    pub const fn status(name: &'static str, step: u8) -> Self {
        Self { name, rank: step as i64, moves_money: false, fact: None }
    }

    /// A stage that moves money, and so must be handled even when it comes late.
    pub const fn movement(name: &'static str, step: u8) -> Self {
        Self { moves_money: true, ..Self::status(name, step) }
    }

    /// Gives the stage its meaning for a payment.
    #[must_use]
    pub const fn saying(self, fact: Fact) -> Self {
        Self { fact: Some(fact), ..self }
    }

    /// Orders by the event's own time first, so that the step only breaks ties.
    #[must_use]
    pub fn at(self, time: Timestamp) -> Self {
        let microseconds = time.as_microsecond().clamp(0, LATEST_MICROSECOND);
        Self { rank: self.rank | microseconds << STEP_BITS, ..self }
    }

    /// Puts the stage after all those of the first phase, whatever their times.
    #[must_use]
    pub const fn in_second_phase(self) -> Self {
        Self { rank: self.rank | SECOND_PHASE, ..self }
    }

    /// The provider's word for the stage.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The stage's place in the order. An event is late if a higher rank was already handled.
    pub fn rank(self) -> i64 {
        self.rank
    }

    /// What it says about a payment, if anything.
    pub fn fact(self) -> Option<Fact> {
        self.fact
    }

    /// This stage at the time in `rank`, if it is the one that was stored so.
    #[cfg(feature = "__inbox")]
    pub(crate) fn as_stored(self, name: &str, rank: i64) -> Option<Self> {
        let step = |rank: i64| rank & ((1 << STEP_BITS) - 1);
        (self.name == name && step(self.rank) == step(rank)).then_some(Self { rank, ..self })
    }

    /// Whether the event moves money.
    pub fn moves_money(self) -> bool {
        self.moves_money
    }
}
