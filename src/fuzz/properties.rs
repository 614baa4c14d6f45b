//! What holds for any text: cutting it, and keeping secrets out of it.

use proptest::prelude::*;

use super::seeded;
use crate::domain::failure::Failure;
use crate::domain::scrub::{register, scrub};
use crate::domain::text::{cut, one_line};

const TEXT: &str = "([ab \r\n\t\u{1b}\u{0}\u{85}\u{2028}\u{202e}\u{2067}é茶😀]|\\PC){0,40}";

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_cut_is_the_longest_start_that_fits(text in TEXT, limit in 0..130_usize) {
        let start = cut(&text, limit);
        let next = text.strip_prefix(start).unwrap().chars().next();
        prop_assert!(start.len() <= limit && next.is_none_or(|next| start.len() + next.len_utf8() > limit));
    }

    #[test]
    fn a_line_fits_is_safe_and_says_when_it_was_cut(text in TEXT, limit in 1..50_usize) {
        let (line, whole) = (one_line(&text, limit), one_line(&text, usize::MAX));
        let is_unsafe = |c: char| c.is_control() || (c.is_whitespace() && c != ' ') || "\u{202e}\u{2067}".contains(c);
        let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
        prop_assert!(line.chars().count() <= limit && !line.contains(is_unsafe));
        prop_assert_eq!(letters(&whole), letters(&text));
        if whole.chars().count() <= limit {
            prop_assert_eq!(line, whole);
        } else {
            prop_assert!(line.strip_suffix('…').is_some_and(|start| whole.starts_with(start)));
        }
    }

}

proptest! {
    #![proptest_config(seeded(24))]

    /// The secrets come from an alphabet that no other test uses, since all tests share the list.
    #[test]
    fn no_piece_of_a_secret_is_left_even_where_two_overlap_or_the_text_is_cut(
        secret in "[ᚠᚢᚦᚨ]{6,12}",
        overlap in 1..4_usize,
        tail in "[ᚱᚲᚷ]{4,8}",
        padding in 560..610_usize,
    ) {
        let other = secret.chars().skip(secret.chars().count() - overlap).collect::<String>() + &tail;
        register(&secret);
        register(&other);
        let text = format!("{} {secret}{tail} and {other}{secret}.", "a".repeat(padding));
        let scrubbed = scrub(&text);
        prop_assert!(scrubbed.is_ascii() && scrubbed.contains(" and "), "{}", scrubbed);
        prop_assert!(Failure::transient(&text).text.trim_end_matches('…').is_ascii());
    }
}
