//! The fuzz target for a payload, as a message and as news of its pull request or a check.

use serde_json::json;

use super::checks::Kind;
use super::payload::Payload;
use crate::connector::fuzz::{TEXT, TIME, take_in};
use crate::domain::message::Format;
use crate::domain::pull::Pull;
use crate::fuzz::{Target, json_bytes};

pub const GITHUB: Target = Target {
    name: "github",
    samples,
    words: "null|true|\\n|opened|closed|edited|reopened|synchronize|dismissed|review_request_removed|ready_for_review|\
        changes_requested|check_suite|workflow_run|\"thread\":{},|Bot|MEMBER|Fixes #1",
    check,
};

fn samples() -> Vec<Vec<u8>> {
    let (repository, user) = (json!({ "full_name": "acme/shop" }), json!({ "login": "ada", "type": "User" }));
    let branch = json!({ "sha": "0123abcd", "ref": "tidy", "repo": repository });
    let post = json!({ "id": 1, "number": 2, "title": "Tidy", "body": TEXT, "user": user, "state": "approved",
        "html_url": "https://example.net/2", "created_at": TIME, "updated_at": TIME, "submitted_at": TIME,
        "author_association": "NONE", "head": branch, "base": branch, "requested_reviewers": [user, null] });
    let run = json!({ "head_sha": "0123abcd", "name": "test", "conclusion": "failure", "completed_at": TIME });
    json_bytes(&[
        json!({ "action": "labeled", "repository": repository, "pull_request": post, "label": { "name": "bug" } }),
        json!({ "action": "review_requested", "repository": repository, "pull_request": post,
            "requested_reviewer": user }),
        json!({ "action": "submitted", "repository": repository, "pull_request": post, "review": post }),
        json!({ "action": "created", "repository": repository, "issue": post, "comment": post, "sender": user }),
        json!({ "action": "completed", "repository": repository, "check_run": run }),
    ])
}

fn check(raw: &[u8]) -> bool {
    let payload = Payload::parse(raw).ok();
    if let Some(update) = payload.as_ref().and_then(Payload::update) {
        let mut pull = Pull::default();
        pull.apply(update.report());
        pull.remind(|_| true);
    }
    let kinds = [Kind::CheckRun, Kind::CheckSuite, Kind::WorkflowRun, Kind::Status];
    let is_result = kinds.map(|kind| kind.report(raw).is_some()).contains(&true);
    take_in(Format::Github, raw) || is_result
}
