//! Cases: a complaint stays open until somebody has taken it.

mod correcting;
mod earlier;
mod edit;
mod filing;
mod raising;

use std::collections::HashMap;

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use serde::Serialize;
use utoipa::ToSchema;

pub use self::edit::CaseEdit;
pub(super) use self::filing::escalations;
pub use self::raising::Raise;
use super::sql::{Row, Value, params};
use super::{MessageView, Store};
use crate::domain::case::CaseState;
use crate::domain::id::{AccountId, CaseId, MessageId, NotificationId};
use crate::domain::notification::{Notification, NotificationKind, Priority};

/// One search reads the messages of at most this many cases, and then offers the next ones.
const STRETCH: u64 = 10_000;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CaseView {
    /// Its short number, which commands and the API take in place of its id.
    pub seq: u64,
    #[schema(value_type = String)]
    pub id: CaseId,
    /// The account of its latest message.
    #[serde(skip)]
    pub origin: Option<AccountId>,
    pub state: CaseState,
    /// The id of the person who has it.
    pub assignee: Option<String>,
    /// It is not raised before this time, and is open again from then on.
    pub snoozed_until: Option<DateTime<Utc>>,
    #[schema(value_type = String)]
    pub priority: Priority,
    /// This and the next four describe the message that last opened it.
    #[schema(value_type = Option<String>)]
    pub message: Option<MessageId>,
    pub source: String,
    pub from: Option<String>,
    pub subject: String,
    pub link: Option<String>,
    pub order_ids: Vec<String>,
    /// How many messages it holds.
    pub messages: u64,
    /// Oldest first.
    pub message_ids: Vec<MessageId>,
    /// How often it has been raised since a message last opened it.
    pub raised: u64,
    pub opened_at: DateTime<Utc>,
    /// When its first message reached its source, which may be before Postroom saw it.
    #[serde(skip)]
    pub since: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CaseNote {
    pub at: DateTime<Utc>,
    /// A person's id, or null for the operator.
    pub author: Option<String>,
    pub text: String,
}

#[derive(Debug, Default)]
pub struct CaseSearch {
    /// With none, every state.
    pub states: Vec<CaseState>,
    /// The ids of the assignees, where an empty one stands for nobody. With none, everybody's.
    pub assignees: Vec<String>,
    pub snoozed: Option<bool>,
    /// A case's number, or words as for a search of messages.
    pub words: String,
    pub newest_first: bool,
}

impl Store {
    pub async fn cases(&self, state: Option<CaseState>, after: u64, limit: usize) -> Result<Vec<CaseView>> {
        let search = CaseSearch { states: Vec::from_iter(state), ..CaseSearch::default() };
        Ok(self.search_cases(&search, Some(after), limit).await?.0)
    }

    /// The cases beyond the number `past`, and the `past` with which to go on, unless the end has been reached.
    pub async fn search_cases(
        &self,
        search: &CaseSearch,
        past: Option<u64>,
        limit: usize,
    ) -> Result<(Vec<CaseView>, Option<u64>)> {
        let end = self.counter("cases").await? + 1;
        let number = search.words.trim().trim_start_matches('#').parse::<i64>().ok();
        let stretch = if search.words.trim().is_empty() { end } else { STRETCH + 1 };
        let (after, before, order) = if search.newest_first {
            let before = past.unwrap_or(end).min(end);
            (before.saturating_sub(stretch), before, "DESC")
        } else {
            let after = past.unwrap_or(0).min(end);
            (after, end.min(after + stretch), "")
        };

        let mut params = params![after, before, limit];
        let mut clause = "seq > $1 AND seq < $2".to_owned();
        let mut one_of = |column: &str, values: Vec<String>| {
            let first = params.len() + 1;
            params.extend(values.into_iter().map(Value::from));
            let places: Vec<_> = (first..=params.len()).map(|place| format!("${place}")).collect();
            clause.extend((!places.is_empty()).then(|| format!(" AND {column} IN ({})", places.join(", "))));
        };
        one_of("state", search.states.iter().map(ToString::to_string).collect());
        one_of("coalesce(assignee, '')", search.assignees.clone());
        clause.extend(search.snoozed.map(|it| format!(" AND snoozed_until IS {} NULL", if it { "NOT" } else { "" })));
        if !search.words.trim().is_empty() {
            let words = self.having_words(&search.words, &mut params);
            params.push(number.into());
            clause += &format!(
                " AND (seq = ${} OR EXISTS (SELECT 1 FROM case_messages k JOIN messages ON messages.seq = k.seq
                    WHERE k.case_id = cases.id {words}))",
                params.len()
            );
        }
        let found = self.cases_where(&format!("{clause} ORDER BY seq {order} LIMIT $3"), params).await?;
        let edge = if search.newest_first { after + 1 } else { before.saturating_sub(1) };
        let next = found.last().filter(|_| found.len() == limit).map_or(edge, |last| last.seq);
        Ok((found, Some(next).filter(|&next| if search.newest_first { next > 1 } else { next + 1 < end })))
    }

    /// Finds a case by its id or by its number.
    pub async fn case(&self, name: &str) -> Result<Option<CaseView>> {
        let name = name.trim().trim_start_matches('#');
        Ok(self.cases_where("(id = $1 OR seq = $2)", params![name, name.parse::<i64>().ok()]).await?.pop())
    }

    /// The cases that hold any of the messages with these numbers.
    pub async fn cases_holding(&self, messages: Vec<u64>) -> Result<Vec<CaseView>> {
        let numbers: Vec<_> = messages.iter().chain([&0]).map(ToString::to_string).collect();
        let clause = format!("id IN (SELECT k.case_id FROM case_messages k WHERE k.seq IN ({}))", numbers.join(", "));
        self.cases_where(&clause, params![]).await
    }

    /// The newest `limit` messages of a case, oldest first.
    pub async fn messages_of(&self, case: &CaseView, limit: usize) -> Result<Vec<MessageView>> {
        let clause = "seq IN (SELECT k.seq FROM case_messages k WHERE k.case_id = $1 ORDER BY k.seq DESC LIMIT $2)
            ORDER BY seq";
        self.messages(clause, params![&case.id, limit]).await
    }

    /// Oldest first.
    pub async fn notes_of(&self, case: &CaseView) -> Result<Vec<CaseNote>> {
        let rows = self.read("SELECT * FROM case_notes WHERE case_id = $1 ORDER BY at", params![&case.id]).await?;
        let note = |row: &Row| {
            Ok(CaseNote { at: row.time("at")?.trunc_subsecs(0), author: row.get("author")?, text: row.get("text")? })
        };
        rows.iter().map(note).collect()
    }

    async fn cases_where(&self, clause: &str, params: Vec<Value>) -> Result<Vec<CaseView>> {
        let sql = format!("SELECT * FROM cases WHERE {} AND {clause}", self.visible("origin"));
        let mut cases: Vec<_> = self.read(&sql, params).await?.iter().map(case_view).collect::<Result<_>>()?;
        let sql = format!(
            "SELECT k.case_id, m.id, e.since FROM case_messages k JOIN messages m ON m.seq = k.seq
            LEFT JOIN enquiries e ON e.seq = k.seq
            WHERE k.case_id IN (VALUES {{rows}}) AND {} ORDER BY k.seq",
            self.visible("m.account")
        );
        let positions: HashMap<CaseId, usize> = cases.iter().map(|case| case.id.clone()).zip(0..).collect();
        for row in self.read_rows(&sql, cases.iter().map(|case| params![&case.id]).collect()).await? {
            if let Some(case) = positions.get(&row.parse("case_id")?).and_then(|&position| cases.get_mut(position)) {
                case.message_ids.push(row.parse("id")?);
                case.since = case.since.min(row.maybe_time("since")?.unwrap_or(case.since));
            }
        }
        Ok(cases)
    }
}

