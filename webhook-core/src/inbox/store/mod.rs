//! Events at rest. Each operation has a name, takes and returns structs, and is one transaction.

mod activity;
mod audit;
#[cfg(feature = "__client")]
mod care;
mod claim;
mod driver;
#[cfg(feature = "__client")]
mod due_lookups;
mod failures;
mod findings;
mod idle;
mod insert;
mod layouts;
mod lookups;
mod notes;
mod operations;
#[cfg(feature = "postgres")]
mod postgres;
mod repair;
#[cfg(feature = "__client")]
mod round_notes;
mod schema;
mod search;
mod settle;
mod sources;
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stories;
mod transaction;
mod upkeep;
mod watches;

use std::{
    any::Any,
    borrow::Cow,
    collections::HashMap,
    sync::{Arc, RwLock},
    time::Duration,
};

#[cfg(feature = "__client")]
pub(crate) use self::{
    care::{Installation, Namesake},
    due_lookups::{DueLookup, Looked},
};
pub(super) use claim::{Candidate, Claim, Lane, Override, Plan};
pub(super) use driver::{HandlerTerms, HandlerTransaction, TransactionFailure};
pub(super) use findings::Finding;
use futures_util::future::{BoxFuture, join_all};
pub(super) use insert::NewEvent;
pub(super) use layouts::StoredLayout;
pub(crate) use lookups::Lookups;
pub(super) use operations::BATCH_ROWS;
#[cfg(feature = "__client")]
pub use round_notes::Note;
pub(super) use schema::Opening;
pub(super) use settle::{Counts, Finish, Mark, Next, Settlement};
pub(super) use stories::{Bodies, Hit};
use tokio::sync::Semaphore;
pub(super) use transaction::BRIEF;
pub(super) use upkeep::SweepCursor;
pub(super) use watches::{NewWatch, Rival, Watching};

use self::{
    driver::{Driver, Session},
    idle::Idle,
    sql::{Row, Value},
};
use super::InboxError;
use crate::{Summary, json::Paths};

/// How long a connection that is not needed stays open.
const IDLE_LIFE: Duration = Duration::from_secs(2);
/// One for a worker's polls, and one so that no delivery has to wait for a new connection.
const IDLE_SESSIONS: usize = 2;
/// The fewest slots that can be shared fairly: one each for a source's retries, its new events,
/// another source and another provider.
pub(super) const FAIR_SLOTS: usize = 4;
/// How many listings, replays and purges run at once.
const OPERATIONS_AT_ONCE: usize = 2;

pub(crate) struct Store {
    driver: Arc<dyn Driver>,
    sessions: Idle<Box<dyn Session>>,
    operations: Semaphore,
    known_layouts: RwLock<HashMap<String, Arc<Paths>>>,
}

/// The right to finish an event. The token is new each time that the event is claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lease {
    pub(super) id: i64,
    pub(super) token: i64,
}

/// A payment or withdrawal, whose events run one at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Resource {
    pub(super) provider: Arc<str>,
    pub(super) source: Arc<str>,
    pub(super) id: String,
}

impl Resource {
    fn values(&self) -> [Value<'_>; 3] {
        [self.id.as_str().into(), (*self.source).into(), (*self.provider).into()]
    }

    fn read(row: &dyn Row) -> sqlx::Result<Option<Self>> {
        let Some(id) = row.string("resource")? else { return Ok(None) };
        Ok(Some(Self {
            provider: row.text("provider")?.into(),
            source: row.text("source")?.into(),
            id,
        }))
    }
}

/// The columns by which an event is found and ordered.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Labels {
    pub(crate) event_type: Option<String>,
    pub(crate) resource: Option<String>,
    pub(super) reference: Option<String>,
}

impl Labels {
    fn read(row: &dyn Row) -> sqlx::Result<Self> {
        Ok(Self {
            event_type: row.string("event_type")?,
            resource: row.string("resource")?,
            reference: row.string("reference")?,
        })
    }
}

impl Store {
    async fn open(driver: impl Driver, opening: Opening) -> Result<Self, InboxError> {
        let store = Self {
            driver: Arc::new(driver),
            sessions: Idle::new(),
            operations: Semaphore::new(OPERATIONS_AT_ONCE),
            known_layouts: RwLock::default(),
        };
        store.prepare(opening).await?;
        store.read_layouts().await?;
        Ok(store)
    }

    pub(super) fn database_name(&self) -> &'static str {
        self.driver.dialect().name
    }

    /// Whether a handler's transaction keeps everything else from writing.
    pub(super) fn has_one_writer(&self) -> bool {
        self.driver.dialect().has_one_writer
    }

    pub(super) fn pool(&self) -> &dyn Any {
        self.driver.pool()
    }

    /// How many connections handlers may have at once.
    pub(super) fn handler_connections(&self) -> usize {
        self.driver.handler_connections()
    }

    pub(super) async fn begin_for_handler(
        &self,
        terms: HandlerTerms,
    ) -> Result<Box<dyn HandlerTransaction>, InboxError> {
        Arc::clone(&self.driver).begin_for_handler(terms).await
    }

    /// Text that the database can store and index. PostgreSQL refuses a NUL and a long index entry,
    /// and an authentic event must be stored whatever its ids hold, so such text becomes its digest.
    pub(crate) fn storable<'a>(&self, text: &'a str) -> Cow<'a, str> {
        const MAX_BYTES: usize = 512;
        let spelled = self.driver.spell(text);
        if spelled.len() > MAX_BYTES || text.contains('\0') {
            crate::identity::digest(text.as_bytes()).into()
        } else {
            spelled
        }
    }

    /// `text` in characters that the database's encoding has.
    pub(crate) fn spell<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.driver.spell(text)
    }

    pub(super) fn labels(&self, summary: &Summary<'_>) -> Labels {
        let label = |text: Option<&str>| {
            text.filter(|text| !text.is_empty()).map(|text| self.storable(text).into_owned())
        };
        Labels {
            event_type: label(Some(summary.event_type)),
            resource: label(summary.resource),
            reference: label(summary.reference),
        }
    }

    /// Gives back the connections that are not needed.
    pub(super) async fn close_idle(&self) {
        self.close_older_than(IDLE_LIFE, IDLE_SESSIONS).await;
    }

    pub(super) async fn close(&self) {
        self.operations.close();
        self.close_older_than(Duration::ZERO, 0).await;
        self.driver.close_pool().await;
    }

    /// What is left to do once the inbox is out of use. It works on any runtime.
    pub(super) fn wrap_up(&self) -> Option<BoxFuture<'static, Result<(), InboxError>>> {
        self.driver.wrap_up()
    }

    async fn close_older_than(&self, age: Duration, keep: usize) {
        join_all(self.sessions.expire(age, keep).into_iter().map(Session::close)).await;
        self.driver.close_idle(age).await;
    }
}
