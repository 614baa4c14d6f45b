//! A run's steps. Each is fenced by its number, and the last one plans the answer's delivery.

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};

use super::readings::READ_BY_RUN;
use super::runs::run;
use super::sql::{Row, json, params};
use super::{LeaseLost, Store, Transaction, persist};
use crate::domain::action::{Action, ActionState, Destination, Intent, Mode};
use crate::domain::case::{Actor, ApprovalState};
use crate::domain::id::{NotificationId, RunId};
use crate::domain::message::Details;
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::run::{Metrics, Run, RunEnding, RunState, Step, StoredStep, TodoItem};
use crate::domain::text;
use crate::evidence::agent::AgentEvent;
use crate::evidence::receipt::Receipt;

const MAX_NOTIFIED_BYTES: usize = 16 << 10;

/// A step, and where it leaves its run.
#[derive(Clone)]
pub struct Taken<'a> {
    /// From 1.
    pub number: u64,
    pub step: &'a Step,
    pub metrics: Metrics,
    pub marked: bool,
    pub todo: &'a [TodoItem],
    pub receipts: Vec<Receipt>,
    pub mode: Mode,
}

impl Store {
    /// Fails with `LeaseLost` when another step has taken this number.
    pub async fn record_step(&self, id: &RunId, taken: Taken<'_>, now: DateTime<Utc>) -> Result<()> {
        persist(|| async {
            let mut tx = self.begin(now).await?;
            let run = tx.append_step(id, taken.clone()).await?;
            if run.state.has_ended() {
                tx.deliver(&run, taken.mode).await?;
            }
            tx.commit().await
        })
        .await?;
        // Not every step has a fact, and each is news to whoever follows the run.
        self.commits.send_replace(());
        Ok(())
    }

    /// Ends a run and those that it has started, and withdraws their requests. Returns whether any was unfinished.
    ///
    /// A route's run has taken the place of its message's notification, so the channels then get the message.
    pub async fn cancel_run(&self, id: &RunId, actor: Actor, now: DateTime<Utc>) -> Result<bool> {
        self.end_run(id, actor, true, now).await
    }

    /// As `cancel_run`, for a run whose text nobody may be told any more.
    pub(super) async fn silence_run(&self, id: &RunId, now: DateTime<Utc>) -> Result<bool> {
        self.end_run(id, Actor::Operator, false, now).await
    }

    async fn end_run(&self, id: &RunId, actor: Actor, passes_on: bool, now: DateTime<Utc>) -> Result<bool> {
        let mut tx = self.begin(now).await?;
        tx.reserve("steps", 0).await?;
        let sql = "WITH RECURSIVE family (id, root) AS (SELECT id, root FROM runs WHERE id = $1
                UNION ALL SELECT r.id, r.root FROM runs r JOIN family f ON r.root = f.root AND r.parent = f.id)
            SELECT * FROM runs WHERE ending IS NULL AND id IN (SELECT id FROM family) ORDER BY seq";
        let unfinished = tx.run(sql, params![id]).await?;
        for row in &unfinished {
            let run = tx.cut_short(row, "it was cancelled").await?;
            if passes_on && run.brief.routed {
                // `deliver` goes by the source's own mode.
                tx.deliver(&run, Mode::Act).await?;
            }
            for request in tx.run("SELECT approval FROM requests WHERE run = $1", params![&run.id]).await? {
                tx.decide(&request.parse("approval")?, ApprovalState::Cancelled, None, &actor).await?;
            }
        }
        tx.commit().await?;
        Ok(!unfinished.is_empty())
    }

    pub async fn steps(&self, run: &RunId) -> Result<Vec<StoredStep>> {
        self.read("SELECT * FROM steps WHERE run = $1 ORDER BY seq", params![run]).await?.iter().map(step).collect()
    }

    /// The steps of all runs, or of those with this root.
    pub async fn steps_after(&self, after: u64, root: Option<&RunId>, limit: usize) -> Result<Vec<StoredStep>> {
        let (filter, root) = match root {
            Some(root) => ("AND run IN (SELECT id FROM runs WHERE root = $3)", params![root]),
            None => ("", params![]),
        };
        let sql = format!("SELECT * FROM steps WHERE seq > $1 {filter} ORDER BY seq LIMIT $2");
        self.read(&sql, [params![after, limit], root].concat()).await?.iter().map(step).collect()
    }

    pub async fn last_step(&self) -> Result<u64> {
        self.counter("steps").await
    }
}

