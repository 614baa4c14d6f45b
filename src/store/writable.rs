//! Finding out whether a database that has refused a write still does.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Store;
use super::sql::params;

impl Store {
    /// After a failed write, tries one of its own. A quiet daemon may not write again for minutes, and a full disk
    /// would meanwhile pass for one with room.
    pub async fn probe_writes(&self, now: DateTime<Utc>) -> Result<()> {
        if self.failed_write.borrow().is_none() {
            return Ok(());
        }
        let mut tx = self.begin(now).await?;
        let sql = "INSERT INTO settings VALUES ('probed', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        tx.run(sql, params![now.to_rfc3339()]).await?;
        tx.commit().await?;
        // So small a write may fit where a message does not, so the last failure still counts for its time.
        if !self.refuses_writes() {
            self.failed_write.send_replace(None);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::FAILED_WRITE_COUNTS;
    use crate::store::tests::{Fixture, at, batch};

    #[tokio::test]
    async fn a_quiet_store_stays_down_for_as_long_as_it_takes_no_write() {
        let Fixture { store, .. } = &Fixture::sqlite().await;
        let let_time_pass = || store.failed_write.send_modify(|at| *at = at.map(|at| at - FAILED_WRITE_COUNTS));
        store.writer.fetch("PRAGMA query_only = ON", params![]).await.unwrap();
        assert!(store.take_in(batch("a", &["one"]), at(0)).await.is_err());

        let_time_pass();
        assert!(store.probe_writes(at(1)).await.is_err() && store.refuses_writes());

        store.writer.fetch("PRAGMA query_only = OFF", params![]).await.unwrap();
        let_time_pass();
        store.probe_writes(at(2)).await.unwrap();
        assert!(!store.refuses_writes());
    }
}
