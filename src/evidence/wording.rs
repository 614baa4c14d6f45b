//! The words that the page and the terminal share.

use std::fmt;

use chrono::{DateTime, TimeDelta, Utc};

use super::entry::{CheckOutcome, Ending, Role};
use super::manifest::{BundleKind, Status};
use super::receipt::{CallOutcome, Provenance};
use super::standing::{OpenItems, Reconciliation, Trouble};
use super::summary::{Calls, Part, Summary, Table};
use super::verify::Signer;
use crate::domain::action::{ActionKind, ActionState, Mode};
use crate::domain::failure::FailureKind;
use crate::domain::message::Defect;
use crate::domain::text::{self, count};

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

pub fn signer(signer: Signer) -> &'static str {
    match signer {
        Signer::Trusted => "trusted",
        Signer::Untrusted => "not trusted",
        Signer::Unchecked => "unchecked: anyone could have signed it; give the operator's key with --key",
    }
}

pub fn range(summary: &Summary) -> String {
    let Summary { start, end, left_out, .. } = summary;
    match (end.n > start.n, left_out) {
        (false, _) => "none".to_owned(),
        (true, 0) if !summary.proofs => format!("{} to {}", start.n + 1, end.n),
        (true, _) if summary.proofs => format!("{} of {}, each with its proof", end.n - left_out, end.n),
        (true, _) => format!("{} to {}, {left_out} of them only as digests", start.n + 1, end.n),
    }
}

pub fn period(summary: &Summary) -> Option<String> {
    Some(format!("{} to {}", time(summary.first_at?), time(summary.last_at?)))
}

/// "2 days 3 hours": the largest unit, and the one after it.
pub fn span(length: TimeDelta) -> String {
    let seconds = length.num_seconds().max(0);
    let units = [(seconds / 86_400, "day"), (seconds / 3600 % 24, "hour"), (seconds / 60 % 60, "minute")];
    let largest = units.into_iter().skip_while(|(n, _)| *n == 0).take(2).filter(|(n, _)| *n > 0);
    let words: Vec<_> = largest.map(|(n, unit)| count(n, unit)).collect();
    if words.is_empty() { count(seconds, "second") } else { words.join(" ") }
}

/// "3 put right, 1 closed", without the shares of zero.
pub fn shares(shares: &[(u64, &str)]) -> String {
    shares.iter().filter(|(n, _)| *n > 0).map(|(n, words)| format!("{n} {words}")).collect::<Vec<_>>().join(", ")
}

pub fn times(n: u64) -> String {
    match n {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => format!("{n} times"),
    }
}

pub fn capitalised(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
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
        BundleKind::Daemon | BundleKind::Run => {
            summary.standing.as_ref().map_or_else(|| why_since_start(summary), standing)
        }
        BundleKind::Export => vec!["An extract of the ledger. Its status does not judge the work in it.".to_owned()],
    };
    if summary.proofs {
        why.push(
            "The proofs show that each entry is in the ledger. They cannot show that no entry was left out.".into(),
        );
    }
    if let Some(n) = summary.counts.messages.get("quarantined").filter(|_| summary.standing.is_none()) {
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
        why.extend(bad_checks(summary).chain(why_since_start(summary)));
    }
    if campaign.channels == 0 && summary.counts.actions.contains_key("escalate") {
        why.push("No channel is configured, so the notification went to standard error.".to_owned());
    }
    why
}

/// What stands at the end of a bundle or a series, in a few sentences.
pub fn standing(standing: &OpenItems) -> Vec<String> {
    let mut why = Vec::new();
    if standing.status() == Status::Completed {
        why.push("No source and no action was left failing.".to_owned());
    }
    let mut alike = Vec::<(String, u64)>::new();
    for item in &standing.items {
        let sentence = trouble(&item.trouble);
        match alike.iter_mut().find(|(known, _)| *known == sentence) {
            Some((_, times)) => *times += 1,
            None => alike.push((sentence, 1)),
        }
    }
    let further = alike.iter().skip(MAX_NAMED).fold(standing.unlisted, |sum, (_, times)| sum.saturating_add(*times));
    why.extend(alike.into_iter().take(MAX_NAMED).map(|(sentence, times)| match times {
        1 => sentence,
        _ => format!("{sentence} The same holds for {} more.", times - 1),
    }));
    why.extend((further > 0).then(|| format!("Further unsettled problems: {further}.")));
    why
}

/// One thing that has gone wrong, as a sentence.
pub fn trouble(trouble: &Trouble) -> String {
    match trouble {
        Trouble::Unhealthy { part, failure: kind } if part.role == Role::Source => {
            format!("The last sync of {part} failed: {}.", failure(*kind))
        }
        Trouble::Unhealthy { part, failure: kind } => format!("The last use of {part} failed: {}.", failure(*kind)),
        Trouble::Quarantined { defect: kind, .. } => format!("A message is in quarantine: {}.", defect(*kind)),
        Trouble::Action { kind, state, failure, .. } => {
            let (action, cause) = (action(*kind), cause(*failure));
            capitalised(&match state {
                ActionState::Ready => format!("The last attempt at {action} failed, and another is due: {cause}."),
                ActionState::Unknown => {
                    format!("{action} may or may not have gone out: {cause}. Nobody has settled it.")
                }
                _ => format!("{action} failed: {cause}. Nobody has settled it."),
            })
        }
    }
}

/// "an escalation".
pub fn action(kind: ActionKind) -> &'static str {
    match kind {
        ActionKind::Draft => "a draft",
        ActionKind::Withdraw => "the withdrawal of a draft",
        ActionKind::Archive => "a move to the archive",
        ActionKind::Restore => "a move back to the inbox",
        ActionKind::Escalate => "an escalation",
        ActionKind::Alert => "an alert",
        ActionKind::Notify => "a notification",
        ActionKind::Send => "a reply by mail",
        ActionKind::Reply => "a reply",
    }
}

/// Only a restore leaves an action in doubt without a failure.
pub fn cause(kind: Option<FailureKind>) -> &'static str {
    kind.map_or("it may have gone out after the restored backup was made", failure)
}

pub fn defect(defect: Defect) -> &'static str {
    match defect {
        Defect::TooLarge => "it is over the size limit",
        Defect::TooDeep => "its parts are nested too deeply",
        Defect::Malformed => "it is malformed",
        Defect::Crashes => "handling it ended the process several times",
    }
}

pub fn reconciliation(latest: &Reconciliation) -> String {
    let Reconciliation { source, listed, accounted, before_start, unsure, recovered, .. } = latest;
    let doubt = unsure.map(|mails| format!(" Of the older ones, {mails} may be new after all, and got no label."));
    format!(
        "The inbox of {source} held {}: {accounted} already stored, {before_start} from before Postroom's start, and \
         {recovered} not stored until then.{}",
        count(*listed, "mail"),
        doubt.unwrap_or_default()
    )
}

/// For a bundle that knows only of the failures in its own range: an acceptance run's, or a sealed one of format 1.
fn why_since_start(summary: &Summary) -> Vec<String> {
    if summary.status == Status::Completed {
        return vec![
            "Nothing that failed in this bundle since its last start was left failing.".to_owned(),
            "It has format 1, which does not say what stood from before. Show its whole folder to see that.".to_owned(),
        ];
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
