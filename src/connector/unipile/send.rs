//! Sending a letter or an approved reply, and finding it in Sent.
//!
//! Unipile forgets its idempotency keys when it restarts, which is also when answers get lost. So only Sent can tell.

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use reqwest::RequestBuilder;
use serde_json::Value;

use super::api::{Refusal, Route};
use super::compose::{Composition, is_ours, may_be_to};
use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session};
use super::{Unipile, stored};
use crate::connector::Outcome;
use crate::connector::mailbox::{Outgoing, Sender};
use crate::domain::action::{Effect, Letter, MailReply};
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::message::Contact;
use crate::evidence::receipt::Receipts;

/// How many of the newest mails to the same person are read.
const MAX_RECENT: usize = 20;

/// What tells a mail in Sent for the one that is to go.
struct Sought<'a> {
    to: &'a Contact,
    since: Option<DateTime<Utc>>,
    is_it: &'a (dyn Fn(&Value) -> bool + Sync),
}

#[async_trait]
impl Sender for Unipile {
    async fn transmit(&self, action: &ActionId, mail: Outgoing<'_>, receipts: &Receipts) -> Outcome {
        let session = Session::open(self, receipts).await?;
        match mail {
            Outgoing::Letter(letter) => session.send_letter(action, letter).await.map(|()| Effect::Delivered),
            // The draft's withdrawal is then planned and skipped, which tells the operator that it is still there.
            Outgoing::Reply(reply) => {
                session.send_reply(action, reply).await.map(|()| Effect::Sent { draft_remains: true })
            }
        }
    }

    async fn has_sent(
        &self,
        action: &ActionId,
        mail: Outgoing<'_>,
        receipts: &Receipts,
    ) -> Result<Option<bool>, Failure> {
        let session = Session::open(self, receipts).await?;
        let (to, since) = match mail {
            Outgoing::Letter(letter) => (&letter.to, Some(Utc::now() - DAY)),
            Outgoing::Reply(reply) => (&reply.to, session.parent(reply).await?.and_then(|mail| mail.time("date"))),
        };
        let is_it = |sent: &Value| match mail {
            // The tag in its subject is unique.
            Outgoing::Letter(letter) => sent.text("subject") == Some(&letter.subject),
            Outgoing::Reply(reply) => is_ours(sent, action, reply),
        };
        session.is_in_sent(&Sought { to, since, is_it: &is_it }).await.map(Some)
    }
}

impl Session<'_> {
    async fn send_letter(&self, action: &ActionId, letter: &Letter) -> Result<(), Failure> {
        // Which spelling Unipile allows is not documented.
        let spellings = ["List-Unsubscribe", "List-unsubscribe"].into_iter();
        let headers = spellings.filter_map(|name| Some(Some((name, letter.unsubscribe.as_deref()?)))).chain([None]);
        let form = |unsubscribe| {
            let mut form = Composition::letter(self.account_id, letter);
            form.unsubscribe = unsubscribe;
            form
        };
        let forms: Vec<_> = headers.map(form).collect();
        self.send_first(action, &forms).await
    }

    async fn send_reply(&self, action: &ActionId, reply: &MailReply) -> Result<(), Failure> {
        let parent = self.parent(reply).await?;
        // Under the parent by either of its ids or, failing both, by itself: its calendar part still does its job.
        let form = |parent| Composition::reply(self.account_id, action, reply, parent);
        let mut forms = Vec::new();
        if let Some(parent) = &parent {
            let mut by_own_id = form(Some(parent));
            by_own_id.reply_to = stored::id(parent);
            forms.extend([form(Some(parent)), by_own_id]);
        }
        forms.push(form(None));
        self.send_first(action, &forms).await
    }

    /// The oldest mail with the Message-ID that `reply` answers, since anybody can use that id again later.
    async fn parent(&self, reply: &MailReply) -> Result<Option<Value>, Failure> {
        let Some(bare) = &reply.in_reply_to else { return Ok(None) };
        for message_id in [&format!("<{bare}>"), bare] {
            let listed = self.list(&[("message_id", message_id)]).await?;
            let named = |mail: &&Value| mail.text("message_id").is_some_and(|id| id.trim_matches(['<', '>']) == bare);
            if let Some(id) = listed.iter().rfind(named).and_then(stored::id) {
                return Ok(self.get(id).await?);
            }
        }
        Ok(None)
    }

    /// Sends the first of `forms` that Unipile takes. One that it refuses was not sent, so the next is safe to try.
    async fn send_first(&self, action: &ActionId, forms: &[Composition<'_>]) -> Result<(), Failure> {
        let mut sent = Ok(());
        for (position, form) in forms.iter().enumerate() {
            // One key may not be used for two payloads.
            sent = self.post(&format!("{action}.{position}"), form).await;
            if !sent.as_ref().is_err_and(Refusal::is_bad_request) {
                break;
            }
        }
        sent.map_err(|refusal| match refusal.code {
            // The key has sent something, in other words than these.
            Some("already_used") => Failure::unknown(refusal.failure.text),
            _ => refusal.failure,
        })
    }

    async fn post(&self, key: &str, composition: &Composition<'_>) -> Result<(), Refusal> {
        let form = composition.form()?;
        let fill = |request: RequestBuilder| request.header("Idempotency-Key", key).multipart(form);
        self.api.call(Route("POST /emails", &[]), fill, self.receipts).await.map(drop)
    }

    async fn is_in_sent(&self, sought: &Sought<'_>) -> Result<bool, Failure> {
        let after = sought.since.map(|since| timestamp(since - DAY));
        let mut filter = vec![self.folders.filter(Role::Sent), ("to", sought.to.address.as_str())];
        filter.extend(after.as_deref().map(|after| ("after", after)));
        let mut listed = self.list(&filter).await?;
        listed.retain(|mail| may_be_to(mail, sought.to) && mail.time("date").is_none_or(|at| Some(at) >= sought.since));
        let ids: Vec<_> = listed.iter().filter_map(stored::id).take(MAX_RECENT).collect();
        for id in ids {
            if self.get(id).await?.as_ref().is_some_and(sought.is_it) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
