//! What is known of a pull request. Pure.
//!
//! Reports come late, twice and out of order. So each fact keeps GitHub's own time, and the newest one counts.

mod checks;
mod talk;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::checks::{Check, Checks, commit};
pub use self::talk::{Remark, RemarkKind, Talk};
use crate::domain::text;

pub const CHECKS_FAILED: &str = "checks_failed";
pub const REVIEW_STALE: &str = "review_stale";
/// How far apart the webhook's and the API's time for one event may lie.
pub const TOLERANCE: TimeDelta = TimeDelta::seconds(5);
/// A request that was older than this when Postroom began to watch is listed, but brings no reminder.
const ABANDONED: TimeDelta = TimeDelta::days(7);
pub const MAX_REVIEWERS: usize = 200;

/// What a delivery or a poll has told.
#[derive(Debug, Clone)]
pub enum Report {
    Pull(Box<PullReport>),
    /// With the commit's name, as [`commit`] gives it.
    Check(String, Check),
}

#[derive(Debug, Clone)]
pub struct PullReport {
    /// Names the pull request among those of every server.
    pub thread: String,
    pub snapshot: Snapshot,
    /// It tells of a push or a reopening, or was polled, so it replaces another snapshot of the same second.
    pub decisive: bool,
    pub changes: Vec<Change>,
    /// What happened before this is older than the source's `start`.
    pub quiet_before: Option<DateTime<Utc>>,
}

/// A pull request as it stood at one time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub as_of: DateTime<Utc>,
    pub repository: String,
    pub number: u64,
    pub title: String,
    pub link: Option<String>,
    pub author: Option<String>,
    /// Its author can push to the repository.
    pub by_staff: bool,
    /// Its branch is in the repository itself, so the code is the team's, whoever has proposed it.
    pub own_branch: bool,
    pub draft: bool,
    /// The hash of its newest commit.
    pub head: Option<String>,
    pub closed_at: Option<DateTime<Utc>>,
    pub merged: bool,
    /// The logins and teams that are asked to review, if the payload lists them.
    pub asked: Option<Vec<String>>,
}

#[derive(Debug, Clone)]
pub enum Change {
    Asked(String, DateTime<Utc>),
    NoLongerAsked(String, DateTime<Utc>),
    /// A mere comment has no verdict.
    Reviewed(String, DateTime<Utc>, Option<ReviewVerdict>),
    /// It was reopened, or is no draft any more.
    Ready(DateTime<Utc>),
}

