//! Proptest strategies for any provider. Each provider's module has them with no type parameter.
//!
//! They shrink towards a single ordinary payment, delivered once and in order.

use jiff::{SignedDuration, Timestamp};
use proptest::{array::uniform, collection::vec, option, prelude::*, sample::select};

use crate::{Fixture, Flaw, Order, Profile, Signed};

/// Fixed, so that a seed always gives the same events.
pub(crate) const START: Timestamp = Timestamp::constant(1_786_000_000, 0);
const LONGEST_STORY: usize = 5;

/// Any documented event, with a reference that may hold any text.
pub fn events<P: Profile>() -> impl Strategy<Value = Fixture<P>> {
    (select(P::EVENTS), any::<u64>(), any::<String>()).prop_map(|(name, serial, reference)| {
        Fixture::numbered(name, serial.into()).reference(&reference).at(START)
    })
}

/// Any valid secret.
pub fn secrets<P: Profile>() -> impl Strategy<Value = String> {
    // Shrinking would end in zeros, which a verifier refuses as a placeholder.
    any::<[u8; 24]>().no_shrink().prop_map(P::make_secret)
}

/// A delivery that an endpoint with `secret` must refuse, with what is wrong with it.
pub fn invalid_deliveries<P: Profile>(
    secret: &str,
) -> impl Strategy<Value = (Flaw, Signed)> + use<P> {
    let secret = secret.to_owned();
    (select(Flaw::ALL), events::<P>())
        .prop_map(move |(flaw, event)| (flaw, event.broken(&secret, flaw)))
}

/// What happened to a few payments, and one order in which their webhooks could arrive.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct History<P: Profile> {
    /// Each payment's order, and how it must end.
    pub orders: Vec<Order>,
    /// Each event once, in the order in which they happened. Each payment has a reference of its own.
    pub events: Vec<Fixture<P>>,
    /// The same events shuffled, some of them twice.
    pub deliveries: Vec<Fixture<P>>,
}

/// The whole lives of one to three payments.
pub fn histories<P: Profile>() -> impl Strategy<Value = History<P>> {
    // A delivery's lateness shrinks to zero, and a duplicate to none, each on its own.
    let lateness = (any::<u8>(), option::weighted(0.3, any::<u8>()));
    let payment = (select(P::STORIES), uniform::<_, LONGEST_STORY>(lateness));
    vec(payment, 1..=3).prop_map(|payments| {
        let (mut orders, mut events, mut deliveries) = (Vec::new(), Vec::new(), Vec::new());
        for (number, (story, lateness)) in (1..).zip(payments) {
            let start = START + SignedDuration::from_mins(events.len() as i64);
            let (order, happened) = Order::live::<P>(number, story, start);
            for (event, (first, duplicate)) in happened.iter().zip(lateness) {
                let times = [first].into_iter().chain(duplicate);
                deliveries.extend(times.map(|late| (late, event.clone())));
            }
            orders.push(order);
            events.extend(happened);
        }
        deliveries.sort_by_key(|(lateness, _)| *lateness);
        let deliveries = deliveries.into_iter().map(|(_, event)| event).collect();
        History { orders, events, deliveries }
    })
}
