//! Following up what waits for a person: deadlines, cases that nobody has taken, and what was settled by hand.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{TimeDelta, Utc};

use crate::action::{Destination, Mode};
use crate::case::{ladder, patience};
use crate::connector::{Mailbox, Source};
use crate::evidence::receipt::Receipts;
use crate::id::AccountId;
use crate::installation::Postroom;
use crate::store::{Raise, Store};

const TICK: Duration = Duration::from_millis(500);
/// A colleague may have answered before Postroom saw the complaint.
const ANSWERED_EARLIER: TimeDelta = TimeDelta::days(7);

pub async fn periodically(postroom: Arc<Postroom>) -> Result<()> {
    while postroom.stop.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
        if let Err(error) = what_is_due(&postroom).await {
            tracing::error!("cannot follow up cases and approvals: {error:#}");
        }
    }
    Ok(())
}

pub async fn what_is_due(postroom: &Postroom) -> Result<()> {
    let Postroom { config, store, .. } = postroom;
    let now = Utc::now();
    while store.expire_approvals(now).await? > 0 {}

    if config.mode == Mode::Act && config.owner.is_at_work(now) {
        let all = config.notified();
        let next = |own: &[Destination], raised| Raise {
            channels: ladder(own, &all, raised),
            next: config.owner.after_working(now, patience(config.raise_after, all.len(), raised)),
        };
        while store.raise_cases(next, now).await? > 0 {}
    }
    Ok(())
}

#[derive(PartialEq)]
pub enum Look {
    /// No case or draft of this mailbox is waiting, so no call was made.
    Needless,
    FoundNothing,
    Found,
}

/// Looks for answers in Sent and for drafts that were dealt with by hand.
pub async fn look_in_mailbox(store: &Store, source: &dyn Source, receipts: &Receipts) -> Result<Look> {
    let Some(mailbox) = source.mailbox() else { return Ok(Look::Needless) };
    let found = look(store, &source.account(receipts).await?, mailbox, receipts).await;
    mailbox.close().await;
    found
}

async fn look(store: &Store, account: &AccountId, mailbox: &dyn Mailbox, receipts: &Receipts) -> Result<Look> {
    let (unanswered, drafts) = (store.unanswered_since(account).await?, store.offered_drafts(account).await?);
    if unanswered.is_none() && drafts.is_empty() {
        return Ok(Look::Needless);
    }
    let mut found = false;
    if let Some(since) = unanswered {
        let answers = mailbox.answers(since - ANSWERED_EARLIER, receipts).await?;
        found = !answers.is_empty() && store.acknowledge_answered(account, &answers, Utc::now()).await? > 0;
    }
    for (approval, draft, content) in drafts {
        if !mailbox.holds_draft(&draft, &content, receipts).await? {
            store.cancel_approval(&approval, Utc::now()).await?;
            found = true;
        }
    }
    Ok(if found { Look::Found } else { Look::FoundNothing })
}
