//! A payment's story, and how its order must end.

use jiff::{SignedDuration, Timestamp};
use webhook_core::rust_decimal::Decimal;

use crate::{Fixture, Profile};

/// An order that is paid for, or not, by one payment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Order {
    /// The merchant's reference, such as `order-1`.
    pub reference: String,
    /// The provider's id of its payment.
    pub payment_id: String,
    /// The amount that its events give, if they give one.
    pub amount: Option<Decimal>,
    /// The names of its payment's events, in the order in which they happened.
    pub story: &'static [&'static str],
    /// Whether the money was kept, so that the order must end fulfilled.
    pub ends_fulfilled: bool,
}

impl Order {
    /// The order with this `number`, and the events of its `story`, a minute apart.
    ///
    /// How it ends is read off the story's last event and never from the SDK's rule, so that the
    /// two cannot be wrong together.
    pub(crate) fn live<P: Profile>(
        number: u128,
        story: &'static [&'static str],
        start: Timestamp,
    ) -> (Self, Vec<Fixture<P>>) {
        let sample = Fixture::<P>::numbered(P::PAID, number);
        let order = Self {
            reference: format!("order-{number}"),
            payment_id: sample.resource_id().into(),
            amount: P::summarize(&sample.event()).amount,
            story,
            ends_fulfilled: story.last().is_some_and(|last| P::HAPPY_ENDINGS.contains(last)),
        };
        let events = (0u8..).zip(story).map(|(step, name)| {
            let event = Fixture::numbered(name, number * 100 + u128::from(step));
            let time = start + SignedDuration::from_mins(step.into());
            event.resource(&order.payment_id).reference(&order.reference).at(time)
        });
        let events = events.collect();
        (order, events)
    }
}
