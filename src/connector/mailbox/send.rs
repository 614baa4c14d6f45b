//! Sending a mail once.

use super::{LOOKS, Mailbox, Outgoing, OwnDraft, pauses, wait};
use crate::connector::Outcome;
use crate::domain::action::{Effect, MailReply, Skip};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::ActionId;
use crate::evidence::receipt::Receipts;

impl Mailbox<'_> {
    pub fn can_send(self) -> bool {
        self.0.sender().is_some()
    }

    /// Sends an approved reply, if its draft is still there and unedited.
    pub async fn send_draft(
        self,
        action: &ActionId,
        draft: OwnDraft<'_>,
        reply: &MailReply,
        receipts: &Receipts,
    ) -> Outcome {
        if self.holds_drafts(&[draft], receipts).await? != [true] {
            return Ok(Effect::Skipped(Skip::DraftChanged));
        }
        self.send(action, Outgoing::Reply(reply), receipts).await
    }

    /// Where the service can be asked, it is asked before the mail is handed over, and again if no answer comes.
    pub async fn send(self, action: &ActionId, mail: Outgoing<'_>, receipts: &Receipts) -> Outcome {
        let unable = || Failure::permanent("this source cannot send mail; an IMAP source needs `smtp` for that");
        let sender = self.0.sender().ok_or_else(unable)?;
        let sent = match mail {
            Outgoing::Reply(_) => Effect::Sent,
            Outgoing::Letter(_) => Effect::Delivered,
        };
        let before = sender.has_sent(action, mail, receipts).await?;
        if before == Some(true) {
            return Ok(sent);
        }
        let failure = match sender.transmit(action, mail, receipts).await {
            Err(failure) if failure.kind == FailureKind::Unknown && before.is_some() => failure,
            outcome => return outcome.map(|()| sent),
        };
        for pause in pauses(LOOKS) {
            wait(pause).await;
            match sender.has_sent(action, mail, receipts).await {
                Ok(Some(true)) => return Ok(sent),
                Ok(_) => {}
                // The look's own failure would have the queue send again.
                Err(_) => break,
            }
        }
        Err(match mail {
            Outgoing::Reply(_) => failure,
            // It goes to the operator, so one that Sent does not show may be tried again.
            Outgoing::Letter(_) => Failure { kind: FailureKind::Transient, ..failure },
        })
    }
}
