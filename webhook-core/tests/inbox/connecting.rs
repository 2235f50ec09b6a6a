//! Reaching PostgreSQL: TLS, passwords, rights, encodings and the application's settings.

use novex::{Inbox, Job, Worker};
use sqlx::{PgPool, postgres::PgPoolOptions};
use testkit::novex::charge_paid;
use tokio::net::TcpListener;
use url::Url;
use webhook_core::inbox::{InboxError, State, Stored};

use crate::support::{Backend, Database, Db, Log, SECOND, deliver, recording, variable, within};

on_postgres! {
    it_works_over_verified_tls,
    a_root_certificate_is_checked_even_with_sslmode_require,
    a_missing_right_is_named_at_the_start,
    a_password_that_is_replaced_in_the_pool_is_used,
    an_error_that_the_encoding_cannot_hold_stalls_nothing,
    it_acknowledges_durably_in_the_pools_schema_whatever_the_pool,
    it_acknowledges_at_its_own_isolation_whatever_the_default,
    a_handlers_error_has_no_line_of_the_servers_source,
    a_transaction_pooler_works_with_the_statement_cache_left_on,
}

fn with_tls(database: &Database, mode: &str, authority: &str) -> String {
    let query = format!("sslmode={mode}&sslrootcert={}", variable(authority));
    database.url.replace("sslmode=disable", &query)
}

async fn it_works_over_verified_tls(database: Database) {
    let url = with_tls(&database, "verify-full", "TEST_POSTGRES_CA");
    let db = Db::with(Inbox::open(&url).await.unwrap(), database).await;
    db.deliver(&charge_paid()).await;
    recording(&db.inbox).run_until_idle().await.unwrap();
    db.until_each_took_effect_once(1).await;
    let encrypted =
        "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE ssl AND datname = current_database()";
    assert!(db.count(encrypted).await > 0);
}

async fn a_root_certificate_is_checked_even_with_sslmode_require(database: Database) {
    for mode in ["verify-full", "verify-ca", "require"] {
        let error = Inbox::open(&with_tls(&database, mode, "TEST_POSTGRES_OTHER_CA"))
            .await
            .expect_err(mode);
        assert!(error.to_string().contains("certificate"), "{mode}: {error}");
    }
    Inbox::open(&with_tls(&database, "require", "TEST_POSTGRES_CA")).await.unwrap();
}

