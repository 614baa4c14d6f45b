//! The keys that every `[[source]]` has: whose it is, who hears of it, its jobs and its mode.

use std::collections::HashSet;

use serde::{Deserialize, Deserializer};

use super::document::Table;
use super::notify::ChannelConfig;
use super::slack::Target;
use super::source::SourceConfig;
use super::telegram::Addressee;
use super::value::one_or_more;
use super::{Config, ConfigError, route};
use crate::domain::action::{Destination, Mode};
use crate::domain::person::Person;
use crate::domain::policy::{self, Job, SourcePolicy, TeamChat};
use crate::domain::rights::View;

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct PolicyConfig {
    /// The id of the person whose own it is or, with `shared`, for whom it answers.
    pub owner: Option<String>,
    /// It is the team's.
    pub shared: bool,
    /// The only channels that hear of its messages.
    #[serde(deserialize_with = "names")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub notify: Option<Vec<String>>,
    #[serde(deserialize_with = "jobs")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub jobs: Option<Vec<Job>>,
    /// In place of the top level's.
    pub mode: Option<Mode>,
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    one_or_more(deserializer).map(Some)
}

fn jobs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Job>>, D::Error> {
    route::each_parsed(deserializer).map(Some)
}

impl PolicyConfig {
    pub(super) fn read(table: &mut Table<'_>) -> Result<Self, ConfigError> {
        table.part(&["owner", "shared", "notify", "jobs", "mode"], |_| Ok(()))
    }

    /// Those that it names, or else the usual ones for a personal or a shared source.
    pub(super) fn jobs(&self) -> Vec<Job> {
        self.jobs.clone().unwrap_or_else(|| Job::defaults(self.shared))
    }

    pub fn is_personal(&self) -> bool {
        self.owner.is_some() && !self.shared
    }
}

impl Config {
    /// A name that is no configured source's, such as a timer's or `api`, gets the defaults.
    pub fn policy(&self, source: &str) -> SourcePolicy {
        self.policy_at(source, None)
    }

    /// As `policy`, for a mailbox whose `address` only its service can tell.
    pub fn policy_at(&self, source: &str, address: Option<&str>) -> SourcePolicy {
        let keys = self.policies.get(source).cloned().unwrap_or_default();
        let mut person = self.person_of(source).clone();
        let config = self.sources.iter().find(|entry| entry.name == source).map(|entry| &entry.config);
        if let Some(address) = address.or(config.and_then(SourceConfig::address)) {
            // A mail that names none of a shared mailbox's addresses is still answered from that mailbox.
            if keys.shared {
                person.addresses.insert(0, address.into());
            }
            person.add_address(address);
            person.mailbox = Some(address.into());
        }
        person.team = self.team.get_or_init(|| self.team_addresses().into()).clone();

        let audience = self.audience(source);
        SourcePolicy {
            person,
            personal: keys.is_personal(),
            approvers: policy::within(&audience, &self.approvers),
            audience,
            jobs: keys.jobs(),
            mode: self.mode_of(source),
            answer_within: self.answer_within,
            chat: self.team_chat(),
        }
    }

    fn team_addresses(&self) -> HashSet<String> {
        let logins = self.sources.iter().filter_map(|entry| entry.config.address());
        let addresses = self.everybody().flat_map(|person| &person.addresses).map(String::as_str);
        addresses.chain(logins).map(str::to_lowercase).collect()
    }

    fn team_chat(&self) -> TeamChat {
        let mut members: Vec<_> = self.everybody().flat_map(|person| person.chat_ids.clone()).collect();
        for source in &self.sources {
            match &source.config {
                SourceConfig::Slack(slack) => members.extend(slack.approvers.iter().map(|id| format!("slack:{id}"))),
                SourceConfig::Telegram(bot) => {
                    members.extend(bot.reading.approvers.iter().map(|id| format!("telegram:{id}")))
                }
                _ => {}
            }
        }
        let rooms = self.channels.iter().filter_map(|channel| match &channel.config {
            ChannelConfig::Slack(slack) => match slack.target() {
                Ok(Target::Bot { channel, .. }) => Some(channel),
                _ => None,
            },
            ChannelConfig::Telegram(telegram) => Some(match &telegram.chat {
                Addressee::Id(id) => id.to_string(),
                Addressee::Name(name) => name.clone(),
            }),
            _ => None,
        });
        TeamChat { members, rooms: rooms.collect() }
    }

