//! Keeping held times true: finding the acceptances that were sent by hand, and checking a time again before one is sent.

use anyhow::Result;
use chrono::Utc;

use super::Dispatcher;
use crate::domain::action::Action;
use crate::domain::failure::{Failure, unstored};
use crate::domain::id::{AccountId, MessageId};
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::Span;
use crate::meeting::hold;
use crate::store::{Claimed, Searched};

impl Dispatcher<'_> {
    /// Looks in Sent for the open drafts that accept a meeting, and holds the times of those that it finds.
    ///
    /// A mailbox that cannot be read keeps its drafts open, so a second acceptance is still pointed out.
    pub async fn find_sent_acceptances(&self, which: Searched<'_>) -> Result<()> {
        let (began, receipts) = (Utc::now(), Receipts::default());
        for account in self.store.mailboxes_with_open_drafts(which, began).await? {
            let Ok(source) = self.connectors.source_of(&account, &receipts).await else { continue };
            let Some(mailbox) = source.connector.mailbox() else { continue };
            if let Err(failure) = self.read_sent(&*source.connector, &receipts).await {
                tracing::warn!(source = source.name, "{failure}");
            }
            mailbox.close().await;
            self.store.hold_sent_drafts(&account, began).await?;
        }
        Ok(())
    }

    /// Whether the action accepts a meeting whose time another reply, or a calendar, has taken since it was written.
    pub(super) async fn is_time_taken(
        &self,
        account: &AccountId,
        message: &MessageId,
        claimed: &Claimed,
        receipts: &Receipts,
    ) -> Result<bool, Failure> {
        let Some(own) = self.store.acceptance(message, &claimed.id, Utc::now()).await.map_err(unstored)? else {
            return Ok(false);
        };
        let source = self.connectors.source_of(account, receipts).await?;
        let owner = self.config.policy_at(&source.name, source.connector.address(receipts).await.as_deref()).person;
        let gap = owner.meetings.gap;
        self.find_sent_acceptances(Searched::PersonOf(account)).await.map_err(unstored)?;
        if self.store.is_promised(&own, gap, Utc::now()).await.map_err(unstored)? {
            return Ok(true);
        }
        let (Some(first), Some(end)) = (own.times.first(), own.times.iter().map(|time| time.end).max()) else {
            return Ok(false);
        };
        let window = Span { start: first.start, end }.padded(gap);
        let busy = self.connectors.busy(Some(source), window, &owner, receipts).await;
        // Nothing has been sent yet, so trying again is safe whatever the calendar's failure was.
        let busy = busy.map_err(|failure| Failure::transient(format!("cannot check the time again: {failure}")))?;
        let to = if let Action::Send { reply, .. } = &claimed.action { Some(reply.to.address.as_str()) } else { None };
        let others = busy.iter().filter(|busy| !self.store.is_own_copy(message, &own, busy, to));
        Ok(hold::clash(&own.times, &others.map(|busy| busy.span).collect::<Vec<_>>(), gap))
    }
}
