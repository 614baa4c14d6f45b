//! Bytes to text. Mailers often name the wrong charset, so a label that does not fit gives way to chardetng's guess.

use std::borrow::Cow;

use base64::Engine as _;
use base64::engine::{GeneralPurpose, general_purpose};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

/// Detection is slow, and sure of itself long before this.
const MAX_SAMPLE_BYTES: usize = 1024;
/// Text with at most one bad character in this many is damaged, not mislabelled.
const DAMAGE_RATIO: usize = 10;
const ESCAPE: u8 = 0x1b;

pub fn decode<'a>(bytes: &'a [u8], label: Option<&str>) -> Cow<'a, str> {
    let label = label.unwrap_or_default().trim().to_ascii_lowercase();
    if label.ends_with("utf-7") {
        return utf_7(&String::from_utf8_lossy(bytes)).into();
    }
    // UTF-16 and ISO-2022-JP can pass for UTF-8, but have these bytes. Other text is almost never UTF-8 by chance.
    if memchr::memchr2(0, ESCAPE, bytes).is_none() && str::from_utf8(bytes).is_ok() {
        return UTF_8.decode(bytes).0;
    }
    let declared = Encoding::for_label_no_replacement(label.as_bytes()).filter(|_| !label.ends_with("ascii"));
    match declared.unwrap_or(UTF_8) {
        // Any bytes fit Latin-1, which is also what mailers write when they do not know.
        encoding if encoding == WINDOWS_1252 => {
            Some(guess(bytes)).filter(|guess| !guess.is_single_byte()).unwrap_or(encoding).decode(bytes).0
        }
        encoding => match encoding.decode(bytes).0 {
            text if fits(&text) => text,
            _ => guess(bytes).decode(bytes).0,
        },
    }
}

fn fits(text: &str) -> bool {
    let bad = text.matches([char::REPLACEMENT_CHARACTER, char::from(ESCAPE)]).count();
    bad * DAMAGE_RATIO <= text.chars().filter(|c| !c.is_ascii()).count()
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let start = bytes.iter().position(|&byte| !byte.is_ascii() || byte == ESCAPE).unwrap_or(0).saturating_sub(16);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    // Never the last buffer: a character cut in half must not rule its encoding out.
    detector.feed(bytes.get(start..bytes.len().min(start + MAX_SAMPLE_BYTES)).unwrap_or_default(), false);
    detector.guess(None, Utf8Detection::Allow)
}

/// RFC 2152, which encoding_rs leaves out. mail-parser's decoder loses the character that follows an encoded run.
fn utf_7(mut rest: &str) -> String {
    const LENIENT: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, general_purpose::NO_PAD.with_decode_allow_trailing_bits(true));
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('+') {
        let tail = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/'));
        let run = after.strip_suffix(tail).unwrap_or_default();
        text.push_str(before);
        match LENIENT.decode(run) {
            Ok(bytes) if bytes.len() > 1 => text.push_str(&encoding_rs::UTF_16BE.decode_without_bom_handling(&bytes).0),
            _ => text.extend(["+", run]),
        }
        rest = tail.strip_prefix('-').unwrap_or(tail);
    }
    text + rest
}
