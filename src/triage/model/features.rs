//! What the models see of a message: its words, the scores of the phrase lists, and how it was sent.
//!
//! Any change here needs new weights, and a migration for the personal models' stored inputs.

use std::ops::Range;

use crate::domain::text;
use crate::triage::judgement::Reading;
use crate::triage::letters::{is_letter, push_word};
use crate::triage::new_text::NewText;
use crate::triage::phrases::Topic;

/// Words, runs of words and pieces of words each hash into a block of their own.
pub const BUCKETS: usize = 3 * BLOCK as usize;
const BLOCK: u32 = 1 << 16;
const MAX_TEXT_BYTES: usize = 1500;
const MAX_ENCODED_BYTES: usize = 1000;
const PIECE_BYTES: usize = 4;

const TOPICS: [Topic; 21] = [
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
    Topic::Pitch,
    Topic::Obligation,
    Topic::Absence,
    Topic::Dispute,
    Topic::Form,
    Topic::Duty,
    Topic::Private,
    Topic::Supplier,
    Topic::Routine,
    Topic::Settled,
];
/// Four for each topic, eight for signs that count only together, and eleven for the message's structure.
pub const MEASURES: usize = 4 * TOPICS.len() + 8 + 11;

pub struct Features {
    pub text: String,
    /// Ordered by bucket, and one for each.
    pub grams: Vec<Gram>,
    /// From -1 to 1.
    pub measures: Vec<f32>,
}

pub struct Gram {
    pub bucket: u32,
    /// Where it is in the text.
    span: (u16, u16),
}

#[derive(Clone, Copy)]
enum Block {
    Words,
    /// Two words, and in Chinese and Japanese also three characters.
    Runs,
    Pieces,
}

impl Gram {
    fn new(block: Block, hash: u64, span: (u16, u16)) -> Self {
        let spread = (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        Self { bucket: block as u32 * BLOCK + spread % BLOCK, span }
    }

    pub fn is_word(&self) -> bool {
        self.bucket / BLOCK == Block::Words as u32
    }

    pub fn is_piece(&self) -> bool {
        self.bucket / BLOCK == Block::Pieces as u32
    }

    pub fn span(&self) -> Range<usize> {
        self.span.0.into()..self.span.1.into()
    }
}

impl Features {
    pub fn of(reading: &Reading) -> Self {
        let text = text_of(reading.new);
        Self { grams: grams(&text), text, measures: measures(reading) }
    }

    pub fn for_encoder(&self) -> String {
        text::cut(&self.text, MAX_ENCODED_BYTES).to_owned()
    }

