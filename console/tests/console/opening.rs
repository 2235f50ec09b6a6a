use webhook_core::inbox::Inbox;

use crate::{
    console::Console,
    scene::bad_night,
    support::{Database, Db, variable},
};

on_both!(a_database_without_an_inbox_is_left_alone, another_format_is_left_alone);

async fn a_database_without_an_inbox_is_left_alone(database: Database) {
    database.run("CREATE TABLE orders (id INT)").await;
    Console::on(&database)
        .run("status")
        .await
        .says(2, &["there is no inbox here", "none of its tables"]);
    assert!(database.try_run("SELECT 1 FROM webhook_inbox_version").await.is_err());
}

async fn another_format_is_left_alone(database: Database) {
    let dump = match database.is_sqlite() {
        true => include_str!("../../../webhook-core/tests/format_1/sqlite.sql"),
        false => include_str!("../../../webhook-core/tests/format_1/postgres.sql"),
    };
    database.run(dump).await;
    let console = Console::on(&database);
    console.run("status").await.says(2, &["at version 1", "upgrade the application"]);
    assert_eq!(database.count("webhook_inbox_version").await, 1);

    // Once the application has migrated it, its unparsable event is found by what its body says.
    let body =
        if database.is_sqlite() { "CAST(body AS TEXT)" } else { "convert_from(body, 'UTF8')" };
    let body = database
        .texts(&format!("SELECT {body} FROM webhook_inbox WHERE event_key = 'unparsable'"))
        .await;
    let body: serde_json::Value = body[0].parse().unwrap();
    Inbox::open(&database.url).await.unwrap().close().await.unwrap();
    let find = format!("find {}", body["data"]["reference"].as_str().unwrap());
    console.run(&find).await.says(0, &["STUCK", "cannot read `data.amount`"]);

    database.run("INSERT INTO webhook_inbox_version VALUES (99)").await;
    console.run("status").await.says(2, &["at version 99", "upgrade it"]);
}

#[tokio::test]
async fn a_wrong_url_is_explained_and_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [missing, other] = ["missing.db", "notes.txt"].map(|name| folder.path().join(name));
    std::fs::write(&other, "not a database ".repeat(100)).unwrap();
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    for (url, why) in [
        (String::new(), "DATABASE_URL is not set"),
        ("mysql://shop:hunter2@db/shop".into(), "must start with `sqlite:`"),
        ("sqlite::memory:".into(), "in-memory"),
        (format!("sqlite://{}?mode=rwc", missing.display()), "there is no file"),
        (format!("sqlite://{}", other.display()), "is not a SQLite database"),
        (format!("postgres://shop:hunter2@{}/shop", unheard.local_addr().unwrap()), "refused"),
    ] {
        let ran = Console(url).run("status --json").await;
        assert!(ran.says(2, &[why]).out.starts_with("{\n  \"error\""));
        assert!(!format!("{ran:?}").contains("hunter2"));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
#[ignore = "needs .ci/postgres.sh"]
async fn the_servers_refusal_ends_with_its_own_words() {
    let server = |name| url::Url::parse(&variable(name)).unwrap();
    let [mut no_database, mut wrong_password] =
        ["TEST_POSTGRES_URL", "TEST_POSTGRES_PASSWORD_URL"].map(server);
    no_database.set_path("typo");
    wrong_password.set_password(Some("hunter2")).unwrap();
    for (url, end) in [
        (no_database, "\"typo\" does not exist\n"),
        (wrong_password, "for user \"with_password\"\n"),
    ] {
        let ran = Console(url.into()).run("status").await;
        assert!(!ran.says(2, &["DATABASE_URL", end]).err.contains("hunter2"));
    }
}

#[tokio::test]
#[ignore = "needs .ci/postgres.sh"]
async fn a_schema_is_named_and_never_made() {
    let database = Database::postgres("").await;
    Inbox::options().schema("My Hooks").open(&database.url).await.unwrap().close().await.unwrap();
    let console = Console::on(&database);
    console.run("status").await.says(2, &["the schema public has none"]);
    console.run("status --schema typo").await.says(2, &["the schema typo has none"]);
    console.run("status --schema My_~_Hooks").await.says(0, &["All is well"]);
    assert_eq!(database.count("pg_namespace WHERE nspname = 'typo'").await, 0);
}

#[tokio::test]
#[ignore = "needs .ci/postgres.sh"]
async fn a_role_that_may_only_read_looks_and_reveals_nothing() {
    let db = Db::open(Database::postgres("").await).await;
    bad_night(&db).await;
    let console = Console(db.create_role("").await);
    db.run(&format!("GRANT SELECT ON ALL TABLES IN SCHEMA public TO {}", db.name())).await;
    console.run("find 1234").await.says(0, &["STUCK"]);
    console.run("replay 4").await.says(2, &["permission denied"]);
    assert_eq!(console.run("show 4 --reveal").await.says(2, &["permission denied"]).out, "");
}
