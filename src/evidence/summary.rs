//! What a range of the ledger adds up to. The writer and the verifier both work it out here, in one pass.
//!
//! Old bundles must keep verifying. So a field or a table of counts that is added takes `#[serde(default)]`, and what
//! exists never counts an existing fact differently.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chain::{Head, Sha};
use super::entry::{CheckOutcome, Component, Entry, Fact, Role};
use super::gates::{Campaign, Gate, Rules, Trial};
use super::manifest::{BundleKind, Status};
use super::receipt::{CallOutcome, Provenance, Receipt};
use super::standing::OpenItems;
use crate::domain::action::{ActionKind, ActionState, Mode};
use crate::domain::case::CaseChange;
use crate::domain::failure::FailureKind;
use crate::domain::id::Literal;
use crate::domain::text;

/// Checks, and sources, that a summary names. Those beyond still count towards the status.
const MAX_ROWS: usize = 500;
/// Different calls in one list.
const MAX_CALLS: usize = 100;
/// Failures that are watched for a recovery. One beyond these stands until the next start.
const MAX_FAILING: usize = 1_000_000;
const MAX_TERM_CHARS: usize = 120;

/// Counts by name. A count of zero is left out.
pub type Table = BTreeMap<String, u64>;

// `deserialize_with` makes an optional field required, so that dropping it from the file cannot hide its value.

/// `summary.json`: a function of the bundle's kind, its ledger, and what the sealed bundle before hands on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub kind: BundleKind,
    pub status: Status,
    pub provenance: Provenance,
    /// The chain before the first line.
    pub start: Head,
    /// The chain after the last line.
    pub end: Head,
    /// Entries between the two that are given only as a digest or, beside proofs, not at all.
    pub left_out: u64,
    /// Each entry comes with an inclusion proof, in place of a link.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proofs: bool,
    /// The hashes of the perfect subtrees of the tree before the first line, largest first. Only in a sealed bundle,
    /// from format 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frontier: Option<Vec<Sha>>,
    /// What stands after the last line. Only in a sealed bundle, from format 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<OpenItems>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub first_at: Option<DateTime<Utc>>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub last_at: Option<DateTime<Utc>>,
    /// As of the last start in the range.
    #[serde(deserialize_with = "Option::deserialize")]
    pub mode: Option<Mode>,
    pub checks: Vec<Check>,
    /// Each source's last sync since the last start.
    pub sources: Vec<LastSync>,
    pub counts: Counts,
    pub calls: Vec<Calls>,
    /// Only in an acceptance bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub campaign: Option<Campaign>,
    /// Only in an acceptance bundle, in the order of its `protocol.json`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<Gate>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// By outcome.
    pub checks: Table,
    /// Completed, quiet and failed.
    pub syncs: Table,
    /// By what happened to them.
    pub messages: Table,
    pub labels: Table,
    /// By kind, then by event: planned, shadow, deferred, or the state in which an attempt left the action.
    pub actions: BTreeMap<String, Table>,
    /// By outcome.
    pub calls: Table,
    /// What failed in this range since its last start and did not recover: by `sync` or the action's kind, then by
    /// failure. Format 1 took its status from this.
    pub failing: BTreeMap<String, Table>,
}

/// An entry of the configuration, by its position among those of its role.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    pub role: Role,
    pub kind: String,
    pub position: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub component: Part,
    pub capability: String,
    pub outcome: CheckOutcome,
    pub calls: Vec<Calls>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastSync {
    pub source: Part,
    #[serde(deserialize_with = "Option::deserialize")]
    pub failure: Option<FailureKind>,
    pub calls: Vec<Calls>,
}

/// Calls that differ only in their time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Calls {
    pub service: String,
    pub route: String,
    pub outcome: CallOutcome,
    #[serde(deserialize_with = "Option::deserialize")]
    pub status: Option<u16>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub code: Option<String>,
    pub provenance: Provenance,
    pub count: u64,
    /// In total.
    pub millis: u64,
}

impl Calls {
    /// In the order in which each first appears.
    pub fn of(receipts: &[Receipt]) -> Vec<Self> {
        let mut list = Vec::new();
        receipts.iter().for_each(|receipt| Self::add(&mut list, receipt));
        list
    }

    fn add(list: &mut Vec<Self>, receipt: &Receipt) {
        let Receipt { outcome, status, provenance, millis, .. } = *receipt;
        let (service, route, code) = (clip(&receipt.service), clip(&receipt.route), receipt.code.as_ref().map(clip));
        let key = (&route, &service, outcome, status, &code, provenance);
        let room = list.len() < MAX_CALLS;
        match list.iter_mut().find(|c| (&c.route, &c.service, c.outcome, c.status, &c.code, c.provenance) == key) {
            Some(known) => (known.count, known.millis) = (known.count + 1, known.millis.saturating_add(millis)),
            None if room => list.push(Self { service, route, outcome, status, code, provenance, count: 1, millis }),
            None => {}
        }
    }
}

