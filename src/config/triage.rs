//! `[triage]`.

use std::fmt;
use std::path::PathBuf;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};

use super::value::FilePath;

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TriageConfig {
    #[serde(default)]
    #[allow(dead_code, reason = "the encoder is not wired in yet")]
    pub encoder: EncoderChoice,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum EncoderChoice {
    #[default]
    Off,
    /// In the user's cache, where `postroom model fetch` puts it.
    Cached,
    Folder(PathBuf),
}

impl<'de> Deserialize<'de> for EncoderChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Choice)
    }
}

struct Choice;

impl Visitor<'_> for Choice {
    type Value = EncoderChoice;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true, false or the path of a folder")
    }

    fn visit_bool<E: de::Error>(self, on: bool) -> Result<EncoderChoice, E> {
        Ok(if on { EncoderChoice::Cached } else { EncoderChoice::Off })
    }

    fn visit_str<E: de::Error>(self, path: &str) -> Result<EncoderChoice, E> {
        path.parse().map(|FilePath(folder)| EncoderChoice::Folder(folder)).map_err(E::custom)
    }
}
