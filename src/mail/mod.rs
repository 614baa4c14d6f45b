//! MIME to message, and reply to MIME. Pure.

mod charset;
mod fingerprint;
mod headers;
mod html;
pub mod letter;
pub mod mbox;
pub mod notice;
mod origin;
mod parse;
mod parts;
pub mod reply;
pub mod samples;
pub mod saved;
#[cfg(test)]
mod tests;

pub use fingerprint::{Fingerprint, fingerprint};
pub use origin::{answered, sent};
pub use parse::{parse, subject};

/// Names the action that wrote a mail.
pub const ACTION_HEADER: &str = "X-Postroom-Action";
/// Follows the action's id in the Message-ID, for the providers that drop the header.
const OWN_ID_SUFFIX: &str = "@postroom.invalid";
/// What mail programs put before the colon in a reply's subject, in lower case.
pub const REPLY_PREFIXES: [&str; 7] = ["re", "aw", "sv", "回复", "答复", "回覆", "答覆"];
