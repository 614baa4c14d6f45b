//! A source's way into the store.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tag;
use crate::action::Place;
use crate::button::{Press, Pressed};
use crate::config::Config;
use crate::config::value::Start;
use crate::evidence::receipt::Receipts;
use crate::failure::{Failure, unstored};
use crate::id::{AccountId, MessageId};
use crate::store::{Arrival, Batch, Marks, Store};

pub struct Intake {
    store: Store,
    source: String,
    zone: Tz,
    pub max_message_size: usize,
    /// Calls that no commit has recorded yet.
    pub receipts: Receipts,
    active: AtomicBool,
    /// What it turns down is passed by the cursor, and neither stored nor touched.
    filter: Box<dyn Fn(&Arrival) -> bool + Send + Sync>,
}

impl Intake {
    /// It takes everything but the mails of this installation's acceptance runs, which handle their own.
    pub fn new(store: &Store, source: &str, config: &Config) -> Self {
        let keys = store.keys().clone();
        Self {
            store: store.clone(),
            source: source.into(),
            zone: config.owner.timezone,
            max_message_size: config.max_message_size,
            receipts: Receipts::default(),
            active: AtomicBool::new(false),
            filter: Box::new(move |arrival| !tag::of(&keys, arrival).is_some_and(|tag| tag.genuine)),
        }
    }

    /// Takes only what `filter` admits.
    pub fn only(self, filter: impl Fn(&Arrival) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Box::new(filter), ..self }
    }

    /// The earliest arrival that a first run takes.
    pub fn since(&self, start: Start) -> Option<DateTime<Utc>> {
        start.since(Utc::now(), self.zone)
    }

    pub async fn cursor<T: DeserializeOwned>(&self, account: &AccountId) -> Result<Option<T>, Failure> {
        self.store.cursor(account).await.map_err(unstored)
    }

    pub async fn marks(&self, account: &AccountId) -> Result<HashMap<String, String>, Failure> {
        self.marks_under(account, "").await
    }

    pub async fn marks_under(&self, account: &AccountId, prefix: &str) -> Result<HashMap<String, String>, Failure> {
        self.store.marks(account, prefix).await.map_err(unstored)
    }

    /// Those of `items` that have a mark.
    pub async fn marked(&self, account: &AccountId, items: Vec<String>) -> Result<HashSet<String>, Failure> {
        self.store.marked(account, items).await.map_err(unstored)
    }

    /// One that cannot be read as a `T` counts as not set.
    pub async fn mark<T: DeserializeOwned>(&self, account: &AccountId, item: &str) -> Result<Option<T>, Failure> {
        Ok(self.store.mark(account, item).await.map_err(unstored)?.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// Where Postroom put those of `arrivals` that it has archived. If one is no longer there, it has `returned`.
    pub async fn archived(&self, arrivals: &[Arrival]) -> Result<HashMap<MessageId, Place>, Failure> {
        self.store.archived(arrivals).await.map_err(unstored)
    }

    /// Stores `arrivals`, the cursor and the marks in one commit. Acknowledge nothing before this returns.
    pub async fn commit(
        &self,
        account: &AccountId,
        arrivals: Vec<Arrival>,
        cursor: &impl Serialize,
        marks: Marks,
    ) -> Result<(), Failure> {
        let cursor = serde_json::to_value(cursor).map_err(|e| unstored(e.into()))?;
        self.take_in(account, arrivals, Some(cursor), marks).await
    }

    /// As `commit`, for what a service pushes: it leaves the cursor alone.
    pub async fn deliver(&self, account: &AccountId, arrivals: Vec<Arrival>, marks: Marks) -> Result<(), Failure> {
        self.take_in(account, arrivals, None, marks).await
    }

    async fn take_in(
        &self,
        account: &AccountId,
        mut arrivals: Vec<Arrival>,
        cursor: Option<serde_json::Value>,
        marks: Marks,
    ) -> Result<(), Failure> {
        arrivals.retain(&self.filter);
        let receipts = if arrivals.is_empty() { Vec::new() } else { self.receipts.take() };
        self.active.fetch_or(!arrivals.is_empty(), Ordering::Relaxed);
        let batch = Batch { account: account.clone(), source: self.source.clone(), arrivals, cursor, marks, receipts };
        let stored = self.store.take_in(batch, Utc::now()).await.map_err(unstored)?;
        if stored > 0 {
            tracing::debug!(source = self.source, stored, "took in messages");
        }
        Ok(())
    }

    /// Counts an authentic delivery that is no message, for `status`.
    pub async fn ignore(&self) -> Result<(), Failure> {
        self.store.count_ignored(&self.source, Utc::now()).await.map_err(unstored)
    }

    /// Does what a button stands for, if the person may and it is not done already. Acknowledge nothing before this returns.
    pub async fn press(&self, press: Press) -> Result<Pressed, Failure> {
        self.store.press(press, Utc::now()).await.map_err(unstored)
    }

    /// Whether anything arrived since this was last asked.
    pub fn was_active(&self) -> bool {
        self.active.swap(false, Ordering::Relaxed)
    }
}
