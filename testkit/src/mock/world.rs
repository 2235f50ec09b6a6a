//! All that a mock provider knows.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    api::Refusal,
    check_url,
    faults::{Dice, Trap},
    outbox::{HISTORY_LIMIT, Outbox, Outgoing, Progress},
    refuse,
};
use crate::{
    Fixture, Profile,
    fixture::{UNKNOWN_TYPE, random_secret},
};

const MAX_ENDPOINTS: usize = 10;

/// All that a mock provider knows. A profile's routes read and change it.
pub struct World<P: Profile> {
    /// The virtual time.
    pub now: Timestamp,
    /// The endpoints of all accounts, oldest first.
    pub endpoints: Vec<Endpoint>,
    /// Payments and withdrawals by serial, in the order in which they began.
    pub resources: BTreeMap<u64, Resource<P>>,
    /// The deliveries, and their attempts.
    pub outbox: Outbox<P>,
    /// The most entries that a page may hold.
    pub page_size: usize,
    /// What the profile keeps besides.
    pub own: P::State,
    pub(super) retry_delays: Vec<Duration>,
    pub(super) dice: Dice,
    pub(super) trap: Option<Trap>,
    pub(super) calls: u64,
    resource_serials: HashMap<String, u64>,
    last_serial: u64,
}

/// A registered endpoint.
pub struct Endpoint {
    /// A number that nothing else in the mock has, to make its id from.
    pub serial: u64,
    /// Where deliveries go.
    pub url: String,
    /// The provider's own JSON for the events that it takes.
    pub filter: Value,
    /// Whatever else the provider keeps about it.
    pub details: Value,
    /// The secret that signs them.
    pub secret: String,
    /// After a rotation, the secret that also signs, and until when.
    pub previous_secret: Option<(String, Timestamp)>,
    /// Whether it is sent events.
    pub is_active: bool,
    /// When it began.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
    /// How many attempts have failed since one succeeded.
    pub failures_in_a_row: u32,
    /// The status of its last answer.
    pub last_status: Option<u16>,
}

/// A payment or a withdrawal.
pub struct Resource<P> {
    /// Its latest event.
    pub latest: Arc<Fixture<P>>,
    /// When it began.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl<P: Profile> World<P> {
    pub(super) fn new() -> Self {
        Self {
            now: Timestamp::from_second(Timestamp::now().as_second())
                .expect("the present is a valid time"),
            endpoints: Vec::new(),
            resources: BTreeMap::new(),
            outbox: Outbox::default(),
            page_size: 100,
            own: P::State::default(),
            retry_delays: P::RETRY_DELAYS.into(),
            dice: super::Faults::default().into(),
            trap: None,
            calls: 0,
            resource_serials: HashMap::new(),
            last_serial: 0,
        }
    }

    /// A number that nothing else in the mock has.
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// Counts a call towards the trap, and gives the trap if this is its call.
    pub(super) fn spring_trap(&mut self) -> Option<Trap> {
        let trap = self.trap.as_mut().filter(|trap| !trap.reached.is_closed())?;
        match trap.skip.checked_sub(1) {
            Some(skip) => {
                trap.skip = skip;
                None
            }
            None => self.trap.take(),
        }
    }

    /// Registers an endpoint with a new secret, if the URL is valid.
    pub fn add_endpoint(&mut self, url: &str, filter: Value) -> Result<&mut Endpoint, Refusal> {
        check_url(url)?;
        let endpoint = Endpoint {
            serial: self.next_serial(),
            url: url.into(),
            filter,
            details: Value::Null,
            secret: random_secret::<P>(),
            previous_secret: None,
            is_active: true,
            created_at: self.now,
            updated_at: self.now,
            failures_in_a_row: 0,
            last_status: None,
        };
        self.endpoints.push(endpoint);
        Ok(self.endpoints.last_mut().expect("one was just added"))
    }

    /// As [`add_endpoint`](Self::add_endpoint), for a provider that takes 10 and each URL once.
    pub fn add_distinct_endpoint(
        &mut self,
        url: &str,
        filter: Value,
    ) -> Result<&mut Endpoint, Refusal> {
        if self.endpoints.iter().any(|endpoint| endpoint.url == url) {
            return refuse(409, "ENDPOINT_ALREADY_EXISTS", "an endpoint with this URL exists");
        }
        if self.endpoints.len() >= MAX_ENDPOINTS {
            return refuse(422, "ENDPOINT_LIMIT", "at most 10 endpoints can be registered");
        }
        self.add_endpoint(url, filter)
    }

    /// The endpoint that `is_it` picks.
    pub fn endpoint(
        &mut self,
        is_it: impl Fn(&Endpoint) -> bool,
    ) -> Result<&mut Endpoint, Refusal> {
        match self.endpoints.iter_mut().find(|endpoint| is_it(endpoint)) {
            Some(endpoint) => Ok(endpoint),
            None => refuse(404, "NOT_FOUND", "there is no such endpoint"),
        }
    }

    /// Deletes an endpoint, and gives up what was due to it.
    pub fn remove_endpoint(&mut self, serial: u64) {
        self.endpoints.retain(|endpoint| endpoint.serial != serial);
        self.outbox.give_up_on(serial);
    }

    /// The payment or withdrawal with this id.
    pub fn resource(&self, id: &str) -> Option<&Resource<P>> {
        self.resources.get(self.resource_serials.get(id)?)
    }

    /// Sends `event` to the endpoint with this serial, whatever events that takes.
    pub fn queue(&mut self, event: Arc<Fixture<P>>, endpoint: u64) {
        let serial = self.next_serial();
        let delivery = Outgoing {
            event,
            endpoint,
            progress: Progress::Pending,
            attempts: 0,
            last_status: None,
            created_at: self.now,
            faults: self.dice.roll_for_delivery(),
        };
        self.outbox.queue(serial, delivery);
    }

    /// Records the event and queues it for each endpoint that takes it. Gives their number.
    pub(super) fn emit(&mut self, event: Fixture<P>) -> usize {
        let event = self.record(event);
        let takers = self
            .endpoints
            .iter()
            .filter(|endpoint| endpoint.is_active && P::receives(endpoint, &event.json));
        let takers: Vec<_> = takers.map(|endpoint| endpoint.serial).collect();
        for &endpoint in &takers {
            self.queue(Arc::clone(&event), endpoint);
        }
        takers.len()
    }

    /// Has statements and polls show the event, without sending it.
    pub fn record(&mut self, mut event: Fixture<P>) -> Arc<Fixture<P>> {
        // The clock may stand still, but one resource's events must have times in their order.
        let known = self.resource(event.resource_id());
        let created_at = known.map_or(self.now, |known| known.created_at);
        let updated_at = known.map_or(self.now, |known| {
            self.now.max(known.updated_at + SignedDuration::from_secs(1))
        });
        if !event.has_fixed_time {
            event = event.stamped(updated_at);
        }
        let (event, fresh_serial) = (Arc::new(event), self.next_serial());
        if event.event_type() == UNKNOWN_TYPE {
            return event;
        }
        let serial =
            *self.resource_serials.entry(event.resource_id().into()).or_insert(fresh_serial);
        self.resources
            .insert(serial, Resource { latest: Arc::clone(&event), created_at, updated_at });
        if self.resources.len() > HISTORY_LIMIT
            && let Some((_, oldest)) = self.resources.pop_first()
        {
            self.resource_serials.remove(oldest.latest.resource_id());
        }
        event
    }
}
