//! MIME to message, and reply to MIME. Pure.

mod charset;
mod fingerprint;
mod headers;
mod html;
pub mod letter;
pub mod mbox;
pub mod notice;
mod parse;
mod parts;
pub mod reply;
#[cfg(test)]
mod tests;

pub use fingerprint::{Fingerprint, fingerprint};
pub use parse::{parse, subject};
