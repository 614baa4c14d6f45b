//! Sending a letter or an approved reply, and finding it in Sent.
//!
//! API v2 has no idempotency keys. API v1 forgets them when it restarts, which is also when answers get lost. So only
//! Sent can tell.

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde_json::Value;

use super::compose::{has_subject, is_ours, may_be_to};
use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session};
use super::{Unipile, stored};
use crate::config::unipile::Version;
use crate::connector::mailbox::{Outgoing, Sender};
use crate::domain::action::MailReply;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::message::Contact;
use crate::evidence::receipt::Receipts;
use crate::mail::ACTION_HEADER;

/// How many of the newest mails to the same person are read.
const MAX_RECENT: usize = 20;
/// How many of the newest mails in Sent are looked through for those, in API v2.
const MAX_SEARCHED: usize = 500;

#[async_trait]
impl Sender for Unipile {
    async fn transmit(&self, action: &ActionId, mail: Outgoing<'_>, receipts: &Receipts) -> Result<(), Failure> {
        let session = Session::open(self, receipts).await?;
        match (mail, session.version()) {
            (Outgoing::Letter(letter), Version::V1) => session.send_letter_v1(action, letter).await?,
            (Outgoing::Letter(letter), Version::V2) => session.send_letter_v2(letter).await?,
            (Outgoing::Reply(reply), Version::V1) => session.send_reply_v1(action, reply).await?,
            (Outgoing::Reply(reply), Version::V2) => session.send_reply_v2(action, reply).await?,
        }
        Ok(())
    }

    async fn has_sent(
        &self,
        action: &ActionId,
        mail: Outgoing<'_>,
        receipts: &Receipts,
    ) -> Result<Option<bool>, Failure> {
        let session = Session::open(self, receipts).await?;
        let (to, parent) = match (mail, session.version()) {
            (Outgoing::Letter(letter), _) => (&letter.to, None),
            (Outgoing::Reply(reply), Version::V1) => (&reply.to, session.parent_v1(reply).await?),
            (Outgoing::Reply(reply), Version::V2) => (&reply.to, session.parent_v2(reply).await?),
        };
        let since = match mail {
            Outgoing::Letter(_) => Some(Utc::now() - DAY),
            Outgoing::Reply(_) => parent.as_ref().and_then(|parent| session.arrived(parent)),
        };
        let thread = parent.as_ref().and_then(|parent| parent.text("thread_id"));
        let is_it = |sent: &Value| match mail {
            // The tag in its subject is unique.
            Outgoing::Letter(letter) => sent.text("subject") == Some(&letter.subject),
            Outgoing::Reply(reply) => {
                is_ours(sent, action, reply)
                    && (session.version() == Version::V1 || is_in_place(sent, reply, thread, since))
            }
        };
        let Some(recent) = session.recently_sent(to, since).await? else { return Ok(None) };
        for id in &recent {
            if session.get(id).await?.as_ref().is_some_and(is_it) {
                return Ok(Some(true));
            }
        }
        Ok(Some(false))
    }
}

impl Session<'_> {
    /// The ids of the newest mails to this person. `None` if Unipile shows no Sent.
    async fn recently_sent(&self, to: &Contact, since: Option<DateTime<Utc>>) -> Result<Option<Vec<String>>, Failure> {
        let (mut ids, mut count, is_v1) = (Vec::new(), 0, self.version() == Version::V1);
        let take = |mail: Value| {
            let is_older = is_v1 && mail.time("date").is_some_and(|at| Some(at) < since);
            ids.extend(stored::id(&mail).filter(|_| may_be_to(&mail, to) && !is_older).map(str::to_owned));
            count += 1;
            ids.len() < MAX_RECENT && (is_v1 || count < MAX_SEARCHED)
        };
        if is_v1 {
            let after = since.map(|since| timestamp(since - DAY));
            let mut filter = vec![self.folders.filter(Role::Sent), ("to", to.address.as_str())];
            filter.extend(after.as_deref().map(|after| ("after", after)));
            self.each_while(None, &filter, take).await?;
        } else {
            // Here `to` starts a search that may miss mail, and `since` may be the sender's word.
            let Some(sent) = self.folders.with_role(Role::Sent) else { return Ok(None) };
            self.each_while(Some(sent), &[], take).await?;
        }
        Ok(Some(ids))
    }
}

/// The same words may have gone to the same person before. So a mail that has lost the header that names its action must
/// also answer the same mail or, if it does not say, have the same thread and subject and be no older than that mail.
fn is_in_place(sent: &Value, reply: &MailReply, thread: Option<&str>, since: Option<DateTime<Utc>>) -> bool {
    match stored::header(sent, "In-Reply-To") {
        _ if stored::header(sent, ACTION_HEADER).is_some() => true,
        Some(parents) => reply.in_reply_to.as_ref().is_none_or(|parent| parents.contains(parent.as_str())),
        None => {
            let since = since.filter(|since| *since <= Utc::now());
            thread.zip(sent.text("thread_id")).is_none_or(|(parents, own)| parents == own)
                && has_subject(sent, reply)
                && sent.time("date").is_none_or(|at| Some(at) >= since)
        }
    }
}
