//! Erasing all that is stored of one person.

use std::collections::HashSet;

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};

use super::{AT_ONCE, PER_COMMIT};
use crate::domain::action::{Action, ActionState, Skip};
use crate::domain::id::{MessageId, RunId};
use crate::domain::notification::Notification;
use crate::domain::verdict::{Reason, Signal, Verdict};
use crate::evidence::entry::Fact;
use crate::store::sql::{self, Row, json, params};
use crate::store::{Store, Transaction, open};

const ERASED: &str = "Erased at the operator's request.";

/// What shows that a text concerns a person: their address, or the id of one of their messages.
struct Traces<'a> {
    person: &'a str,
    messages: AhoCorasick,
}

impl Traces<'_> {
    fn are_in(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.messages.is_match(&text) || names(text.as_bytes(), self.person)
    }
}

impl Store {
    /// A mail address, or a chat's id for a person as `why` shows it.
    pub async fn messages_from(&self, person: &str) -> Result<Vec<MessageId>> {
        let person = person.to_lowercase();
        let sql = "SELECT id FROM messages WHERE lower(sender) = $1 OR from_address = $1 ORDER BY seq";
        let rows = self.read(sql, params![person.as_str()]).await?;
        let mut found: Vec<_> = rows.iter().map(|row| row.parse("id")).collect::<Result<_>>()?;
        // These could not be read, so only their bytes can tell.
        for row in self.read("SELECT id FROM messages WHERE error IS NOT NULL AND sender IS NULL", params![]).await? {
            let id = row.parse("id")?;
            let raw = self.original(&id).await?.map(|original| original.raw.to_ascii_lowercase()).unwrap_or_default();
            found.extend(names(&raw, &person).then_some(id));
        }
        Ok(found)
    }

    /// Removes all that is stored of these messages and of the person who sent them.
    pub async fn erase(&self, person: &str, messages: &[MessageId], now: DateTime<Utc>) -> Result<()> {
        let person = person.to_lowercase();
        let traces = Traces { person: &person, messages: AhoCorasick::new(messages.iter().map(MessageId::as_str))? };
        self.erase_runs(&traces, now).await?;
        for timer in self.timers(0, usize::MAX).await?.into_iter().filter(|timer| !timer.configured) {
            if timer.name.iter().chain([&timer.text]).any(|text| traces.are_in(text)) {
                self.cancel_timer(timer.id.as_str(), now).await?;
            }
        }
        // Before the messages, whose verdicts hold the order ids: an erasure that is cut off can be run again.
        self.erase_cases(messages, now).await?;
        for messages in messages.chunks(PER_COMMIT) {
            let mut tx = self.begin(now).await?;
            tx.hold_corrections().await?;
            for message in messages {
                tx.remove_example(message).await?;
                tx.erase_message(message).await?;
            }
            for table in ["approvals", "corrections", "meetings"] {
                let sql = format!("DELETE FROM {table} WHERE message IN (VALUES {{rows}})");
                tx.run_rows(&sql, messages.iter().map(|id| params![id]).collect()).await?;
            }
            tx.commit().await?;
        }
        let mut tx = self.begin(now).await?;
        for table in ["pseudonyms", "recipients", "answers"] {
            tx.run(&format!("DELETE FROM {table} WHERE person = $1"), params![&self.keys.hash("person", &person)])
                .await?;
        }
        tx.run("DELETE FROM corrections WHERE from_address = $1", params![person.as_str()]).await?;
        tx.commit().await?;
        self.erase_pulls(&person, now).await?;
        self.erase_notes(&traces, now).await?;
        self.erase_questions(&traces, now).await?;
        self.erase_notifications(&traces, now).await?;
        self.overwrite_free_space().await
    }

