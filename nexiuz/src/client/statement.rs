//! Giving each new or changed row of the statement to a handler.

use std::{any::Any, time::Duration};

use webhook_core::provider::{
    AnyEvent, Feed, Job, Provider, Reader, Recovery, Round, SourceError, Stored, Summary, json,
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
#[derive(Clone, Debug)]
pub struct StatementRows(Client);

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
        StatementRows(self.clone())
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
        let mut saved = round.note("checkpoint").await?.map(|note| note.text.into());
        let mut rows: Listing<RawJson> =
            Listing::new(&self.0, saved.clone(), async |client, after| {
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
            let stored = round.store(row.as_str()).await?;
            has_open_row = has_open_row || may_change(round, &row, stored).await?;
        }
        Ok(())
    }
}

async fn may_change(round: &Round, row: &RawJson, stored: Stored) -> Result<bool, SourceError> {
    let Ok(row) = StatementRow::parse(row.as_str()) else { return Ok(false) };
    if matches!(row.transaction.status, Some(Status::Settled | Status::Expired)) {
        return Ok(false);
    }
    Ok(stored != Stored::Duplicate
        || round.age_of(&row.key()).await?.is_none_or(|age| age < MAY_CHANGE_FOR))
}
