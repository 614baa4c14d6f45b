//! What a payload tells of its pull request's state. Pure.

use chrono::{DateTime, Utc};

use super::payload::{Topic, Update, name};
use crate::domain::pull::{Change, MAX_REVIEWERS, PullReport, ReviewVerdict, Snapshot};
use crate::domain::text;

const MAX_TITLE_CHARS: usize = 256;

impl Update<'_> {
    pub fn report(&self) -> PullReport {
        PullReport {
            thread: self.thread(),
            snapshot: self.snapshot(),
            decisive: matches!(self.payload.action.as_str(), "synchronize" | "reopened"),
            changes: self.change().into_iter().collect(),
            quiet_before: None,
        }
    }

    fn snapshot(&self) -> Snapshot {
        let pull = self.pull;
        let people = pull.requested_reviewers.iter().flatten().flatten().filter_map(|user| user.login.as_deref());
        let teams = pull.requested_teams.iter().flatten().filter_map(|team| team.slug.as_deref());
        let asked = people.chain(teams).take(MAX_REVIEWERS).map(name).collect();
        // A comment's payload shows the pull request as an issue, which lacks its commit and its reviewers. So it
        // must replace no other snapshot.
        let as_of = pull.updated_at.filter(|_| self.topic != Topic::Comment).and_then(plausible).unwrap_or_default();
        let is_closed =
            pull.state.as_deref() == Some("closed") || self.topic == Topic::Pull && self.payload.action == "closed";
        Snapshot {
            as_of,
            repository: name(self.repository),
            number: self.number,
            title: text::one_line(pull.title.as_deref().unwrap_or_default(), MAX_TITLE_CHARS),
            link: pull.link().map(String::from),
            author: pull.login().map(name),
            by_staff: pull.is_by_a_member() || pull.is_from_a_private_branch(),
            own_branch: pull.is_from_its_own_repository(),
            draft: pull.draft == Some(true),
            head: pull.head.as_ref().and_then(|head| head.sha.clone()).filter(|hash| is_hash(hash)),
            closed_at: is_closed.then(|| pull.closed_at.and_then(plausible).unwrap_or(as_of)),
            merged: is_closed && pull.is_merged(),
            asked: pull.requested_reviewers.is_some().then_some(asked),
        }
    }

    pub fn change(&self) -> Option<Change> {
        let reviewer = || self.reviewer().map(name);
        Some(match (self.topic, self.payload.action.as_str()) {
            (Topic::Pull, "review_requested") => Change::Asked(reviewer()?, plausible(self.time()?)?),
            (Topic::Pull, "review_request_removed") => Change::NoLongerAsked(reviewer()?, plausible(self.time()?)?),
            (Topic::Pull, "reopened" | "ready_for_review") => Change::Ready(plausible(self.time()?)?),
            (Topic::Review, action @ ("submitted" | "dismissed")) => {
                let verdict = if action == "dismissed" { Some(ReviewVerdict::Dismissed) } else { self.verdict() };
                Change::Reviewed(name(self.post.login()?), plausible(self.post.submitted_at?)?, verdict)
            }
            _ => return None,
        })
    }

    /// Webhooks write a review's state in lower case, and the API in upper case.
    pub fn verdict(&self) -> Option<ReviewVerdict> {
        match self.post.state.as_deref()?.to_lowercase().as_str() {
            "approved" => Some(ReviewVerdict::Approved),
            "changes_requested" => Some(ReviewVerdict::ChangesRequested),
            "dismissed" => Some(ReviewVerdict::Dismissed),
            _ => None,
        }
    }
}

/// A hash becomes part of a URL's path as it stands.
pub fn is_hash(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Arithmetic on a time at the end of the calendar would overflow.
fn plausible(time: DateTime<Utc>) -> Option<DateTime<Utc>> {
    (0..i64::from(u32::MAX)).contains(&time.timestamp()).then_some(time)
}
