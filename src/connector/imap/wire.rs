//! How IMAP spells things: quoted strings, UID sets, dates and folder names.

use async_imap::imap_proto::rfc4315::UidSetMember;
use base64::Engine;
use base64::alphabet::IMAP_MUTF7;
use base64::engine::{GeneralPurpose, general_purpose};
use chrono::{DateTime, Utc};

use crate::mail::Heading;

/// This leaves room for the command, and for a folder's name or a list of header fields.
const MAX_SET_BYTES: usize = 700;
const BASE64: GeneralPurpose = GeneralPurpose::new(&IMAP_MUTF7, general_purpose::NO_PAD);

/// Line ends are dropped, since they would begin another command.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace(['\r', '\n', '\0'], "").replace('\\', "\\\\").replace('"', "\\\""))
}

/// As many sets as it takes to keep each command within 1,000 octets, above which Yahoo is said to refuse it.
pub fn uid_sets(uids: &[u32]) -> Vec<String> {
    let mut uids = uids.to_vec();
    uids.sort_unstable();
    uids.dedup();
    let runs = uids.chunk_by(|a, b| a + 1 == *b).filter_map(|run| match run {
        [one] => Some(one.to_string()),
        [first, .., last] => Some(format!("{first}:{last}")),
        [] => None,
    });
    let mut sets = Vec::<String>::new();
    for run in runs {
        match sets.last_mut().filter(|set| set.len() + run.len() < MAX_SET_BYTES) {
            Some(set) => set.extend([",", &run]),
            None => sets.push(run),
        }
    }
    sets
}

/// What to fetch to know a mail again.
pub fn heading_items() -> String {
    format!("FLAGS RFC822.SIZE BODY.PEEK[HEADER.FIELDS ({})]", Heading::FIELDS.join(" "))
}

/// Lazy, since a server may name a range of billions.
pub fn uids(set: &[UidSetMember]) -> impl Iterator<Item = u32> {
    set.iter().flat_map(|member| match member {
        UidSetMember::Uid(uid) => *uid..=*uid,
        UidSetMember::UidRange(range) => range.clone(),
    })
}

pub fn internal_date(text: &str) -> Option<DateTime<Utc>> {
    DateTime::parse_from_str(text.trim(), "%d-%b-%Y %H:%M:%S %z").ok().map(|date| date.to_utc())
}

/// A folder's name in modified UTF-7 (RFC 3501 §5.1.3).
pub fn encode_name(name: &str) -> String {
    let printable = |c: &char| (' '..='~').contains(c);
    let chars: Vec<char> = name.chars().collect();
    let runs = chars.chunk_by(|a, b| printable(a) == printable(b)).map(|run| {
        let text = String::from_iter(run);
        if run.iter().all(printable) {
            return text.replace('&', "&-");
        }
        format!("&{}-", BASE64.encode(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()))
    });
    runs.collect()
}

/// The reverse of `encode_name`. What cannot be decoded stays as it is.
pub fn readable(name: &str) -> String {
    let decode = |piece: &str| {
        let (encoded, rest) = piece.split_once('-')?;
        let bytes = BASE64.decode(encoded).ok()?;
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect();
        Some(if encoded.is_empty() { "&".into() } else { String::from_utf16(&units).ok()? } + rest)
    };
    let mut pieces = name.split('&');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |name, piece| name + &decode(piece).unwrap_or_else(|| format!("&{piece}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folder_names_go_to_modified_utf7_and_back() {
        for (name, wire) in
            [("台北", "&U,BTFw-"), ("草稿箱", "&g0l6P3ux-"), ("Entwürfe", "Entw&APw-rfe"), ("R&D", "R&-D")]
        {
            assert_eq!((encode_name(name).as_str(), readable(wire).as_str()), (wire, name));
        }
        assert_eq!(readable("broken&!"), "broken&!");
    }

    #[test]
    fn a_quoted_string_cannot_end_its_command() {
        assert_eq!(quote("a\"\\\r\nA2 EXPUNGE"), r#""a\"\\A2 EXPUNGE""#);
    }

    #[test]
    fn uids_are_sent_as_ranges() {
        assert_eq!(uid_sets(&[9, 1, 2, 3, 3, 7, u32::MAX]), ["1:3,7,9,4294967295"]);
        let scattered: Vec<u32> = (100_000..101_000).step_by(2).collect();
        let sets = uid_sets(&scattered);
        assert!(sets.iter().all(|set| set.len() <= MAX_SET_BYTES));
        assert!(sets.join(",").split(',').map(|uid| uid.parse::<u32>().unwrap()).eq(scattered));
    }
}
