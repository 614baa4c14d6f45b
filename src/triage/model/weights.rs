//! The two trained models, both logistic regressions, read in place from their files' bytes.
//!
//! Each file starts with its id, then has one factor, then a row of weights for the bias and for each measure. A row is
//! a little-endian float for each kind.

use super::features::{BUCKETS, Features, MEASURES};
use super::kind::{KINDS, PerKind, Scores};

/// The length of the encoder's vectors.
pub const DIMENSIONS: usize = 384;
/// An id is the start of the file's hash, in hexadecimal digits.
pub const ID_BYTES: usize = 8;
const ROWS_START: usize = ID_BYTES + size_of::<f32>();
const ROWS_END: usize = ROWS_START + size_of::<PerKind>() * (1 + MEASURES);

/// The built-in model. After the rows comes a table with a byte for each bucket and kind.
///
/// A byte `b` is the weight `b × |b| × factor`, which keeps the many small weights precise.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [u8]);

/// The encoder's model. It has a further row for each dimension, and its factor says how far `Words` is believed.
#[derive(Clone, Copy)]
pub struct Head<'a>(pub &'a [u8]);

impl Words<'_> {
    pub const BYTES: usize = ROWS_END + KINDS * BUCKETS;

    pub fn scores(self, features: &Features) -> Scores {
        let mut logits = weigh(self.0, features.measures.iter());
        // The rows lie far apart. Fetched in a loop of their own, they wait for the memory together.
        let mut rows = Vec::with_capacity(features.grams.len());
        features.sparse().for_each(|(bucket, value)| rows.push((self.row(bucket), value)));
        rows.into_iter().for_each(|(row, value)| add(&mut logits, self.decode(row), value));
        Scores(logits)
    }

    pub fn weights(self, bucket: u32) -> PerKind {
        self.decode(self.row(bucket))
    }

    #[inline]
    fn row(self, bucket: u32) -> [u8; KINDS] {
        self.0.get(ROWS_END + KINDS * bucket as usize..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default()
    }

    #[inline]
    fn decode(self, row: [u8; KINDS]) -> PerKind {
        let (unit, mut weights) = (factor(self.0), PerKind::default());
        for (weight, byte) in weights.iter_mut().zip(row) {
            let root = f32::from(byte.cast_signed());
            *weight = root * root.abs() * unit;
        }
        weights
    }
}

impl Head<'_> {
    pub const BYTES: usize = ROWS_END + size_of::<PerKind>() * DIMENSIONS;

    pub fn scores(self, by_words: Scores, features: &Features, vector: &[f32]) -> Scores {
        let mut logits = weigh(self.0, features.measures.iter().chain(vector));
        add(&mut logits, by_words.0, factor(self.0));
        Scores(logits)
    }
}

pub fn id(file: &[u8]) -> &str {
    file.get(..ID_BYTES).and_then(|id| str::from_utf8(id).ok()).unwrap_or_default()
}

fn factor(file: &[u8]) -> f32 {
    file.get(ID_BYTES..).and_then(<[u8]>::first_chunk).copied().map_or(0.0, f32::from_le_bytes)
}

/// The bias, and each value times its row.
fn weigh<'a>(file: &[u8], values: impl Iterator<Item = &'a f32>) -> PerKind {
    let (rows, _) = file.get(ROWS_START..).unwrap_or_default().as_chunks::<4>().0.as_chunks::<KINDS>();
    let mut sum = PerKind::default();
    for (value, row) in std::iter::once(&1.0).chain(values).zip(rows) {
        add(&mut sum, row.map(f32::from_le_bytes), *value);
    }
    sum
}

fn add(sum: &mut PerKind, row: PerKind, times: f32) {
    sum.iter_mut().zip(row).for_each(|(sum, weight)| *sum += times * weight);
}
