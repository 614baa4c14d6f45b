//! MIME to message, and reply to MIME. Pure.

mod charset;
mod content;
mod fingerprint;
mod flowed;
mod headers;
mod heading;
mod html;
pub mod letter;
pub mod mbox;
pub mod notice;
mod origin;
mod parse;
mod parts;
pub mod reply;
mod rtf;
pub mod samples;
pub mod saved;
mod smime;
#[cfg(test)]
mod tests;
mod tnef;
mod transfer;

pub use fingerprint::{Fingerprint, fingerprint};
pub use heading::Heading;
pub use origin::sent;
pub use parse::{parse, subject};

/// Names the action that wrote a mail.
pub const ACTION_HEADER: &str = "X-Postroom-Action";
/// Follows the action's id in the Message-ID, for the providers that drop the header.
const OWN_ID_SUFFIX: &str = "@postroom.invalid";
/// In a mail to a correspondent this follows it instead, and then the sender's domain.
const OWN_ID_MARK: &str = ".postroom@";
/// What mail programs put before the colon in a reply's subject, in lower case.
pub const REPLY_PREFIXES: [&str; 16] =
    ["re", "aw", "sv", "r", "rif", "res", "antw", "odp", "ynt", "回复", "答复", "回覆", "答覆", "返信", "답장", "회신"];
