//! The installation's two keys: one for keyed hashes, one for signing bundles.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePublicKey, EncodePublicKey, Error as KeyError};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tempfile::NamedTempFile;

use crate::domain::id::KeyedHash;

const HASH_KEY_FILE: &str = "hash.key";
const SIGNING_KEY_FILE: &str = "signer.key";
pub const PUBLIC_KEY_FILE: &str = "signer.pub.pem";
/// The public keys that `signer.pub.pem` has held before, one after another.
pub const RETIRED_KEYS_FILE: &str = "signer.retired.pem";
pub const FILES: [&str; 4] = [HASH_KEY_FILE, SIGNING_KEY_FILE, PUBLIC_KEY_FILE, RETIRED_KEYS_FILE];

#[derive(Clone)]
pub struct Keys {
    mac: Hmac<Sha256>,
    /// Absent when it is lost, which keeps Postroom from writing bundles and from nothing else.
    signer: Option<SigningKey>,
    public_pem: String,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "signer.key in the data folder is missing, damaged or not the key of signer.pub.pem, so no bundle can be signed; \
     put it back from a backup, or run `postroom key replace` to carry on with a new one"
)]
pub struct SignerLost;

impl Keys {
    /// Reads the keys in `data_dir`, or makes the first ones. A signing key that has gone is not made again.
    pub fn load_or_create(data_dir: &Path) -> Result<Self> {
        let mac = Hmac::new_from_slice(&read_or_create_key(data_dir, HASH_KEY_FILE)?)?;
        let public = fs::read_to_string(data_dir.join(PUBLIC_KEY_FILE)).unwrap_or_default();
        if let Ok(public) = VerifyingKey::from_public_key_pem(public.trim()) {
            let signer = read_key(data_dir, SIGNING_KEY_FILE)?.map(|key| SigningKey::from_bytes(&key));
            let signer = signer.filter(|signer| signer.verifying_key() == public);
            return Ok(Self { mac, signer, public_pem: pem(public)? });
        }
        let keys = Self::new(mac, &read_or_create_key(data_dir, SIGNING_KEY_FILE)?)?;
        create_once(data_dir, PUBLIC_KEY_FILE, &keys.public_pem)?;
        Ok(keys)
    }

    fn new(mac: Hmac<Sha256>, signing_key: &[u8; 32]) -> Result<Self> {
        let signer = SigningKey::from_bytes(signing_key);
        Ok(Self { mac, public_pem: pem(signer.verifying_key())?, signer: Some(signer) })
    }

    /// Retires the public key and writes a new `signer.key`. That counts as lost until [`Keys::publish`] is called.
    pub fn with_new_signer(&self, data_dir: &Path) -> Result<Self> {
        let retired = retired(data_dir)?;
        if !retired.contains(&self.public_pem) {
            overwrite(data_dir, RETIRED_KEYS_FILE, &(retired + &self.public_pem))?;
        }
        let key: [u8; 32] = rand::random();
        overwrite(data_dir, SIGNING_KEY_FILE, &key_text(key))?;
        Self::new(self.mac.clone(), &key)
    }

    pub fn publish(&self, data_dir: &Path) -> Result<()> {
        overwrite(data_dir, PUBLIC_KEY_FILE, &self.public_pem)
    }

    /// Keys that live only as long as the process.
    pub fn ephemeral() -> Result<Self> {
        Self::new(Hmac::new_from_slice(&rand::random::<[u8; 32]>())?, &rand::random())
    }

    /// `purpose` keeps equal values of different kinds from having equal hashes.
    pub fn hash(&self, purpose: &'static str, value: impl AsRef<[u8]>) -> KeyedHash {
        let mac = self.mac.clone().chain_update(purpose).chain_update([0]).chain_update(value);
        KeyedHash::from_mac(mac.finalize().into_bytes().into())
    }

    pub fn sign(&self, bytes: &[u8]) -> Result<Signature, SignerLost> {
        Ok(self.signer.as_ref().ok_or(SignerLost)?.sign(bytes))
    }

    /// For work that ends in a bundle, and so must not begin without the key.
    pub fn require_signer(&self) -> Result<(), SignerLost> {
        self.signer.as_ref().map(drop).ok_or(SignerLost)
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

/// The public keys that have been replaced, in PEM. It is empty until the first replacement.
pub(super) fn retired(data_dir: &Path) -> Result<String> {
    match fs::read_to_string(data_dir.join(RETIRED_KEYS_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => read.with_context(|| format!("cannot read {RETIRED_KEYS_FILE}")),
    }
}

fn pem(key: VerifyingKey) -> Result<String> {
    Ok(key.to_public_key_pem(LineEnding::LF).map_err(KeyError::from)?)
}

fn key_text(key: [u8; 32]) -> String {
    format!("{}\n", hex::encode(key))
}

/// None if the file is missing or damaged. One that merely cannot be read is an error, since it is not lost.
fn read_key(data_dir: &Path, name: &str) -> Result<Option<[u8; 32]>> {
    let path = data_dir.join(name);
    match fs::read(&path) {
        Ok(text) => Ok(hex::FromHex::from_hex(text.trim_ascii()).ok()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn read_or_create_key(data_dir: &Path, name: &str) -> Result<[u8; 32]> {
    create_once(data_dir, name, &key_text(rand::random()))?;
    let damaged = || anyhow!("{} is damaged; restore it from a backup", data_dir.join(name).display());
    read_key(data_dir, name)?.ok_or_else(damaged)
}

/// A hidden file of mode 0600 whose text is on the disk.
fn staged(data_dir: &Path, text: &str) -> std::io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(data_dir)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn overwrite(data_dir: &Path, name: &str, text: &str) -> Result<()> {
    let path = data_dir.join(name);
    let write = || {
        staged(data_dir, text)?.persist(&path)?;
        fs::File::open(data_dir)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file of mode 0600, whole or not at all. Of two processes that race, one wins and both read its file.
pub fn create_once(data_dir: &Path, name: &str, text: &str) -> Result<()> {
    let path = data_dir.join(name);
    if path.exists() {
        return Ok(());
    }
    let write = || match staged(data_dir, text)?.persist_noclobber(&path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
        _ => fs::File::open(data_dir)?.sync_all(),
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
