//! Where a grant is kept: in the store, which nodes share, under a key that stays in `data_dir`.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};

use super::Grant;
use crate::config::oauth::Login;
use crate::domain::id::KeyedHash;
use crate::domain::scrub;
use crate::evidence::keys::Keys;
use crate::store::{Database, Store};

pub struct Vault {
    pub store: Store,
    /// Of the client and the account, so that renaming a source keeps its grant.
    pub id: KeyedHash,
    key: RandomizedNonceKey,
}

impl Vault {
    pub async fn open(login: &Login) -> Result<Self> {
        Self::open_in(&database(login).await?, login).await
    }

    /// None before the first run, so that looking creates nothing.
    pub async fn open_existing(login: &Login) -> Result<Option<Self>> {
        let database = database(login).await?;
        if database.exists() { Self::open_in(&database, login).await.map(Some) } else { Ok(None) }
    }

    async fn open_in(database: &Database, login: &Login) -> Result<Self> {
        database.create_data_dir()?;
        let keys = Arc::new(Keys::load_or_create(&database.data_dir)?);
        let account = format!("{} {} {}", login.client.provider, login.client.client_id, login.username.to_lowercase());
        let secret = hex::decode(keys.hash("grant key", &account).as_str())?;
        let key = RandomizedNonceKey::new(&AES_256_GCM, &secret).map_err(|_| anyhow!("cannot derive a key"))?;
        Ok(Self { id: keys.hash("grant", &account), key, store: Store::open(database, keys, None).await? })
    }

    pub fn seal(&self, grant: &Grant) -> Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(grant)?;
        let nonce = self.key.seal_in_place_append_tag(Aad::empty(), &mut bytes);
        Ok([nonce.map_err(|_| anyhow!("cannot encrypt the grant"))?.as_ref().as_slice(), &bytes].concat())
    }

    /// None when it is damaged, which a new sign-in mends.
    pub fn unseal(&self, sealed: &[u8]) -> Option<Grant> {
        let (nonce, bytes) = sealed.split_at_checked(NONCE_LEN)?;
        let (nonce, mut bytes) = (Nonce::try_assume_unique_for_key(nonce).ok()?, bytes.to_vec());
        let grant: Grant =
            serde_json::from_slice(self.key.open_in_place(nonce, Aad::empty(), &mut bytes).ok()?).ok()?;
        scrub::register_passing(&grant.access_token);
        scrub::register_passing(&grant.refresh_token);
        Some(grant)
    }
}

async fn database(login: &Login) -> Result<Database> {
    let url = match &login.database {
        Some(url) => Some(url.reveal().await?),
        None => None,
    };
    Ok(Database { data_dir: login.data_dir.clone(), url })
}