    /// Each gram's bucket and value, in the order of the buckets. The values of each block have the length 1.
    pub fn sparse(&self) -> impl Iterator<Item = (u32, f32)> {
        self.grams.chunk_by(|a, b| a.bucket / BLOCK == b.bucket / BLOCK).flat_map(|block| {
            let value = (block.len() as f32).sqrt().recip();
            block.iter().map(move |gram| (gram.bucket, value))
        })
    }
}

fn measures(&Reading { new, matches, signals, has_order_id, by_colleague, .. }: &Reading) -> Vec<f32> {
    let score = |topic| matches.score(topic) as f32;
    let length = new.body.len() as f32;
    let (long, short) = ((length / 1000.0).tanh(), (-length / 100.0).exp());
    // Whether a topic is there at all, how strongly, how strongly in a long text, which gathers phrases by chance, and
    // whether it is in the subject.
    let topics = TOPICS.map(|topic| {
        let (all, subject) = (score(topic), matches.subject_score(topic) as f32);
        [(all / 3.0).tanh(), (all / 8.0).tanh(), long * (all / 8.0).tanh(), (subject / 3.0).tanh()]
    });
    let asks = [&new.subject, &new.body].iter().any(|text| text.contains(['?', '？']));
    let trouble = (score(Topic::Grievance) + score(Topic::Fault)).max(0.0);
    let customer = score(Topic::Buyer) + score(Topic::Customer);
    let when = |holds: bool, score: f32| if holds { score } else { 0.0 };
    // A regression only adds its inputs up, so it cannot find these by itself.
    let pairs = [
        trouble.min(customer),
        trouble.min(score(Topic::Private)),
        when(signals.discussion, trouble),
        when(customer <= 1.0, long * trouble),
        when(trouble <= 0.0, 4.0 * short),
        score(Topic::Meeting).min(2.0 * score(Topic::Time)),
        score(Topic::Meeting).min(score(Topic::Pitch)),
        when(!asks, score(Topic::Settled)),
    ];
    let structure = [
        signals.mailing,
        signals.small_print && !signals.discussion,
        signals.discussion,
        signals.by_program,
        signals.relayed.is_some(),
        signals.reply.is_some() || new.titled_answer,
        by_colleague,
        has_order_id,
        asks,
    ];
    [topics.as_flattened(), &pairs.map(|pair| (pair / 4.0).tanh()), &[long, short], &structure.map(f32::from)].concat()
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
    // The hash and the start of the previous word, and of the pair that ends with it.
    let (mut previous, mut previous_pair) = ((0, 0), (0, 0));
    let mut unspaced = 0;
    while let Some(length) = next_word(&mut rest, &mut word) {
        let end = text.len() - rest.len();
        let (start, end) = ((end - length) as u16, end as u16);
        let (alone, pair) = (hash(0, word.as_bytes()), hash(previous.0 ^ 1, word.as_bytes()));
        grams.push(Gram::new(Block::Words, alone, (start, end)));
        grams.push(Gram::new(Block::Runs, pair, (previous.1, end)));
        unspaced = if word.contains(|c| c >= '\u{3000}') { unspaced + 1 } else { 0 };
        if unspaced >= 3 {
            grams.push(Gram::new(Block::Runs, hash(previous_pair.0, word.as_bytes()), (previous_pair.1, end)));
        }
        if word.chars().nth(4).is_some() {
            let piece = |piece| Gram::new(Block::Pieces, hash(0, piece), (start, end));
            grams.extend(word.as_bytes().windows(PIECE_BYTES).map(piece));
        }
        (previous, previous_pair) = ((alone, start), (pair, previous.1));
    }
    // One number sorts much faster than a tuple.
    grams.sort_unstable_by_key(|gram| {
        u64::from(gram.bucket) << 32 | u64::from(gram.span.0) << 16 | u64::from(gram.span.1)
    });
    grams.dedup_by_key(|gram| gram.bucket);
    grams
}

/// Takes the next word off `rest`, leaves it in `word` as `<word>`, and returns its length in the text.
///
/// All numbers are one word. A Chinese or Japanese character, an emoji and a telling sign are each a word.
fn next_word(rest: &mut &str, word: &mut String) -> Option<usize> {
    loop {
        let first = rest.chars().next()?;
        let run = |goes_on: fn(char) -> bool| rest.find(|c| !goes_on(c)).unwrap_or(rest.len());
        word.clear();
        word.push('<');
        let length = match first {
            '0'..='9' => run(|c| c.is_ascii_digit()),
            '@' => run(|c| c.is_ascii_alphanumeric() || matches!(c, '@' | '_')),
            c if is_letter(c) => push_word(word, rest),
            c => c.len_utf8(),
        };
        let (found, after) = rest.split_at_checked(length)?;
        *rest = after;
        match first {
            '0'..='9' => word.push('0'),
            '?' | '？' => word.push('?'),
            '!' | '！' => word.push('!'),
            '%' | '％' => word.push('%'),
            '$' | '£' | '€' | '¥' | '￥' => word.push('$'),
            // Published complaints have their names and numbers crossed out.
            'X' if found.bytes().all(|byte| byte == b'X') => continue,
            c if is_letter(c) => {}
            c @ ('\u{2600}'..='\u{27bf}' | '\u{1f000}'..='\u{1faff}') => word.push(c),
            c if c.is_alphabetic() => word.push(c),
            _ => continue,
        }
        word.push('>');
        return Some(length);
    }
}

/// FNV-1a. The weights depend on it, so it cannot be a library's hash that may change.
fn hash(seed: u64, bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(seed ^ 0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_sees_1500_bytes_of_subject_and_body() {
        let sees_the_end = |size: usize| {
            let (subject, body) = ("Hello".to_owned(), format!("{}z", "a".repeat(size - "Hello z".len())));
            text_of(&NewText { subject, body, ..NewText::default() }).ends_with('z')
        };
        assert_eq!([1500, 1501].map(sees_the_end), [true, false]);
    }
}
