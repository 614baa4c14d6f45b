//! Held times: finding out that a draft was sent, what clashes with a reply, and listing and releasing the holds.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::owners::same_person;
use super::sql::{Row, json, params, quoted};
use super::{Store, Transaction};
use crate::domain::action::{Action, ActionState, Destination, Intent, Skip};
use crate::domain::case::{Actor, Operation};
use crate::domain::id::{AccountId, ActionId, KeyedHash, MessageId, NotificationId};
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::text;
use crate::meeting::calendar::{Busy, Span, plain_uid};
use crate::meeting::hold::{self, Commitment};

/// The times that a reply has promised.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct HoldView {
    /// This and the next four are those of the request that was accepted.
    pub seq: u64,
    pub message: MessageId,
    pub source: String,
    pub from: Option<String>,
    pub subject: Option<String>,
    /// Those that are not over yet. A series has several.
    pub times: Vec<Span>,
}

/// Whose open drafts are looked for in Sent.
#[derive(Clone, Copy)]
pub enum Searched<'a> {
    All,
    /// Those in the mailboxes of the person for whom this account answers.
    PersonOf(&'a AccountId),
    /// As `PersonOf`, less those that were looked for after this request came. A backlog then costs one search.
    Before(&'a MessageId, &'a AccountId),
}

/// An acceptance that a person has approved, and that is about to be sent.
pub struct Acceptance {
    account: AccountId,
    pub times: Vec<Span>,
    meeting: KeyedHash,
    person: KeyedHash,
    sender: String,
}

/// SQL for the `Commitment` of the meeting `m`. A draft in the state `void` was never written.
///
/// A draft that was sent is withdrawn afterwards, and still holds its time, as does one that may have been sent.
pub(super) fn commitment(void: ActionState) -> Result<String> {
    let (dismissed, void) = (quoted([json(&Skip::Dismissed)?]), quoted([void.to_string()]));
    Ok(format!(
        "CASE WHEN m.released = 1 THEN 'none'
        WHEN m.sent = 1 OR EXISTS (SELECT 1 FROM actions a WHERE a.id = m.approved
            AND (a.state IN ('ready', 'done', 'unknown') OR a.skip = {dismissed})) THEN 'held'
        WHEN EXISTS (SELECT 1 FROM actions a WHERE a.message = m.message AND (a.kind = 'withdraw'
            OR (a.kind IN ('draft', 'reply') AND a.state IN ('skipped', 'failed', {void})))) THEN 'none'
        ELSE 'drafted' END"
    ))
}

/// The condition that the meeting `m` has this commitment, for a time that ends after `$1`.
fn is(wanted: Commitment) -> Result<String> {
    Ok(format!("m.holds_until > $1 AND m.replaced_by IS NULL AND {} = '{wanted}'", commitment(ActionState::Shadow)?))
}

impl Store {
    /// The mailboxes with a draft that accepts a meeting, and may have been sent by hand since.
    pub async fn mailboxes_with_open_drafts(&self, which: Searched<'_>, now: DateTime<Utc>) -> Result<Vec<AccountId>> {
        let theirs = |account| same_person("m.account", &quoted([account]));
        let which = match which {
            Searched::All => "TRUE".into(),
            Searched::PersonOf(account) => theirs(account),
            Searched::Before(request, account) => format!(
                "{} AND m.searched_at <= (SELECT received_at FROM messages WHERE id = {})",
                theirs(account),
                quoted([request])
            ),
        };
        let sql = format!("SELECT DISTINCT m.account FROM meetings m WHERE {which} AND {}", is(Commitment::Drafted)?);
        self.read(&sql, params![now]).await?.iter().map(|row| row.parse("account")).collect()
    }

    /// Holds the times of each open draft whose reply the reader of Sent has found, in a reading that began at `began`.
    ///
    /// Mail programs rewrite a draft when they send it, so it is known only by what it answers and whom it goes to.
    pub async fn hold_sent_drafts(&self, account: &AccountId, began: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(began).await?;
        tx.reserve("meetings", 0).await?;
        let sql = format!(
            "SELECT m.message, d.action FROM meetings m JOIN actions d ON d.message = m.message
            WHERE m.account = $2 AND d.kind = 'draft' AND d.state = 'done' AND {}",
            is(Commitment::Drafted)?
        );
        for row in tx.run(&sql, params![began, account]).await? {
            // Retention may have emptied it.
            let Ok(Action::Draft { reply, .. }) = row.json("action") else { continue };
            let Some(parent) = reply.in_reply_to.map(|id| self.reference(&id)) else { continue };
            let (message, to) =
                (row.parse::<MessageId>("message")?, self.keys.hash("person", reply.to.address.to_lowercase()));
            let sql = "UPDATE meetings SET sent = 1 WHERE message = $1
                AND EXISTS (SELECT 1 FROM answers WHERE parent = $2 AND person = $3 AND account = meetings.account)";
            tx.run(sql, params![&message, &parent, &to]).await?;
        }
        tx.run("UPDATE meetings SET searched_at = $1 WHERE account = $2 AND holds_until > $1", params![began, account])
            .await?;
        tx.commit().await
    }

