//! What the programs in `validation/` share with the product, so that they train and score the real code.

use std::path::Path;
use std::sync::LazyLock;

use crate::config::Config;
pub use crate::encoder::Encoder;
pub use crate::mail::parse;
pub use crate::message::{EventType, Message};
pub use crate::triage::model::features::{BUCKETS, Features, SCORES};
pub use crate::triage::model::weights::{DIMENSIONS, Head, LABELS, PerLabel, Words, add, softmax};
pub use crate::triage::model::{Model, needs_encoder};
use crate::triage::{self, Context};
pub use crate::triage::{Judgement, Matches, NewText, Reading, Signals, Topic};
pub use crate::verdict::{Label, Stage, Verdict};

#[expect(clippy::expect_used, reason = "every table of the configuration is optional")]
static UNCONFIGURED: LazyLock<Config> = LazyLock::new(|| Config::parse("", None, Path::new(".")).expect("defaults"));

/// The verdict of `postroom classify` with no configuration, had `judge` weighed the wording.
pub fn verdict(message: &Message, judge: impl FnOnce(&Reading) -> Judgement) -> Verdict {
    triage::classify_by(message, &Context::plain(&UNCONFIGURED.owner), judge)
}

/// None when a hard fact decides.
pub fn features(message: &Message) -> Option<Features> {
    triage::features(message, &UNCONFIGURED.owner).map(|(features, _)| features)
}
