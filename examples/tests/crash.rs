//! Kills the `shop` example again and again under load, with duplicates and shuffled order.
//! Each change to a payment must enter its ledger once.

use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use novex::Inbox;
use sqlx::AssertSqlSafe;
use testkit::{Fixture, Profile, Signed, Target};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};

const PAYMENTS_PER_PROVIDER: usize = 200;
const KILLS: usize = 10;

/// Restarting PostgreSQL must not disturb the other test on it.
static POSTGRES: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

#[tokio::test(flavor = "multi_thread")]
async fn on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    survive_kills(
        &format!("sqlite://{}", directory.path().join("shop.db").display()),
        1,
        async || {},
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TEST_POSTGRES_URL"]
async fn with_two_instances_on_postgres() {
    let _alone = POSTGRES.lock().await;
    survive_kills(&fresh_postgres().await, 2, async || {}).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TEST_POSTGRES_URL, and in TEST_POSTGRES_RESTART a command that restarts it"]
async fn with_postgres_restarted_midway() {
    let _alone = POSTGRES.lock().await;
    let command = std::env::var("TEST_POSTGRES_RESTART").expect("TEST_POSTGRES_RESTART");
    let restart = async || {
        assert!(Command::new("sh").args(["-c", &command]).status().await.unwrap().success())
    };
    survive_kills(&fresh_postgres().await, 2, restart).await;
}

#[cfg(unix)]
#[tokio::test]
async fn it_stops_in_time_though_a_client_has_sent_half_its_headers() {
    use tokio::{io::AsyncWriteExt, net::TcpStream};

    let directory = tempfile::tempdir().unwrap();
    let database = format!("sqlite://{}", directory.path().join("shop.db").display());
    let mut shop = Instance::start(&database).await;
    let mut client = TcpStream::connect(shop.address.trim_start_matches("http://")).await.unwrap();
    client.write_all(b"POST /webhooks/novex HTTP/1.1\r\nHost: sh").await.unwrap();
    // Once this is answered, the connection before it has been accepted.
    let delivery = testkit::novex::charge_paid().signed(testkit::novex::SECRET);
    let answer = shop.targets["novex"].send(&delivery, Duration::from_secs(10)).await;
    assert_eq!(answer.status.unwrap(), 200);

    let terminate = format!("kill -TERM {}", shop.process.id().unwrap());
    assert!(Command::new("sh").args(["-c", &terminate]).status().await.unwrap().success());
    let ended = timeout(Duration::from_secs(20), shop.process.wait()).await.expect("it exits");
    assert!(ended.unwrap().success());
    assert!(!directory.path().join("shop.db-wal").exists(), "the inbox was closed");
}

#[tokio::test]
async fn an_earlier_ledger_is_kept_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    keep_an_earlier_ledger(&format!("sqlite://{}", directory.path().join("shop.db").display()))
        .await;
}

#[tokio::test]
#[ignore = "needs TEST_POSTGRES_URL"]
async fn an_earlier_ledger_is_kept_on_postgres() {
    let _alone = POSTGRES.lock().await;
    keep_an_earlier_ledger(&fresh_postgres().await).await;
}

async fn keep_an_earlier_ledger(database: &str) {
    let inbox = Inbox::open(database).await.unwrap();
    select(&inbox, "CREATE TABLE ledger (provider TEXT, resource_id TEXT, event_type TEXT)").await;
    select(&inbox, "INSERT INTO ledger VALUES ('novex', 'ch', 'charge.paid')").await;
    for _restart in 0..2 {
        Instance::start(database).await;
        assert_eq!(select(&inbox, "SELECT * FROM event_ledger").await.len(), 1);
        assert_eq!(select(&inbox, "SELECT provider, resource_id, change FROM ledger").await, []);
    }
}

async fn fresh_postgres() -> String {
    let (url, schema) = (
        std::env::var("TEST_POSTGRES_URL").expect("TEST_POSTGRES_URL"),
        format!("crash_{}", fastrand::u64(..)),
    );
    let pool = sqlx::PgPool::connect(&url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}"))).execute(&pool).await.unwrap();
    format!("{url}&options=-csearch_path%3D{schema}")
}

struct Event {
    provider: &'static str,
    sign: Box<dyn Fn() -> Signed + Send + Sync>,
}

fn payments<P: Profile>(story: &'static [&'static str]) -> impl Iterator<Item = Event> {
    let start = novex::Timestamp::now();
    (0..PAYMENTS_PER_PROVIDER).flat_map(move |payment| {
        (0..).zip(story).map(move |(step, &name)| {
            let resource = format!("payment_{payment}");
            let fixture = Fixture::<P>::named(name)
                .unwrap()
                .resource(&resource)
                .at(start + Duration::from_secs(step));
            Event { provider: P::NAME, sign: Box::new(move || fixture.signed(P::SECRET)) }
        })
    })
}

struct Instance {
    process: Child,
    address: String,
    targets: BTreeMap<&'static str, Target>,
}

