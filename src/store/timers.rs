//! Timers. A firing is stored in the transaction that advances its timer, so none is lost or doubled.

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use serde::Serialize;

use super::sql::{Row, json, params};
use super::{Batch, Event, Store, Transaction};
use crate::domain::id::{self, TimerId};
use crate::domain::message::EventType;
use crate::domain::rights::Wake;
use crate::domain::timer::{Invalid, Schedule, Timer, UNNAMED};
use crate::evidence::entry::Fact;

const MAX_TIMERS: u64 = 10_000;
const FIRINGS_PER_COMMIT: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TimerState {
    Active,
    Spent,
    Cancelled,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct TimerView {
    pub seq: u64,
    pub id: TimerId,
    pub name: Option<String>,
    pub text: String,
    pub notify: Vec<String>,
    /// In words, such as `every 1h, 3 times`.
    pub schedule: String,
    /// It is a `[[timer]]` of the configuration.
    pub configured: bool,
    pub state: TimerState,
    pub next_at: Option<DateTime<Utc>>,
    pub fired: u64,
    /// The named agent or the workflow that it wakes.
    pub agent: Option<String>,
    /// It was set after reading outside text, and so is the run that it wakes.
    pub marked: bool,
}

fn view(row: &Row) -> Result<TimerView> {
    let wake: Wake = row.json("wake")?;
    Ok(TimerView {
        seq: row.count("seq")?,
        id: row.parse("id")?,
        name: row.get("name")?,
        text: row.get("content")?,
        notify: row.json("channels")?,
        schedule: row.json::<Schedule>("schedule")?.to_string(),
        configured: row.flag("configured")?,
        state: row.parse("state")?,
        next_at: row.maybe_time("due_at")?,
        fired: row.count("fired")?,
        agent: wake.agent,
        marked: wake.rights.marked,
    })
}

impl Store {
    /// Fails with `Invalid` when the name is taken, or there are too many timers.
    pub async fn add_timer(&self, timer: &Timer, now: DateTime<Utc>) -> Result<TimerView> {
        let mut tx = self.begin(now).await?;
        // Holding the counter first keeps two writers from both finding a name free.
        tx.reserve("timers", 0).await?;
        if !tx.run("SELECT seq FROM timers WHERE name = $1", params![timer.name.clone()]).await?.is_empty() {
            bail!(Invalid::new("name", "another timer has this name; cancel it, or choose another"));
        }
        if tx.one("SELECT count(*) AS n FROM timers", params![]).await?.count("n")? >= MAX_TIMERS {
            bail!(Invalid::new("name", format!("there are {MAX_TIMERS} timers already; cancel some")));
        }
        let added = tx.insert_timer(timer, false, timer.schedule.first(now)).await?;
        tx.commit().await?;
        Ok(added)
    }

    /// In the order they were added.
    pub async fn timers(&self, after: u64, limit: usize) -> Result<Vec<TimerView>> {
        let sql = "SELECT * FROM timers WHERE seq > $1 ORDER BY seq LIMIT $2";
        self.read(sql, params![after, limit]).await?.iter().map(view).collect()
    }

    pub async fn timer(&self, id_or_name: &str) -> Result<Option<TimerView>> {
        let sql = "SELECT * FROM timers WHERE id = $1 OR name = $1";
        self.read(sql, params![id_or_name]).await?.first().map(view).transpose()
    }

    /// None when no active timer has this id or name.
    pub async fn cancel_timer(&self, id_or_name: &str, now: DateTime<Utc>) -> Result<Option<TimerView>> {
        let mut tx = self.begin(now).await?;
        let sql = "SELECT * FROM timers WHERE (id = $1 OR name = $1) AND state = 'active' ORDER BY seq LIMIT 1";
        let Some(row) = tx.lock(sql, params![id_or_name]).await?.pop() else { return Ok(None) };
        let timer = TimerView { state: TimerState::Cancelled, next_at: None, ..view(&row)? };
        tx.save_timer(&timer).await?;
        tx.facts.push(Fact::TimerCancelled { timer: timer.id.clone() });
        tx.commit().await?;
        Ok(Some(timer))
    }

    /// Makes the configured timers these. One whose schedule is the same keeps its place in it, even at its end.
    pub async fn configure_timers(&self, timers: &[Timer], now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        // Holding the counter keeps two nodes that start together from both adding a timer.
        tx.reserve("timers", 0).await?;
        let mut new: Vec<_> = timers.iter().map(|timer| (timer, timer.schedule.first(now))).collect();
        for row in tx.lock("SELECT * FROM timers WHERE configured = 1 ORDER BY seq", params![]).await? {
            let (stored, schedule) = (view(&row)?, row.json::<Schedule>("schedule")?);
            let same = |timer: &Timer| timer.name == stored.name && timer.schedule == schedule;
            if let Some((timer, _)) = new.extract_if(.., |(timer, _)| same(timer)).next() {
                let sql = "UPDATE timers SET content = $2, channels = $3, wake = $4 WHERE seq = $1";
                tx.run(sql, params![stored.seq, timer.text.as_str(), json(&timer.notify)?, json(&timer.wake)?]).await?;
                continue;
            }
            tx.run("DELETE FROM timers WHERE seq = $1", params![stored.seq]).await?;
            if stored.state == TimerState::Active {
                tx.facts.push(Fact::TimerCancelled { timer: stored.id });
            } else if let Some((_, due)) = new.iter_mut().find(|(timer, _)| timer.name == stored.name) {
                // A new time zone moves an `at` that is long past, and must not bring it back.
                *due = due.filter(|due| *due > now);
            }
        }
        for (timer, due) in new {
            tx.insert_timer(timer, true, due).await?;
        }
        tx.commit().await
    }

    /// Fires a batch of the timers that are due, and returns how many.
    pub async fn fire_timers(&self, now: DateTime<Utc>) -> Result<usize> {
        const DUE: &str = "SELECT * FROM timers WHERE due_at <= $1 ORDER BY due_at, seq LIMIT $2";
        if self.read(DUE, params![now, 1_usize]).await?.is_empty() {
            return Ok(0);
        }
        let account = Event::account(&self.keys, "timer");
        let mut tx = self.begin(now).await?;
        let mut batches = Vec::new();
        for row in tx.lock(DUE, params![now, FIRINGS_PER_COMMIT]).await? {
            let (mut timer, due) = (view(&row)?, row.time("due_at")?);
            timer.fired += 1;
            let schedule: Schedule = row.json("schedule")?;
            timer.next_at = schedule.next(due, timer.fired, now);
            timer.state = timer.next_at.map_or(TimerState::Spent, |_| TimerState::Active);
            tx.save_timer(&timer).await?;

            let TimerView { id, name, text, notify, fired, .. } = timer;
            let event = Event { channels: notify, ..Event::new(EventType::TimerTrigger, text) }
                .waking(row.json("wake")?)
                .with("timer_id", id.as_str())
                .with("timer_name", name.clone())
                .with("due_at", due.to_rfc3339())
                .with("firing", fired);
            // A restore sets `fired` back. A receiver drops an id that it knows, which is right only where they are counted.
            let key = match schedule {
                Schedule::Every { count: Some(_), .. } => format!("{id} {fired}"),
                _ => format!("{id} {fired} {}", due.timestamp_millis()),
            };
            let arrival = event.arrival(&account, &key)?;
            batches.push(Batch::of(&account.id, name.as_deref().unwrap_or(UNNAMED), vec![arrival]));
        }
        let fired = batches.len();
        tx.take_in(batches).await?;
        tx.commit().await?;
        Ok(fired)
    }
}

impl Transaction<'_> {
    async fn insert_timer(&mut self, timer: &Timer, configured: bool, due: Option<DateTime<Utc>>) -> Result<TimerView> {
        let (seq, id) = (self.reserve("timers", 1).await? + 1, TimerId::derive(&[&id::random()]));
        let state = due.map_or(TimerState::Spent, |_| TimerState::Active).to_string();
        let (name, text) = (timer.name.clone(), timer.text.as_str());
        let (channels, schedule) = (json(&timer.notify)?, json(&timer.schedule)?);
        let sql = "INSERT INTO timers VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, $10) RETURNING *";
        let row = self
            .one(
                sql,
                params![seq, id.as_str(), name, text, channels, schedule, configured, state, due, json(&timer.wake)?],
            )
            .await?;
        self.facts.push(Fact::TimerAdded { timer: id, configured, due });
        view(&row)
    }

    async fn save_timer(&mut self, timer: &TimerView) -> Result<()> {
        if timer.state == TimerState::Active || timer.configured {
            let sql = "UPDATE timers SET state = $2, due_at = $3, fired = $4 WHERE seq = $1";
            self.run(sql, params![timer.seq, timer.state.to_string(), timer.next_at, timer.fired]).await?;
        } else {
            self.run("DELETE FROM timers WHERE seq = $1", params![timer.seq]).await?;
        }
        Ok(())
    }
}
