//! The file `checkpoint`: a tree's size and root as a signed note. See c2sp.org/tlog-checkpoint and /signed-note.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, VerifyingKey};

use super::audit::public_key;
use super::chain::Sha;
use super::folder::CHECKPOINT;
use super::keys::Keys;
use super::tree::Root;

/// The number by which a signed note knows this kind of key.
const ED25519: u8 = 1;

#[derive(Debug)]
pub struct Checkpoint {
    pub root: Root,
    /// The lines above the empty one, which are what is signed.
    text: String,
    signatures: String,
}

impl Checkpoint {
    /// The content of the file.
    pub fn sign(root: Root, keys: &Keys) -> Result<String> {
        let key = public_key(keys.public_pem())?;
        let origin = origin(&key);
        let text = format!("{origin}\n{}\n{}\n", root.size, BASE64_STANDARD.encode(root.hash.0));
        let signature = [key_id(&key), keys.sign(text.as_bytes())?.to_vec()].concat();
        Ok(format!("{text}\n\u{2014} {origin} {}\n", BASE64_STANDARD.encode(signature)))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let parse = || {
            let (text, signatures) = str::from_utf8(bytes).ok()?.split_once("\n\n")?;
            let mut lines = text.split('\n').skip(1);
            let size = lines.next()?.parse().ok()?;
            let hash = Sha(BASE64_STANDARD.decode(lines.next()?).ok()?.try_into().ok()?);
            Some(Self { root: Root { size, hash }, text: format!("{text}\n"), signatures: signatures.to_owned() })
        };
        parse().with_context(|| format!("{CHECKPOINT} is not valid"))
    }

    pub fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        let lead = format!("\u{2014} {} ", origin(key));
        let verify = |line: &str| {
            let bytes = BASE64_STANDARD.decode(line.strip_prefix(&lead)?).ok()?;
            let signature = Signature::from_slice(bytes.strip_prefix(key_id(key).as_slice())?).ok()?;
            key.verify_strict(self.text.as_bytes(), &signature).ok()
        };
        self.signatures.lines().any(|line| verify(line).is_some())
    }
}

/// The name of the log and of its key. It is usually a URL, but a bundle names no host.
fn origin(key: &VerifyingKey) -> String {
    format!("postroom/{:.16}", Sha::of(key.as_bytes()))
}

fn key_id(key: &VerifyingKey) -> Vec<u8> {
    let named = [origin(key).as_bytes(), &[b'\n', ED25519], key.as_bytes()].concat();
    Sha::of(named).0.into_iter().take(4).collect()
}
