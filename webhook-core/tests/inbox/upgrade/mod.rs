//! From format 1 to format 2, on databases that the release of format 1 wrote.

mod migration;
mod old_instance;

use std::collections::BTreeMap;

use webhook_core::inbox::State;

use crate::support::{Database, Db, recording};

/// Loads the dump, in which most events' keys say what became of them.
async fn load_format_1(database: &Database) {
    database
        .run(match database.is_sqlite() {
            true => include_str!("../../format_1/sqlite.sql"),
            false => include_str!("../../format_1/postgres.sql"),
        })
        .await;
    // They have run out, whatever this machine's clock says.
    database.run("UPDATE webhook_inbox SET lease_until = 1 WHERE lease_until IS NOT NULL").await;
}

/// The dump's unfinished events each take effect once and in order, and no other does again.
async fn assert_its_work_finishes_once(db: &Db) {
    const UNFINISHED: [&str; 11] = [
        "behind_done_with_lease",
        "behind_retrying",
        "behind_running",
        "deferred",
        "forced",
        "new",
        "new:completed",
        "new_late_payment",
        "pix_new",
        "retrying",
        "running",
    ];
    let before = db.count("effects").await;
    recording(&db.inbox).max_attempts(20).run_until_settled().await.unwrap();

    // Neither database moves a row that is never changed, so these are in the order of writing.
    let written = db.texts("SELECT name FROM effects").await.split_off(before);
    let mut sorted = written.clone();
    sorted.sort();
    assert_eq!(sorted, UNFINISHED);
    let turn = |key| written.iter().position(|it| it == key);
    assert!(turn("running") < turn("behind_running") && turn("retrying") < turn("behind_retrying"));

    let states: BTreeMap<_, _> =
        db.entries().await.into_iter().map(|entry| (entry.key, entry.state)).collect();
    assert_eq!(UNFINISHED.map(|key| states[key]), [State::Done; 11]);
    assert_eq!(states["new_late_status"], State::Superseded);
}
