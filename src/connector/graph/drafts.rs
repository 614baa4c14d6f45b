//! Saving a draft, and knowing it again, whether or not Exchange keeps the header that names its action.

use std::collections::HashMap;

use chrono::Utc;
use serde_json::{Value, json};

use super::json::{addresses, is_true, list, text};
use super::reading::{HEADER_BYTES, is_about_a_meeting, parsed};
use super::{Graph, LIST, MESSAGE};
use crate::connector::mailbox::{Draft, OwnDraft, SavedDraft};
use crate::connector::net::refusal::{Refusal, if_found};
use crate::domain::action::MailReply;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::message::{Contact, Message};
use crate::evidence::receipt::Receipts;
use crate::mail::reply;

/// How many of the newest drafts are looked through.
const MAX_DRAFTS: usize = 1000;
/// How many of the newest mails to the same person are read, to find one of Postroom's.
pub const MAX_RECENT: usize = 20;

pub fn is_to(listed: &Value, person: &Contact) -> bool {
    addresses(listed, "/toRecipients").iter().any(|address| address.eq_ignore_ascii_case(&person.address))
}

/// Whether `action` wrote `message`: by its header or, where Exchange has dropped that, by its parent and its words.
/// `is_like` compares the message's words with the reply's.
pub fn is_ours(message: &Message, action: &ActionId, reply: &MailReply, is_like: fn(&str, &str) -> bool) -> bool {
    let Some(mail) = &message.mail else { return false };
    match &mail.claimed_action {
        Some(claimed) => claimed == action,
        None => {
            let has_the_parent = reply.in_reply_to.as_ref().is_none_or(|parent| mail.in_reply_to.contains(parent));
            has_the_parent && is_like(&words(&message.text), &words(&reply.text))
        }
    }
}

fn words(text: &str) -> String {
    text.split_whitespace().collect()
}

impl Graph {
    /// Returns the draft's id, if Graph tells it.
    pub(super) async fn save_draft(
        &self,
        draft: &Draft<'_>,
        parent: &str,
        receipts: &Receipts,
    ) -> Result<Option<String>, Failure> {
        let answer = match self.create_reply(draft.reply, draft.action, parent, receipts).await {
            // Whether a draft may hold a calendar part is not documented. The approved reply has it either way.
            Err(Refusal { status: Some(400), .. }) if draft.reply.calendar.is_some() => {
                let in_words = MailReply { calendar: None, ..draft.reply.clone() };
                self.create_reply(&in_words, draft.action, parent, receipts).await?
            }
            answer => answer?,
        };
        let saved: Value = serde_json::from_slice(&answer).unwrap_or_default();
        Ok(text(&saved, "/id").map(str::to_owned))
    }

    async fn create_reply(
        &self,
        reply: &MailReply,
        action: &ActionId,
        parent: &str,
        receipts: &Receipts,
    ) -> Result<Vec<u8>, Refusal> {
        let mail = reply::to_mime(reply, action, Utc::now())?;
        self.api.send(&self.api.request("POST /messages/{id}/createReply", &[parent]).mime(&mail), receipts).await
    }

