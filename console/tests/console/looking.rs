use serde_json::json;

use crate::{
    console::{Console, assert_in_order},
    scene::{EMAIL, HOSTILE, assert_harmless, bad_night, hostile_event},
    support::Db,
};

on_all!(status_ends_with_the_problems, find_tells_a_payments_story);

mod more {
    use super::*;

    on_both!(
        status_stays_short_with_many_sources,
        failures_are_grouped_and_listed,
        a_body_is_redacted_until_it_is_revealed,
        outside_text_stays_text
    );
}

async fn status_ends_with_the_problems(db: Db) {
    Console::on(&db)
        .run("status")
        .await
        .says(0, &["No event has come yet", "No worker has been seen", "All is well"]);
    let console = bad_night(&db).await;
    console.run("status").await.says(
        1,
        &[
            "SOURCE",
            "seller-7",
            "A worker was last seen",
            " s ago",
            "3 problems",
            "novex: 2 dead events",
            "replay them",
            "`webhook-console failures`",
            "`replay --like <id>`",
            "1 held event",
            "`webhook-console list --held`",
            "`release <id>`",
        ],
    );
    let status = console.json("status").await;
    assert_eq!(
        [&status["is_ok"], &status["problems"][0]["kind"]],
        [&json!(false), &json!("dead_events")]
    );
    assert_eq!([&status["sources"][0]["dead"], &status["sources"][0]["done"]], [2, 3]);
}

async fn status_stays_short_with_many_sources(db: Db) {
    db.fill("seller-1", 300).await;
    db.run("UPDATE webhook_inbox SET source = 'seller-' || id, state = 'dead', reason = 'failed'")
        .await;
    db.run("INSERT INTO webhook_notes VALUES ('worker', '', 'novex', '', 0, 1000)").await;
    db.fill_with("quiet", 1, "'done', 1, NULL, 1").await;
    db.inbox.pause("quiet").await.unwrap();
    let console = Console::on(&db);

    let status = console.run("status").await.out;
    let lines: Vec<_> = status.lines().collect();
    assert!(lines.len() < 50, "{status}");
    let on_a_small_terminal = lines[lines.len() - 23..].join("\n");
    assert_in_order(
        &on_a_small_terminal,
        &[
            "281 more sources",
            "days ago",
            "301 problems",
            "dead event",
            "295 more sources",
            "quiet",
            "paused",
        ],
    );
    let all = console.run("status --all").await.out;
    assert_eq!([all.matches("seller-").count(), all.matches("replay them").count()], [600, 1]);
    let status = console.json("status").await;
    assert_eq!(status["sources"].as_array().unwrap().len(), 301);
    assert_eq!(status["worker_seen_at"], "1970-01-01T00:00:01Z");
}

async fn find_tells_a_payments_story(db: Db) {
    let console = bad_night(&db).await;
    for text in ["1234", "ch_1234", "evt_paid"] {
        console.run(&format!("find {text}")).await.says(
            0,
            &[
                "Payment ch_1234: STUCK",
                "Watched",
                "Event 3: charge.processing, by webhook",
                "made no change",
                "Event 4: charge.paid",
                "failed on every attempt (1 attempt)",
                "order 1234 has no shipping address",
                "webhook-console replay 4",
            ],
        );
    }
    console.run("find 1200").await.says(0, &["REVERSED", "change: paid", "change: reversed"]);
    console.run("find 1236").await.says(0, &["mentioned in a body", "test event", "release 6"]);
    console.run("find 1237").await.says(0, &["Event 7", "cannot read"]);
    console.run("find nothing").await.says(1, &["No payment", "--everywhere"]);
    assert_eq!(
        console.json("find 1200 --everywhere").await["stories"][0]["events"][1]["change"],
        "reversed"
    );
}

async fn failures_are_grouped_and_listed(db: Db) {
    let console = bad_night(&db).await;
    console.run("failures").await.says(
        0,
        &[
            "2 dead (failed)",
            "no shipping address",
            "2 sources",
            "replay --like 5",
            "1 dead (unparsable)",
            "1 held (test_event)",
        ],
    );
    assert_eq!(console.json("failures").await["failures"][0]["count"], 2);
    for (filter, ids) in [
        ("--like 5", &[5, 4][..]),
        ("--dead --held --limit 3", &[7, 6, 5]),
        ("--source seller-7", &[5]),
        ("--provider nexiuz", &[6]),
        ("--type charge.refunded --state done", &[2]),
        ("--reason unparsable", &[7]),
        ("--error ORDER_~_1234", &[4]),
        ("--held --since 2d", &[6]),
        ("--until 2h", &[]),
        ("--held --since 2020-01-31T14:00 --until 2999-01-01T00:00-03:00", &[6]),
    ] {
        let listed = console.json(&format!("list {filter}")).await;
        assert_eq!(
            Vec::from_iter(
                listed["events"].as_array().unwrap().iter().map(|it| it["id"].as_i64().unwrap())
            ),
            ids,
            "{filter}"
        );
    }
}

async fn a_body_is_redacted_until_it_is_revealed(db: Db) {
    let console = bad_night(&db).await;
    for line in ["show 4", "show 4 --json", "find 1234 --json", "failures --json", "list --json"] {
        assert!(!console.run(line).await.says(0, &["charge.paid"]).out.contains(EMAIL), "{line}");
    }
    console.run("audit").await.says(0, &["Nothing has been"]);
    console
        .run("show 4 --reveal --as ana")
        .await
        .says(0, &["ana", "revealed the body of event 4", EMAIL]);
    assert_eq!(console.json("audit").await["audit"][0]["action"], "reveal");
    console.run("show 99").await.says(2, &["no event 99"]);
    db.run("UPDATE webhook_inbox SET body = NULL WHERE id = 1").await;
    console.run("show 1 --reveal").await.says(0, &["purged"]);
}

async fn outside_text_stays_text(db: Db) {
    let console = hostile_event(&db).await;
    for line in
        ["status", "find evt_hostile", "show 1 --reveal", "failures", "list", "replay --dead"]
    {
        for line in [line.into(), format!("{line} --json")] {
            let shown = console.run(&line).await.out;
            assert!(shown.contains("<script>"), "{line}: {shown}");
            assert_harmless(&shown);
        }
    }
    assert_eq!(console.json("show 1").await["event"]["reference"], HOSTILE);
}
