//! The outbox: storing intents, claiming them in order, and recording each attempt. All retrying is here.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};

use super::approvals::Drafted;
use super::outages::{Findings, backoff, holds_back};
use super::sql::{Row, Value, json, kinds, params};
use super::{Id, LEASE, Lease, LeaseLost, Store, Transaction, persist};
use crate::domain::action::{Action, ActionKind, ActionState, Destination, Effect, Intent, Mode, Skip};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::{ActionId, MessageId};
use crate::evidence::entry::{Fact, Target};
use crate::evidence::receipt::Receipt;

/// An action that was last tried further in the future than this has seen the clock set back, and is due at once.
pub(super) const CLOCK_SLACK: Duration = Duration::from_secs(60);

/// Which ready actions a claim may take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    All,
    /// In shadow mode: what is for the operator or was asked for by the operator, and nothing that triage planned.
    Operator,
    /// Each account's actions by its own mode. This is the mode of those that have no message.
    ByAccount(Mode),
    /// And the archives that are called off.
    Restores,
    One(ActionId),
}

/// A claimed action.
#[derive(Debug, Clone)]
pub struct Claimed {
    pub id: ActionId,
    pub message: Option<MessageId>,
    pub action: Action,
    /// An earlier attempt may have taken effect, so look before repeating it.
    pub again: bool,
    /// Somebody has asked to undo it. If it takes effect even so, or has already, it is reversed.
    pub called_off: bool,
    pub(super) destination: Destination,
    failures: u64,
    /// It was refused in an outage, and queued again at the recovery.
    pub(super) revived: bool,
    /// It had failed before its destination recovered from an announced outage.
    pub(super) outlasted: bool,
}

/// Outcomes that came of the same calls.
#[derive(Debug, Clone)]
pub struct Dispatched {
    pub outcomes: Vec<(Claimed, Result<Effect, Failure>)>,
    pub receipts: Vec<Receipt>,
}

