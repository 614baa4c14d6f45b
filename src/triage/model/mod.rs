//! The trained stages. `cargo bench --bench triage` makes their weights.
//!
//! A reading becomes `Features`, the weights turn those into `Scores`, and `conclude` applies the protections.

mod decide;
mod explain;
pub mod features;
pub mod kind;
#[cfg(test)]
mod tests;
pub mod weights;

use self::features::Features;
use self::kind::Scores;
use self::weights::{Head, Words};
use super::judgement::{Judgement, Reading};
use crate::domain::verdict::{Chances, Label, Stage};

/// Nothing that rests on wording is certain.
const SUREST: f64 = 0.99;

/// The encoder is slow, so it is spared what the built-in model is as sure of as it can be.
pub fn needs_encoder(built_in: &Judgement) -> bool {
    built_in.confidence < SUREST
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
        let stage = if vector.is_some() { Stage::Encoder } else { Stage::Model };
        self.conclude(self.scores(&features, vector), stage, &features, reading)
    }

    pub fn scores(self, features: &Features, vector: Option<&[f32]>) -> Scores {
        let by_words = self.words.scores(features);
        vector.map_or(by_words, |vector| self.head.scores(by_words, features, vector))
    }

    /// Whatever changes `scores` on their way here, the protections still hold.
    pub fn conclude(self, scores: Scores, stage: Stage, features: &Features, reading: &Reading) -> Judgement {
        let decision = decide::decide(scores, stage, reading);
        let probabilities = scores.probabilities();
        let [meeting, complaint, marketing, other] =
            [Label::Meeting, Label::Complaint, Label::Marketing, Label::Other].map(|it| probabilities.of_label(it));
        Judgement {
            label: decision.label,
            confidence: ((f64::from(decision.confidence) * 100.0).round() / 100.0).min(SUREST),
            stage,
            model: match stage {
                Stage::Encoder => format!("encoder {}", weights::id(self.head.0)),
                _ => format!("built-in {}", weights::id(self.words.0)),
            },
            chances: Chances { meeting, complaint, marketing, other },
            author: decision.author,
            archive: decision.archive,
            reasons: explain::reasons(&decision, stage, reading, features, self.words),
        }
    }
}
