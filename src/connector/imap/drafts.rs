//! Postroom's drafts, which are known by the action's id in their header.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::PoisonError;

use chrono::Utc;

use super::connection::Connection;
use super::session::{Access, Fetched, Selected};
use crate::connector::mailbox::{Draft, OwnDraft, SavedDraft};
use crate::domain::failure::Failure;
use crate::domain::id::{ActionId, KeyedHash};
use crate::mail::reply;

/// How many of the newest drafts are looked through.
const MAX_DRAFTS: usize = 5000;
const DRAFTS_AT_ONCE: usize = 500;
/// Postroom's drafts are far smaller, so one that is cut here has been edited anyway.
const MAX_DRAFT_BYTES: u32 = 1 << 20;
/// Proton Bridge drops the second field, and a mail program that saves an edit may replace the first.
const NAMING: &str = "FLAGS RFC822.SIZE BODY.PEEK[HEADER.FIELDS (MESSAGE-ID X-POSTROOM-ACTION)]";

/// The content of the drafts that wait for approval, which are checked every minute. A stored mail never changes, so
/// it is enough to see that the same action's draft still has the same UID and size.
pub type Contents = HashMap<(ActionId, u32, u32, Option<u32>), KeyedHash>;

impl Connection<'_> {
    /// Returns the draft's UID, if the server tells.
    pub async fn put_draft(&mut self, draft: &Draft<'_>) -> Result<Option<u32>, Failure> {
        let mail = reply::to_mime(draft.reply, draft.action, Utc::now())?;
        let folder = self.folders.ensure_drafts(self.session).await?;
        self.session.append(&folder, "\\Draft \\Seen", &mail).await
    }

    pub async fn find_draft(
        &mut self,
        draft: &Draft<'_>,
        appended: Option<u32>,
    ) -> Result<Option<SavedDraft>, Failure> {
        let Some(selected) = self.select_drafts().await? else { return Ok(None) };
        let uid = match appended {
            Some(uid) => Some(uid),
            None => self.scan(selected, &[draft.action]).await?.remove(draft.action).map(|(uid, _)| uid),
        };
        let Some((uid, mail)) = self.read_drafts(selected, uid.as_slice()).await?.pop_first() else { return Ok(None) };
        let (raw, account) = (mail.body.as_deref().unwrap_or_default(), &self.imap.account);
        let (content, written) = (account.draft_content(raw), reply::as_written(draft.reply, draft.action, raw)?);
        let unedited = Some(account.draft_content(&written)).filter(|written| *written != content);
        Ok(Some(SavedDraft { id: id(selected, uid), content, unedited, deleted: mail.has("\\Deleted") }))
    }

    pub async fn get_drafts(&mut self, drafts: &[OwnDraft<'_>]) -> Result<Vec<Option<SavedDraft>>, Failure> {
        let Some(selected) = self.select_drafts().await? else { return Ok(vec![None; drafts.len()]) };
        let found = self.scan(selected, &drafts.iter().map(|draft| draft.action).collect::<Vec<_>>()).await?;
        let key =
            |action: &ActionId, (uid, mail): &(u32, Fetched)| (action.clone(), selected.uid_validity, *uid, mail.size);
        // One draft alone is about to be sent or removed, and is read afresh.
        let remembers = drafts.len() > 1;
        let cache = || self.imap.draft_contents.lock().unwrap_or_else(PoisonError::into_inner);
        let mut known = if remembers { cache().clone() } else { Contents::new() };

        let unread: Vec<_> = found.iter().filter(|(action, it)| !known.contains_key(&key(action, it))).collect();
        for unread in unread.chunks(DRAFTS_AT_ONCE / 10) {
            let mut read = self.read_drafts(selected, &unread.iter().map(|(_, it)| it.0).collect::<Vec<_>>()).await?;
            for (action, draft) in unread {
                let content = read.remove(&draft.0).and_then(|mail| Some(self.imap.account.draft_content(&mail.body?)));
                known.extend(content.map(|content| (key(action, draft), content)));
            }
        }
        let saved = |own: &OwnDraft<'_>| {
            let draft @ (uid, mail) = found.get(own.action)?;
            let content = known.get(&key(own.action, draft))?.clone();
            Some(SavedDraft { id: id(selected, *uid), content, unedited: None, deleted: mail.has("\\Deleted") })
        };
        let saved = drafts.iter().map(saved).collect();
        if remembers {
            known.retain(|(action, ..), _| found.contains_key(action));
            *self.imap.draft_contents.lock().unwrap_or_else(PoisonError::into_inner) = known;
        }
        Ok(saved)
    }

    pub async fn delete_draft(&mut self, draft: &SavedDraft) -> Result<(), Failure> {
        let parsed = draft.id.split_once(' ').and_then(|(validity, uid)| validity.parse().ok().zip(uid.parse().ok()));
        let (uid_validity, uid) = parsed.ok_or_else(|| Failure::permanent("the draft is not in an IMAP mailbox"))?;
        self.select_again(&self.folders.drafts.name.clone(), Access::Write, uid_validity).await?;
        self.session.expunge(&[uid]).await
    }

    async fn select_drafts(&mut self) -> Result<Option<Selected>, Failure> {
        if !self.folders.drafts.exists {
            return Ok(None);
        }
        self.session.select(&self.folders.drafts.name, Access::Read).await.map(Some)
    }

    /// Each action's newest draft. It reads the headers itself, since a server that cannot search them would answer
    /// "none" and get a second draft.
    async fn scan(
        &mut self,
        selected: Selected,
        actions: &[&ActionId],
    ) -> Result<HashMap<ActionId, (u32, Fetched)>, Failure> {
        let (folder, mut found) = (self.folders.drafts.name.clone(), HashMap::new());
        let mut wanted: HashSet<&str> = actions.iter().map(|action| action.as_str()).collect();
        let mut uids = self.session.search("ALL").await?;
        uids.drain(..uids.len().saturating_sub(MAX_DRAFTS));
        for uids in uids.rchunks(DRAFTS_AT_ONCE) {
            if wanted.is_empty() {
                break;
            }
            for (uid, draft) in self.fetch_readable((&folder, selected), uids, NAMING, 0).await?.mails.into_iter().rev()
            {
                let header = String::from_utf8_lossy(draft.body.as_deref().unwrap_or_default());
                let mut words = header.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                let action = words.find_map(|word| wanted.take(word)).and_then(|id| id.parse::<ActionId>().ok());
                found.extend(action.map(|action| (action, (uid, draft))));
            }
        }
        Ok(found)
    }

    async fn read_drafts(&mut self, selected: Selected, uids: &[u32]) -> Result<BTreeMap<u32, Fetched>, Failure> {
        let (folder, items) = (self.folders.drafts.name.clone(), format!("FLAGS BODY.PEEK[]<0.{MAX_DRAFT_BYTES}>"));
        let mut read = self.fetch_readable((&folder, selected), uids, &items, 0).await?;
        read.withheld.pop_first().map_or(Ok(read.mails), |(_, failure)| Err(failure))
    }
}

fn id(selected: Selected, uid: u32) -> String {
    format!("{} {uid}", selected.uid_validity)
}
