//! Being one node of several: joining, renewing the term, and hearing of the others' commits.

use std::time::Duration;

use anyhow::{Result, bail};
use chrono::Utc;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::WAIT_FOR_LOCK;
use crate::installation::Postroom;
use crate::store::{Database, Node, Store};

const RENEWAL: Duration = Duration::from_secs(1);

pub async fn join(postroom: &Postroom) -> Result<Node> {
    let (mut node, deadline) = (Node::new(&postroom.store, &postroom.database)?, Instant::now() + 5 * WAIT_FOR_LOCK);
    while !node.renew().await? {
        if Instant::now() > deadline {
            bail!("a command such as `run --once` has this database to itself; start again when it has ended");
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(node)
}

/// Runs until `leave`, which comes after the stop, since work in hand needs the term.
pub async fn keep(mut node: Node, store: Store, database: Database, leave: CancellationToken) {
    let renewing = async {
        let mut term = store.term();
        loop {
            sleep(RENEWAL).await;
            match node.renew().await {
                Ok(true) if term.holds() => {}
                Ok(true) => {
                    tracing::warn!("this node was out of touch for too long, and has joined again");
                    term = store.term();
                }
                Ok(false) => tracing::warn!("this node waits, since a command has the database to itself"),
                Err(error) => tracing::warn!("this node cannot renew its term: {error:#}"),
            }
        }
    };
    // Without it the lanes' tick finds the same work, a little later.
    let hearing = async {
        loop {
            if let Err(error) = store.hear_commits(&database).await {
                tracing::debug!("cannot hear of the other nodes' commits: {error:#}");
            }
            sleep(RENEWAL).await;
        }
    };
    let clearing = async {
        while store.bury_dead_nodes(true, Utc::now()).await.is_err() {
            sleep(RENEWAL).await;
        }
    };
    leave.run_until_cancelled(async { tokio::join!(renewing, hearing, clearing) }).await;
    if let Err(error) = node.leave().await {
        tracing::warn!("the other nodes will take over only when this one's term has run out: {error:#}");
    }
}
