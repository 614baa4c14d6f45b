//! Reading one mail.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::lacks;
use super::json::{text, time};
use super::{Graph, MESSAGE, invitation};
use crate::connector::Intake;
use crate::connector::mailbox::{LOOKS, OVERSIZE_BYTES, pauses, wait};
use crate::connector::net::refusal::{Refusal, if_found};
use crate::domain::failure::Failure;
use crate::domain::id::KeyedHash;
use crate::domain::message::{Message, guarded};
use crate::domain::place::DriverPlace;
use crate::evidence::receipt::Receipts;
use crate::mail;
use crate::store::Arrival;

/// Enough of a mail to hold its header, in whatever pieces it comes.
pub const HEADER_BYTES: usize = 1 << 20;
/// An older invitation that has no event will get none.
const BOOKED_WITHIN: TimeDelta = TimeDelta::minutes(2);
const MAX_IN_A_ROW: usize = 8;

pub enum Fetched {
    Mail(Box<Arrival>),
    BeforeStart,
    /// It is not in the inbox.
    Gone,
}

/// An immutable id stays the same through each move, and is never given to another mail.
#[derive(Serialize, Deserialize)]
pub struct GraphPlace {
    pub id: String,
}

impl DriverPlace for GraphPlace {
    const DRIVER: &str = "graph";
}

pub fn is_flagged(mail: &Value) -> bool {
    text(mail, "/flag/flagStatus") == Some("flagged")
}

/// An invitation, a cancellation or a response.
pub fn is_about_a_meeting(mail: &Value) -> bool {
    text(mail, "/@odata.type").is_some_and(|kind| kind.contains("eventMessage"))
}

pub fn parsed(raw: &[u8]) -> Option<Message> {
    guarded(|| mail::parse(raw)).ok()
}

/// Sorts the failure to read one mail from an outage, over a series of reads.
pub struct Sorter<'a> {
    graph: &'a Graph,
    receipts: &'a Receipts,
    in_a_row: usize,
}

impl<'a> Sorter<'a> {
    pub fn new(graph: &'a Graph, receipts: &'a Receipts) -> Self {
        Self { graph, receipts, in_a_row: 0 }
    }

    /// While Graph answers other calls, even silence, a 503 or a 403 is that mail's own failure. A delegate may be
    /// refused any number of mails that are marked as private, but a long run of the others is an outage.
    pub async fn sort<T>(&mut self, read: Result<T, Refusal>) -> Result<Result<T, Failure>, Failure> {
        match read {
            Err(refusal) if refusal.ails_all() => {
                self.in_a_row += usize::from(refusal.status != Some(403));
                if self.in_a_row > MAX_IN_A_ROW || self.graph.folder("inbox", self.receipts).await.is_err() {
                    return Err(refusal.failure);
                }
                Ok(Err(refusal.failure))
            }
            read => {
                self.in_a_row = 0;
                Ok(read.map_err(Failure::from))
            }
        }
    }
}

impl Graph {
    /// A mail's state, if it lies in the folder with this id.
    pub(super) async fn look(&self, id: &str, folder: &str, receipts: &Receipts) -> Result<Option<Value>, Refusal> {
        let request =
            self.api.request(MESSAGE, &[id]).query(&[("$select", "parentFolderId,flag,isRead,receivedDateTime")]);
        let Some(mail) = if_found(self.api.get(&request, receipts).await)? else { return Ok(None) };
        let is_there = text(&mail, "/parentFolderId").ok_or_else(|| lacks(MESSAGE, "parentFolderId"))? == folder;
        Ok(is_there.then_some(mail))
    }

    /// Exchange writes a mail's MIME anew for each request, so only the id tells one delivery from another.
    pub(super) fn delivery(&self, id: &str) -> KeyedHash {
        self.keys.hash("delivery", id)
    }

    /// A mail's MIME, as `Api::mime` gives it. `state` is what Graph has just said of the mail.
    ///
    /// Microsoft does not promise that this leaves a mail unread, so it is checked until one mail has shown that it does.
    pub(super) async fn peek(
        &self,
        id: &str,
        state: &Value,
        max_bytes: usize,
        receipts: &Receipts,
    ) -> Result<(Vec<u8>, Option<u64>), Refusal> {
        let read = self.api.mime(id, max_bytes, receipts).await?;
        if state.get("isRead") == Some(&Value::Bool(false))
            && self.reading_marks.get() != Some(&false)
            && let Err(refusal) = if_found(self.keep_unread(id, receipts).await)
        {
            tracing::warn!("cannot make sure that a mail is still unread: {}", refusal.failure);
        }
        Ok(read)
    }

