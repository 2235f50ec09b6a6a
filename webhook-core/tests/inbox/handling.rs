//! What a handler's result does to its event and its transaction.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use novex::{HandlerError, Job};
use testkit::{nexiuz::pix_settled, novex::charge_paid};
use webhook_core::inbox::State::{Dead, Done, Running, Waiting};

use crate::support::{Db, Gate, HOUR, Seen, effect, until};

on_all! {
    the_handler_gets_the_event_with_its_source_key_and_attempt,
    only_the_attempt_that_succeeds_has_an_effect,
    a_failure_waits_for_its_backoff,
    errors_panics_and_timeouts_end_dead_with_the_last_error,
    a_handler_can_give_up_at_once,
    deferring_uses_no_attempt_up_to_a_limit,
    concurrency_is_bounded_and_slow_handlers_delay_no_acknowledgement,
    a_worker_leaves_the_providers_that_it_does_not_handle,
    a_transaction_is_lent_once_and_only_for_its_database,
    a_task_that_nothing_can_cancel_gets_no_transaction,
    shutdown_waits_for_running_handlers,
    shutdown_puts_back_what_outlasts_its_grace,
    the_worker_outlives_an_outage,
    an_attempt_is_counted_when_it_ends,
    an_outcome_that_cannot_be_stored_blocks_no_other,
}

async fn the_handler_gets_the_event_with_its_source_key_and_attempt(db: Db) {
    db.deliver(&charge_paid().set("id", "evt_1").set("data.amount", 5990)).await;
    let is_sqlite = db.is_sqlite();
    let worker = db.worker().handle(move |job: Job| async move {
        effect(
            &job,
            is_sqlite,
            &format!(
                "{} {} {} {}",
                job.source,
                job.key,
                job.attempt,
                job.event.charge().unwrap().amount
            ),
        )
        .await
    });
    worker.run_until_idle().await.unwrap();
    worker.run_until_idle().await.unwrap();
    assert_eq!(
        (db.effects().await, db.states().await),
        (vec!["novex evt_1 1 59.90".into()], vec![Done])
    );
}

async fn only_the_attempt_that_succeeds_has_an_effect(db: Db) {
    db.deliver(&charge_paid()).await;
    let is_sqlite = db.is_sqlite();
    let worker = db.worker().handle(move |job: Job| async move {
        effect(&job, is_sqlite, &format!("attempt {}", job.attempt)).await?;
        match job.attempt {
            1 => Err("an error".into()),
            2 => panic!("a panic"),
            3 => pending().await,
            _ => Ok(()),
        }
    });
    worker.handler_timeout(Duration::from_secs(2)).run_until_settled().await.unwrap();
    assert_eq!((db.effects().await, db.states().await), (vec!["attempt 4".into()], vec![Done]));
}

async fn a_failure_waits_for_its_backoff(db: Db) {
    db.deliver(&charge_paid()).await;
    let worker = db.worker().backoff(HOUR, 100 * HOUR).handle(async |_: Job| Err("no".into()));
    for (attempts, least) in [(1, HOUR), (2, 2 * HOUR), (3, 4 * HOUR)] {
        worker.run_until_idle().await.unwrap();
        let entry = db.entry().await;
        let wait = entry.due_at.unwrap().duration_since(entry.received_at).unsigned_abs();
        assert_eq!((entry.state, entry.attempts), (Waiting, attempts));
        assert!(least <= wait && wait < 2 * least + HOUR / 10, "{wait:?}");
        assert_eq!(db.inbox.retry_now().await.unwrap(), 1);
    }
}

