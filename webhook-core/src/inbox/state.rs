//! The states of a stored event, and every way from one to another.

/// Declares an enum whose variants are stored by name.
macro_rules! stored_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)+
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in the database, in logs and in metrics.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }

            /// The value with this name.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

pub(super) use stored_enum;

stored_enum! {
    /// Where a stored event stands.
    State {
        /// To be handled: it is new, is to be retried, or is behind an earlier event of its resource.
        Waiting = "waiting",
        /// With a worker.
        Running = "running",
        /// Handled.
        Done = "done",
        /// Not handled, because it reports a status that a handled event had already gone past.
        Superseded = "superseded",
        /// It could not be handled, for a [`Reason`], and stays until it is replayed or discarded.
        Dead = "dead",
        /// It may be unsafe to handle, for a [`Reason`], and stays until it is released or discarded.
        Held = "held",
        /// Dismissed by you.
        Discarded = "discarded",
    }
}

stored_enum! {
    /// Why an event needs a person.
    Reason {
        /// Dead: its handler failed on every attempt.
        Failed = "failed",
        /// Dead: its handler gave up.
        GaveUp = "gave_up",
        /// Dead: it is authentic, and this version cannot read it.
        Unparsable = "unparsable",
        /// Dead: its worker kept crashing.
        Crashed = "crashed",
        /// Dead: its handler deferred it too often.
        DeferredTooLong = "deferred_too_long",
        /// Dead: its handler ended the job's transaction itself, and may have committed its writes.
        TransactionEnded = "transaction_ended",
        /// Held: it comes from the provider's test environment.
        TestEvent = "test_event",
        /// Held: it has no id, and an earlier event has the same body.
        PossibleDuplicate = "possible_duplicate",
        /// Held: the worker acts only on watched payments, or another watch casts doubt on it.
        /// Watching its payment releases it.
        Unwatched = "unwatched",
        /// Held: a secret verified it after that secret had leaked.
        LeakedSecret = "leaked_secret",
        /// Done, and worth a look: its payment is dated after its reversal, which stands.
        PaidAfterReversal = "paid_after_reversal",
    }
}

stored_enum! {
    /// How an event came to the inbox.
    Origin {
        /// The provider delivered it.
        Webhook = "webhook",
        /// Its status was fetched from the provider's API.
        Polled = "polled",
        /// Your application reported it.
        Reported = "reported",
    }
}

impl Reason {
    /// The state in which this reason leaves an event.
    pub fn state(self) -> State {
        match self {
            Self::TestEvent | Self::PossibleDuplicate | Self::Unwatched | Self::LeakedSecret => {
                State::Held
            }
            Self::PaidAfterReversal => State::Done,
            _ => State::Dead,
        }
    }
}

impl State {
    /// The table tells three kinds of waiting apart: `new` may run now, `waiting` has a due time,
    /// and `parked` is behind another event of its resource, out of every scan until that one ends.
    pub(super) fn stored_names(self) -> Vec<&'static str> {
        match self {
            Self::Waiting => vec!["new", "waiting", "parked"],
            _ => vec![self.as_str()],
        }
    }

    pub(super) fn stored_as(name: &str) -> Option<Self> {
        if matches!(name, "new" | "parked") { Some(Self::Waiting) } else { Self::named(name) }
    }

    pub(super) fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Superseded | Self::Discarded)
    }
}

/// A change to a stored event. Each statement that makes one is guarded by its `from` states.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Transition {
    /// The stored states that it applies to, as an SQL list.
    pub(super) from: &'static str,
    /// The stored state that it leads to, or `None` where the statement decides for each row.
    pub(super) to: Option<&'static str>,
}

impl Transition {
    pub(super) const START: Self = Self::of("'new', 'waiting'", "running");
    pub(super) const PARK: Self = Self::of("'new', 'waiting'", "parked");
    pub(super) const UNPARK: Self = Self::of("'parked'", "new");
    pub(super) const HASTEN: Self = Self::of("'waiting'", "waiting");
    pub(super) const RENEW: Self = Self::of("'running'", "running");
    pub(super) const PUT_BACK: Self = Self::of("'running'", "new");
    /// To `done`, `superseded`, `waiting`, `new`, `dead` or `held`, as the attempt ended.
    pub(super) const SETTLE: Self = Self { from: "'running'", to: None };
    /// To `new`, or to `dead` after too many crashes.
    pub(super) const RECOVER: Self = Self { from: "'running'", to: None };
    pub(super) const REPLAY: Self = Self::of("'dead', 'new', 'waiting', 'parked'", "new");
    pub(super) const FORCE_REPLAY: Self =
        Self::of("'dead', 'new', 'waiting', 'parked', 'done', 'superseded', 'discarded'", "new");
    pub(super) const RELEASE: Self = Self::of("'held'", "new");
    /// When its payment is watched, if that is what it was waiting for.
    pub(super) const REVIVE: Self = Self::of("'held', 'dead'", "new");
    /// When a lookup has told what an event that could not be read or trusted would have.
    pub(super) const HEAL: Self = Self::of("'dead', 'held'", "superseded");
    pub(super) const DISCARD: Self =
        Self::of("'dead', 'held', 'new', 'waiting', 'parked'", "discarded");

    const fn of(from: &'static str, to: &'static str) -> Self {
        Self { from, to: Some(to) }
    }
}
