//! What stands at a point of the ledger: failing actions and parts, quarantined mail, and the latest reconciliations.
//!
//! Each item is the last word on its subject and names the entry that said it. So a verifier that lacks the bundles
//! before can still tell which items a bundle has carried over, and work out the rest. These rules are part of format
//! 2: an existing fact must never be read differently here.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entry::{Entry, Fact, Role};
use super::manifest::Status;
use super::summary::Part;
use super::wording;
use crate::domain::action::{ActionKind, ActionState};
use crate::domain::failure::FailureKind;
use crate::domain::id::MessageId;
use crate::domain::message::Defect;

/// The items that a bundle lists. It counts the rest.
pub const MAX_LISTED: usize = 1000;
/// The mailboxes whose reconciliation is kept.
const MAX_MAILBOXES: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenItems {
    /// The gravest first, and of those the oldest first.
    pub items: Vec<Item>,
    /// Further items, none of them graver than the last one listed.
    pub unlisted: u64,
    /// The latest of each mailbox.
    pub reconciliations: Vec<Reconciliation>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    /// The entry that has the last word on it.
    pub n: u64,
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub trouble: Trouble,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Trouble {
    /// It is `failed` or `unknown`, or it is `ready` again after an attempt that failed.
    Action {
        action: String,
        message: Option<String>,
        kind: ActionKind,
        state: ActionState,
        failure: Option<FailureKind>,
    },
    Unhealthy {
        part: Part,
        failure: FailureKind,
    },
    Quarantined {
        message: String,
        defect: Defect,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reconciliation {
    pub n: u64,
    pub at: DateTime<Utc>,
    pub source: Part,
    pub listed: u64,
    pub accounted: u64,
    pub before_start: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsure: Option<NonZeroU64>,
    pub recovered: u64,
}

/// From the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gravity {
    /// A source or an action met a missing or refused credential.
    Blocked,
    /// An action waits for a person.
    Stuck,
    /// A source or an action will be tried again.
    Failing,
    /// A channel, a calendar or a mailbox's actions. What that costs shows in the actions themselves.
    Unhealthy,
    Quarantined,
}

/// What a trouble is about. Subjects sort so that all parts, and all of one message, lie together.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Part(String),
    /// A message's id and an action's. Either is empty if there is none.
    Work(String, String),
}

/// What one entry does to what stands.
#[derive(Debug)]
pub enum Change {
    Arose(Trouble),
    Ended(Subject),
    /// A message went, and its actions with it.
    Erased(String),
    /// Every part is tried afresh, and may no longer be configured.
    Restarted,
}

impl Change {
    pub fn of(fact: &Fact) -> Option<Self> {
        let id = |message: &MessageId| wording::id(message.as_str());
        Some(match fact {
            Fact::Started { .. } => Self::Restarted,
            Fact::Erased { message } => Self::Erased(id(message)),
            Fact::Synced { source: part, failure, .. } | Fact::HealthChanged { component: part, failure } => {
                match *failure {
                    Some(failure) => Self::Arose(Trouble::Unhealthy { part: part.into(), failure }),
                    None => Self::Ended(Subject::Part(Part::from(part).to_string())),
                }
            }
            Fact::Quarantined { message, defect } => {
                Self::Arose(Trouble::Quarantined { message: id(message), defect: *defect })
            }
            Fact::Dismissed { message } | Fact::Requeued { message: Some(message), action: None } => {
                Self::Ended(Subject::Work(id(message), String::new()))
            }
            Fact::Settled { action, message, kind, state, failure, .. } => {
                let (action, message) = (wording::id(action.as_str()), message.as_ref().map(id));
                if failure.is_some() || matches!(state, ActionState::Failed | ActionState::Unknown) {
                    Self::Arose(Trouble::Action { action, message, kind: *kind, state: *state, failure: *failure })
                } else {
                    Self::Ended(Subject::Work(message.unwrap_or_default(), action))
                }
            }
            _ => return None,
        })
    }
}

impl Trouble {
    pub fn subject(&self) -> Subject {
        match self {
            Self::Action { action, message, .. } => Subject::Work(message.clone().unwrap_or_default(), action.clone()),
            Self::Unhealthy { part, .. } => Subject::Part(part.to_string()),
            Self::Quarantined { message, .. } => Subject::Work(message.clone(), String::new()),
        }
    }

    /// What the operator gives to `postroom why`, `retry` or `undo`.
    pub fn id(&self) -> Option<String> {
        match self {
            Self::Action { action: id, .. } | Self::Quarantined { message: id, .. } => Some(wording::id(id)),
            Self::Unhealthy { .. } => None,
        }
    }

    pub fn gravity(&self) -> Gravity {
        match self {
            Self::Quarantined { .. } => Gravity::Quarantined,
            Self::Unhealthy { part, .. } if part.role != Role::Source => Gravity::Unhealthy,
            Self::Unhealthy { failure: FailureKind::Blocked, .. }
            | Self::Action { failure: Some(FailureKind::Blocked), .. } => Gravity::Blocked,
            Self::Unhealthy { .. } | Self::Action { state: ActionState::Ready, .. } => Gravity::Failing,
            Self::Action { .. } => Gravity::Stuck,
        }
    }
}

impl Reconciliation {
    pub fn of(entry: &Entry) -> Option<Self> {
        let Fact::Reconciled { ref source, listed, accounted, before_start, unsure, recovered, .. } = entry.fact else {
            return None;
        };
        Some(Self {
            n: entry.n,
            at: entry.at,
            source: source.into(),
            listed,
            accounted,
            before_start,
            unsure,
            recovered,
        })
    }
}

impl OpenItems {
    /// The status of a sealed bundle at whose end this stands.
    pub fn status(&self) -> Status {
        match self.items.first().map(|item| item.trouble.gravity()) {
            Some(Gravity::Blocked) => Status::Blocked,
            Some(Gravity::Stuck | Gravity::Failing) => Status::Failed,
            Some(Gravity::Unhealthy | Gravity::Quarantined) | None => Status::Completed,
        }
    }
}

/// Follows what stands from entry to entry.
#[derive(Debug, Clone, Default)]
pub struct Tracker {
    ranked: BTreeMap<(Gravity, u64), Item>,
    ranks: BTreeMap<Subject, (Gravity, u64)>,
    reconciliations: BTreeMap<(u32, String), Reconciliation>,
    /// Up to this entry the ledger was not seen, and more may stand from there than is known.
    unseen: u64,
}

impl Tracker {
    /// One that has not seen the first `n` entries.
    pub fn after(n: u64) -> Self {
        Self { unseen: n, ..Self::default() }
    }

    /// One that carries on from what stood after entry `n`.
    pub fn resume(standing: &OpenItems, n: u64) -> Self {
        let mut tracker = Self::after(n);
        tracker.assume(standing);
        tracker.confirm(standing);
        tracker
    }

    /// Takes a bundle's word for what it has carried over from the entries that were not seen.
    pub fn assume(&mut self, claimed: &OpenItems) {
        let unseen = self.unseen;
        for item in claimed.items.iter().filter(|item| item.n <= unseen) {
            if !self.ranks.contains_key(&item.trouble.subject()) {
                self.raise(item.clone());
            }
        }
        for latest in claimed.reconciliations.iter().filter(|latest| latest.n <= unseen) {
            self.reconcile(latest.clone());
        }
    }

    /// Whether the entries bear a bundle's claim out. If it lists all that stands, later bundles get no more trust.
    pub fn confirm(&mut self, claimed: &OpenItems) -> bool {
        let known = self.listed();
        let rest_fits = match self.unseen {
            1.. if known.items.len() >= MAX_LISTED => claimed.unlisted >= known.unlisted,
            _ => claimed.unlisted == known.unlisted,
        };
        if claimed.unlisted == 0 {
            self.unseen = 0;
        }
        rest_fits && claimed.items == known.items && claimed.reconciliations == known.reconciliations
    }

    pub fn add(&mut self, entry: &Entry) {
        if let Some(latest) = Reconciliation::of(entry) {
            self.reconcile(latest);
        }
        match Change::of(&entry.fact) {
            Some(Change::Arose(trouble)) => self.raise(Item { n: entry.n, at: entry.at, trouble }),
            Some(Change::Ended(subject)) => self.clear(&subject),
            Some(Change::Erased(message)) => of_message(&self.ranks, &message).iter().for_each(|one| self.clear(one)),
            Some(Change::Restarted) => {
                let parts = self.ranks.keys().take_while(|subject| matches!(subject, Subject::Part(_)));
                parts.cloned().collect::<Vec<_>>().iter().for_each(|part| self.clear(part));
            }
            None => {}
        }
    }

    fn raise(&mut self, item: Item) {
        let (subject, rank) = (item.trouble.subject(), (item.trouble.gravity(), item.n));
        self.clear(&subject);
        self.ranks.insert(subject, rank);
        self.ranked.insert(rank, item);
    }

    fn clear(&mut self, subject: &Subject) {
        if let Some(rank) = self.ranks.remove(subject) {
            self.ranked.remove(&rank);
        }
    }

    fn reconcile(&mut self, latest: Reconciliation) {
        let key = (latest.source.position, latest.source.kind.clone());
        let room = self.reconciliations.len() < MAX_MAILBOXES;
        if self.reconciliations.get(&key).map_or(room, |known| known.n < latest.n) {
            self.reconciliations.insert(key, latest);
        }
    }

    pub fn count(&self) -> usize {
        self.ranks.len()
    }

    /// As a bundle gives it.
    pub fn listed(&self) -> OpenItems {
        self.first(MAX_LISTED)
    }

    /// With nothing left out, for the next seal to resume from.
    pub fn whole(&self) -> OpenItems {
        self.first(usize::MAX)
    }

    fn first(&self, limit: usize) -> OpenItems {
        OpenItems {
            items: self.ranked.values().take(limit).cloned().collect(),
            unlisted: self.ranked.len().saturating_sub(limit) as u64,
            reconciliations: self.reconciliations.values().cloned().collect(),
        }
    }
}

/// The subjects in `map` that are this message or one of its actions.
pub fn of_message<T>(map: &BTreeMap<Subject, T>, message: &str) -> Vec<Subject> {
    let from_first = map.range(Subject::Work(message.to_owned(), String::new())..).map(|(subject, _)| subject);
    from_first.take_while(|subject| matches!(subject, Subject::Work(its, _) if its == message)).cloned().collect()
}