async fn errors_panics_and_timeouts_end_dead_with_the_last_error(db: Db) {
    for reference in ["error", "panic", "timeout"] {
        db.deliver(&charge_paid().reference(reference)).await;
    }
    let worker = db.worker().max_attempts(3).handler_timeout(Duration::from_millis(20)).handle(
        async |job: Job| match job.event.summary().reference {
            Some("error") => Err(std::io::Error::other(format!("failure {}", job.attempt)).into()),
            Some("panic") => panic!("panic {}", job.attempt),
            _ => pending().await,
        },
    );
    worker.run_until_settled().await.unwrap();
    let endings: Vec<_> = db
        .entries()
        .await
        .into_iter()
        .map(|it| (it.state, it.attempts, it.last_error.unwrap()))
        .collect();
    let errors = ["failure 3", "the handler panicked: panic 3", "the handler timed out after 20ms"];
    assert_eq!(endings, errors.map(|error| (Dead, 3, error.to_owned())));
}

async fn a_handler_can_give_up_at_once(db: Db) {
    db.deliver(&charge_paid()).await;
    db.worker()
        .handle(async |_: Job| Err(HandlerError::give_up("no such order")))
        .run_until_settled()
        .await
        .unwrap();
    let entry = db.entry().await;
    assert_eq!(
        (entry.state, entry.attempts, &*entry.last_error.unwrap()),
        (Dead, 1, "no such order")
    );
}

async fn deferring_uses_no_attempt_up_to_a_limit(db: Db) {
    db.deliver(&charge_paid()).await;
    let seen = Seen::default();
    let worker =
        db.noting(&seen, |_: &Job| Err(HandlerError::defer(HOUR))).max_attempts(1).max_deferrals(3);
    worker.run_until_idle().await.unwrap();
    assert_eq!((db.entry().await.state, db.entry().await.attempts), (Waiting, 0));
    worker.run_until_settled().await.unwrap();
    assert_eq!(
        (seen.all().len(), &*db.entry().await.last_error.unwrap()),
        (4, "it was deferred more than 3 times")
    );
}

