//! Checking a fact against the text that it is said to come from.

use crate::domain::text::one_line;
use crate::triage::order_ids;

/// How far before a number a word can still say what it is.
const LEAD_BYTES: usize = 24;
const TELEPHONE: [&str; 9] = ["phone", "tel:", "tel.", "mobile", "call", "fax", "电话", "手机", "電話"];

/// `id` as the text writes it, if it stands there whole, and not as a telephone number, date or amount.
pub fn order_id(id: &str, texts: &[&str]) -> Option<String> {
    let id = id.trim_start_matches(['#', '＃']).to_ascii_lowercase();
    texts.iter().find_map(|text| {
        let lower = text.to_ascii_lowercase();
        lower.match_indices(&id).filter(|_| !id.is_empty()).find_map(|(at, _)| {
            let before = lower.get(lower.ceil_char_boundary(at.saturating_sub(LEAD_BYTES))..at)?;
            let is_joined = before.ends_with(|c: char| c.is_ascii_alphanumeric() || "-_+/".contains(c));
            let is_amount = before.trim_end().ends_with(['$', '€', '£', '¥', '￥']);
            let is_telephone = id.starts_with(char::is_numeric) && TELEPHONE.iter().any(|word| before.contains(word));
            let found = order_ids::leading_id(text.get(at..)?).filter(|found| found.len() == id.len())?;
            (!is_joined && !is_amount && !is_telephone).then(|| found.to_owned())
        })
    })
}

/// Whether one of `texts` holds these words, whatever the case and the line breaks.
pub fn holds(words: &str, texts: &[&str]) -> bool {
    let plain = |text| one_line(text, usize::MAX).to_lowercase();
    let words = plain(words);
    !words.is_empty() && texts.iter().any(|text| plain(text).contains(&words))
}
