//! One suite for both databases. It is handed the time, so no test waits for a lease or a backoff.

/// Runs each of these functions on SQLite and on PostgreSQL.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test(&crate::store::tests::Fixture::sqlite().await).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(&crate::store::tests::Fixture::postgres().await).await;
            }
        }
    )+};
}

mod examples;
mod forget;
mod inbox;
mod model;
mod nodes;
mod opening;
mod operator;
mod outbox;
mod pool;
mod pulls;
mod senders;
mod transaction;
mod tree;

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::{AnyConnection, Connection};
use tempfile::TempDir;

use super::sql::{self, params};
use super::{Arrival, Batch, Database, Lock, Store};
use crate::domain::id::{self, AccountId, MessageId};
use crate::domain::message::{EventType, Format};
use crate::evidence::chain::{Head, Sha};
use crate::evidence::keys::Keys;

pub struct Fixture {
    pub store: Store,
    pub database: Database,
    pub lock: Lock,
    _folder: TempDir,
}

impl Fixture {
    pub async fn sqlite() -> Self {
        Self::open(None).await
    }

    pub async fn postgres() -> Self {
        let server = std::env::var("POSTROOM_TEST_POSTGRES").expect("run this test through tests/run");
        let name = format!("store_{}", id::random());
        sqlx::any::install_default_drivers();
        let mut session = AnyConnection::connect(&server).await.unwrap();
        sql::fetch(&mut session, &format!("CREATE DATABASE {name}"), params![]).await.unwrap();
        let mut url = url::Url::parse(&server).unwrap();
        url.set_path(&name);
        Self::open(Some(url.into())).await
    }

    async fn open(url: Option<String>) -> Self {
        let folder = TempDir::new().unwrap();
        let database = Database { data_dir: folder.path().into(), url: url.map(Into::into) };
        let lock = database.try_lock().await.unwrap().unwrap();
        let store = Store::open(&database, Arc::new(Keys::ephemeral().unwrap()), Some(&lock)).await.unwrap();
        Self { store, database, lock, _folder: folder }
    }

    /// Takes in messages whose bytes are their names.
    pub async fn take_in(&self, account: &str, names: &[&str]) -> usize {
        self.store.take_in(batch(account, names), at(0)).await.unwrap()
    }

    /// Checks each link of the chain, and returns the entries.
    pub async fn ledger(&self) -> Vec<String> {
        let (end, mut head, mut entries) = (self.store.ledger_head().await.unwrap(), Head::default(), Vec::new());
        while head.n < end.n {
            for row in self.store.ledger_page(head.n, end.n).await.unwrap() {
                head.advance(Sha::of(&row.record.entry));
                assert_eq!((row.record.n, row.record.link), (head.n, head.link));
                entries.push(row.record.entry);
            }
        }
        assert_eq!(head, end);
        entries
    }
}

pub fn at(seconds: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::days(21_000) + TimeDelta::seconds(seconds)
}

pub fn account(name: &str) -> AccountId {
    AccountId::derive(&[name])
}

pub fn batch(name: &str, messages: &[&str]) -> Batch {
    let arrival = |text: &&str| {
        Arrival::new(MessageId::derive(&[name, text]), EventType::EmailReply, Format::Mime, text.as_bytes().into())
    };
    Batch::of(&account(name), name, messages.iter().map(arrival).collect())
}
