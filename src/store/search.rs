//! Finding messages. Each search reads a bounded stretch of the history, so none grows slower with it.

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::inbox::unpack;
use super::sql::{Row, Value, params};
use super::tallies::step;
use super::{MessageState, MessageView, Store};
use crate::domain::action::{Action, ActionKind};
use crate::domain::id::{ActionId, MessageId};
use crate::domain::message::Format;
use crate::domain::notification::NotificationKind;
use crate::domain::place::Place;
use crate::domain::text;
use crate::domain::verdict::Label;

const STRETCH: u64 = 50_000;
const MAX_WORDS: usize = 8;
const MAX_WORD_BYTES: usize = 200;

/// A message as it was stored, and where it lies now.
pub struct Original {
    pub format: Format,
    pub raw: Vec<u8>,
    pub place: Option<Place>,
}

#[derive(Debug, Default)]
pub struct Search {
    /// Each must be in the subject or in the sender's name or address, or be an order id.
    pub words: String,
    pub since: Option<DateTime<Utc>>,
    pub source: Option<String>,
    pub label: Option<Label>,
    pub state: Option<MessageState>,
}

/// SQLite's `lower` knows only ASCII, so any other word is also looked for as people usually write it.
fn spellings(word: &str) -> BTreeSet<String> {
    let lower = word.to_lowercase();
    let mut letters = lower.chars();
    let capitalised = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    [word.to_owned(), word.to_uppercase(), capitalised, lower].map(|it| it.to_ascii_lowercase()).into()
}

impl Store {
    /// A text or a list in a column of JSON. One that is damaged has none, where a cast would fail the query.
    fn field(&self, column: &str, name: &str) -> String {
        match self.postgres {
            true => format!(r#"substring({column} FROM '"{name}":("(?:[^"\\]|\\.)*"|\[[^]]*\])')"#),
            false => format!("(CASE WHEN json_valid({column}) THEN {column} ->> '{name}' END)"),
        }
    }

    /// The conditions on `messages`, each after an `AND`, that it has these words. They are added to `params`.
    pub(super) fn having_words(&self, words: &str, params: &mut Vec<Value>) -> String {
        let (name, orders) = (self.field("details", "name"), self.field("verdict", "order_ids"));
        let mut clause = String::new();
        for word in words.split_whitespace().take(MAX_WORDS) {
            let word = text::cut(word.trim_start_matches('#'), MAX_WORD_BYTES);
            let matches = spellings(word).into_iter().map(|word| {
                params.push(word.replace('!', "!!").replace('%', "!%").replace('_', "!_").into());
                let word = format!("lower(${})", params.len());
                format!(
                    r#"lower(coalesce(subject, '') || ' ' || coalesce(sender, '') || ' ' || coalesce({name}, ''))
                        LIKE '%' || {word} || '%' ESCAPE '!'
                    OR lower({orders}) LIKE '%"' || {word} || '"%' ESCAPE '!'"#
                )
            });
            clause += &format!(" AND ({})", Vec::from_iter(matches).join(" OR "));
        }
        clause
    }

    /// How much of each sender's mail was archived in this time, and is still there. The most come first.
    pub async fn archived_by_sender(&self, since: DateTime<Utc>, until: DateTime<Utc>) -> Result<Vec<(String, u64)>> {
        let sql = format!(
            "SELECT coalesce(m.from_address, 'unknown') AS address, count(*) AS n
            FROM actions a JOIN messages m ON m.id = a.message
            WHERE a.kind = 'archive' AND a.state = 'done' AND a.updated_at >= $1 AND a.updated_at < $2 AND {}
            GROUP BY 1 ORDER BY 2 DESC, 1",
            self.visible("m.account")
        );
        let sender = |row: &Row| Ok((row.get("address")?, row.count("n")?));
        self.read(&sql, params![since, until]).await?.iter().map(sender).collect()
    }

    /// Newest first. It also returns the `before` with which to go on, unless the oldest message has been reached.
    pub async fn search(
        &self,
        search: &Search,
        before: Option<u64>,
        limit: usize,
    ) -> Result<(Vec<MessageView>, Option<u64>)> {
        let before = before.unwrap_or(u64::MAX).min(self.counter("messages").await? + 1);
        // The few that are quarantined have an index.
        let (after, indexed) = match search.state {
            Some(MessageState::Quarantined) => (0, "AND state = 'quarantined'"),
            _ => (before.saturating_sub(STRETCH + 1), ""),
        };
        let label = search.label.map(|label| format!("%{label}%"));
        let (state, since) = (search.state.map(|state| state.to_string()), search.since.unwrap_or_default());
        let mut params = params![after, before, search.source.clone(), state, label, since, limit];
        let (label_field, words) = (self.field("verdict", "label"), self.having_words(&search.words, &mut params));
        let clause = format!(
            "seq > $1 AND seq < $2 {indexed} AND source = coalesce($3, source) AND state = coalesce($4, state)
            AND ($5 IS NULL OR {label_field} LIKE $5) AND received_at >= $6 {words}"
        );
        let found = self.messages(&format!("{clause} ORDER BY seq DESC LIMIT $7"), params).await?;
        let next = found.last().filter(|_| found.len() == limit).map_or(after + 1, |last| last.seq);
        Ok((found, (next > 1).then_some(next)))
    }

    /// The newest messages for which an action of this kind was done or, in shadow mode, planned in that time, which
    /// is rounded as for `tallies`.
    pub async fn acted_on(
        &self,
        kind: ActionKind,
        (since, until): (DateTime<Utc>, DateTime<Utc>),
        limit: usize,
    ) -> Result<Vec<MessageView>> {
        let clause = "id IN (SELECT message FROM actions WHERE seq > $1 AND kind = $2
            AND state IN ('done', 'shadow') AND updated_at >= $3 AND updated_at < $4) ORDER BY seq DESC LIMIT $5";
        let after = self.counter("actions").await?.saturating_sub(STRETCH);
        self.messages(clause, params![after, kind.to_string(), step(since), step(until), limit]).await
    }

