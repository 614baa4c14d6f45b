//! Logistic regression over sparse inputs, by stochastic gradient descent.

use postroom::validation::{PerLabel, add, softmax};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

const EPOCHS: usize = 20;
const FIRST_STEP: f32 = 0.5;

pub struct Example {
    pub inputs: Vec<(u32, f32)>,
    pub label: usize,
    pub weight: f32,
}

/// Minimises the weighted log loss plus `penalty / 2` times the squared weights.
pub fn fit(examples: &[Example], inputs: usize, penalty: f32) -> Vec<PerLabel> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(crate::SEED);
    let mut weights = vec![PerLabel::default(); inputs];
    let mut order: Vec<_> = examples.iter().collect();
    let (mut done, steps) = (0, EPOCHS * examples.len());
    for _ in 0..EPOCHS {
        order.shuffle(&mut rng);
        // The penalty shrinks every weight at every step, so it is kept as one factor.
        let mut factor = 1.0;
        for example in &order {
            let step = FIRST_STEP * (1.0 - done as f32 / steps as f32);
            let mut logits = PerLabel::default();
            example.inputs.iter().for_each(|&(input, value)| add(&mut logits, weights[input as usize], value * factor));
            let mut error = softmax(logits);
            error[example.label] -= 1.0;
            factor *= 1.0 - step * penalty / examples.len() as f32;
            let times = -step * example.weight / factor;
            example.inputs.iter().for_each(|&(input, value)| add(&mut weights[input as usize], error, value * times));
            done += 1;
        }
        weights.as_flattened_mut().iter_mut().for_each(|weight| *weight *= factor);
    }
    weights
}

/// The factors for two models' logits whose sum gives the true labels the most probability.
pub fn calibrate(cases: &[([PerLabel; 2], usize)]) -> [f32; 2] {
    let mut factors = [0.5; 2];
    for _ in 0..2000 {
        let mut slope = [0.0; 2];
        for (both, label) in cases {
            let mut logits = PerLabel::default();
            both.iter().zip(factors).for_each(|(one, factor)| add(&mut logits, *one, factor));
            let mut error = softmax(logits);
            error[*label] -= 1.0;
            for (slope, one) in slope.iter_mut().zip(both) {
                *slope += error.iter().zip(one).map(|(error, logit)| error * logit).sum::<f32>();
            }
        }
        factors = [0, 1].map(|at| factors[at] - 0.2 * slope[at] / cases.len() as f32);
    }
    factors
}
