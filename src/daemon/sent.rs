//! Reading Sent at other times than before an archive.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::connector::{Configured, Source};
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;

/// Long enough to keep out of the way of a start.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(3600);

/// Spares the first archive the long first reading, and sees sent mail that the owner later files or deletes.
pub async fn periodically(postroom: Arc<Postroom>) -> Result<()> {
    let reading = async {
        tokio::time::sleep(FIRST_PAUSE).await;
        loop {
            for source in &postroom.connectors.sources {
                read(&postroom, source).await;
            }
            tokio::time::sleep(PAUSE).await;
        }
    };
    postroom.stop.run_until_cancelled(reading).await.unwrap_or(Ok(()))
}

/// A failure harms nothing here, since each archive reads Sent again first.
pub async fn read(postroom: &Postroom, source: &Configured<dyn Source>) {
    if let Err(failure) = postroom.dispatcher().read_sent(&*source.connector, &Receipts::default()).await {
        tracing::warn!(source = source.name, "{failure}");
    }
    if let Some(mailbox) = source.connector.mailbox() {
        mailbox.close().await;
    }
}
