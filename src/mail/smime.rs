//! The content of an opaque-signed S/MIME mail (RFC 8551 §3.5.2), which is wrapped but not encrypted.
//!
//! The signature is not checked, and lends the mail no trust. The `cms` crate decodes a structure whole, certificates
//! included, while only the start of a large mail is read here. So the few steps to the content are taken by hand.

/// The object identifier 1.2.840.113549.1.7.2.
const SIGNED_DATA: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x07, 0x02];
const INTEGER: u8 = 0x02;
const OCTETS: u8 = 0x04;
const OCTETS_IN_PIECES: u8 = 0x24;
const OBJECT_ID: u8 = 0x06;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const EXPLICIT_0: u8 = 0xa0;

/// The MIME entity inside a SignedData (RFC 5652 §5.1). None for anything else, such as an encrypted mail.
pub fn content(ber: &[u8]) -> Option<Vec<u8>> {
    let (kind, rest) = element(element(ber, SEQUENCE)?.0, OBJECT_ID)?;
    let signed = element(element(rest, EXPLICIT_0)?.0, SEQUENCE).filter(|_| kind == SIGNED_DATA)?.0;
    let after_algorithms = element(element(signed, INTEGER)?.1, SET)?.1;
    let after_type = element(element(after_algorithms, SEQUENCE)?.0, OBJECT_ID)?.1;
    let wrapped = element(after_type, EXPLICIT_0)?.0;
    let Some((mut pieces, _)) = element(wrapped, OCTETS_IN_PIECES) else {
        return Some(element(wrapped, OCTETS)?.0.to_vec());
    };
    let mut content = Vec::new();
    while let Some((piece, rest)) = element(pieces, OCTETS) {
        content.extend_from_slice(piece);
        pieces = rest;
    }
    Some(content)
}

/// The value of the BER element with this tag, and what follows it. A value of unstated length, as streaming mailers
/// write it, or one that is cut off, runs to the end.
fn element(bytes: &[u8], tag: u8) -> Option<(&[u8], &[u8])> {
    let (&first, rest) = bytes.strip_prefix(&[tag])?.split_first()?;
    let (length, rest) = match first {
        0..0x80 => (usize::from(first), rest),
        0x80 => (usize::MAX, rest),
        _ => {
            let (digits, rest) = rest.split_at_checked(usize::from(first - 0x80))?;
            (digits.iter().fold(0_usize, |sum, &digit| sum.saturating_mul(256).saturating_add(digit.into())), rest)
        }
    };
    rest.split_at_checked(length.min(rest.len()))
}
