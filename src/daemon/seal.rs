//! From the ledger in the store to a bundle on disk.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, Utc};
use tokio::task::block_in_place;

use crate::evidence::bundle::{self, Staged, Writer};
use crate::evidence::chain::Head;
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::manifest::{BundleKind, Status};
use crate::id::{ActionId, MessageId};
use crate::installation::Postroom;
use crate::store::{LedgerRow, Seal, Store};

pub async fn periodically(postroom: Arc<Postroom>) -> Result<()> {
    while postroom.stop.run_until_cancelled(tokio::time::sleep(postroom.config.seal_every)).await.is_some() {
        // The entries stay in the ledger, so the next seal takes them.
        if let Err(error) = seal(&postroom, BundleKind::Daemon).await {
            tracing::error!("cannot seal a bundle: {error:#}");
        }
    }
    Ok(())
}

/// Seals every entry since the last seal, if there is any. The caller has that duty.
pub async fn seal(postroom: &Postroom, kind: BundleKind) -> Result<Option<(PathBuf, Status)>> {
    let (store, parent) = (&postroom.store, postroom.config.bundles_dir());
    let last = store.last_seal().await?;
    bundle::recover(&parent, &store.sealed_bundles().await?)?;
    let (start, end) = (last.as_ref().map(|seal| seal.end).unwrap_or_default(), store.ledger_head().await?);
    if start == end {
        return Ok(None);
    }
    let writer = Writer::create(&parent, kind, start, last.as_ref().map(|seal| seal.manifest_sha), Utc::now())?;
    let staged = copy(store, writer, start.n, end.n, |_| true).await?;
    // Recorded before it is published: a crash in between leaves a bundle that `recover` can finish, never a fork.
    let number = last.map_or(1, |seal| seal.number + 1);
    let seal = Seal { number, bundle: staged.id.clone(), manifest_sha: staged.manifest_sha, end: staged.end };
    store.record_seal(&seal, Utc::now()).await?;
    let status = staged.status;
    let path = staged.publish()?;
    tracing::info!(%status, "sealed {}", path.display());
    Ok(Some((path, status)))
}

/// Which entries an export shows. The others appear as digests.
#[derive(Debug, Default)]
pub struct Selection {
    pub message: Option<MessageId>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

pub async fn export(store: &Store, parent: &Path, selection: &Selection) -> Result<(PathBuf, Status)> {
    let mut actions = HashSet::<ActionId>::new();
    let shown = |row: &LedgerRow| {
        if selection.since.is_some_and(|since| row.at < since) || selection.until.is_some_and(|until| row.at >= until) {
            return false;
        }
        let Some(message) = &selection.message else { return true };
        let ours = row.message.as_ref() == Some(message);
        // The calls that served a message are in entries that it shares with others.
        match (ours || row.message.is_none()).then(|| serde_json::from_str(&row.record.entry)) {
            Some(Ok(Entry { fact: Fact::Planned { action, .. }, .. })) if ours => actions.insert(action) || ours,
            Some(Ok(Entry { fact: Fact::Dispatched { actions: served, .. }, .. })) => {
                served.iter().any(|id| actions.contains(id))
            }
            _ => ours,
        }
    };
    let writer = Writer::create(parent, BundleKind::Export, Head::default(), None, Utc::now())?;
    let staged = copy(store, writer, 0, store.ledger_head().await?.n, shown).await?;
    let status = staged.status;
    Ok((staged.publish()?, status))
}

async fn copy(
    store: &Store,
    mut writer: Writer,
    mut after: u64,
    end: u64,
    mut shown: impl FnMut(&LedgerRow) -> bool,
) -> Result<Staged> {
    while after < end {
        let page = store.ledger_page(after, end).await?;
        let Some(last) = page.last() else {
            anyhow::bail!("the ledger lacks its entries after {after}; restore the database from a backup")
        };
        after = last.record.n;
        let mut push =
            |row: &LedgerRow| if shown(row) { writer.push(&row.record) } else { writer.push_digest(&row.record) };
        block_in_place(|| page.iter().try_for_each(&mut push))?;
    }
    block_in_place(|| writer.finish(store.keys()))
}
