//! The two trained models, both logistic regressions, read in place from their files' bytes.

use super::features::{BUCKETS, Features, SCORES};
use crate::verdict::Label;

/// The order of the values in `PerLabel`.
pub const LABELS: [Label; 4] = [Label::Meeting, Label::Complaint, Label::Marketing, Label::Other];
pub type PerLabel = [f32; 4];

/// The length of the encoder's vectors.
pub const DIMENSIONS: usize = 384;
/// The size of a `PerLabel` in a file, where it is four little-endian floats.
const ROW: usize = 16;

/// Rows for the unit of the table, for the bias and for each score; then the table.
///
/// A bucket in the table is a byte for each label but `other`, and its rarity. A byte `b` is the weight
/// `b × |b| × unit`, which keeps the many small weights precise.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [u8; Words::BYTES]);

/// Rows for how far `Words` is believed, for the bias, for each score and for each dimension.
#[derive(Clone, Copy)]
pub struct Head<'a>(pub &'a [u8; Head::BYTES]);

impl Words<'static> {
    const TABLE: usize = ROW * (2 + SCORES);
    pub const BYTES: usize = Self::TABLE + 4 * BUCKETS;
}

impl Words<'_> {
    pub fn logits(self, features: &Features) -> PerLabel {
        let mut logits = weigh(rows(self.0).skip(1), [1.0].iter().chain(&features.scores));
        self.shares(features).for_each(|share| add(&mut logits, share, 1.0));
        logits
    }

    /// What each gram adds to the logits.
    pub fn shares(self, features: &Features) -> impl Iterator<Item = PerLabel> {
        let [unit, ..] = rows(self.0).next().unwrap_or_default();
        let (table, _) = self.0.split_at(Words::TABLE).1.as_chunks::<4>();
        let entry = move |bucket: u32| table.get(bucket as usize).copied().unwrap_or_default();
        let values = features.values(|bucket| entry(bucket)[3]);
        features.grams.iter().zip(values).map(move |(gram, value)| {
            let [meeting, complaint, marketing, _] = entry(gram.bucket);
            [meeting, complaint, marketing, 0].map(|byte| f32::from(byte as i8)).map(|b| b * b.abs() * unit * value)
        })
    }
}

impl Head<'static> {
    pub const BYTES: usize = ROW * (2 + SCORES + DIMENSIONS);
}

impl Head<'_> {
    pub fn logits(self, by_words: PerLabel, features: &Features, vector: &[f32]) -> PerLabel {
        let [belief, ..] = rows(self.0).next().unwrap_or_default();
        let mut logits = weigh(rows(self.0).skip(1), [1.0].iter().chain(&features.scores).chain(vector));
        add(&mut logits, by_words, belief);
        logits
    }
}

fn rows(bytes: &[u8]) -> impl Iterator<Item = PerLabel> {
    bytes.as_chunks::<4>().0.as_chunks::<4>().0.iter().map(|row| row.map(f32::from_le_bytes))
}

fn weigh<'a>(rows: impl Iterator<Item = PerLabel>, values: impl Iterator<Item = &'a f32>) -> PerLabel {
    let mut sum = PerLabel::default();
    values.zip(rows).for_each(|(value, row)| add(&mut sum, row, *value));
    sum
}

pub fn add(sum: &mut PerLabel, row: PerLabel, times: f32) {
    sum.iter_mut().zip(row).for_each(|(sum, weight)| *sum += times * weight);
}

pub fn softmax(logits: PerLabel) -> PerLabel {
    let most = logits.into_iter().fold(f32::MIN, f32::max);
    let odds = logits.map(|logit| (logit - most).exp());
    let sum: f32 = odds.iter().sum();
    odds.map(|odds| odds / sum)
}
