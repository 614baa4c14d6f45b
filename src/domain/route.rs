//! Which channels hear of a message.

use crate::domain::action::Destination;
use crate::domain::message::{EventType, Message};
use crate::domain::rights::matches;
use crate::domain::verdict::Label;

/// The sources of the events that Postroom takes in with no `[[source]]`, as `log` shows them.
pub const BUILT_IN_SOURCES: [&str; 5] = ["api", "agent", "approvals", "process", crate::domain::timer::UNNAMED];

/// Each `action` of GitHub's events about a pull request, its reviews and its comments, and those that Postroom derives.
pub const PULL_REQUEST_ACTIONS: [&str; 33] = [
    "approved",
    "assigned",
    "auto_merge_disabled",
    "auto_merge_enabled",
    "changes_requested",
    "checks_failed",
    "closed",
    "converted_to_draft",
    "created",
    "deleted",
    "demilestoned",
    "dequeued",
    "dismissed",
    "edited",
    "enqueued",
    "labeled",
    "locked",
    "milestoned",
    "opened",
    "pinned",
    "ready_for_review",
    "reopened",
    "resolved",
    "review_request_removed",
    "review_requested",
    "review_stale",
    "submitted",
    "synchronize",
    "unassigned",
    "unlabeled",
    "unlocked",
    "unpinned",
    "unresolved",
];

/// A message matches when it meets every condition that is given, and a condition by any of its values.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Route {
    pub sources: Vec<String>,
    pub event_types: Vec<EventType>,
    pub labels: Vec<Label>,
    /// GitHub's actions.
    pub actions: Vec<String>,
    /// As `owner/name`, or patterns with `*`, in lower case.
    pub repositories: Vec<String>,
    /// Logins, and teams without their organisation.
    pub reviewers: Vec<String>,
    pub channels: Vec<String>,
    /// The named agent or workflow that reads the message. The channels get its answer in place of the message.
    pub agent: Option<String>,
}

impl Route {
    pub fn matches(&self, source: &str, message: &Message, label: Label) -> bool {
        fn allows<T>(values: &[T], is: impl Fn(&T) -> bool) -> bool {
            values.is_empty() || values.iter().any(is)
        }
        let pull = message.pull_request.as_ref();
        let reviewer = pull.and_then(|pull| pull.reviewer.as_deref());
        allows(&self.sources, |name| name == source)
            && allows(&self.event_types, |event_type| *event_type == message.event_type)
            && allows(&self.labels, |wanted| *wanted == label)
            && allows(&self.actions, |action| pull.is_some_and(|pull| covers(action, &pull.action)))
            && allows(&self.repositories, |pattern| {
                pull.is_some_and(|it| matches(pattern, &it.repository.to_lowercase()))
            })
            && allows(&self.reviewers, |wanted| reviewer.is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
    }
}

/// GitHub calls every review `submitted`, whatever its verdict.
fn covers(wanted: &str, action: &str) -> bool {
    wanted == action || wanted == "submitted" && matches!(action, "approved" | "changes_requested")
}

/// The channels that the message names itself, else those of every route that it matches. None when nothing says.
pub fn channels(routes: &[Route], source: &str, message: &Message, label: Label) -> Option<Vec<Destination>> {
    let matching: Vec<_> = routes.iter().filter(|route| route.matches(source, message, label)).collect();
    let mut names = match (message.channels.as_slice(), matching.as_slice()) {
        ([], []) => return None,
        ([], routes) => routes.iter().flat_map(|route| route.channels.clone()).collect(),
        (own, _) => own.to_vec(),
    };
    names.sort();
    names.dedup();
    Some(names.into_iter().map(Destination::Channel).collect())
}
