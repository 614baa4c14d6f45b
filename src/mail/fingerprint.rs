//! What makes two copies the same mail, and the same delivery of it.
//!
//! Stored identities outlive upgrades, so a change to what is hashed makes handled mail look new.

use sha2::{Digest as _, Sha256};

use super::charset;
use super::headers::Headers;
use super::parts::{self, Part};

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
        let bytes = part.bytes(usize::MAX);
        hash.update(Sha256::digest(&part.media_type));
        hash.update(if part.media_type.starts_with("text/") {
            lines(charset::decode(&bytes, part.charset.as_deref()).as_bytes())
        } else {
            lines(&bytes)
        });
    }
    hash.finalize().into()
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
