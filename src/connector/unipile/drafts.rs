//! Saving a draft, and telling whether it is still as it was saved.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::api::Route;
use super::compose::{is_ours, may_be_to, says_only};
use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session};
use super::stored::{self, Stored, UnipilePlace};
use crate::config::unipile::Version;
use crate::connector::mailbox::{Draft, OwnDraft, SavedDraft};
use crate::connector::net::refusal::Refusal;
use crate::domain::failure::Failure;
use crate::domain::id::{ActionId, KeyedHash};
use crate::domain::place::DriverPlace;

/// How many of the newest drafts to the same person are read, to find one that was just saved.
const MAX_RECENT: usize = 20;
/// How many of the newest drafts are read, to find one that was saved before a restart. Each further draft that is
/// sought adds one.
const MAX_DRAFTS: usize = 200;
/// How many drafts API v2 is asked to list.
const MAX_LISTED: usize = 1000;
const MAX_REMEMBERED: usize = 10_000;
pub const DRAFTS: Route<'static> = Route("GET /drafts", &[]);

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
                Some(id) => self.read_draft(id).await?,
                None => None,
            };
            read.extend(id);
            match mail {
                Some(mail) => found.extend(self.is_draft(&mail).then(|| (draft.action, self.saved(mail)))),
                None => drop(sought.insert(draft.content, draft.action)),
            }
        }
        if !sought.is_empty() {
            let mut listed = self.list_drafts(None).await?;
            if self.version() == Version::V2 {
                // Its listing has no stated order, so those that look right are read first.
                listed.sort_by_cached_key(|draft| !sought.contains_key(&self.content(draft.clone())));
            }
            let listed: Vec<_> = listed.iter().filter_map(stored::id).take(MAX_DRAFTS + drafts.len() - 1).collect();
            for id in listed {
                if sought.is_empty() || read.contains(id) {
                    continue;
                }
                let saved = self.read_draft(id).await?.filter(|mail| self.is_draft(mail)).map(|mail| self.saved(mail));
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
        let folders = &self.folders;
        // API v2 has handed it over as a draft, so only a folder that is known to be another speaks against that.
        let is_unplaced = self.version() == Version::V2
            && (mail.list("folders").is_empty() || folders.with_role(Role::Drafts).is_none())
            && !folders.holds(Role::Sent, mail);
        (mail.text("role") == Some("drafts") || folders.holds(Role::Drafts, mail) || is_unplaced)
            && !folders.is_discarded(mail)
    }

    /// The hash of all that the owner can edit.
    fn content(&self, draft: Value) -> KeyedHash {
        let files = draft.list("attachments").iter().map(|file| json!(stored::file(file)));
        let blind = stored::people(&draft, "bcc").iter().map(|person| json!(stored::address(person)));
        // API v2 can delete a draft, so another with the same words must not pass for this one.
        let id = (self.version() == Version::V2).then(|| json!(stored::id(&draft)));
        let beside: Value = files.chain(blind).chain(id).collect();
        let mail = self.account.draft_content(&Stored::new(draft, &[]).to_mime());
        self.keys.hash("draft", format!("{} {beside}", mail.as_str()))
    }

    /// `None` when Unipile knows no such draft.
    async fn read_draft(&self, id: &str) -> Result<Option<Value>, Refusal> {
        match self.version() {
            Version::V1 => self.get(id).await,
            Version::V2 => self.read(Route("GET /drafts/{id}", &[id]), &[]).await,
        }
    }

    /// Only API v1 can leave out those from before `after`, and only v2 shows their text.
    async fn list_drafts(&self, after: Option<DateTime<Utc>>) -> Result<Vec<Value>, Refusal> {
        if self.version() == Version::V2 {
            return self.client.first(MAX_LISTED, DRAFTS, &[]).await;
        }
        let after = after.map(timestamp);
        let mut filter = vec![self.folders.filter(Role::Drafts)];
        filter.extend(after.as_deref().map(|after| ("after", after)));
        self.list(&filter).await
    }

    async fn search_drafts(&self, draft: &Draft<'_>, saved: Option<&str>) -> Result<Option<Value>, Failure> {
        // Whether v1's `draft_id` is also the draft's id as a mail is not documented, so a refusal of it proves nothing.
        if let Some(id) = saved
            && let Ok(Some(found)) = self.read_draft(id).await
        {
            return Ok(Some(found));
        }
        let parent = UnipilePlace::of(draft.parent)?;
        let mut listed = self.list_drafts(parent.date.map(|date| date.min(Utc::now()) - DAY)).await?;
        listed.retain(|listed| may_be_to(listed, &draft.reply.to));
        if self.version() == Version::V2 {
            self.keep_those_under(&parent, draft.reply, &mut listed).await?;
        }
        let ids: Vec<_> = listed.iter().filter_map(stored::id).take(MAX_RECENT).collect();
        for id in ids {
            if let Some(found) = self.read_draft(id).await?.filter(|found| is_ours(found, draft.action, draft.reply)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
