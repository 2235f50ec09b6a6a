//! Catching up at Nexiuz: failed deliveries, and the statement.

use nexiuz::{
    Inbox, Nexiuz, Retry, Status,
    client::StatementJob,
    payment::{Fact, Report},
    source::CatchUp,
};
use testkit::{
    nexiuz::{Mock, pix_settled},
    serde_json::json,
};
use wiremock::{MockServer, ResponseTemplate, matchers::path_regex};

use crate::{
    shop::{DAY, NOTHING, ahead, changes_in, lose, shop},
    support::{Db, Seen},
};

on_all!(
    failed_deliveries_are_asked_for_again,
    a_refused_retry_stops_no_other_unless_it_says_to_wait,
    the_first_reading_hands_over_nothing_that_was_there,
    each_new_or_changed_row_is_handled_once,
    the_checkpoint_passes_a_row_that_stays_open_for_a_week,
    a_purge_brings_no_row_back,
    a_row_can_report_a_payment_in_its_transaction,
);

/// The rows that a new instance handles, `days` from now.
async fn read(db: &Db, mock: &Mock, days: u32) -> Vec<String> {
    handled(db, CatchUp::new(&db.inbox).with(mock.client().statement_rows()), days).await
}

async fn read_with_history(db: &Db, mock: &Mock) -> Vec<String> {
    handled(db, CatchUp::new(&db.inbox).with(mock.client().statement_rows().with_history()), 0)
        .await
}

async fn handled(db: &Db, catch_up: CatchUp, days: u32) -> Vec<String> {
    assert_eq!(catch_up.with_clock(ahead(DAY * days)).run_once().await.unchecked, []);
    let seen = Seen::default();
    let worker = db.worker().handle_with(seen.clone(), async |seen: Seen, job: StatementJob| {
        let row = job.event.transaction;
        seen.note(format!("{} {}", row.code.unwrap(), row.status.unwrap()));
        Ok(())
    });
    worker.run_until_idle().await.unwrap();
    let mut rows = seen.all();
    rows.sort();
    rows
}

async fn settle(mock: &Mock, ids: &[&str]) {
    for id in ids {
        mock.emit(pix_settled().resource(id)).await;
    }
}

async fn failed_deliveries_are_asked_for_again(db: Db) {
    let (mock, catch_up) = db.provider::<Nexiuz>().await;
    db.inbox.watch(nexiuz::watch("pix")).await.unwrap();
    lose(&mock, pix_settled().resource("pix")).await;
    let caught_up = catch_up.run_after_gap().await;
    assert_eq!((caught_up.retried, caught_up.unchecked), (1, vec![]));
    mock.settle().await;
    assert_eq!(db.changes("pix").await, ["paid"]);
    assert_eq!(catch_up.run_once().await.retried, 0);
}

async fn a_refused_retry_stops_no_other_unless_it_says_to_wait(db: Db) {
    let list = |data| ResponseTemplate::new(200).set_body_json(json!({ "data": data }));
    let endpoints = json!([{ "id": "we", "url": "https://shop.example", "active": true }]);
    let failed = json!(["a", "b", "c"].map(|id| json!({ "id": id, "status": "FAILED" })));
    let busy = ResponseTemplate::new(503).insert_header("retry-after", "600");
    for (refusal, retries) in [(ResponseTemplate::new(404), 3), (busy, 1)] {
        let server = MockServer::start().await;
        let mount = async |route, answer: ResponseTemplate, calls: u64| {
            let mock = wiremock::Mock::given(path_regex(route)).respond_with(answer);
            mock.expect(calls).mount(&server).await;
        };
        mount("endpoints$", list(&endpoints), 1).await;
        mount("deliveries$", list(&failed), 1).await;
        mount("retry$", refusal, retries).await;
        let client = nexiuz::Client::builder(&server.uri(), "token").retry(Retry::NEVER);
        let caught_up = CatchUp::new(&db.inbox).with(client.build().unwrap()).run_once().await;
        assert_eq!((caught_up.retried, caught_up.is_complete()), (0, false));
    }
}

