//! Payments that the application learns of by itself.

use std::marker::PhantomData;

use rust_decimal::Decimal;
use serde::Deserialize;

use super::{Arrival, Feed, Inbox, InboxError, Origin, SqlConnection, Stored};
use crate::{
    Provider, Stage, Summary,
    json::{self, ParseError, field},
    payment::Fact,
};

pub(crate) const REPORTED_PAID: &str = "reported_paid";

/// Stored by name, so these never change.
pub(super) static STAGES: [Stage; 5] = [
    Stage::movement(REPORTED_PAID, 0).saying(Fact::Paid),
    Stage::status("reported_underpaid", 0).saying(Fact::Underpaid),
    Stage::status("reported_ended", 0).saying(Fact::Ended),
    Stage::status("reported_disputed", 0).saying(Fact::Disputed),
    Stage::movement("reported_reversed", 0).saying(Fact::Reversed),
];

/// What you found out about a payment, from a statement or a lookup of your own. It goes through
/// the same rules as a webhook, to the payment handler alone.
#[derive(Debug)]
#[must_use]
pub struct Report<P> {
    id: String,
    fact: Fact,
    source: Option<String>,
    reference: Option<String>,
    amount: Option<Decimal>,
    provider: PhantomData<fn() -> P>,
}

impl<P: Provider> Report<P> {
    /// Says `fact` of the payment whose webhooks have this `id`.
    pub fn new(id: impl AsRef<str>, fact: Fact) -> Self {
        let id = id.as_ref().into();
        Self { id, fact, source: None, reference: None, amount: None, provider: PhantomData }
    }

    /// Sets the source that the payment belongs to. The default is the provider's name.
    pub fn source(self, source: &str) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// Sets your own reference, such as an order number.
    pub fn reference(self, reference: impl Into<String>) -> Self {
        Self { reference: Some(reference.into()), ..self }
    }

    /// Sets how much came, which is compared with what a watch says is due.
    pub fn amount(self, amount: P::Amount) -> Self {
        Self { amount: Some(amount.into()), ..self }
    }

    fn into_arrival(self, inbox: &Inbox) -> Result<Arrival, InboxError> {
        if self.id.is_empty() {
            return Err(InboxError::Unsupported("a reported payment needs its id"));
        }
        let stage =
            STAGES.iter().find(|stage| stage.fact() == Some(self.fact)).map(|stage| stage.name());
        let amount = self.amount.map(|amount| amount.normalize().to_string());
        let key =
            [stage.unwrap_or_default(), amount.as_deref().unwrap_or_default(), &self.id].join(":");
        let body = serde_json::json!({ "amount": amount, "id": self.id, "reference": self.reference, "type": stage });
        let source = inbox.source_name(self.source.as_deref().unwrap_or(P::NAME));
        Ok(Arrival::found(
            inbox,
            &P::READER,
            &source,
            &key,
            Origin::Reported,
            body.to_string().as_bytes(),
        ))
    }
}

impl Inbox {
    /// Stores what you found out about a payment. Reporting it again is harmless.
    pub async fn report<P: Provider>(&self, report: Report<P>) -> Result<Stored, InboxError> {
        self.commit(report.into_arrival(self)?).await
    }

    /// As [`report`](Self::report), in a transaction of yours or a job's: `&mut *transaction`.
    pub async fn report_in<P: Provider>(
        &self,
        transaction: &mut impl SqlConnection,
        report: Report<P>,
    ) -> Result<Stored, InboxError> {
        let arrival = report.into_arrival(self)?;
        Ok(arrival.stored(self.0.store.insert_in(transaction, &arrival.event).await?))
    }
}

#[derive(Deserialize)]
pub(super) struct Reported {
    id: String,
    #[serde(rename = "type")]
    stage: String,
    reference: Option<String>,
    #[serde(deserialize_with = "field::amount")]
    amount: Option<Decimal>,
}

pub(super) fn parse(json: &str) -> Result<Reported, ParseError> {
    json::parse_object(json)
}

impl Reported {
    pub(super) fn summary(&self) -> Summary<'_> {
        Summary {
            event_type: &self.stage,
            resource: Some(&self.id),
            reference: self.reference.as_deref(),
            amount: self.amount,
            stage: STAGES.iter().copied().find(|stage| stage.name() == self.stage),
            is_test: false,
        }
    }
}
