//! Creates and migrates the tables.

use super::{InboxError, link::Link, query::Query, store::Dialect};

pub(super) async fn migrate(link: &mut Link) -> Result<(), InboxError> {
    let dialect = link.dialect();
    let mut transaction = link.begin_exclusive().await?;
    let mut found = 0;
    if !transaction.fetch(Query::new(dialect.find_version_table)).await?.is_empty() {
        let latest =
            Query::new("SELECT COALESCE(max(version), 0) AS version FROM webhook_inbox_version");
        found = transaction.fetch(latest).await?.first().map_or(Ok(0), |row| row.int("version"))?;
    }
    let known = dialect.migrations.len() as i64;
    if found > known {
        return Err(InboxError::NewerSchema { found, known });
    }
    if found < known {
        transaction.run_script(&script(dialect, found)).await?;
    }
    transaction.commit().await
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