impl Instance {
    async fn start(database: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shop-under-test"));
        command.env("DATABASE_URL", database).env("LISTEN_ADDR", "127.0.0.1:0");
        command.env("NEXIUZ_WEBHOOK_SECRET", testkit::nexiuz::SECRET);
        command.env("FLUXIS_WEBHOOK_SECRET", testkit::fluxis::SECRET);
        command.env("NOVEX_WEBHOOK_SECRET", testkit::novex::SECRET);
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .expect("the shop starts");
        let address = line.strip_prefix("listening on ").unwrap();
        let targets = ["nexiuz", "fluxis", "novex"]
            .map(|name| (name, Target::url(&format!("{address}/webhooks/{name}")).unwrap()));
        Self { process, address: address.into(), targets: targets.into() }
    }
}

async fn survive_kills(database: &str, instance_count: usize, midway: impl AsyncFn()) {
    let events: Vec<_> = payments::<nexiuz::Nexiuz>(&["pix.expired", "pix.settled"])
        .chain(payments::<fluxis::Fluxis>(&["processing", "underpaid", "completed"]))
        .chain(payments::<novex::Novex>(&["charge.processing", "charge.paid", "charge.refunded"]))
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut deliveries: Vec<_> =
        events.iter().flat_map(|event| vec![event; random.usize(1..=3)]).collect();
    random.shuffle(&mut deliveries);
    let instances =
        futures_util::future::join_all((0..instance_count).map(|_| Instance::start(database)))
            .await;
    let instances = Arc::new(Mutex::new(instances));

    // Like a provider, this sends a delivery until it gets 200, and never again after that.
    let acknowledged = AtomicUsize::new(0);
    let deliver = async |(turn, event): (usize, &Event)| {
        for attempt in turn.. {
            let target =
                instances.lock().unwrap()[attempt % instance_count].targets[event.provider].clone();
            if target
                .send(&(event.sign)(), Duration::from_secs(10))
                .await
                .status
                .is_some_and(|status| status == 200)
            {
                break;
            }
            sleep(Duration::from_millis(20)).await;
        }
        acknowledged.fetch_add(1, Ordering::Relaxed);
    };
    let load =
        stream::iter(deliveries.iter().copied().enumerate()).for_each_concurrent(16, deliver);
    let kills = async {
        for kill in 1..=KILLS {
            while acknowledged.load(Ordering::Relaxed) < deliveries.len() * kill / (KILLS + 1) {
                sleep(Duration::from_millis(1)).await;
            }
            instances.lock().unwrap()[kill % instance_count].process.start_kill().unwrap();
            if kill == KILLS / 2 {
                midway().await;
            }
            let fresh = Instance::start(database).await;
            instances.lock().unwrap()[kill % instance_count] = fresh;
        }
    };
    timeout(Duration::from_secs(180), async { tokio::join!(load, kills) })
        .await
        .expect("every delivery is acknowledged");

    let inbox = Inbox::open(database).await.unwrap();
    let drained = async {
        while inbox.stats().await.unwrap().iter().any(|source| source.waiting + source.running > 0)
        {
            sleep(Duration::from_millis(200)).await;
        }
    };
    timeout(Duration::from_secs(120), drained).await.expect("the inbox drains");
    check_books(&inbox, events.len()).await;
}

async fn select(inbox: &Inbox, sql: &'static str) -> Vec<(String, String, String)> {
    match inbox.sqlite_pool() {
        Some(pool) => sqlx::query_as(sql).fetch_all(pool).await.unwrap(),
        None => sqlx::query_as(sql).fetch_all(inbox.postgres_pool().unwrap()).await.unwrap(),
    }
}

async fn check_books(inbox: &Inbox, events: usize) {
    let stats = inbox.stats().await.unwrap();
    let finished: u64 = stats.iter().map(|source| source.done + source.superseded).sum();
    assert_eq!(finished, events as u64, "{stats:?}");

    let ledger =
        select(inbox, "SELECT provider, resource_id, change FROM ledger ORDER BY id").await;
    let mut payments = BTreeMap::<_, Vec<_>>::new();
    for (provider, resource, change) in &ledger {
        payments.entry((provider.as_str(), resource)).or_default().push(change.as_str());
    }
    assert_eq!(payments.len(), 3 * PAYMENTS_PER_PROVIDER);
    // Which of its two a payment has depends on the shuffle.
    let mut endings: Vec<_> =
        payments.iter().map(|((provider, _), changes)| (*provider, changes.join(" "))).collect();
    endings.sort();
    endings.dedup();
    let expected = [
        ("fluxis", "paid"),
        ("fluxis", "underpaid paid"),
        ("nexiuz", "cancelled paid"),
        ("nexiuz", "paid"),
        ("novex", "cancelled"),
        ("novex", "paid reversed"),
    ];
    assert_eq!(endings, expected.map(|(provider, changes)| (provider, changes.to_owned())));

    let shipped =
        select(inbox, "SELECT provider, resource_id, state FROM orders WHERE shipped").await;
    assert_eq!(shipped.len(), 2 * PAYMENTS_PER_PROVIDER);
    assert!(shipped.iter().all(|(provider, ..)| provider != "novex"));
}
