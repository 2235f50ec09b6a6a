//! Checks an application's payment handler against every way in which a payment's events can come.

use std::{error::Error, fmt, time::Duration};

use webhook_core::{
    inbox::{Filter, Inbox, State, Watch, Worker},
    receiver::Receiver,
    signature::Verifier,
    source::{CatchUp, Recovery},
};

use crate::{Faults, Fixture, Mock, Order, Profile, strategy::START};

const FAULTS_SHOWN: usize = 5;

/// What [`check_payments`] found wrong, the simplest cases first.
pub struct CheckError {
    faults: Vec<String>,
}

/// Checks that `worker` leaves exactly those orders fulfilled whose money was kept.
///
/// Each of the provider's stories is played in every order with a repeat, and with every choice of
/// its events lost, for catching up to heal. Each play has an order of its own, whose payment is
/// watched. `place` saves it in your application, and at the end `is_fulfilled` reads it back.
/// `inbox` is the worker's, and must be empty. An event that ends dead or held fails the check.
pub async fn check_payments<P: Profile<Client: Recovery>>(
    inbox: &Inbox,
    worker: &Worker,
    place: impl AsyncFnMut(&Order) -> Result<(), Box<dyn Error>>,
    is_fulfilled: impl AsyncFnMut(&Order) -> Result<bool, Box<dyn Error>>,
) -> Result<(), CheckError> {
    let plays = Play::<P>::all();
    let checked = async {
        perform(&plays, inbox, worker, place).await?;
        judge(&plays, inbox, is_fulfilled).await
    };
    let faults =
        checked.await.unwrap_or_else(|error| vec![format!("the check could not run: {error}")]);
    if faults.is_empty() { Ok(()) } else { Err(CheckError { faults }) }
}

async fn perform<P: Profile<Client: Recovery>>(
    plays: &[Play<P>],
    inbox: &Inbox,
    worker: &Worker,
    mut place: impl AsyncFnMut(&Order) -> Result<(), Box<dyn Error>>,
) -> Result<(), Box<dyn Error>> {
    // The plays' ids are fixed, so a second check would see only duplicates.
    if !inbox.list(Filter::default().provider(P::NAME).limit(1)).await?.is_empty() {
        return Err(format!("the inbox has {} events already: give it a new one", P::NAME).into());
    }
    let mock = Mock::<P>::start().await;
    mock.add_endpoint("https://shop.example/webhooks", P::SECRET);
    mock.deliver_into(Receiver::<P>::new(Verifier::new(P::SECRET)?, inbox));
    for play in plays {
        inbox.watch(play.watch()).await?;
        place(&play.order).await?;
        play.send(&mock).await;
    }
    mock.settle().await;
    worker.run_until_settled().await?;

    let caught_up = CatchUp::new(inbox).with(mock.client()).run_after_gap().await;
    if let Some(failure) = caught_up.unchecked.iter().find(|it| it.payment.is_some()) {
        return Err(failure.to_string().into());
    }
    mock.advance(Duration::ZERO).await;
    Ok(worker.run_until_settled().await?)
}

async fn judge<P: Profile>(
    plays: &[Play<P>],
    inbox: &Inbox,
    mut is_fulfilled: impl AsyncFnMut(&Order) -> Result<bool, Box<dyn Error>>,
) -> Result<Vec<String>, Box<dyn Error>> {
    let mut faults = Vec::new();
    for state in [State::Dead, State::Held] {
        for entry in inbox.list(Filter::default().provider(P::NAME).state(state).limit(1)).await? {
            let [name, error] = [entry.event_type, entry.last_error].map(Option::unwrap_or_default);
            faults.push(format!("a {name} event ended {state}: {error}"));
        }
    }
    for play in plays {
        if is_fulfilled(&play.order).await? != play.order.ends_fulfilled {
            faults.push(play.describe_fault());
        }
    }
    Ok(faults)
}

/// One way in which one payment's events come.
struct Play<P> {
    order: Order,
    events: Vec<Fixture<P>>,
    sendings: Vec<Sending>,
}

#[derive(Clone, Copy)]
struct Sending {
    step: usize,
    is_lost: bool,
}

impl<P: Profile> Play<P> {
    fn all() -> Vec<Self> {
        let ways = P::STORIES.iter().flat_map(|&story| {
            let ways = shuffles(story.len()).chain(losses(story.len()));
            ways.map(move |sendings| (story, sendings))
        });
        let play = |(number, (story, sendings))| {
            let (order, events) = Order::live(number, story, START);
            Self { order, events, sendings }
        };
        (1..).zip(ways).map(play).collect()
    }

    fn watch(&self) -> Watch<P> {
        let locator = P::LAYOUT.read(self.events[0].body().as_bytes()).locator;
        Watch::of(&self.order.payment_id, locator.as_deref()).reference(&self.order.reference)
    }

    async fn send(&self, mock: &Mock<P>) {
        for &Sending { step, is_lost } in &self.sendings {
            mock.set_faults(Faults::default().drop(if is_lost { 1.0 } else { 0.0 }));
            mock.emit(self.events[step].clone()).await;
        }
        // Whichever was sent last, a lookup shows what happened last.
        if let Some(last) = self.events.last() {
            mock.world().record(last.clone());
        }
    }

    fn describe_fault(&self) -> String {
        let Order { reference, story, ends_fulfilled, .. } = &self.order;
        let fault = if *ends_fulfilled {
            "is not fulfilled, though the money was kept"
        } else {
            "is fulfilled, though the money was not kept"
        };
        let name = |sending: &Sending| {
            format!("{}{}", story[sending.step], if sending.is_lost { " (lost)" } else { "" })
        };
        let sent: Vec<_> = self.sendings.iter().map(name).collect();
        format!("{reference} {fault}. Happened: {}. Sent: {}", story.join(", "), sent.join(", "))
    }
}

/// Every order of `steps` events, with the first of them sent again at the end.
fn shuffles(steps: usize) -> impl Iterator<Item = Vec<Sending>> {
    let orders = (0..steps).fold(vec![Vec::new()], |shorter, step| {
        let insertions = |order: Vec<usize>| {
            (0..=step).rev().map(move |at| [&order[..at], &[step], &order[at..]].concat())
        };
        shorter.into_iter().flat_map(insertions).collect()
    });
    orders.into_iter().map(|order| {
        order.iter().chain(order.first()).map(|&step| Sending { step, is_lost: false }).collect()
    })
}

/// Every choice of at least one of `steps` events to lose.
fn losses(steps: usize) -> impl Iterator<Item = Vec<Sending>> {
    (1..1_u32 << steps).map(move |lost| {
        (0..steps).map(|step| Sending { step, is_lost: (lost >> step) & 1 == 1 }).collect()
    })
}

impl fmt::Display for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the payment handler failed its check:")?;
        self.faults.iter().take(FAULTS_SHOWN).try_for_each(|fault| write!(f, "\n  {fault}"))?;
        match self.faults.len().saturating_sub(FAULTS_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

/// As `Display`, since this is what `unwrap` prints.
impl fmt::Debug for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for CheckError {}
