//! Kills the `shop` example again and again under load, with duplicates and shuffled order.
//! Every acknowledged event must have exactly one effect, or be a status recorded as superseded.

use std::{
    collections::{BTreeMap, HashSet},
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use sqlx::AssertSqlSafe;
use testkit::{Fixture, Profile, Signed, Target};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};
use webhook_core::inbox::{Filter, Inbox, State};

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
    resource: String,
    name: &'static str,
    moves_money: bool,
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
            let moves_money = P::summarize(&fixture.event()).stage.unwrap().moves_money();
            Event {
                provider: P::NAME,
                resource,
                name,
                moves_money,
                sign: Box::new(move || fixture.signed(P::SECRET)),
            }
        })
    })
}

struct Instance {
    process: Child,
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
        Self { process, targets: targets.into() }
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
    check_books(&inbox, &events).await;
}

async fn check_books(inbox: &Inbox, events: &[Event]) {
    let select = async |sql: &'static str| -> Vec<(String, String, String)> {
        match inbox.sqlite_pool() {
            Some(pool) => sqlx::query_as(sql).fetch_all(pool).await.unwrap(),
            None => sqlx::query_as(sql).fetch_all(inbox.postgres_pool().unwrap()).await.unwrap(),
        }
    };
    let ledger = select("SELECT provider, resource_id, event_type FROM ledger").await;
    let effects: HashSet<_> = ledger.iter().cloned().collect();
    assert_eq!(effects.len(), ledger.len(), "an event took effect twice");

    let superseded =
        inbox.list(Filter::default().state(State::Superseded).limit(u32::MAX)).await.unwrap();
    let superseded: HashSet<_> = superseded
        .into_iter()
        .map(|it| (it.provider, it.resource.unwrap(), it.event_type.unwrap()))
        .collect();
    assert!(!superseded.is_empty(), "the shuffle made no event late");
    for event in events {
        let key = (event.provider.into(), event.resource.clone(), event.name.into());
        let is_accounted_for =
            effects.contains(&key) != (superseded.contains(&key) && !event.moves_money);
        assert!(is_accounted_for, "{key:?} must have one effect or be a superseded status");
    }
    assert_eq!(effects.len() + superseded.len(), events.len());

    let orders = select("SELECT provider, resource_id, state FROM orders").await;
    assert_eq!(orders.len(), 3 * PAYMENTS_PER_PROVIDER);
    for (provider, resource, state) in orders {
        let last_stages = [("nexiuz", "settled"), ("fluxis", "completed"), ("novex", "refunded")];
        assert!(
            last_stages.contains(&(&provider, &state)),
            "{provider} {resource} ended as {state}"
        );
    }
}
