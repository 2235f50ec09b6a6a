//! What handling an event leaves behind, the same on every side.

use anyhow::{Result, ensure};

use crate::database::Connection;

/// Takes the event's id.
pub const WRITE: &str = "INSERT INTO effects VALUES ($1)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Row,
    None,
}

/// Nothing is unique in it, so that a repeat shows.
pub async fn create_table(url: &str) -> Result<()> {
    Connection::open(url).await?.execute("CREATE TABLE effects (event TEXT NOT NULL)").await
}

impl Effect {
    pub async fn check(self, url: &str, events: usize) -> Result<()> {
        let expected = if self == Self::Row { events } else { 0 };
        let mut connection = Connection::open(url).await?;
        let rows = connection.number("SELECT count(*) FROM effects").await?;
        let distinct = connection.number("SELECT count(DISTINCT event) FROM effects").await?;
        ensure!(
            rows == expected && distinct == expected,
            "{rows} effects of {distinct} events, where {expected} were due"
        );
        Ok(())
    }
}
