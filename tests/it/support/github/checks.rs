//! Checks. None of them names its pull request, as with a fork's, and none moves that pull request's `updated_at`.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde_json::json;

use super::{Delivery, Repository};

/// For a path that lists checks: the answer's field, and the key of its rows.
pub fn list(path: &str, query: &BTreeMap<String, String>) -> Option<(&'static str, String)> {
    let (field, hash) = match path.split('/').collect::<Vec<_>>()[..] {
        ["commits", hash, "check-runs"] => ("check_runs", hash),
        ["commits", hash, "status"] => ("statuses", hash),
        ["actions", "runs"] => ("workflow_runs", query["head_sha"].as_str()),
        _ => return None,
    };
    Some((field, format!("{field} {hash}")))
}

impl Repository {
    /// A run of Actions with two jobs ends on the newest commit, and so does an outside service's status.
    pub fn end_checks(&mut self, number: u64, conclusion: &str) -> Vec<Delivery> {
        self.clock += TimeDelta::minutes(1);
        let (hash, now) = (self.pulls[&number]["head"]["sha"].as_str().unwrap().to_owned(), self.now());
        let ended = |name: &str| {
            json!({
                "id": 77, "name": name, "head_sha": hash, "status": "completed", "conclusion": conclusion,
                "completed_at": now, "updated_at": now, "check_suite": { "id": 77 }, "check_suite_id": 77,
                "pull_requests": [],
            })
        };
        let status = json!({ "sha": hash, "context": "coverage", "state": conclusion, "updated_at": now });
        let lists = [
            ("check_runs", vec![ended("test"), ended("lint")]),
            ("workflow_runs", vec![ended("CI")]),
            ("statuses", vec![status.clone()]),
        ];
        self.lists.extend(lists.map(|(field, rows)| (format!("{field} {hash}"), rows)));
        let events = [("check_run", "test"), ("check_run", "lint"), ("check_suite", "CI"), ("workflow_run", "CI")];
        let events = events.map(|(event, name)| self.sent(event, json!({ "action": "completed", event: ended(name) })));
        events.into_iter().chain([self.sent("status", status)]).collect()
    }
}
