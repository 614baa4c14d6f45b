//! Learning from Sent whom the owner has written to, and which mails people have answered.
//!
//! Everything that needs to know calls `read_sent` first, and then asks the store.

use chrono::{DateTime, Utc};

use super::Dispatcher;
use crate::connector::mailbox::history::Written;
use crate::connector::mailbox::{Direction, Move};
use crate::connector::{Outcome, Source};
use crate::domain::action::{MailReply, Skip};
use crate::domain::failure::{Failure, unstored};
use crate::domain::id::AccountId;
use crate::evidence::receipt::Receipts;
use crate::triage::Signals;

/// A mail to more people than this is a circular, unless it is a reply.
const MOST_ANSWERED_AT_ONCE: usize = 10;

impl Dispatcher<'_> {
    /// Reads what is new in Sent. Each page is stored with its position, so a reading that is cut off resumes.
    pub async fn read_sent(&self, source: &dyn Source, receipts: &Receipts) -> Result<(), Failure> {
        let Some(mailbox) = source.mailbox() else { return Ok(()) };
        let (account, learns) = (source.account(receipts).await?, self.config.triage.read_sent);
        // A reading for answers alone keeps a position of its own, so that switching `read_sent` on misses nobody.
        let reader = if learns { account.clone() } else { AccountId::derive(&[account.as_str(), "answers"]) };
        let address = source.address(receipts).await.unwrap_or_default();
        // Junk mail likes to pose as its recipient.
        let is_own = |to: &str| self.config.owner.has_address(to) || address.eq_ignore_ascii_case(to);
        let mut position = self.store.sent_position(&reader).await.map_err(unstored)?;
        loop {
            let page = mailbox.sent(position.as_deref(), receipts).await.map_err(|failure| Failure {
                text: format!("cannot read Sent, to see whom you have written to: {failure}"),
                ..failure
            })?;
            let Some(next) = &page.position else { return Ok(()) };
            let answers: Vec<_> = page.mails.iter().filter(|mail| can_answer(mail)).map(|mail| &mail.sent).collect();
            self.store.note_answers(&account, &answers, Utc::now()).await.map_err(unstored)?;
            let recipients: Vec<_> =
                page.mails.iter().flat_map(recipients).filter(|to| learns && !is_own(to)).collect();
            self.store.note_written_to(&reader, &recipients, next, Utc::now()).await.map_err(unstored)?;
            if !page.more {
                return Ok(());
            }
            position = page.position;
        }
    }

    /// Whether Sent shows an answer to the meeting request that this reply is for. A person may have written one while
    /// the draft waited, or have sent the draft of an earlier attempt.
    pub(super) async fn is_answered(
        &self,
        account: &AccountId,
        reply: &MailReply,
        receipts: &Receipts,
    ) -> Result<bool, Failure> {
        let Some(request) = reply.in_reply_to.as_ref().filter(|_| reply.expires.is_some()) else { return Ok(false) };
        let source = self.connectors.source_of(account, receipts).await?;
        // A draft too many does less harm than none.
        if let Err(failure) = self.read_sent(&*source.connector, receipts).await {
            tracing::warn!(source = source.name, "{failure}");
        }
        self.store.has_answer(request, &[&reply.to], DateTime::UNIX_EPOCH, Some(account)).await.map_err(unstored)
    }

    /// Archives what is still unprotected. While Sent cannot be read, nothing is archived.
    pub(super) async fn archive(
        &self,
        account: &AccountId,
        mut moves: Vec<Move<'_>>,
        receipts: &Receipts,
    ) -> Result<Vec<Outcome>, Failure> {
        if self.config.triage.read_sent {
            self.read_sent(&*self.connectors.source_of(account, receipts).await?.connector, receipts).await?;
        }
        let messages: Vec<_> = moves.iter().map(|one| one.message).collect();
        let protected = self.store.protected(&messages).await.map_err(unstored)?;
        // The mailbox is asked even so, since an earlier attempt may have moved the mail.
        for one in moves.iter_mut().filter(|one| protected.contains(one.message)) {
            one.stay.get_or_insert(Skip::KnownSender);
        }
        self.mailbox(account, receipts).await?.transfer(Direction::ToArchive, &moves, receipts).await
    }
}

/// Whether a person wrote it for its recipients. Some automatic replies show what they are only by their subject.
fn can_answer(Written { sent, by_person }: &Written) -> bool {
    let is_circular = sent.in_reply_to.is_empty() && sent.recipients.len() > MOST_ANSWERED_AT_ONCE;
    *by_person && !is_circular && !Signals::is_automatic_subject(&sent.subject)
}

fn recipients(mail: &Written) -> impl Iterator<Item = &str> {
    mail.sent.recipients.iter().map(String::as_str)
}
