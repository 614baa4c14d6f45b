//! The answer clock: who waits for an answer, since when, and what has stopped the wait.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{Row, Value, json, params, quoted};
use super::{Store, Transaction};
use crate::domain::action::{Action, ActionState, Destination, Intent, Mode};
use crate::domain::button::Choice;
use crate::domain::case::Actor;
use crate::domain::enquiry::{ClockChange, Enquiry};
use crate::domain::id::{AccountId, MessageId, NotificationId};
use crate::domain::local_time;
use crate::domain::message::Details;
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::place::Place;
use crate::domain::text::one_line;
use crate::evidence::entry::Fact;

const ANNOUNCED_AT_ONCE: usize = 200;
const SUBJECT_CHARS: usize = 200;
/// The condition, on `enquiries e`, that a clock is running.
pub(super) const RUNNING: &str = "e.state = 'waiting' AND e.due IS NOT NULL";
const CLOCKS: &str = "SELECT e.*, m.id, m.source, m.sender, m.subject, m.details
    FROM enquiries e JOIN messages m ON m.seq = e.seq";

/// A message that waits for an answer.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Unanswered {
    pub seq: u64,
    pub id: MessageId,
    pub source: String,
    pub from: Option<String>,
    /// The name that its sender gave.
    pub name: Option<String>,
    pub subject: Option<String>,
    pub since: DateTime<Utc>,
    /// When `answer_within` of working time has passed.
    pub due: DateTime<Utc>,
}

/// A message's answer clock, running or not.
#[derive(Debug, Clone)]
pub struct Clock {
    pub message: Unanswered,
    /// What stopped it, and when.
    pub stopped: Option<(ClockChange, DateTime<Utc>)>,
    /// Keyed hashes, which tell the same author and the copies of one mail.
    pub person: Option<String>,
    pub content: String,
}

/// The stored message that an enquiry is about.
pub(super) struct Received<'a> {
    pub seq: u64,
    pub id: &'a MessageId,
    pub account: &'a AccountId,
    pub at: DateTime<Utc>,
}

impl Transaction<'_> {
    pub(super) async fn add_enquiries(&mut self, enquiries: Vec<(Received<'_>, Enquiry)>) -> Result<()> {
        let Some(first) = enquiries.first().map(|(message, _)| message.seq) else { return Ok(()) };
        self.reserve("cases", 0).await?;
        let mut rows = Vec::new();
        for (
            Received { seq, id, account, at: received_at },
            Enquiry { person, alias, reference, content, since, due },
        ) in enquiries
        {
            let [person, alias] = [person, alias].map(|address| Some(self.store.keys.hash("person", address?)));
            let (reference, content) = (reference.map(|it| self.store.reference(&it)), self.case_key(&content));
            let (person, alias, reference) = (person.as_ref(), alias.as_ref(), reference.as_ref());
            rows.push(params![seq, account, person, alias, reference, &content, since, received_at, due]);
            let (message, change) = (id.clone(), ClockChange::Waiting);
            self.facts.extend(due.map(|_| Fact::Clock { message, change, by: None, person: None }));
        }
        let sql = "INSERT INTO enquiries (seq, account, person, alias, reference, content, since, received_at, due)
            VALUES {rows} ON CONFLICT DO NOTHING";
        self.run_rows(sql, rows).await?;
        self.match_answers(first).await.map(drop)
    }

    /// Ends the wait of those enquiries that meet `which`, whose parameters count from `$3`. Returns their `seq`.
    pub(super) async fn stop_enquiries(
        &mut self,
        which: &str,
        params: Vec<Value>,
        (change, at): (ClockChange, DateTime<Utc>),
        actor: &Actor,
    ) -> Result<Vec<u64>> {
        // An answer is worth knowing of even after the mail was filed away, since it acknowledges a case.
        let open = if change == ClockChange::Answered { "state <> 'answered'" } else { "state = 'waiting'" };
        let sql = format!(
            "UPDATE enquiries SET state = $1, stopped_at = CASE WHEN since > $2 THEN since ELSE $2 END
            WHERE {open} AND {which} RETURNING seq, due"
        );
        self.reserve("cases", 0).await?;
        let stopped = self.run(&sql, [params![change.to_string(), at], params].concat()).await?;
        let clocks = stopped.iter().filter(|row| row.time("due").is_ok()).map(|row| Ok(params![row.count("seq")?]));
        let sql = "SELECT id FROM messages WHERE seq IN (VALUES {rows}) ORDER BY seq";
        for row in self.run_rows(sql, clocks.collect::<Result<_>>()?).await? {
            let (by, person) = self.witness(actor).await?;
            self.facts.push(Fact::Clock { message: row.parse("id")?, change, by: Some(by), person });
        }
        stopped.iter().map(|row| row.count("seq")).collect()
    }

    /// Starts the clock again of a mail that was filed away unanswered and is back in the inbox, as after a snooze.
    pub(super) async fn note_unfiled(&mut self, message: &MessageId, place: &Place) -> Result<()> {
        if self.restart_clock(message, &[ClockChange::Filed]).await? {
            self.run("UPDATE messages SET place = $2 WHERE id = $1", params![message, json(place)?]).await?;
        }
        Ok(())
    }

    /// Starts a message's clock again if one of these changes has stopped it. Returns whether it did.
    pub(super) async fn restart_clock(&mut self, message: &MessageId, stopped_by: &[ClockChange]) -> Result<bool> {
        let sql = format!(
            "UPDATE enquiries SET state = 'waiting', stopped_at = NULL
            WHERE seq = (SELECT seq FROM messages WHERE id = $1) AND state IN ({}) AND due IS NOT NULL RETURNING seq",
            quoted(stopped_by)
        );
        let restarted = !self.run(&sql, params![message]).await?.is_empty();
        if restarted {
            let (message, change) = (message.clone(), ClockChange::Waiting);
            self.facts.push(Fact::Clock { message, change, by: None, person: None });
        }
        Ok(restarted)
    }

    /// Says that a message needs no answer, nor do its copies that the actor can see. Returns whether one was waiting.
    pub(super) async fn stop_clock(&mut self, message: &MessageId, actor: &Actor) -> Result<bool> {
        let visible = self.store.visible("account");
        let which = format!(
            "due IS NOT NULL AND {visible} AND content IN (SELECT content FROM enquiries
                WHERE seq = (SELECT seq FROM messages WHERE id = $3 AND {visible}))"
        );
        Ok(!self.stop_enquiries(&which, params![message], (ClockChange::Dismissed, self.now), actor).await?.is_empty())
    }
}

