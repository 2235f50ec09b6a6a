//! Creates and migrates the tables.

use std::time::Duration;

use super::{
    Store,
    driver::{Dialect, Purpose},
    sql::Query,
    transaction::Transaction,
};
use crate::inbox::{InboxError, error::Cause};

const LOOKING: Duration = Duration::from_secs(10);
const MIGRATING: Duration = Duration::from_secs(60 * 60);
/// How often a migration steps back for a transaction that holds the table.
const MIGRATION_TRIES: u32 = 30;

/// What opening may do to the database.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::inbox) enum Opening {
    /// Create it and its tables, or bring those up to date.
    #[default]
    Migrating,
    /// Nothing.
    Existing,
}

impl Store {
    /// Tables that are up to date are only read, so that a start waits for no other instance.
    pub(super) async fn prepare(&self, opening: Opening) -> Result<(), InboxError> {
        let mut transaction = self.begin(Purpose::Read, LOOKING).await?;
        let version = self.version(&mut transaction).await?;
        transaction.commit().await?;
        if opening == Opening::Existing {
            return self.accept_as_it_is(version);
        }
        if version < self.latest_version() {
            self.migrate_when_free().await?;
        }
        let mut transaction = self.begin(Purpose::Read, LOOKING).await?;
        self.driver.check_rights(transaction.session()?).await?;
        transaction.commit().await
    }

    fn accept_as_it_is(&self, found: i64) -> Result<(), InboxError> {
        let known = self.latest_version();
        match (found, self.driver.dialect().schema.strip_suffix('.')) {
            (0, Some(schema)) => {
                Err(InboxError::NoInbox(format!("the schema {schema} has none of its tables")))
            }
            (0, None) => Err(InboxError::NoInbox("the database has none of its tables".into())),
            _ if found < known => Err(InboxError::OlderSchema { found, known }),
            _ => Ok(()),
        }
    }

    async fn migrate_when_free(&self) -> Result<(), InboxError> {
        for _ in 1..MIGRATION_TRIES {
            match self.migrate().await {
                Err(error) if error.cause() == Cause::Contention => {
                    tracing::warn!(%error, "the inbox's migration waits for another transaction");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                result => return result,
            }
        }
        self.migrate().await
    }

    async fn migrate(&self) -> Result<(), InboxError> {
        let mut transaction = self.begin(Purpose::Migrate, MIGRATING).await?;
        let version = self.version(&mut transaction).await?;
        if version < self.latest_version() {
            transaction.run_script(&script(self.driver.dialect(), version)).await?;
        }
        transaction.commit().await
    }

    /// 0 if there are no tables yet.
    async fn version(&self, transaction: &mut Transaction<'_>) -> Result<i64, InboxError> {
        let dialect = self.driver.dialect();
        let find = Query::new(dialect.find_version_table).bind(&*dialect.schema);
        if transaction.fetch(find).await?.is_empty() {
            return Ok(0);
        }
        self.known_version(transaction).await
    }

    /// Fails if a later release has migrated the tables.
    pub(super) async fn known_version(
        &self,
        transaction: &mut Transaction<'_>,
    ) -> Result<i64, InboxError> {
        const VERSION: &str =
            "SELECT COALESCE(max(version), 0) AS version FROM {webhook_inbox_version}";
        let rows = transaction.fetch(Query::new(VERSION)).await?;
        let found = rows.first().map_or(Ok(0), |row| row.int("version"))?;
        let known = self.latest_version();
        if found > known { Err(InboxError::NewerSchema { found, known }) } else { Ok(found) }
    }

    fn latest_version(&self) -> i64 {
        self.driver.dialect().migrations.len() as i64
    }
}

/// The SQL that brings tables at version `from` up to date.
pub(super) fn script(dialect: &Dialect, from: i64) -> String {
    let steps = (1..).zip(dialect.migrations).filter(|(version, _)| *version > from);
    steps
        .map(|(version, sql)| {
            format!("{sql}\nINSERT INTO webhook_inbox_version (version) VALUES ({version});\n")
        })
        .collect()
}
