//! An application that writes each change to `effects`, and the steps that these tests share.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use novex::{HandlerError, Inbox, Payment, Timestamp, Worker, signature::Clock, source::CatchUp};
use testkit::{Faults, Fixture, Mock, Profile, novex as nv};
use webhook_core::{
    inbox::{ProblemKind, Retention},
    source::Recovery,
};

use crate::support::{Db, HOUR, worker};

pub(crate) const URL: &str = "https://shop.example/webhooks";
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const DAY: Duration = HOUR.saturating_mul(24);
pub(crate) const NOTHING: [&str; 0] = [];

/// Writes the change in the payment's transaction, numbered so that sorting keeps their order.
pub(crate) async fn enter(is_sqlite: bool, payment: Payment) -> Result<(), HandlerError> {
    static ENTRIES: AtomicU64 = AtomicU64::new(0);
    let number = ENTRIES.fetch_add(1, Ordering::Relaxed);
    let name = format!("{} {number:09} {}", payment.id, payment.change);
    let sql = "INSERT INTO effects VALUES ($1)";
    match is_sqlite {
        true => _ = sqlx::query(sql).bind(name).execute(&mut *payment.sqlite().await?).await?,
        false => _ = sqlx::query(sql).bind(name).execute(&mut *payment.postgres().await?).await?,
    }
    Ok(())
}

pub(crate) fn shop(inbox: &Inbox) -> Worker {
    worker(inbox).on_payment_with(inbox.sqlite_pool().is_some(), enter)
}

/// The changes of one payment, among all the `effects`.
pub(crate) fn changes_in(effects: &[String], payment: &str) -> Vec<String> {
    let change = |entry: &String| {
        Some(entry.strip_prefix(payment)?.strip_prefix(' ')?.split_once(' ')?.1.to_owned())
    };
    effects.iter().filter_map(change).collect()
}

/// A Novex event about the charge `id`, dated `minute` minutes after a fixed time.
pub(crate) fn charge(status: &str, id: &str, minute: u32) -> nv::Fixture {
    let time = Timestamp::constant(1_786_000_000, 0) + MINUTE * minute;
    nv::Fixture::named(&format!("charge.{status}")).unwrap().resource(id).at(time)
}

pub(crate) fn ahead(by: Duration) -> Clock {
    Clock::new(move || Timestamp::now() + by)
}

/// Makes `event` happen, and loses its delivery.
pub(crate) async fn lose<P: Profile>(mock: &Mock<P>, event: Fixture<P>) {
    mock.set_faults(Faults::default().drop(1.0));
    mock.emit(event).await;
    mock.set_faults(Faults::default());
}

impl Db {
    /// Runs the shop, and gives all the changes that `payment` has had.
    pub(crate) async fn changes(&self, payment: &str) -> Vec<String> {
        shop(&self.inbox).run_until_idle().await.unwrap();
        changes_in(&self.effects().await, payment)
    }

    /// A provider that delivers to this inbox, and a catch-up on it.
    pub(crate) async fn provider<P: Profile<Client: Recovery>>(&self) -> (Mock<P>, CatchUp) {
        let mock = Mock::<P>::start().await;
        mock.add_endpoint(URL, P::SECRET);
        mock.deliver_into(self.receiver::<P>());
        let catch_up = CatchUp::new(&self.inbox).with(mock.client());
        (mock, catch_up)
    }

    /// Purges as if all had happened in 1970.
    pub(crate) async fn purge_long_after(&self) {
        self.run("UPDATE webhook_inbox SET finished_at = 1 WHERE finished_at IS NOT NULL").await;
        self.run("UPDATE webhook_payments SET expires_at = 1").await;
        self.inbox.purge(Retention::default()).await.unwrap();
    }

    /// The detail of the problem of this kind, if health has one.
    pub(crate) async fn problem(&self, kind: ProblemKind) -> Option<String> {
        let problems = self.inbox.health().await.unwrap().problems;
        problems.into_iter().find(|it| it.kind == kind).map(|it| it.detail.unwrap_or_default())
    }
}