    /// None unless `action` sends the approved acceptance of `message`.
    pub async fn acceptance(
        &self,
        message: &MessageId,
        action: &ActionId,
        now: DateTime<Utc>,
    ) -> Result<Option<Acceptance>> {
        let sql = "SELECT m.*, r.sender FROM meetings m JOIN messages r ON r.id = m.message
            WHERE m.message = $1 AND m.approved = $2 AND m.holds_until > $3";
        let Some(row) = self.read(sql, params![message, action, now]).await?.pop() else { return Ok(None) };
        acceptance(&row, now).map(Some)
    }

    /// Whether another reply has promised one of its times. One that still waits its turn has not, or two that were
    /// approved together would stop each other.
    pub async fn is_promised(&self, own: &Acceptance, gap: TimeDelta, now: DateTime<Utc>) -> Result<bool> {
        let sql = format!(
            "SELECT m.* FROM meetings m WHERE {} AND {} AND (m.sent = 1 OR NOT EXISTS
                (SELECT 1 FROM actions w WHERE w.id = m.approved AND w.state = 'ready' AND w.lease IS NULL))",
            is(Commitment::Held)?,
            same_person("m.account", "$2")
        );
        Ok(own.first_rival(&self.read(&sql, params![now, &own.account]).await?, gap)?.is_some())
    }

    /// Whether `busy` is the meeting itself, which a server puts in the calendar when its invitation arrives.
    pub fn is_own_copy(&self, message: &MessageId, own: &Acceptance, busy: &Busy, organizer: Option<&str>) -> bool {
        let organizer = organizer.unwrap_or(&own.sender).to_lowercase();
        let is_named = |uid: &str| self.keys.hash("meeting", hold::meeting_name(uid, &organizer)) == own.meeting;
        match &busy.uid {
            // An invitation that has no UID is named after its message.
            Some(uid) if !is_named(message.as_str()) => is_named(uid) || is_named(&plain_uid(uid)),
            _ => busy.unanswered && own.times.contains(&busy.span),
        }
    }

    /// Up to `limit` holds of the requests after `seq`, in order.
    pub async fn holds(&self, seq: u64, limit: usize, now: DateTime<Utc>) -> Result<Vec<HoldView>> {
        let sql = format!("{} AND r.seq > $2 ORDER BY r.seq LIMIT $3", self.held()?);
        self.read(&sql, params![now, seq, limit]).await?.iter().map(|row| view(row, now)).collect()
    }

    /// None if the message holds no time.
    pub async fn release_hold(
        &self,
        message: &MessageId,
        actor: &Actor,
        now: DateTime<Utc>,
    ) -> Result<Option<HoldView>> {
        let mut tx = self.begin(now).await?;
        tx.reserve("meetings", 0).await?;
        let sql = format!("{} AND m.message = $2", self.held()?);
        let Some(row) = tx.run(&sql, params![now, message]).await?.pop() else { return Ok(None) };
        tx.run("UPDATE meetings SET released = 1 WHERE message = $1", params![message]).await?;
        tx.note_request(Operation::ReleaseHold, Some(message), &[], actor).await?;
        tx.commit().await?;
        view(&row, now).map(Some)
    }

    fn held(&self) -> Result<String> {
        Ok(format!(
            "SELECT r.seq, m.message, r.source, r.sender, r.subject, m.holds FROM meetings m
            JOIN messages r ON r.id = m.message WHERE {} AND {}",
            is(Commitment::Held)?,
            self.visible("m.account")
        ))
    }
}

