//! `ledger.jsonl`: a range of the chain, one entry a line.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::chain::{Head, Sha};
use super::entry::Entry;
use super::folder::{self, LEDGER};
use super::manifest::BundleKind;

/// Room for an entry with some 100,000 receipts.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// A line of `ledger.jsonl`. It has either an entry or, where an export leaves that out, its digest.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LedgerLine", extend("oneOf" = [{"required": ["entry"]}, {"required": ["digest"]}]))]
pub struct Line<E> {
    pub n: u64,
    /// SHA-256(previous link ‖ SHA-256(the entry's bytes as they stand in this line)).
    pub link: Sha,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<E>,
    /// The SHA-256 of the entry's bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Sha>,
}

impl Line<&RawValue> {
    /// Checks that this line comes next in the chain, moves `head` past it, and gives its entry if it has one.
    pub fn follow(&self, kind: BundleKind, head: &mut Head) -> Result<Option<Entry>> {
        let n = self.n;
        ensure!(head.n.checked_add(1) == Some(n), "the chain is broken: entry {n} comes after entry {}", head.n);
        let digest = match (self.entry, self.digest) {
            (Some(entry), None) => Sha::of(entry.get()),
            (None, Some(digest)) if kind == BundleKind::Export => digest,
            (None, Some(_)) => bail!("entry {n} is left out, which only an export may do"),
            _ => bail!("entry {n} must be given either whole or as a digest"),
        };
        let mut next = *head;
        next.advance(digest);
        ensure!(next.link == self.link, "the chain is broken: entry {n} does not match its link");
        // What cannot be understood might be a failure, so it is never passed over.
        let entry: Option<Entry> = (self.entry.map(|entry| serde_json::from_str(entry.get())).transpose())
            .with_context(|| format!("entry {n} is malformed, or needs a later release of Postroom"))?;
        ensure!(entry.as_ref().is_none_or(|entry| entry.n == n), "entry {n} carries another number inside");
        *head = next;
        Ok(entry)
    }
}

/// Follows the chain from `start` through a bundle's ledger, hands each entry to `visit`, and returns the end.
pub fn replay(dir: &Path, kind: BundleKind, start: Head, mut visit: impl FnMut(&Entry)) -> Result<Head> {
    let mut reader = BufReader::new(folder::open(dir, LEDGER)?);
    let (mut head, mut bytes) = (start, Vec::new());
    loop {
        let number = head.n - start.n + 1;
        let mut step = || {
            bytes.clear();
            if reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
                return Ok(false);
            }
            ensure!(bytes.ends_with(b"\n"), "it is cut short, or longer than {MAX_LINE_BYTES} bytes");
            let line: Line<&RawValue> = serde_json::from_slice(&bytes)?;
            line.follow(kind, &mut head)?.inspect(&mut visit);
            Ok(true)
        };
        if !step().with_context(|| format!("{LEDGER}, line {number}"))? {
            return Ok(head);
        }
    }
}
