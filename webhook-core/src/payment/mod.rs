//! What a payment's events add up to. This is a pure rule: it has no clock and does no I/O.

use std::fmt;

/// What an event or a lookup says about a payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    /// The money came.
    Paid,
    /// Less came than was due.
    Underpaid,
    /// It was refused, failed or expired.
    Ended,
    /// A dispute was opened.
    Disputed,
    /// The money went back, by a refund or a chargeback.
    Reversed,
}

/// What your application has to do about a payment. Each happens at most once for a payment.
///
/// In any order of arrival, and with any repeats, `Paid` stands without `Reversed` exactly when
/// the money was kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Change {
    /// The money came, and has not gone back: fulfil the order. It can follow `Cancelled`,
    /// `Underpaid` and `Disputed`.
    Paid,
    /// The money went back after `Paid`: undo the fulfilment. Nothing follows it.
    Reversed,
    /// It was refused, failed or expired before any money came, or was reversed before `Paid`.
    Cancelled,
    /// Less came than was due. It never follows `Paid`.
    Underpaid,
    /// A dispute was opened. If it is lost, `Reversed` follows; nothing says that it was won.
    Disputed,
}

impl Change {
    const ALL: [Self; 5] =
        [Self::Paid, Self::Reversed, Self::Cancelled, Self::Underpaid, Self::Disputed];

    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Paid => "paid",
            Self::Reversed => "reversed",
            Self::Cancelled => "cancelled",
            Self::Underpaid => "underpaid",
            Self::Disputed => "disputed",
        }
    }

    /// The change with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|change| change.as_str() == name)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Where a payment stands after the facts that were handled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    made: [bool; Change::ALL.len()],
    is_reversed: bool,
}

impl Standing {
    /// The change that `fact` makes now, if any.
    pub fn change_for(self, fact: Fact) -> Option<Change> {
        let is_paid = self.has(Change::Paid);
        let change = match fact {
            _ if self.is_reversed => return None,
            Fact::Paid => Change::Paid,
            Fact::Reversed if is_paid => Change::Reversed,
            Fact::Reversed => Change::Cancelled,
            Fact::Ended if is_paid || self.has(Change::Underpaid) => return None,
            Fact::Ended => Change::Cancelled,
            Fact::Underpaid if is_paid => return None,
            Fact::Underpaid => Change::Underpaid,
            Fact::Disputed => Change::Disputed,
        };
        (!self.has(change)).then_some(change)
    }

    /// Takes `fact` as handled, and gives the change that it made.
    pub fn handle(&mut self, fact: Fact) -> Option<Change> {
        let change = self.change_for(fact);
        self.note(fact, change);
        change
    }

    /// Takes `fact` as handled earlier, when it made `change`.
    pub fn note(&mut self, fact: Fact, change: Option<Change>) {
        self.is_reversed |= fact == Fact::Reversed;
        if let Some(change) = change {
            self.made[change as usize] = true;
        }
    }

    /// Whether `change` was made.
    pub fn has(self, change: Change) -> bool {
        self.made[change as usize]
    }

    /// Whether the money went back, after which nothing changes.
    pub fn is_reversed(self) -> bool {
        self.is_reversed
    }

    /// Whether it is still unknown if money will come.
    pub fn is_open(self) -> bool {
        ![Change::Paid, Change::Cancelled, Change::Underpaid]
            .into_iter()
            .any(|change| self.has(change))
    }
}

#[cfg(test)]
mod tests;
