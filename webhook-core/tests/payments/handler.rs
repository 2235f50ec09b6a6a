//! What a payment handler is given, alone and beside a plain one.

use std::{collections::HashSet, future::ready};

use novex::{
    HandlerError, Job, Novex, Payment,
    payment::{Fact, Report},
};
use testkit::{fluxis as fx, nexiuz as nx, novex as nv};
use webhook_core::inbox::{State, Stored};

use crate::{
    shop::{NOTHING, charge, enter, shop},
    support::{Db, Seen, effect},
};

on_all!(
    one_handler_gets_the_particulars_of_every_provider,
    the_idempotency_key_stands_for_the_change_and_not_the_event,
    a_plain_handler_beside_it_gets_the_raw_events,
    both_handlers_share_one_transaction,
    a_report_and_a_webhook_make_one_change,
    a_second_payment_handler_is_refused,
);

async fn one_handler_gets_the_particulars_of_every_provider(db: Db) {
    db.deliver(&charge("disputed", "ch", 1).reference("a")).await;
    db.deliver(&charge("paid", "ch", 0).reference("a").set("id", "evt")).await;
    db.deliver_from("till", &fx::completed().resource("request").reference("b")).await;
    db.deliver(&nx::pix_settled().resource("pix").set("data.object.amount", "0.10")).await;
    let seen = Seen::default();
    let worker = db.worker().on_payment_with(seen.clone(), async |seen: Seen, it: Payment| {
        let Payment { change, provider, source, id, reference, amount, is_disputed, .. } = &it;
        seen.note(format!(
            "{provider} {source} {id} {change} {reference:?} {amount:?} {is_disputed}"
        ));
        assert!(!it.is_watched);
        if (*provider, *change) == ("novex", novex::Change::Paid) {
            assert_eq!(it.event::<novex::Event>()?.id().as_str(), "evt");
        }
        Ok(())
    });
    worker.run_until_idle().await.unwrap();
    let mut seen = seen.all();
    seen.sort();
    let expected = [
        r#"fluxis till request paid Some("b") None false"#,
        r#"nexiuz nexiuz pix paid None Some(0.10) false"#,
        r#"novex novex ch disputed Some("a") Some(129.90) true"#,
        r#"novex novex ch paid Some("a") Some(129.90) true"#,
    ];
    assert_eq!(seen, expected);
    assert_eq!(db.states().await, [State::Done; 4]);
}

async fn the_idempotency_key_stands_for_the_change_and_not_the_event(db: Db) {
    let keys = Seen::default();
    let worker = db.worker().on_payment_with(keys.clone(), |keys: Seen, payment: Payment| {
        keys.note(payment.idempotency_key());
        ready(if keys.count() < 3 { Err(HandlerError::give_up("no answer")) } else { Ok(()) })
    });
    db.deliver(&charge("paid", "ch", 0)).await;
    db.inbox.report(Report::new("ch", Fact::Paid)).await.unwrap();
    db.deliver(&charge("paid", "ch", 1)).await;
    worker.run_until_idle().await.unwrap();
    assert_eq!(keys.all(), [&*keys.all()[0]; 3]);

    db.deliver(&charge("refunded", "ch", 2)).await;
    db.deliver(&charge("paid", "other", 0)).await;
    db.deliver_from("another seller", &charge("paid", "ch", 0)).await;
    db.deliver_from("novex", &nx::pix_settled().resource("ch")).await;
    worker.run_until_idle().await.unwrap();
    assert_eq!(HashSet::<String>::from_iter(keys.all()).len(), 5);
}

async fn a_plain_handler_beside_it_gets_the_raw_events(db: Db) {
    for (status, minute) in [("processing", 0), ("paid", 1), ("paid", 2)] {
        db.deliver(&charge(status, "ch", minute)).await;
    }
    db.deliver(&nv::withdrawal_paid().resource("wd")).await;
    let seen = Seen::default();
    let worker = db.noting::<Novex>(&seen, |_| Ok(())).on_payment_with(db.is_sqlite(), enter);
    worker.concurrency(1).run_until_idle().await.unwrap();
    let mut seen = seen.all();
    seen.sort();
    assert_eq!(seen, ["charge.paid", "charge.paid", "charge.processing", "withdrawal.paid"]);
    assert_eq!(db.changes("ch").await, ["paid"]);
    assert_eq!(db.changes("wd").await, NOTHING);
}

async fn both_handlers_share_one_transaction(db: Db) {
    db.deliver(&charge("paid", "ch", 0)).await;
    let worker = shop(&db.inbox).handle_with(db.is_sqlite(), async |is_sqlite, job: Job| {
        effect(&job, is_sqlite, "raw").await?;
        if job.attempt == 1 { Err("not yet".into()) } else { Ok(()) }
    });
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.effects().await, NOTHING);
    worker.run_until_settled().await.unwrap();
    assert_eq!(db.changes("ch").await, ["paid"]);
    assert_eq!(db.effects().await.len(), 2);
}

async fn a_report_and_a_webhook_make_one_change(db: Db) {
    let report = async |id, fact| db.inbox.report(Report::new(id, fact)).await;
    assert_eq!(report("ch", Fact::Paid).await.unwrap(), Stored::New);
    assert_eq!(report("ch", Fact::Paid).await.unwrap(), Stored::Duplicate);
    db.deliver(&charge("paid", "ch", 0)).await;
    db.deliver(&charge("refunded", "ch", 1)).await;
    report("ch", Fact::Reversed).await.unwrap();
    assert_eq!(db.changes("ch").await, ["paid", "reversed"]);
    assert!(db.inbox.health().await.unwrap().is_ok());
    assert!(report("", Fact::Paid).await.is_err());
}

async fn a_second_payment_handler_is_refused(db: Db) {
    let worker = shop(&db.inbox).on_payment(|_| ready(Ok(())));
    assert!(worker.run_until_idle().await.unwrap_err().to_string().contains("two handlers"));
}
