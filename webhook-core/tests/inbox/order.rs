//! One resource's events: one at a time, in order of arrival, and never undoing a further one.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use novex::{HandlerError, Job, Timestamp, Worker};
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use testkit::{Fixture, Profile, novex as nv};
use webhook_core::inbox::State::{Dead, Done, Running, Superseded, Waiting};

use crate::support::{Db, Gate, HOUR, Seen, accepted, until};

on_all! {
    a_late_status_is_superseded_and_late_money_is_marked,
    two_instances_run_a_resource_one_at_a_time_in_order,
    a_row_that_commits_out_of_order_waits_for_the_running_one,
    a_retrying_event_holds_its_resource_and_an_arrival_wakes_it,
    arrivals_use_up_no_attempt_of_a_failing_event,
    a_dispute_makes_no_payment_late,
    a_dead_event_blocks_nothing_and_sets_no_stage,
    a_held_resource_with_a_long_queue_starves_no_other,
    any_order_of_delivery_ends_in_the_true_state,
}

/// Delivers `arrivals`, each with the second at which it happened, and gives what was handled.
async fn handled<P: Profile>(db: &Db, arrivals: &[(&str, u64)]) -> Vec<String> {
    let (seen, resource, start) =
        (Seen::default(), fastrand::u64(..).to_string(), Timestamp::now());
    for (name, second) in arrivals {
        db.deliver(
            &Fixture::<P>::named(name)
                .unwrap()
                .resource(&resource)
                .at(start + Duration::from_secs(*second)),
        )
        .await;
    }
    db.noting::<P>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    seen.all()
}

async fn a_late_status_is_superseded_and_late_money_is_marked(db: Db) {
    let nexiuz = async |arrivals| handled::<nexiuz::Nexiuz>(&db, arrivals).await;
    assert_eq!(nexiuz(&[("pix.settled", 0), ("pix.expired", 1)]).await, ["pix.settled"]);
    assert_eq!(db.states().await, [Done, Superseded]);
    assert_eq!(
        nexiuz(&[("pix.expired", 1), ("pix.settled", 0)]).await,
        ["pix.expired", "pix.settled"]
    );

    let fluxis = async |arrivals| handled::<fluxis::Fluxis>(&db, arrivals).await;
    assert_eq!(
        fluxis(&[("completed", 0), ("underpaid", 0), ("processing", 0), ("overpaid", 0)]).await,
        ["completed", "overpaid"]
    );

    let novex = async |arrivals| handled::<novex::Novex>(&db, arrivals).await;
    assert_eq!(
        novex(&[("charge.refunded", 1), ("charge.paid", 0)]).await,
        ["charge.refunded", "charge.paid after refunded"]
    );
    assert_eq!(novex(&[("charge.paid", 0), ("charge.failed", 9)]).await, ["charge.paid"]);
    assert_eq!(
        novex(&[("charge.disputed", 1), ("charge.paid", 2)]).await,
        ["charge.disputed", "charge.paid"]
    );
    assert_eq!(novex(&[("charge.paid", 2), ("charge.disputed", 1)]).await, ["charge.paid"]);
    assert_eq!(
        novex(&[("charge.authorized", 0), ("charge.processing", 0)]).await,
        ["charge.authorized"]
    );
    assert_eq!(
        novex(&[("withdrawal.failed", 1), ("withdrawal.paid", 0)]).await,
        ["withdrawal.failed", "withdrawal.paid after failed"]
    );
}

async fn two_instances_run_a_resource_one_at_a_time_in_order(db: Db) {
    let steps = Arc::new(Mutex::new(HashMap::<String, Vec<String>>::new()));
    for inbox in [db.inbox.clone(), db.another_instance().await] {
        let steps = Arc::clone(&steps);
        let worker = Worker::new(&inbox)
            .concurrency(2)
            .poll_interval(Duration::from_millis(2))
            .handle(move |job: Job| {
                let steps = Arc::clone(&steps);
                async move {
                    let summary = job.event.summary();
                    let note = |step| {
                        steps
                            .lock()
                            .unwrap()
                            .entry(summary.resource.unwrap().into())
                            .or_default()
                            .push(step)
                    };
                    note(format!("start {}", summary.reference.unwrap()));
                    tokio::time::sleep(Duration::from_millis(2)).await;
                    note(format!("end {}", summary.reference.unwrap()));
                    Ok(())
                }
            });
        tokio::spawn(worker.run());
    }
    for (turn, resource) in (0..20).flat_map(|turn| (0..5).map(move |resource| (turn, resource))) {
        db.deliver(
            &nv::charge_paid().resource(&format!("ch_{resource}")).reference(&turn.to_string()),
        )
        .await;
    }
    db.until_states(&[Done; 100]).await;
    let expected: Vec<_> =
        (0..20).flat_map(|turn| [format!("start {turn}"), format!("end {turn}")]).collect();
    assert_eq!(steps.lock().unwrap().values().collect::<Vec<_>>(), [&expected; 5]);
}

async fn a_row_that_commits_out_of_order_waits_for_the_running_one(db: Db) {
    let gate = Gate::default();
    let shared = gate.clone();
    // The first row is invisible to the worker until the second is running.
    db.deliver(&nv::charge_paid().resource("ch_1")).await;
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'failed'").await;
    db.deliver(&nv::charge_refunded().resource("ch_1")).await;
    tokio::spawn(
        db.worker()
            .handle(move |job: Job| {
                let gate = shared.clone();
                async move {
                    if job.event.summary().resource == Some("ch_1") {
                        gate.opened().await;
                    }
                    Ok(())
                }
            })
            .run(),
    );
    db.until_states(&[Dead, Running]).await;
    db.run("UPDATE webhook_inbox SET state = 'new', reason = NULL WHERE state = 'dead'").await;
    db.deliver(&nv::charge_paid()).await;
    until(async || db.states().await[2] == Done).await;
    assert_eq!(db.states().await, [Waiting, Running, Done]);
    gate.open();
    db.until_states(&[Done; 3]).await;
}

