//! The hashes of the Merkle tree over the ledger.
//!
//! Appending an entry does not touch the tree, so it costs a webhook nothing. A seal stores the hashes of the perfect
//! subtrees of a tile's size and more. Everything else is worked out from the entries when it is wanted.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};

use super::Store;
use super::sql::params;
use crate::evidence::chain::Sha;
use crate::evidence::tree::{self, Frontier};

/// A proof reads this many entries, and the table has two rows for this many.
const TILE: u64 = 256;

/// Reads the tree, and remembers what it had to work out.
pub struct Tree<'s> {
    store: &'s Store,
    unsaved: HashMap<Range<u64>, Sha>,
    /// The leaves that were read last, and the number of the first.
    tile: (u64, Vec<Sha>),
}

impl Store {
    pub fn tree(&self) -> Tree<'_> {
        Tree { store: self, unsaved: HashMap::new(), tile: (0, Vec::new()) }
    }
}

impl Tree<'_> {
    /// Of the tree over the first `size` entries.
    pub async fn frontier(&mut self, size: u64) -> Result<Frontier> {
        self.under(0..size).await
    }

    /// The proof that entry `n` is in the tree over the first `size` entries.
    pub async fn proof(&mut self, n: u64, size: u64) -> Result<Vec<Sha>> {
        let mut proof = Vec::new();
        for leaves in tree::proof_ranges(n, size)? {
            proof.push(self.under(leaves).await?.root().hash);
        }
        Ok(proof)
    }

    /// Stores what was worked out, so that those entries need not be read again.
    pub async fn save(self, now: DateTime<Utc>) -> Result<()> {
        let row = |(leaves, hash): (Range<u64>, Sha)| params![leaves.start, leaves.end, hash.to_string()];
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let mut tx = self.store.begin(now).await?;
        let rows = self.unsaved.into_iter().map(row).collect();
        tx.run_rows("INSERT INTO subtrees VALUES {rows} ON CONFLICT DO NOTHING", rows).await?;
        tx.commit().await
    }

    async fn under(&mut self, leaves: Range<u64>) -> Result<Frontier> {
        let (size, mut hashes) = (leaves.end - leaves.start, Vec::new());
        for subtree in tree::subtrees(leaves) {
            hashes.push(self.perfect(subtree).await?);
        }
        Frontier::new(size, hashes)
    }

    async fn perfect(&mut self, leaves: Range<u64>) -> Result<Sha> {
        let Range { start, end } = leaves;
        if end - start < TILE {
            return self.within_a_tile(leaves).await;
        }
        if let Some(hash) = self.unsaved.get(&leaves) {
            return Ok(*hash);
        }
        let sql = "SELECT hash FROM subtrees WHERE start_n = $1 AND end_n = $2";
        if let Some(row) = self.store.read(sql, params![start, end]).await?.pop() {
            return row.parse("hash");
        }
        let hash = if end - start == TILE {
            self.within_a_tile(start..end).await?
        } else {
            let middle = start.midpoint(end);
            let left = Box::pin(self.perfect(start..middle)).await?;
            tree::parent(left, Box::pin(self.perfect(middle..end)).await?)
        };
        self.unsaved.insert(leaves, hash);
        Ok(hash)
    }

    async fn within_a_tile(&mut self, Range { start, end }: Range<u64>) -> Result<Sha> {
        let first = start - start % TILE;
        if self.tile.0 != first || first + (self.tile.1.len() as u64) < end {
            let rows = self.store.ledger_page(first, first + TILE).await?;
            let unbroken = rows.iter().zip(first + 1..).take_while(|(row, n)| row.record.n == *n);
            self.tile = (first, unbroken.map(|(row, _)| tree::leaf(&row.record.entry)).collect());
        }
        let mut subtree = Frontier::default();
        (first..end).zip(&self.tile.1).filter(|(at, _)| *at >= start).for_each(|(_, leaf)| subtree.push(*leaf));
        let root = subtree.root();
        ensure!(root.size == end - start, "the ledger lacks entries after {start}; restore the database from a backup");
        Ok(root.hash)
    }
}
