//! Whose a source is, who hears of its messages, and what Postroom does with them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::action::{Destination, Mode};
use super::message::Message;
use super::person::Person;
use super::verdict::{Author, Reason, Signal, Verdict};

/// What Postroom can do with a source's messages, beyond labelling them.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Job {
    Meetings,
    Complaints,
    Archive,
    Unanswered,
}

impl Job {
    pub fn defaults(shared: bool) -> Vec<Self> {
        [Self::Meetings, Self::Complaints, Self::Archive]
            .into_iter()
            .chain(shared.then_some(Self::Unanswered))
            .collect()
    }
}

/// One source's settings, with every default filled in.
#[derive(Debug, Clone)]
pub struct SourcePolicy {
    /// The person in whose name, and by whose calendars and hours, it is answered.
    pub person: Person,
    /// It is that person's own, and not the team's.
    pub personal: bool,
    /// The only channels that may hear of its messages. With no channel, it holds the log.
    pub audience: Vec<Destination>,
    /// The part of the audience that is asked before a reply goes out. It is never empty.
    pub approvers: Vec<Destination>,
    pub jobs: Vec<Job>,
    pub mode: Mode,
    /// The working time within which a message is to be answered.
    pub answer_within: Duration,
    pub chat: TeamChat,
}

impl SourcePolicy {
    pub fn does(&self, job: Job) -> bool {
        self.jobs.contains(&job)
    }

    /// Takes from a verdict the actions of the jobs that are switched off. The label stays.
    pub fn limit(&self, verdict: &mut Verdict) {
        verdict.archive &= self.does(Job::Archive);
        verdict.escalate &= self.does(Job::Complaints);
    }
}

/// Where the team talks, and who it is there.
#[derive(Debug, Clone, Default)]
pub struct TeamChat {
    /// The people and approvers, as `slack:ID` and `telegram:ID`.
    pub members: Vec<String>,
    /// The chats that Postroom posts to, by their id or, on Telegram, by their `@name`.
    pub rooms: Vec<String>,
}

impl TeamChat {
    /// What is said where Postroom posts is the team's own talk, often about a complaint, and never a new one.
    pub fn limit(&self, message: &Message, verdict: &mut Verdict) {
        let Some(chat) = &message.chat else { return };
        let name = message.link.as_deref().and_then(|link| link.strip_prefix("https://t.me/")?.split('/').next());
        let is_here = |room: &String| match room.strip_prefix('@') {
            Some(room) => name.is_some_and(|name| name.eq_ignore_ascii_case(room)),
            None => *room == chat.conversation.chat,
        };
        if self.rooms.iter().any(is_here) {
            (verdict.author, verdict.escalate) = (Author::Colleague, false);
            verdict.reasons.push(Reason::new(Signal::Colleague, "It was said in the team's own chat."));
        }
    }
}

/// Those of `chosen` that are in the audience or, if none is, the whole audience.
pub fn within(audience: &[Destination], chosen: &[Destination]) -> Vec<Destination> {
    let allowed: Vec<_> = chosen.iter().filter(|channel| audience.contains(channel)).cloned().collect();
    if allowed.is_empty() { audience.to_vec() } else { allowed }
}
