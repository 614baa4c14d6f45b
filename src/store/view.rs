//! Reading the store for people. As JSON these types are what `log`, `why` and `status` print.

use std::collections::HashMap;

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use serde::Serialize;

use super::sql::{Row, Value, params};
use super::{Part, Store};
use crate::config::Config;
use crate::domain::action::{ActionKind, ActionState, Destination, Skip};
use crate::domain::id::{AccountId, ActionId, MessageId};
use crate::domain::message::{Details, EventType, PullRequest};
use crate::domain::verdict::{Label, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MessageState {
    Queued,
    Done,
    Quarantined,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct MessageView {
    pub seq: u64,
    pub id: MessageId,
    #[serde(skip)]
    pub account: AccountId,
    pub source: String,
    pub event_type: EventType,
    pub received_at: DateTime<Utc>,
    pub from: Option<String>,
    /// The name that its sender gave.
    pub name: Option<String>,
    /// The date that its sender gave.
    pub date: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub is_chat: bool,
    pub subject: Option<String>,
    /// Where a person can open the original.
    pub link: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = PullRequest)]
    pub pull_request: Option<PullRequest>,
    pub label: Option<Label>,
    pub state: MessageState,
    /// Why it is quarantined, or was until it was dismissed.
    pub error: Option<String>,
    #[serde(skip)]
    pub verdict: Option<Verdict>,
    pub actions: Vec<ActionView>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct ActionView {
    pub id: ActionId,
    #[serde(skip)]
    pub message: Option<MessageId>,
    pub kind: ActionKind,
    pub state: ActionState,
    #[serde(skip)]
    pub destination: Destination,
    pub channel: Option<String>,
    pub attempts: u64,
    /// The last failure, or why it was skipped or undone.
    pub note: Option<String>,
    #[serde(skip)]
    pub skip: Option<Skip>,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Overview {
    pub messages: MessageCounts,
    pub actions: ActionCounts,
    pub cases: CaseCounts,
    pub approvals: ApprovalCounts,
    pub sources: Vec<SourceHealth>,
    pub channels: Vec<PartHealth>,
    pub calendars: Vec<PartHealth>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct PartHealth {
    pub name: String,
    pub healthy: bool,
    pub error: Option<String>,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct MessageCounts {
    pub queued: u64,
    pub done: u64,
    pub quarantined: u64,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct ActionCounts {
    pub ready: u64,
    /// Those of `ready` whose last attempt failed.
    pub retrying: u64,
    pub failed: u64,
    pub unknown: u64,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct CaseCounts {
    pub open: u64,
    pub acknowledged: u64,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct ApprovalCounts {
    pub pending: u64,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct SourceHealth {
    pub name: String,
    pub healthy: bool,
    pub last_sync: Option<DateTime<Utc>>,
    /// Authentic deliveries that were no message.
    pub ignored: u64,
    pub error: Option<String>,
}

const MESSAGES: &str = "SELECT seq, id, account, source, details, event_type, received_at, sender, subject, state, verdict, error FROM messages";
const ACTIONS: &str = "SELECT id, message, kind, state, destination, attempts, note, skip FROM actions";

impl Store {
    /// Up to `limit` messages after `seq`, in order.
    pub async fn messages_after(&self, seq: u64, limit: usize) -> Result<Vec<MessageView>> {
        self.messages("seq > $1 ORDER BY seq LIMIT $2", params![seq, limit]).await
    }

    /// The `seq` of the newest message.
    pub async fn last_message(&self) -> Result<u64> {
        self.counter("messages").await
    }

    pub async fn message(&self, id: &MessageId) -> Result<Option<MessageView>> {
        Ok(self.messages("id = $1", params![id]).await?.pop())
    }

    /// `clause` is what follows `WHERE`, and has no `OR` outside brackets.
    pub(super) async fn messages(&self, clause: &str, params: Vec<Value>) -> Result<Vec<MessageView>> {
        let rows = self.read(&format!("{MESSAGES} WHERE {} AND {clause}", self.visible("account")), params).await?;
        let mut messages: Vec<_> = rows.iter().map(message_view).collect::<Result<_>>()?;
        let ids = messages.iter().map(|message| params![&message.id]).collect();
        let mut actions: HashMap<_, Vec<_>> = HashMap::new();
        for row in self.read_rows(&format!("{ACTIONS} WHERE message IN (VALUES {{rows}}) ORDER BY seq"), ids).await? {
            let action = action_view(&row)?;
            actions.entry(action.message.clone()).or_default().push(action);
        }
        for message in &mut messages {
            message.actions = actions.remove(&Some(message.id.clone())).unwrap_or_default();
        }
        Ok(messages)
    }

    pub async fn actions(&self, ids: &[ActionId]) -> Result<Vec<ActionView>> {
        let sql = format!("{ACTIONS} WHERE id IN (VALUES {{rows}}) AND {} ORDER BY seq", self.visible_action());
        self.read_rows(&sql, ids.iter().map(|id| params![id]).collect()).await?.iter().map(action_view).collect()
    }

    /// The oldest actions whose last attempt failed.
    pub async fn troubled_actions(&self, limit: usize) -> Result<Vec<ActionView>> {
        let sql = format!(
            "{ACTIONS} WHERE seq IN (SELECT seq FROM actions WHERE state IN ('failed', 'unknown')
                UNION ALL SELECT seq FROM actions WHERE state = 'ready' AND failures > 0) AND {} ORDER BY seq LIMIT $1",
            self.visible_action()
        );
        self.read(&sql, params![limit]).await?.iter().map(action_view).collect()
    }

    /// Counts only what is unfinished, so that its cost does not grow with the history.
    pub async fn overview(&self, sources: &[&str], now: DateTime<Utc>) -> Result<Overview> {
        let (message, action) = (self.visible("account"), self.visible_action());
        let (case, approval) = (self.visible("origin"), self.visible_or_none("account"));
        let sql = &format!(
            "SELECT (SELECT value FROM counters WHERE name = 'messages') AS total,
            (SELECT count(*) FROM messages WHERE state = 'queued' AND {message}) AS queued,
            (SELECT count(*) FROM messages WHERE state = 'quarantined' AND {message}) AS quarantined,
            (SELECT count(*) FROM actions WHERE state = 'ready' AND {action}) AS ready,
            (SELECT count(*) FROM actions WHERE state = 'ready' AND failures > 0 AND {action}) AS retrying,
            (SELECT count(*) FROM actions WHERE state IN ('failed', 'unknown') AND {action}) AS stuck,
            (SELECT count(*) FROM actions WHERE state IN ('failed', 'unknown') AND state = 'failed' AND {action}) AS failed,
            (SELECT count(*) FROM cases WHERE state = 'open' AND {case}) AS open_cases,
            (SELECT count(*) FROM cases WHERE state = 'acknowledged' AND {case}) AS acknowledged,
            (SELECT count(*) FROM approvals WHERE state = 'pending' AND deadline > $1 AND {approval}) AS pending"
        );
        let mut overview = Overview { sources: self.source_health(sources, now).await?, ..Overview::default() };
        for row in self.read(sql, params![now]).await? {
            let (queued, quarantined, failed) = (row.count("queued")?, row.count("quarantined")?, row.count("failed")?);
            let done = match self.view.is_all() {
                true => row.count("total")? - queued - quarantined,
                false => {
                    self.totals().await?.iter().filter(|(name, _)| name.parse::<Label>().is_ok()).map(|(_, n)| n).sum()
                }
            };
            overview.messages = MessageCounts { queued, quarantined, done };
            let (ready, retrying) = (row.count("ready")?, row.count("retrying")?);
            overview.actions = ActionCounts { ready, retrying, failed, unknown: row.count("stuck")? - failed };
            overview.cases = CaseCounts { open: row.count("open_cases")?, acknowledged: row.count("acknowledged")? };
            overview.approvals = ApprovalCounts { pending: row.count("pending")? };
        }
        Ok(overview)
    }

    /// As `overview`, with the health of the channels and calendars that are in view.
    pub async fn full_overview(&self, config: &Config, now: DateTime<Utc>) -> Result<Overview> {
        let mut overview = self.overview(&config.sources_in(&self.view), now).await?;
        Overview { channels: overview.channels, calendars: overview.calendars, .. } = Overview::unstarted(config);
        for outage in self.outages(now).await?.into_iter().filter(|outage| !outage.recovered) {
            let (parts, name) = match outage.part {
                Part::Destination(Destination::Channel(name)) => (&mut overview.channels, name),
                Part::Calendar(name) => (&mut overview.calendars, name),
                Part::Destination(_) => continue,
            };
            let failing = PartHealth { name, healthy: false, error: Some(outage.failure.text) };
            match parts.iter_mut().find(|part| part.name == failing.name) {
                Some(part) => *part = failing,
                // A mailbox's own calendar has no entry in the configuration.
                None if config.source_names().contains(&failing.name.as_str()) => parts.push(failing),
                None => {}
            }
        }
        Ok(overview)
    }

    pub async fn source_health(&self, sources: &[&str], now: DateTime<Utc>) -> Result<Vec<SourceHealth>> {
        let mut sources = Overview::empty(sources).sources;
        for row in self.read("SELECT source, last_sync, fresh_until, ignored, error FROM health", params![]).await? {
            let name: String = row.get("source")?;
            if let Some(source) = sources.iter_mut().find(|source| source.name == name) {
                source.last_sync = row.maybe_time("last_sync")?.map(|time| time.trunc_subsecs(0));
                source.ignored = row.count("ignored")?;
                source.error = row.get("error")?;
                source.healthy = source.error.is_none() && now <= row.time("fresh_until")?;
            }
        }
        for outage in self.outages(now).await?.into_iter().filter(|outage| !outage.recovered) {
            let Part::Destination(Destination::Mailbox(account) | Destination::Correspondent(account)) = &outage.part
            else {
                continue;
            };
            let name = self.ownerships(Some(account)).await?.pop().map(|(_, ownership)| ownership.source);
            if let Some(source) = sources.iter_mut().find(|source| Some(&source.name) == name.as_ref()) {
                let what = outage.kind.map_or("send".into(), |kind| kind.to_string());
                let before = source.error.take().map_or(String::new(), |error| format!("{error}; and "));
                source.error = Some(format!("{before}it cannot {what}: {}", outage.failure.text));
                source.healthy = false;
            }
        }
        Ok(sources)
    }
}

impl SourceHealth {
    pub fn condition(&self) -> &'static str {
        match (&self.error, self.healthy, self.last_sync) {
            (Some(_), ..) => "stopped",
            (None, true, _) => "healthy",
            (None, false, Some(_)) => "overdue",
            (None, false, None) => "never synced",
        }
    }
}

impl Overview {
    /// Before anything has been stored.
    pub fn unstarted(config: &Config) -> Self {
        let well = |name: &String| PartHealth { name: name.clone(), healthy: true, error: None };
        Self {
            channels: config.channels.iter().map(|channel| well(&channel.name)).collect(),
            calendars: config.calendars.iter().map(|calendar| well(&calendar.name)).collect(),
            ..Self::empty(&config.source_names())
        }
    }

    /// The channels and calendars, each after the word for what it is.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, &PartHealth)> {
        self.channels.iter().map(|part| ("Channel", part)).chain(self.calendars.iter().map(|part| ("Calendar", part)))
    }

    pub fn is_healthy(&self) -> bool {
        self.sources.iter().all(|source| source.healthy) && self.parts().all(|(_, part)| part.healthy)
    }

    fn empty(sources: &[&str]) -> Self {
        let sources = sources.iter().map(|&name| SourceHealth { name: name.into(), ..SourceHealth::default() });
        Self { sources: sources.collect(), ..Self::default() }
    }
}

fn message_view(row: &Row) -> Result<MessageView> {
    // A damaged column of one row must not hide a whole list.
    let verdict: Option<Verdict> = row.maybe_json("verdict").unwrap_or_default();
    let Details { link, pull_request, conversation, name, date } =
        row.maybe_json("details").ok().flatten().unwrap_or_default();
    Ok(MessageView {
        seq: row.count("seq")?,
        id: row.parse("id")?,
        account: row.parse("account")?,
        source: row.get("source")?,
        event_type: row.parse("event_type")?,
        received_at: row.time("received_at")?.trunc_subsecs(0),
        from: row.get("sender")?,
        name,
        date,
        is_chat: conversation.is_some(),
        subject: row.get("subject")?,
        link,
        pull_request,
        label: verdict.as_ref().map(|verdict| verdict.label),
        state: row.parse("state")?,
        error: row.get("error")?,
        verdict,
        actions: Vec::new(),
    })
}

fn action_view(row: &Row) -> Result<ActionView> {
    // An action whose destination cannot be read has failed for that, and is shown with that note.
    let destination = row.json("destination").unwrap_or(Destination::Log);
    Ok(ActionView {
        id: row.parse("id")?,
        message: row.maybe_parse("message")?,
        kind: row.parse("kind")?,
        state: row.parse("state")?,
        channel: if let Destination::Channel(name) = &destination { Some(name.clone()) } else { None },
        destination,
        attempts: row.count("attempts")?,
        note: row.get("note")?,
        skip: row.maybe_json("skip").unwrap_or_default(),
    })
}
