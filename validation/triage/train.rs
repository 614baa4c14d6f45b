//! From samples to the bytes of the two weight files.

use anyhow::Result;
use postroom::validation::{
    BUCKETS, DIMENSIONS, Features, Head, ID_BYTES, KINDS, MEASURES, Model, PerKind, Scores, Words,
};
use sha2::{Digest, Sha256};

use crate::data::{Sample, TRAINING};
use crate::excerpts;
use crate::regression::{self, Example, Prediction, Settings, add};

const WORDS: Settings = Settings { epochs: 12, first_step: 1.0, penalty: 0.1 };
const HEAD: Settings = Settings { epochs: 20, first_step: 0.5, penalty: 0.1 };
/// The size of a measure beside the words, and beside the encoder's vector. A larger input is penalised less.
const WORDS_MEASURE: f32 = 0.3;
const HEAD_MEASURE: f32 = 0.2;
/// Each real source gets an input of its own, which is dropped afterwards. It takes up what is merely typical of
/// that source, so that the words need not.
const SOURCE_INPUT: f32 = 0.8;
/// An excerpt counts for less than a whole message, since its label is less sure.
const EXCERPT_WEIGHT: f32 = 0.3;

/// A model for each fold, which has seen nothing of that fold, and last one that has seen them all.
pub struct Models(Vec<Files>);

struct Files {
    words: Vec<u8>,
    head: Vec<u8>,
}

/// A regression's weights: those of the bias and the measures, and those of its own inputs.
struct Fitted {
    rows: Vec<PerKind>,
    own: Vec<PerKind>,
}

impl Models {
    pub fn train(samples: &[Sample]) -> Result<Self> {
        let seen: Vec<_> = samples.iter().filter(|sample| sample.fold.is_some()).collect();
        let excerpts = excerpts::of(&seen)?;
        let whole = weighted(&seen, 1.0);
        let all = [whole.clone(), weighted(&excerpts.iter().collect::<Vec<_>>(), EXCERPT_WEIGHT)].concat();
        let rarities = Rarities::of(&seen);
        let words = fit(&all, BUCKETS, WORDS_MEASURE, &WORDS, |_, features| Some(rarities.inputs(features)));
        let words: Vec<_> = words.into_iter().map(|words| rarities.for_plain_grams(words)).collect();
        let spread = Spread::of(&seen);
        let heads =
            fit(&whole, DIMENSIONS, HEAD_MEASURE, &HEAD, |sample, _| Some(spread.inputs(sample.vector.as_ref()?)));
        let heads: Vec<_> = heads.into_iter().map(|head| spread.for_plain_vectors(head)).collect();
        let calibrated = |alone, together| {
            Self(words.iter().zip(&heads).map(|(words, head)| Files::new(words, head, alone, together)).collect())
        };
        // A model is too sure of itself on what it knows, so its confidence is fitted on what it has not seen.
        let raw = calibrated(1.0, [0.0, 1.0]);
        let [alone, _] = regression::calibrate(&raw.predictions(&seen, false));
        Ok(calibrated(alone, regression::calibrate(&raw.predictions(&seen, true))))
    }

    /// A model that was not trained on the sample's source, or on its file.
    pub fn stranger_to(&self, sample: &Sample) -> Model<'_> {
        self.0[sample.fold.unwrap_or(TRAINING.len())].model()
    }

    pub fn whole(&self) -> Model<'_> {
        self.0[TRAINING.len()].model()
    }

    /// The real messages weigh as much as the written ones, though they are fewer.
    fn predictions(&self, seen: &[&Sample], with_head: bool) -> Vec<Prediction> {
        let written = seen.iter().filter(|sample| sample.is_written()).count() as f32;
        let predict = |sample: &&Sample| {
            let (model, features) = (self.stranger_to(sample), sample.features.as_ref()?);
            let nothing = Scores(PerKind::default());
            let head = sample.vector.as_ref().filter(|_| with_head).map(|it| model.head.scores(nothing, features, it));
            Some(Prediction {
                logits: [model.words.scores(features).0, head.unwrap_or(nothing).0],
                truth: regression::truth(|kind| kind.label() == sample.label),
                weight: if sample.is_written() { 1.0 } else { written / (seen.len() as f32 - written) },
            })
        };
        seen.iter().filter_map(predict).collect()
    }
}

impl Files {
    /// The logits of the words are multiplied by `alone`. Those of the encoder's stage are the sum of both models',
    /// multiplied by `together`.
    fn new(words: &Fitted, head: &Fitted, alone: f32, together: [f32; 2]) -> Self {
        let unit = words.own.as_flattened().iter().fold(0.0, |most, weight| weight.abs().max(most)) / (127.0 * 127.0);
        let byte = |weight: &f32| ((weight.abs() / unit).sqrt().round().copysign(*weight) as i8).cast_unsigned();
        let table = words.own.as_flattened().iter().map(byte);
        let words: Vec<_> =
            floats(&[unit], alone).chain(floats(words.rows.as_flattened(), alone)).chain(table).collect();
        let rows = [&head.rows[..], &head.own].concat();
        let belief = [together[0] / alone];
        let head: Vec<_> = floats(&belief, 1.0).chain(floats(rows.as_flattened(), together[1])).collect();
        let id = |hash: Sha256| hex::encode(hash.finalize()).into_bytes()[..ID_BYTES].to_vec();
        let hash = Sha256::new_with_prefix(&words);
        let files =
            Self { head: [id(hash.clone().chain_update(&head)), head].concat(), words: [id(hash), words].concat() };
        assert_eq!([files.words.len(), files.head.len()], [Words::BYTES, Head::BYTES]);
        files
    }