impl Transaction<'_> {
    /// Stores the intents that are not stored already. It is the only way into the outbox.
    pub(super) async fn plan(&mut self, intents: Vec<Intent>, state: ActionState) -> Result<()> {
        let intents = self.confine(intents).await?;
        let intents = self.without_piled_up_reminders(intents).await?;
        if intents.is_empty() {
            return Ok(());
        }
        let before = self.reserve("actions", intents.len()).await?;
        let mut rows = Vec::new();
        for (seq, Intent { id, message, destination, thread, action }) in (before + 1..).zip(&intents) {
            // The hash bounds the length of a key that a stranger chose.
            let thread = self.store.keys.hash("thread", thread);
            let (kind, state) = (action.kind().to_string(), state.to_string());
            rows.push(params![
                seq,
                id,
                message.as_ref(),
                kind,
                json(destination)?,
                &thread,
                json(action)?,
                state,
                self.now
            ]);
        }
        let sql = "INSERT INTO actions (seq, id, message, kind, destination, thread, action, state, updated_at)
            VALUES {rows} ON CONFLICT (id) DO NOTHING RETURNING id";
        let stored = self.run_rows(sql, rows).await?;
        let stored: HashSet<ActionId> = stored.iter().map(|row| row.parse("id")).collect::<Result<_>>()?;
        for Intent { id, message, destination, action, .. } in intents.into_iter().filter(|i| stored.contains(&i.id)) {
            let to = match destination {
                Destination::Mailbox(_) => Target::Mailbox,
                Destination::Correspondent(_) => Target::Correspondent,
                Destination::Channel(_) => Target::Channel,
                Destination::Log => Target::Log,
            };
            self.facts.push(Fact::Planned { action: id, message, kind: action.kind(), state, to });
        }
        Ok(())
    }

    /// What was being sent to a correspondent under a lease that ends by `until` may have reached them.
    /// Postroom cannot look, so it waits for a person.
    pub(super) async fn abandon_unfinished_sends(&mut self, until: DateTime<Utc>) -> Result<()> {
        let sql = &format!(
            "UPDATE actions SET state = 'unknown', lease = NULL, note = $2, updated_at = $3
            WHERE state = 'ready' AND lease IS NOT NULL AND due_at <= $1 AND kind IN ({})
            RETURNING id, message, kind",
            kinds(ActionKind::reaches_correspondent)
        );
        let note = "Postroom stopped while sending it; if it arrived, dismiss it with `undo`, and if not, `retry` it";
        let suspended = self.run(sql, params![until, note, self.now]).await?;
        let actions = suspended.iter().map(|row| row.parse("id")).collect::<Result<Vec<_>>>()?;
        self.note_unknown(suspended, Some(FailureKind::Unknown))?;
        for action in &actions {
            self.report_unsent(action).await?;
        }
        Ok(())
    }

    /// Each row has the `id`, `message` and `kind` of an action that has become unknown.
    pub(super) fn note_unknown(&mut self, rows: Vec<Row>, failure: Option<FailureKind>) -> Result<()> {
        for row in rows {
            let (action, message, kind) = (row.parse("id")?, row.maybe_parse("message")?, row.parse("kind")?);
            let (state, skip, read_back, undid) = (ActionState::Unknown, None, None, None);
            self.facts.push(Fact::Settled { action, message, kind, state, failure, skip, read_back, undid });
        }
        Ok(())
    }

    /// Fails the ready actions with this value in `column`, which cannot be read and would block those behind them.
    async fn set_aside(&mut self, column: &str, value: Value) -> Result<()> {
        let sql = format!(
            "UPDATE actions SET state = 'failed', lease = NULL, note = $2, updated_at = $3
            WHERE state = 'ready' AND {column} = $1 RETURNING id, message, kind"
        );
        let note =
            "its stored form cannot be read; do it by hand, dismiss it with `undo`, and check the database's disk";
        let (state, failure) = (ActionState::Failed, Some(FailureKind::Permanent));
        for row in self.run(&sql, params![value, note, self.now]).await? {
            tracing::error!("an action has failed: {note}");
            if let (Ok(action), Ok(message), Ok(kind)) =
                (row.parse("id"), row.maybe_parse("message"), row.parse("kind"))
            {
                self.facts.push(Fact::Settled {
                    action,
                    message,
                    kind,
                    state,
                    failure,
                    skip: None,
                    read_back: None,
                    undid: None,
                });
            }
        }
        Ok(())
    }

    /// A destination has one dispatcher at a time, whichever node that is on.
    async fn has_to_itself(&mut self, destination: &Destination) -> Result<bool> {
        let to = json(destination)?;
        self.run("SELECT 1 FROM pg_advisory_xact_lock(1, hashtext($1))", params![to.as_str()]).await?;
        let sql = "SELECT 1 FROM actions WHERE destination = $1 AND lease IS NOT NULL AND due_at > $2 LIMIT 1";
        Ok(self.run(sql, params![to, self.now]).await?.is_empty())
    }

    /// A finished draft is offered for sending unless it is out of date by now, and a sent one is cleared away.
    async fn follow(&mut self, claimed: Claimed, effect: Effect) -> Result<()> {
        if let (Effect::Drafted(_), Some(message)) = (&effect, &claimed.message) {
            if self.retire_reply(message).await? {
                return Ok(());
            }
            self.point_out_rival(message).await?;
        }
        match (claimed.action, effect, claimed.destination, claimed.message) {
            (_, Effect::Skipped(Skip::TimeTaken), _, Some(message)) => self.report_time_taken(&message).await,
            (Action::Withdraw { .. }, Effect::Skipped(_), _, Some(message)) => self.report_stale_draft(&message).await,
            (
                Action::Draft { reply, offer: Some(offer), .. },
                Effect::Drafted(content),
                Destination::Mailbox(account),
                Some(message),
            ) => {
                let (suspended, before) = (self.may_be_replayed(&message).await?, self.facts.len());
                self.offer(Drafted { action: claimed.id, message, account, content, reply }, offer).await?;
                if suspended { self.suspend_planned(before).await } else { Ok(()) }
            }
            (Action::Send { .. }, Effect::Sent, ..) => self.withdraw_draft_of(&claimed.id).await,
            _ => Ok(()),
        }
    }
}

impl Store {
    /// Stores intents that follow from no other change.
    pub async fn plan(&self, intents: Vec<Intent>, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.plan(intents, ActionState::Ready).await?;
        tx.commit().await
    }

