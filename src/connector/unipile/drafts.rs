//! Saving a draft, and telling whether it is still as it was saved.

use std::sync::{Mutex, PoisonError};

use chrono::Utc;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::api::{Refusal, Route};
use super::compose::{Composition, is_ours, may_be_to, says_only};
use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session, pauses, unipile_place};
use super::stored::{self, Stored};
use crate::action::{Effect, Skip};
use crate::connector::{Draft, Outcome};
use crate::failure::Failure;
use crate::id::{ActionId, KeyedHash};

const LOOKS_BEFORE_REPEATING: u32 = 5;
const LOOKS_AFTER_SAVING: u32 = 7;
/// How many of the newest drafts to the same person are read, to find one that was just saved.
const MAX_RECENT: usize = 20;
/// How many of the newest drafts are read, to find one that was saved before a restart.
const MAX_DRAFTS: usize = 200;

/// Unipile's id for each of the latest drafts. Only a short cut, since a draft that waits is checked at every sync.
#[derive(Default)]
pub struct DraftIds(Mutex<Vec<(ActionId, String)>>);

impl DraftIds {
    fn get(&self, action: &ActionId) -> Option<String> {
        let ids = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        ids.iter().find(|(known, _)| known == action).map(|(_, id)| id.clone())
    }

    fn note(&self, action: &ActionId, draft: &Value) {
        let mut ids = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        ids.retain(|(known, _)| known != action);
        ids.insert(0, (action.clone(), stored::id(draft).unwrap_or_default().into()));
        ids.truncate(MAX_DRAFTS);
    }
}

impl Session<'_> {
    pub async fn draft(&self, draft: &Draft<'_>, ids: &DraftIds) -> Outcome {
        // Drafts have no idempotency key.
        if draft.again
            && let Some(found) = self.find_draft(draft, None, LOOKS_BEFORE_REPEATING).await?
        {
            ids.note(draft.action, &found);
            // The owner may have edited it since, and it must not then pass for Postroom's own words.
            let unedited = says_only(&found, draft.reply);
            return Ok(Effect::Drafted(self.content(if unedited {
                found
            } else {
                json!({ "body": draft.reply.text })
            })));
        }
        let in_inbox = |mail: &Value| self.folders.in_inbox(mail);
        let parent = self.find(draft.message, unipile_place(draft.parent)?, in_inbox).await?;
        let Some(parent) = parent.filter(|mail| in_inbox(mail) || self.folders.of(mail).is_none()) else {
            return Ok(Effect::Skipped(Skip::Moved));
        };
        let saved: Value = serde_json::from_slice(&self.save(draft, &parent).await?).unwrap_or_default();
        // Permanent, since another attempt that did not see it either would save a second one.
        let found = self.find_draft(draft, saved.text("draft_id"), LOOKS_AFTER_SAVING).await?.ok_or_else(|| {
            Failure::permanent("Unipile took the draft, but does not show it; look in the drafts before you retry")
        })?;
        ids.note(draft.action, &found);
        Ok(Effect::Drafted(self.content(found)))
    }

    /// It goes by the content, since the provider may drop the header that names the action.
    pub async fn holds_draft(&self, action: &ActionId, content: &KeyedHash, ids: &DraftIds) -> Result<bool, Failure> {
        let is_it = |mail: &Value| self.is_draft(mail) && self.content(mail.clone()) == *content;
        if let Some(id) = ids.get(action)
            && let Some(mail) = self.get(&id).await?
        {
            return Ok(is_it(&mail));
        }
        let listed = self.list(&[self.folders.filter(Role::Drafts)]).await?;
        let listed: Vec<_> = listed.iter().filter_map(stored::id).take(MAX_DRAFTS).collect();
        for id in listed {
            if let Some(mail) = self.get(id).await?.filter(is_it) {
                ids.note(action, &mail);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// One that was sent or deleted can keep its id and its content.
    fn is_draft(&self, mail: &Value) -> bool {
        (mail.text("role") == Some("drafts") || self.folders.holds(Role::Drafts, mail))
            && !self.folders.is_discarded(mail)
    }

    /// The hash of all that the owner can edit.
    fn content(&self, draft: Value) -> KeyedHash {
        let files = draft.list("attachments").iter().map(|file| json!([file.text("name"), file.get("size")]));
        let blind = draft.list("bcc_attendees").iter().map(|person| json!(person.text("identifier")));
        let beside: Value = files.chain(blind).collect();
        let mail = self.account.draft_content(&Stored::new(draft, &[]).to_mime());
        self.keys.hash("draft", format!("{} {beside}", mail.as_str()))
    }

    async fn save(&self, draft: &Draft<'_>, parent: &Value) -> Result<Vec<u8>, Refusal> {
        let mut composition = Composition::reply(self.account_id, draft.action, draft.reply, Some(parent));
        // Unipile's own sources differ on the encoding, and on which of the parent's ids it takes.
        let (route, mut multipart) = (Route("POST /drafts", &[]), true);
        loop {
            let (form, fields) = (composition.form()?, composition.fields());
            let fill =
                move |request: RequestBuilder| if multipart { request.multipart(form) } else { request.json(&fields) };
            match self.api.call(route, fill, self.receipts).await {
                Err(Refusal { code: Some("parent_mail_not_found"), .. })
                    if composition.reply_to != stored::id(parent) =>
                {
                    composition.reply_to = stored::id(parent);
                }
                Err(Refusal { status: Some(400 | 415), .. }) if multipart => multipart = false,
                saved => return saved,
            }
        }
    }

    /// This action's draft, if it shows up within so many `looks`.
    async fn find_draft(&self, draft: &Draft<'_>, id: Option<&str>, looks: u32) -> Result<Option<Value>, Failure> {
        let after = unipile_place(draft.parent)?.date.map(|date| timestamp(date.min(Utc::now()) - DAY));
        let mut filter = vec![self.folders.filter(Role::Drafts)];
        filter.extend(after.as_deref().map(|after| ("after", after)));
        for pause in pauses(looks) {
            sleep(pause).await;
            // Whether `draft_id` is also the draft's id as a mail is not documented, so a refusal of it proves nothing.
            if let Some(id) = id
                && let Ok(Some(found)) = self.get(id).await
            {
                return Ok(Some(found));
            }
            let mut listed = self.list(&filter).await?;
            listed.retain(|listed| may_be_to(listed, &draft.reply.to));
            let ids: Vec<_> = listed.iter().filter_map(stored::id).take(MAX_RECENT).collect();
            for id in ids {
                if let Some(found) = self.get(id).await?.filter(|found| is_ours(found, draft.action, draft.reply)) {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}
