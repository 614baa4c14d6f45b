//! What the programs in `validation/` share with the product, so that they train and score the real code.

use std::path::Path;
use std::sync::LazyLock;

use crate::config::Config;
pub use crate::domain::message::Message;
use crate::domain::person::Person;
pub use crate::domain::verdict::{Author, Label, Verdict};
pub use crate::mail::parse;
pub use crate::triage::encoder::Encoder;
pub use crate::triage::model::Model;
pub use crate::triage::model::features::{BUCKETS, Features, MEASURES};
pub use crate::triage::model::kind::{KINDS, Kind, PerKind, Scores};
use crate::triage::model::needs_encoder;
pub use crate::triage::model::weights::{DIMENSIONS, Head, ID_BYTES, Words};
pub use crate::triage::personal::{Example, Inputs, Lesson, Personal};
use crate::triage::{self, Context};

#[expect(clippy::expect_used, reason = "every table of the configuration is optional")]
static UNCONFIGURED: LazyLock<Config> = LazyLock::new(|| Config::parse("", None, Path::new(".")).expect("defaults"));

fn owner(address: Option<&str>) -> Person {
    Person { addresses: address.into_iter().map(Into::into).collect(), ..UNCONFIGURED.owner.clone() }
}

/// The verdict of `postroom classify` had it these weights, and no configuration but the owner's address.
///
/// As there, the encoder's `vector` counts only if the built-in model is not sure.
pub fn verdict(message: &Message, address: Option<&str>, model: Model, vector: Option<&[f32]>) -> Verdict {
    taught_verdict(message, address, (model, None), vector)
}

/// As `verdict`, in a mailbox that may have a personal model.
pub fn taught_verdict(
    message: &Message,
    address: Option<&str>,
    (model, personal): (Model, Option<&Personal>),
    vector: Option<&[f32]>,
) -> Verdict {
    triage::classify_by(message, &Context::plain(&owner(address)), |reading| {
        let vector = vector.filter(|_| needs_encoder(&model.judge(reading, None)));
        personal.map_or_else(|| model.judge(reading, vector), |personal| personal.judge(model, reading, vector))
    })
}

/// None when no model is asked.
pub fn features(message: &Message, address: Option<&str>) -> Option<Features> {
    triage::features(message, &owner(address)).map(|(features, _)| features)
}
