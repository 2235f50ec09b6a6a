//! Statements and rows in a form that both databases take.

use std::borrow::Cow;

use jiff::Timestamp;

use super::driver::Dialect;
use crate::inbox::{InboxError, state::Transition};

/// A parameter. A null keeps its type, which PostgreSQL needs.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
}

macro_rules! value_from {
    ($($type:ty => |$value:ident| $made:expr,)+) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from($value: $type) -> Self {
                $made
            }
        }
    )+};
}

value_from! {
    i64 => |number| Self::Int(Some(number)),
    u32 => |number| Self::Int(Some(number.into())),
    Option<i64> => |number| Self::Int(number),
    &'a str => |text| Self::Text(Some(text)),
    Option<&'a str> => |text| Self::Text(text),
    &'a [u8] => |bytes| Self::Bytes(bytes),
}

pub(super) enum Argument<'a> {
    One(Value<'a>),
    /// A table of at least one row, stored row after row.
    Table {
        width: usize,
        values: Vec<Value<'a>>,
    },
}

/// SQL in which each `?` is an argument, and each `{name}` is a table, a part of the statement's
/// [`Transition`], or a fragment from the [`Dialect`].
pub(super) struct Query<'a> {
    sql: Cow<'static, str>,
    transition: Option<Transition>,
    pub(super) arguments: Vec<Argument<'a>>,
    /// Whether it only calls a routine, which takes a table as an array for each column, and makes
    /// the settings that it needs.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(super) is_call: bool,
}

impl<'a> Query<'a> {
    pub(super) fn new(sql: impl Into<Cow<'static, str>>) -> Self {
        Self { sql: sql.into(), transition: None, arguments: Vec::new(), is_call: false }
    }

    pub(super) fn call(sql: &'static str) -> Self {
        Self { is_call: true, ..Self::new(sql) }
    }

    /// A statement in which `{from}` and `{to}` are the states of `transition`.
    pub(super) fn making(transition: Transition, sql: impl Into<Cow<'static, str>>) -> Self {
        Self { transition: Some(transition), ..Self::new(sql) }
    }

    pub(super) fn bind(mut self, value: impl Into<Value<'a>>) -> Self {
        self.arguments.push(Argument::One(value.into()));
        self
    }

