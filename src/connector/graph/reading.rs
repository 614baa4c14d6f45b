//! Reading one mail.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::{Refusal, if_found, lacks};
use super::json::{text, time};
use super::{Graph, MESSAGE, invitation};
use crate::connector::Intake;
use crate::connector::mailbox::OVERSIZE_BYTES;
use crate::domain::id::KeyedHash;
use crate::domain::message::{Message, guarded};
use crate::domain::place::DriverPlace;
use crate::evidence::receipt::Receipts;
use crate::mail;
use crate::store::Arrival;

/// Enough of a mail to hold its header, in whatever pieces it comes.
pub const HEADER_BYTES: usize = 1 << 20;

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

pub fn parsed(raw: &[u8]) -> Option<Message> {
    guarded(|| mail::parse(raw)).ok()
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

    /// Reads a mail, if it is in the inbox and not older than `since`.
    pub(super) async fn fetch(
        &self,
        id: &str,
        since: Option<DateTime<Utc>>,
        intake: &Intake,
    ) -> Result<Option<Arrival>, Refusal> {
        let (receipts, limit) = (&intake.receipts, intake.max_message_size);
        let Some(state) = self.look(id, self.inbox(receipts).await?, receipts).await? else { return Ok(None) };
        if Some(time(&state, "/receivedDateTime").ok_or_else(|| lacks(MESSAGE, "receivedDateTime"))?) < since {
            return Ok(None);
        }
        let read = self.api.mime(id, limit.max(HEADER_BYTES), receipts).await;
        let Some((mut raw, cut)) = if_found(read)? else { return Ok(None) };
        let oversize = cut.or((raw.len() > limit).then_some(raw.len() as u64));
        if oversize.is_some() {
            raw.truncate(OVERSIZE_BYTES as usize);
        }
        // The identity is that of the mail alone, since its event may change.
        let mut arrival = self.account.mail(raw, |_| GraphPlace { id: id.into() }.to_place());
        if oversize.is_none() {
            arrival.raw = self.with_calendar(id, &state, std::mem::take(&mut arrival.raw), receipts).await?;
        }
        Ok(Some(Arrival { delivery: Some(self.delivery(id)), flagged: is_flagged(&state), oversize, ..arrival }))
    }

    /// Gives a mail about a meeting the calendar part that Exchange may have left out.
    pub(super) async fn with_calendar(
        &self,
        id: &str,
        state: &Value,
        raw: Vec<u8>,
        receipts: &Receipts,
    ) -> Result<Vec<u8>, Refusal> {
        let is_about_a_meeting = text(state, "/@odata.type").is_some_and(|kind| kind.contains("eventMessage"));
        if !is_about_a_meeting || parsed(&raw).and_then(|it| it.mail).is_some_and(|mail| !mail.calendars.is_empty()) {
            return Ok(raw);
        }
        let message = self.with_event(id, receipts).await?;
        Ok(match message.and_then(|message| invitation::itip(&message, &self.config.mailbox)) {
            Some(calendar) => invitation::attach(&raw, &calendar, self.delivery(id).as_str()),
            None => raw,
        })
    }

    /// A mail about a meeting, with its `event` if the calendar has one and may be read.
    pub(super) async fn with_event(&self, id: &str, receipts: &Receipts) -> Result<Option<Value>, Refusal> {
        let expanded = self.api.request(MESSAGE, &[id]).query(&[("$expand", "microsoft.graph.eventMessage/event")]);
        match self.api.get(&expanded, receipts).await {
            Err(refusal) if refusal.status == Some(403) || refusal.is_not_found() => {
                if_found(self.api.get(&self.api.request(MESSAGE, &[id]), receipts).await)
            }
            answer => answer.map(Some),
        }
    }
}
