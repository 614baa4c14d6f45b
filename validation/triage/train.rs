//! From samples to the bytes of the two weight files.

use std::collections::BTreeSet;

use postroom::validation::{BUCKETS, DIMENSIONS, Features, Head, Model, PerLabel, SCORES, Words};

use crate::data::{SCORING, Sample, WRITTEN};
use crate::regression::{self, Example};

const WORDS_PENALTY: f32 = 0.15;
const HEAD_PENALTY: f32 = 0.1;
/// The size of a phrase score beside the words. A larger input is penalised less.
const SCORE_INPUT: f32 = 0.3;
/// Each real source gets an input of its own, which is dropped afterwards. It takes up what is merely typical of
/// that source, so that the words need not.
const SOURCE_INPUT: f32 = 0.8;
const DERIVED_WEIGHT: f32 = 0.3;

pub struct Trained {
    words: Vec<u8>,
    head: Vec<u8>,
}

impl Trained {
    /// On all that may be trained on, less one source. Without `phrases`, the phrase lists get no weight.
    pub fn on(samples: &[Sample], left_out: Option<&str>, phrases: bool) -> Self {
        let allowed = |sample: &&Sample| !SCORING.contains(&&*sample.source) && Some(&*sample.source) != left_out;
        let seen = samples.iter().filter(allowed).filter_map(|sample| Some((sample, sample.features.as_ref()?)));
        let seen: Vec<_> = seen.collect();
        let score_input = if phrases { SCORE_INPUT } else { 0.0 };
        Self { words: words(&seen, score_input), head: head(&seen, score_input) }
    }

    pub fn model(&self) -> Model<'_> {
        Model { words: Words(self.words[..].try_into().unwrap()), head: Head(self.head[..].try_into().unwrap()) }
    }

    /// Multiplies the logits of the words by `alone`, and makes those of the encoder's stage the sum of both
    /// models' by `together`.
    pub fn calibrate(&mut self, alone: f32, together: [f32; 2]) {
        scale(&mut self.words[..Words::BYTES - 4 * BUCKETS], alone);
        scale(&mut self.head, together[1]);
        self.head[..4].copy_from_slice(&(together[0] / alone).to_le_bytes());
    }
}

fn scale(floats: &mut [u8], factor: f32) {
    for float in floats.as_chunks_mut().0 {
        *float = (f32::from_le_bytes(*float) * factor).to_le_bytes();
    }
}

fn words(seen: &[(&Sample, &Features)], score_input: f32) -> Vec<u8> {
    let mut counts = vec![0_u32; BUCKETS];
    let originals: Vec<_> = seen.iter().filter(|(sample, _)| !sample.derived).collect();
    originals.iter().flat_map(|(_, features)| &features.grams).for_each(|gram| counts[gram.bucket as usize] += 1);
    let rarity = |count: &u32| (10.0 * ((originals.len() as f32 / (count + 1) as f32).ln() + 1.0)).round() as u8;
    let rarities: Vec<_> = counts.iter().map(rarity).collect();
    let inputs = |_: &Sample, features: &Features| {
        let values = features.values(|bucket| rarities[bucket as usize]);
        Some(features.grams.iter().map(|gram| gram.bucket).zip(values).collect())
    };
    let (table, rows) = fit(seen, BUCKETS, inputs, score_input, WORDS_PENALTY);

    let table: Vec<_> = table.iter().map(|row| [0, 1, 2].map(|label| row[label] - row[3])).collect();
    let unit = table.as_flattened().iter().fold(0.0, |most, weight| weight.abs().max(most)) / (127.0 * 127.0);
    let byte = |weight: f32| (weight.abs() / unit).sqrt().round().copysign(weight) as i8 as u8;
    let mut bytes = floats([[unit; 4]].iter().chain(&rows));
    bytes.extend(table.iter().zip(rarities).flat_map(|(row, rarity)| row.map(byte).into_iter().chain([rarity])));
    bytes
}

fn head(seen: &[(&Sample, &Features)], score_input: f32) -> Vec<u8> {
    let inputs = |sample: &Sample, _: &Features| Some((0..).zip(sample.vector.clone()?).collect());
    let (dimensions, rows) = fit(seen, DIMENSIONS, inputs, score_input, HEAD_PENALTY);
    floats([[0.0; 4]].iter().chain(&rows).chain(&dimensions))
}

/// Returns the weights of the `count` own inputs, and those of the bias and the phrase scores.
fn fit(
    seen: &[(&Sample, &Features)],
    count: usize,
    own_inputs: impl Fn(&Sample, &Features) -> Option<Vec<(u32, f32)>>,
    score_input: f32,
    penalty: f32,
) -> (Vec<PerLabel>, Vec<PerLabel>) {
    let sources: BTreeSet<_> = seen.iter().map(|(sample, _)| &*sample.source).filter(|name| *name != WRITTEN).collect();
    // Halfway between the labels' shares in the data and equal shares.
    let share = |label| seen.iter().filter(|(sample, _)| sample.label == label).count() as f32 / seen.len() as f32;
    let label_weights = [0, 1, 2, 3].map(|label| (0.25 / share(label)).sqrt());
    let example = |&(sample, features): &(&Sample, &Features)| {
        let mut inputs = own_inputs(sample, features)?;
        let scores = features.scores.iter().map(|score| score * score_input);
        let source = sources.iter().map(|name| if *name == sample.source { SOURCE_INPUT } else { 0.0 });
        inputs.extend((count as u32..).zip([1.0].into_iter().chain(scores).chain(source)));
        let weight = label_weights[sample.label] * if sample.derived { DERIVED_WEIGHT } else { 1.0 };
        Some(Example { inputs, label: sample.label, weight })
    };
    let examples: Vec<_> = seen.iter().filter_map(example).collect();
    let mut weights = regression::fit(&examples, count + 1 + SCORES + sources.len(), penalty);
    weights.truncate(count + 1 + SCORES);
    let mut rows = weights.split_off(count);
    rows[1..].as_flattened_mut().iter_mut().for_each(|weight| *weight *= score_input);
    (weights, rows)
}

fn floats<'a>(rows: impl Iterator<Item = &'a PerLabel>) -> Vec<u8> {
    rows.flatten().flat_map(|weight| weight.to_le_bytes()).collect()
}
