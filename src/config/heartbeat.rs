//! `[heartbeat]`.

use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::secret::Secret;
use super::value::{Period, check_secret_url};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeartbeatConfig {
    pub url: Secret,
    every: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

impl HeartbeatConfig {
    pub fn every(&self) -> Duration {
        Period::or_seconds(self.every, 60)
    }
}

pub(super) fn checked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<HeartbeatConfig>, D::Error> {
    let config = HeartbeatConfig::deserialize(deserializer)?;
    check_secret_url(&config.url, config.allow_plaintext).map_err(D::Error::custom)?;
    Ok(Some(config))
}