impl Transaction<'_> {
    /// Ends the run in this row as cancelled.
    pub(super) async fn cut_short(&mut self, row: &Row, why: &str) -> Result<Run> {
        let Run { id, metrics, marked, todo_items: todo, .. } = run(row)?;
        let step = Step::Ended { ending: RunEnding::Cancelled, answer: None, error: Some(why.into()), marked, metrics };
        let (number, receipts) = (row.count("steps")? + 1, Vec::new());
        self.append_step(&id, Taken { number, step: &step, metrics, marked, todo: &todo, receipts, mode: Mode::Act })
            .await
    }

    async fn append_step(&mut self, id: &RunId, taken: Taken<'_>) -> Result<Run> {
        let Taken { number, step, metrics, marked, todo, receipts, .. } = taken;
        let seq = self.reserve("steps", 1).await? + 1;
        let (mut state, mut waits_for, mut due_at, mut end) =
            (RunState::Running, None, DateTime::UNIX_EPOCH, params![]);
        match step {
            Step::Waiting { on } => (state, waits_for) = (RunState::Waiting, Some(on.as_str())),
            Step::Faltered { retry_at, .. } => due_at = *retry_at,
            Step::Ended { ending, answer, error, .. } => {
                (state, end) = (ending.state(), params![ending.to_string(), answer.clone(), error.clone()]);
            }
            _ => {}
        }
        end.resize(3, None::<String>.into());
        let sql = "UPDATE runs SET steps = $2, state = $3, waits_for = $4, due_at = $5, updated_at = $6, todo = $7,
                marked = marked | $8, iterations = $9, tool_calls = $10, input_tokens = $11, output_tokens = $12,
                millis = $13, ending = $14, answer = $15, error = $16
            WHERE id = $1 AND steps = $2 - 1 AND ending IS NULL RETURNING *";
        let Metrics { iterations, tool_calls_count, input_tokens, output_tokens, millis } = metrics;
        let place = params![id, number, state.to_string(), waits_for, due_at, self.now, json(&todo)?, marked];
        let used = params![iterations, tool_calls_count, input_tokens, output_tokens, millis];
        let Some(row) = self.run(sql, [place, used, end].concat()).await?.pop() else { bail!(LeaseLost) };
        self.run("INSERT INTO steps VALUES ($1, $2, $3, $4)", params![seq, id, self.now, json(step)?]).await?;
        let run = run(&row)?;
        self.facts.extend(AgentEvent::of(step, &self.store.keys).map(|event| event.fact(Some(&run), receipts)));
        Ok(run)
    }

    pub(super) async fn deliver(&mut self, run: &Run, mode: Mode) -> Result<()> {
        let Some(message) = &run.message else { return Ok(()) };
        if run.brief.answers_in_chat {
            self.reply(message, &run.result(), run.id.as_str(), &Actor::Agent(Some(run.id.clone()))).await?;
        }
        let sql = "SELECT account, source, subject, sender, details FROM messages WHERE id = $1";
        let Some(row) = self.run(sql, params![message]).await?.pop() else {
            return Ok(());
        };
        // The answer takes the event's place, so without one the event itself must get through.
        let summary = if run.error.is_some() { format!("{}\n\n{}", run.result(), run.task) } else { run.result() };
        let quotes = self.run(READ_BY_RUN, params![&run.id]).await?;
        let notification = Notification {
            message: Some(message.clone()),
            from: row.get("sender")?,
            link: row.maybe_json::<Details>("details")?.and_then(|details| details.link),
            quotes: quotes.iter().map(|row| row.parse("account")).collect::<Result<_>>()?,
            ..Notification::new(
                NotificationId::derive(&[run.id.as_str()]),
                NotificationKind::Answer,
                &row.get::<String>("source")?,
                row.get::<Option<String>>("subject")?.unwrap_or_default(),
                text::cut(&summary, MAX_NOTIFIED_BYTES).into(),
            )
        };
        let notify = |to: &Destination| {
            let action = Action::Notify { notification: notification.clone() };
            Intent::new(run.id.as_str(), Some(message), to.clone(), run.id.as_str(), action)
        };
        let state = if mode == Mode::Act && !self.is_in_shadow_mode(&row.parse("account")?).await? {
            ActionState::Ready
        } else {
            ActionState::Shadow
        };
        self.plan(run.brief.channels.iter().map(notify).collect(), state).await
    }
}

fn step(row: &Row) -> Result<StoredStep> {
    Ok(StoredStep { seq: row.count("seq")?, run: row.parse("run")?, at: row.time("at")?, step: row.json("content")? })
}
