//! The agent's runs: storing them, finding those that are ready, and reading them.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{Row, Value, json, params};
use super::{Store, Transaction};
use crate::domain::id::{KeyedHash, RunId};
use crate::domain::run::{Brief, Metrics, NewRun, Run};
use crate::evidence::agent::AgentEvent;

/// Of one conversation, or of all runs.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct RunStats {
    pub runs: u64,
    /// Those that are queued or running.
    pub active: u64,
    pub waiting: u64,
    pub failed: u64,
    pub conversations: u64,
    #[serde(flatten)]
    pub metrics: Metrics,
    pub total_tokens: u64,
}

/// What the runs that routes have started have used.
#[derive(Debug, Clone, Copy)]
pub struct Spending {
    pub runs: u64,
    /// Those of their sub-agents count too.
    pub tokens: u64,
}

impl Transaction<'_> {
    /// Stores the runs that are not stored already, and returns all of them.
    ///
    /// Every change to a run holds the counter of steps before any other, so no two of them can deadlock.
    pub(super) async fn start_runs(&mut self, runs: Vec<NewRun>) -> Result<Vec<Run>> {
        let mut stored = Vec::new();
        for NewRun { id, message, parent, conversation, by_person, task, brief } in runs {
            self.reserve("steps", 0).await?;
            if let Some(known) = self.run("SELECT * FROM runs WHERE id = $1", params![&id]).await?.pop() {
                stored.push(run(&known)?);
                continue;
            }
            let (seq, marked) = (self.reserve("runs", 1).await? + 1, brief.rights.marked);
            let sql = "INSERT INTO runs
                (seq, id, message, parent, root, conversation, by_person, task, brief, marked, created_at, updated_at, routed)
                VALUES ($1, $2, $3, $4, coalesce((SELECT root FROM runs WHERE id = $4), $2), $5, $6, $7, $8, $9, $10, $10,
                    coalesce((SELECT routed FROM runs WHERE id = $4), $11))
                RETURNING *";
            let routed = brief.routed;
            let (message, conversation, brief) = (message.as_ref(), conversation.as_ref(), json(&brief)?);
            let params = params![
                seq,
                &id,
                message,
                parent.as_ref(),
                conversation,
                by_person,
                task,
                brief,
                marked,
                self.now,
                routed
            ];
            let new = run(&self.one(sql, params).await?)?;
            self.facts.push(AgentEvent::Woken { parent, marked }.fact(Some(&new), Vec::new()));
            stored.push(new);
        }
        Ok(stored)
    }
}

impl Store {
    /// Stores the runs that are not stored already, and returns all of them, in the same order.
    pub async fn start_runs(&self, runs: Vec<NewRun>, now: DateTime<Utc>) -> Result<Vec<Run>> {
        let mut tx = self.begin(now).await?;
        let runs = tx.start_runs(runs).await?;
        tx.commit().await?;
        Ok(runs)
    }

    /// The oldest runs that can take a step, those of routes last. A conversation's runs take turns, but one that
    /// waits holds up none.
    pub async fn ready_runs(&self, root: Option<&RunId>, limit: usize, now: DateTime<Utc>) -> Result<Vec<RunId>> {
        let sql = "SELECT r.id FROM runs r WHERE r.ending IS NULL AND r.due_at <= $1 AND r.root = coalesce($2, r.root)
            AND NOT EXISTS (SELECT 1 FROM approvals a WHERE a.id = r.waits_for AND a.state = 'pending' AND a.deadline > $1)
            AND NOT EXISTS (SELECT 1 FROM runs o WHERE o.id = r.waits_for AND o.ending IS NULL)
            AND (r.steps > 0 OR NOT EXISTS (SELECT 1 FROM runs e WHERE e.conversation = r.conversation AND e.seq < r.seq
                AND e.ending IS NULL AND e.state <> 'waiting' AND e.root = coalesce($2, e.root)))
            ORDER BY r.routed, r.seq LIMIT $3";
        self.read(sql, params![now, root, limit]).await?.iter().map(|row| row.parse("id")).collect()
    }

    pub async fn run(&self, id: &RunId) -> Result<Option<Run>> {
        Ok(self.select_runs("id = $1", params![id]).await?.pop())
    }

    /// Oldest first.
    pub async fn runs_by_id(&self, ids: &[RunId]) -> Result<Vec<Run>> {
        let rows = ids.iter().map(|id| params![id]).collect();
        let rows = self.read_rows("SELECT * FROM runs WHERE id IN (VALUES {rows})", rows).await?;
        let mut runs: Vec<_> = rows.iter().map(run).collect::<Result<_>>()?;
        runs.sort_by_key(|run| run.seq);
        Ok(runs)
    }

    pub async fn runs_after(&self, after: u64, limit: usize) -> Result<Vec<Run>> {
        self.select_runs("seq > $1 ORDER BY seq LIMIT $2", params![after, limit]).await
    }

    /// Newest first.
    pub async fn runs_before(&self, before: u64, limit: usize) -> Result<Vec<Run>> {
        self.select_runs("seq < $1 ORDER BY seq DESC LIMIT $2", params![before, limit]).await
    }

