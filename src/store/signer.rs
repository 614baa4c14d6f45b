//! Which keys the store belongs to, and the record of a new signing key.

use std::path::Path;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};

use super::Store;
use super::sql::params;
use crate::config::ConfigError;
use crate::evidence::chain::Sha;
use crate::evidence::entry::Fact;
use crate::evidence::keys::Keys;

const SET: &str = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";

impl Store {
    /// With other keys every stored mail would look new, and be acted on again.
    pub(super) async fn check_keys(&self, data_dir: &Path) -> Result<()> {
        let ours = self.keys.fingerprint();
        if self.fingerprint_of("keys").await?.is_none() {
            let sql = "INSERT INTO settings VALUES ('keys', $1) ON CONFLICT DO NOTHING";
            self.writer.fetch(sql, params![&ours]).await?;
        }
        let ours = Some(ours.as_str());
        // A `key replace` that was cut off leaves the old public key, which can sign nothing. It can be run again.
        let may_be_cut_off = self.keys.require_signer().is_err();
        if self.fingerprint_of("keys").await?.as_deref() == ours
            || may_be_cut_off && self.fingerprint_of("replaced keys").await?.as_deref() == ours
        {
            return Ok(());
        }
        bail!(ConfigError(format!(
            "this database was made with other keys; put its hash.key, signer.key and signer.pub.pem in {}. If \
             signer.key is lost, the other two are enough for `postroom key replace`, and the newest bundle holds a \
             copy of signer.pub.pem",
            data_dir.display()
        )))
    }

    async fn fingerprint_of(&self, setting: &str) -> Result<Option<String>> {
        let rows = self.read("SELECT value FROM settings WHERE name = $1", params![setting]).await?;
        rows.first().map(|row| row.get("value")).transpose()
    }

    /// From now on the store opens with `new`, which has the same hash key.
    pub async fn record_new_signer(&self, new: &Keys, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.run(SET, params!["replaced keys", &self.keys.fingerprint()]).await?;
        tx.run(SET, params!["keys", &new.fingerprint()]).await?;
        tx.facts.push(Fact::SignerReplaced { key: Sha::of(new.public_pem()) });
        tx.commit().await
    }
}