async fn the_first_reading_hands_over_nothing_that_was_there(db: Db) {
    let mock = Mock::start().await;
    mock.set_page_size(2);
    settle(&mock, &["a", "b"]).await;
    mock.add_pending_pix("c");
    settle(&mock, &["d", "e"]).await;
    assert_eq!(read(&db, &mock, 0).await, NOTHING);
    db.purge_long_after().await;
    assert_eq!(read(&db, &mock, 1).await, NOTHING);
    settle(&mock, &["c", "f"]).await;
    assert_eq!(read(&db, &mock, 2).await, ["c SETTLED", "f SETTLED"]);
}

async fn each_new_or_changed_row_is_handled_once(db: Db) {
    let mock = Mock::start().await;
    mock.set_page_size(2);
    settle(&mock, &["a", "b"]).await;
    mock.add_pending_pix("c");
    settle(&mock, &["d", "e"]).await;
    let rows = ["a SETTLED", "b SETTLED", "c PENDING", "d SETTLED", "e SETTLED"];
    assert_eq!(read_with_history(&db, &mock).await, rows);
    assert_eq!(read(&db, &mock, 1).await, NOTHING);
    settle(&mock, &["c", "f"]).await;
    assert_eq!(read(&db, &mock, 2).await, ["c SETTLED", "f SETTLED"]);

    // With their events forgotten, only the checkpoint keeps the earlier pages from coming again.
    db.run("DELETE FROM webhook_inbox").await;
    assert_eq!(read(&db, &mock, 3).await, ["e SETTLED", "f SETTLED"]);
}

async fn the_checkpoint_passes_a_row_that_stays_open_for_a_week(db: Db) {
    let mock = Mock::start().await;
    mock.set_page_size(1);
    mock.add_pending_pix("a");
    settle(&mock, &["b"]).await;
    for (days, checkpoints) in [(0, 0), (6, 0), (8, 1)] {
        read(&db, &mock, days).await;
        assert_eq!(db.count("webhook_notes WHERE name = 'checkpoint'").await, checkpoints);
    }
}

async fn a_purge_brings_no_row_back(db: Db) {
    let mock = Mock::start().await;
    assert_eq!(read(&db, &mock, 0).await, NOTHING);
    settle(&mock, &["a"]).await;
    assert_eq!(read(&db, &mock, 0).await, ["a SETTLED"]);
    db.purge_long_after().await;
    assert_eq!(read(&db, &mock, 0).await, NOTHING);
}

async fn a_row_can_report_a_payment_in_its_transaction(db: Db) {
    let mock = Mock::start().await;
    settle(&mock, &["pix"]).await;
    CatchUp::new(&db.inbox).with(mock.client().statement_rows().with_history()).run_once().await;
    let reports = async |inbox: Inbox, job: StatementJob| {
        let row = &job.event.transaction;
        assert_eq!(row.status, Some(Status::Settled));
        let report = Report::new(row.code.as_ref().unwrap(), Fact::Paid).source(&job.source);
        match inbox.sqlite_pool() {
            Some(_) => inbox.report_in(&mut *job.sqlite().await?, report).await?,
            None => inbox.report_in(&mut *job.postgres().await?, report).await?,
        };
        if job.attempt == 1 { Err("not yet".into()) } else { Ok(()) }
    };
    let worker = shop(&db.inbox).handle_with(db.inbox.clone(), reports);
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.entries().await.len(), 1, "the report was rolled back");
    worker.run_until_settled().await.unwrap();
    assert_eq!(changes_in(&db.effects().await, "pix"), ["paid"]);

    db.deliver(&pix_settled().resource("pix")).await;
    assert_eq!(db.changes("pix").await, ["paid"]);
}
