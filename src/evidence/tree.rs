//! The Merkle tree of RFC 6962 over the ledger. Leaf `n - 1` is the stored bytes of entry `n`.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use ct_merkle::{InclusionProof, RootHash};
use sha2::{Digest as _, Sha256};

use super::chain::Sha;

/// `ct_merkle` panics on a tree that is much larger.
const MAX_SIZE: u64 = 1 << 62;

/// A tree's size and root hash, which is what a checkpoint signs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Root {
    pub size: u64,
    pub hash: Sha,
}

impl Root {
    /// Checks that `entry` is entry `n` of this tree.
    pub fn check_inclusion(&self, n: u64, entry: &str, proof: &[Sha]) -> Result<()> {
        ensure!((1..=self.size).contains(&n) && self.size <= MAX_SIZE, "entry {n} lies outside the checkpoint's tree");
        let refused = |_| anyhow!("the proof of entry {n} does not lead to the checkpoint");
        let proof = InclusionProof::try_from_bytes(proof.iter().flat_map(|hash| hash.0).collect()).map_err(refused)?;
        RootHash::<Sha256>::new(self.hash.0.into(), self.size).verify_inclusion(&entry, n - 1, &proof).map_err(refused)
    }
}

/// The ranges of leaves whose hashes, in this order, prove that entry `n` is in the tree of this size.
pub fn proof_ranges(n: u64, size: u64) -> Result<Vec<Range<u64>>> {
    ensure!((1..=size).contains(&n) && size <= MAX_SIZE, "entry {n} lies outside a tree of {size} entries");
    // `ct_merkle` numbers the nodes from left to right, so the trailing ones of a number give the node's height.
    let leaves_under = |node: u64| {
        let width = 1 << node.trailing_ones();
        let start = (node + 1 - width) / 2;
        start..size.min(start + width)
    };
    Ok(ct_merkle::indices_for_inclusion_proof(size, n - 1).into_iter().map(leaves_under).collect())
}

/// The perfect subtrees that make up the leaves under one node, largest first.
pub fn subtrees(leaves: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let mut start = leaves.start;
    std::iter::from_fn(move || {
        let end = start + (1 << leaves.end.checked_sub(start)?.checked_ilog2()?);
        Some(std::mem::replace(&mut start, end)..end)
    })
}

pub fn leaf(entry: &str) -> Sha {
    Sha(Sha256::new_with_prefix([0]).chain_update(entry).finalize().into())
}

pub fn parent(left: Sha, right: Sha) -> Sha {
    Sha(Sha256::new_with_prefix([1]).chain_update(left.0).chain_update(right.0).finalize().into())
}

/// The hashes of a tree's perfect subtrees, largest first. They are enough to append to the tree and to get its root,
/// whereas `ct_merkle`'s own tree keeps every leaf in memory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Frontier {
    size: u64,
    hashes: Vec<Sha>,
}

impl Frontier {
    pub fn new(size: u64, hashes: Vec<Sha>) -> Result<Self> {
        let fits = size <= MAX_SIZE && hashes.len() == size.count_ones() as usize;
        ensure!(fits, "the frontier does not fit a tree of {size} entries");
        Ok(Self { size, hashes })
    }

    pub fn hashes(&self) -> &[Sha] {
        &self.hashes
    }

    pub fn push(&mut self, leaf: Sha) {
        let completed = self.hashes.len().saturating_sub(self.size.trailing_ones() as usize);
        let merged = self.hashes.drain(completed..).rev().fold(leaf, |right, left| parent(left, right));
        self.hashes.push(merged);
        self.size += 1;
    }

    pub fn root(&self) -> Root {
        let hash = self.hashes.iter().copied().rev().reduce(|right, left| parent(left, right));
        Root { size: self.size, hash: hash.unwrap_or_else(|| Sha::of("")) }
    }
}

#[cfg(test)]
mod tests {
    use ct_merkle::mem_backed_tree::MemoryBackedTree;

    use super::*;

    fn root(entries: &[String]) -> Root {
        let mut frontier = Frontier::default();
        entries.iter().for_each(|entry| frontier.push(leaf(entry)));
        frontier.root()
    }

    #[test]
    fn roots_and_proofs_are_those_of_a_tree_that_is_kept_whole() {
        let entries: Vec<_> = (1..=35).map(|n| format!("entry {n}")).collect();
        let mut whole = MemoryBackedTree::<Sha256, String>::new();
        for (size, entry) in (1..).zip(&entries) {
            whole.push(entry.clone());
            let top = root(&entries[..size as usize]);
            assert_eq!(top.hash.0, whole.root().as_bytes().as_slice());
            for (n, entry) in (1..=size).zip(&entries) {
                let hash = |leaves: Range<u64>| root(&entries[leaves.start as usize..leaves.end as usize]).hash;
                let proof: Vec<_> = proof_ranges(n, size).unwrap().into_iter().map(hash).collect();
                top.check_inclusion(n, entry, &proof).unwrap();
                assert!(top.check_inclusion(n, "another entry", &proof).is_err());
                assert!(top.check_inclusion(n + 1, entry, &proof).is_err());
            }
        }
    }

    #[test]
    fn a_size_or_a_number_that_no_ledger_has_is_refused() {
        let root = Root { size: u64::MAX, hash: Sha::default() };
        assert!([0, 1, u64::MAX].iter().all(|&n| root.check_inclusion(n, "", &[]).is_err()));
        assert!(Frontier::new(u64::MAX, vec![Sha::default(); 64]).is_err() && Frontier::new(3, Vec::new()).is_err());
        assert_eq!(subtrees(8..15).collect::<Vec<_>>(), [8..12, 12..14, 14..15]);
    }
}