    /// Newest first.
    pub async fn conversation(&self, conversation: &KeyedHash, limit: usize) -> Result<Vec<Run>> {
        self.select_runs("conversation = $1 ORDER BY seq DESC LIMIT $2", params![conversation, limit]).await
    }

    /// All their tokens since `since`, and how many were stored before the run with the number `before`.
    pub async fn routed_spending(&self, since: DateTime<Utc>, before: u64) -> Result<Spending> {
        let sql = "SELECT count(*) FILTER (WHERE parent IS NULL AND seq < $2) AS runs,
            CAST(coalesce(sum(input_tokens + output_tokens), 0) AS BIGINT) AS tokens
            FROM runs WHERE routed = 1 AND created_at >= $1";
        let row = self.read(sql, params![since, before]).await?.pop();
        let count = |column| row.as_ref().map_or(Ok(0), |row| row.count(column));
        Ok(Spending { runs: count("runs")?, tokens: count("tokens")? })
    }

    pub async fn last_asked(&self) -> Result<Option<Run>> {
        Ok(self.select_runs("by_person = 1 ORDER BY seq DESC LIMIT 1", params![]).await?.pop())
    }

    /// How many runs have this root.
    pub async fn family_size(&self, root: &RunId) -> Result<usize> {
        Ok(self.read("SELECT seq FROM runs WHERE root = $1", params![root]).await?.len())
    }

    async fn select_runs(&self, clause: &str, params: Vec<Value>) -> Result<Vec<Run>> {
        self.read(&format!("SELECT * FROM runs WHERE {clause}"), params).await?.iter().map(run).collect()
    }

    /// Makes one conversation forget its runs or, with none named, all but the sub-agents'. Returns how many runs.
    pub async fn reset_conversations(&self, only: Option<&KeyedHash>, now: DateTime<Utc>) -> Result<usize> {
        let mut tx = self.begin(now).await?;
        tx.reserve("steps", 0).await?;
        let sql = "SELECT id, brief FROM runs WHERE conversation = coalesce($1, conversation) AND parent IS NULL";
        let mut ids = Vec::new();
        for row in tx.run(sql, params![only]).await? {
            if row.json::<Brief>("brief")?.handoff.is_none() {
                ids.push(params![row.get::<String>("id")?]);
            }
        }
        let forgotten = ids.len();
        tx.run_rows("UPDATE runs SET conversation = NULL WHERE id IN (VALUES {rows})", ids).await?;
        tx.commit().await?;
        Ok(forgotten)
    }

    pub async fn run_stats(&self, conversation: Option<&KeyedHash>) -> Result<RunStats> {
        let sums = ["iterations", "tool_calls", "input_tokens", "output_tokens", "millis"]
            .map(|column| format!("CAST(coalesce(sum({column}), 0) AS BIGINT) AS {column}"))
            .join(", ");
        let (filter, params) = match conversation {
            Some(conversation) => ("WHERE conversation = $1", params![conversation]),
            None => ("", params![]),
        };
        let sql = format!(
            "SELECT count(*) AS runs, count(DISTINCT conversation) AS conversations, {sums},
                count(*) FILTER (WHERE state IN ('queued', 'running')) AS active,
                count(*) FILTER (WHERE state = 'waiting') AS waiting, count(*) FILTER (WHERE state = 'failed') AS failed
            FROM runs {filter}"
        );
        let Some(row) = self.read(&sql, params).await?.pop() else { return Ok(RunStats::default()) };
        let metrics = metrics(&row)?;
        Ok(RunStats {
            runs: row.count("runs")?,
            active: row.count("active")?,
            waiting: row.count("waiting")?,
            failed: row.count("failed")?,
            conversations: row.count("conversations")?,
            metrics,
            total_tokens: metrics.tokens(),
        })
    }
}

pub(super) fn run(row: &Row) -> Result<Run> {
    let brief: Brief = row.json("brief")?;
    Ok(Run {
        seq: row.count("seq")?,
        id: row.parse("id")?,
        state: row.parse("state")?,
        ending: row.maybe_parse("ending")?,
        agent: brief.agent.clone(),
        message: row.maybe_parse("message")?,
        parent: row.maybe_parse("parent")?,
        root: row.parse("root")?,
        conversation: row.maybe_parse("conversation")?,
        marked: row.flag("marked")?,
        task: row.get("task")?,
        handoff: brief.handoff.clone(),
        final_answer: row.get("answer")?,
        error: row.get("error")?,
        waits_for: row.get("waits_for")?,
        todo_items: row.json("todo")?,
        metrics: metrics(row)?,
        created_at: row.time("created_at")?,
        updated_at: row.time("updated_at")?,
        brief,
    })
}

fn metrics(row: &Row) -> Result<Metrics> {
    Ok(Metrics {
        iterations: row.count("iterations")?,
        tool_calls_count: row.count("tool_calls")?,
        input_tokens: row.count("input_tokens")?,
        output_tokens: row.count("output_tokens")?,
        millis: row.count("millis")?,
    })
}
