//! Bytes to text exactly as release 0.1.0 decoded them, faults included. Only the fingerprint uses this.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use mail_parser::decoders::charsets::map::charset_decoder;

/// Detection is slow, and sure of itself long before this.
const MAX_SAMPLE_BYTES: usize = 1024;
/// Text with at most one bad character in this many is damaged, not mislabelled.
const DAMAGE_RATIO: usize = 10;

pub fn decode<'a>(bytes: &'a [u8], label: Option<&str>) -> Cow<'a, str> {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding.decode_with_bom_removal(bytes).0;
    }
    let label = label.map(|label| label.trim().as_bytes());
    let declared = label.and_then(Encoding::for_label_no_replacement);
    // These look like ASCII or UTF-8 without being so.
    if let Some(encoding) = declared.filter(|&e| e == ISO_2022_JP && bytes.is_ascii() || is_utf_16(e, bytes)) {
        return encoding.decode_without_bom_handling(bytes).0;
    }
    if let Some(decoder) = label.filter(|label| label.eq_ignore_ascii_case(b"utf-7")).and_then(charset_decoder) {
        return decoder(bytes).into();
    }
    // Legacy text is almost never valid UTF-8 by chance, so validity outranks the label.
    if let Ok(text) = str::from_utf8(bytes) {
        return if text.contains("\x1b$B") { ISO_2022_JP.decode_without_bom_handling(bytes).0 } else { text.into() };
    }
    // ASCII and Latin-1, which both map to windows-1252, are what mailers write when they do not know.
    let trusted = declared.filter(|&e| e != WINDOWS_1252 && e != UTF_16LE && e != UTF_16BE);
    for encoding in trusted.into_iter().chain([UTF_8]) {
        let (text, damaged) = encoding.decode_without_bom_handling(bytes);
        if !damaged || is_mostly_sound(&text) {
            return text;
        }
    }
    if declared == Some(WINDOWS_1252) && !bytes.windows(4).any(|run| run.iter().all(|byte| !byte.is_ascii())) {
        return WINDOWS_1252.decode_without_bom_handling(bytes).0;
    }
    detect(bytes).decode_without_bom_handling(bytes).0
}

fn is_utf_16(encoding: &Encoding, bytes: &[u8]) -> bool {
    (encoding == UTF_16LE || encoding == UTF_16BE) && (bytes.contains(&0) || str::from_utf8(bytes).is_err())
}

fn is_mostly_sound(text: &str) -> bool {
    text.matches(char::REPLACEMENT_CHARACTER).count() * DAMAGE_RATIO <= text.chars().filter(|c| !c.is_ascii()).count()
}

fn detect(bytes: &[u8]) -> &'static Encoding {
    let start = Encoding::ascii_valid_up_to(bytes).saturating_sub(16);
    let end = bytes.len().min(start + MAX_SAMPLE_BYTES);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // Never the last buffer: a character cut in half must not rule its encoding out.
    detector.feed(bytes.get(start..end).unwrap_or_default(), false);
    detector.guess(None, Utf8Detection::Deny)
}
