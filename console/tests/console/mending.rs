use testkit::novex::{Mock, charge_paid, charge_refunded};
use webhook_core::{
    inbox::{Payment, State::*},
    source::StoreKey,
    webhooks::Webhooks,
};

use crate::{
    console::Console,
    scene::bad_night,
    support::{Db, SECOND, Seen, recording},
};

on_both!(
    a_filter_needs_a_confirmation,
    ids_are_changed_all_or_none,
    a_dead_refund_is_not_left_behind_its_payment,
    the_audit_trail_shows_each_source_and_is_filtered_by_one,
    a_paused_source_receives_and_waits,
    the_application_carries_out_rotations_and_catches_up,
    a_large_replay_runs_beside_the_application,
);

async fn a_filter_needs_a_confirmation(db: Db) {
    let console = bad_night(&db).await;
    let before = db.states().await;
    for typed in ["", "\n", "n\n"] {
        console
            .answer("replay --like 4", typed)
            .await
            .says(1, &["2 events would be replayed", "seller-7", "Nothing was changed"]);
    }
    assert_eq!(console.json("discard --dead").await["is_applied"], false);
    console.run("discard --yes").await.says(2, &["say which events"]);
    console.run("discard --yes --error=").await.says(2, &["a value is required"]);
    console.run("discard --yes --since yesterday").await.says(2, &["write an age"]);
    console.run("discard --yes --source nobody").await.says(0, &["No event that matches"]);
    assert_eq!(db.states().await, before);

    console.answer("replay --like 4 --as ana", "y\n").await.says(0, &["2 events replayed"]);
    console.run("release --held --yes").await.says(0, &["would be released", "1 event released"]);
    assert_eq!(console.json("discard --reason unparsable --yes").await["changed"], 1);
    assert_eq!(db.states().await[3..], [Waiting, Waiting, Waiting, Discarded]);
    db.worker().on_payment(async |_| Ok(())).run_until_idle().await.unwrap();
    console.run("find 1234").await.says(0, &["PAID", "change: paid", "ana replayed event 4"]);
    console.run("status").await.says(0, &["All is well"]);
    console
        .run("audit")
        .await
        .says(0, &["discarded event 7", "released event 6", "ana", "replayed 2 events"]);
}

async fn a_dead_refund_is_not_left_behind_its_payment(db: Db) {
    db.inbox.watch(novex::watch("ch_1")).await.unwrap();
    db.deliver(&charge_paid().resource("ch_1")).await;
    db.deliver(&charge_refunded().resource("ch_1")).await;
    let bug = async |_| Err("a bug".into());
    db.worker().max_attempts(1).on_payment(bug).run_until_idle().await.unwrap();
    let console = Console::on(&db);
    console.run("find ch_1").await.says(0, &["`webhook-console replay 1 2`"]);
    console.run("replay 1").await.says(0, &["1 event replayed", "`webhook-console replay 2`"]);

    console.run("replay 2").await.says(0, &["1 event replayed"]);
    db.worker().on_payment(async |_| Ok(())).run_until_idle().await.unwrap();
    let told = console.run("find ch_1").await;
    assert!(!told.says(0, &["REVERSED"]).out.contains("next check"));
}

async fn ids_are_changed_all_or_none(db: Db) {
    let console = bad_night(&db).await;
    console.run("replay 4 6").await.says(2, &["event 6 is held", "`release`"]);
    console.run("replay 4 --dead").await.says(2, &["cannot be used with"]);
    console.run("replay --force --dead").await.says(2, &["cannot be used with"]);
    console.run("replay --force 1").await.says(1, &["a second time", "Nothing was changed"]);
    assert_eq!(db.count("webhook_audit").await, 0);
    console.run("replay 5 4").await.says(0, &["2 events replayed"]);
    console.run("discard 5").await.says(0, &["1 event discarded"]);
    console.run("replay --force 1 --yes").await.says(0, &["1 event replayed"]);
    assert_eq!(db.states().await, [Waiting, Done, Done, Waiting, Discarded, Held, Dead]);
}