/// A case whose stored notification cannot be read still has to be seen, and must not hide the others.
fn latest(row: &Row) -> Result<Notification> {
    row.json("notification").or_else(|_| {
        let (case, subject) = (row.parse::<CaseId>("id")?, "A case whose record is damaged".into());
        let (id, summary) = (NotificationId::derive(&[case.as_str()]), "Look for the complaint in the mailbox.".into());
        Ok(Notification {
            case: Some(case),
            ..Notification::new(id, NotificationKind::Complaint, "", subject, summary)
        })
    })
}

/// Without its `message_ids`.
fn case_view(row: &Row) -> Result<CaseView> {
    let Notification { priority, message, source, from, subject, link, order_ids, .. } = latest(row)?;
    Ok(CaseView {
        seq: row.count("seq")?,
        id: row.parse("id")?,
        origin: row.maybe_parse("origin")?,
        state: row.parse("state")?,
        assignee: row.get("assignee")?,
        snoozed_until: row.maybe_time("snoozed_until")?.map(|time| time.trunc_subsecs(0)),
        priority,
        message,
        source,
        from,
        subject,
        link,
        order_ids,
        messages: row.count("messages")?,
        message_ids: Vec::new(),
        raised: row.count("raised")?,
        opened_at: row.time("opened_at")?.trunc_subsecs(0),
        since: row.time("opened_at")?,
        updated_at: row.time("updated_at")?.trunc_subsecs(0),
    })
}
