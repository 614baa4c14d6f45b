//! The text of the compressed RTF in which Outlook sends a body (MS-OXRTFCP).

use super::charset;

const HEADER_BYTES: usize = 16;
const MAX_RTF_BYTES: usize = 4 << 20;
/// Groups that hold no text of the document.
const TABLES: [&str; 7] = ["fonttbl", "colortbl", "stylesheet", "info", "pict", "object", "fldinst"];

pub fn to_text(compressed: &[u8]) -> Option<String> {
    // The library trusts the stated size, both to allocate and to index.
    let size = usize::try_from(u32::from_le_bytes(*compressed.get(4..)?.first_chunk()?)).ok()?;
    let stored = compressed.get(HEADER_BYTES..)?.len();
    if size > MAX_RTF_BYTES || compressed.get(8..12) == Some(b"MELA") && size > stored {
        return None;
    }
    Some(plain(&compressed_rtf::decompress_rtf(compressed).ok()?))
}

/// The charset label of a Windows code page.
pub fn code_page(number: u32) -> String {
    match number {
        932 => "shift_jis".into(),
        936 | 54936 => "gb18030".into(),
        949 => "euc-kr".into(),
        950 => "big5".into(),
        20866 => "koi8-r".into(),
        28591..=28605 => format!("iso-8859-{}", number - 28590),
        50220..=50222 => "iso-2022-jp".into(),
        65001 => "utf-8".into(),
        _ => format!("windows-{number}"),
    }
}

#[derive(Default)]
struct Document {
    text: String,
    charset: Option<String>,
    /// Bytes in that charset, of which several may make one character.
    pending: Vec<u8>,
    depth: usize,
    /// The depth of the group that is being passed over.
    hidden_at: Option<usize>,
    /// How many stand-in bytes follow each Unicode character, and how many of them are still to come.
    stand_ins: i32,
    to_skip: i32,
}

fn plain(rtf: &str) -> String {
    let mut document = Document { stand_ins: 1, ..Document::default() };
    let mut chars = rtf.chars();
    while let Some(c) = chars.next() {
        match c {
            '{' => document.depth += 1,
            '}' => {
                document.hidden_at.take_if(|depth| *depth == document.depth);
                document.depth = document.depth.saturating_sub(1);
            }
            '\\' => chars = document.control(chars.as_str()).chars(),
            '\r' | '\n' => {}
            _ => document.byte(u8::try_from(c).unwrap_or(b'?')),
        }
    }
    document.push("");
    document.text
}

impl Document {
    /// Acts on what follows a backslash, and returns the rest.
    fn control<'a>(&mut self, text: &'a str) -> &'a str {
        let (word, rest) = prefix(text, |c| c.is_ascii_alphabetic());
        if word.is_empty() {
            let (symbol, rest) = text.split_at_checked(1).unwrap_or(("", text));
            match (symbol, rest.split_at_checked(2)) {
                ("'", Some((digits, rest))) => {
                    self.byte(u8::from_str_radix(digits, 16).unwrap_or(b'?'));
                    return rest;
                }
                ("*", _) => self.hide(),
                ("~", _) => self.push(" "),
                ("\\" | "{" | "}", _) => self.push(symbol),
                _ => {}
            }
            return rest;
        }
        let (number, rest) = prefix(rest, |c| c.is_ascii_digit() || c == '-');
        let number: i32 = number.parse().unwrap_or_default();
        match word {
            "par" | "line" | "row" => self.push("\n"),
            "tab" | "cell" | "emdash" | "endash" => self.push(" "),
            "lquote" | "rquote" => self.push("'"),
            "ansicpg" => self.charset = Some(code_page(number.unsigned_abs())),
            "uc" => self.stand_ins = number,
            "u" => {
                self.push(&String::from_iter(char::from_u32(number.rem_euclid(0x1_0000).unsigned_abs())));
                self.to_skip = self.stand_ins;
            }
            _ if TABLES.contains(&word) => self.hide(),
            _ => {}
        }
        rest.strip_prefix(' ').unwrap_or(rest)
    }

    fn hide(&mut self) {
        self.hidden_at.get_or_insert(self.depth);
    }

    fn byte(&mut self, byte: u8) {
        if self.to_skip > 0 {
            self.to_skip -= 1;
        } else if self.hidden_at.is_none() {
            self.pending.push(byte);
        }
    }

    fn push(&mut self, text: &str) {
        self.text.push_str(&charset::decode(&std::mem::take(&mut self.pending), self.charset.as_deref()));
        if self.hidden_at.is_none() {
            self.text.push_str(text);
        }
    }
}

fn prefix(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}
