//! Making outside text safe to show: cut on character boundaries, and free of control codes.

/// The longest start of `text` that fits in `max_bytes` and ends on a character boundary.
pub fn cut(text: &str, max_bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(max_bytes)).unwrap_or_default()
}

/// The length as chat services count it.
pub fn utf16_units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// At most `max_units` UTF-16 units, with an ellipsis where it was cut.
pub fn cut_utf16(text: &str, max_units: usize) -> String {
    if utf16_units(text) <= max_units {
        return text.into();
    }
    let mut units = 0;
    let fits = |c: &char| {
        units += c.len_utf16();
        units < max_units
    };
    text.chars().take_while(fits).chain((max_units > 0).then_some('…')).collect()
}

/// `text` on one line of at most `max_chars` characters, with an ellipsis where it was cut.
///
/// Control and direction codes become spaces, since they could forge a header or drive a terminal.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || is_control(c)).filter(|word| !word.is_empty());
    let (mut line, mut chars) = (String::with_capacity(text.len().min(max_chars)), 0);
    for word in words {
        let (space, word) =
            (if chars == 0 { "" } else { " " }, cut(word, max_chars.saturating_add(1).saturating_mul(4)));
        line.extend([space, word]);
        chars += space.len() + word.chars().count();
        if chars > max_chars {
            let kept = line.char_indices().nth(max_chars.saturating_sub(1)).map_or(0, |(at, _)| at);
            line.truncate(kept);
            line.extend((max_chars > 0).then_some('…'));
            break;
        }
    }
    line
}

/// `text` with its lines and tabs, and without the codes that could drive a terminal.
pub fn lines(text: &str) -> String {
    text.chars().filter(|&c| matches!(c, '\n' | '\t') || !is_control(c)).collect()
}

fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Those entries of a table between bars that have the same first byte as `text`, in either case. Triage asks many
/// tables about each word, and this passes over most of their entries without splitting them off.
pub fn entries_like<'a>(table: &'a str, text: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (bytes, first) = (table.as_bytes(), text.bytes().next().unwrap_or_default());
    let starts = memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), bytes);
    starts.filter(|at| at.checked_sub(1).is_none_or(|before| bytes.get(before) == Some(&b'|'))).filter_map(move |at| {
        let rest = table.get(at..)?;
        rest.get(..rest.bytes().position(|byte| byte == b'|').unwrap_or(rest.len()))
    })
}

/// "1 message", "2 messages".
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    match n.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        n => format!("{n} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_byte_characters_across_a_limit_are_cut_whole() {
        for limit in 0..=9 {
            assert_eq!(cut("订单号", limit).len(), limit / 3 * 3);
        }
        assert_eq!(one_line("订单号码", 3), "订单…");
        assert_eq!(one_line("订单号", 3), "订单号");
        assert_eq!(one_line("订单号", 0), "");
    }

    #[test]
    fn only_entries_that_begin_alike_are_split_off() {
        let like = |text| entries_like("at|that|As of|à|订单|a", text).collect::<Vec<_>>();
        assert_eq!(like("All"), ["at", "As of", "a"]);
        assert_eq!((like("à 9"), like("订")), (vec!["à"], vec!["订单"]));
        assert!(like("hat").is_empty() && like("").is_empty());
    }

    #[test]
    fn a_line_holds_no_control_codes() {
        assert_eq!(one_line(" a\r\nBcc: x\u{1b}[2J\u{202e}b ", 80), "a Bcc: x [2J b");
    }

    #[test]
    fn an_emoji_counts_twice_and_is_never_split() {
        assert_eq!([0, 2, 3, 5, 6].map(|units| cut_utf16("😀😀😀", units)), ["", "…", "😀…", "😀😀…", "😀😀😀"]);
    }
}
