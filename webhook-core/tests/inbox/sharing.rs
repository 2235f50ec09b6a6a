//! Several services on one database.

use novex::Job;
use webhook_core::inbox::State::{Done, Waiting};

use crate::support::{Db, Seen};

on_all! {
    a_worker_can_be_limited_to_sources,
}

async fn a_worker_can_be_limited_to_sources(db: Db) {
    for source in ["shop", "outlet", "billing", "nobody"] {
        db.fill(source, 50).await;
    }
    let run = async |sources: [&'static str; 2]| {
        let seen = Seen::default();
        let note = async |seen: Seen, job: Job| {
            seen.note(job.source);
            Ok(())
        };
        db.worker()
            .sources(sources)
            .handle_with(seen.clone(), note)
            .run_until_settled()
            .await
            .unwrap();
        let mut seen = seen.all();
        seen.sort();
        seen
    };
    let (first, second) = tokio::join!(run(["shop", "outlet"]), run(["billing", "unused"]));
    assert_eq!(first, [["outlet"; 50], ["shop"; 50]].concat());
    assert_eq!(second, ["billing"; 50]);
    assert_eq!(db.states().await, [vec![Done; 150], vec![Waiting; 50]].concat());
}

mod schemas {
    use novex::Inbox;
    use sqlx::PgPool;
    use testkit::novex::charge_paid;
    use webhook_core::inbox::Stored;

    use crate::support::{Database, Db, SECOND, deliver, recording, until, within};

    on_postgres! {
        a_role_with_a_schema_of_its_own_name_doubles_nothing,
        an_inbox_can_have_a_schema_of_its_own,
        a_temporary_inbox_is_apart_and_leaves_nothing,
    }

    async fn a_role_with_a_schema_of_its_own_name_doubles_nothing(db: Db) {
        let url = db.create_role("").await;
        db.grant("TABLES").await;
        db.grant("SEQUENCES").await;
        db.run(&format!("CREATE SCHEMA AUTHORIZATION {}", db.name())).await;
        let other = Inbox::open(&url).await.unwrap();
        deliver(&other, &charge_paid()).await;
        assert_eq!(db.count("public.webhook_inbox").await, 1, "both use one table");

        db.fill("shop", 1999).await;
        for inbox in [&db.inbox, &other] {
            tokio::spawn(recording(inbox).run());
        }
        db.until_each_took_effect_once(2000).await;
    }

    async fn an_inbox_can_have_a_schema_of_its_own(db: Db) {
        let (event, pool) =
            (charge_paid().set("id", "evt_1"), PgPool::connect(&db.url).await.unwrap());
        let billing = Inbox::options().schema("billing").open(&db.url).await.unwrap();
        let awkward = Inbox::options().schema("Gift cards").from_postgres(pool).await.unwrap();
        for inbox in [&db.inbox, &billing, &awkward] {
            assert_eq!(deliver(inbox, &event).await, Stored::New);
        }
        recording(&billing).run_until_idle().await.unwrap();
        for (schema, state) in [("public", "new"), ("billing", "done"), ("Gift cards", "new")] {
            let states = db.texts(&format!(r#"SELECT state FROM "{schema}".webhook_inbox"#)).await;
            assert_eq!(states, [state], "{schema}");
        }
        assert_eq!(db.effects().await, ["evt_1"], "handlers keep the application's search path");
    }

    async fn a_temporary_inbox_is_apart_and_leaves_nothing(database: Database) {
        const SCHEMAS: &str = "pg_namespace WHERE nspname !~ '^(pg_|public$|information_schema$)'";
        let event = charge_paid();
        let use_one = async || {
            let inbox = Inbox::temporary_postgres(&database.url).await.unwrap();
            let pool = inbox.postgres_pool().unwrap();
            sqlx::query("CREATE TABLE effects (name TEXT)").execute(pool).await.unwrap();
            assert_eq!(deliver(&inbox, &event).await, Stored::New);
            recording(&inbox).run_until_idle().await.unwrap();
            assert_eq!(
                sqlx::query("SELECT * FROM effects").fetch_all(pool).await.unwrap().len(),
                1
            );
            inbox
        };
        let (closed, dropped) = (use_one().await, use_one().await);
        assert_eq!(database.count(SCHEMAS).await, 2);
        closed.close().await.unwrap();
        assert_eq!(database.count(SCHEMAS).await, 1);
        drop(dropped);
        within(10 * SECOND, "it is dropped", until(async || database.count(SCHEMAS).await == 0))
            .await;
        assert_eq!(database.count("pg_tables WHERE schemaname = 'public'").await, 0);
    }
}
