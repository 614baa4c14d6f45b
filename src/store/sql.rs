//! The little that sqlx's `Any` driver needs to run one set of queries on both databases.

use std::fmt::Write;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Executor, Row as _, Sqlite};

use crate::domain::action::ActionKind;
use crate::domain::id::{AccountId, ActionId, ApprovalId, CaseId, KeyedHash, MessageId, RunId};

pub const ROWS_PER_STATEMENT: usize = 64;
/// Longer than the database's own timeouts, which cannot help when the connection has gone mute.
const ANSWER_DEADLINE: Duration = Duration::from_secs(70);
const WHOLE_FILE_DEADLINE: Duration = Duration::from_secs(6 * 60 * 60);

#[derive(Debug, Clone)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::sql::Value::from($value)),*] };
}
pub(super) use params;

macro_rules! value_from {
    ($variant:ident: $($type:ty => $convert:expr),+ $(,)?) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )+};
}

value_from! { Integer:
    i64 => |n| n,
    u64 => |n| n.try_into().unwrap_or(i64::MAX),
    usize => |n| n.try_into().unwrap_or(i64::MAX),
    bool => i64::from,
    DateTime<Utc> => |time| time.timestamp_millis(),
}

// PostgreSQL refuses a NUL in text.
value_from! { Text:
    &str => |text| text.replace('\0', ""),
    String => |text| if text.contains('\0') { text.replace('\0', "") } else { text },
    &AccountId => |id| id.to_string(),
    &ActionId => |id| id.to_string(),
    &ApprovalId => |id| id.to_string(),
    &CaseId => |id| id.to_string(),
    &MessageId => |id| id.to_string(),
    &RunId => |id| id.to_string(),
    &KeyedHash => |hash| hash.as_str().to_owned(),
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}

/// A list of SQL strings, for names from the source code or the configuration. Nobody else's text may go in.
pub fn quoted(names: impl IntoIterator<Item = impl ToString>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("'{}'", name.to_string().replace('\'', "''"))).collect();
    if names.is_empty() { "NULL".into() } else { names.join(", ") }
}

/// The kinds of action that have a property, for `kind IN (…)`.
pub fn kinds(has: fn(ActionKind) -> bool) -> String {
    quoted(<ActionKind as strum::VariantArray>::VARIANTS.iter().filter(|kind| has(**kind)))
}

/// `sql` is always this module's callers' own text: values from outside travel only as parameters.
pub async fn fetch<'c>(db: impl Executor<'c, Database = Any>, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
    let query = params.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, value| match value {
        Value::Integer(n) => query.bind(n),
        Value::Text(text) => query.bind(text),
        Value::Bytes(bytes) => query.bind(bytes),
    });
    Ok(answer(query.fetch_all(db), "the database failed").await?.into_iter().map(Row).collect())
}

/// For statements that go through all of a SQLite file, which may hold many gigabytes.
pub async fn fetch_slowly(db: &mut AnyConnection, sql: &'static str) -> Result<Vec<Row>> {
    let rows = answer_within(WHOLE_FILE_DEADLINE, db.fetch_all(sql), "the database failed").await?;
    Ok(rows.into_iter().map(Row).collect())
}

pub async fn answer<T>(call: impl Future<Output = sqlx::Result<T>>, failed: &'static str) -> Result<T> {
    answer_within(ANSWER_DEADLINE, call, failed).await
}

async fn answer_within<T>(
    deadline: Duration,
    call: impl Future<Output = sqlx::Result<T>>,
    failed: &'static str,
) -> Result<T> {
    let answered = tokio::time::timeout(deadline, call).await.context("the database did not answer")?;
    answered.map_err(|error| super::damage::explain(error, failed))
}

/// Runs `sql` for many rows at once, with `{rows}` standing for `($1, $2), ($3, $4), …`.
///
/// Both databases name the columns of a `VALUES` list `column1`, `column2` and so on.
pub async fn fetch_rows(db: &mut AnyConnection, sql: &str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>> {
    let (mut found, numbered) = (Vec::new(), db.backend_name() != <Sqlite as sqlx::Database>::NAME);
    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let mut script = Script::default();
        script.push(sql, rows.by_ref().take(ROWS_PER_STATEMENT), numbered)?;
        found.extend(script.fetch(db).await?);
    }
    Ok(found)
}

/// Statements that go to the database in one call. Only SQLite takes more than one.
#[derive(Default)]
pub struct Script {
    sql: String,
    params: Vec<Value>,
}

impl Script {
    pub fn is_empty(&self) -> bool {
        self.sql.is_empty()
    }

    /// `sql` has no parameters but its `{rows}`. They are `numbered` for PostgreSQL alone, since SQLite finds each `$n`
    /// by a linear search, and `?` by counting.
    pub fn push(&mut self, sql: &str, rows: impl IntoIterator<Item = Vec<Value>>, numbered: bool) -> Result<()> {
        let mut list = String::new();
        for row in rows {
            list.push_str(if list.is_empty() { "(" } else { ",(" });
            for (column, value) in row.into_iter().enumerate() {
                self.params.push(value);
                list.push_str(if column == 0 { "" } else { "," });
                if numbered { write!(list, "${}", self.params.len())? } else { list.push('?') }
            }
            list.push(')');
        }
        self.sql.push_str(if self.sql.is_empty() { "" } else { ";" });
        self.sql.push_str(&sql.replace("{rows}", &list));
        Ok(())
    }

    pub async fn fetch(self, db: &mut AnyConnection) -> Result<Vec<Row>> {
        fetch(db, &self.sql, self.params).await
    }
}

pub struct Row(AnyRow);

impl Row {
    pub fn get<T: for<'r> sqlx::Decode<'r, Any> + sqlx::Type<Any>>(&self, column: &str) -> Result<T> {
        Ok(self.0.try_get(column)?)
    }

    pub fn count(&self, column: &str) -> Result<u64> {
        Ok(self.get::<i64>(column)?.try_into()?)
    }

    pub fn flag(&self, column: &str) -> Result<bool> {
        Ok(self.count(column)? != 0)
    }

    pub fn time(&self, column: &str) -> Result<DateTime<Utc>> {
        self.maybe_time(column)?.ok_or_else(|| damaged(column))
    }

    pub fn maybe_time(&self, column: &str) -> Result<Option<DateTime<Utc>>> {
        Ok(self.get::<Option<i64>>(column)?.and_then(DateTime::from_timestamp_millis))
    }

    pub fn parse<T: FromStr>(&self, column: &str) -> Result<T> {
        self.maybe_parse(column)?.ok_or_else(|| damaged(column))
    }

    pub fn maybe_parse<T: FromStr>(&self, column: &str) -> Result<Option<T>> {
        self.get::<Option<String>>(column)?.map(|text| text.parse().map_err(|_| damaged(column))).transpose()
    }

    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        self.maybe_json(column)?.ok_or_else(|| damaged(column))
    }

    pub fn maybe_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        let text = self.get::<Option<String>>(column)?;
        text.map(|text| serde_json::from_str(&text).map_err(|_| damaged(column))).transpose()
    }
}

fn damaged(column: &str) -> anyhow::Error {
    anyhow!("the database holds a `{column}` that cannot be read; restore it from a backup")
}
