//! The ledger's entries and chain, and the signed bundles that are extracts of it.

pub mod chain;
pub mod entry;
pub mod keys;
pub mod receipt;
