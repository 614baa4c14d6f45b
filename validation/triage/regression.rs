//! Logistic regression over sparse inputs, by stochastic gradient descent.

use postroom::validation::{KINDS, Kind, PerKind};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

const SEED: u64 = 1;

pub struct Example {
    pub inputs: Vec<(u32, f32)>,
    /// 1 for each kind of which it may be, and else 0.
    pub truth: PerKind,
    pub weight: f32,
}

pub struct Settings {
    pub epochs: usize,
    pub first_step: f32,
    pub penalty: f32,
}

pub fn truth(is_possible: impl Fn(Kind) -> bool) -> PerKind {
    let mut truth = PerKind::default();
    Kind::all().for_each(|kind| truth[kind as usize] = is_possible(kind).into());
    truth
}

/// Minimises the weighted log loss plus `penalty / 2` times the squared weights.
pub fn fit(examples: &[&Example], inputs: usize, settings: &Settings) -> Vec<PerKind> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(SEED);
    let mut weights = vec![PerKind::default(); inputs];
    let mut order = examples.to_vec();
    let (mut done, steps) = (0, settings.epochs * examples.len());
    for _ in 0..settings.epochs {
        order.shuffle(&mut rng);
        // The penalty shrinks every weight at every step, so it is kept as one factor.
        let mut factor = 1.0;
        for example in &order {
            let step = settings.first_step * (1.0 - done as f32 / steps as f32);
            let mut logits = PerKind::default();
            example.inputs.iter().for_each(|&(input, value)| add(&mut logits, weights[input as usize], value * factor));
            let error = error(logits, example.truth);
            factor *= 1.0 - step * settings.penalty / examples.len() as f32;
            let times = -step * example.weight / factor;
            example.inputs.iter().for_each(|&(input, value)| add(&mut weights[input as usize], error, value * times));
            done += 1;
        }
        weights.as_flattened_mut().iter_mut().for_each(|weight| *weight *= factor);
    }
    weights
}

/// Two models' logits for a message that neither was trained on.
pub struct Prediction {
    pub logits: [PerKind; 2],
    pub truth: PerKind,
    pub weight: f32,
}

/// The factors for two models' logits whose sum gives the truth the most probability.
pub fn calibrate(predictions: &[Prediction]) -> [f32; 2] {
    let total: f32 = predictions.iter().map(|prediction| prediction.weight).sum();
    let mut factors = [0.5; 2];
    for _ in 0..300 {
        let mut slope = [0.0; 2];
        for Prediction { logits: both, truth, weight } in predictions {
            let mut logits = PerKind::default();
            both.iter().zip(factors).for_each(|(one, factor)| add(&mut logits, *one, factor));
            let error = error(logits, *truth);
            for (slope, one) in slope.iter_mut().zip(both) {
                *slope += weight * error.iter().zip(one).map(|(error, logit)| error * logit).sum::<f32>();
            }
        }
        factors = [0, 1].map(|at| factors[at] - 0.3 * slope[at] / total);
    }
    factors
}

/// The slope of the loss: each kind's probability, less its probability given that the truth holds.
fn error(logits: PerKind, truth: PerKind) -> PerKind {
    let most = logits.into_iter().fold(f32::MIN, f32::max);
    let odds = logits.map(|logit| (logit - most).exp() + 1e-20);
    let all: f32 = odds.iter().sum();
    let true_ones: f32 = (0..KINDS).map(|kind| odds[kind] * truth[kind]).sum();
    std::array::from_fn(|kind| odds[kind] / all - odds[kind] * truth[kind] / true_ones)
}

pub fn add(sum: &mut PerKind, row: PerKind, times: f32) {
    sum.iter_mut().zip(row).for_each(|(sum, weight)| *sum += times * weight);
}
