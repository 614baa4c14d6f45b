//! Answers, wherever they were given: in a mailbox's Sent folder, through Postroom, or in a chat.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use tokio::time::Instant;

use super::clocks::RUNNING;
use super::owners::{same_owner, same_person};
use super::sql::{Value, params};
use super::{Store, Transaction};
use crate::domain::action::{ActionKind, ActionState};
use crate::domain::case::{Actor, CaseState};
use crate::domain::enquiry::{Answering, ClockChange};
use crate::domain::id::{AccountId, CaseId, KeyedHash};
use crate::domain::message::{Contact, Message, Sent};
use crate::evidence::entry::Fact;

/// Nothing waits for an answer for this long.
const KEPT_FOR: TimeDelta = TimeDelta::days(400);
/// How far a sender's clock may be ahead of the mail server's.
const CLOCK_SLACK: TimeDelta = TimeDelta::minutes(10);
/// A match goes through what waits in every mailbox. So while no answer is new, the mailboxes share one for this long.
const BETWEEN_MATCHES: Duration = Duration::from_secs(1);

/// The enquiries from `$1` on that a sent mail answers. `$2` and `$3` are the hashes of no address and of no parent.
///
/// - A reply to the very mail counts whenever it was sent, unless it was known before as the reply to another mail with
///   that Message-ID.
/// - Any other mail to its author counts if it was sent later. For a reply to an earlier mail of theirs that must be
///   beyond doubt, since it usually is what they are following up.
/// - A complaint is not answered by a reply in some other conversation of the same mailbox. From another mailbox, the
///   parent may be a forwarded copy.
/// - A colleague cannot know of a personal mailbox's mail, so only their reply to that very mail counts.
/// - A mail that has had its answer needs a new one once its case is opened again.
fn matches() -> String {
    let knows_of_it = format!(
        "(NOT EXISTS (SELECT 1 FROM accounts o WHERE o.account = e.account AND o.owner <> '') OR {})",
        same_owner("a.account", "e.account")
    );
    format!(
        "SELECT e.seq, e.person, e.since, e.content, max(a.written_at) AS written_at,
            min(CASE WHEN a.at < a.seen_at THEN a.at ELSE a.seen_at END) AS at
        FROM enquiries e JOIN answers a ON a.person IN (e.person, e.alias, $2)
        WHERE e.seq IN (SELECT e.seq FROM enquiries e WHERE {RUNNING} AND e.seq >= $1
                UNION SELECT k.seq FROM cases c JOIN case_messages k ON k.case_id = c.id
                    WHERE c.state = 'open' AND k.seq >= $1)
            AND (e.state <> 'answered' OR EXISTS (SELECT 1 FROM case_messages k JOIN cases c ON c.id = k.case_id
                WHERE k.seq = e.seq AND c.state = 'open' AND c.reopened_at > e.stopped_at AND c.reopened_at < a.written_at))
            AND ((a.parent = e.reference AND (a.seen_at > e.received_at OR NOT EXISTS (SELECT 1 FROM enquiries p
                    WHERE p.reference = e.reference AND p.seq < e.seq AND p.content <> e.content)))
                OR (a.person = e.person AND a.seen_at > e.received_at AND {knows_of_it}
                AND (a.written_at > e.received_at OR (a.written_at >= e.since
                    AND NOT EXISTS (SELECT 1 FROM enquiries p WHERE p.reference = a.parent)))
                AND (a.parent = $3 OR a.account <> e.account
                    OR NOT EXISTS (SELECT 1 FROM case_messages k WHERE k.seq = e.seq)
                    OR EXISTS (SELECT 1 FROM enquiries p WHERE p.reference = a.parent))))
        GROUP BY e.seq, e.person, e.since, e.content ORDER BY e.seq"
    )
}

impl Store {
    /// The hash of a Message-ID, which is the same in every mailbox, or of a chat's thread.
    pub(super) fn reference(&self, name: &str) -> KeyedHash {
        self.keys.hash("reference", name)
    }

    /// The parameters of `matches`.
    fn matching_from(&self, seq: u64) -> Vec<Value> {
        params![seq, &self.keys.hash("person", ""), &self.reference("")]
    }

    /// Whether a person has answered this mail, from any mailbox. A forward to somebody else is no answer, and nor is
    /// an answer to an earlier mail with the same Message-ID.
    ///
    /// Each guest answers an invitation for themselves. So if `invited` is a personal mailbox, a colleague's answer
    /// does not count.
    pub async fn is_answered(&self, message: &Message, invited: Option<&AccountId>) -> Result<bool> {
        let Some(id) = message.mail.as_ref().and_then(|mail| mail.message_id.as_ref()) else { return Ok(false) };
        let since = message.date.map_or(DateTime::UNIX_EPOCH, |date| date.to_utc() - CLOCK_SLACK);
        let authors: Vec<_> = message.from.iter().chain(message.correspondent()).collect();
        self.has_answer(id, &authors, since, invited).await
    }

