//! Reading TOML as people type and paste it, where only one meaning is possible.

use toml::de::DeValue;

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