async fn concurrency_is_bounded_and_slow_handlers_delay_no_acknowledgement(db: Db) {
    let (gate, running, most) =
        (Gate::default(), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let shared = (gate.clone(), running, Arc::clone(&most));
    tokio::spawn(
        db.worker()
            .concurrency(3)
            .handle(move |_: Job| {
                let (gate, running, most) = shared.clone();
                async move {
                    most.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
                    gate.opened().await;
                    running.fetch_sub(1, Ordering::SeqCst);
                    Ok(())
                }
            })
            .run(),
    );
    for _ in 0..5 {
        db.deliver(&charge_paid()).await;
    }
    db.until_states(&[Running, Running, Running, Waiting, Waiting]).await;
    db.deliver(&charge_paid()).await;
    gate.open();
    db.until_states(&[Done; 6]).await;
    assert_eq!(most.load(Ordering::SeqCst), 3);
}

async fn a_worker_leaves_the_providers_that_it_does_not_handle(db: Db) {
    db.deliver(&pix_settled()).await;
    db.deliver(&charge_paid()).await;
    assert!(db.worker().run_until_settled().await.unwrap_err().to_string().contains("no handler"));
    db.worker().handle(async |_: Job| Ok(())).run_until_settled().await.unwrap();
    assert_eq!(db.states().await, [Waiting, Done]);
}

async fn a_transaction_is_lent_once_and_only_for_its_database(db: Db) {
    db.deliver(&charge_paid()).await;
    let is_sqlite = db.is_sqlite();
    let worker = db.worker().max_attempts(1).handle(move |job: Job| async move {
        let (wrong, second) = match is_sqlite {
            true => (
                job.postgres().await.map(drop),
                (job.sqlite().await?, job.sqlite().await.map(drop)).1,
            ),
            false => (
                job.sqlite().await.map(drop),
                (job.postgres().await?, job.postgres().await.map(drop)).1,
            ),
        };
        Err(format!("{} | {}", wrong.unwrap_err(), second.unwrap_err()).into())
    });
    worker.run_until_idle().await.unwrap();
    let error = db.entry().await.last_error.unwrap();
    assert!(
        error.contains("other kind of database |") && error.ends_with("before asking again"),
        "{error}"
    );
}

async fn a_task_that_nothing_can_cancel_gets_no_transaction(db: Db) {
    db.deliver(&charge_paid()).await;
    let is_sqlite = db.is_sqlite();
    let worker = db.worker().max_attempts(1).handle(move |job: Job| async move {
        tokio::spawn(async move { effect(&job, is_sqlite, "elsewhere").await }).await?
    });
    worker.run_until_idle().await.unwrap();
    assert_eq!((db.effects().await, db.states().await), (vec![], vec![Dead]));
    assert!(db.entry().await.last_error.unwrap().contains("another task"));
}

async fn shutdown_waits_for_running_handlers(db: Db) {
    let (gate, stop) = (Gate::default(), Gate::default());
    db.deliver(&charge_paid()).await;
    db.deliver(&charge_paid()).await;
    let shared = (gate.clone(), stop.clone());
    let worker = db.worker().concurrency(1).handle(move |_: Job| {
        let (gate, stop) = shared.clone();
        async move {
            stop.open();
            gate.opened().await;
            Ok(())
        }
    });
    let running = tokio::spawn(worker.run_until(async move { stop.opened().await }));
    db.until_states(&[Running, Waiting]).await;
    assert!(!running.is_finished());
    gate.open();
    running.await.unwrap().unwrap();
    assert_eq!(db.states().await, [Done, Waiting]);
}

async fn shutdown_puts_back_what_outlasts_its_grace(db: Db) {
    db.deliver(&charge_paid()).await;
    let worker = db.worker().shutdown_grace(Duration::ZERO).handle(|_: Job| pending());
    worker.run_until(db.until_states(&[Running])).await.unwrap();
    let entry = db.entry().await;
    assert_eq!((entry.state, entry.attempts, entry.last_error), (Waiting, 0, None));
}

async fn the_worker_outlives_an_outage(db: Db) {
    let (gate, seen) = (Gate::default(), Seen::default());
    let shared = (gate.clone(), seen.clone());
    tokio::spawn(
        db.worker()
            .handle(move |job: Job| {
                let (gate, seen) = shared.clone();
                async move {
                    gate.opened().await;
                    seen.note(job.attempt);
                    Ok(())
                }
            })
            .run(),
    );
    db.deliver(&charge_paid()).await;
    db.until_states(&[Running]).await;
    db.run("ALTER TABLE webhook_inbox RENAME TO away").await;
    gate.open();
    seen.until_count(1).await;
    tokio::time::sleep(Duration::from_millis(100)).await;
    db.run("ALTER TABLE away RENAME TO webhook_inbox").await;
    db.deliver(&charge_paid()).await;
    db.until_states(&[Done, Done]).await;
    assert_eq!(seen.all(), ["1", "1"]);
}

async fn an_attempt_is_counted_when_it_ends(db: Db) {
    let gate = Gate::default();
    db.deliver(&charge_paid()).await;
    let worker = db.worker().handle_with(gate.clone(), async |gate: Gate, _: Job| {
        gate.opened().await;
        Ok(())
    });
    tokio::spawn(worker.run());
    db.until_states(&[Running]).await;
    assert_eq!(db.entry().await.attempts, 0);
    gate.open();
    db.until_states(&[Done]).await;
    assert_eq!(db.entry().await.attempts, 1);
}

async fn an_outcome_that_cannot_be_stored_blocks_no_other(db: Db) {
    db.refuse("UPDATE ON webhook_inbox", "NEW.last_error = 'cursed'").await;
    db.deliver(&charge_paid().set("id", "cursed")).await;
    db.fill("shop", 50).await;
    let seen = Seen::default();
    let decide = |job: &Job| if job.key == "cursed" { Err("cursed".into()) } else { Ok(()) };
    tokio::spawn(db.noting(&seen, decide).run());
    until(async || db.states().await[1..] == [Done; 50]).await;
    assert_ne!(db.states().await[0], Done);
}
