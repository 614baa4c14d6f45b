//! What the talk on a pull request means for its cases: a maintainer's answer takes one, and closing resolves it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::domain::case::CaseState;
use crate::domain::id::MessageId;
use crate::domain::message::{Message, Voice};

const MAX_COMPLAINTS: usize = 50;

#[derive(Debug, Clone, PartialEq)]
pub struct Remark {
    pub thread: String,
    pub at: DateTime<Utc>,
    pub kind: RemarkKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemarkKind {
    /// An outsider's words. They count only if they open or join a case.
    Complaint,
    Answer,
    Closing,
}

impl Remark {
    pub fn of(message: &Message) -> Option<Self> {
        let pull = message.pull_request.as_ref()?;
        let kind = match pull.action.as_str() {
            "closed" => RemarkKind::Closing,
            _ if pull.is_remark && pull.voice == Voice::Staff => RemarkKind::Answer,
            _ => RemarkKind::Complaint,
        };
        Some(Self { thread: message.thread.clone()?, at: message.date.unwrap_or_default().to_utc(), kind })
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Talk {
    /// Its messages that opened or joined a case.
    pub complaints: Vec<MessageId>,
    complained: Option<DateTime<Utc>>,
    /// These two are never earlier than `complained`.
    answered: Option<DateTime<Utc>>,
    closed: Option<DateTime<Utc>>,
}

impl Talk {
    /// GitHub's times decide the order. Within one second, the order of arrival does.
    pub fn add(&mut self, message: MessageId, &Remark { at, kind, .. }: &Remark) {
        match kind {
            RemarkKind::Complaint => {
                self.complained = self.complained.max(Some(at));
                [self.answered, self.closed] = [self.answered, self.closed].map(|time| time.filter(|time| *time > at));
                // The first ones opened the cases, and the last ones are their latest.
                if self.complaints.len() >= MAX_COMPLAINTS {
                    self.complaints.remove(MAX_COMPLAINTS / 2);
                }
                self.complaints.push(message);
            }
            _ if Some(at) < self.complained => {}
            RemarkKind::Answer => self.answered = self.answered.max(Some(at)),
            RemarkKind::Closing => self.closed = self.closed.max(Some(at)),
        }
    }

    pub fn settles_as(&self) -> Option<CaseState> {
        self.closed.map(|_| CaseState::Resolved).or(self.answered.map(|_| CaseState::Acknowledged))
    }
}