impl Store {
    /// The messages that wait for an answer, in the order they came. With `due_by`, only those overdue by then.
    pub async fn unanswered(&self, due_by: Option<DateTime<Utc>>, after: u64, limit: usize) -> Result<Vec<Unanswered>> {
        let clause = format!("{RUNNING} AND e.seq > $1 AND e.due <= $2 ORDER BY e.seq LIMIT $3");
        let clocks = self.clocks(&clause, params![after, due_by.unwrap_or(DateTime::<Utc>::MAX_UTC), limit]).await?;
        Ok(clocks.into_iter().map(|clock| clock.message).collect())
    }

    /// How many messages wait for an answer, and how many of those are overdue.
    pub async fn count_unanswered(&self, now: DateTime<Utc>) -> Result<(u64, u64)> {
        let sql = format!(
            "SELECT count(*) AS waiting, count(CASE WHEN e.due <= $1 THEN 1 END) AS overdue FROM enquiries e
            WHERE {RUNNING} AND {}",
            self.visible("e.account")
        );
        let rows = self.read(&sql, params![now]).await?;
        rows.first().map_or(Ok((0, 0)), |row| Ok((row.count("waiting")?, row.count("overdue")?)))
    }

    pub async fn clock_of(&self, seq: u64) -> Result<Option<Clock>> {
        Ok(self.clocks("e.seq = $1 AND e.due IS NOT NULL", params![seq]).await?.pop())
    }

    /// The clocks that began in this time, oldest first.
    pub async fn clocks_between(&self, since: DateTime<Utc>, until: DateTime<Utc>) -> Result<Vec<Clock>> {
        self.clocks("e.due IS NOT NULL AND e.since >= $1 AND e.since < $2 ORDER BY e.since", params![since, until])
            .await
    }

    async fn clocks(&self, clause: &str, params: Vec<Value>) -> Result<Vec<Clock>> {
        let sql = format!("{CLOCKS} WHERE {} AND {clause}", self.visible("e.account"));
        self.read(&sql, params).await?.iter().map(clock).collect()
    }

    /// Returns whether the message was waiting for an answer.
    pub async fn needs_no_answer(&self, message: &MessageId, actor: &Actor, now: DateTime<Utc>) -> Result<bool> {
        let mut tx = self.begin(now).await?;
        let stopped = tx.stop_clock(message, actor).await?;
        tx.commit().await?;
        Ok(stopped)
    }

