//! Saving a draft and sending a mail in API v1.

use reqwest::RequestBuilder;
use serde_json::Value;

use super::compose::Composition;
use crate::connector::mailbox::Draft;
use crate::connector::net::refusal::Refusal;
use crate::connector::unipile::api::Route;
use crate::connector::unipile::json::Lenient;
use crate::connector::unipile::session::Session;
use crate::connector::unipile::stored;
use crate::domain::action::{Letter, MailReply};
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;

impl Session<'_> {
    /// Returns what Unipile calls the draft.
    pub async fn save_v1(&self, draft: &Draft<'_>, parent: &Value) -> Result<Option<String>, Refusal> {
        let mut composition = Composition::reply(self.account_id, draft.action, draft.reply, Some(parent));
        // Unipile's own sources differ on the encoding, and on which of the parent's ids it takes.
        let (route, mut multipart) = (Route("POST /drafts", &[]), true);
        loop {
            let (form, fields) = (composition.form()?, composition.fields());
            let fill =
                move |request: RequestBuilder| if multipart { request.multipart(form) } else { request.json(&fields) };
            match self.client.object(route, fill).await {
                Err(Refusal { code: Some("parent_mail_not_found"), .. })
                    if composition.reply_to != stored::id(parent) =>
                {
                    composition.reply_to = stored::id(parent);
                }
                Err(Refusal { status: Some(400 | 415), .. }) if multipart => multipart = false,
                saved => return Ok(saved?.text("draft_id").map(str::to_owned)),
            }
        }
    }

    pub async fn send_letter_v1(&self, action: &ActionId, letter: &Letter) -> Result<(), Failure> {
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

    pub async fn send_reply_v1(&self, action: &ActionId, reply: &MailReply) -> Result<(), Failure> {
        let parent = self.parent_v1(reply).await?;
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
    pub async fn parent_v1(&self, reply: &MailReply) -> Result<Option<Value>, Failure> {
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
        self.client.object(Route("POST /emails", &[]), fill).await.map(drop)
    }
}