    /// A run that has met the person or one of their messages loses all its words. So do the runs that it has
    /// started, and those of its conversation, since any of them may repeat what it read.
    async fn erase_runs(&self, traces: &Traces<'_>, now: DateTime<Utc>) -> Result<()> {
        let (mut after, mut touched) = (0, HashSet::new());
        while let page @ [.., last] = self.runs_after(after, AT_ONCE).await?.as_slice() {
            for run in page {
                let steps = self.read("SELECT content FROM steps WHERE run = $1", params![&run.id]).await?;
                let steps = steps.iter().map(|step| step.get::<String>("content")).collect::<Result<Vec<_>>>()?;
                let cause = run.message.iter().map(MessageId::as_str);
                if steps.iter().chain([&run.task]).map(String::as_str).chain(cause).any(|text| traces.are_in(text)) {
                    touched.insert(run.root.clone());
                }
            }
            after = last.seq;
        }
        for root in &touched {
            let sql = "SELECT id FROM runs WHERE root = $1 OR root IN (SELECT root FROM runs
                WHERE conversation IN (SELECT conversation FROM runs WHERE root = $1))";
            for row in self.read(sql, params![root]).await? {
                let run: RunId = row.parse("id")?;
                self.silence_run(&run, now).await?;
                // Its answer is filed under the operator's message, and need not name the person.
                let sql = r#"SELECT id FROM actions WHERE message = (SELECT message FROM runs WHERE id = $1)
                    AND (kind = 'reply' OR action LIKE '%"kind":"answer"%')"#;
                let answers = self.read(sql, params![&run]).await?;
                let answers: Vec<String> = answers.iter().map(|row| row.get("id")).collect::<Result<_>>()?;
                self.rewrite("actions", "action", (&answers, "TRUE"), erase_words, now).await?;
                let mut tx = self.begin(now).await?;
                tx.forget_run(&run, ERASED).await?;
                tx.run("UPDATE runs SET task = $2 WHERE id = $1", params![&run, ERASED]).await?;
                tx.commit().await?;
            }
        }
        Ok(())
    }

    /// A case of one message goes. Any other stays, since somebody else may have written in it, and still be waiting.
    async fn erase_cases(&self, messages: &[MessageId], now: DateTime<Utc>) -> Result<()> {
        let orders = self.order_ids(messages).await?;
        let messages: HashSet<&MessageId> = messages.iter().collect();
        let is_theirs = |about: &Notification| about.message.as_ref().is_some_and(|id| messages.contains(&id));
        // A case carries its first order ids into the notifications about its later messages, which may be another's.
        let has_order = |about: &Notification| about.order_ids.iter().any(|order| orders.contains(order));

        let concerned = |row: &Row| {
            let about: Notification = row.json("notification")?;
            Ok(is_theirs(&about) || (row.count("messages")? > 1 && has_order(&about)))
        };
        let cases = self.find("cases", "TRUE", params![], concerned).await?;
        for cases in cases.chunks(PER_COMMIT) {
            let ids: Vec<_> = cases.iter().map(|id| params![id.as_str()]).collect();
            let keys =
                self.read_rows("SELECT hash FROM case_keys WHERE case_id IN (VALUES {rows})", ids.clone()).await?;
            let keys = keys.iter().map(|row| Ok(params![row.get::<String>("hash")?])).collect::<Result<Vec<_>>>()?;
            let mut tx = self.begin(now).await?;
            tx.run_rows("DELETE FROM cases WHERE messages = 1 AND id IN (VALUES {rows})", ids).await?;
            let sql = "DELETE FROM case_keys WHERE hash IN (VALUES {rows})
                AND NOT EXISTS (SELECT 1 FROM cases c WHERE c.id = case_keys.case_id)";
            tx.run_rows(sql, keys).await?;
            tx.commit().await?;
        }
        let erase_case =
            |about: &mut Notification| if is_theirs(about) { blank(about) } else { erase_orders(about, &orders) };
        self.rewrite("cases", "notification", (&cases, "TRUE"), erase_case, now).await?;

        // After the cases, which can then pass no order id on to a new escalation.
        let inherits = |row: &Row| {
            let action: Action = row.json("action")?;
            Ok(action.notification().is_some_and(|about| has_order(about) && !is_theirs(about)))
        };
        for id in self.find("actions", "kind = 'escalate'", params![], inherits).await? {
            let about =
                self.actions(&[id.parse().map_err(anyhow::Error::msg)?]).await?.pop().and_then(|action| action.message);
            // What the other sender wrote is that sender's.
            let inherited = &orders - &self.order_ids(about.as_slice()).await?;
            let erase_escalation = |action: &mut Action| {
                if let Action::Escalate { notification } = action {
                    erase_orders(notification, &inherited);
                }
            };
            self.rewrite("actions", "action", (&[id], "TRUE"), erase_escalation, now).await?;
        }
        Ok(())
    }

    async fn order_ids(&self, messages: &[MessageId]) -> Result<HashSet<String>> {
        let (ids, mut orders) = (messages.iter().map(|id| params![id]).collect(), HashSet::new());
        for row in self.read_rows("SELECT verdict FROM messages WHERE id IN (VALUES {rows})", ids).await? {
            orders.extend(row.maybe_json::<Verdict>("verdict")?.into_iter().flat_map(|verdict| verdict.order_ids));
        }
        Ok(orders)
    }

    /// A note on somebody else's case may name them.
    async fn erase_notes(&self, traces: &Traces<'_>, now: DateTime<Utc>) -> Result<()> {
        let mut theirs = Vec::new();
        for row in self.read("SELECT id, text FROM case_notes", params![]).await? {
            if traces.are_in(&row.get::<String>("text")?) {
                theirs.push(params![row.get::<String>("id")?]);
            }
        }
        let mut tx = self.begin(now).await?;
        tx.run_rows("DELETE FROM case_notes WHERE id IN (VALUES {rows})", theirs).await?;
        tx.commit().await
    }

    /// A caller of tools may have asked about them outside any run. Whoever has yet to answer needs the question.
    async fn erase_questions(&self, traces: &Traces<'_>, now: DateTime<Utc>) -> Result<()> {
        let theirs = |row: &Row| Ok(traces.are_in(&row.get::<String>("question")?));
        let found = self.find("approvals", "message IS NULL AND state <> 'pending'", params![], theirs).await?;
        for ids in found.chunks(PER_COMMIT) {
            let mut tx = self.begin(now).await?;
            for id in ids {
                let sql = "UPDATE approvals SET question = $2, answer = NULL WHERE id = $1";
                tx.run(sql, params![id.as_str(), ERASED]).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }

    /// A digest, or what the agent has sent, may quote anybody. The rows stay, since they prevent a repeat.
    async fn erase_notifications(&self, traces: &Traces<'_>, now: DateTime<Utc>) -> Result<()> {
        let suspect = |row: &Row| {
            let (state, action): (ActionState, String) = (row.parse("state")?, row.get("action")?);
            let finished = matches!(state, ActionState::Done | ActionState::Skipped | ActionState::Shadow);
            Ok(finished
                || [r#""kind":"digest""#, r#""kind":"report""#].iter().any(|kind| action.contains(kind))
                || traces.are_in(&action))
        };
        let which = r#"message IS NULL OR action LIKE '%"kind":"answer"%'"#;
        let found = self.find("actions", which, params![], suspect).await?;
        self.rewrite("actions", "action", (&found, "TRUE"), erase_words, now).await
    }

    /// A deleted row stays in the file, and in its log, until they are written anew.
    async fn overwrite_free_space(&self) -> Result<()> {
        if self.postgres {
            return Ok(());
        }
        let mut session = self.writer.session().await?;
        sql::fetch(session.connection(), open::SPILL_TO_DISK, params![]).await?;
        sql::fetch_slowly(session.connection(), "VACUUM").await.context(
            "erased rows remain in the file; free as much room beside it and in /var/tmp, and run `erase` again",
        )?;
        sql::fetch(session.connection(), open::WRITER_MEMORY, params![]).await?;
        for row in sql::fetch_slowly(session.connection(), "PRAGMA wal_checkpoint(TRUNCATE)").await? {
            ensure!(!row.flag("busy")?, "a long read keeps erased rows in the database's log; run `erase` again");
        }
        Ok(())
    }
}

impl Transaction<'_> {
    async fn erase_message(&mut self, id: &MessageId) -> Result<()> {
        // The actions first, in the order in which a dispatcher locks them and their message.
        for action in self.run("DELETE FROM actions WHERE message = $1 RETURNING id, kind, state", params![id]).await? {
            if matches!(action.parse("state")?, ActionState::Ready | ActionState::AwaitingApproval) {
                self.skip(action.parse("id")?, action.parse("kind")?, Some(id.clone()), Skip::Cancelled).await?;
            }
        }
        let row = self.one("SELECT seq, verdict FROM messages WHERE id = $1", params![id]).await?;
        let old: Option<Verdict> = row.maybe_json("verdict")?;
        let reasons = vec![Reason::new(Signal::Nothing, ERASED)];
        let verdict = old.map(|old| Verdict { order_ids: Vec::new(), meeting: None, reasons, ..old });
        let sql =
            "UPDATE messages SET state = 'done', lease = NULL, sender = NULL, from_address = NULL, subject = NULL,
            details = NULL, place = NULL, error = NULL, advice = NULL, verdict = $2 WHERE id = $1";
        self.run(sql, params![id, verdict.as_ref().map(json).transpose()?]).await?;
        // A note on one of their cases is likely to be about them.
        let sql = "DELETE FROM case_notes WHERE case_id IN (SELECT k.case_id FROM case_messages k WHERE k.seq = $1)";
        self.run(sql, params![row.count("seq")?]).await?;
        for table in ["bodies", "enquiries", "case_messages"] {
            self.run(&format!("DELETE FROM {table} WHERE seq = $1"), params![row.count("seq")?]).await?;
        }
        self.facts.push(Fact::Erased { message: id.clone() });
        Ok(())
    }
}

fn erase_words(action: &mut Action) {
    match action {
        Action::Alert { notification } | Action::Notify { notification } => blank(notification),
        Action::ChatReply { text, .. } => *text = ERASED.into(),
        _ => {}
    }
}

fn erase_orders(about: &mut Notification, orders: &HashSet<String>) {
    for order in about.order_ids.iter_mut().filter(|order| orders.contains(order.as_str())) {
        *order = "erased".into();
    }
}

fn blank(notification: &mut Notification) {
    (notification.subject, notification.summary) = (ERASED.into(), ERASED.into());
    (notification.from, notification.link, notification.mail) = (None, None, None);
    notification.from_name = None;
    notification.order_ids.clear();
}

/// As a whole address, so that kim@example.net is not found in joakim@example.net.
pub(super) fn names(text: &[u8], person: &str) -> bool {
    memchr::memmem::find_iter(text, person).any(|at| {
        let (before, after) = (text.get(..at).unwrap_or_default(), text.get(at + person.len()..).unwrap_or_default());
        // Punctuation is part of an address only where more of it lies beyond: a full stop may end a sentence.
        let before = if let [rest @ .., b'.' | b'_' | b'+' | b'-'] = before { rest } else { before };
        let after = if let [b'.' | b'_' | b'+' | b'-', rest @ ..] = after { rest } else { after };
        let begins = match before {
            // JSON's escapes end in a letter or a digit.
            [] | [.., b'\\', b'b' | b'f' | b'n' | b'r' | b't'] | [.., b'\\', b'u', _, _, _, _] => true,
            [.., last] => !last.is_ascii_alphanumeric(),
        };
        begins && !after.first().is_some_and(u8::is_ascii_alphanumeric)
    })
}
