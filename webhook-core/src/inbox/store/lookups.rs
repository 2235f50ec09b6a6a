//! One source's part of the tables.

use std::sync::Arc;

use super::{
    Store,
    driver::Purpose,
    sql::{Query, Rows},
};
use crate::inbox::{InboxError, state::Transition};

/// One source's part of the tables, at a time that may be ahead of the database's clock.
#[derive(Clone)]
pub(crate) struct Lookups {
    pub(in crate::inbox) store: Arc<Store>,
    pub(in crate::inbox) provider: Arc<str>,
    pub(in crate::inbox) source: Arc<str>,
    /// Milliseconds to add to the database's clock.
    pub(in crate::inbox) skew: i64,
}

impl Lookups {
    /// Dismisses an event that could not be read or trusted, since a lookup has told what it would have.
    pub(crate) async fn heal(&self, id: i64) -> Result<(), InboxError> {
        const HEAL: &str = "
            UPDATE {webhook_inbox} SET state = {to}, finished_at = {now}
            WHERE id = ? AND state IN {from} AND reason IN ('unparsable', 'leaked_secret')";
        self.write(Query::making(Transition::HEAL, HEAL).bind(id)).await.map(drop)
    }

    pub(super) fn scoped<'a>(&'a self, query: Query<'a>) -> Query<'a> {
        query.bind(&*self.source).bind(&*self.provider)
    }

    pub(super) async fn write(&self, query: Query<'_>) -> Result<Rows, InboxError> {
        self.store.operate(Purpose::Write, query).await
    }
}
