//! A header block, whose fields are parsed only when asked for.

use std::borrow::Cow;

use chrono::{DateTime, FixedOffset};
use mail_parser::parsers::MessageStream;
use mail_parser::{ContentType, HeaderValue};

use super::charset;
use crate::domain::message::Contact;
use crate::domain::text;

/// Further fields are passed over.
const MAX_FIELDS: usize = 2000;
const MAX_VALUE_BYTES: usize = 16 * 1024;
/// Lower, because every part has these fields.
const MAX_MIME_VALUE_BYTES: usize = 2048;
const MAX_NAME_CHARS: usize = 200;
/// RFC 5321 §4.5.3.1.3.
const MAX_ADDRESS_BYTES: usize = 254;
/// RFC 5322 §2.1.1: an id cannot be folded, so it fits on a line.
const MAX_ID_BYTES: usize = 980;

pub struct Headers<'a> {
    pub block: &'a [u8],
    fields: Vec<(&'a [u8], &'a [u8])>,
    /// The likeliest charset of raw 8-bit values: that of the body.
    pub charset: Option<String>,
    /// Turns bytes into text, given their charset. The fingerprint puts its own decoder here.
    pub decode: for<'b> fn(&'b [u8], Option<&str>) -> Cow<'b, str>,
}

impl<'a> Headers<'a> {
    /// The headers and the body of a mail or of one part.
    pub fn split(raw: &'a [u8]) -> (Self, &'a [u8]) {
        let mut fields = Vec::new();
        let (mut block_end, mut body_start) = (0, 0);
        let mut rest = raw;
        while !rest.is_empty() {
            let (line, after) = rest.split_at(line_length(rest));
            if matches!(line, b"\n" | b"\r\n") {
                body_start += line.len();
                break;
            }
            let mut length = line.len();
            if let Some(name) = field_name(line) {
                while let Some(folded @ [b' ' | b'\t', ..]) = rest.get(length..) {
                    length += line_length(folded);
                }
                if fields.len() < MAX_FIELDS {
                    fields.push((name.trim_ascii_end(), rest.get(name.len() + 1..length).unwrap_or_default()));
                }
            } else if field_name(after.split_at(line_length(after)).0).is_none() {
                // One stray line among fields is a bad fold; otherwise the blank line is missing.
                break;
            }
            block_end += length;
            body_start = block_end;
            rest = rest.get(length..).unwrap_or_default();
        }
        let block = raw.get(..block_end).unwrap_or_default();
        (Self { block, fields, charset: None, decode: charset::decode }, raw.get(body_start..).unwrap_or_default())
    }

