//! Keeping the personal models up to date, and learning from the marks that people leave in a mailbox.

use anyhow::Result;
use chrono::Utc;
use tokio::task::block_in_place;

use super::Postroom;
use crate::connector;
use crate::connector::mailbox::{Folder, Found, Mailbox, Sought};
use crate::domain::id::{AccountId, MessageId};
use crate::domain::message::guarded;
use crate::domain::verdict::{Chances, Label};
use crate::evidence::receipt::Receipts;
use crate::store::StoredModel;
use crate::triage;
use crate::triage::personal::{Inputs, Lesson, Personal};

impl Postroom {
    /// The model for an account's next messages, with all that has been taught so far. None if nothing has.
    pub async fn personal_model(&self, account: &AccountId) -> Result<Option<Personal>> {
        let store = &self.store;
        if let StoredModel::Current(model) = store.personal_model(account).await? {
            return Ok(model);
        }
        // The shared mailboxes all need the same fit, and one at a time bounds the memory.
        let _turn = self.fitting.lock().await;
        let revision = match store.personal_model(account).await? {
            StoredModel::Current(model) => return Ok(model),
            StoredModel::Outdated(revision) => revision,
        };
        let mut read = Vec::new();
        for message in store.unread_examples(account, Utc::now()).await? {
            let found = self.read_example(&message).await?;
            read.push((message, found));
        }
        store.complete_examples(read, Utc::now()).await?;
        let examples = store.examples(account).await?;
        let model = block_in_place(|| Personal::fit(&examples));
        store.keep_personal_model(account, (model.as_ref(), revision), Utc::now()).await?;
        Ok(model)
    }

    /// None when the mail's text is no longer kept, or when no model is asked about such a mail.
    async fn read_example(&self, id: &MessageId) -> Result<Option<(Inputs, Chances)>> {
        let Some((view, original)) = self.store.message(id).await?.zip(self.store.original(id).await?) else {
            return Ok(None);
        };
        let owner = self.policy_for(Some(&view.account)).await?.person;
        let read = || Ok(triage::features(&connector::normalise(original.format, &original.raw)?, &owner));
        let Ok(Some((features, built_in))) = block_in_place(|| guarded(read)) else { return Ok(None) };
        // The verdict's own chances may be the encoder's, which are too slow to make again.
        let chances = view.verdict.and_then(|verdict| verdict.chances).unwrap_or(built_in.chances);
        Ok(Some((Inputs::of(&features), chances)))
    }

    /// Once a day, looks at what people have done with the mail that stayed in the inbox. A look that fails is not
    /// repeated, since the next day's mail teaches as much.
    pub async fn learn_from_marks(&self, account: &AccountId, mailbox: Mailbox<'_>, receipts: &Receipts) -> Result<()> {
        let mails = self.store.take_watched_mails(account, Utc::now()).await?;
        if mails.is_empty() {
            return Ok(());
        }
        let sought: Vec<_> =
            mails.iter().map(|it| Sought { message: &it.id, place: &it.place, moved_by: None }).collect();
        let found = async { mailbox.0.connect(receipts).await?.find(Folder::Inbox, &sought).await }.await;
        mailbox.close().await;
        let lessons = mails.iter().zip(found?).filter_map(|(mail, found)| {
            let found = found.ok().flatten()?;
            Some((mail.id.clone(), lesson(mail.label, &found)?))
        });
        self.store.note_lessons(&lessons.collect::<Vec<_>>(), Utc::now()).await?;
        // Fitted now, it holds up no mail later.
        self.personal_model(account).await.map(drop)
    }
}

fn lesson(label: Label, found: &Found) -> Option<Lesson> {
    match (found.flagged || found.answered, found.seen) {
        _ if found.deleted => None,
        (true, _) if label == Label::Marketing => Some(Lesson::NotMarketing),
        (true, _) | (_, true) => Some(Lesson::Probably(label)),
        (false, false) => None,
    }
}