    /// As `is_answered`, for the mail with this Message-ID and these authors.
    pub async fn has_answer(
        &self,
        id: &str,
        authors: &[&Contact],
        since: DateTime<Utc>,
        invited: Option<&AccountId>,
    ) -> Result<bool> {
        let mut sql = "SELECT person FROM answers WHERE parent = $1 AND at >= $2".to_owned();
        let mut params = params![&self.reference(id), since];
        if let Some(account) = invited {
            let is_shared = "EXISTS (SELECT 1 FROM accounts c WHERE c.account = $3 AND c.owner = '')";
            sql += &format!(" AND ({is_shared} OR {})", same_person("answers.account", "$3"));
            params.extend(params![account]);
        }
        let rows = self.read(&sql, params).await?;
        let authors = authors.iter().map(|person| person.address.to_lowercase());
        let authors: Vec<_> = authors.chain([String::new()]).map(|address| self.keys.hash("person", address)).collect();
        Ok(rows.iter().any(|row| row.parse("person").is_ok_and(|person| authors.contains(&person))))
    }

    /// Whether an answer in any mailbox would change something.
    pub async fn awaits_answers(&self) -> Result<bool> {
        let sql = format!(
            "SELECT 1 AS found WHERE EXISTS (SELECT 1 FROM enquiries e WHERE {RUNNING})
                OR EXISTS (SELECT 1 FROM cases WHERE state = 'open')"
        );
        Ok(!self.read(&sql, params![]).await?.is_empty())
    }

    /// Remembers mails that people have sent. Noting one twice changes nothing.
    pub async fn note_answers(&self, account: &AccountId, mails: &[&Sent], now: DateTime<Utc>) -> Result<()> {
        if mails.is_empty() {
            return Ok(());
        }
        let mut tx = self.begin(now).await?;
        let last = tx.run("SELECT at FROM sent_readings WHERE account = $1", params![account]).await?.pop();
        let last = last.map(|row| row.time("at")).transpose()?.unwrap_or_default();
        // Sorted, so that two writers cannot each wait for a row of the other's.
        let mut rows = BTreeMap::new();
        for mail in mails.iter().filter(|mail| mail.at >= now - KEPT_FOR) {
            let written_at = match mail.at {
                // Postroom's own words answer only the mail that they were written for.
                _ if mail.is_postrooms => DateTime::UNIX_EPOCH,
                // The server's clock runs ahead, so all that is known is that the last reading did not find it.
                at if at > now => last,
                at => at,
            };
            let parent = self.reference(mail.in_reply_to.last().map_or("", String::as_str));
            // One that names no recipient is filed under the empty address.
            for recipient in mail.recipients.iter().map(String::as_str).chain(mail.recipients.is_empty().then_some(""))
            {
                rows.insert((self.keys.hash("person", recipient), parent.clone(), mail.at), written_at);
            }
        }
        let rows =
            rows.iter().map(|((person, parent, at), written)| params![parent, person, *at, account, *written, now]);
        tx.run_rows("INSERT INTO answers VALUES {rows} ON CONFLICT DO NOTHING", rows.collect()).await?;
        tx.run("DELETE FROM answers WHERE account = $1 AND at < $2", params![account, now - KEPT_FOR]).await?;
        tx.commit().await?;
        *self.answers_matched.lock().await = None;
        Ok(())
    }

    /// Stops the clocks and acknowledges the cases that sent mail has answered, after a reading of this mailbox's
    /// Sent that `began` then. Returns whether it found any.
    pub async fn match_answers(&self, account: &AccountId, began: DateTime<Utc>, now: DateTime<Utc>) -> Result<bool> {
        let mut matched = self.answers_matched.lock().await;
        let is_due = matched.is_none_or(|at| at.elapsed() >= BETWEEN_MATCHES);
        // Mostly there is none, and then the search holds up no writer.
        let rows = if is_due { self.read(&matches(), self.matching_from(0)).await? } else { Vec::new() };
        let first = rows.first().map(|row| row.count("seq")).transpose()?;
        let mut tx = self.begin(now).await?;
        let found = match first {
            Some(first) => tx.match_answers(first).await?,
            None => false,
        };
        let sql = "INSERT INTO sent_readings VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET at = $2";
        tx.run(sql, params![account, began]).await?;
        tx.commit().await?;
        if is_due {
            *matched = Some(Instant::now());
        }
        Ok(found)
    }
}

