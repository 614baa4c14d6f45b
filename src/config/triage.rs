//! `[triage]`.

use std::fmt;
use std::path::PathBuf;

use regex::Regex;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};

use super::rule;
use super::value::FilePath;

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TriageConfig {
    pub encoder: EncoderChoice,
    pub read_sent: bool,
    #[serde(deserialize_with = "rule::patterns")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub(super) order_patterns: Vec<Regex>,
    #[serde(deserialize_with = "rule::lower_case")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub(super) authserv_ids: Vec<String>,
}

impl Default for TriageConfig {
    fn default() -> Self {
        Self { encoder: EncoderChoice::Off, read_sent: true, order_patterns: Vec::new(), authserv_ids: Vec::new() }
    }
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
