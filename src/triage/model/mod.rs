//! The trained stages. `cargo bench --bench triage` makes their weights.

mod decide;
mod explain;
pub mod features;
#[cfg(test)]
mod tests;
pub mod weights;

use self::features::Features;
use self::weights::{Head, Words};
use super::judgement::{Judgement, Reading};
use crate::verdict::{Stage, Verdict};

/// Nothing that rests on wording is certain.
const SUREST: f64 = 0.99;

/// The encoder is slow, so it is spared what the built-in model is as sure of as it can be.
pub fn needs_encoder(verdict: &Verdict) -> bool {
    verdict.stage == Stage::Model && verdict.confidence < SUREST
}

#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub words: Words<'a>,
    pub head: Head<'a>,
}

impl Model<'static> {
    pub const BUILT_IN: Self =
        Self { words: Words(include_bytes!("words.bin")), head: Head(include_bytes!("head.bin")) };
}

impl Model<'_> {
    /// `vector` is the encoder's, for the text of `Features::for_encoder`.
    pub fn judge(self, reading: &Reading, vector: Option<&[f32]>) -> Judgement {
        let features = Features::of(reading);
        let by_words = self.words.logits(&features);
        let (stage, logits) = match vector {
            Some(vector) => (Stage::Encoder, self.head.logits(by_words, &features, vector)),
            None => (Stage::Model, by_words),
        };
        let decision = decide::decide(weights::softmax(logits), stage, reading);
        Judgement {
            label: decision.label,
            confidence: ((f64::from(decision.confidence) * 100.0).round() / 100.0).min(SUREST),
            stage,
            archive: decision.archive,
            reasons: explain::reasons(&decision, stage, reading, &features, self.words),
        }
    }
}
