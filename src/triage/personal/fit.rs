//! Fitting the weights: a logistic regression that starts from the shipped model's scores.

use super::inputs::SLOTS;
use super::{Example, Lesson, PerLabel, add, probabilities};

/// How far the examples may pull the weights, once there are many.
const TRUST: f32 = 20.0;
/// With this many examples they have half of that trust. A few say little about mail that is unlike them.
const HALF_TRUST_AT: f32 = 100.0;
/// A mail that was read and left uncorrected, beside one that was corrected.
const WEAK: f32 = 0.4;
const EPOCHS: usize = 30;

/// Minimises the weighted log loss plus half the squared weights.
///
/// At the minimum the weights are a sum of the examples, each times its weighted error. So each step moves one
/// example's factor towards that error, by no more than the loss's curvature allows. It needs no learning rate.
pub fn fit(examples: &[Example]) -> Vec<PerLabel> {
    let count = examples.len() as f32;
    let trust = TRUST * count / (count + HALF_TRUST_AT);
    let mut weights = vec![PerLabel::default(); SLOTS];
    let mut states: Vec<_> = examples.iter().map(|it| (it, it.inputs.values(), PerLabel::default())).collect();
    for _ in 0..EPOCHS {
        for (example, values, factor) in &mut states {
            let weight = trust * if matches!(example.lesson, Lesson::Probably(_)) { WEAK } else { 1.0 };
            let mut scores = example.shipped.scores();
            for &(slot, value) in &*values {
                add(&mut scores, weights.get(slot).copied().unwrap_or_default(), value);
            }

            let mut step = PerLabel::default();
            add(&mut step, probabilities(example.lesson.allowed(scores)), weight);
            add(&mut step, probabilities(scores), -weight);
            add(&mut step, *factor, -1.0);
            let damping = 1.0 + weight * values.iter().map(|(_, value)| value * value).sum::<f32>() / 2.0;
            add(factor, step, 1.0 / damping);
            for &(slot, value) in &*values {
                weights.get_mut(slot).into_iter().for_each(|row| add(row, step, value / damping));
            }
        }
    }
    weights
}
