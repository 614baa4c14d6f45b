//! The answer clock's work: looking in the mailboxes for what stops a clock, and announcing what is overdue.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use futures_util::future::join_all;

use crate::connector::{Configured, Source};
use crate::domain::policy::SourcePolicy;
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;

const TICK: Duration = Duration::from_millis(500);
/// Each round logs in to every mailbox, so messages that fall due one after the other share a round.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(5);
/// A mailbox that does not answer must not keep an overdue message from being announced.
const LOOK_DEADLINE: Duration = Duration::from_secs(120);

pub async fn periodically(postroom: Arc<Postroom>) -> Result<()> {
    let announcing = async {
        loop {
            let announced = announce(&postroom, false).await;
            let announced =
                announced.inspect_err(|error| tracing::error!("cannot announce what is overdue: {error:#}"));
            tokio::time::sleep(if matches!(announced, Ok(false)) { TICK } else { BETWEEN_ROUNDS }).await;
        }
    };
    postroom.stop.run_until_cancelled(announcing).await.unwrap_or(Ok(()))
}

/// Announces what is overdue, after a last look for answers. Returns whether there was a look, which `look_anyway`
/// forces.
pub async fn announce(postroom: &Postroom, look_anyway: bool) -> Result<bool> {
    let (store, due_by) = (&postroom.store, Utc::now());
    let accounts = store.accounts_with_overdue(due_by).await?;
    if accounts.is_empty() && !look_anyway {
        return Ok(false);
    }
    let looks = join_all(postroom.connectors.sources.iter().map(|source| last_look(postroom, source)));
    if postroom.stop.run_until_cancelled(looks).await.is_none() {
        return Ok(false);
    }
    for account in accounts {
        let SourcePolicy { audience, mode, .. } = postroom.policy_for(Some(&account)).await?;
        while store.announce_overdue(&account, (&audience, mode), due_by, Utc::now()).await? > 0 {}
    }
    Ok(true)
}

async fn last_look(postroom: &Postroom, source: &Configured<dyn Source>) {
    let Some(mailbox) = source.connector.mailbox() else { return };
    let looked = tokio::time::timeout(LOOK_DEADLINE, look(postroom, &*source.connector, &Receipts::default())).await;
    if let Err(error) = looked.map_err(anyhow::Error::from).flatten() {
        tracing::warn!(source = source.name, "cannot look for answers in the mailbox: {error:#}");
    }
    mailbox.close().await;
}

/// Looks in one mailbox for answers, and for waiting mail that was filed away. Returns whether it found any.
pub async fn look(postroom: &Postroom, source: &dyn Source, receipts: &Receipts) -> Result<bool> {
    let Some(mailbox) = source.mailbox() else { return Ok(false) };
    let (store, account, began) = (&postroom.store, source.account(receipts).await?, Utc::now());
    // The inbox comes first: a mail that is answered and then filed away must count as answered.
    let waiting = store.waiting_mails(&account).await?;
    let filed = mailbox.filed(&waiting, receipts).await;
    postroom.dispatcher().read_sent(source, receipts).await?;
    let answered = store.match_answers(&account, began, Utc::now()).await?;
    let filed = filed?;
    store.note_filed(&filed, Utc::now()).await?;
    Ok(answered || !filed.is_empty())
}