impl Acceptance {
    /// The first of these meetings that clashes with it.
    fn first_rival(&self, meetings: &[Row], gap: TimeDelta) -> Result<Option<MessageId>> {
        for row in meetings {
            let times: Vec<Span> = row.json("holds")?;
            // What was agreed in words may come again as an invitation.
            let is_same = row.parse::<KeyedHash>("meeting")? == self.meeting
                || row.parse::<KeyedHash>("person")? == self.person
                    && row.get::<Option<String>>("revision")?.is_none()
                    && times.iter().any(|time| self.times.iter().any(|own| own.start == time.start));
            if !is_same && hold::clash(&self.times, &times, gap) {
                return row.parse("message").map(Some);
            }
        }
        Ok(None)
    }
}

impl Transaction<'_> {
    /// Notes the action that sends a request's reply, now that a person has approved it.
    pub(super) async fn hold_approved(&mut self, message: &MessageId, action: &ActionId) -> Result<()> {
        self.run("UPDATE meetings SET approved = $2 WHERE message = $1", params![message, action]).await.map(drop)
    }

    /// Tells the owner if the new draft for `message` accepts a time that an earlier open draft accepts too.
    pub(super) async fn point_out_rival(&mut self, message: &MessageId) -> Result<()> {
        let sql = "SELECT m.*, r.sender, r.seq FROM meetings m JOIN messages r ON r.id = m.message
            WHERE m.message = $1 AND m.holds_until > $2";
        let Some(row) = self.run(sql, params![message, self.now]).await?.pop() else { return Ok(()) };
        let own = acceptance(&row, self.now)?;
        let sql = format!(
            "SELECT m.* FROM meetings m JOIN messages r ON r.id = m.message
            WHERE {} AND m.holds_from < $2 AND r.seq < $3 AND {}",
            is(Commitment::Drafted)?,
            same_person("m.account", "$4")
        );
        let from = own.times.first().map_or(self.now, |first| first.start);
        let others = self.run(&sql, params![from, row.time("holds_until")?, row.count("seq")?, &own.account]).await?;
        let Some(rival) = own.first_rival(&others, TimeDelta::zero())? else { return Ok(()) };
        // The other mailbox may have another audience, so its request is named only by its id.
        let advice = format!(
            "The draft that answers {rival} accepts another meeting at that time. Unless you have deleted that one, \
             send only one of the two."
        );
        self.tell_of_reply(message, "rival draft", "Two drafts accept the same time", advice).await
    }

    /// Tells the owner that the reply which they approved has not gone out.
    pub(super) async fn report_time_taken(&mut self, message: &MessageId) -> Result<()> {
        let advice = "The time has been taken since the reply was written. Please answer this request yourself.";
        self.tell_of_reply(message, "time taken", "Your approved reply was not sent", advice.into()).await
    }

    async fn tell_of_reply(&mut self, message: &MessageId, cause: &str, heading: &str, advice: String) -> Result<()> {
        let sql = "SELECT m.channels, r.source, r.subject FROM meetings m JOIN messages r ON r.id = m.message
            WHERE m.message = $1";
        let Some(row) = self.run(sql, params![message]).await?.pop() else { return Ok(()) };
        let subject = text::one_line(&row.get::<Option<String>>("subject")?.unwrap_or_default(), 120);
        let (cause, source) = (format!("{cause} {message}"), row.get::<String>("source")?);
        let (id, heading) = (NotificationId::derive(&[&cause]), format!("{heading}: \"{subject}\""));
        let notification = Notification {
            message: Some(message.clone()),
            ..Notification::new(id, NotificationKind::Message, &source, heading, advice)
        };
        let notify =
            |to| Intent::new(&cause, Some(message), to, &cause, Action::Notify { notification: notification.clone() });
        let channels: Vec<Destination> = row.maybe_json("channels")?.unwrap_or_else(|| vec![Destination::Log]);
        self.plan(channels.into_iter().map(notify).collect(), ActionState::Ready).await
    }
}

fn coming(row: &Row, now: DateTime<Utc>) -> Result<Vec<Span>> {
    Ok(row.json::<Vec<Span>>("holds")?.into_iter().filter(|time| time.end > now).collect())
}

fn acceptance(row: &Row, now: DateTime<Utc>) -> Result<Acceptance> {
    Ok(Acceptance {
        account: row.parse("account")?,
        times: coming(row, now)?,
        meeting: row.parse("meeting")?,
        person: row.parse("person")?,
        sender: row.get::<Option<String>>("sender")?.unwrap_or_default(),
    })
}

fn view(row: &Row, now: DateTime<Utc>) -> Result<HoldView> {
    Ok(HoldView {
        seq: row.count("seq")?,
        message: row.parse("message")?,
        source: row.get("source")?,
        from: row.get("sender")?,
        subject: row.get("subject")?,
        times: coming(row, now)?,
    })
}
