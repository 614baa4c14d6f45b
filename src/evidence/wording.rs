//! The words that the page and the terminal share.

use std::fmt;

use chrono::{DateTime, Utc};

use super::entry::{CheckOutcome, Ending, Role};
use super::manifest::{BundleKind, Status};
use super::receipt::{CallOutcome, Provenance};
use super::summary::{Calls, Part, Summary, Table};
use crate::action::Mode;
use crate::failure::FailureKind;
use crate::text::{self, count};

const MAX_ID_CHARS: usize = 80;
/// Checks and sources named among the reasons for a status.
const MAX_NAMED: usize = 5;

/// In a stranger's bundle an id can be anything.
pub fn id(id: &str) -> String {
    text::one_line(id, MAX_ID_CHARS)
}

pub fn time(at: DateTime<Utc>) -> impl fmt::Display {
    at.format("%Y-%m-%d %H:%M:%S UTC")
}

pub fn step_time(at: DateTime<Utc>) -> impl fmt::Display {
    at.format("%b %d %H:%M:%S")
}

pub fn failure(failure: FailureKind) -> &'static str {
    match failure {
        FailureKind::Transient => "a temporary fault",
        FailureKind::Permanent => "a permanent fault",
        FailureKind::Blocked => "a credential is missing or refused",
        FailureKind::Unknown => "no answer came, so the outcome is unknown",
    }
}

pub fn provenance(summary: &Summary) -> &'static str {
    match summary.provenance {
        Provenance::Provider => "every call went over publicly verified TLS to an outside service",
        Provenance::Local if summary.calls.is_empty() => "no call was recorded",
        Provenance::Local => "at least one call was local, or not over publicly verified TLS",
    }
}

pub fn range(summary: &Summary) -> String {
    let Summary { start, end, left_out, .. } = summary;
    match (end.n > start.n, left_out) {
        (false, _) => "none".to_owned(),
        (true, 0) => format!("{} to {}", start.n + 1, end.n),
        (true, _) => format!("{} to {}, {left_out} of them only as digests", start.n + 1, end.n),
    }
}

pub fn period(summary: &Summary) -> Option<String> {
    Some(format!("{} to {}", time(summary.first_at?), time(summary.last_at?)))
}

/// "3 received, 1 repeated".
pub fn table(table: &Table) -> String {
    let mut counts: Vec<_> = table.iter().collect();
    counts.sort_by_key(|(name, n)| (*name != "planned", std::cmp::Reverse(**n)));
    counts.iter().map(|(name, n)| format!("{n} {}", name.replace('_', " "))).collect::<Vec<_>>().join(", ")
}

/// Each table of counts that is not empty, under a heading.
pub fn counts(summary: &Summary) -> Vec<(&str, String)> {
    let counts = &summary.counts;
    [("messages", &counts.messages), ("labels", &counts.labels)]
        .into_iter()
        .chain(counts.actions.iter().map(|(kind, events)| (kind.as_str(), events)))
        .chain([("syncs", &counts.syncs), ("checks", &counts.checks), ("calls", &counts.calls)])
        .filter(|(_, counts)| !counts.is_empty())
        .map(|(heading, counts)| (heading, table(counts)))
        .collect()
}

/// Why the bundle has its status, and what else a reviewer should not miss.
pub fn why(summary: &Summary) -> Vec<String> {
    let mut why = match summary.kind {
        BundleKind::Preflight => why_preflight(summary),
        BundleKind::Acceptance => why_acceptance(summary),
        BundleKind::Daemon | BundleKind::Run => why_sealed(summary),
        BundleKind::Export => vec!["An extract of the ledger. Its status does not judge the work in it.".to_owned()],
    };
    if let Some(n) = summary.counts.messages.get("quarantined") {
        why.push(format!("{} could not be handled and went into quarantine, untouched.", count(*n, "message")));
    }
    if summary.mode == Some(Mode::Shadow) {
        why.push("Shadow mode: actions on messages were decided and recorded, and not performed.".to_owned());
    }
    why
}

fn why_preflight(summary: &Summary) -> Vec<String> {
    let lead = match summary.status {
        _ if summary.checks.is_empty() => "Nothing was checked.".to_owned(),
        Status::PreflightPassed => format!("No check failed: {}.", table(&summary.counts.checks)),
        Status::Blocked => "A credential is missing or refused.".to_owned(),
        _ => format!("Not every check passed: {}.", table(&summary.counts.checks)),
    };
    std::iter::once(lead).chain(bad_checks(summary)).collect()
}

fn bad_checks(summary: &Summary) -> impl Iterator<Item = String> {
    let bad = summary.checks.iter().filter(|check| check.outcome >= CheckOutcome::Failed).take(MAX_NAMED);
    bad.map(|check| format!("Check of {}, {}: {}.", check.component, check.capability, check.outcome))
}

fn why_acceptance(summary: &Summary) -> Vec<String> {
    let held = summary.gates.iter().filter(|gate| gate.held).count();
    let mut why = vec![match summary.status {
        Status::Passed => "Every gate held, at the real provider.".to_owned(),
        Status::Rehearsed => {
            "Every gate held, but not every call went to a real provider over verified TLS.".to_owned()
        }
        Status::Blocked => "A credential is missing or refused, so this bundle is not evidence.".to_owned(),
        _ => format!("Only {held} of {} held.", count(summary.gates.len(), "gate")),
    }];
    let Some(campaign) = &summary.campaign else { return why };
    match campaign.ending {
        Some(Ending::TimedOut) => why.push("The run timed out.".to_owned()),
        Some(Ending::Interrupted) => why.push("The run was interrupted.".to_owned()),
        _ => {}
    }
    if matches!(summary.status, Status::Blocked | Status::Failed) {
        why.extend(bad_checks(summary).chain(why_sealed(summary)));
    }
    if campaign.channels == 0 && summary.counts.actions.contains_key("escalate") {
        why.push("No channel is configured, so the notification went to standard error.".to_owned());
    }
    why
}

fn why_sealed(summary: &Summary) -> Vec<String> {
    if summary.status == Status::Completed {
        return vec!["No source and no action was left failing.".to_owned()];
    }
    let stopped = summary.sources.iter().filter_map(|sync| Some((&sync.source, sync.failure?))).take(MAX_NAMED);
    let sources = stopped.map(|(source, kind)| format!("The last sync of {source} failed: {}.", failure(kind)));
    let actions = summary.counts.failing.iter().filter(|(kind, _)| *kind != "sync").map(|(kind, failures)| {
        let actions = count(failures.values().sum::<u64>(), &format!("{kind} action"));
        format!("The last attempt at {actions} failed ({}).", table(failures))
    });
    sources.chain(actions).collect()
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.role {
            Role::Store => write!(f, "the store ({})", self.kind),
            role => write!(f, "{role} {} ({})", self.position, self.kind),
        }
    }
}

impl Calls {
    /// "refused 401 invalid_credentials".
    pub fn answer(&self) -> String {
        let outcome = self.outcome.to_string().replace('_', " ");
        let details = self.status.map(|status| status.to_string()).into_iter().chain(self.code.clone());
        std::iter::once(outcome).chain(details).collect::<Vec<_>>().join(" ")
    }
}

/// "imap UID MOVE ×2", with the answer unless that is a plain yes.
impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.service, self.route)?;
        if self.count > 1 {
            write!(f, " ×{}", self.count)?;
        }
        if self.outcome != CallOutcome::Ok || self.status.is_some() {
            write!(f, ": {}", self.answer())?;
        }
        Ok(())
    }
}
