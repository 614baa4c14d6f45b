//! When two payloads are one event.
//!
//! An event that both the webhook and the poller can see is named by what both know of it. Any other is named by its
//! bytes. The poller sees things later, perhaps with an edited title or a time that is a second off, so each path also
//! leaves an item state, a sighting, by which the poller passes over what has been taken already.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde_json::json;

use super::payload::{Payload, Topic};
use crate::connector::Intake;
use crate::domain::failure::Failure;
use crate::domain::message::{EventType, Format};
use crate::domain::pull::TOLERANCE;
use crate::store::{Account, Arrival};

/// With no `payload`, the bytes could not be read, and triage will quarantine them.
pub fn arrival(account: &Account, payload: Option<&Payload>, mut raw: Vec<u8>, max_size: usize) -> Arrival {
    let id = payload.and_then(shared_name).map_or_else(|| account.message_id(&raw), |name| account.message_id(name));
    let oversize = (raw.len() > max_size).then_some(raw.len() as u64);
    raw.truncate(max_size);
    Arrival { oversize, ..Arrival::new(id, EventType::GithubPrUpdate, Format::Github, raw) }
}

fn shared_name(payload: &Payload) -> Option<String> {
    let update = payload.update()?;
    let what = match (update.topic, payload.action.as_str()) {
        (Topic::Pull, action @ ("opened" | "closed" | "reopened" | "review_requested")) => action,
        (Topic::Review, "submitted") => "submitted",
        // A list does not say whether a comment was edited, only what it reads now and since when.
        (Topic::Comment | Topic::ReviewComment, "created" | "edited") => "written",
        _ => return None,
    };
    let (topic, post): (&str, _) = (update.topic.into(), update.post);
    let body = post.body.as_deref().unwrap_or_default();
    let time = update.time()?.timestamp();
    Some(
        json!([update.thread(), topic, what, time, post.id, post.login(), post.title, body, update.reviewer()])
            .to_string(),
    )
}

/// That an event was taken, in terms that no later edit changes. It holds only keyed hashes, a number and a time.
pub struct Sighting {
    /// `seen <repository> <number> <event> `
    name: String,
    time: DateTime<Utc>,
}

/// Of a comment only its creation is sighted.
pub fn sighting(account: &Account, payload: &Payload) -> Option<Sighting> {
    let update = payload.update()?;
    let (topic, action): (&str, _) = (update.topic.into(), payload.action.as_str());
    let (event, time) = match (update.topic, action) {
        (Topic::Pull, "opened" | "closed" | "reopened" | "review_requested") => {
            (json!([action, update.post.id, update.reviewer()]), update.time()?)
        }
        (Topic::Review, "submitted") => (json!([topic, update.post.id?]), update.time()?),
        (Topic::Comment | Topic::ReviewComment, "created") => (json!([topic, update.post.id?]), update.time()?),
        _ => return None,
    };
    Some(Sighting {
        name: format!("{}{} ", prefix(account, &update.thread()), account.message_id(event.to_string())),
        time,
    })
}

/// A repository's recent pull requests sort together, so a commit of many item states writes few pages of their index.
fn prefix(account: &Account, thread: &str) -> String {
    let (repository, number) = thread.rsplit_once('#').unwrap_or_default();
    format!("seen {} {number:0>9} ", account.message_id(repository))
}

impl Sighting {
    pub fn item_state(&self) -> (String, Option<String>) {
        (format!("{}{}", self.name, self.time.timestamp()), Some(String::new()))
    }
}

/// The sightings in one pull request, each with its time.
pub struct Sightings(Vec<(String, DateTime<Utc>)>);

impl Sightings {
    pub async fn of(account: &Account, thread: &str, intake: &Intake) -> Result<Self, Failure> {
        let items: BTreeSet<_> =
            intake.item_states_under(&account.id, &prefix(account, thread)).await?.into_keys().collect();
        let time = |item: &str| DateTime::from_timestamp(item.rsplit_once(' ')?.1.parse().ok()?, 0);
        Ok(Self(items.iter().filter_map(|item| Some((item.clone(), time(item)?))).collect()))
    }

    /// Whether the event was ever sighted, whatever its time.
    pub fn include(&self, sighting: &Sighting) -> bool {
        self.0.iter().any(|(item, _)| item.starts_with(&sighting.name))
    }

    /// Uses up the nearest sighting of this event, so that one sighting never hides two events.
    pub fn claim(&mut self, sighting: &Sighting) -> bool {
        let same = self.0.iter().enumerate().filter(|(_, (item, _))| item.starts_with(&sighting.name));
        let nearest = same.map(|(index, (_, time))| ((*time - sighting.time).abs(), index)).min();
        nearest.filter(|(distance, _)| *distance <= TOLERANCE).map(|(_, index)| self.0.remove(index)).is_some()
    }

    /// The item states of events that the poller will not look at again.
    pub fn before(&self, time: DateTime<Utc>) -> impl Iterator<Item = &String> {
        self.0.iter().filter(move |(_, seen)| *seen < time - TOLERANCE).map(|(item, _)| item)
    }
}
