//! Distinct events with random ids, made quickly enough to need a million.

use std::marker::PhantomData;

use nexiuz::Nexiuz;
use novex::Novex;
use testkit::{Fixture, Profile};
use webhook_core::Stage;

use crate::payload;

/// A body, with the labels that the receiver would give it.
#[derive(Clone)]
pub struct Event {
    pub provider: &'static str,
    pub key: String,
    pub event_type: String,
    pub resource: String,
    pub reference: Option<String>,
    pub stage: Stage,
    pub body: String,
}

/// What the events of one payment share.
struct Payment {
    id: u128,
    reference: u64,
}

impl Payment {
    fn random() -> Self {
        Self { id: fastrand::u128(..), reference: fastrand::u64(..) }
    }
}

/// A fixture's text, in which only the ids change.
struct Template<P> {
    body: String,
    key: String,
    resource: String,
    provider: PhantomData<P>,
}

const DELIVERY_ID: &str = "msg_00000000000000000000000000000000";
const REFERENCE: &str = "order_00000000000000";

impl<P: Profile> Template<P> {
    fn new(fixture: Fixture<P>) -> Self {
        let resource = fixture.resource_id().into();
        let body = fixture.body();
        let key = P::event_key(Some(DELIVERY_ID), body.as_bytes()).expect("a fixture has a key");
        Self { body, key, resource, provider: PhantomData }
    }

    fn event(&self, payment: &Payment) -> Event {
        let key = id_like(&self.key, fastrand::u128(..));
        let body = (self.body.replace(&self.key, &key))
            .replace(&self.resource, &id_like(&self.resource, payment.id))
            .replace(REFERENCE, &id_like(REFERENCE, payment.reference.into()));
        let parsed = P::parse(&body).expect("a fixture parses");
        let summary = P::summarize(&parsed);
        assert!(!summary.is_test, "a test event would reach no handler");
        Event {
            provider: P::NAME,
            key,
            event_type: summary.event_type.into(),
            resource: summary.resource.expect("a payment has an id").into(),
            reference: summary.reference.map(String::from),
            stage: summary.stage.expect("a payment has a stage"),
            body,
        }
    }

    /// Events of a payment each.
    fn distinct(self, count: usize) -> impl Iterator<Item = Event> {
        (0..count).map(move |_| self.event(&Payment::random()))
    }
}

/// An id with the prefix and the length of `sample`.
fn id_like(sample: &str, number: u128) -> String {
    let (prefix, digits) = sample.split_once('_').expect("an id has a prefix");
    format!("{prefix}_{}", &format!("{number:032x}")[32 - digits.len()..])
}

/// Bodies of about `size` bytes, which are not marked as tests.
pub fn settled_pix(size: usize, count: usize) -> impl Iterator<Item = Event> {
    let padded = payload::with_cart::<Nexiuz>(size);
    Template::new(padded.set("environment", "LIVE")).distinct(count)
}

fn charge(event_type: &str) -> Template<Novex> {
    Template::new(Fixture::named(event_type).expect("Novex has this event").reference(REFERENCE))
}

pub fn paid_charges(count: usize) -> impl Iterator<Item = Event> {
    charge("charge.paid").distinct(count)
}

/// Three events for each charge, in their order. Eight charges are under way at a time, so 16
/// handlers cannot all run the oldest events.
pub fn charges_in_three_steps(charges: usize) -> Vec<Event> {
    let steps = ["charge.processing", "charge.authorized", "charge.paid"].map(charge);
    let payments: Vec<_> = (0..charges).map(|_| Payment::random()).collect();
    let mut events = Vec::new();
    for under_way in payments.chunks(8) {
        for step in &steps {
            events.extend(under_way.iter().map(|payment| step.event(payment)));
        }
    }
    events
}
