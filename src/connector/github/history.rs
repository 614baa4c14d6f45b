//! From a pull request and its lists to the payloads that a webhook would have brought. Pure.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};

use super::identity::{self, Sightings};
use super::payload::{Payload, Post, Topic};
use crate::domain::pull::{PullReport, TOLERANCE};
use crate::store::{Account, Arrival, ItemStates};

/// A row of the list of pull requests.
pub struct Pull {
    /// As GitHub spells it now.
    pub repository: String,
    pub number: u64,
    pub updated_at: DateTime<Utc>,
    pub closed_at: Option<DateTime<Utc>>,
    row: Value,
}

pub struct Lists {
    pub events: Vec<Value>,
    pub reviews: Vec<Value>,
    pub comments: Vec<Value>,
    pub review_comments: Vec<Value>,
}

impl Pull {
    /// Gives the row back if it is none.
    pub fn read(mut row: Value, configured: &str) -> Result<Self, Value> {
        let Ok(Post { number: Some(number), updated_at: Some(updated_at), closed_at, .. }) = Post::deserialize(&row)
        else {
            return Err(row);
        };
        let repository = row.pointer("/base/repo/full_name").and_then(Value::as_str).unwrap_or(configured).to_owned();
        // Two whole repositories are nine tenths of a row. These fields tell a fork, and a private repository.
        for side in ["/base/repo", "/head/repo"] {
            if let Some(Value::Object(repository)) = row.pointer_mut(side) {
                repository.retain(|field, _| ["id", "full_name", "private"].contains(&field.as_str()));
            }
        }
        Ok(Self { repository, number, updated_at, closed_at, row })
    }

    fn payload(&self, action: &str, rest: Value) -> Value {
        with(json!({ "action": action, "repository": { "full_name": self.repository } }), rest)
    }

    fn opened(&self) -> Value {
        self.payload("opened", json!({ "pull_request": self.row }))
    }

    /// The row as it stood at an event, as far as that can be told.
    fn changed(&self, action: &str, event: &Value, then: Value) -> Value {
        let rest = json!({
            "pull_request": with(self.row.clone(), then),
            "sender": event.get("review_requester").or(event.get("actor")),
            "requested_reviewer": event.get("requested_reviewer"),
            "requested_team": event.get("requested_team"),
        });
        self.payload(action, rest)
    }

    fn events(&self, events: &[Value]) -> Vec<Value> {
        let time = |event: &Value| event.get("created_at")?.as_str()?.parse::<DateTime<Utc>>().ok();
        // The row has the last closing's exact time, and tells whether it was a merge.
        let near = |event: &Value| time(event).zip(self.closed_at).is_some_and(|(a, b)| (a - b).abs() <= TOLERANCE);
        let last_closing = events.iter().rposition(|event| name(event) == "closed" && near(event));
        let mut payloads = Vec::new();
        for (index, event) in events.iter().enumerate() {
            let at = time(event);
            let then = match name(event) {
                "closed" if Some(index) == last_closing => json!({}),
                "closed" => json!({ "updated_at": at, "closed_at": at, "merged_at": null, "merged": false }),
                "reopened" | "review_requested" => json!({ "updated_at": at }),
                _ => continue,
            };
            payloads.push(self.changed(name(event), event, then));
        }
        if self.closed_at.is_some() && last_closing.is_none() {
            payloads.push(self.changed("closed", &Value::Null, json!({})));
        }
        payloads
    }

    fn payloads(&self, lists: Lists) -> Vec<Value> {
        let submitted = |review: &Value| review.get("submitted_at").is_some_and(|time| !time.is_null());
        let mut payloads = vec![self.opened()];
        payloads.extend(self.events(&lists.events));
        for review in lists.reviews.into_iter().filter(submitted) {
            payloads.push(self.payload("submitted", json!({ "pull_request": self.row, "review": review })));
        }
        for comment in lists.review_comments {
            payloads.push(self.payload("created", json!({ "pull_request": self.row, "comment": comment })));
        }
        let issue = with(self.row.clone(), json!({ "pull_request": {} }));
        for comment in lists.comments {
            payloads.push(self.payload("created", json!({ "issue": issue, "comment": comment })));
        }
        payloads
    }

    /// Its state, from all of its events and reviews, however old.
    pub fn report(
        &self,
        events: &[Value],
        reviews: &[Value],
        quiet_before: Option<DateTime<Utc>>,
    ) -> Option<PullReport> {
        let events = events.iter().map(|it| self.changed(name(it), it, json!({ "updated_at": it.get("created_at") })));
        let reviews =
            reviews.iter().map(|it| self.payload("submitted", json!({ "pull_request": self.row, "review": it })));
        let changes = events.chain(reviews).filter_map(|it| Payload::deserialize(it).ok()?.update()?.change());
        let report = Payload::deserialize(self.opened()).ok()?.update()?.report();
        Some(PullReport { decisive: true, changes: changes.collect(), quiet_before, ..report })
    }

    pub fn thread(&self) -> Option<String> {
        Some(Payload::deserialize(self.opened()).ok()?.update()?.thread())
    }

    /// What has happened from `since` on and is not among `sightings`, oldest first, and the item states that sight it.
    pub fn news(
        &self,
        lists: Lists,
        since: Option<DateTime<Utc>>,
        mut sightings: Sightings,
        account: &Account,
        max_size: usize,
    ) -> (Vec<Arrival>, ItemStates) {
        let recent = |time: Option<DateTime<Utc>>| time.is_none() || time >= since;
        let (mut found, mut item_states, mut recent_reviews) = (Vec::new(), ItemStates::new(), HashSet::new());
        for mut value in self.payloads(lists) {
            let payload = Payload::deserialize(&value).ok();
            let update = payload.as_ref().and_then(Payload::update);
            let time = update.as_ref().and_then(|update| update.time());
            if !recent(time) {
                continue;
            }
            let sighting = payload.as_ref().and_then(|payload| identity::sighting(account, payload));
            if let Some((update, sighting)) = update.zip(sighting) {
                let post = update.post;
                if update.topic == Topic::Review {
                    recent_reviews.extend(post.id);
                }
                if matches!(update.topic, Topic::Comment | Topic::ReviewComment) {
                    // A review's comments are written in private, perhaps days before it is submitted.
                    let with_review = post.pull_request_review_id.is_some_and(|id| recent_reviews.contains(&id));
                    if sightings.include(&sighting) || !(recent(post.created_at) || with_review) {
                        value = with(value, json!({ "action": "edited" }));
                    } else {
                        item_states.push(sighting.item_state());
                    }
                } else if sightings.claim(&sighting) {
                    continue;
                } else {
                    item_states.push(sighting.item_state());
                }
            }
            found.push((time, identity::arrival(account, payload.as_ref(), value.to_string().into_bytes(), max_size)));
        }
        found.sort_by_key(|(time, _)| *time);
        (found.into_iter().map(|(_, arrival)| arrival).collect(), item_states)
    }
}

fn name(event: &Value) -> &str {
    event.get("event").and_then(Value::as_str).unwrap_or_default()
}

fn with(mut object: Value, fields: Value) -> Value {
    if let (Value::Object(object), Value::Object(fields)) = (&mut object, fields) {
        object.extend(fields);
    }
    object
}
