//! The ledger's entries and chain, and the signed bundles that are extracts of it.
//!
//! `bundle` writes one, `verify` checks one and `review` reads one for a person. All three judge the entries with the
//! same `summary::Tally`, so a bundle can claim nothing that its ledger does not support. `series` checks a folder
//! of bundles as one history, and `period` reads that for a person.

pub mod agent;
mod audit;
pub mod bundle;
pub mod chain;
mod checkpoint;
pub mod entry;
pub mod folder;
pub mod gates;
pub mod keys;
mod ledger;
pub mod manifest;
pub mod period;
pub mod receipt;
pub mod report;
pub mod review;
pub mod series;
pub mod standing;
pub mod story;
mod summary;
pub mod tree;
pub mod verify;
pub mod wording;

#[cfg(test)]
mod tests;