    /// The first value of a field, as it was sent.
    pub fn raw(&self, name: &str) -> Option<&'a [u8]> {
        let (_, value) = self.fields.iter().find(|(field, _)| field.eq_ignore_ascii_case(name.as_bytes()))?;
        Some(value.get(..MAX_VALUE_BYTES).unwrap_or(value).trim_ascii())
    }

    pub fn has(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    /// The value's first word in lower case, without parameters or comments.
    pub fn keyword(&self, name: &str) -> Option<String> {
        let word = self.raw(name)?.split(|&byte| byte.is_ascii_whitespace() || b";(,".contains(&byte)).next()?;
        Some(String::from_utf8_lossy(word).trim_matches('"').to_ascii_lowercase())
    }

    /// Unstructured text. Adjacent encoded words are joined as bytes, since mailers split characters between them.
    pub fn text(&self, name: &str) -> String {
        let value = self.line(name).unwrap_or_default();
        let mut text = String::new();
        let (mut pending, mut pending_label) = (Vec::new(), "");
        let mut rest = value.as_str();
        while let Some((before, after)) = rest.split_once("=?") {
            let word = encoded_word(after);
            let adjacent = word.is_some() && !pending.is_empty() && before.trim().is_empty();
            // Each ISO-2022 word ends in an escape sequence, and two in a row are an error.
            if !adjacent || pending.contains(&0x1b) || word.as_ref().is_some_and(|word| word.0 != pending_label) {
                text.push_str(&(self.decode)(&std::mem::take(&mut pending), Some(pending_label)));
            }
            if !adjacent {
                text.push_str(before);
            }
            if let Some((label, bytes, tail)) = word {
                pending.extend(bytes);
                (pending_label, rest) = (label, tail);
            } else {
                text.push_str("=?");
                rest = after;
            }
        }
        text + &*(self.decode)(&pending, Some(pending_label)) + rest
    }

    pub fn people(&self, name: &str) -> Vec<Contact> {
        let Some(line) = self.line(name) else { return Vec::new() };
        let HeaderValue::Address(list) = MessageStream::new(line.as_bytes()).parse_address() else { return Vec::new() };
        let person = |entry: &mail_parser::Addr| {
            let address =
                entry.address().map(str::trim).filter(|a| a.contains('@') && is_token(a, MAX_ADDRESS_BYTES))?;
            let name = entry.name().map(|name| text::one_line(name, MAX_NAME_CHARS)).filter(|name| !name.is_empty());
            Some(Contact { name, address: address.to_owned() })
        };
        list.iter().filter_map(person).collect()
    }

    /// Message ids, without their angle brackets.
    pub fn ids(&self, name: &str) -> Vec<String> {
        let Some(line) = self.line(name) else { return Vec::new() };
        let value = MessageStream::new(line.as_bytes()).parse_id();
        let ids = value.as_text_list().unwrap_or_default().iter().map(|id| id.trim());
        ids.filter(|id| is_token(id, MAX_ID_BYTES)).map(str::to_owned).collect()
    }

    pub fn date(&self) -> Option<DateTime<FixedOffset>> {
        let line = self.line("Date")?;
        DateTime::parse_from_rfc2822(line.trim()).ok().or_else(|| {
            let value = MessageStream::new(line.as_bytes()).parse_date();
            DateTime::parse_from_rfc3339(&value.as_datetime()?.to_rfc3339()).ok()
        })
    }

    /// A field with parameters, such as Content-Type or Content-Disposition.
    pub fn parameters(&self, name: &str) -> Option<ContentType<'static>> {
        let raw = self.raw(name)?;
        let line = [raw.get(..MAX_MIME_VALUE_BYTES).unwrap_or(raw), b"\n"].concat();
        MessageStream::new(&line).parse_content_type().into_owned().into_content_type()
    }

    /// The value as UTF-8, unfolded, and ended as mail-parser's field parsers expect.
    fn line(&self, name: &str) -> Option<String> {
        Some((self.decode)(self.raw(name)?, self.charset.as_deref()).replace(['\r', '\n'], "") + "\n")
    }
}

/// The length of the first line, with its line end.
pub fn line_length(bytes: &[u8]) -> usize {
    memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1)
}

fn field_name(line: &[u8]) -> Option<&[u8]> {
    let name = line.get(..memchr::memchr(b':', line)?)?;
    let word = name.trim_ascii_end();
    (!word.is_empty() && word.iter().all(u8::is_ascii_graphic)).then_some(name)
}

/// Whether `text` is safe to copy between angle brackets in a reply's header.
fn is_token(text: &str, max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&text.len())
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '<' || c == '>')
}

/// The charset and bytes of the RFC 2047 word that follows `=?`, and the text after it.
fn encoded_word(text: &str) -> Option<(&str, Vec<u8>, &str)> {
    let (label, rest) = text.split_once('?')?;
    let (encoding, rest) = rest.split_once('?')?;
    let (data, tail) = rest.split_once('?')?;
    let tail = tail.strip_prefix('=')?;
    let mut stream = MessageStream::new(rest.as_bytes().get(..data.len() + 2)?);
    let bytes = match encoding {
        "B" | "b" => stream.decode_base64_word(),
        "Q" | "q" => stream.decode_quoted_printable_word(),
        _ => None,
    }?;
    Some((label.split('*').next()?, bytes, tail))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn people(value: &str) -> Vec<Contact> {
        let raw = format!("From: {value}\n\n");
        Headers::split(raw.as_bytes()).0.people("From")
    }

    #[test]
    fn an_address_or_an_id_that_is_too_long_is_passed_over() {
        let address = |size: usize| format!("<{}@example.org>", "a".repeat(size - "@example.org".len()));
        assert_eq!([254, 255].map(|size| people(&address(size)).len()), [1, 0]);
        let ids = |size: usize| {
            let raw = format!("Message-ID: {}\n\n", address(size));
            Headers::split(raw.as_bytes()).0.ids("Message-ID")
        };
        assert_eq!([ids(980).len(), ids(981).len()], [1, 0]);
    }

    #[test]
    fn a_name_that_is_too_long_is_cut() {
        let name = |length: usize| people(&format!("{} <lee@example.org>", "a".repeat(length))).remove(0).name;
        assert_eq!(name(200), Some("a".repeat(200)));
        assert_eq!(name(201), Some(format!("{}…", "a".repeat(199))));
    }
}
