//! OAuth grants. A refresh token may be good for one use, so only one process at a time may refresh it.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::params;
use super::{Lease, Store, persist};
use crate::domain::id::{self, KeyedHash};

impl Store {
    pub async fn grant(&self, id: &KeyedHash) -> Result<Option<Vec<u8>>> {
        let rows = self.read("SELECT sealed FROM grants WHERE id = $1", params![id]).await?;
        rows.first().map(|row| row.get("sealed")).transpose()
    }

    /// A new sign-in. It voids any refresh of the old one that is under way.
    pub async fn replace_grant(&self, id: &KeyedHash, sealed: Vec<u8>, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let sql = "INSERT INTO grants (id, sealed, leased_until) VALUES ($1, $2, 0)
            ON CONFLICT (id) DO UPDATE SET sealed = $2, lease = NULL, leased_until = 0";
        tx.run(sql, params![id, sealed]).await?;
        tx.commit().await
    }

    /// None when another process is refreshing it, or has done so since `sealed` was read.
    pub async fn claim_grant(
        &self,
        id: &KeyedHash,
        sealed: Vec<u8>,
        until: DateTime<Utc>,
        now: DateTime<Utc>,
    ) -> Result<Option<Lease<()>>> {
        let (mut tx, token) = (self.begin(now).await?, id::random());
        let sql = "UPDATE grants SET lease = $3, leased_until = $4
            WHERE id = $1 AND sealed = $2 AND leased_until <= $5 RETURNING id";
        let won = !tx.run(sql, params![id, sealed, token.as_str(), until, now]).await?.is_empty();
        tx.commit().await?;
        Ok(won.then_some(Lease { token, items: Vec::new() }))
    }

    pub async fn finish_grant(&self, lease: Lease<()>, sealed: Vec<u8>, now: DateTime<Utc>) -> Result<()> {
        persist(|| async {
            let mut tx = self.begin(now).await?;
            let sql = "UPDATE grants SET sealed = $2, lease = NULL, leased_until = 0 WHERE lease = $1";
            tx.run(sql, params![lease.token.as_str(), sealed.clone()]).await?;
            tx.commit().await
        })
        .await
    }
}
