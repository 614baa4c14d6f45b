//! Learning from Sent whom the owner has written to.
//!
//! It is read just before each batch of archives, so that the answer is never stale, and no other work waits for it.

use chrono::Utc;

use super::Dispatcher;
use crate::action::Skip;
use crate::connector::{Direction, Move, Outcome, Source};
use crate::evidence::receipt::Receipts;
use crate::failure::{Failure, unstored};
use crate::id::AccountId;

impl Dispatcher<'_> {
    /// Reads what is new in Sent. Each page is stored with its position, so a reading that is cut off resumes.
    pub async fn read_sent(&self, source: &dyn Source, receipts: &Receipts) -> Result<(), Failure> {
        let Some(history) = source.history().filter(|_| self.config.triage.read_sent) else { return Ok(()) };
        let account = source.account(receipts).await?;
        let address = source.address(receipts).await.unwrap_or_default();
        // Junk mail likes to pose as its recipient.
        let is_own = |to: &str| self.config.owner.has_address(to) || address.eq_ignore_ascii_case(to);
        let mut position = self.store.sent_position(&account).await.map_err(unstored)?;
        loop {
            let page = history.sent(position.as_deref(), receipts).await.map_err(|failure| Failure {
                text: format!("cannot read Sent, to see whom you have written to: {failure}"),
                ..failure
            })?;
            let Some(next) = &page.position else { return Ok(()) };
            let recipients = page.mails.iter().flat_map(|mail| &mail.recipients).map(String::as_str);
            let recipients: Vec<_> = recipients.filter(|to| !is_own(to)).collect();
            self.store.note_written_to(&account, &recipients, next, Utc::now()).await.map_err(unstored)?;
            if !page.more {
                return Ok(());
            }
            position = page.position;
        }
    }

    /// Archives what is still unprotected. While Sent cannot be read, nothing is archived.
    pub(super) async fn archive(
        &self,
        account: &AccountId,
        mut moves: Vec<Move<'_>>,
        receipts: &Receipts,
    ) -> Result<Vec<Outcome>, Failure> {
        self.read_sent(&*self.connectors.source_of(account, receipts).await?.connector, receipts).await?;
        let messages: Vec<_> = moves.iter().map(|one| one.message).collect();
        let protected = self.store.protected(&messages).await.map_err(unstored)?;
        // The mailbox is asked even so, since an earlier attempt may have moved the mail.
        for one in moves.iter_mut().filter(|one| protected.contains(one.message)) {
            one.stay.get_or_insert(Skip::KnownSender);
        }
        self.mailbox(account, receipts).await?.transfer(Direction::ToArchive, &moves, receipts).await
    }
}
