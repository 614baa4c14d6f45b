//! The Sent folder: colleagues' answers in it, and a copy of what Postroom sends.

use chrono::{DateTime, Utc};

use super::Actor;
use super::session::Access;
use crate::failure::Failure;
use crate::mail;
use crate::message::Answered;

/// How many of the newest sent mails are looked through.
const MAX_SENT: usize = 1000;
const HEADERS: &str =
    "INTERNALDATE BODY.PEEK[HEADER.FIELDS (FROM DATE SUBJECT MESSAGE-ID IN-REPLY-TO AUTO-SUBMITTED PRECEDENCE)]";

impl Actor {
    pub(super) async fn answers(&mut self, since: DateTime<Utc>) -> Result<Vec<Answered>, Failure> {
        if !self.folders.sent.exists {
            return Ok(Vec::new());
        }
        self.session.select(&self.folders.sent.name, Access::Read).await?;
        let mut uids = self.session.search(&format!("SINCE {}", since.format("%d-%b-%Y"))).await?;
        uids.drain(..uids.len().saturating_sub(MAX_SENT));
        let mut answers = Vec::new();
        for uids in uids.chunks(256) {
            let sent = self.session.fetch(uids, HEADERS, 0).await?.into_values();
            answers.extend(sent.filter_map(|sent| mail::answered(&sent.body?, sent.arrived?)));
        }
        Ok(answers)
    }

    /// Gmail files its own copy of what goes through its SMTP server. Most others do not.
    pub(super) async fn file_as_sent(&mut self, mail: &[u8]) -> Result<(), Failure> {
        if self.folders.sent.exists && !self.session.can("X-GM-EXT-1") {
            self.session.append(&self.folders.sent.name, "\\Seen", mail).await?;
        }
        Ok(())
    }
}