async fn a_retrying_event_holds_its_resource_and_an_arrival_wakes_it(db: Db) {
    let seen = Seen::default();
    let worker = db.worker().handle_with(seen.clone(), async |seen: Seen, job: Job| {
        seen.note(job.event.summary().event_type);
        if seen.count() <= 2 { Err("not yet".into()) } else { Ok(()) }
    });
    db.deliver(&nv::charge_processing().resource("ch_1")).await;
    worker.run_until_idle().await.unwrap();
    db.deliver(&nv::charge_paid().resource("ch_1")).await;
    worker.run_until_idle().await.unwrap();
    assert_eq!(
        (seen.all(), db.states().await),
        (vec!["charge.processing".into(); 2], vec![Waiting, Waiting])
    );
    db.deliver(&nv::charge_refunded().resource("ch_1")).await;
    worker.run_until_idle().await.unwrap();
    assert_eq!(seen.all()[2..], ["charge.processing", "charge.paid", "charge.refunded"]);
}

async fn arrivals_use_up_no_attempt_of_a_failing_event(db: Db) {
    let seen = Seen::default();
    let worker = db.noting(&seen, |_: &Job| Err("the ledger is closed".into()));
    for _ in 0..22 {
        db.deliver(&nv::charge_paid().resource("ch_1")).await;
        worker.run_until_idle().await.unwrap();
    }
    assert_eq!((db.states().await, db.entries().await[0].attempts), (vec![Waiting; 22], 1));
}

async fn a_dispute_makes_no_payment_late(db: Db) {
    let arrivals = [("charge.disputed", 9), ("charge.paid", 0), ("charge.refunded", 1)];
    assert_eq!(handled::<novex::Novex>(&db, &arrivals).await, arrivals.map(|(name, _)| name));
}

async fn a_dead_event_blocks_nothing_and_sets_no_stage(db: Db) {
    let seen = Seen::default();
    db.deliver(&nv::charge_paid().resource("ch_1")).await;
    db.deliver(&nv::charge_processing().resource("ch_1")).await;
    let refuse_payments = |job: &Job| {
        if matches!(job.event, novex::Event::ChargePaid(_)) {
            Err(HandlerError::give_up("no"))
        } else {
            Ok(())
        }
    };
    db.noting(&seen, refuse_payments).run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [Dead, Done]);
}

async fn a_held_resource_with_a_long_queue_starves_no_other(db: Db) {
    let held: Vec<_> = (0..600).map(|_| nv::charge_paid().resource("held")).collect();
    futures_util::future::join_all(held.iter().map(|event| db.deliver(event))).await;
    db.deliver(&nv::charge_paid()).await;
    let defer_held = |job: &Job| {
        if job.event.summary().resource == Some("held") {
            Err(HandlerError::defer(HOUR))
        } else {
            Ok(())
        }
    };
    db.noting(&Seen::default(), defer_held).concurrency(1).run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [vec![Waiting; 600], vec![Done]].concat());
}

async fn any_order_of_delivery_ends_in_the_true_state(db: Db) {
    check_histories::<nexiuz::Nexiuz>(&db).await;
    check_histories::<fluxis::Fluxis>(&db).await;
    check_histories::<novex::Novex>(&db).await;
}

/// Each history has a source of its own, so that they can share the database and one worker. Money
/// and statuses are booked apart, since no status makes a payment late.
async fn check_histories<P: Profile>(db: &Db) {
    let mut runner = TestRunner::deterministic();
    let (mut true_states, mut money_events) = (HashMap::new(), 0);
    for source in (0..40).map(|number| number.to_string()) {
        let history = testkit::strategy::histories::<P>().new_tree(&mut runner).unwrap().current();
        for event in &history.events {
            let stage = P::summarize(&event.event()).stage.unwrap();
            let book = |is_money| (source.clone(), event.resource_id().to_owned(), is_money);
            true_states.remove(&book(false));
            true_states.insert(book(stage.moves_money()), stage.name());
            money_events += usize::from(stage.moves_money());
        }
        for delivery in &history.deliveries {
            accepted(&db.receiver::<P>().with_source(&source), delivery.signed(P::SECRET)).await;
        }
    }
    let books = Arc::new(Mutex::new((HashMap::new(), Vec::new())));
    let shared = Arc::clone(&books);
    let worker = db.worker().handle(move |job: webhook_core::inbox::Job<P>| {
        let (summary, (states, money)) = (P::summarize(&job.event), &mut *shared.lock().unwrap());
        let stage = summary.stage.unwrap();
        if !job.is_late() {
            let resource = summary.resource.unwrap().to_owned();
            states.insert((job.source.clone(), resource, stage.moves_money()), stage.name());
        }
        money.extend(stage.moves_money().then_some(job.id));
        std::future::ready(Ok(()))
    });
    worker.run_until_idle().await.unwrap();
    let (states, money) = &*books.lock().unwrap();
    for (book, stage) in &true_states {
        assert_eq!(states.get(book), Some(stage), "{book:?}");
    }
    assert_eq!([money.len(), money.iter().collect::<HashSet<_>>().len()], [money_events; 2]);
}
