//! A bundle's files, read as a stranger's: bounded in size, and never through a link or outside the folder.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Take};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use chrono::NaiveDateTime;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};

use super::chain::Sha;
use super::keys::PUBLIC_KEY_FILE;
use super::manifest::ListedFile;

pub const MANIFEST: &str = "manifest.json";
pub const SIGNATURE: &str = "manifest.sig";
pub const SUMS: &str = "SHA256SUMS";
pub const PROTOCOL: &str = "protocol.json";
pub const SUMMARY: &str = "summary.json";
pub const LEDGER: &str = "ledger.jsonl";
pub const REPORT: &str = "report.html";
/// Only in a sealed bundle and in the export of one message.
pub const CHECKPOINT: &str = "checkpoint";

/// What `SHA256SUMS` lists in every bundle.
pub const CONTENTS: [&str; 5] = [LEDGER, PROTOCOL, REPORT, PUBLIC_KEY_FILE, SUMMARY];

const MAX_LEDGER_BYTES: u64 = 64 << 30;
const MAX_REPORT_BYTES: u64 = 64 << 20;
const MAX_SUMMARY_BYTES: u64 = 8 << 20;
const MAX_OTHER_BYTES: u64 = 1 << 20;

pub fn open(dir: &Path, name: &str) -> Result<Take<File>> {
    let plain = !name.starts_with('.') && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b));
    ensure!(plain, "{name} is not a plain file name");
    let limit = match name {
        LEDGER => MAX_LEDGER_BYTES,
        REPORT => MAX_REPORT_BYTES,
        SUMMARY => MAX_SUMMARY_BYTES,
        _ => MAX_OTHER_BYTES,
    };
    let path = dir.join(name);
    let seen = match fs::symlink_metadata(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{name} is missing"),
        seen => seen.with_context(|| unreadable(name))?,
    };
    ensure!(seen.is_file(), "{name} is not a regular file");
    ensure!(seen.len() <= limit, "{name} is larger than {limit} bytes");
    let file = File::open(&path).with_context(|| unreadable(name))?;
    let opened = file.metadata().with_context(|| unreadable(name))?;
    ensure!((opened.dev(), opened.ino()) == (seen.dev(), seen.ino()), "{name} was replaced while it was being read");
    Ok(file.take(limit))
}

pub fn read(dir: &Path, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(dir, name)?.read_to_end(&mut bytes).with_context(|| unreadable(name))?;
    Ok(bytes)
}

pub fn parse<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).with_context(|| format!("{name} is not valid"))
}

/// The file's size and hash, as a manifest lists them.
pub fn measure(dir: &Path, name: &str) -> Result<ListedFile> {
    let mut reader = BufReader::with_capacity(1 << 16, open(dir, name)?);
    let (mut hash, mut bytes) = (Sha256::new(), 0);
    loop {
        let chunk = reader.fill_buf().with_context(|| unreadable(name))?;
        let length = chunk.len();
        if length == 0 {
            return Ok(ListedFile { path: name.to_owned(), bytes, sha256: Sha(hash.finalize().into()) });
        }
        hash.update(chunk);
        bytes += length as u64;
        reader.consume(length);
    }
}

/// The folders in `parent` that may be published bundles: neither hidden nor links.
pub fn published(parent: &Path) -> io::Result<impl Iterator<Item = PathBuf> + use<>> {
    Ok(fs::read_dir(parent)?.flatten().filter(is_published).map(|item| item.path()))
}

pub fn is_published(item: &fs::DirEntry) -> bool {
    item.file_type().is_ok_and(|kind| kind.is_dir()) && !item.file_name().as_encoded_bytes().starts_with(b".")
}

/// How many of the files that only a bundle has are in `dir`.
fn marks(dir: &Path) -> usize {
    [MANIFEST, SIGNATURE, LEDGER, SUMMARY, PROTOCOL]
        .iter()
        .filter(|name| dir.join(name).symlink_metadata().is_ok())
        .count()
}

/// Whether a folder that the user has named is one of bundles, and not a bundle itself. One stray file is no bundle.
pub fn holds_bundles(dir: &Path) -> bool {
    dir.is_dir() && marks(dir) < 2
}

/// Whether a folder that lies among bundles is one, however damaged. A bundle's name begins with its date.
pub fn is_bundle(dir: &Path) -> bool {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    NaiveDateTime::parse_and_remainder(&name, "%Y%m%dT%H%M%S").is_ok() || marks(dir) > 0
}

fn unreadable(name: &str) -> String {
    format!("cannot read {name}")
}