    fn model(&self) -> Model<'_> {
        Model { words: Words(&self.words), head: Head(&self.head) }
    }
}

fn floats(values: &[f32], factor: f32) -> impl Iterator<Item = u8> {
    values.iter().flat_map(move |value| (value * factor).to_le_bytes())
}

/// One regression for each fold that is left out, and one for all. `count` is the number of `own_inputs`.
fn fit(
    seen: &[(&Sample, f32)],
    count: usize,
    measure_input: f32,
    settings: &Settings,
    own_inputs: impl Fn(&Sample, &Features) -> Option<Vec<(u32, f32)>>,
) -> Vec<Fitted> {
    let first_source = count + 1 + MEASURES;
    let example = |&(sample, weight): &(&Sample, f32)| {
        let (features, fold) = (sample.features.as_ref()?, sample.fold?);
        let mut inputs = own_inputs(sample, features)?;
        let measures = features.measures.iter().map(|measure| measure * measure_input);
        inputs.extend((count as u32..).zip([1.0].into_iter().chain(measures)).filter(|(_, value)| *value != 0.0));
        inputs.extend((!sample.is_written()).then_some(((first_source + fold) as u32, SOURCE_INPUT)));
        let truth = regression::truth(|kind| sample.kinds.contains(&kind));
        Some((fold, Example { inputs, truth, weight }))
    };
    let examples: Vec<_> = seen.iter().filter_map(example).collect();
    let without = |left_out| {
        let kept: Vec<_> = examples.iter().filter(|(fold, _)| *fold != left_out).map(|(_, example)| example).collect();
        let mut own = regression::fit(&kept, first_source + TRAINING.len(), settings);
        own.truncate(first_source);
        let mut rows = own.split_off(count);
        rows[1..].as_flattened_mut().iter_mut().for_each(|weight| *weight *= measure_input);
        Fitted { rows, own }
    };
    (0..=TRAINING.len()).map(without).collect()
}

/// Each sample with its weight. The weights put the kinds halfway between their shares in the data and equal shares.
fn weighted<'a>(seen: &[&'a Sample], average: f32) -> Vec<(&'a Sample, f32)> {
    let mut counts = [0.0; KINDS];
    for sample in seen {
        sample.kinds.iter().for_each(|&kind| counts[kind as usize] += 1.0 / sample.kinds.len() as f32);
    }
    let weight = |sample: &&Sample| {
        sample.kinds.iter().map(|&kind| counts[kind as usize].powf(-0.5)).sum::<f32>() / sample.kinds.len() as f32
    };
    let mean = seen.iter().map(weight).sum::<f32>() / seen.len() as f32;
    seen.iter().map(|sample| (*sample, weight(sample) / mean * average)).collect()
}

/// Each bucket's inverse document frequency, 1 on average. A rare word is a larger input, and so is penalised less than
/// "the" or "my", which would otherwise decide about a short text.
struct Rarities(Vec<f32>);

impl Rarities {
    fn of(seen: &[&Sample]) -> Self {
        let mut counts = vec![0.0_f32; BUCKETS];
        let grams = seen.iter().flat_map(|sample| &sample.features).flat_map(|features| &features.grams);
        grams.for_each(|gram| counts[gram.bucket as usize] += 1.0);
        let rarity = |count: &f32| (seen.len() as f32 / (count + 1.0)).ln() + 1.0;
        let sum = |of: &dyn Fn(&f32) -> f32| counts.iter().map(|count| f64::from(of(count))).sum::<f64>();
        let mean = (sum(&|count| count * rarity(count)) / sum(&|count| *count)) as f32;
        Self(counts.iter().map(|count| rarity(count) / mean).collect())
    }

    fn inputs(&self, features: &Features) -> Vec<(u32, f32)> {
        features.sparse().map(|(bucket, value)| (bucket, value * self.0[bucket as usize])).collect()
    }

    /// Weights that give the same logits for the grams as the product counts them.
    fn for_plain_grams(&self, mut words: Fitted) -> Fitted {
        words.own.iter_mut().zip(&self.0).for_each(|(row, rarity)| *row = row.map(|weight| weight * rarity));
        words
    }
}

/// The mean and the scale of each dimension. All vectors point much the same way, which would slow the descent.
struct Spread(Vec<(f32, f32)>);

impl Spread {
    fn of(seen: &[&Sample]) -> Self {
        let vectors: Vec<_> = seen.iter().filter_map(|sample| sample.vector.as_ref()).collect();
        let count = vectors.len().max(1) as f32;
        let of_dimension = |at: usize| {
            let mean = vectors.iter().map(|vector| vector[at]).sum::<f32>() / count;
            let variance = vectors.iter().map(|vector| (vector[at] - mean).powi(2)).sum::<f32>() / count;
            (mean, (variance * DIMENSIONS as f32).sqrt().max(f32::EPSILON).recip())
        };
        Self((0..DIMENSIONS).map(of_dimension).collect())
    }

    fn inputs(&self, vector: &[f32]) -> Vec<(u32, f32)> {
        (0..).zip(vector.iter().zip(&self.0).map(|(value, (mean, scale))| (value - mean) * scale)).collect()
    }

    /// Weights that give the same logits for the vectors as the encoder makes them.
    fn for_plain_vectors(&self, mut head: Fitted) -> Fitted {
        for (row, (mean, scale)) in head.own.iter_mut().zip(&self.0) {
            *row = row.map(|weight| weight * scale);
            add(&mut head.rows[0], *row, -mean);
        }
        head
    }
}
