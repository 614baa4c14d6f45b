//! A source's way into the store.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tag;
use crate::config::Config;
use crate::config::value::Start;
use crate::domain::button::{Press, Pressed};
use crate::domain::case::Actor;
use crate::domain::failure::{Failure, unstored};
use crate::domain::id::{AccountId, MessageId};
use crate::domain::person::Person;
use crate::domain::place::Place;
use crate::domain::rights::Principal;
use crate::evidence::receipt::Receipts;
use crate::store::{Arrival, Batch, ItemStates, Store};

pub struct Intake {
    pub(super) store: Store,
    source: String,
    zone: Tz,
    /// The people who are known in a chat, by their id there.
    people: HashMap<String, Person>,
    pub max_message_size: usize,
    /// Calls that no commit has recorded yet.
    pub receipts: Receipts,
    active: AtomicBool,
    passed_over: AtomicBool,
    /// Syncs are following each other closely, so what arrives now has only just come.
    pub is_watching: bool,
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
            zone: config.person_of(source).timezone,
            people: config
                .everybody()
                .flat_map(|person| person.chat_ids.iter().map(|id| (id.clone(), person.clone())))
                .collect(),
            max_message_size: config.max_message_size,
            receipts: Receipts::default(),
            active: AtomicBool::new(false),
            passed_over: AtomicBool::new(false),
            is_watching: false,
            filter: Box::new(move |arrival| !tag::of(&keys, arrival).is_some_and(|tag| tag.genuine)),
        }
    }

    /// Takes only what `filter` admits.
    pub fn only(self, filter: impl Fn(&Arrival) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Box::new(filter), ..self }
    }

    pub(super) fn admits(&self, arrival: &Arrival) -> bool {
        (self.filter)(arrival)
    }

    /// The earliest arrival that a first run takes.
    pub fn since(&self, start: Start) -> Option<DateTime<Utc>> {
        start.since(Utc::now(), self.zone)
    }

    pub async fn cursor<T: DeserializeOwned>(&self, account: &AccountId) -> Result<Option<T>, Failure> {
        self.store.cursor(account).await.map_err(unstored)
    }

    pub async fn item_states(&self, account: &AccountId) -> Result<HashMap<String, String>, Failure> {
        self.item_states_under(account, "").await
    }

    pub async fn item_states_under(
        &self,
        account: &AccountId,
        prefix: &str,
    ) -> Result<HashMap<String, String>, Failure> {
        self.store.item_states(account, prefix).await.map_err(unstored)
    }

    /// Those of `items` that have an item state.
    pub async fn with_state(&self, account: &AccountId, items: Vec<String>) -> Result<HashSet<String>, Failure> {
        self.store.with_state(account, items).await.map_err(unstored)
    }

    /// One that cannot be read as a `T` counts as not set.
    pub async fn item_state<T: DeserializeOwned>(&self, account: &AccountId, item: &str) -> Result<Option<T>, Failure> {
        Ok(self
            .store
            .item_state(account, item)
            .await
            .map_err(unstored)?
            .and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// Where Postroom put those of `arrivals` that it has archived. If one is no longer there, it has `returned`.
    pub async fn archived(&self, arrivals: &[Arrival]) -> Result<HashMap<MessageId, Place>, Failure> {
        self.store.archived(arrivals).await.map_err(unstored)
    }

    /// Stores `arrivals`, the cursor and the item states in one commit. Acknowledge nothing before this returns.
    pub async fn commit(
        &self,
        account: &AccountId,
        arrivals: Vec<Arrival>,
        cursor: &impl Serialize,
        item_states: ItemStates,
    ) -> Result<(), Failure> {
        let cursor = serde_json::to_value(cursor).map_err(|e| unstored(e.into()))?;
        self.take_in(account, arrivals, Some(cursor), item_states).await
    }

    /// As `commit`, for what a service pushes: it leaves the cursor alone.
    pub async fn deliver(
        &self,
        account: &AccountId,
        arrivals: Vec<Arrival>,
        item_states: ItemStates,
    ) -> Result<(), Failure> {
        self.take_in(account, arrivals, None, item_states).await
    }

    pub(super) async fn take_in(
        &self,
        account: &AccountId,
        arrivals: Vec<Arrival>,
        cursor: Option<serde_json::Value>,
        item_states: ItemStates,
    ) -> Result<(), Failure> {
        self.hand_over(Batch { cursor, item_states, ..Batch::of(account, &self.source, arrivals) }).await
    }

    async fn hand_over(&self, mut batch: Batch) -> Result<(), Failure> {
        batch.arrivals.retain(&self.filter);
        if !batch.arrivals.is_empty() {
            batch.receipts = self.receipts.take();
            self.active.store(true, Ordering::Relaxed);
        }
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

    /// As `deliver`, together with what the messages or a poll tell of pull requests.
    pub async fn deliver_pulls(
        &self,
        account: &AccountId,
        arrivals: Vec<Arrival>,
        item_states: ItemStates,
        pulls: Vec<crate::domain::pull::Report>,
    ) -> Result<(), Failure> {
        self.hand_over(Batch { item_states, pulls, ..Batch::of(account, &self.source, arrivals) }).await
    }

    /// Does what a button stands for, if the person may and it is not done already. Acknowledge nothing before this returns.
    pub async fn press(&self, press: Press) -> Result<Pressed, Failure> {
        let guest = || press.approver.then(|| Principal::guest(Actor::Approver(press.user.clone())));
        let person = self.people.get(&press.user);
        let by = person.map(Principal::person).or_else(guest);
        let pressed = self.store.press(press, by, Utc::now()).await.map_err(unstored)?;
        Ok(Pressed { name: person.and_then(|person| person.name.clone()), ..pressed })
    }

    /// The failure of a sync that has taken in everything but a mail that cannot be read. That stops no other work.
    pub fn all_but(&self, mail: impl std::fmt::Display) -> Failure {
        self.passed_over.store(true, Ordering::Relaxed);
        Failure::transient(format!("{mail}; other mail is handled; if this lasts, move that mail away"))
    }

    /// Whether a sync has ended with `all_but` since this was last asked.
    pub fn passed_over_a_mail(&self) -> bool {
        self.passed_over.swap(false, Ordering::Relaxed)
    }

    /// Whether anything arrived since this was last asked.
    pub fn was_active(&self) -> bool {
        self.active.swap(false, Ordering::Relaxed)
    }
}