    /// Binds rows to a `?` that stands for a subquery.
    pub(super) fn table<const WIDTH: usize>(
        mut self,
        rows: impl IntoIterator<Item = [Value<'a>; WIDTH]>,
    ) -> Self {
        self.arguments
            .push(Argument::Table { width: WIDTH, values: rows.into_iter().flatten().collect() });
        self
    }

    pub(super) fn ids(self, ids: impl IntoIterator<Item = i64>) -> Self {
        self.table(ids.into_iter().map(|id| [id.into()]))
    }

    #[cfg(all(test, feature = "sqlite"))]
    pub(super) fn explained(self) -> Self {
        Self { sql: format!("EXPLAIN QUERY PLAN {}", self.sql).into(), ..self }
    }

    pub(super) fn then(mut self, clause: &str) -> Self {
        self.sql.to_mut().push_str(clause);
        self
    }

    /// Appends `clause`, which holds one `?`, if there is a value for it.
    pub(super) fn and(self, clause: &str, value: Option<impl Into<Value<'a>>>) -> Self {
        let Some(value) = value else { return self };
        self.then(clause).bind(value)
    }

    /// The SQL for one database. `write_argument` writes what stands in for each `?`.
    pub(super) fn render(
        &self,
        dialect: &Dialect,
        mut write_argument: impl FnMut(&mut String, &Argument<'a>),
    ) -> String {
        let mut sql = String::with_capacity(2 * self.sql.len());
        let mut arguments = self.arguments.iter();
        for (index, part) in self.sql.split('?').enumerate() {
            if index > 0 {
                write_argument(&mut sql, arguments.next().expect("each `?` has an argument"));
            }
            self.expand(part, dialect, &mut sql);
        }
        sql
    }

    /// Appends `text` to `sql`, with what each `{name}` stands for.
    fn expand(&self, mut text: &str, dialect: &Dialect, sql: &mut String) {
        while let Some((before, rest)) = text.split_once('{') {
            let (name, after) = rest.split_once('}').expect("each `{` is closed");
            sql.push_str(before);
            match (name, self.transition) {
                ("from", Some(Transition { from, .. })) => sql.extend(["(", from, ")"]),
                ("to", Some(Transition { to: Some(to), .. })) => sql.extend(["'", to, "'"]),
                _ if name.starts_with("webhook_") => sql.extend([&*dialect.schema, name]),
                _ => sql.push_str(dialect.fragment(name)),
            }
            text = after;
        }
        sql.push_str(text);
    }
}

/// A result row, read by column name.
pub(super) trait Row: Send + Sync {
    fn optional_int(&self, column: &str) -> sqlx::Result<Option<i64>>;
    fn optional_text(&self, column: &str) -> sqlx::Result<Option<&str>>;
    fn bytes(&self, column: &str) -> sqlx::Result<Option<&[u8]>>;

    fn int(&self, column: &str) -> sqlx::Result<i64> {
        self.optional_int(column)?.ok_or_else(|| unexpected(column))
    }

    fn text(&self, column: &str) -> sqlx::Result<&str> {
        self.optional_text(column)?.ok_or_else(|| unexpected(column))
    }

    fn string(&self, column: &str) -> sqlx::Result<Option<String>> {
        Ok(self.optional_text(column)?.map(String::from))
    }

    fn count(&self, column: &str) -> sqlx::Result<u32> {
        self.int(column)?.try_into().map_err(|_| unexpected(column))
    }

    /// Times are stored as Unix milliseconds.
    fn time(&self, column: &str) -> sqlx::Result<Option<Timestamp>> {
        let time = self.optional_int(column)?.map(Timestamp::from_millisecond);
        time.transpose().map_err(|_| unexpected(column))
    }
}

/// Reads a column that holds the name of one of an enum's variants, or null.
pub(super) fn named<T>(
    row: &dyn Row,
    column: &str,
    named: fn(&str) -> Option<T>,
) -> sqlx::Result<Option<T>> {
    let name = row.optional_text(column)?;
    name.map(|name| named(name).ok_or_else(|| unexpected(column))).transpose()
}

/// Reads each of `rows`.
pub(super) fn read_all<T>(
    rows: &Rows,
    read: impl Fn(&dyn Row) -> sqlx::Result<T>,
) -> Result<Vec<T>, InboxError> {
    rows.iter().map(|row| Ok(read(&**row)?)).collect()
}

pub(super) fn unexpected(column: &str) -> sqlx::Error {
    sqlx::Error::ColumnDecode {
        index: column.into(),
        source: "the inbox never stores this value".into(),
    }
}

impl<R: sqlx::Row> Row for R
where
    for<'r> &'r str: sqlx::ColumnIndex<R> + sqlx::Decode<'r, R::Database> + sqlx::Type<R::Database>,
    for<'r> &'r [u8]: sqlx::Decode<'r, R::Database> + sqlx::Type<R::Database>,
    for<'r> i64: sqlx::Decode<'r, R::Database> + sqlx::Type<R::Database>,
{
    fn optional_int(&self, column: &str) -> sqlx::Result<Option<i64>> {
        self.try_get(column)
    }

    fn optional_text(&self, column: &str) -> sqlx::Result<Option<&str>> {
        self.try_get(column)
    }

    fn bytes(&self, column: &str) -> sqlx::Result<Option<&[u8]>> {
        self.try_get(column)
    }
}

pub(super) type Rows = Vec<Box<dyn Row>>;

/// A duration as the milliseconds to add to `{now}`, kept far from overflowing.
pub(super) fn milliseconds(duration: std::time::Duration) -> i64 {
    const CENTURY: u128 = 100 * 365 * 24 * 60 * 60 * 1000;
    duration.as_millis().min(CENTURY) as i64
}
