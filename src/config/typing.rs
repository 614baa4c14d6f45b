//! Reading TOML as people type and paste it, where only one meaning is possible.

use std::borrow::Cow;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Spaces round these are never meant. Round a pattern or a command's argument they may be.
const NAMING_KEYS: [&str; 9] = ["name", "account", "_id", "folder", "url", "channel", "login", "tenant", "model"];

/// `text` without what a web page or a chat adds to it. Every byte keeps its place.
pub fn tidy(text: &str) -> String {
    let mut tidied = String::with_capacity(text.len());
    let mut in_long_string = false;
    for (line, end) in lines(text) {
        let fence = !in_long_string && line.trim_start().starts_with("```");
        let quoted = line.find(['"', '\'']).zip(line.rfind(['"', '\''])).map_or(0..0, |(first, last)| first..last);
        for (at, c) in line.char_indices() {
            let odd_space = !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'));
            if fence || odd_space && !in_long_string && !quoted.contains(&at) {
                tidied.extend(std::iter::repeat_n(' ', c.len_utf8()));
            } else {
                tidied.push(c);
            }
        }
        in_long_string ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
        tidied.push_str(if end == "\r" { "\n" } else { end });
    }
    tidied
}

/// Each line, and whichever line end it has.
fn lines(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
        let end = ["\r\n", "\r", "\n"].into_iter().find(|end| rest.starts_with(end)).unwrap_or_default();
        let more = !text.is_empty();
        text = rest.strip_prefix(end)?;
        more.then_some((line, end))
    })
}

/// The likely cause of a syntax error on `line`.
pub fn cause(line: &str) -> Option<&'static str> {
    let value = line.split_once('=').map(|(_, value)| value.trim());
    if line.contains(['“', '”', '„', '‘', '’']) {
        Some("the line has curly quotes; type straight ones (\")")
    } else if line.contains(|c| ('\u{ff01}'..='\u{ff5e}').contains(&c)) {
        Some("the line has full-width punctuation; type it again in ASCII")
    } else if value.is_some_and(|value| value.starts_with('"') && value.contains('\\')) {
        Some("a backslash needs single quotes, as in 'a\\b'")
    } else if value.is_some_and(|value| value.starts_with(|c: char| !"\"'[{".contains(c)) && !is_bare(value)) {
        Some("put the value in quotes")
    } else if value.is_none() && line.contains(':') {
        Some("write `key = \"value\"`, with `=` for `:`")
    } else {
        None
    }
}

fn is_bare(value: &str) -> bool {
    DeValue::parse(value).is_ok()
}

/// A key as the documentation spells it.
pub fn plain_key(key: &str) -> String {
    key.trim().to_lowercase().replace(['-', ' '], "_")
}

pub fn trim_names(table: &mut DeTable<'_>) {
    for (key, value) in table.iter_mut() {
        match value.get_mut() {
            DeValue::String(text) if NAMING_KEYS.iter().any(|end| plain_key(key.get_ref()).ends_with(end)) => {
                *text = text.trim().to_owned().into();
            }
            DeValue::Table(inner) => trim_names(inner),
            _ => {}
        }
    }
}

/// Rewrites the key or value at `span` as what serde's `complaint` asked for. Returns whether it changed anything.
///
/// Only serde knows the type that a key has, and it tells only by refusing.
pub fn mend(table: &mut DeTable<'_>, span: &Range<usize>, complaint: &str) -> bool {
    if complaint.starts_with("unknown field")
        && let Some(key) = table.keys().find(|key| key.span() == *span).cloned()
    {
        let plain = plain_key(key.get_ref());
        let moved = if table.contains_key(plain.as_str()) { None } else { table.remove(&key) };
        return moved.map(|value| table.insert(Spanned::new(key.span(), plain.into()), value)).is_some();
    }
    table.iter_mut().any(|(_, value)| mend_value(value, span, complaint))
}

fn mend_value(value: &mut Spanned<DeValue<'_>>, span: &Range<usize>, complaint: &str) -> bool {
    let here = value.span() == *span;
    let expected = complaint.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
    let wants_number = matches!(expected, "u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64" | "f32" | "f64");
    let mended = match value.get_mut() {
        DeValue::Table(table) => return mend(table, span, complaint),
        DeValue::Array(values) => return values.iter_mut().any(|value| mend_value(value, span, complaint)),
        _ if !here => None,
        DeValue::String(text) if complaint.starts_with("unknown variant") => {
            Some(plain_key(text)).filter(|plain| plain != text).map(|plain| DeValue::String(plain.into()))
        }
        DeValue::String(text) if expected == "a boolean" => match plain_key(text).as_str() {
            "true" | "yes" | "on" => Some(DeValue::Boolean(true)),
            "false" | "no" | "off" => Some(DeValue::Boolean(false)),
            _ => None,
        },
        DeValue::String(Cow::Borrowed(text)) if wants_number => {
            DeValue::parse(text.trim()).ok().map(Spanned::into_inner).filter(|it| it.is_integer() || it.is_float())
        }
        // A QQ login is a number.
        DeValue::Integer(number) if expected == "a string" => Some(DeValue::String(number.to_string().into())),
        _ => None,
    };
    mended.map(|mended| *value.get_mut() = mended).is_some()
}
