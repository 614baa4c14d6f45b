//! `[retention]`. What has no period is kept for ever.

use serde::Deserialize;

use super::value::Period;

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetentionConfig {
    /// How long a message's text and attachments are kept.
    pub bodies: Option<Period>,
    /// How long a bundle is kept.
    pub bundles: Option<Period>,
}
