//! What the personal model sees of a mail. It is small enough to keep, and holds the words only as short hashes.
//!
//! Stored examples have this form, so a change to it, or to the features, needs a migration that drops their inputs.

use crate::triage::model::features::{Features, MEASURES};

/// The model has a weight for each slot and label.
pub const SLOTS: usize = WORD_SLOTS + MEASURES + 1;
const WORD_SLOTS: usize = 1 << 14;
/// The size of each measure and of the constant, where the words together have the size 1. A larger input is learned
/// from sooner.
const MEASURE: f32 = 0.35;
const CONSTANT: f32 = 0.1;
pub const OUTLINE_BYTES: usize = 128;

#[derive(Debug, Clone, PartialEq)]
pub struct Inputs {
    /// A hash of each word. Its highest bit is its sign, so that two words in one slot tend to cancel. Pairs and
    /// pieces of words gain nothing with so few examples.
    words: Vec<u16>,
    measures: Vec<i8>,
}

/// A bit for each word. Two mails with much the same words have much the same bits.
pub type Outline = [u8; OUTLINE_BYTES];

impl Inputs {
    pub fn of(features: &Features) -> Self {
        let words = features.grams.iter().filter(|gram| gram.is_word()).map(|gram| gram.bucket as u16).collect();
        Self { words, measures: features.measures.iter().map(|measure| (measure * 127.0).round() as i8).collect() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let measures = self.measures.iter().map(|measure| measure.cast_unsigned());
        measures.chain(self.words.iter().flat_map(|word| word.to_le_bytes())).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (measures, words) = bytes.split_at_checked(MEASURES)?;
        Some(Self {
            words: words.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect(),
            measures: measures.iter().map(|measure| measure.cast_signed()).collect(),
        })
    }

    /// Each slot with its value.
    pub fn values(&self) -> Vec<(usize, f32)> {
        let size = (self.words.len() as f32).sqrt().recip();
        let words = self.words.iter().map(|&it| (usize::from(it) % WORD_SLOTS, size.copysign(it.cast_signed().into())));
        let measures = self.measures.iter().map(|&measure| f32::from(measure) / 127.0 * MEASURE);
        let others = (WORD_SLOTS..).zip(measures.chain([CONSTANT])).filter(|(_, value)| *value != 0.0);
        words.chain(others).collect()
    }

    pub fn outline(&self) -> Outline {
        let mut outline = [0; OUTLINE_BYTES];
        for word in self.words.iter().map(|&word| usize::from(word)) {
            if let Some(byte) = outline.get_mut(word / 8 % OUTLINE_BYTES) {
                *byte |= 1 << (word % 8);
            }
        }
        outline
    }
}

/// The share of their bits that both have, from 0 to 1.
pub fn likeness(one: &Outline, other: &Outline) -> f32 {
    let count = |join: fn(u8, u8) -> u8| one.iter().zip(other).map(|(&a, &b)| join(a, b).count_ones()).sum::<u32>();
    count(|a, b| a & b) as f32 / count(|a, b| a | b).max(1) as f32
}