impl Transaction<'_> {
    pub(super) async fn match_answers(&mut self, from: u64) -> Result<bool> {
        let found = self.run(&matches(), self.store.matching_from(from)).await?;
        for row in &found {
            // Whoever answers a person's latest mail has read the ones before.
            let which = "(seq = $3 OR (state = 'waiting' AND person = $4
                AND (content = $5 OR since < $6 OR (since = $6 AND seq < $7))))";
            let (seq, written_at) = (row.count("seq")?, row.time("written_at")?);
            let since = if written_at > DateTime::UNIX_EPOCH { row.time("since")? } else { written_at };
            let (person, content) = (row.get::<Option<String>>("person")?, row.get::<String>("content")?);
            self.answer(Some(seq), which, params![seq, person, content, since, seq], (row.time("at")?, written_at))
                .await?;
        }
        Ok(!found.is_empty())
    }

    /// Takes the replies that this transaction has found to be delivered as answers.
    pub(super) async fn note_delivered_replies(&mut self) -> Result<()> {
        let delivered = self.facts.iter().filter_map(|fact| match fact {
            Fact::Settled { message: Some(message), kind, state: ActionState::Done, .. } => {
                kind.reaches_correspondent().then(|| (message.clone(), *kind))
            }
            _ => None,
        });
        for (message, kind) in delivered.collect::<Vec<_>>() {
            let sql = "SELECT m.seq, m.sender, m.place, e.person, e.content FROM messages m
                LEFT JOIN enquiries e ON e.seq = m.seq WHERE m.id = $1";
            let Some(row) = self.run(sql, params![&message]).await?.pop() else { continue };
            let sender =
                row.get::<Option<String>>("sender")?.map(|it| self.store.keys.hash("person", it.to_lowercase()));
            let content = row.get::<Option<String>>("content")?;
            // An enquiry has no person if its sender's address stands for many.
            let person = if content.is_some() { row.maybe_parse("person")? } else { sender };
            let which = "(seq = $3 OR (state = 'waiting' AND person = $4 AND (content = $5 OR seq < $6)))";
            let seq = row.count("seq")?;
            let answered_before = match (kind, row.get::<Option<String>>("place")?) {
                // A mail's reply says nothing to a later mail, while a chat is one conversation.
                (ActionKind::Reply, Some(_)) => seq,
                (ActionKind::Reply, None) => i64::MAX as u64,
                // The reply to an invitation answers nothing else that its sender has written.
                _ => 0,
            };
            let params = params![seq, person.as_ref(), content, answered_before];
            self.answer(Some(seq), which, params, (self.now, self.now)).await?;
        }
        Ok(())
    }

    /// A colleague's chat message with this `seq` answers what came before it.
    pub(super) async fn note_chat_answer(&mut self, account: &AccountId, seq: u64, whom: &Answering) -> Result<()> {
        let (column, key) = match whom {
            Answering::Thread(thread) => ("reference", self.store.reference(thread)),
            Answering::Person(person) => ("person", self.store.keys.hash("person", person)),
        };
        // A word in a group is no answer to what somebody has asked in private.
        let which = format!("state = 'waiting' AND due IS NULL AND {column} = $3 AND account = $4 AND seq < $5");
        self.answer(None, &which, params![&key, account, seq], (self.now, DateTime::UNIX_EPOCH)).await
    }

    /// `to` is the message that the answer is for, if that is known.
    /// `at` is the best guess of when the answer was sent, and `written_at` a time before which it was not.
    async fn answer(
        &mut self,
        to: Option<u64>,
        which: &str,
        params: Vec<Value>,
        (at, written_at): (DateTime<Utc>, DateTime<Utc>),
    ) -> Result<()> {
        let mut answered = self.stop_enquiries(which, params, (ClockChange::Answered, at), &Actor::Colleague).await?;
        answered.extend(to);
        // The answer to an earlier message counts only if it is newer than what opened the case again.
        let sql = "SELECT c.id FROM (VALUES {rows}) AS v JOIN case_messages k ON k.seq = v.column1
            JOIN cases c ON c.id = k.case_id
            WHERE c.state = 'open' AND (k.seq >= c.latest OR c.reopened_at < v.column2)";
        let rows = self.run_rows(sql, answered.into_iter().map(|seq| params![seq, written_at]).collect()).await?;
        for case in rows.iter().map(|row| row.parse("id")).collect::<Result<BTreeSet<CaseId>>>()? {
            self.settle_case(&case, CaseState::Acknowledged, &Actor::Colleague).await?;
        }
        Ok(())
    }
}
