//! How people are reached: `[[route]]`, `[cases]` and `[approvals]`.

use std::str::FromStr;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::document::Table;
use super::environment::variable;
use super::notify::ChannelConfig;
use super::timer::check_channels;
use super::value::{Period, one_or_more};
use super::{ConfigError, Named};
use crate::action::Destination;
use crate::message::EventType;
use crate::route::Route;
use crate::verdict::Label;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RouteConfig {
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    source: Vec<String>,
    #[serde(default, deserialize_with = "each_parsed")]
    #[schemars(with = "super::schema::OneOrMore")]
    event_type: Vec<EventType>,
    #[serde(default, deserialize_with = "each_parsed")]
    #[schemars(with = "super::schema::OneOrMore")]
    label: Vec<Label>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    action: Vec<String>,
    #[serde(alias = "channels", deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    notify: Vec<String>,
}

pub(super) fn read_route(table: Table<'_>, channels: &[Named<ChannelConfig>]) -> Result<Route, ConfigError> {
    let RouteConfig { source, event_type, label, action, notify } =
        table.finish(|route: &RouteConfig| check_names(&route.notify, channels))?;
    Ok(Route { sources: source, event_types: event_type, labels: label, actions: action, channels: notify })
}

fn each_parsed<'de, D: Deserializer<'de>, T: FromStr + strum::VariantNames>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let unknown =
        |text: &String| D::Error::custom(format!("unknown value `{text}`; it is one of {}", T::VARIANTS.join(", ")));
    one_or_more(deserializer)?.iter().map(|text| text.to_lowercase().parse().map_err(|_| unknown(text))).collect()
}

pub(super) fn check_names(names: &[String], channels: &[Named<ChannelConfig>]) -> Result<(), String> {
    let known: Vec<_> = channels.iter().map(|channel| channel.name.as_str()).collect();
    check_channels(names, &known).map_err(|invalid| invalid.problem)
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct CasesConfig {
    pub raise_after: Option<Period>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ApprovalsConfig {
    timeout: Option<Period>,
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    notify: Vec<String>,
}

impl ApprovalsConfig {
    pub fn timeout(&self) -> Result<Duration, ConfigError> {
        let from_variable = variable("HITL_TIMEOUT_SECONDS").map(|text| text.parse()).transpose();
        let from_variable = from_variable.map_err(|problem| ConfigError(format!("HITL_TIMEOUT_SECONDS: {problem}")))?;
        Ok(Period::or_seconds(from_variable.or(self.timeout), 3600))
    }

    /// Those that are named or, with none named, the chats.
    pub fn channels(&self, channels: &[Named<ChannelConfig>]) -> Result<Vec<Destination>, ConfigError> {
        check_names(&self.notify, channels).map_err(|problem| ConfigError(format!("under [approvals]: {problem}")))?;
        let asked = |channel: &&Named<ChannelConfig>| match self.notify.as_slice() {
            [] => matches!((&channel.config).into(), "slack" | "telegram"),
            names => names.contains(&channel.name),
        };
        Ok(channels.iter().filter(asked).map(|channel| Destination::Channel(channel.name.clone())).collect())
    }
}
