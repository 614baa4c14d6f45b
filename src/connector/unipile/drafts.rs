//! Saving a draft, and telling whether it is still as it was saved.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::Utc;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::api::{Refusal, Route};
use super::compose::{Composition, is_ours, may_be_to, says_only};
use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session};
use super::stored::{self, Stored, UnipilePlace};
use crate::connector::mailbox::{Draft, OwnDraft, SavedDraft};
use crate::domain::failure::Failure;
use crate::domain::id::{ActionId, KeyedHash};
use crate::domain::place::DriverPlace;

/// How many of the newest drafts to the same person are read, to find one that was just saved.
const MAX_RECENT: usize = 20;
/// How many of the newest drafts are read, to find one that was saved before a restart. Each further draft that is
/// sought adds one.
const MAX_DRAFTS: usize = 200;
const MAX_REMEMBERED: usize = 10_000;

/// Unipile's id for each of the latest drafts. Only a short cut, since a draft that waits is checked again and again.
#[derive(Default)]
pub struct DraftIds(Mutex<HashMap<ActionId, String>>);

impl DraftIds {
    fn lock(&self) -> MutexGuard<'_, HashMap<ActionId, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, action: &ActionId, id: &str) {
        let mut ids = self.lock();
        if ids.len() >= MAX_REMEMBERED {
            ids.clear();
        }
        ids.insert(action.clone(), id.into());
    }
}

impl Session<'_> {
    /// `saved` is what Unipile called the draft, if it was saved just now.
    pub async fn find_draft(
        &self,
        draft: &Draft<'_>,
        saved: Option<&str>,
        ids: &DraftIds,
    ) -> Result<Option<SavedDraft>, Failure> {
        let Some(found) = self.search_drafts(draft, saved).await? else { return Ok(None) };
        let edited = !says_only(&found, draft.reply);
        let unedited = edited.then(|| self.content(json!({ "body": draft.reply.text })));
        let saved = SavedDraft { unedited, ..self.saved(found) };
        ids.note(draft.action, &saved.id);
        Ok(Some(saved))
    }

    /// Without its id a draft is found by its content, since the provider may drop the header that names the action.
    pub async fn get_drafts(
        &self,
        drafts: &[OwnDraft<'_>],
        ids: &DraftIds,
    ) -> Result<Vec<Option<SavedDraft>>, Failure> {
        let (mut found, mut read, mut sought) = (HashMap::new(), HashSet::new(), HashMap::new());
        for draft in drafts {
            let id = ids.lock().get(draft.action).cloned();
            let mail = match &id {
                Some(id) => self.get(id).await?,
                None => None,
            };
            read.extend(id);
            match mail {
                Some(mail) => found.extend(self.is_draft(&mail).then(|| (draft.action, self.saved(mail)))),
                None => drop(sought.insert(draft.content, draft.action)),
            }
        }
        if !sought.is_empty() {
            let listed = self.list(&[self.folders.filter(Role::Drafts)]).await?;
            let listed: Vec<_> = listed.iter().filter_map(stored::id).take(MAX_DRAFTS + drafts.len() - 1).collect();
            for id in listed {
                if sought.is_empty() || read.contains(id) {
                    continue;
                }
                let saved = self.get(id).await?.filter(|mail| self.is_draft(mail)).map(|mail| self.saved(mail));
                if let Some((action, saved)) = saved.and_then(|saved| Some((sought.remove(&saved.content)?, saved))) {
                    ids.note(action, &saved.id);
                    found.insert(action, saved);
                }
            }
        }
        Ok(drafts.iter().map(|draft| found.remove(draft.action)).collect())
    }

    fn saved(&self, draft: Value) -> SavedDraft {
        let id = stored::id(&draft).unwrap_or_default().into();
        SavedDraft { id, content: self.content(draft), unedited: None, deleted: false }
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

    /// Returns the answer's body.
    pub async fn save(&self, draft: &Draft<'_>, parent: &Value) -> Result<Vec<u8>, Refusal> {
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

    async fn search_drafts(&self, draft: &Draft<'_>, saved: Option<&str>) -> Result<Option<Value>, Failure> {
        // Whether `draft_id` is also the draft's id as a mail is not documented, so a refusal of it proves nothing.
        if let Some(id) = saved
            && let Ok(Some(found)) = self.get(id).await
        {
            return Ok(Some(found));
        }
        let after = UnipilePlace::of(draft.parent)?.date.map(|date| timestamp(date.min(Utc::now()) - DAY));
        let mut filter = vec![self.folders.filter(Role::Drafts)];
        filter.extend(after.as_deref().map(|after| ("after", after)));
        let mut listed = self.list(&filter).await?;
        listed.retain(|listed| may_be_to(listed, &draft.reply.to));
        let ids: Vec<_> = listed.iter().filter_map(stored::id).take(MAX_RECENT).collect();
        for id in ids {
            if let Some(found) = self.get(id).await?.filter(|found| is_ours(found, draft.action, draft.reply)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
