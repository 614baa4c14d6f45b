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
pub mod saved;
#[cfg(test)]
mod tests;

pub use fingerprint::{Fingerprint, fingerprint};
pub use origin::sent;
pub use parse::{parse, subject};

use chrono::{DateTime, Utc};

use crate::message::Answered;

/// What a sent mail answers, if a person wrote it. Its header is enough.
pub fn answered(raw: &[u8], at: DateTime<Utc>) -> Option<Answered> {
    let mut mail = parse(raw).ok()?.mail.filter(|mail| mail.automation.is_none() && mail.claimed_action.is_none())?;
    Some(Answered { parent: mail.in_reply_to.pop()?, at })
}