    /// The destinations that have an action due.
    pub async fn waiting_destinations(&self, now: DateTime<Utc>) -> Result<Vec<Destination>> {
        let held_back = holds_back("$1", "$2");
        let sql = &format!("WITH RECURSIVE waiting (destination) AS (
                SELECT min(destination) FROM actions WHERE state = 'ready'
                UNION ALL
                SELECT (SELECT min(a.destination) FROM actions a WHERE a.state = 'ready' AND a.destination > waiting.destination)
                FROM waiting WHERE destination IS NOT NULL)
            SELECT destination FROM waiting WHERE EXISTS
                (SELECT 1 FROM actions a WHERE a.state = 'ready' AND a.destination = waiting.destination
                    AND (a.due_at <= $1 OR (a.lease IS NULL AND a.updated_at > $2)) AND NOT {held_back})");
        let mut destinations = Vec::new();
        for row in self.read(sql, params![now, now + CLOCK_SLACK]).await? {
            match row.json("destination") {
                Ok(destination) => destinations.push(destination),
                Err(_) => {
                    let mut tx = self.begin(now).await?;
                    tx.set_aside("destination", row.get::<String>("destination")?.into()).await?;
                    tx.commit().await?;
                }
            }
        }
        Ok(destinations)
    }

    pub async fn last_action(&self) -> Result<u64> {
        self.counter("actions").await
    }

    pub async fn untried_actions_after(&self, seq: u64) -> Result<Vec<(ActionId, Destination)>> {
        let sql =
            "SELECT id, destination FROM actions WHERE seq > $1 AND state = 'ready' AND attempts = 0 ORDER BY seq";
        self.read(sql, params![seq]).await?.iter().map(|row| Ok((row.parse("id")?, row.json("destination")?))).collect()
    }

