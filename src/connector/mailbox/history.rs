//! Reading what a mailbox already holds: Sent, and past mail for the backtest. Nothing here changes it.

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Mailbox;
use crate::domain::failure::Failure;
use crate::domain::message::{Sent, guarded};
use crate::evidence::receipt::Receipts;
use crate::mail;

/// A first reading of Sent takes this many of the newest mails.
pub const MAX_SENT: usize = 20_000;
/// Only a whole mail shows what it answers and whether a person wrote it. Where each takes a call, this many of the
/// newest are read, and none that is older than `ANSWERS_MATTER_FOR`.
pub const MAX_WHOLE: usize = 500;
pub const ANSWERS_MATTER_FOR: TimeDelta = TimeDelta::days(30);
/// The fields of a sent mail that are read.
pub const SENT_FIELDS: &str = "DATE FROM TO CC BCC SUBJECT MESSAGE-ID IN-REPLY-TO REFERENCES AUTO-SUBMITTED PRECEDENCE \
    X-AUTOREPLY X-AUTORESPOND X-MS-EXCHANGE-INBOX-RULES-LOOP X-POSTROOM-ACTION";
/// Of a past mail this much is read. What lies beyond is attachments, which triage does not open.
pub const MAX_PAST_BYTES: u32 = 2 << 20;

pub type See<'a> = &'a mut (dyn FnMut(Found) + Send);

pub struct SentPage<T = SentMail> {
    pub mails: Vec<T>,
    /// Absent when it has not moved.
    pub position: Option<String>,
    pub more: bool,
}

/// A mail in Sent, as a driver hands it over.
pub struct SentMail {
    /// With at least the `SENT_FIELDS`, if it is `complete`.
    pub header: Vec<u8>,
    /// Otherwise it only names the people, which cannot show whether a person wrote it.
    pub complete: bool,
    pub at: DateTime<Utc>,
    /// The provider's own id for its conversation.
    pub thread: Option<String>,
}

/// A mail that was sent by hand or on approval.
pub struct Written {
    pub sent: Sent,
    /// Its header shows that a person wrote it, so it can be an answer.
    pub by_person: bool,
}

impl Mailbox<'_> {
    /// The one reader of Sent: what has gone out since `position`, which an earlier page gave. A mail may come twice.
    pub async fn sent(self, position: Option<&str>, receipts: &Receipts) -> Result<SentPage<Written>, Failure> {
        let SentPage { mails, position, more } = self.0.connect(receipts).await?.sent(position).await?;
        let mails = mails.into_iter().filter_map(|mail| guarded(|| Ok(written(mail))).ok().flatten()).collect();
        Ok(SentPage { mails, position, more })
    }

    /// Shows `see` the mail in the inbox and in the archive: of each, the newest `limit` since `since`.
    pub async fn past(self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        self.0.connect(&Receipts::default()).await?.past(since, limit, see).await
    }
}

fn written(SentMail { header, complete, at, thread }: SentMail) -> Option<Written> {
    let sent = Sent { thread, ..mail::sent(&header, at)? };
    Some(Written { sent, by_person: complete })
}

impl SentPage {
    pub fn nothing_new() -> Self {
        Self { mails: Vec::new(), position: None, more: false }
    }

    pub fn until(position: &impl Serialize, mails: Vec<SentMail>) -> Self {
        Self { mails, position: serde_json::to_string(position).ok(), more: false }
    }
}

/// A mail's header, with the empty line that ends it.
pub fn header(mime: &[u8]) -> &[u8] {
    memchr::memmem::find(mime, b"\r\n\r\n").and_then(|end| mime.get(..end + 4)).unwrap_or(mime)
}

/// A position that cannot be read is a start from the beginning, which does no harm.
pub fn position<T: DeserializeOwned>(text: Option<&str>) -> Option<T> {
    serde_json::from_str(text?).ok()
}

pub enum Found {
    /// So many more mails are to come, and so many older ones are over the limit.
    Listed { coming: usize, left_out: usize },
    /// With `None` for each that was listed and could not be read.
    Mails(Vec<Option<Past>>),
}

impl Found {
    /// Cuts a listing, oldest first, to its newest `limit`.
    pub fn listed<T>(items: &mut Vec<T>, limit: usize) -> Self {
        let left_out = items.drain(..items.len().saturating_sub(limit)).count();
        Self::Listed { coming: items.len(), left_out }
    }
}

/// A received mail, and what the owner has done with it.
pub struct Past {
    pub mime: Vec<u8>,
    pub arrived: DateTime<Utc>,
    pub flagged: bool,
    pub answered: bool,
    /// The provider's own id for its conversation.
    pub thread: Option<String>,
}
