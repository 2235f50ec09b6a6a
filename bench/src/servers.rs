//! The servers that are measured, each in a process of its own.

use std::{collections::HashMap, process::Stdio, sync::Arc};

use anyhow::{Context, Result, bail};
use axum::{
    Router,
    body::Bytes,
    extract::{Path, Query},
    http::{HeaderMap, StatusCode},
    routing::{get, post, post_service},
};
use testkit::nexiuz::SECRET;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{database::durable_sqlite, sources};

pub const PATH: &str = "/webhooks/nexiuz";

pub struct Server {
    pub address: String,
    process: Child,
}

impl Server {
    pub async fn start(name: &str, database: &str) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["child", name])
            .env("DATABASE_URL", database)
            .env("LISTEN_ADDR", "127.0.0.1:0");
        let mut process = command
            .env("NEXIUZ_WEBHOOK_SECRET", SECRET)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next_line()
            .await?
            .context("the server did not start")?;
        Ok(Self { address: line.trim_start_matches("listening on http://").into(), process })
    }

    pub fn pid(&self) -> u32 {
        self.process.id().expect("nothing has waited for it")
    }
}

#[tokio::main]
pub async fn serve(name: &str) -> Result<()> {
    let database = std::env::var("DATABASE_URL")?;
    let app = match name {
        "receiver" => {
            let receiver = nexiuz::Receiver::new(
                nexiuz::Verifier::new(SECRET)?,
                &nexiuz::Inbox::open(&database).await?,
            );
            Router::new().route(PATH, post_service(receiver))
        }
        "webhooks" => {
            // Receiving calls no provider.
            let webhooks = sources::open(&database, "https://provider.invalid").await?;
            Router::new().nest_service(sources::MOUNT, webhooks.service())
        }
        "baseline" if database.starts_with("sqlite") => {
            baseline(sqlx::SqlitePool::connect_with(durable_sqlite(&database)?).await?, "BLOB")
                .await?
        }
        "baseline" => baseline(sqlx::PgPool::connect(&database).await?, "BYTEA").await?,
        "empty" => Router::new().route(PATH, post(async |_: Bytes| ())),
        "api" => api(),
        _ => bail!("there is no server {name:?}"),
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

/// Verifies with `standardwebhooks`, and does one INSERT for each request, on sqlx's default pool.
async fn baseline<D: sqlx::Database>(pool: sqlx::Pool<D>, bytes_type: &str) -> Result<Router>
where
    for<'c> &'c mut D::Connection: sqlx::Executor<'c, Database = D>,
    for<'q> &'q str: sqlx::Encode<'q, D> + sqlx::Type<D>,
    for<'q> &'q [u8]: sqlx::Encode<'q, D> + sqlx::Type<D>,
    D::Arguments: sqlx::IntoArguments<D>,
{
    let create = format!("CREATE TABLE events (id TEXT PRIMARY KEY, body {bytes_type} NOT NULL)");
    sqlx::raw_sql(sqlx::AssertSqlSafe(create)).execute(&pool).await?;
    let verifier = Arc::new(standardwebhooks::Webhook::new(SECRET)?);
    let handler = async move |headers: HeaderMap, body: Bytes| {
        if verifier.verify(&body, &headers).is_err() {
            return StatusCode::UNAUTHORIZED;
        }
        let insert = sqlx::query("INSERT INTO events VALUES ($1, $2) ON CONFLICT DO NOTHING");
        let insert =
            insert.bind(headers["webhook-id"].to_str().unwrap_or_default()).bind(&body[..]);
        insert.execute(&pool).await.map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::OK)
    };
    Ok(Router::new().route(PATH, post(handler)))
}

/// Canned answers. An account's id is the number of rows in its statement.
fn api() -> Router {
    let list = |count: usize, entry: &str| vec![entry; count].join(",");
    let novex_endpoint = r#"{"object":"webhook_endpoint","id":"whe_12","url":"https://shop.example/webhooks","events":"all","active":true,"consecutive_failures":0,"last_status_code":200,"created_at":"2026-08-07T14:32:10-03:00"}"#;
    let novex_endpoints =
        format!(r#"{{"object":"list","data":[{}],"has_more":false}}"#, list(2, novex_endpoint));
    let transaction = r#"{"id":"aa5d6c80-0b0b-4a2a-bbc8-14a41e6245bf","type":"payment_in","status":"completed","currency":"USDC","network":"polygon","gross_amount":25.5,"net_amount":"24.75","created_at":"2026-08-07T17:35:02Z"}"#;
    let transactions = format!(
        r#"{{"status":"success","data":{{"data":[{}],"page":1,"page_size":20,"total":20,"total_pages":1}}}}"#,
        list(20, transaction)
    );
    let rows = list(
        50,
        r#"{"id":"txn_9f2a71c4e8b35d06a147","code":"pix_9f2a71c4e8b35d06a147","amount":129.90,"direction":"CREDIT","status":"SETTLED"}"#,
    );
    let statement = async move |Path(total): Path<usize>,
                                Query(query): Query<HashMap<String, usize>>| {
        let end = query.get("after").unwrap_or(&0) + 50;
        let after = if end < total { format!("\"{end}\"") } else { "null".into() };
        format!(r#"{{"data":[{rows}],"paging":{{"after":{after}}}}}"#)
    };
    Router::new()
        .route("/webhooks", get(novex_endpoints))
        .route("/auth/token", post(r#"{"status":"success","data":{"token":"token","expired_at":"2999-01-01T00:00:00Z"}}"#))
        .route("/transactions", get(transactions))
        .route("/api/public/v1/accounts/{total}/transactions", get(statement))
}

/// Serves a stand-in for a provider in this process, and gives its URL.
pub async fn stand_in(provider: Router) -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, provider).into_future());
    Ok(url)
}
