//! Reading what a mailbox already holds. Nothing here changes it.

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::message::Sent;

/// A first reading of Sent takes this many of the newest mails.
pub const MAX_SENT: usize = 20_000;
/// Of a past mail this much is read. What lies beyond is attachments, which triage does not open.
pub const MAX_PAST_BYTES: u32 = 2 << 20;

#[async_trait]
pub trait History: Send + Sync {
    /// What the owner has sent since `position`, which an earlier page gave. A mail may come twice.
    async fn sent(&self, position: Option<&str>, receipts: &Receipts) -> Result<SentPage, Failure>;

    /// Shows `see` the mail in the inbox and in the archive: of each, the newest `limit` since `since`.
    async fn received(&self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure>;
}

pub type See<'a> = &'a mut (dyn FnMut(Found) + Send);

#[derive(Debug, Default)]
pub struct SentPage {
    pub mails: Vec<Sent>,
    /// Absent when it has not moved.
    pub position: Option<String>,
    pub more: bool,
}

impl SentPage {
    pub(super) fn until(position: &impl Serialize, mails: Vec<Sent>) -> Self {
        Self { mails, position: serde_json::to_string(position).ok(), more: false }
    }
}

/// A position that cannot be read is a start from the beginning, which does no harm.
pub(super) fn position<T: DeserializeOwned>(text: Option<&str>) -> Option<T> {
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
    pub(super) fn listed<T>(items: &mut Vec<T>, limit: usize) -> Self {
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
