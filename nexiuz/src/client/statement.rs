//! Giving each new or changed row of the statement to a handler.

use std::{any::Any, time::Duration};

use webhook_core::provider::{
    AnyEvent, Feed, Job, Provider, Reader, Recovery, Round, SourceError, Summary, json,
};

use super::{Client, Transaction};
use crate::{Listing, Nexiuz, RawJson, Status, async_trait, event::ParseError};

/// How long a row that has not settled keeps the checkpoint from passing it.
const MAY_CHANGE_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// A row of the statement, as a handler gets it: `worker.handle(async |job: StatementJob| …)`.
///
/// Nothing that Nexiuz publishes links a row to a Pix, so it counts as a payment only if you
/// report it, with `Inbox::report_in`.
pub type StatementJob = Job<StatementRows>;

/// An account's statement, to be caught up on. It is read from a checkpoint kept in the inbox.
///
/// The rows that its first complete reading finds reach no handler until they change, since their
/// orders may have been fulfilled before there was an inbox.
#[derive(Clone, Debug)]
pub struct StatementRows {
    client: Client,
    has_history: bool,
}

impl StatementRows {
    /// Has the rows of the first reading handled too: the whole of the account's history.
    #[must_use]
    pub fn with_history(self) -> Self {
        Self { has_history: true, ..self }
    }
}

/// A row that is new, or whose code, amount, direction or status has changed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StatementRow {
    /// Its documented fields.
    pub transaction: Transaction,
    /// All of it.
    pub json: RawJson,
}

impl Client {
    /// The statement of this client's account, for `CatchUp::with` or `WebhooksBuilder::catching_up`.
    /// Its rows wait in the inbox for a handler of [`StatementJob`].
    pub fn statement_rows(&self) -> StatementRows {
        StatementRows { client: self.clone(), has_history: false }
    }
}

impl StatementRow {
    fn parse(text: &str) -> Result<Self, ParseError> {
        Ok(Self { transaction: json::parse_object(text)?, json: json::parse(text)? })
    }

    fn key(&self) -> String {
        let Transaction { id, code, amount, direction, status, .. } = &self.transaction;
        serde_json::json!([
            id,
            status,
            direction,
            amount.map(|it| it.normalize().to_string()),
            code
        ])
        .to_string()
    }
}

impl AnyEvent for StatementRow {
    fn summary(&self) -> Summary<'_> {
        let Transaction { id, code, amount, status, .. } = &self.transaction;
        Summary {
            event_type: status.as_ref().map_or("row", Status::as_str),
            resource: Some(id.as_str()),
            reference: code.as_deref(),
            amount: *amount,
            ..Summary::default()
        }
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

impl Feed for StatementRows {
    type Event = StatementRow;

    const READER: Reader = Reader::new(
        "nexiuz-statement",
        |body| Some(StatementRow::parse(str::from_utf8(body).ok()?).ok()?.key()),
        |text| Ok(Box::new(StatementRow::parse(text)?)),
    );
}

#[async_trait]
impl Recovery for StatementRows {
    fn reader(&self) -> Reader {
        Self::READER
    }

    fn default_source(&self) -> &'static str {
        Nexiuz::NAME
    }

    async fn survey(&self, round: &mut Round) -> Result<(), SourceError> {
        let has_been_read = round.note("statement read").await?.is_some();
        let is_history = !has_been_read && !self.has_history;
        let mut saved = round.note("checkpoint").await?.map(|note| note.text.into());
        let mut rows: Listing<RawJson> =
            Listing::new(&self.client, saved.clone(), async |client, after| {
                client.statement_page_of(after).await
            });
        let mut has_open_row = false;
        while let Some(row) = rows.try_next().await? {
            if !has_open_row
                && let Some(checkpoint) = rows.checkpoint().filter(|it| saved.as_ref() != Some(it))
            {
                round.set_note("checkpoint", checkpoint.as_str()).await?;
                saved = Some(checkpoint.clone());
            }
            has_open_row |= take_row(round, &row, is_history).await?;
        }
        if !has_been_read {
            round.set_note("statement read", "").await?;
        }
        Ok(())
    }
}

/// Stores a row, unless it is history, and tells whether it may still change.
async fn take_row(round: &mut Round, row: &RawJson, is_history: bool) -> Result<bool, SourceError> {
    let Ok(parsed) = StatementRow::parse(row.as_str()) else {
        // It is kept as dead, for a person to judge.
        round.store(row.as_str()).await?;
        return Ok(false);
    };
    let is_open = !matches!(parsed.transaction.status, Some(Status::Settled | Status::Expired));
    let (key, passed_over) = (parsed.key(), format!("history {}", parsed.key()));
    let age = match round.note(&passed_over).await? {
        Some(note) => Some(note.age),
        None if is_history => round.set_note(&passed_over, "").await.map(|()| None)?,
        None => {
            round.store(row.as_str()).await?;
            if is_open { round.age_of(&key).await? } else { None }
        }
    };
    Ok(is_open && age.is_none_or(|age| age < MAY_CHANGE_FOR))
}
