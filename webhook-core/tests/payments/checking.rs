//! The testkit's check of a user's handler passes a right one, and catches wrong ones.

use std::{
    collections::HashMap,
    future::ready,
    sync::{Arc, Mutex},
};

use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::{Change, HandlerError, Novex, Payment};
use testkit::{CheckError, Order, Profile, check_payments};
use webhook_core::source::Recovery;

use crate::support::Db;

on_sqlite!(a_right_handler_passes, wrong_handlers_are_caught, a_failing_handler_is_caught);
on_postgres!(a_right_handler_passes);

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Open,
    Fulfilled,
    Closed,
}

type Rule = fn(Status, Change) -> Result<Status, HandlerError>;

async fn check<P: Profile<Client: Recovery>>(db: &Db, rule: Rule) -> Result<(), CheckError> {
    let orders = Arc::new(Mutex::new(HashMap::new()));
    let handlers_orders = Arc::clone(&orders);
    let worker = db.worker().on_payment(move |payment: Payment| {
        let mut orders = handlers_orders.lock().unwrap();
        let status = orders.get_mut(&payment.reference.unwrap()).unwrap();
        ready(rule(*status, payment.change).map(|next| *status = next))
    });
    let place = async |order: &Order| {
        orders.lock().unwrap().insert(order.reference.clone(), Status::Open);
        Ok(())
    };
    let is_fulfilled =
        async |order: &Order| Ok(orders.lock().unwrap()[&order.reference] == Status::Fulfilled);
    check_payments::<P>(&db.inbox, &worker, place, is_fulfilled).await
}

fn right(status: Status, change: Change) -> Result<Status, HandlerError> {
    Ok(match change {
        Change::Paid => Status::Fulfilled,
        Change::Reversed | Change::Cancelled => Status::Closed,
        _ => status,
    })
}

#[track_caller]
fn assert_caught(checked: Result<(), CheckError>, expected: &str) {
    let report = checked.unwrap_err().to_string();
    assert!(report.contains(expected), "{report}");
}

async fn a_right_handler_passes(db: Db) {
    check::<Novex>(&db, right).await.unwrap();
    check::<Fluxis>(&db, right).await.unwrap();
    check::<Nexiuz>(&db, right).await.unwrap();
    assert_caught(check::<Nexiuz>(&db, right).await, "give it a new one");
}

async fn wrong_handlers_are_caught(db: Db) {
    let ignores_refunds: Rule = |status, change| {
        if change == Change::Reversed { Ok(status) } else { right(status, change) }
    };
    assert_caught(
        check::<Novex>(&db, ignores_refunds).await,
        "is fulfilled, though the money was not kept. Happened: charge.paid, charge.refunded.",
    );
    let ships_for_less: Rule = |_, _| Ok(Status::Fulfilled);
    assert_caught(check::<Fluxis>(&db, ships_for_less).await, "Happened: processing, underpaid.");
    let never_reopens: Rule =
        |status, change| if status == Status::Closed { Ok(status) } else { right(status, change) };
    assert_caught(
        check::<Nexiuz>(&db, never_reopens).await,
        "is not fulfilled, though the money was kept. Happened: pix.expired, pix.settled.",
    );
}

async fn a_failing_handler_is_caught(db: Db) {
    let knows_only_paid: Rule = |_, change| match change {
        Change::Paid => Ok(Status::Fulfilled),
        _ => Err(HandlerError::give_up("what is this?")),
    };
    assert_caught(check::<Nexiuz>(&db, knows_only_paid).await, "ended dead: what is this?");
}