    /// The mails of this mailbox whose clock is running, and where each was last seen.
    pub async fn waiting_mails(&self, account: &AccountId) -> Result<Vec<(MessageId, Place)>> {
        let sql = format!(
            "SELECT m.id, m.place FROM enquiries e JOIN messages m ON m.seq = e.seq
            WHERE {RUNNING} AND e.account = $1 AND m.place IS NOT NULL"
        );
        let rows = self.read(&sql, params![account]).await?;
        Ok(rows.iter().filter_map(|row| row.parse("id").ok().zip(row.json("place").ok())).collect())
    }

    /// Stops the clocks of mails that somebody has moved out of the inbox.
    pub async fn note_filed(&self, mails: &[&MessageId], now: DateTime<Utc>) -> Result<()> {
        for mails in mails.chunks(ANNOUNCED_AT_ONCE) {
            let mut tx = self.begin(now).await?;
            for &mail in mails {
                let which = "seq = (SELECT seq FROM messages WHERE id = $3)";
                tx.stop_enquiries(which, params![mail], (ClockChange::Filed, now), &Actor::Colleague).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }

    /// The accounts that have an overdue message which has not been announced.
    pub async fn accounts_with_overdue(&self, now: DateTime<Utc>) -> Result<Vec<AccountId>> {
        let sql = "SELECT DISTINCT account FROM enquiries WHERE state = 'waiting' AND announced = 0 AND due <= $1";
        self.read(sql, params![now]).await?.iter().map(|row| row.parse("account")).collect()
    }

    /// Announces an account's messages that were overdue at `due_by`, each once. Returns how many.
    pub async fn announce_overdue(
        &self,
        account: &AccountId,
        (channels, mode): (&[Destination], Mode),
        due_by: DateTime<Utc>,
        now: DateTime<Utc>,
    ) -> Result<usize> {
        let sql = format!(
            "{CLOCKS} WHERE e.state = 'waiting' AND e.announced = 0 AND e.due <= $1 AND e.account = $2
            ORDER BY e.seq LIMIT $3"
        );
        let mut tx = self.begin(now).await?;
        tx.reserve("cases", 0).await?;
        let (rows, mut intents) = (tx.run(&sql, params![due_by, account, ANNOUNCED_AT_ONCE]).await?, Vec::new());
        for row in &rows {
            let Clock { message: Unanswered { seq, id, .. }, content, .. } = clock(row)?;
            tx.run("UPDATE enquiries SET announced = 1 WHERE seq = $1", params![seq]).await?;
            // The copies of a mail have one cause, so each channel hears of them once. A shadow must not use it up.
            let cause = format!("{content} unanswered {mode}");
            let action = Action::Notify { notification: self.announcement(row, &cause)? };
            intents
                .extend(channels.iter().map(|to| Intent::new(&cause, Some(&id), to.clone(), &cause, action.clone())));
            tx.facts.push(Fact::Clock { message: id, change: ClockChange::Overdue, by: None, person: None });
        }
        tx.plan(intents, if mode == Mode::Act { ActionState::Ready } else { ActionState::Shadow }).await?;
        tx.commit().await?;
        Ok(rows.len())
    }

    fn announcement(&self, row: &Row, cause: &str) -> Result<Notification> {
        let Unanswered { id, source, from, subject, since, due, .. } = clock(row)?.message;
        let Details { link, conversation, .. } = details(row);
        let [since, due] = [since, due].map(|time| local_time::in_words(time, self.zone));
        let summary = format!("Nobody has answered this message of {since}. The answer was due by {due}.");
        let subject = one_line(&subject.unwrap_or_default(), SUBJECT_CHARS);
        let reply = conversation.map(|_| Choice::Reply(id.clone()).button("Reply"));
        Ok(Notification {
            from: from.map(|from| one_line(&from, SUBJECT_CHARS)),
            buttons: [Choice::Dismiss(id.clone()).button("No answer needed")].into_iter().chain(reply).collect(),
            message: Some(id),
            link,
            ..Notification::new(
                NotificationId::derive(&[cause]),
                NotificationKind::Unanswered,
                &source,
                subject,
                summary,
            )
        })
    }
}

/// A damaged column of one row must not hide a whole list.
fn details(row: &Row) -> Details {
    row.maybe_json("details").ok().flatten().unwrap_or_default()
}

fn clock(row: &Row) -> Result<Clock> {
    let message = Unanswered {
        seq: row.count("seq")?,
        id: row.parse("id")?,
        source: row.get("source")?,
        from: row.get("sender")?,
        name: details(row).name,
        subject: row.get("subject")?,
        since: row.time("since")?,
        due: row.time("due")?,
    };
    let stopped = Some(row.parse("state")?).zip(row.maybe_time("stopped_at")?);
    Ok(Clock { message, stopped, person: row.get("person")?, content: row.get("content")? })
}
