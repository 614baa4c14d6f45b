//! Putting a message into its case.

use std::collections::HashMap;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use crate::domain::action::{Action, Destination, Intent};
use crate::domain::button::Choice;
use crate::domain::case::{CaseChange, CaseEntry};
use crate::domain::id::{AccountId, CaseId, KeyedHash, MessageId};
use crate::domain::notification::Notification;
use crate::evidence::entry::Fact;
use crate::store::Transaction;
use crate::store::owners::same_owner;
use crate::store::sql::{Row, json, params};

/// A private chat is one thread for ever, so a case that was resolved longer ago than this is not joined.
const JOINABLE_FOR: TimeDelta = TimeDelta::days(30);
const MAX_ORDER_IDS: usize = 20;

impl Transaction<'_> {
    pub(in crate::store) fn case_key(&self, key: &str) -> KeyedHash {
        self.store.keys.hash("tie", key)
    }

    /// The cases that these entries of one account could join, which are those of the same owner and audience. It is
    /// one query for a batch, since most messages join none.
    pub(in crate::store) async fn joinable_cases(
        &mut self,
        account: &AccountId,
        entries: &[&CaseEntry],
    ) -> Result<HashMap<KeyedHash, CaseId>> {
        if !entries.is_empty() {
            // Holding the counter keeps two sources from each opening a case for one order.
            self.reserve("cases", 0).await?;
        }
        let keys = entries.iter().flat_map(|entry| entry.keys.sought.iter().chain([&entry.keys.content]));
        let rows = keys.map(|key| params![&self.case_key(key), self.now - JOINABLE_FOR, account]).collect();
        let sql = format!(
            "SELECT k.hash, k.case_id, c.origin FROM (VALUES {{rows}}) AS v JOIN case_keys k ON k.hash = v.column1
            JOIN cases c ON c.id = k.case_id
            WHERE (c.state <> 'resolved' OR c.updated_at > v.column2) AND {} ORDER BY c.seq",
            same_owner("c.origin", "v.column3")
        );
        let read = |row: &Row| Ok((row.parse("hash")?, row.parse("case_id")?, row.parse("origin")?));
        let found: Vec<(KeyedHash, CaseId, AccountId)> =
            self.run_rows(&sql, rows).await?.iter().map(read).collect::<Result<_>>()?;
        if found.is_empty() {
            return Ok(HashMap::new());
        }
        let origins: Vec<_> = found.iter().map(|(.., origin)| origin).chain([account]).collect();
        let audiences = self.audiences(origins.into_iter()).await?;
        let alike = found.into_iter().filter(|(.., origin)| audiences.get(origin) == audiences.get(account));
        Ok(alike.map(|(hash, case, _)| (hash, case)).collect())
    }

    /// Joins the message to its case or, for a complaint, opens one. Returns the escalations if it did either.
    pub(in crate::store) async fn file_in_case(
        &mut self,
        (account, message): (&AccountId, &MessageId),
        entry: CaseEntry,
        known: &mut HashMap<KeyedHash, CaseId>,
        raise_at: DateTime<Utc>,
    ) -> Result<Option<Vec<Intent>>> {
        let CaseEntry { complaint, only_thanks, keys, mut notification, mut channels } = entry;
        let content = self.case_key(&keys.content);
        let copied = known.get(&content).cloned();
        let is_news = copied.is_none() && !only_thanks;
        let joined = copied.or_else(|| keys.sought.iter().find_map(|key| known.get(&self.case_key(key))).cloned());
        if joined.is_none() && !complaint {
            return Ok(None);
        }
        let case = joined.clone().unwrap_or_else(|| CaseId::derive(&[message.as_str()]));
        let sql = "INSERT INTO case_messages SELECT seq, $2 FROM messages WHERE id = $1
            ON CONFLICT (seq) DO UPDATE SET case_id = $2 RETURNING seq";
        let seq = self.one(sql, params![message, &case]).await?.count("seq")?;
        let filed = keys.filed.iter().map(|key| self.case_key(key)).chain([content.clone()]);
        let filed: HashMap<_, _> = filed.map(|key| (key, case.clone())).collect();
        let sql = "INSERT INTO case_keys VALUES {rows} ON CONFLICT DO NOTHING";
        self.run_rows(sql, filed.iter().map(|(key, case)| params![key, case]).collect()).await?;
        known.extend(filed);

        let changed =
            |change| Fact::CaseChanged { case: case.clone(), message: message.clone(), change, by: None, person: None };
        if joined.is_some() && !is_news {
            self.run("UPDATE cases SET messages = messages + 1 WHERE id = $1", params![&case]).await?;
            self.facts.push(changed(CaseChange::Added));
            return Ok(Some(Vec::new()));
        }

        notification.case = Some(case.clone());
        let buttons =
            [Choice::Acknowledge(case.clone()).button("Acknowledge"), Choice::Resolve(case.clone()).button("Resolve")];
        notification.buttons.splice(..0, buttons);
        if joined.is_some() {
            for before in self.lock("SELECT * FROM cases WHERE id = $1", params![&case]).await? {
                notification.case_number = Some(before.count("seq")?);
                merge(&mut notification.order_ids, super::latest(&before)?.order_ids);
                notification.order_ids.truncate(MAX_ORDER_IDS);
                let routed = std::mem::replace(&mut channels, before.json("channels")?);
                merge(&mut channels, if complaint { routed } else { Vec::new() });
            }
            notification.follow_up = true;
            notification.summary.insert_str(0, "A follow-up: ");
            let sql = "UPDATE cases SET state = 'open', notification = $2, channels = $3, messages = messages + 1,
                content = $4, latest = $5, raised = 0, raise_at = $6, reopened_at = $7, updated_at = $7, origin = $8,
                snoozed_until = NULL WHERE id = $1";
            let (about, to) = (json(&notification)?, json(&channels)?);
            self.run(sql, params![&case, about, to, &content, seq, raise_at, self.now, account]).await?;
            self.facts.push(changed(CaseChange::Joined));
        } else {
            let number = self.reserve("cases", 1).await? + 1;
            notification.case_number = Some(number);
            let sql =
                "INSERT INTO cases (id, notification, channels, content, latest, raise_at, opened_at, origin, seq,
                    state, messages, raised, reopened_at, updated_at)
                VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'open', 1, 0, $7, $7)";
            let (about, to) = (json(&notification)?, json(&channels)?);
            self.run(sql, params![&case, about, to, &content, seq, raise_at, self.now, account, number]).await?;
            let (case, message) = (case.clone(), message.clone());
            self.facts.push(Fact::CaseOpened { case, message, priority: notification.priority });
        }
        // The copies of a mail have one cause, so a channel hears of them once even if each has a case of its own.
        Ok(Some(escalations(content.as_str(), &notification, channels)))
    }
}

/// A case is one thread on each channel, so that its notifications come in order.
pub fn escalations(cause: &str, notification: &Notification, channels: Vec<Destination>) -> Vec<Intent> {
    let thread = notification.case.as_ref().map_or(cause, CaseId::as_str);
    let action = Action::Escalate { notification: notification.clone() };
    channels
        .into_iter()
        .map(|to| Intent::new(cause, notification.message.as_ref(), to, thread, action.clone()))
        .collect()
}

fn merge<T: PartialEq>(into: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !into.contains(&item) {
            into.push(item);
        }
    }
}
