//! What counts as a word, and its plain spelling. The phrase lists and the models agree on both.

/// A letter of a script that puts spaces between words.
pub fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic() || ('\u{c0}'..'\u{2000}').contains(&c) && c.is_alphabetic()
}

/// Appends the word at the start of `text` in its plain spelling, and returns its length in `text`.
///
/// "Don't" is one word. "L'ordine" is two, since French and Italian elide only before a vowel or an h.
pub fn push_word(plain: &mut String, text: &str) -> usize {
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        let joins = |&(_, next): &(usize, char)| is_letter(next) && !"aeiouhy".contains(fold(next));
        if c.is_ascii_alphabetic() {
            plain.push(c.to_ascii_lowercase());
        } else if c == 'ß' {
            plain.push_str("ss");
        } else if is_letter(c) {
            plain.push(fold(c));
        } else if !(matches!(c, '\'' | '’') && chars.peek().is_some_and(joins)) {
            return at;
        }
    }
    text.len()
}

/// In lower case and without its accent, which people often leave out.
fn fold(c: char) -> char {
    match c.to_lowercase().next().unwrap_or(c) {
        'à'..='å' => 'a',
        'ç' => 'c',
        'è'..='ë' => 'e',
        'ì'..='ï' => 'i',
        'ñ' => 'n',
        'ò'..='ö' => 'o',
        'ù'..='ü' => 'u',
        'ý' | 'ÿ' => 'y',
        c => c,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_accents_are_dropped_and_an_elision_ends_a_word() {
        for (text, expected) in [
            ("DÉÇU!", "decu"),
            ("Größe 42", "grosse"),
            ("don’t", "dont"),
            ("l'ordine", "l"),
            ("customers' money", "customers"),
        ] {
            let mut plain = String::new();
            assert!(text.is_char_boundary(push_word(&mut plain, text)));
            assert_eq!(plain, expected);
        }
    }
}
