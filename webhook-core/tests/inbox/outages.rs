//! Connections that are lost, and servers that go away, fail no delivery and use no attempt.

use novex::Job;
use testkit::{fluxis::completed, nexiuz::pix_settled, novex::charge_paid};
use webhook_core::inbox::{State, Stored};

use crate::support::{
    Db, Gate, OTHER_BACKENDS, SECOND, Seen, deliver, effect, recording, status, within, worker,
};

on_servers! {
    silenced_connections_are_replaced,
    a_restart_of_3_seconds_fails_no_novex_or_nexiuz_delivery,
    connections_that_the_server_ended_are_reopened_unnoticed,
    a_connection_lost_under_a_handler_uses_no_attempt,
}

async fn silenced_connections_are_replaced(db: Db) {
    let (inbox, relay) = db.relayed_instance().await;
    db.fill("shop", 8).await;
    tokio::spawn(recording(&inbox).run());
    deliver(&inbox, &charge_paid()).await;
    db.until_each_took_effect_once(9).await;

    relay.silence();
    let resume = async {
        for _ in 0..3 {
            assert_eq!(status(&inbox, &completed()).await, 200);
            assert_eq!(status(&inbox, &charge_paid()).await, 200);
        }
        db.until_each_took_effect_once(15).await;
    };
    // They have 20 s. The rest is for a busy machine.
    within(25 * SECOND, "handlers resume", resume).await;
}

async fn a_restart_of_3_seconds_fails_no_novex_or_nexiuz_delivery(db: Db) {
    let (inbox, relay) = db.relayed_instance().await;
    tokio::spawn(recording(&inbox).lease(3 * SECOND).run());
    deliver(&inbox, &charge_paid()).await;
    db.until_each_took_effect_once(1).await;

    let (charge, pix) = (charge_paid(), pix_settled());
    let ((), novex, nexiuz) =
        tokio::join!(relay.restart(3 * SECOND), status(&inbox, &charge), status(&inbox, &pix));
    assert_eq!([novex, nexiuz], [200, 200]);
    db.until_each_took_effect_once(3).await;
}

async fn connections_that_the_server_ended_are_reopened_unnoticed(db: Db) {
    db.deliver(&charge_paid()).await;
    assert_eq!(db.states().await, [State::Waiting]);
    db.end_backends().await;
    assert_eq!(db.deliver(&charge_paid()).await, Stored::New);
    assert_eq!(db.states().await, [State::Waiting; 2]);
}

async fn a_connection_lost_under_a_handler_uses_no_attempt(db: Db) {
    let (inbox, relay) = db.relayed_instance().await;
    let (gate, seen) = (Gate::default(), Seen::default());
    for key in ["lost_in_a_query", "lost_at_the_commit"] {
        db.deliver(&charge_paid().set("id", key)).await;
    }
    let handler = async |(gate, seen): (Gate, Seen), job: Job| {
        effect(&job, false, &job.key).await?;
        seen.note(job.attempt);
        gate.opened().await;
        if job.key == "lost_in_a_query" {
            sqlx::Executor::execute(&mut *job.postgres().await?, "SELECT 1").await?;
        }
        Ok(())
    };
    tokio::spawn(
        worker(&inbox).max_attempts(1).handle_with((gate.clone(), seen.clone()), handler).run(),
    );
    seen.until_count(2).await;
    relay.cut();
    gate.open();
    db.until_each_took_effect_once(2).await;
    assert_eq!(seen.all(), ["1"; 4]);
}

mod failover {
    use super::*;

    on_postgres!(sessions_that_turn_read_only_are_replaced);

    async fn sessions_that_turn_read_only_are_replaced(db: Db) {
        tokio::spawn(recording(&db.inbox).lease(3 * SECOND).run());
        db.deliver(&charge_paid()).await;
        db.until_each_took_effect_once(1).await;
        // Only a session can change its own settings, so each old one does as it next writes.
        db.run(&format!(
            "CREATE TABLE old_sessions AS SELECT pid FROM {OTHER_BACKENDS};
            CREATE FUNCTION demote() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                PERFORM set_config('default_transaction_read_only', 'on', false)
                FROM public.old_sessions WHERE pid = pg_backend_pid();
                RETURN NULL;
            END $$;
            CREATE TRIGGER demote AFTER INSERT OR UPDATE ON webhook_inbox EXECUTE FUNCTION demote()"
        ))
        .await;
        for count in 2..10 {
            assert_eq!(status(&db.inbox, &charge_paid()).await, 200);
            db.until_each_took_effect_once(count).await;
        }
    }
}