#[tokio::test]
async fn a_silent_server_times_out_and_no_password_is_logged() {
    let (log, silent) = (Log::capture(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = silent.local_addr().unwrap();
    let url = format!("postgres://shop:hunter2@{address}/shop?sslpassword=hunter2");
    let opened = tokio::time::timeout(15 * SECOND, Inbox::open(&url)).await;
    assert!(!log.text().contains("hunter2"), "{}", log.text());
    assert!(matches!(opened, Ok(Err(InboxError::TimedOut))), "{opened:?}");
}

/// What comes before the `?` then reads as a host and a port.
#[tokio::test]
async fn a_password_with_a_bare_question_mark_is_not_logged() {
    let (log, hangs_up) = (Log::capture(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = hangs_up.local_addr().unwrap();
    tokio::spawn(async move { while hangs_up.accept().await.is_ok() {} });
    for rest in ["hunter2", "hunter2=x", "hunter2&x"] {
        let url = format!("postgres://shop:x@{address}?{rest}@db/shop");
        let error = Inbox::open(&url).await.unwrap_err();
        assert!(!format!("{error} {}", log.text()).contains("hunter2"), "{}", log.text());
    }
    assert!(log.text().contains("percent-encode"), "{}", log.text());
}

async fn a_missing_right_is_named_at_the_start(db: Db) {
    let url = db.create_role("").await;
    db.grant("TABLES").await;
    let error = Inbox::open(&url).await.unwrap_err();
    assert!(matches!(error, InboxError::MissingRight { .. }), "{error}");
    assert!(error.to_string().contains("webhook_inbox_id_seq"), "{error}");

    db.grant("SEQUENCES").await;
    db.run("REVOKE ALL ON ALL ROUTINES IN SCHEMA public FROM PUBLIC").await;
    let error = Inbox::open(&url).await.unwrap_err();
    assert!(error.to_string().contains("EXECUTE ON ROUTINE public.webhook_inbox_"), "{error}");

    db.grant("ROUTINES").await;
    assert_eq!(deliver(&Inbox::open(&url).await.unwrap(), &charge_paid()).await, Stored::New);
}

async fn a_password_that_is_replaced_in_the_pool_is_used(db: Db) {
    let mut new = Url::parse(&variable("TEST_POSTGRES_PASSWORD_URL")).unwrap();
    new.set_path(db.name());
    let mut old = new.clone();
    old.set_password(Some("old")).unwrap();
    let (role, password) = (new.username(), new.password().unwrap());
    db.run(&format!(
        "ALTER ROLE {role} PASSWORD 'old';
        GRANT ALL ON ALL TABLES IN SCHEMA public TO {role};
        GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {role}"
    ))
    .await;
    let pool = PgPool::connect_lazy(old.as_str()).unwrap();
    let opened = Inbox::from_postgres(pool.clone()).await;
    db.run(&format!("ALTER ROLE {role} PASSWORD '{password}'")).await;
    let inbox = opened.unwrap();

    pool.set_connect_options(new.as_str().parse().unwrap());
    db.end_backends().await;
    assert_eq!(deliver(&inbox, &charge_paid()).await, Stored::New);
    tokio::spawn(recording(&inbox).run());
    db.until_each_took_effect_once(1).await;
}

async fn an_error_that_the_encoding_cannot_hold_stalls_nothing(_: Backend) {
    let db = Db::open(Database::postgres("ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0").await)
        .await;
    db.deliver(&charge_paid().set("id", "failing")).await;
    db.fill("shop", 50).await;
    let handler =
        async |job: Job| if job.key == "failing" { Err("no stock 📦".into()) } else { Ok(()) };
    tokio::spawn(db.worker().max_attempts(1).handle(handler).run());
    let states = [vec![State::Dead], vec![State::Done; 50]].concat();
    within(20 * SECOND, "every outcome is stored", db.until_states(&states)).await;
}

async fn it_acknowledges_durably_in_the_pools_schema_whatever_the_pool(database: Database) {
    database.run("CREATE SCHEMA shop").await;
    let pool = PgPoolOptions::new().max_connections(1).after_connect(|connection, _| {
        Box::pin(async move {
            sqlx::Executor::execute(connection, "SET search_path = shop").await.map(drop)
        })
    });
    let url = format!("{}&options=-csynchronous_commit%3Doff", database.url);
    let pool = pool.connect(&url).await.unwrap();
    let inbox = Inbox::from_postgres(pool.clone()).await.unwrap();
    note_at_commit(&database, "shop", "synchronous_commit").await;

    let _whole_pool = pool.acquire().await.unwrap();
    deliver(&inbox, &charge_paid()).await;
    Worker::new(&inbox).handle(async |_: Job| Ok(())).run_until_idle().await.unwrap();
    let rows =
        database.texts("SELECT setting || ' ' || state FROM shop.noted, shop.webhook_inbox").await;
    assert_eq!(rows, ["on done"]);
}

async fn it_acknowledges_at_its_own_isolation_whatever_the_default(database: Database) {
    let url = format!("{}&options=-cdefault_transaction_isolation%3Dserializable", database.url);
    let inbox = Inbox::open(&url).await.unwrap();
    note_at_commit(&database, "public", "transaction_isolation").await;
    deliver(&inbox, &charge_paid()).await;
    assert_eq!(database.texts("SELECT setting FROM noted").await, ["read committed"]);
}

/// Has the table `noted` keep the value that `setting` has as each new event is committed.
async fn note_at_commit(database: &Database, schema: &str, setting: &str) {
    let script = format!(
        "CREATE TABLE {schema}.noted (setting TEXT);
        CREATE FUNCTION {schema}.note() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN INSERT INTO {schema}.noted VALUES (current_setting('{setting}')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER note AFTER INSERT ON {schema}.webhook_inbox INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION {schema}.note()"
    );
    database.run(&script).await;
}

async fn a_handlers_error_has_no_line_of_the_servers_source(db: Db) {
    db.deliver(&charge_paid()).await;
    let handler = async |job: Job| {
        sqlx::query("SELECT FROM ordrs").execute(&mut *job.postgres().await?).await?;
        Ok(())
    };
    db.worker().max_attempts(1).handle(handler).run_until_idle().await.unwrap();
    let errors = db.texts("SELECT last_error FROM webhook_inbox").await;
    assert!(errors[0].ends_with("\"ordrs\" does not exist"), "{errors:?}");
}

async fn a_transaction_pooler_works_with_the_statement_cache_left_on(_: Backend) {
    let mut database = Database::create(Backend::PgbouncerTransaction).await;
    database.url = database.url.replace("&statement-cache-capacity=0", "");
    let db = Db::open(database).await;
    tokio::spawn(recording(&db.inbox).run());
    let work = async {
        for _ in 0..10 {
            let events: Vec<_> = (0..20).map(|_| charge_paid()).collect();
            futures_util::future::join_all(events.iter().map(|event| db.deliver(event))).await;
        }
        db.until_each_took_effect_once(200).await;
    };
    within(40 * SECOND, "every event is handled", work).await;
}
