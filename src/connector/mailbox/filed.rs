//! Noticing that a person has moved a mail out of the inbox.

use super::{Folder, Mailbox, Sought, pauses, wait};
use crate::domain::failure::Failure;
use crate::domain::id::MessageId;
use crate::domain::place::Place;
use crate::evidence::receipt::Receipts;

const AT_ONCE: usize = 200;

impl Mailbox<'_> {
    /// Those of these mails that have left the inbox, or are marked for deletion. In doubt a mail is still there.
    pub async fn filed<'m>(
        self,
        mails: &'m [(MessageId, Place)],
        receipts: &Receipts,
    ) -> Result<Vec<&'m MessageId>, Failure> {
        if mails.is_empty() {
            return Ok(Vec::new());
        }
        let mut driver = self.0.connect(receipts).await?;
        let mut missing: Vec<_> =
            mails.iter().map(|(message, place)| Sought { message, place, moved_by: None }).collect();
        for pause in pauses(if driver.abilities().lags { 2 } else { 1 }) {
            wait(pause).await;
            for sought in std::mem::take(&mut missing).chunks(AT_ONCE) {
                let found = sought.iter().zip(driver.find(Folder::Inbox, sought).await?);
                let gone =
                    found.filter(|(_, found)| found.as_ref().is_ok_and(|it| it.as_ref().is_none_or(|it| it.deleted)));
                missing.extend(gone.map(|(mail, _)| *mail));
            }
        }
        Ok(missing.into_iter().map(|mail| mail.message).collect())
    }
}
