//! Reading stored bodies, with the provider's types erased.

use std::{any::Any, fmt::Debug};

use rust_decimal::Decimal;

use super::{Inbox, InboxError, Origin, report, store::Labels};
use crate::{
    Provider, Stage, Summary,
    json::{Layout, ParseError, Particulars, Paths},
};

/// A kind of event that the inbox stores, and that a [`Job`](super::Job) carries. Every provider
/// is one, and so is anything else that a provider's crate fetches for a handler.
pub trait Feed: 'static {
    /// What a job's `event` is.
    type Event: Debug + Send + Sync + 'static;
    /// How to read one.
    const READER: Reader;
}

impl<P: Provider> Feed for P {
    type Event = P::Event;
    const READER: Reader = Reader {
        name: P::NAME,
        stages: P::STAGES,
        layout: P::LAYOUT,
        key: |body| P::event_key(None, body),
        parse: |json| Ok(Box::new(EventOf::<P>(P::parse(json)?))),
    };
}

/// How to read one [`Feed`]'s bodies.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub(crate) name: &'static str,
    stages: &'static [Stage],
    pub(crate) layout: Layout,
    pub(crate) key: fn(&[u8]) -> Option<String>,
    parse: fn(&str) -> Result<Box<dyn AnyEvent>, ParseError>,
}

// Each provider's crate submits its reader, so that one payment handler can serve all that are
// in the program without naming them.
inventory::collect!(Reader);

/// A parsed event of any feed.
pub trait AnyEvent: Send + Sync {
    /// What code that knows no provider needs to know about it.
    fn summary(&self) -> Summary<'_>;
    /// The feed's `Event`.
    fn into_any(self: Box<Self>) -> Box<dyn Any>;
}

struct EventOf<P: Provider>(P::Event);

impl<P: Provider> AnyEvent for EventOf<P> {
    fn summary(&self) -> Summary<'_> {
        P::summarize(&self.0)
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        Box::new(self.0)
    }
}

impl Reader {
    /// For a feed that is not a provider's webhooks. `key` gives what tells a body from others.
    pub const fn new(
        name: &'static str,
        key: fn(&[u8]) -> Option<String>,
        parse: fn(&str) -> Result<Box<dyn AnyEvent>, ParseError>,
    ) -> Self {
        Self { name, stages: &[], layout: Layout::of(name), key, parse }
    }

    /// The providers whose crates are in this program.
    pub(crate) fn linked() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>.into_iter()
    }

    /// The stage that was stored with this name and rank.
    pub(crate) fn stage(&self, name: &str, rank: i64) -> Option<Stage> {
        self.stages.iter().chain(&report::STAGES).find_map(|stage| stage.as_stored(name, rank))
    }
}

/// What a body says.
pub(crate) struct Reading {
    /// `None` for a payment that the application reported.
    pub(super) event: Option<Box<dyn AnyEvent>>,
    pub(crate) labels: Labels,
    pub(crate) stage: Option<Stage>,
    /// The payment's id and reference in full, which their labels may not be.
    pub(super) id: Option<String>,
    pub(super) reference: Option<String>,
    pub(super) amount: Option<Decimal>,
    pub(super) is_test: bool,
}

impl Inbox {
    /// Says where a provider's events keep a payment's id, reference and amount, for one that
    /// does not publish that: `inbox.set_layout(nexiuz::layout().id("data.object.txid"))`.
    ///
    /// It is stored, and holds for every process. If it is new, a worker reads the stored events
    /// again by it before it handles more, so that payments are still known under their new ids.
    ///
    /// Another path for the id is refused once the application knows a payment by the old one.
    pub async fn set_layout(&self, layout: Layout) -> Result<(), InboxError> {
        let store = &self.0.store;
        store.read_layouts().await?;
        if layout.moves_id(store.known_layout(layout.provider).as_deref())
            && store.has_ids_in_use(layout.provider).await?
        {
            return Err(InboxError::Unsupported(
                "the layout moves the id, and payments were fulfilled, watched or reported by the old one: \
                keep its path, or call `force_layout` if those ids were wrong",
            ));
        }
        self.force_layout(layout).await
    }

    /// As [`set_layout`](Self::set_layout), for when the old ids were wrong. Watches, reports and
    /// idempotency keys do not follow a payment to its new id, so **it may be fulfilled again**.
    pub async fn force_layout(&self, layout: Layout) -> Result<(), InboxError> {
        self.0.store.set_layout(layout.provider, &layout.paths()).await
    }

    /// What can be read of `body` by the user's layout, or else by the provider's.
    pub(crate) fn particulars(&self, reader: &Reader, body: &[u8]) -> Particulars {
        reader.layout.read_by(self.0.store.known_layout(reader.name).as_deref(), body)
    }

    pub(crate) fn read(
        &self,
        reader: &Reader,
        origin: Origin,
        body: &[u8],
    ) -> Result<Reading, ParseError> {
        self.read_by(self.0.store.known_layout(reader.name).as_deref(), reader, origin, body)
    }

    pub(super) fn read_by(
        &self,
        layout: Option<&Paths>,
        reader: &Reader,
        origin: Origin,
        body: &[u8],
    ) -> Result<Reading, ParseError> {
        let json = str::from_utf8(body).map_err(|_| ParseError::NotUtf8)?;
        if origin == Origin::Reported {
            return Ok(self.reading(&report::parse(json)?.summary()));
        }
        let event = (reader.parse)(json)?;
        let summary = event.summary();
        let reading = if layout.is_none() {
            self.reading(&summary)
        } else {
            let found = reader.layout.read_by(layout, body);
            let (resource, reference) = (found.id.as_deref(), found.reference.as_deref());
            self.reading(&Summary { resource, reference, amount: found.amount, ..summary })
        };
        Ok(Reading { event: Some(event), ..reading })
    }

    /// The labels that a fetched body has, or would be stored under.
    #[cfg(feature = "__client")]
    pub(crate) fn labels_of(&self, reader: &Reader, body: &[u8]) -> Labels {
        self.read(reader, Origin::Polled, body)
            .map_or_else(|_| self.salvage(reader, body), |reading| reading.labels)
    }

    /// The labels of a body that does not parse, as far as they can be read.
    pub(super) fn salvage(&self, reader: &Reader, body: &[u8]) -> Labels {
        let found = self.particulars(reader, body);
        self.0.store.labels(&Summary {
            event_type: found.event_type.as_deref().unwrap_or_default(),
            resource: found.id.as_deref(),
            reference: found.reference.as_deref(),
            ..Summary::default()
        })
    }

    fn reading(&self, summary: &Summary<'_>) -> Reading {
        let owned = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(String::from);
        Reading {
            event: None,
            labels: self.0.store.labels(summary),
            stage: summary.stage,
            id: owned(summary.resource),
            reference: owned(summary.reference),
            amount: summary.amount,
            is_test: summary.is_test,
        }
    }
}