    /// Claims up to `limit` due actions, oldest first. Of each thread it takes only the oldest that is ready.
    pub async fn claim_actions(
        &self,
        destination: &Destination,
        scope: &Scope,
        limit: usize,
        now: DateTime<Utc>,
    ) -> Result<Option<Lease<Claimed>>> {
        let only = if let Scope::One(id) = scope { Some(id) } else { None };
        let mut tx = self.begin(now).await?;
        let token = tx.lease_token().await?;
        if self.postgres && !tx.has_to_itself(destination).await? {
            return Ok(None);
        }
        if matches!(destination, Destination::Correspondent(_)) {
            tx.abandon_unfinished_sends(now).await?;
        }
        // The operator's own command tries at once.
        let held_back = if only.is_some() { "FALSE".into() } else { holds_back("$3", "$6") };
        let sql = "SELECT 1 FROM outages WHERE part = $1 AND kind = '' AND recovered = 0";
        let is_failing = !tx.run(sql, params![json(destination)?]).await?.is_empty();
        // One action finds out whether it works again, and those that have failed least go first.
        let (limit, order) = if is_failing { (1, "a.failures, a.seq") } else { (limit, "a.seq") };
        let always = format!("a.kind IN ({})", kinds(ActionKind::runs_in_shadow_mode));
        let in_scope = match scope {
            Scope::All | Scope::One(_) => "TRUE".to_owned(),
            Scope::Operator => always,
            Scope::ByAccount(mode) => format!(
                "({always} OR 0 = coalesce((SELECT c.shadow FROM messages m
                    JOIN accounts c ON c.account = m.account WHERE m.id = a.message), {}))",
                u8::from(*mode == Mode::Shadow)
            ),
            Scope::Restores => "(a.kind = 'restore' OR (a.kind = 'archive' AND a.called_off = 1))".to_owned(),
        };
        let sql = &format!("UPDATE actions SET lease = $1, due_at = $2, attempts = attempts + 1
            WHERE (due_at <= $3 OR lease IS NULL) AND seq IN (
                SELECT a.seq FROM actions a
                WHERE a.state = 'ready' AND a.destination = $4 AND (a.due_at <= $3 OR (a.lease IS NULL AND a.updated_at > $6))
                AND a.id = coalesce($5, a.id) AND {in_scope} AND NOT {held_back}
                AND NOT EXISTS (SELECT 1 FROM actions b
                    WHERE b.state = 'ready' AND b.destination = a.destination AND b.thread = a.thread AND b.seq < a.seq)
                ORDER BY {order} LIMIT $7)
            RETURNING seq, id, message, destination, action, attempts, failures, called_off, revived, outlasted, note");
        let params = params![token.as_str(), now + LEASE, now, json(destination)?, only, now + CLOCK_SLACK, limit];
        let mut rows = tx.run(sql, params).await?;
        rows.sort_by_cached_key(|row| row.count("seq").ok());
        let mut items = Vec::new();
        for row in &rows {
            match claimed(row) {
                Ok(one) if tx.is_overtaken(&one.action, row.get::<Option<String>>("note")?.is_some()).await? => {
                    tx.run("UPDATE actions SET lease = NULL WHERE id = $1", params![&one.id]).await?;
                    tx.skip(one.id, one.action.kind(), one.message, Skip::CaseTaken).await?;
                }
                Ok(one) => items.push(one),
                Err(_) => tx.set_aside("seq", row.count("seq")?.into()).await?,
            }
        }
        tx.commit().await?;
        // A claim whose actions were all set aside is empty, and tells its lane to look again.
        Ok((!rows.is_empty()).then_some(Lease { token, items }))
    }

    /// Records how the attempts ended. A claimed action with no outcome is released, untried.
    pub async fn finish_actions(
        &self,
        lease: Lease<Claimed>,
        groups: Vec<Dispatched>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        persist(|| self.try_finish_actions(&lease, groups.clone(), now)).await
    }

    async fn try_finish_actions(
        &self,
        lease: &Lease<Claimed>,
        groups: Vec<Dispatched>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let token = lease.token.as_str();
        let (mut rows, mut places, mut undone, mut followed) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut untried: HashSet<&ActionId> = lease.items.iter().map(|claimed| &claimed.id).collect();
        let mut findings = Findings::default();
        for Dispatched { outcomes, receipts } in groups {
            if !receipts.is_empty() {
                let actions = outcomes.iter().map(|(claimed, _)| claimed.id.clone()).collect();
                tx.facts.push(Fact::Dispatched { actions, receipts });
            }
            for (claimed, outcome) in outcomes {
                if let Ok(
                    effect @ (Effect::Drafted(_) | Effect::Sent | Effect::Skipped(Skip::Unsupported | Skip::TimeTaken)),
                ) = &outcome
                {
                    followed.push((claimed.clone(), effect.clone()));
                }
                findings.add(&claimed, &outcome);
                let Claimed { id, message, action, destination, failures, .. } = claimed;
                untried.remove(&id);
                let (effect, failure) = (outcome.as_ref().ok(), outcome.as_ref().err());
                let state = next_state(&outcome, &destination);
                let skip = if let Some(Effect::Skipped(skip)) = effect { Some(*skip) } else { None };
                let read_back = match effect {
                    Some(Effect::Moved(place)) => {
                        places.push((id.clone(), params![message.as_ref(), json(place)?]));
                        Some(self.keys.hash("place", json(place)?))
                    }
                    Some(Effect::Drafted(content)) => Some(content.clone()),
                    _ => None,
                };
                let undid = action.undoes().filter(|_| state == ActionState::Done).cloned();
                undone.extend(undid.iter().map(|id| params![id, now]));

                let (due_at, not_before) =
                    failure.map_or((now, DateTime::UNIX_EPOCH), |failure| backoff(failure, failures, now));
                let note = failure.map(ToString::to_string).or(skip.map(|skip| skip.to_string()));
                let failures = failures + u64::from(failure.is_some());
                rows.push(params![
                    &id,
                    token,
                    state.to_string(),
                    failures,
                    due_at,
                    not_before,
                    read_back.as_ref(),
                    note,
                    now,
                    skip.as_ref().map(json).transpose()?
                ]);
                let (kind, failure) = (action.kind(), failure.map(|failure| failure.kind));
                tx.facts.push(Fact::Settled { action: id, message, kind, state, failure, skip, read_back, undid });
            }
        }

        let sql = "UPDATE actions SET lease = NULL, state = v.column3, failures = v.column4, due_at = v.column5,
                not_before = v.column6, read_back = v.column7, note = v.column8, updated_at = v.column9,
                skip = v.column10
            FROM (VALUES {rows}) AS v WHERE actions.id = v.column1 AND actions.lease = v.column2
            RETURNING id, message, kind, state, called_off";
        let settled = tx.run_rows(sql, rows).await?;
        let sql = "UPDATE actions SET lease = NULL, due_at = 0, attempts = attempts - 1
            FROM (VALUES {rows}) AS v WHERE actions.id = v.column1 AND actions.lease = v.column2 RETURNING id";
        let released = tx.run_rows(sql, untried.into_iter().map(|id| params![id, token]).collect()).await?;
        let held: HashSet<ActionId> =
            settled.iter().chain(&released).map(|row| row.parse("id")).collect::<Result<_>>()?;
        // An action that is gone was erased. Its batch-mates must not be done again for that, and nothing follows it.
        let lost: Vec<_> =
            lease.items.iter().filter(|one| !held.contains(&one.id)).map(|one| params![&one.id]).collect();
        if !tx.run_rows("SELECT seq FROM actions WHERE id IN (VALUES {rows})", lost).await?.is_empty() {
            bail!(LeaseLost);
        }
        for gone in lease.items.iter().filter(|one| !held.contains(&one.id)) {
            // Nobody could settle its failure, which would stand in every bundle from now on.
            let failed =
                |fact: &Fact| matches!(fact, Fact::Settled { action, failure: Some(_), .. } if *action == gone.id);
            if tx.facts.iter().any(failed) {
                tx.skip(gone.id.clone(), gone.action.kind(), gone.message.clone(), Skip::Cancelled).await?;
            }
        }
        followed.retain(|(claimed, _)| held.contains(&claimed.id));
        let places: Vec<_> = places.into_iter().filter(|(id, _)| held.contains(id)).map(|(_, row)| row).collect();
        let sql = "UPDATE messages SET place = v.column2 FROM (VALUES {rows}) AS v WHERE messages.id = v.column1";
        tx.run_rows(sql, places).await?;
        let sql = "UPDATE actions SET state = 'undone', updated_at = v.column2 FROM (VALUES {rows}) AS v WHERE actions.id = v.column1";
        tx.run_rows(sql, undone).await?;
        tx.note_delivered_replies().await?;
        for row in settled {
            let (action, kind): (ActionId, ActionKind) = (row.parse("id")?, row.parse("kind")?);
            let called_off = row.flag("called_off")?;
            match row.parse("state")? {
                ActionState::Done if called_off && kind.is_reversible() => {
                    followed.retain(|(claimed, _)| claimed.id != action);
                    tx.undo(&Id { message: None, action: Some(action) }).await?;
                }
                ActionState::Ready | ActionState::Failed if called_off && !kind.is_reversible() => {
                    tx.skip(action, kind, row.maybe_parse("message")?, Skip::Cancelled).await?
                }
                ActionState::Failed | ActionState::Unknown if kind.reaches_correspondent() => {
                    tx.report_unsent(&action).await?
                }
                _ => {}
            }
        }
        if let Some(first) = lease.items.first() {
            tx.note_findings(&first.destination, findings).await?;
        }
        for (claimed, effect) in followed {
            tx.follow(claimed, effect).await?;
        }
        tx.commit().await
    }

    /// Ends the backoff of a destination's actions, since it is known to be back.
    pub async fn hasten(&self, destination: &Destination, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let sql = "UPDATE actions SET due_at = not_before WHERE state = 'ready' AND destination = $1 AND lease IS NULL";
        tx.run(sql, params![json(destination)?]).await?;
        tx.run("UPDATE outages SET due_at = 0, new_due_at = 0 WHERE part = $1", params![json(destination)?]).await?;
        tx.commit().await
    }
}

fn claimed(row: &Row) -> Result<Claimed> {
    Ok(Claimed {
        id: row.parse("id")?,
        message: row.maybe_parse("message")?,
        action: row.json("action")?,
        destination: row.json("destination")?,
        again: row.count("attempts")? > 1,
        called_off: row.flag("called_off")?,
        failures: row.count("failures")?,
        revived: row.flag("revived")?,
        outlasted: row.flag("outlasted")?,
    })
}

/// Only a refusal for good ends an action: an outage, however long, costs time and nothing else.
fn next_state(outcome: &Result<Effect, Failure>, destination: &Destination) -> ActionState {
    match outcome {
        Ok(Effect::Skipped(_)) => ActionState::Skipped,
        Ok(_) => ActionState::Done,
        Err(Failure { kind: FailureKind::Permanent, .. }) => ActionState::Failed,
        Err(Failure { kind: FailureKind::Unknown, .. }) if matches!(destination, Destination::Correspondent(_)) => {
            ActionState::Unknown
        }
        // Mailbox actions look before they repeat, and a notification is sent again under the same id.
        Err(_) => ActionState::Ready,
    }
}
