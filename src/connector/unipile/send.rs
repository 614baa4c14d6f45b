//! Sending a letter or an approved reply, once.
//!
//! Unipile forgets its idempotency keys when it restarts, which is also when answers get lost. So Sent is looked at first.

use chrono::{DateTime, Utc};
use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::time::sleep;

use super::api::{Refusal, Route};
use super::compose::{Composition, is_ours, may_be_to};
use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session, pauses};
use super::stored;
use crate::action::{Letter, Reply};
use crate::failure::{Failure, FailureKind};
use crate::id::ActionId;
use crate::message::Person;

const LOOKS_AFTER_SILENCE: u32 = 5;
/// How many of the newest mails to the same person are read.
const MAX_RECENT: usize = 20;

/// What tells a mail in Sent for the one that is to go.
struct Sought<'a> {
    to: &'a Person,
    since: Option<DateTime<Utc>>,
    is_it: &'a (dyn Fn(&Value) -> bool + Sync),
}

impl Session<'_> {
    pub async fn send_letter(&self, action: &ActionId, letter: &Letter) -> Result<(), Failure> {
        // The tag in its subject is unique.
        let is_it = |mail: &Value| mail.text("subject") == Some(&letter.subject);
        let sought = Sought { to: &letter.to, since: Some(Utc::now() - DAY), is_it: &is_it };
        // Which spelling Unipile allows is not documented.
        let spellings = ["List-Unsubscribe", "List-unsubscribe"].into_iter();
        let headers = spellings.filter_map(|name| Some(Some((name, letter.unsubscribe.as_deref()?)))).chain([None]);
        let form = |unsubscribe| {
            let mut form = Composition::letter(self.account_id, letter);
            form.unsubscribe = unsubscribe;
            form
        };
        let forms: Vec<_> = headers.map(form).collect();
        // It goes to the operator, so one that Sent does not show may be tried again under the same key.
        self.send_once(action, &forms, &sought).await.map_err(|failure| match failure.kind {
            FailureKind::Unknown => Failure { kind: FailureKind::Transient, ..failure },
            _ => failure,
        })
    }

    pub async fn send_reply(&self, action: &ActionId, reply: &Reply) -> Result<(), Failure> {
        let parent = self.parent(reply).await?;
        let is_it = |mail: &Value| is_ours(mail, action, reply);
        let sought = Sought { to: &reply.to, since: parent.as_ref().and_then(|mail| mail.time("date")), is_it: &is_it };
        // Under the parent by either of its ids or, failing both, by itself: its calendar part still does its job.
        let form = |parent| Composition::reply(self.account_id, action, reply, parent);
        let mut forms = Vec::new();
        if let Some(parent) = &parent {
            let mut by_own_id = form(Some(parent));
            by_own_id.reply_to = stored::id(parent);
            forms.extend([form(Some(parent)), by_own_id]);
        }
        forms.push(form(None));
        self.send_once(action, &forms, &sought).await
    }

    /// The oldest mail with the Message-ID that `reply` answers, since anybody can use that id again later.
    async fn parent(&self, reply: &Reply) -> Result<Option<Value>, Failure> {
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
    async fn send_once(
        &self,
        action: &ActionId,
        forms: &[Composition<'_>],
        sought: &Sought<'_>,
    ) -> Result<(), Failure> {
        if self.is_in_sent(sought).await? {
            return Ok(());
        }
        let mut sent = Ok(());
        for (position, form) in forms.iter().enumerate() {
            // One key may not be used for two payloads.
            sent = self.post(&format!("{action}.{position}"), form).await;
            if !sent.as_ref().is_err_and(Refusal::is_bad_request) {
                break;
            }
        }
        let failure = match sent {
            Ok(()) => return Ok(()),
            // The key has sent something, in other words than these.
            Err(Refusal { code: Some("already_used"), failure, .. }) => Failure::unknown(failure.text),
            Err(refusal) if refusal.failure.kind == FailureKind::Unknown => refusal.failure,
            Err(refusal) => return Err(refusal.failure),
        };
        for pause in pauses(LOOKS_AFTER_SILENCE) {
            sleep(pause).await;
            match self.is_in_sent(sought).await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                // The look's own failure would have the queue send again.
                Err(_) => break,
            }
        }
        Err(failure)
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
