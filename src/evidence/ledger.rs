//! `ledger.jsonl`: a range of the chain or a few entries with their proofs, one entry a line.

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
use super::tree::{self, Frontier, Root};

/// Room for an entry with some 100,000 receipts.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// A line of `ledger.jsonl`. It has a link with an entry, a link with the digest of an entry that an export leaves out,
/// or, in the export of one message, an entry with its proof.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LedgerLine", extend("oneOf" = [
    {"required": ["link", "entry"]}, {"required": ["link", "digest"]}, {"required": ["proof", "entry"]},
]))]
pub struct Line<E> {
    pub n: u64,
    /// SHA-256(previous link ‖ SHA-256(the entry's bytes as they stand in this line)).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Sha>,
    /// The RFC 6962 audit path from the entry's bytes, as leaf `n - 1`, to the root in the bundle's checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Vec<Sha>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<E>,
    /// The SHA-256 of the entry's bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Sha>,
}

/// How far a ledger has been followed, and what its next line is held against.
#[derive(Debug)]
pub enum Cursor {
    Chain {
        kind: BundleKind,
        head: Head,
        /// Absent where the tree up to here is not known.
        tree: Option<Frontier>,
    },
    Proofs {
        /// The end of the ledger whose tree this is.
        end: Head,
        root: Root,
        last: u64,
    },
}

impl Cursor {
    /// Checks that this line may come next, moves past it, and gives its entry if it has one.
    pub fn follow(&mut self, line: &Line<&RawValue>) -> Result<Option<Entry>> {
        let n = line.n;
        match self {
            Self::Chain { kind, head, tree } => {
                let due = head.n.checked_add(1) == Some(n);
                ensure!(due, "the chain is broken: entry {n} comes after entry {}", head.n);
                let digest = match (line.entry, line.digest, &line.proof) {
                    (Some(entry), None, None) => Sha::of(entry.get()),
                    (None, Some(digest), None) if *kind == BundleKind::Export => digest,
                    (None, Some(_), None) => bail!("entry {n} is left out, which only an export may do"),
                    _ => bail!("entry {n} must be given either whole or as a digest"),
                };
                let mut next = *head;
                next.advance(digest);
                ensure!(Some(next.link) == line.link, "the chain is broken: entry {n} does not match its link");
                let entry = line.parse()?;
                *head = next;
                if let Some((tree, entry)) = tree.as_mut().zip(line.entry) {
                    tree.push(tree::leaf(entry.get()));
                }
                Ok(entry)
            }
            Self::Proofs { root, last, .. } => {
                let Line { entry: Some(entry), proof: Some(proof), link: None, digest: None, .. } = line else {
                    bail!("entry {n} must be given whole and with its proof");
                };
                ensure!(n > *last, "entry {n} comes after entry {last}");
                root.check_inclusion(n, entry.get(), proof)?;
                *last = n;
                line.parse()
            }
        }
    }

    pub fn end(&self) -> Head {
        match self {
            Self::Chain { head: end, .. } | Self::Proofs { end, .. } => *end,
        }
    }

    /// What a checkpoint must say here.
    pub fn root(&self) -> Option<Root> {
        match self {
            Self::Chain { tree, .. } => tree.as_ref().map(Frontier::root),
            Self::Proofs { root, .. } => Some(*root),
        }
    }

    pub fn into_tree(self) -> Option<Frontier> {
        match self {
            Self::Chain { tree, .. } => tree,
            Self::Proofs { .. } => None,
        }
    }
}

impl Line<&RawValue> {
    /// What cannot be understood might be a failure, so it is never passed over.
    pub fn parse(&self) -> Result<Option<Entry>> {
        let n = self.n;
        let entry: Option<Entry> = (self.entry.map(|entry| serde_json::from_str(entry.get())).transpose())
            .with_context(|| format!("entry {n} is malformed, or needs a later release of Postroom"))?;
        ensure!(entry.as_ref().is_none_or(|entry| entry.n == n), "entry {n} carries another number inside");
        Ok(entry)
    }
}

/// Hands each line of a bundle's ledger to `visit`, until that fails.
pub fn read(dir: &Path, mut visit: impl FnMut(&Line<&RawValue>) -> Result<()>) -> Result<()> {
    let (mut reader, mut bytes) = (BufReader::new(folder::open(dir, LEDGER)?), Vec::new());
    for number in 1_u64.. {
        let mut step = || {
            bytes.clear();
            if reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
                return Ok(false);
            }
            ensure!(bytes.ends_with(b"\n"), "it is cut short, or longer than {MAX_LINE_BYTES} bytes");
            visit(&serde_json::from_slice(&bytes)?).map(|()| true)
        };
        if !step().with_context(|| format!("{LEDGER}, line {number}"))? {
            break;
        }
    }
    Ok(())
}

/// Reads the entries of a ledger that has been followed already, and so checks nothing.
pub fn entries(dir: &Path, mut visit: impl FnMut(&Entry)) -> Result<()> {
    read(dir, |line| line.parse().map(|entry| entry.iter().for_each(&mut visit)))
}
