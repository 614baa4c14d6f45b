//! The installation's two keys: one for keyed hashes, one for signing bundles.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{EncodePublicKey, Error as KeyError};
use ed25519_dalek::{Signature, Signer, SigningKey};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::id::KeyedHash;

const HASH_KEY_FILE: &str = "hash.key";
const SIGNING_KEY_FILE: &str = "signer.key";
pub const PUBLIC_KEY_FILE: &str = "signer.pub.pem";
pub const FILES: [&str; 3] = [HASH_KEY_FILE, SIGNING_KEY_FILE, PUBLIC_KEY_FILE];

#[derive(Clone)]
pub struct Keys {
    mac: Hmac<Sha256>,
    signer: SigningKey,
    public_pem: String,
}

impl Keys {
    /// Reads the keys in `data_dir`, and makes those that are not there yet.
    pub fn load_or_create(data_dir: &Path) -> Result<Self> {
        let keys = Self::new(&read_key(data_dir, HASH_KEY_FILE)?, &read_key(data_dir, SIGNING_KEY_FILE)?)?;
        create_once(data_dir, PUBLIC_KEY_FILE, &keys.public_pem)?;
        Ok(keys)
    }

    fn new(hash_key: &[u8; 32], signing_key: &[u8; 32]) -> Result<Self> {
        let signer = SigningKey::from_bytes(signing_key);
        let public_pem = signer.verifying_key().to_public_key_pem(LineEnding::LF).map_err(KeyError::from)?;
        Ok(Self { mac: Hmac::new_from_slice(hash_key)?, signer, public_pem })
    }

    /// Keys that live only as long as the process.
    pub fn ephemeral() -> Result<Self> {
        Self::new(&rand::random(), &rand::random())
    }

    /// `purpose` keeps equal values of different kinds from having equal hashes.
    pub fn hash(&self, purpose: &'static str, value: impl AsRef<[u8]>) -> KeyedHash {
        let mac = self.mac.clone().chain_update(purpose).chain_update([0]).chain_update(value);
        KeyedHash::from_mac(mac.finalize().into_bytes().into())
    }

    pub fn sign(&self, bytes: &[u8]) -> Signature {
        self.signer.sign(bytes)
    }

    pub fn public_pem(&self) -> &str {
        &self.public_pem
    }

    /// Changes when either key does, so that a store can tell that it has been given other keys.
    pub fn fingerprint(&self) -> KeyedHash {
        self.hash("fingerprint", &self.public_pem)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
}

fn read_key(data_dir: &Path, name: &str) -> Result<[u8; 32]> {
    create_once(data_dir, name, &format!("{}\n", hex::encode(rand::random::<[u8; 32]>())))?;
    let path = data_dir.join(name);
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    hex::FromHex::from_hex(text.trim()).map_err(|_| anyhow!("{} is damaged; restore it from a backup", path.display()))
}

/// Writes a file of mode 0600, whole or not at all. Of two processes that race, one wins and both read its file.
pub fn create_once(data_dir: &Path, name: &str, text: &str) -> Result<()> {
    let path = data_dir.join(name);
    if path.exists() {
        return Ok(());
    }
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(data_dir)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&path) {
            Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
            _ => fs::File::open(data_dir)?.sync_all(),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