    /// None once its bytes are no longer kept, or are damaged.
    pub async fn original(&self, id: &MessageId) -> Result<Option<Original>> {
        let sql = &format!(
            "SELECT m.place, m.size, b.format, b.lz4 FROM messages m JOIN bodies b ON b.seq = m.seq WHERE m.id = $1 AND {}",
            self.visible("m.account")
        );
        let Some(row) = self.read(sql, params![id]).await?.pop() else { return Ok(None) };
        let Some(raw) = unpack(&row.get::<Vec<u8>>("lz4")?, row.count("size")?) else { return Ok(None) };
        Ok(Some(Original { format: row.parse("format")?, raw, place: row.maybe_json("place")? }))
    }

    pub async fn action(&self, id: &ActionId) -> Result<Option<Action>> {
        let rows = self
            .read(&format!("SELECT action FROM actions WHERE id = $1 AND {}", self.visible_action()), params![id])
            .await?;
        let action: Option<Action> = rows.first().map(|row| row.json("action")).transpose()?;
        Ok(if self.view.is_all() || !self.is_the_agents_answer(id, action.as_ref()).await? { action } else { None })
    }

    /// Such an answer is stored with the message that asked for it, and may quote mail that others cannot see.
    async fn is_the_agents_answer(&self, id: &ActionId, action: Option<&Action>) -> Result<bool> {
        let Some(Action::ChatReply { .. }) = action else {
            return Ok(action.and_then(Action::notification).is_some_and(|it| it.kind == NotificationKind::Answer));
        };
        let sql = "SELECT 1 FROM actions a JOIN runs r ON r.message = a.message WHERE a.id = $1 AND r.by_person = 1";
        Ok(!self.read(sql, params![id]).await?.is_empty())
    }
}
