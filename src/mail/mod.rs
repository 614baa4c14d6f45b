//! MIME to message, and reply to MIME. Pure.

mod charset;
mod fingerprint;
mod headers;
mod html;
pub mod mbox;
mod parse;
mod parts;
#[cfg(test)]
mod tests;

pub mod reply;

pub use fingerprint::{Fingerprint, fingerprint};
pub use parse::parse;