/// In the order in which they win a tie. A dismissal keeps the time of its review.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewVerdict {
    ChangesRequested,
    Approved,
    Dismissed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Reviewer {
    /// The latest request.
    asked: Option<DateTime<Utc>>,
    /// The earliest snapshot that lists them. It stands in for a request that Postroom did not see.
    listed: Option<DateTime<Utc>>,
    /// The latest review, or withdrawal of the request.
    ended: Option<DateTime<Utc>>,
    verdict: Option<(DateTime<Utc>, ReviewVerdict)>,
    /// When the wait began that they were last reminded of.
    reminded: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pull {
    pub thread: String,
    pub snapshot: Snapshot,
    /// The names of the checks that fail on its newest commit.
    pub failing: Vec<String>,
    reviewers: BTreeMap<String, Reviewer>,
    ready_since: Option<DateTime<Utc>>,
    quiet_before: Option<DateTime<Utc>>,
    /// The commit whose failure was last announced.
    announced: Option<String>,
}

/// A message that follows from a pull request's state, in the form of a webhook's payload.
#[derive(Debug, Clone, PartialEq)]
pub struct Notice {
    /// Equal for two notices of one thing.
    pub identity: String,
    pub raw: Vec<u8>,
}

impl Pull {
    pub fn apply(&mut self, PullReport { thread, snapshot, decisive, changes, quiet_before }: PullReport) {
        for name in snapshot.asked.iter().flatten() {
            self.reviewer(name, |it| it.listed = Some(it.listed.unwrap_or(snapshot.as_of).min(snapshot.as_of)));
        }
        for change in changes {
            match change {
                Change::Asked(name, at) => self.reviewer(&name, |it| it.asked = it.asked.max(Some(at))),
                Change::NoLongerAsked(name, at) => self.reviewer(&name, |it| it.ended = it.ended.max(Some(at))),
                Change::Reviewed(name, at, verdict) => self.reviewer(&name, |it| {
                    it.ended = it.ended.max(Some(at));
                    it.verdict = it.verdict.max(verdict.map(|verdict| (at, verdict)));
                }),
                Change::Ready(at) => self.ready_since = self.ready_since.max(Some(at)),
            }
        }
        let by_staff = self.snapshot.by_staff || snapshot.by_staff;
        if self.thread.is_empty() || snapshot.replaces(&self.snapshot, decisive) {
            self.snapshot = snapshot;
        }
        (self.thread, self.snapshot.by_staff) = (thread, by_staff);
        self.quiet_before = self.quiet_before.or(quiet_before);
    }

    fn reviewer(&mut self, name: &str, change: impl FnOnce(&mut Reviewer)) {
        if self.reviewers.len() < MAX_REVIEWERS || self.reviewers.contains_key(name) {
            change(self.reviewers.entry(name.into()).or_default());
        }
    }

    pub fn is_open(&self) -> bool {
        self.snapshot.closed_at.is_none()
    }

    /// The name of its newest commit, while the checks on that matter.
    pub fn commit(&self) -> Option<String> {
        Some(commit(&self.snapshot.repository, self.snapshot.head.as_ref().filter(|_| self.is_open())?))
    }

    /// Who owes a review, and since when. Nobody owes one of a draft.
    pub fn waiting(&self) -> impl Iterator<Item = (&str, DateTime<Utc>)> {
        let Snapshot { as_of, asked: listed, draft, .. } = &self.snapshot;
        self.reviewers.iter().filter(move |_| self.is_open() && !draft).filter_map(move |(name, reviewer)| {
            let asked = reviewer.asked.or(reviewer.listed).filter(|asked| Some(*asked) > reviewer.ended)?;
            // No event says that a member's review has answered the request to their team.
            let is_dropped = *as_of > asked && listed.as_ref().is_some_and(|listed| !listed.contains(name));
            (!is_dropped).then(|| (name.as_str(), asked.max(self.ready_since.unwrap_or(asked))))
        })
    }

    pub fn reviewers_who_gave(&self, verdict: ReviewVerdict) -> Vec<&str> {
        let gave = |reviewer: &Reviewer| reviewer.verdict.is_some_and(|(_, given)| given == verdict);
        self.reviewers.iter().filter(|(_, reviewer)| gave(reviewer)).map(|(name, _)| name.as_str()).collect()
    }

    pub fn names(&self, login: &str) -> bool {
        self.snapshot.author.iter().chain(self.reviewers.keys()).any(|name| name.eq_ignore_ascii_case(login))
    }

    /// The waits that have yet to bring a reminder, each with the time from which that is counted.
    pub fn clocks(&self) -> impl Iterator<Item = (&str, DateTime<Utc>)> {
        self.waiting().filter_map(|(name, since)| {
            let reminded = self.reviewers.get(name)?.reminded.is_some_and(|earlier| since <= earlier + TOLERANCE);
            let start = self.quiet_before.unwrap_or(since);
            (!reminded && start - since < ABANDONED).then_some((name, since.max(start)))
        })
    }

    /// One notice for each wait whose clock `is_stale`, and never a second.
    pub fn remind(&mut self, is_stale: impl Fn(DateTime<Utc>) -> bool) -> Vec<Notice> {
        let stale: Vec<_> = self.clocks().filter(|(_, start)| is_stale(*start)).map(|(name, _)| name).collect();
        let waits = self.waiting().filter(|(name, _)| stale.contains(name));
        let waits: Vec<_> = waits.map(|(name, since)| (name.to_owned(), since)).collect();
        let notice = |(name, since): (String, DateTime<Utc>)| {
            self.reviewer(&name, |reviewer| reviewer.reminded = Some(since));
            let text = format!("{name} was asked for a review on {}.", since.format("%-d %B %Y at %H:%M UTC"));
            self.notice(REVIEW_STALE, &format!("{name} {}", since.timestamp()), Some(&name), text)
        };
        waits.into_iter().map(notice).collect()
    }

    /// Takes the results on its newest commit. The first failure there gives a notice.
    pub fn check(&mut self, checks: Option<&Checks>) -> Option<Notice> {
        let failures = checks.map(Checks::failures).unwrap_or_default();
        self.failing = failures.iter().map(|check| check.name.clone()).collect();
        let is_news = failures.iter().any(|check| Some(check.at) >= self.quiet_before);
        let head = self.snapshot.head.clone().filter(|head| is_news && self.announced.as_ref() != Some(head))?;
        let text = format!("Failed on commit {}: {}", text::cut(&head, 7), self.failing.join(", "));
        let notice = self.notice(CHECKS_FAILED, &head, None, text);
        self.announced = Some(head);
        Some(notice)
    }

    fn notice(&self, action: &str, occasion: &str, reviewer: Option<&str>, text: String) -> Notice {
        let Snapshot { repository, number, title, link, author, by_staff, own_branch, .. } = &self.snapshot;
        let payload = json!({
            "action": action,
            "repository": { "full_name": repository },
            "requested_reviewer": reviewer.map(|login| json!({ "login": login })),
            "pull_request": {
                "number": number, "title": title, "html_url": link, "body": text, "user": { "login": author },
                "author_association": if *by_staff || *own_branch { "COLLABORATOR" } else { "NONE" },
            },
        });
        Notice { identity: json!([self.thread, action, occasion]).to_string(), raw: payload.to_string().into_bytes() }
    }
}

impl Snapshot {
    fn replaces(&self, known: &Self, decisive: bool) -> bool {
        // Nothing reopens a merged pull request.
        if self.merged != known.merged {
            return self.merged;
        }
        let keeps_head_and_stays_closed = self.head == known.head && self.closed_at >= known.closed_at;
        self.as_of > known.as_of || self.as_of == known.as_of && (decisive || keeps_head_and_stays_closed)
    }

    /// Such as `acme/shop#12`.
    pub fn name(&self) -> String {
        format!("{}#{}", self.repository, self.number)
    }
}

/// A list of the digest and the console. An open pull request can be in several.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum PullList {
    #[strum(to_string = "Waiting for review")]
    Waiting,
    #[strum(to_string = "Failing checks")]
    Failing,
    #[strum(to_string = "Other open pull requests")]
    Other,
    #[strum(to_string = "Recently merged")]
    Merged,
}

impl PullList {
    /// Those that belong in this list. The longest wait comes first.
    pub fn among(self, pulls: &[Pull]) -> Vec<&Pull> {
        let waits_since = |pull: &Pull| pull.waiting().map(|(_, since)| since).min();
        let belongs = |pull: &&Pull| match self {
            Self::Waiting => waits_since(pull).is_some(),
            Self::Failing => !pull.failing.is_empty(),
            Self::Other => pull.is_open() && waits_since(pull).is_none() && pull.failing.is_empty(),
            Self::Merged => pull.snapshot.merged,
        };
        let mut found: Vec<_> = pulls.iter().filter(belongs).collect();
        found.sort_by_key(|pull| waits_since(pull).filter(|_| self == Self::Waiting));
        found
    }

    /// Whom it waits for, or what fails.
    pub fn detail(self, pull: &Pull) -> Option<String> {
        match self {
            Self::Waiting => Some(pull.waiting().map(|(name, _)| name).collect::<Vec<_>>().join(", ")),
            Self::Failing => Some(pull.failing.join(", ")),
            Self::Other | Self::Merged => None,
        }
    }
}