    async fn keep_unread(&self, id: &str, receipts: &Receipts) -> Result<(), Refusal> {
        let state = self.api.get(&self.api.request(MESSAGE, &[id]).query(&[("$select", "isRead")]), receipts).await?;
        let is_read = state.get("isRead").and_then(Value::as_bool).ok_or_else(|| lacks(MESSAGE, "isRead"))?;
        self.reading_marks.get_or_init(|| is_read);
        if is_read {
            let request = self.api.request("PATCH /messages/{id}", &[id]).json(&json!({ "isRead": false }));
            self.api.send(&request, receipts).await?;
        }
        Ok(())
    }

    /// Reads a mail, if it is in the inbox and not older than `since`.
    pub(super) async fn fetch(
        &self,
        id: &str,
        since: Option<DateTime<Utc>>,
        intake: &Intake,
    ) -> Result<Fetched, Refusal> {
        let (receipts, limit) = (&intake.receipts, intake.max_message_size);
        let Some(state) = self.look(id, self.inbox(receipts).await?, receipts).await? else { return Ok(Fetched::Gone) };
        if Some(time(&state, "/receivedDateTime").ok_or_else(|| lacks(MESSAGE, "receivedDateTime"))?) < since {
            return Ok(Fetched::BeforeStart);
        }
        let read = self.peek(id, &state, limit.max(HEADER_BYTES), receipts).await;
        let Some((mut raw, cut)) = if_found(read)? else { return Ok(Fetched::Gone) };
        let oversize = cut.or((raw.len() > limit).then_some(raw.len() as u64));
        if oversize.is_some() {
            raw.truncate(OVERSIZE_BYTES as usize);
        }
        // The identity is that of the mail alone, since its event may change.
        let mut arrival = self.account.mail(raw, |_| GraphPlace { id: id.into() }.to_place());
        if oversize.is_none() {
            arrival.raw = self.with_calendar(id, &state, std::mem::take(&mut arrival.raw), receipts).await?;
        }
        let (delivery, flagged) = (Some(self.delivery(id)), is_flagged(&state));
        Ok(Fetched::Mail(Box::new(Arrival { delivery, flagged, oversize, ..arrival })))
    }

    /// Gives a mail about a meeting the calendar part that Exchange may have left out.
    pub(super) async fn with_calendar(
        &self,
        id: &str,
        state: &Value,
        raw: Vec<u8>,
        receipts: &Receipts,
    ) -> Result<Vec<u8>, Refusal> {
        if !is_about_a_meeting(state) || parsed(&raw).and_then(|it| it.mail).is_some_and(|it| !it.calendars.is_empty())
        {
            return Ok(raw);
        }
        // Only the event has the UID that an answer needs, and Exchange may book it a moment after the mail has come.
        let is_new = time(state, "/receivedDateTime").is_some_and(|arrived| Utc::now() - arrived < BOOKED_WITHIN);
        let mut message = None;
        for pause in pauses(if is_new { LOOKS } else { 1 }) {
            wait(pause).await;
            message = self.with_event(id, receipts).await?;
            let is_unbooked = |it: &Value| invitation::method(it) == Some("REQUEST") && text(it, "/event/id").is_none();
            if !message.as_ref().is_some_and(is_unbooked) {
                break;
            }
        }
        Ok(match message.and_then(|message| invitation::itip(&message, &self.config.mailbox)) {
            Some(calendar) => invitation::attach(&raw, &calendar, self.delivery(id).as_str()),
            None => raw,
        })
    }

    /// A mail about a meeting, with its `event` if the calendar has one and may be read.
    pub(super) async fn with_event(&self, id: &str, receipts: &Receipts) -> Result<Option<Value>, Refusal> {
        let expanded = self.api.request(MESSAGE, &[id]).query(&[("$expand", "microsoft.graph.eventMessage/event")]);
        let refusal = match self.api.get(&expanded, receipts).await {
            Err(refusal) if matches!(refusal.status, Some(400 | 403)) || refusal.not_found => refusal,
            answer => return answer.map(Some),
        };
        let mut message = if_found(self.api.get(&self.api.request(MESSAGE, &[id]), receipts).await)?;
        // A published copy of the forbidden calendar may hold the event, which without its UID would pass for a clash.
        // Without its time the invitation is answered with `unknown`.
        if let Some(fields) = message.as_mut().and_then(Value::as_object_mut).filter(|_| refusal.status == Some(403)) {
            fields.remove("startDateTime");
        }
        Ok(message)
    }
}
