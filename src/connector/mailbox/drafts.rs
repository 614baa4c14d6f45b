//! Saving one draft for an action, and touching it only while it is as Postroom wrote it.

use super::{Draft, Driver, Folder, LOOKS, Mailbox, OwnDraft, SavedDraft, Sought, pauses, wait};
use crate::connector::Outcome;
use crate::domain::action::{Effect, Skip};
use crate::domain::failure::Failure;
use crate::evidence::receipt::Receipts;

/// On a slow service, giving up on a draft that was just saved needs a person, so it gets more time.
const LOOKS_AFTER_SAVING: u32 = 7;

impl Mailbox<'_> {
    pub async fn draft(self, draft: &Draft<'_>, receipts: &Receipts) -> Outcome {
        let mut driver = self.0.connect(receipts).await?;
        if draft.again
            && let Some(saved) = look_for(&mut *driver, draft, LOOKS).await?
        {
            // The owner may have edited it since, and it must not then pass for Postroom's own words.
            return Ok(Effect::Drafted(saved.unedited.unwrap_or(saved.content)));
        }
        let parent = Sought { message: draft.message, place: draft.parent, moved_by: None };
        let Some(parent) = driver.find(Folder::Inbox, &[parent]).await?.pop().transpose()?.flatten() else {
            return Ok(Effect::Skipped(Skip::Moved));
        };
        driver.put_draft(draft, &parent.place).await?;
        match look_for(&mut *driver, draft, LOOKS_AFTER_SAVING).await? {
            // A server may rewrite what it is given, so the draft counts as it was read back.
            Some(saved) => Ok(Effect::Drafted(saved.content)),
            // Another attempt that did not see it either would save a second one.
            None if driver.abilities().lags => Err(Failure::permanent(
                "the mailbox took the draft, but does not show it; look in the drafts before you retry",
            )),
            None => Err(Failure::transient("the mailbox took the draft, but does not show it yet")),
        }
    }

    /// Removes a draft, if it is unedited.
    pub async fn withdraw(self, draft: OwnDraft<'_>, receipts: &Receipts) -> Outcome {
        let mut driver = self.0.connect(receipts).await?;
        let abilities = driver.abilities();
        if !abilities.deletes_drafts {
            return Ok(Effect::Skipped(Skip::Unsupported));
        }
        // One that is marked for deletion may be an earlier attempt's work, which this one finishes.
        let Some(saved) = unedited(&mut *driver, draft).await? else { return Ok(Effect::Skipped(Skip::DraftChanged)) };
        driver.delete_draft(&saved).await?;
        for pause in pauses(if abilities.lags { LOOKS } else { 1 }) {
            wait(pause).await;
            if unedited(&mut *driver, draft).await?.is_none_or(|left| left.id != saved.id) {
                return Ok(Effect::Withdrawn);
            }
        }
        Err(Failure::transient("the mailbox said yes, but the draft is still there"))
    }

    /// For each of these drafts, whether it is still there and unedited.
    pub async fn holds_drafts(self, drafts: &[OwnDraft<'_>], receipts: &Receipts) -> Result<Vec<bool>, Failure> {
        let saved = self.0.connect(receipts).await?.get_drafts(drafts).await?;
        // A mail program that saves an edit may only mark the old draft as deleted.
        let holds = |(own, saved): (&OwnDraft<'_>, Option<SavedDraft>)| {
            saved.is_some_and(|saved| saved.content == *own.content && !saved.deleted)
        };
        Ok(drafts.iter().zip(saved).map(holds).collect())
    }
}

async fn look_for(driver: &mut dyn Driver, draft: &Draft<'_>, looks: u32) -> Result<Option<SavedDraft>, Failure> {
    for pause in pauses(if driver.abilities().lags { looks } else { 1 }) {
        wait(pause).await;
        if let Some(saved) = driver.find_draft(draft).await? {
            return Ok(Some(saved));
        }
    }
    Ok(None)
}

async fn unedited(driver: &mut dyn Driver, draft: OwnDraft<'_>) -> Result<Option<SavedDraft>, Failure> {
    Ok(driver.get_drafts(&[draft]).await?.pop().flatten().filter(|saved| saved.content == *draft.content))
}
