//! Transfer encodings (RFC 2045 §6), undone as far as a damaged body allows.

use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;

use super::headers::line_length;

/// Lists append a plain footer to an encoded body, and its words would decode to noise, so they are left out.
pub fn base64(body: &[u8]) -> Option<Vec<u8>> {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let body = body.trim_ascii_start();
    let (mut end, mut may_be_over) = (0, false);
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        let digits = line.trim_ascii();
        if !digits.iter().all(is_digit) {
            // The words may start on the line that ends the data.
            let word = line.split(|byte| !is_digit(byte)).next().unwrap_or_default();
            end += if word.ends_with(b"=") && !may_be_over { word.len() } else { 0 };
            break;
        } else if may_be_over && digits.len() % 4 != 0 {
            break;
        }
        may_be_over = digits.is_empty() || digits.ends_with(b"=");
        end += line.len();
    }
    base64_decode(body.get(..end).filter(|data| !data.is_empty()).unwrap_or(body))
}

/// The fingerprint hashes this result, so it needs a copy of this function before this one may change.
pub fn quoted_printable(body: &[u8]) -> Vec<u8> {
    quoted_printable_decode(body).unwrap_or_else(|| lenient_quoted_printable(body))
}

/// RFC 2045 §6.7: an equals sign that starts no escape stands for itself.
fn lenient_quoted_printable(body: &[u8]) -> Vec<u8> {
    let mut pieces = body.split(|&byte| byte == b'=');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let mut byte = [0];
        let (line, after) = piece.split_at(line_length(piece));
        match piece.split_at_checked(2) {
            Some((digits, rest)) if hex::decode_to_slice(digits, &mut byte).is_ok() => {
                bytes.extend(byte.iter().chain(rest))
            }
            _ if line.ends_with(b"\n") && line.trim_ascii().is_empty() => bytes.extend(after),
            _ => bytes.extend(b"=".iter().chain(piece)),
        }
    }
    bytes
}