impl From<&Component> for Part {
    fn from(component: &Component) -> Self {
        Self { role: component.role, kind: clip(&component.kind), position: component.position }
    }
}

/// In a stranger's ledger a term can be anything.
fn clip(term: &Literal) -> String {
    text::one_line(term.as_str(), MAX_TERM_CHARS)
}

/// A summary in the making.
#[derive(Debug, Default)]
pub struct Tally {
    entries: u64,
    first_at: Option<DateTime<Utc>>,
    last_at: Option<DateTime<Utc>>,
    mode: Option<Mode>,
    checks: Vec<Check>,
    worst_check: Option<CheckOutcome>,
    sources: Vec<LastSync>,
    counts: Counts,
    calls: Vec<Calls>,
    any_local: bool,
    trial: Trial,
    /// By the hash of a source or an action id, which keeps the keys small. No kind means a sync.
    failing: HashMap<[u8; 32], (Option<ActionKind>, FailureKind)>,
}

impl Summary {
    /// Adds what a sealed bundle says from format 2 on, and judges it by that.
    pub fn carrying(self, frontier: Vec<Sha>, standing: OpenItems) -> Self {
        Self { status: standing.status(), frontier: Some(frontier), standing: Some(standing), ..self }
    }
}

impl Tally {
    /// One that judges an acceptance run by these rules, and not by the present ones.
    pub fn under(rules: Rules) -> Self {
        Self { trial: Trial::under(rules), ..Self::default() }
    }

    pub fn add(&mut self, entry: &Entry) {
        self.entries += 1;
        self.trial.add(entry);
        self.first_at.get_or_insert(entry.at);
        self.last_at = Some(entry.at);
        for receipt in entry.fact.receipts() {
            bump(&mut self.counts.calls, receipt.outcome, 1);
            Calls::add(&mut self.calls, receipt);
            self.any_local |= receipt.provenance != Provenance::Provider;
        }
        let counts = &mut self.counts;
        match &entry.fact {
            Fact::Started { mode, .. } => {
                self.mode = Some(*mode);
                self.sources.clear();
                self.failing = HashMap::new();
                counts.failing.clear();
            }
            Fact::Checked { component, capability, outcome, receipts } => {
                bump(&mut counts.checks, outcome, 1);
                self.worst_check = self.worst_check.max(Some(*outcome));
                if self.checks.len() < MAX_ROWS {
                    let (capability, calls) = (clip(capability), Calls::of(receipts));
                    self.checks.push(Check { component: component.into(), capability, outcome: *outcome, calls });
                }
            }
            Fact::Synced { source, failure, quiet, receipts } => {
                bump(&mut counts.syncs, if failure.is_some() { "failed" } else { "completed" }, 1);
                bump(&mut counts.syncs, "quiet", *quiet);
                self.watch(&format!("{} {} {}", source.role, source.position, source.kind), None, *failure);
                let sync = LastSync { source: source.into(), failure: *failure, calls: Calls::of(receipts) };
                let room = self.sources.len() < MAX_ROWS;
                match self.sources.iter_mut().find(|known| known.source == sync.source) {
                    Some(known) => *known = sync,
                    None if room => self.sources.push(sync),
                    None => {}
                }
            }
            Fact::Erased { .. } => bump(&mut counts.messages, "erased", 1),
            Fact::Received { .. } => bump(&mut counts.messages, "received", 1),
            Fact::Repeated { .. } => bump(&mut counts.messages, "repeated", 1),
            Fact::Returned { .. } => bump(&mut counts.messages, "returned", 1),
            Fact::Corrected { .. } => bump(&mut counts.messages, "corrected", 1),
            Fact::Quarantined { .. } => bump(&mut counts.messages, "quarantined", 1),
            Fact::Dismissed { .. } => bump(&mut counts.messages, "dismissed", 1),
            Fact::CaseOpened { .. } => bump(&mut counts.messages, "with_a_case", 1),
            Fact::CaseChanged { change: CaseChange::Joined | CaseChange::Added, .. } => {
                bump(&mut counts.messages, "with_a_case", 1)
            }
            Fact::Requeued { action: None, .. } => bump(&mut counts.messages, "requeued", 1),
            Fact::Triaged { label, .. } => {
                bump(&mut counts.messages, "triaged", 1);
                bump(&mut counts.labels, label, 1);
            }
            Fact::Planned { kind, state, .. } => {
                let event = if *state == ActionState::Shadow { "shadow" } else { "planned" };
                bump(counts.actions.entry(kind.to_string()).or_default(), event, 1);
            }
            Fact::Settled { action, kind, state, failure, .. } => {
                let event = if *state == ActionState::Ready { "deferred".to_owned() } else { state.to_string() };
                bump(counts.actions.entry(kind.to_string()).or_default(), event, 1);
                self.watch(action.as_str(), Some(*kind), *failure);
            }
            Fact::Stopped
            | Fact::SignerReplaced { .. }
            | Fact::HealthChanged { .. }
            | Fact::Reconciled { .. }
            | Fact::Restored { .. }
            | Fact::Pruned { .. }
            | Fact::Fetched { .. }
            | Fact::CorrectionWithdrawn { .. }
            | Fact::CaseChanged { .. }
            | Fact::Clock { .. }
            | Fact::Asked { .. }
            | Fact::Decided { .. }
            | Fact::Dispatched { .. }
            | Fact::TimerAdded { .. }
            | Fact::TimerCancelled { .. }
            | Fact::Requeued { .. }
            | Fact::Requested { .. }
            | Fact::Consulted { .. }
            | Fact::Agent { .. }
            | Fact::CampaignOpened { .. }
            | Fact::CampaignClosed { .. } => {}
        }
    }

