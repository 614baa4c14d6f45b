//! The few header fields by which a mail is known again without reading it.
//!
//! Their hashes are stored, so they are taken as they were sent, and no change in decoding can alter them.

use chrono::{DateTime, Utc};
use sha2::{Digest as _, Sha256};

use super::headers::Headers;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Heading {
    /// A plain hash, which can be guessed: key it before it is stored.
    pub hash: [u8; 32],
    pub date: Option<DateTime<Utc>>,
}

impl Heading {
    pub const FIELDS: [&str; 4] = ["Message-ID", "Date", "From", "Subject"];

    /// `raw` is a mail or its header, and `size` the whole mail's. `None` if it has none of the fields.
    pub fn read(raw: &[u8], size: u64) -> Option<Self> {
        let (headers, _) = Headers::split(raw);
        let values = Self::FIELDS.map(|name| headers.raw(name));
        let mut hash = Sha256::new();
        for value in values {
            // Servers fold and quote these anew.
            let kept = value.unwrap_or_default().iter().filter(|byte| !byte.is_ascii_whitespace() && **byte != b'"');
            hash.update(kept.copied().chain([b'\n']).collect::<Vec<_>>());
        }
        // A migration may change the size, so it counts only where the fields could be many mails'.
        if !matches!(values, [Some(_), Some(_), ..]) {
            hash.update(size.to_be_bytes());
        }
        let date = headers.date().map(|date| date.to_utc());
        values.iter().any(Option::is_some).then(|| Self { hash: hash.finalize().into(), date })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(raw: &str, size: u64) -> Option<String> {
        Heading::read(raw.as_bytes(), size).map(|heading| hex::encode(heading.hash))
    }

    #[test]
    fn a_heading_outlasts_a_migration_and_tells_namesakes_apart() {
        let mail = "Message-ID: <a@b>\nDate: 4 Mar 2027 09:00 +0100\nFrom: Ada <a@b>\nSubject: A lamp\n\nText";
        let migrated = "Received: by c\r\nSubject: A\r\n lamp\r\nFrom: \"Ada\" <a@b>\r\n\
            Date: 4 Mar 2027 09:00 +0100\r\nMessage-Id: <a@b>\r\n\r\n";
        assert_eq!(hash(mail, 100), hash(migrated, 120));
        assert_ne!(hash(mail, 100), hash(&mail.replace("lamp", "vase"), 100));
        assert_ne!(hash("Subject: Scan\n\n", 100), hash("Subject: Scan\n\n", 120));
        assert_eq!(hash("", 100), None);
    }
}