    /// `saved` is the draft's id, if it was saved just now.
    pub(super) async fn find_draft(
        &self,
        draft: &Draft<'_>,
        saved: Option<&str>,
        receipts: &Receipts,
    ) -> Result<Option<SavedDraft>, Failure> {
        let (reply, mut candidates) = (draft.reply, Vec::new());
        let take = |listed: Value| {
            if saved.map_or_else(|| is_to(&listed, &reply.to), |id| text(&listed, "/id") == Some(id)) {
                candidates.push(listed);
            }
            candidates.len() < if saved.is_some() { 1 } else { MAX_RECENT }
        };
        self.each_draft(receipts, take).await?;
        if saved.is_some() {
            return Ok(candidates.first().map(|listed| self.saved(listed)));
        }
        for listed in &candidates {
            let found = self.saved(listed);
            let read = if_found(self.api.mime(&found.id, HEADER_BYTES, receipts).await)?;
            let message = read.and_then(|(raw, _)| parsed(&raw));
            // A person may have added to it.
            let is_it = |message: &Message| is_ours(message, draft.action, reply, |found, own| found.starts_with(own));
            let Some(message) = message.filter(is_it) else { continue };
            let people: usize =
                ["/toRecipients", "/ccRecipients", "/bccRecipients"].iter().map(|key| list(listed, key).len()).sum();
            let is_unedited = words(&message.text) == words(&reply.text)
                // Exchange may turn the draft into a meeting response, whose subject it chooses itself.
                && (message.subject.eq_ignore_ascii_case(&reply.subject) || is_about_a_meeting(listed))
                && people == 1
                && list(listed, "/attachments").iter().all(|file| text(file, "/contentType").is_some_and(is_calendar));
            let unedited = (!is_unedited).then(|| self.keys.hash("draft", draft.action.as_str()));
            return Ok(Some(SavedDraft { unedited, ..found }));
        }
        Ok(None)
    }

    /// A draft's content names it, so one that has been edited counts as gone.
    pub(super) async fn get_drafts(
        &self,
        drafts: &[OwnDraft<'_>],
        receipts: &Receipts,
    ) -> Result<Vec<Option<SavedDraft>>, Failure> {
        let mut found: HashMap<_, Option<SavedDraft>> = drafts.iter().map(|own| (own.content.clone(), None)).collect();
        let mut missing = found.len();
        let take = |listed: Value| {
            let saved = self.saved(&listed);
            if let Some(slot) = found.get_mut(&saved.content).filter(|slot| slot.is_none()) {
                *slot = Some(saved);
                missing -= 1;
            }
            missing > 0
        };
        self.each_draft(receipts, take).await?;
        Ok(drafts.iter().map(|own| found.get(own.content).cloned().flatten()).collect())
    }

    /// A draft keeps its id when it is sent, and the same call would then delete the copy in Sent Items.
    pub(super) async fn delete_draft(&self, id: &str, receipts: &Receipts) -> Result<(), Failure> {
        let request = self.api.request(MESSAGE, &[id]).query(&[("$select", "isDraft")]);
        let state = if_found(self.api.get(&request, receipts).await)?;
        if state.is_some_and(|state| is_true(&state, "/isDraft")) {
            if_found(self.api.send(&self.api.request("DELETE /messages/{id}", &[id]), receipts).await)?;
        }
        Ok(())
    }

    /// Hands over the drafts, newest first, until `take` returns false.
    async fn each_draft(&self, receipts: &Receipts, mut take: impl FnMut(Value) -> bool + Send) -> Result<(), Failure> {
        let request = self.api.request(LIST, &["drafts"]).query(&[
            ("$select", "subject,body,from,toRecipients,ccRecipients,bccRecipients"),
            ("$expand", "attachments($select=name,size,contentType)"),
            ("$orderby", "lastModifiedDateTime desc"),
            ("$top", "25"),
        ]);
        let mut count = 0;
        let counting = |listed: Value| {
            count += 1;
            take(listed) && count < MAX_DRAFTS
        };
        self.api.each(request, receipts, counting).await?;
        Ok(())
    }

    /// The hash is of the draft's id and of all that a person can edit. Its MIME could differ from one call to the next.
    fn saved(&self, draft: &Value) -> SavedDraft {
        let fields = ["/id", "/subject", "/body/content", "/from/emailAddress/address"].map(|key| text(draft, key));
        let people = ["/toRecipients", "/ccRecipients", "/bccRecipients"].map(|key| addresses(draft, key));
        let files: Vec<_> = list(draft, "/attachments").iter().map(|it| (text(it, "/name"), it.get("size"))).collect();
        let content = self.keys.hash("draft", json!([fields, people, files]).to_string());
        SavedDraft { id: text(draft, "/id").unwrap_or_default().into(), content, unedited: None, deleted: false }
    }
}

fn is_calendar(media_type: &str) -> bool {
    media_type.starts_with("text/calendar")
}