    /// Keeps the last word on a source or an action, as long as that is a failure.
    fn watch(&mut self, id: &str, kind: Option<ActionKind>, failure: Option<FailureKind>) {
        let key = Sha::of(id).0;
        self.failing.remove(&key);
        match failure {
            Some(failure) if self.failing.len() < MAX_FAILING => drop(self.failing.insert(key, (kind, failure))),
            Some(failure) => self.counts.add_failing(kind, failure),
            None => {}
        }
    }

    /// `end` is the chain after the entries that were added, and those left out.
    pub fn finish(mut self, kind: BundleKind, start: Head, end: Head) -> Summary {
        for (kind, failure) in self.failing.values() {
            self.counts.add_failing(*kind, *failure);
        }
        let provider = !self.calls.is_empty() && !self.any_local;
        let trial = Some(&self.trial).filter(|_| kind == BundleKind::Acceptance);
        Summary {
            kind,
            status: self.status(kind, provider),
            campaign: trial.and_then(Trial::campaign),
            gates: trial.map(Trial::gates).unwrap_or_default(),
            provenance: if provider { Provenance::Provider } else { Provenance::Local },
            start,
            end,
            left_out: end.n.saturating_sub(start.n).saturating_sub(self.entries),
            proofs: false,
            frontier: None,
            standing: None,
            first_at: self.first_at,
            last_at: self.last_at,
            mode: self.mode,
            checks: self.checks,
            sources: self.sources,
            counts: self.counts,
            calls: self.calls,
        }
    }

    /// The rules that the files in `protocol/` state, one arm for each kind. For a sealed bundle, of format 1.
    fn status(&self, kind: BundleKind, provider: bool) -> Status {
        let failing = &self.counts.failing;
        let blocked = failing.values().any(|table| table.contains_key(&FailureKind::Blocked.to_string()));
        match kind {
            BundleKind::Acceptance if self.trial.is_blocked() => Status::Blocked,
            BundleKind::Acceptance if self.trial.gates().iter().any(|gate| !gate.held) => Status::Failed,
            BundleKind::Acceptance if provider => Status::Passed,
            BundleKind::Acceptance => Status::Rehearsed,
            BundleKind::Export => Status::Completed,
            BundleKind::Preflight => match self.worst_check {
                Some(CheckOutcome::Blocked) => Status::Blocked,
                Some(CheckOutcome::Failed) | None => Status::Failed,
                Some(CheckOutcome::Ok | CheckOutcome::Warning) => Status::PreflightPassed,
            },
            BundleKind::Daemon | BundleKind::Run if blocked => Status::Blocked,
            BundleKind::Daemon | BundleKind::Run if failing.is_empty() => Status::Completed,
            BundleKind::Daemon | BundleKind::Run => Status::Failed,
        }
    }
}

impl Counts {
    fn add_failing(&mut self, kind: Option<ActionKind>, failure: FailureKind) {
        let what = kind.map_or_else(|| "sync".to_owned(), |kind| kind.to_string());
        bump(self.failing.entry(what).or_default(), failure, 1);
    }
}

fn bump(table: &mut Table, name: impl ToString, by: u64) {
    if by > 0 {
        let count = table.entry(name.to_string()).or_default();
        *count = count.saturating_add(by);
    }
}

/// The path of the first claim in a stored summary that `computed` does not bear out.
///
/// A field that only `computed` has is no fault, since the bundle may be older than the field. A table of counts
/// has to be whole, since a missing count claims zero.
pub fn unsupported(path: &str, claimed: &Value, computed: &Value) -> Option<String> {
    match (claimed, computed) {
        (Value::Object(claimed), Value::Object(computed)) if !path.starts_with("/counts/") => {
            claimed.iter().find_map(|(key, claim)| {
                let path = format!("{path}/{key}");
                computed.get(key).map_or(Some(path.clone()), |value| unsupported(&path, claim, value))
            })
        }
        (Value::Array(claimed), Value::Array(computed)) if claimed.len() == computed.len() => {
            let mut pairs = claimed.iter().zip(computed).enumerate();
            pairs.find_map(|(index, (claim, value))| unsupported(&format!("{path}/{index}"), claim, value))
        }
        _ => (claimed != computed).then(|| path.to_owned()),
    }
}
