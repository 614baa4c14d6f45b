//! Putting a reply in the drafts folder, and taking an unedited one out again.

use chrono::Utc;

use super::Actor;
use super::session::Access;
use crate::action::{Effect, Place, Skip};
use crate::connector::{Draft, Outcome};
use crate::failure::Failure;
use crate::id::{ActionId, KeyedHash};
use crate::mail::reply;

/// How many of the newest drafts are looked through.
const MAX_DRAFTS: usize = 5000;
/// Postroom's drafts are far smaller, so one that is cut here has been edited anyway.
const MAX_DRAFT_BYTES: u32 = 1 << 20;

impl Actor {
    pub(super) async fn draft(&mut self, draft: &Draft<'_>) -> Outcome {
        let Place::Imap(parent) = draft.parent else {
            return Err(Failure::permanent("the mail is not in an IMAP mailbox"));
        };
        let mail = reply::to_mime(draft.reply, draft.action, Utc::now())?;
        let folder = self.folders.ensure_drafts(&mut self.session).await?;
        if draft.again {
            self.session.select(&folder, Access::Read).await?;
            if let uid @ Some(_) = self.find_draft(draft.action).await? {
                let written =
                    reply::as_written(draft.reply, draft.action, &self.read_draft(uid).await?.unwrap_or_default())?;
                return Ok(Effect::Drafted(self.account.draft_content(&written)));
            }
        }

        let inbox = self.session.select(&parent.folder, Access::Read).await?;
        if self.session.find(&self.account, draft.message, parent, inbox).await?.is_none() {
            return Ok(Effect::Skipped(Skip::Moved));
        }
        let appended = self.session.append(&folder, "\\Draft \\Seen", &mail).await?;
        self.session.select(&folder, Access::Read).await?;
        let uid = if appended.is_some() { appended } else { self.find_draft(draft.action).await? };
        let read_back = self.read_draft(uid).await?;
        read_back
            .map(|draft| Effect::Drafted(self.account.draft_content(&draft)))
            .ok_or_else(|| Failure::transient("the server took the draft, but does not show it yet"))
    }

    pub(super) async fn withdraw(&mut self, action: &ActionId, content: &KeyedHash) -> Outcome {
        if !self.session.can("UIDPLUS") {
            return Ok(Effect::Skipped(Skip::Unsupported));
        }
        let Some(uid) = self.unedited_draft(action, content, Access::Write).await? else {
            return Ok(Effect::Skipped(Skip::DraftChanged));
        };
        self.session.expunge(&[uid]).await?;
        if self.session.present(&[uid]).await?.is_empty() {
            return Ok(Effect::Withdrawn);
        }
        Err(Failure::transient("the server said yes, but the draft is still there"))
    }

    /// Leaves the drafts folder selected.
    pub(super) async fn unedited_draft(
        &mut self,
        action: &ActionId,
        content: &KeyedHash,
        access: Access,
    ) -> Result<Option<u32>, Failure> {
        self.session.select(&self.folders.drafts.name, access).await?;
        let uid = self.find_draft(action).await?;
        // A mail program that saves an edit may only mark the old draft as deleted.
        let deleted =
            self.session.fetch(uid.as_slice(), "FLAGS", 0).await?.values().any(|draft| draft.has("\\Deleted"));
        let unedited = self.read_draft(uid).await?.is_some_and(|draft| self.account.draft_content(&draft) == *content);
        Ok(uid.filter(|_| unedited && (access == Access::Write || !deleted)))
    }

    /// It reads the headers itself, since a server that cannot search them would answer "none" and get a second draft.
    async fn find_draft(&mut self, action: &ActionId) -> Result<Option<u32>, Failure> {
        let mut uids = self.session.search("ALL").await?;
        uids.drain(..uids.len().saturating_sub(MAX_DRAFTS));
        for uids in uids.rchunks(256) {
            let drafts = self.session.fetch(uids, "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID X-POSTROOM-ACTION)]", 0).await?;
            let ours = |header: &Vec<u8>| memchr::memmem::find(header, action.as_str().as_bytes()).is_some();
            if let Some((&uid, _)) = drafts.iter().find(|(_, draft)| draft.body.as_ref().is_some_and(ours)) {
                return Ok(Some(uid));
            }
        }
        Ok(None)
    }

    async fn read_draft(&mut self, uid: Option<u32>) -> Result<Option<Vec<u8>>, Failure> {
        let drafts = self.session.fetch(uid.as_slice(), &format!("BODY.PEEK[]<0.{MAX_DRAFT_BYTES}>"), 0).await?;
        Ok(drafts.into_values().find_map(|draft| draft.body))
    }
}
