//! What the models see of a message: its words, and the scores of the phrase lists.
//!
//! Headers are left out, since in training data they give the source away. Any change here needs new weights.

use std::ops::Range;

use crate::text;
use crate::triage::judgement::Reading;
use crate::triage::new_text::NewText;
use crate::triage::phrases::Topic;

/// Words and pairs of words hash into the lower half, and pieces of words into the upper.
pub const BUCKETS: usize = 1 << 19;
const HALF: u32 = BUCKETS as u32 / 2;
const MAX_TEXT_BYTES: usize = 1500;
const MAX_ENCODED_BYTES: usize = 1000;
const PIECE_BYTES: usize = 4;

const TOPICS: [Topic; 11] = [
    Topic::Grievance,
    Topic::Buyer,
    Topic::Customer,
    Topic::Technical,
    Topic::Promotion,
    Topic::Bulk,
    Topic::Notice,
    Topic::Meeting,
    Topic::Time,
    Topic::Praise,
    Topic::Fault,
];
/// Three for each topic, and three more.
pub const SCORES: usize = 3 * TOPICS.len() + 3;

pub struct Features {
    pub text: String,
    /// Ordered by bucket, and one for each.
    pub grams: Vec<Gram>,
    /// From -1 to 1.
    pub scores: Vec<f32>,
}

pub struct Gram {
    pub bucket: u32,
    /// Where it is in the text.
    span: (u16, u16),
}

impl Gram {
    pub fn is_piece(&self) -> bool {
        self.bucket >= HALF
    }

    pub fn span(&self) -> Range<usize> {
        self.span.0.into()..self.span.1.into()
    }
}

impl Features {
    pub fn of(reading: &Reading) -> Self {
        let text = text_of(reading.new);
        Self { grams: grams(&text), text, scores: scores(reading) }
    }

    pub fn for_encoder(&self) -> String {
        text::cut(&self.text, MAX_ENCODED_BYTES).to_owned()
    }

    /// Each gram's value: its rarity, scaled so that the words have length 1, and so have the pieces.
    pub fn values(&self, rarity: impl Fn(u32) -> u8) -> Vec<f32> {
        let mut values: Vec<f32> = self.grams.iter().map(|gram| rarity(gram.bucket).into()).collect();
        let (words, pieces) = values.split_at_mut(self.grams.partition_point(|gram| !gram.is_piece()));
        for half in [words, pieces] {
            let length = half.iter().map(|value| value * value).sum::<f32>().sqrt().max(1.0);
            half.iter_mut().for_each(|value| *value /= length);
        }
        values
    }
}

/// For each topic: whether it is there at all, how strongly, and how strongly in a long text, which gathers
/// phrases by chance. Then the length, and two pairs of topics that mean more together.
fn scores(reading: &Reading) -> Vec<f32> {
    let score = |topic| reading.matches.score(topic) as f32;
    let long = (reading.new.body.len() as f32 / 1000.0).tanh();
    let each = TOPICS.map(score).map(|score| [(score / 3.0).tanh(), (score / 8.0).tanh(), long * (score / 8.0).tanh()]);
    let customer = (score(Topic::Buyer) + score(Topic::Customer)).min(score(Topic::Grievance) + score(Topic::Fault));
    let appointment = score(Topic::Meeting).min(2.0 * score(Topic::Time));
    [each.as_flattened(), &[long, (customer / 4.0).tanh(), (appointment / 4.0).tanh()]].concat()
}

/// The subject and the start of the body, on one line.
fn text_of(new: &NewText) -> String {
    let line = |text| text::cut(text, 2 * MAX_TEXT_BYTES).split_whitespace().collect::<Vec<_>>().join(" ");
    let (subject, body) = (line(&new.subject), line(&new.body));
    let both = if body.starts_with(&subject) { body } else { format!("{subject} {body}") };
    text::cut(both.trim_end(), MAX_TEXT_BYTES).to_owned()
}

fn grams(text: &str) -> Vec<Gram> {
    let mut grams = Vec::with_capacity(text.len() + 1);
    let (mut rest, mut word) = (text, String::new());
    let (mut previous, mut previous_start) = (0, 0);
    while let Some(length) = next_word(&mut rest, &mut word) {
        let end = text.len() - rest.len();
        let (start, end) = ((end - length) as u16, end as u16);
        let alone = hash(0, word.as_bytes());
        grams.push(Gram { bucket: bucket(alone), span: (start, end) });
        grams.push(Gram { bucket: bucket(hash(previous ^ 1, word.as_bytes())), span: (previous_start, end) });
        if word.chars().nth(4).is_some() {
            let piece = |piece| Gram { bucket: HALF + bucket(hash(0, piece)), span: (start, end) };
            grams.extend(word.as_bytes().windows(PIECE_BYTES).map(piece));
        }
        (previous, previous_start) = (alone, start);
    }
    grams.sort_unstable_by_key(|gram| (u64::from(gram.bucket) << 16) | u64::from(gram.span.0));
    grams.dedup_by_key(|gram| gram.bucket);
    grams
}

/// Takes the next word off `rest`, leaves it in `word` as `<word>`, and returns its length in the text.
///
/// All numbers are one word. A Chinese character, an emoji and a telling sign are each a word.
fn next_word(rest: &mut &str, word: &mut String) -> Option<usize> {
    loop {
        let first = rest.chars().next()?;
        let run = |goes_on: fn(char) -> bool| rest.find(|c| !goes_on(c)).unwrap_or(rest.len());
        let length = match first {
            '0'..='9' => run(|c| c.is_ascii_digit()),
            '@' => run(|c| c.is_ascii_alphanumeric() || matches!(c, '@' | '_')),
            c if is_letter(c) => run(|c| is_letter(c) || matches!(c, '\'' | '’')),
            c => c.len_utf8(),
        };
        let (found, after) = rest.split_at_checked(length)?;
        *rest = after;
        word.clear();
        word.push('<');
        match first {
            '0'..='9' => word.push('0'),
            '?' | '？' => word.push('?'),
            '!' | '！' => word.push('!'),
            '%' | '％' => word.push('%'),
            '$' | '£' | '€' | '¥' | '￥' => word.push('$'),
            // Published complaints have their names and numbers crossed out.
            'X' if found.bytes().all(|byte| byte == b'X') => continue,
            c if is_letter(c) => word.extend(found.chars().filter(|&c| is_letter(c)).flat_map(char::to_lowercase)),
            c @ ('\u{2600}'..='\u{27bf}' | '\u{1f000}'..='\u{1faff}') => word.push(c),
            c if c.is_alphabetic() => word.push(c),
            _ => continue,
        }
        word.push('>');
        return Some(length);
    }
}

/// A letter of a script that puts spaces between words.
fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic() || ('\u{c0}'..'\u{2000}').contains(&c) && c.is_alphabetic()
}

/// FNV-1a. The weights depend on it, so it cannot be a library's hash that may change.
fn hash(seed: u64, bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(seed ^ 0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn bucket(hash: u64) -> u32 {
    (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 % HALF
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_sees_1500_bytes_of_subject_and_body() {
        let sees_the_end = |size: usize| {
            let (subject, body) = ("Hello".to_owned(), format!("{}z", "a".repeat(size - "Hello z".len())));
            let new = NewText { subject, body, footer: String::new(), titled_answer: false, unsubscribe_link: false };
            text_of(&new).ends_with('z')
        };
        assert_eq!([1500, 1501].map(sees_the_end), [true, false]);
    }
}
