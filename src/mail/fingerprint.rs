//! What makes two copies the same mail, and the same delivery of it.
//!
//! Stored identities outlive upgrades, so a change to what is hashed would make handled mail look new. The hash covers
//! decoded text, so it has decoders of its own, which never change. `golden.rs` pins the values that release 0.1.0 gave.

mod charset;
#[cfg(test)]
mod golden;

use std::borrow::Cow;

use mail_parser::decoders::base64::base64_decode;
use sha2::{Digest as _, Sha256};

use super::headers::Headers;
use super::parts::{self, Part};
use super::transfer;

/// Plain hashes, which can be guessed: key them before they are stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fingerprint {
    /// Equal whatever servers did to line ends, encodings and trace headers.
    pub content: [u8; 32],
    /// Equal only for copies with the same header block, trace headers included.
    pub delivery: [u8; 32],
    pub message_id: Option<String>,
}

pub fn fingerprint(raw: &[u8]) -> Fingerprint {
    let (mut headers, body) = parts::open(raw);
    headers.decode = charset::decode;
    let content = match parts::leaves(&mut headers, body) {
        Ok(parts) => content(&headers, &parts),
        Err(_) => lines(raw),
    };
    Fingerprint { content, delivery: lines(headers.block), message_id: headers.ids("Message-ID").into_iter().next() }
}

fn content(headers: &Headers, parts: &[Part]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for name in ["Message-ID", "From", "To", "Cc", "Subject", "Date"] {
        // Servers fold and quote these anew.
        let mut value = headers.text(name);
        value.retain(|c| !c.is_whitespace() && c != '"');
        hash.update(value + "\n");
    }
    for part in parts {
        let bytes = bytes(part);
        hash.update(Sha256::digest(&part.media_type));
        hash.update(if part.media_type.starts_with("text/") {
            lines(charset::decode(&bytes, part.parameter("charset")).as_bytes())
        } else {
            lines(&bytes)
        });
    }
    hash.finalize().into()
}

fn bytes<'a>(part: &Part<'a>) -> Cow<'a, [u8]> {
    let base64_lines = || {
        let bad = part.body.iter().position(|b| !b.is_ascii_alphanumeric() && !b"+/=\r\n".contains(b))?;
        part.body.get(..memchr::memrchr(b'\n', part.body.get(..bad)?)?)
    };
    let decoded = match part.transfer_encoding.as_deref() {
        Some("base64") => base64_decode(part.body).or_else(|| base64_decode(base64_lines()?)),
        Some("quoted-printable") => Some(transfer::quoted_printable(part.body)),
        _ => None,
    };
    decoded.map_or(Cow::Borrowed(part.body), Cow::Owned)
}

/// A hash that is blind to white space at the end of a line or of the whole, and so to CRLF.
fn lines(bytes: &[u8]) -> [u8; 32] {
    let mut hash = Sha256::new();
    let mut rest = bytes.trim_ascii_end();
    while !rest.is_empty() {
        let (line, after) = rest.split_at(super::headers::line_length(rest));
        hash.update(line.trim_ascii_end());
        hash.update(b"\n");
        rest = after;
    }
    hash.finalize().into()
}
