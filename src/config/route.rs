//! Which channels hear of what: `[[route]]`, `[cases]` and `[approvals]`.

use std::str::FromStr;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::agent::NONE;
use super::document::Table;
use super::environment::variable;
use super::notify::ChannelConfig;
use super::timer::check_channels;
use super::value::{Period, one_or_more};
use super::{Config, ConfigError, Named};
use crate::domain::action::Destination;
use crate::domain::message::EventType;
use crate::domain::route::Route;
use crate::domain::verdict::Label;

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
    /// As `owner/name`, or a pattern with `*`.
    #[serde(default, deserialize_with = "repositories")]
    #[schemars(with = "super::schema::OneOrMore")]
    repo: Vec<String>,
    /// The login or team that is asked for a review, or a review's author.
    #[serde(default, deserialize_with = "reviewers")]
    #[schemars(with = "super::schema::OneOrMore")]
    reviewer: Vec<String>,
    /// The named agent or workflow that reads the message, and whose answer goes to the channels.
    agent: Option<String>,
    #[serde(alias = "channels", deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    notify: Vec<String>,
}

pub(super) fn read_route(table: Table<'_>, channels: &[Named<ChannelConfig>]) -> Result<Route, ConfigError> {
    let RouteConfig { source, event_type, label, action, repo, reviewer, agent, notify } =
        table.finish(|route: &RouteConfig| check_names(&route.notify, channels))?;
    Ok(Route {
        sources: source,
        event_types: event_type,
        labels: label,
        actions: action,
        repositories: repo,
        reviewers: reviewer,
        channels: notify,
        agent: agent.filter(|name| name != NONE),
    })
}

fn repositories<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let checked = |name: String| match name.matches('/').count() {
        1 => Ok(name.trim().to_lowercase()),
        _ if name == "*" => Ok(name),
        _ => Err(D::Error::custom(format!("`{name}` is not a repository; write it as owner/name"))),
    };
    one_or_more(deserializer)?.into_iter().map(checked).collect()
}

/// People write `@lee` and `@acme/core`, as on GitHub, whose payloads say `lee` and `core`.
fn reviewers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let bare = |name: &String| name.trim().rsplit(['@', '/']).next().unwrap_or_default().to_owned();
    Ok(one_or_more(deserializer)?.iter().map(bare).collect())
}

impl Config {
    pub(super) fn check_routed_agents(&self) -> Result<(), String> {
        let check = |(number, route): (usize, &Route)| {
            self.agent.check_choice(route.agent.as_deref()).map_err(|problem| format!("route {number}: {problem}"))
        };
        (1..).zip(&self.routes).try_for_each(check)
    }

    /// Of agents that the file names, and that no message would reach.
    pub fn idle_agents(&self) -> Vec<String> {
        let routed = self.routes.iter().filter_map(|route| route.agent.as_ref()).filter(|_| !self.has_agent());
        let without_model = routed.map(|agent| {
            format!(
                "a route names the agent `{agent}`, which is off or has no [llm]; its messages are passed on unread"
            )
        });
        let has_no_owners = self.agent.owners.is_empty().then_some(EventType::ImMessage);
        let channel = self.channels.first().map_or("CHANNEL", |channel| &channel.name);
        let unreached = |event_type: EventType| {
            let agent = self.agent.chosen_for(event_type).filter(|agent| *agent != NONE)?;
            let reaches =
                |route: &Route| route.agent.as_deref() == Some(agent) && route.event_types.contains(&event_type);
            (!self.routes.iter().any(reaches)).then(|| {
                format!(
                    "`{event_type}` under [agent.on] holds only for events that are posted to the API. For a source's \
                     messages, add:\n  [[route]]\n  event_type = \"{event_type}\"\n  agent = \"{agent}\"\n  \
                     notify = \"{channel}\""
                )
            })
        };
        let event_types = [EventType::EmailReply, EventType::GithubPrUpdate].into_iter().chain(has_no_owners);
        without_model.chain(event_types.filter_map(unreached)).collect()
    }
}

pub(super) fn each_parsed<'de, D: Deserializer<'de>, T: FromStr + strum::VariantNames>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let unknown = |text: &String| D::Error::custom(super::unknown::value(text, T::VARIANTS));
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
    /// The working time within which a message is to be answered.
    pub answer_within: Option<Period>,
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