    /// The person for whom a source answers.
    pub fn person_of(&self, source: &str) -> &Person {
        let id = self.policies.get(source).and_then(|keys| keys.owner.as_deref());
        id.and_then(|id| self.person(id)).unwrap_or(&self.owner)
    }

    /// What to say in place of "nobody waits", which Postroom cannot know when no source has the job.
    pub fn lacks_answer_clock(&self) -> Option<&'static str> {
        let advice = "No source has an answer clock, so Postroom cannot tell who waits. Give the team's mailbox \
                      `shared = true`, or add `unanswered` to a source's `jobs`.";
        (!self.policies.values().any(|keys| keys.jobs().contains(&Job::Unanswered))).then_some(advice)
    }

    pub fn mode_of(&self, source: &str) -> Mode {
        self.policies.get(source).and_then(|keys| keys.mode).unwrap_or(self.mode)
    }

    /// The names of the sources that a view covers.
    pub fn sources_in(&self, view: &View) -> Vec<&str> {
        let is_shared = |name: &str| self.policies.get(name).is_none_or(|keys| !keys.is_personal());
        let heard_by = |name: &str, channels: &[Destination]| {
            let audience = self.audience(name);
            channels.iter().all(|to| *to == Destination::Log || audience.contains(to))
        };
        let covers = |name: &&str| match view {
            View::All => true,
            View::Shared => is_shared(name),
            View::Person(id) => is_shared(name) || self.person_of(name).id == *id,
            View::Channels(channels) => heard_by(name, channels),
            View::Group(channels) => is_shared(name) && heard_by(name, channels),
        };
        self.source_names().into_iter().filter(covers).collect()
    }

    pub fn shadow_sources(&self) -> Vec<&str> {
        self.source_names().into_iter().filter(|name| self.mode_of(name) == Mode::Shadow).collect()
    }

    /// The channels that may hear of a source's messages or, with none, the log.
    pub fn audience(&self, source: &str) -> Vec<Destination> {
        match self.policies.get(source) {
            Some(PolicyConfig { notify: Some(names), .. }) => self.channels_where(|name| names.contains(name)),
            Some(keys) if keys.is_personal() => {
                self.channels_where(|name| self.person_of(source).channels.contains(name))
            }
            Some(_) => self.channels_where(|name| self.is_team_channel(name)),
            None => self.team_channels(),
        }
    }

    /// Where the operator's own events go: to the channels that are nobody's own or, with none, to the owner's.
    pub fn team_channels(&self) -> Vec<Destination> {
        if self.has_team_channel() {
            self.channels_where(|name| self.is_team_channel(name))
        } else {
            self.channels_where(|name| self.owner.channels.contains(name))
        }
    }

    /// Who hears that a source is in trouble: the team, and the source's own audience.
    pub fn alert_channels(&self, source: &str) -> Vec<Destination> {
        let (team, audience) = (self.team_channels(), self.audience(source));
        self.channels_where(|name| team.iter().chain(&audience).any(|to| *to == Destination::Channel(name.clone())))
    }

    /// Every channel or, with none, the log.
    pub fn all_channels(&self) -> Vec<Destination> {
        self.channels_where(|_| true)
    }

    pub fn has_team_channel(&self) -> bool {
        self.channels.iter().any(|channel| self.is_team_channel(&channel.name))
    }

    fn is_team_channel(&self, name: &String) -> bool {
        !self.everybody().any(|person| person.channels.contains(name))
    }

    /// In the order of the file, which is the order in which a case is raised.
    fn channels_where(&self, wanted: impl Fn(&String) -> bool) -> Vec<Destination> {
        let names = self.channels.iter().map(|channel| &channel.name).filter(|name| wanted(name));
        let channels: Vec<_> = names.cloned().map(Destination::Channel).collect();
        if channels.is_empty() { vec![Destination::Log] } else { channels }
    }
}
