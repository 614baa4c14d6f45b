//! `[retention]`. What has no period is kept for ever.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use super::value::{Period, deserialize_by_parsing};

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetentionConfig {
    /// How long a message's text and attachments are kept.
    pub bodies: Option<Age>,
    /// How long a bundle is kept.
    pub bundles: Option<Age>,
}

/// A period whose unit is plain: whoever writes `90` or `6M` here means days or months, and would lose everything.
#[derive(Debug, Clone, Copy)]
pub struct Age(pub Duration);

deserialize_by_parsing!(Age);

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.parse::<f64>().is_ok() {
            return Err(format!("`{text}` needs a unit, as in \"{text} days\""));
        }
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m")) {
            return Err(format!("`{text}` may mean months or minutes; write the unit out, as in \"6 months\""));
        }
        text.parse().map(|Period(age)| Self(age))
    }
}