async fn the_audit_trail_shows_each_source_and_is_filtered_by_one(db: Db) {
    let console = bad_night(&db).await;
    for line in ["replay 4 5", "pause seller-7", "discard 5", "release 6"] {
        console.run(line).await.says(0, &[]);
    }
    console.run("audit").await.says(
        0,
        &[
            "SOURCE",
            "nexiuz",
            "released event 6",
            "seller-7 (novex)",
            "discarded event 5",
            "several",
            "replayed 2 events",
        ],
    );
    let ran = console.run("audit --source seller-7").await;
    ran.says(0, &["discarded event 5", "paused seller-7", "replayed event 5"]);
    assert_eq!(ran.out.lines().count(), 4, "{}", ran.out);
    assert_eq!(console.json("audit --source novex --limit 1").await["audit"][0]["event"], 4);
    console.run("audit --source nobody").await.says(0, &["Nothing has been", "at this source"]);
}

async fn a_paused_source_receives_and_waits(db: Db) {
    let console = Console::on(&db);
    console.run("pause novex").await.says(2, &["no source \"novex\""]);
    db.deliver(&charge_paid()).await;
    console.run("pause novex").await.says(0, &["Handling stops"]);
    db.deliver(&charge_paid().reference("1234")).await;
    recording(&db.inbox).run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [Waiting; 2]);
    console.run("find 1234").await.says(0, &["IN PROGRESS", "handling is paused"]);

    assert_eq!(console.json("resume novex --provider novex").await["action"], "resume");
    recording(&db.inbox).run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [Done; 2]);
    console.run("rotate novex").await.says(2, &["does not look after this source"]);
    console.run("audit").await.says(0, &["resumed novex", "paused novex"]);
}

async fn the_application_carries_out_rotations_and_catches_up(db: Db) {
    let (mock, console, paid) = (Mock::start().await, Console::on(&db), Seen::default());
    let webhooks =
        Webhooks::builder(&db.inbox, "https://shop.example/webhooks", StoreKey::random());
    let webhooks = webhooks.provider(mock.client()).build().await.unwrap();
    let worker = webhooks.worker().on_payment_with(paid.clone(), async |paid, payment: Payment| {
        paid.note(payment.id);
        Ok(())
    });
    let round = async || _ = webhooks.run_once(&worker, 40 * SECOND).await.unwrap();
    let serve =
        || mock.deliver_into(axum::Router::new().nest_service("/webhooks", webhooks.service()));
    serve();
    round().await;
    mock.emit(charge_paid().resource("ch_1")).await;

    let before = db.inbox.sources().await.unwrap().remove(0).urls;
    let leak = console.json("rotate novex --leaked").await;
    let list = format!("list --verified-by {}", leak["leaked_secret_ids"][0].as_str().unwrap());
    assert_eq!(console.json(&list).await["events"][0]["resource"], "ch_1");
    round().await;
    assert!(!before.contains(db.inbox.sources().await.unwrap()[0].urls.last().unwrap()));

    mock.deliver_into(axum::Router::new());
    db.inbox.watch(novex::watch("ch_2")).await.unwrap();
    mock.emit(charge_paid().resource("ch_2").reference("1234")).await;
    serve();
    console.run("catch-up novex").await.says(0, &["will look"]);
    assert_eq!(db.count("webhook_notes WHERE name = 'gap'").await, 1);
    round().await;
    assert_eq!(paid.all(), ["ch_1", "ch_2"]);
    console.run("find 1234").await.says(0, &["PAID", "by lookup"]);

    console.run("dismiss novex").await.says(0, &["cleared"]);
    console.run("rotate novex").await.says(0, &["will replace its secret"]);
    round().await;
    assert_eq!(console.json("status").await["sources"][0]["is_rotating"], true);
    console
        .run("audit")
        .await
        .says(0, &["asked to rotate", "dismissed", "asked to catch up", "reported a leak"]);
}

async fn a_large_replay_runs_beside_the_application(db: Db) {
    db.fill("old", 5000).await;
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'failed'").await;
    let console = Console::on(&db);
    // Each delivery must be accepted, which it is only within its provider's deadline.
    let deliver = async {
        loop {
            db.deliver(&charge_paid()).await;
        }
    };
    tokio::select! {
        ran = console.run("replay --dead --yes") => { ran.says(0, &["5,000 events replayed"]); }
        () = deliver => {}
    }
    assert!(db.count("webhook_inbox WHERE source = 'novex'").await > 0);
}
