//! What the ledger can say.
//!
//! This is the redaction: no field is free text. An entry holds enums, counts, times, terms from the
//! source code, ids, keyed hashes and pseudonyms, so nothing private can be put into one.

use std::num::NonZeroU64;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agent::AgentEvent;
use super::chain::Sha;
use super::receipt::Receipt;
use crate::domain::action::{ActionKind, ActionState, Mode, Skip};
use crate::domain::case::{ApprovalState, By, CaseChange, Operation};
use crate::domain::enquiry::ClockChange;
use crate::domain::failure::FailureKind;
use crate::domain::id::{
    AccountId, ActionId, ApprovalId, CaseId, KeyedHash, Literal, MessageId, Pseudonym, RunId, TimerId,
};
use crate::domain::message::{Defect, EventType};
use crate::domain::notification::Priority;
use crate::domain::rule::Cause;
use crate::domain::verdict::{Answer, Label, Signal};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// The entry's position in its chain, from 1.
    pub n: u64,
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub fact: Fact,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "fact", rename_all = "snake_case")]
pub enum Fact {
    /// The daemon or `run --once` began to work. Every source and other part is tried afresh after this.
    Started {
        version: Literal,
        mode: Mode,
        /// The last sync before this start. Quiet syncs have no entry, so after a crash this tells when work ended.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        last_sync: Option<DateTime<Utc>>,
        /// Another node was running.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        beside_others: bool,
    },
    /// The daemon was stopped in good order, or `run --once` came to its end.
    Stopped,
    /// The store was put back as it stood at this time. Entries made after it are not in this chain.
    Restored {
        backup_at: DateTime<Utc>,
    },
    /// The signing key was lost, and the bundle that holds this entry is the first under a new one.
    SignerReplaced {
        /// The SHA-256 of the new `signer.pub.pem`.
        key: Sha,
    },
    /// Retention removed these.
    Pruned {
        bodies: u64,
        bundles: u64,
    },
    /// All but the message's identity was removed, for the person who sent it.
    Erased {
        message: MessageId,
    },
    /// The preflight tried one credential or capability.
    Checked {
        component: Component,
        capability: Literal,
        outcome: CheckOutcome,
        receipts: Vec<Receipt>,
    },
    /// A source's sync ended.
    Synced {
        source: Component,
        /// Absent when the sync completed.
        failure: Option<FailureKind>,
        /// Syncs since the last such entry that changed nothing, and so have no entry of their own.
        quiet: u64,
        receipts: Vec<Receipt>,
    },
    /// A channel, a calendar or a mailbox's actions began to fail or, with no failure, recovered. One that is still
    /// failing after a start is recorded again.
    HealthChanged {
        component: Component,
        failure: Option<FailureKind>,
    },
    /// A mailbox's inbox was compared with the store. `listed` is the sum of the other three counts.
    Reconciled {
        source: Component,
        /// The mails that the inbox held.
        listed: u64,
        /// Those that were in the store.
        accounted: u64,
        /// Those that came before the source's start.
        before_start: u64,
        /// Those of `before_start` that may be new after all, and were left alone with an alert.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unsure: Option<NonZeroU64>,
        /// Those that the store lacked, and has now taken in.
        recovered: u64,
        receipts: Vec<Receipt>,
    },
    /// The calls that brought the messages in the entries that follow.
    Fetched {
        account: AccountId,
        receipts: Vec<Receipt>,
    },
    /// A message was stored.
    Received {
        message: MessageId,
        seq: u64,
        account: AccountId,
        event_type: EventType,
        bytes: u64,
    },
    /// A known message was seen again, and left alone.
    Repeated {
        message: MessageId,
    },
    /// The owner moved an archived mail back to the inbox.
    Returned {
        message: MessageId,
        action: ActionId,
    },
    /// The owner gave a mail this label, or brought it back from the archive.
    Corrected {
        message: MessageId,
        label: Label,
        cause: Cause,
    },
    CorrectionWithdrawn {
        message: MessageId,
    },
    Triaged {
        message: MessageId,
        seq: u64,
        label: Label,
        /// In per cent.
        confidence: u8,
        signals: Vec<Signal>,
        correspondent: Option<Pseudonym>,
        order_ids: Vec<KeyedHash>,
        answer: Option<Answer>,
        /// The calls to the calendar and the language model.
        receipts: Vec<Receipt>,
    },
    /// The reply to a triaged request had waited for a calendar, and has now been decided.
    Consulted {
        message: MessageId,
        answer: Option<Answer>,
        signals: Vec<Signal>,
        receipts: Vec<Receipt>,
    },
    Quarantined {
        message: MessageId,
        defect: Defect,
    },
    /// The operator gave a quarantined message up. It is done, without a verdict.
    Dismissed {
        message: MessageId,
    },
    CaseOpened {
        case: CaseId,
        message: MessageId,
        priority: Priority,
    },
    CaseChanged {
        case: CaseId,
        message: MessageId,
        change: CaseChange,
        by: Option<By>,
        person: Option<Pseudonym>,
    },
    /// A message's answer clock started, ran out or stopped.
    Clock {
        message: MessageId,
        change: ClockChange,
        by: Option<By>,
        person: Option<Pseudonym>,
    },
    /// An approval or, with no action, a question was put to the approvers.
    Asked {
        approval: ApprovalId,
        message: Option<MessageId>,
        action: Option<ActionId>,
        deadline: DateTime<Utc>,
    },
    Decided {
        approval: ApprovalId,
        message: Option<MessageId>,
        state: ApprovalState,
        by: By,
        person: Option<Pseudonym>,
    },
    /// Somebody asked for something. What came of it is in the entries around this one.
    Requested {
        operation: Operation,
        message: Option<MessageId>,
        /// The actions that it stored, called off or queued again.
        actions: Vec<ActionId>,
        by: By,
        person: Option<Pseudonym>,
    },
    /// An action was stored, as `ready`, `awaiting_approval` or `shadow`.
    Planned {
        action: ActionId,
        message: Option<MessageId>,
        kind: ActionKind,
        state: ActionState,
        to: Target,
    },
    /// The calls, read-backs included, that served these actions. Their outcomes follow.
    Dispatched {
        actions: Vec<ActionId>,
        receipts: Vec<Receipt>,
    },
    /// An attempt ended, or the operator called the action off, and left it in this state.
    Settled {
        action: ActionId,
        message: Option<MessageId>,
        kind: ActionKind,
        state: ActionState,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<FailureKind>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        skip: Option<Skip>,
        /// What the read-back found: a draft's content, or a moved mail's new place.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        read_back: Option<KeyedHash>,
        /// The action that is now `undone`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        undid: Option<ActionId>,
    },
    /// A timer was set. Each firing is a received `timer_trigger`.
    TimerAdded {
        timer: TimerId,
        /// It is an entry of the configuration.
        configured: bool,
        /// When it first fires.
        due: Option<DateTime<Utc>>,
    },
    /// The operator cancelled a timer, or took it or its schedule out of the configuration.
    TimerCancelled {
        timer: TimerId,
    },
    /// The operator put a quarantined message, or a failed action, back in its queue.
    Requeued {
        message: Option<MessageId>,
        action: Option<ActionId>,
    },
    /// The agent did something, in a run or, with none, for `tools call` or an MCP client.
    Agent {
        run: Option<RunId>,
        message: Option<MessageId>,
        #[serde(rename = "deed")]
        event: AgentEvent,
        /// The model's calls.
        receipts: Vec<Receipt>,
    },
    /// An acceptance run began.
    CampaignOpened {
        version: Literal,
        campaign: KeyedHash,
        /// The one in the complaint that it sends.
        order_id: KeyedHash,
        /// How many are configured.
        channels: usize,
    },
    /// An acceptance run ended, and searched the entries before for its credentials, hosts, addresses and ids.
    CampaignClosed {
        ending: Ending,
        sought: usize,
        found: usize,
    },
}

/// How an acceptance run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Nothing was left to wait for.
    Finished,
    TimedOut,
    /// By a signal.
    Interrupted,
    /// By a fault that waiting would not mend.
    Stopped,
}

impl Fact {
    /// The message whose story this is part of.
    pub fn message(&self) -> Option<&MessageId> {
        match self {
            Self::Received { message, .. }
            | Self::Repeated { message }
            | Self::Erased { message }
            | Self::Returned { message, .. }
            | Self::Corrected { message, .. }
            | Self::CorrectionWithdrawn { message }
            | Self::Triaged { message, .. }
            | Self::Consulted { message, .. }
            | Self::Quarantined { message, .. }
            | Self::Dismissed { message }
            | Self::Clock { message, .. }
            | Self::CaseOpened { message, .. }
            | Self::CaseChanged { message, .. } => Some(message),
            Self::Asked { message, .. } | Self::Decided { message, .. } => message.as_ref(),
            Self::Planned { message, .. } | Self::Settled { message, .. } | Self::Requeued { message, .. } => {
                message.as_ref()
            }
            Self::Agent { message, .. } | Self::Requested { message, .. } => message.as_ref(),
            Self::TimerAdded { .. } | Self::TimerCancelled { .. } => None,
            Self::Restored { .. } | Self::Pruned { .. } => None,
            Self::Stopped | Self::SignerReplaced { .. } | Self::HealthChanged { .. } | Self::Reconciled { .. } => None,
            Self::Started { .. }
            | Self::CampaignOpened { .. }
            | Self::CampaignClosed { .. }
            | Self::Checked { .. }
            | Self::Synced { .. }
            | Self::Fetched { .. }
            | Self::Dispatched { .. } => None,
        }
    }

    pub fn receipts(&self) -> &[Receipt] {
        match self {
            Self::Checked { receipts, .. }
            | Self::Synced { receipts, .. }
            | Self::Reconciled { receipts, .. }
            | Self::Fetched { receipts, .. }
            | Self::Triaged { receipts, .. }
            | Self::Consulted { receipts, .. }
            | Self::Agent { receipts, .. }
            | Self::Dispatched { receipts, .. } => receipts,
            _ => &[],
        }
    }
}

/// An entry of the configuration. Its name is the operator's own text, so its position stands for it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Component {
    pub role: Role,
    /// Such as `imap` or `webhook`.
    pub kind: Literal,
    /// Among the entries of its role, from 1.
    pub position: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Store,
    Source,
    /// A source as the place where mail is moved and drafts are put. It has that source's position.
    Mailbox,
    Calendar,
    Channel,
    Llm,
}

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckOutcome {
    Ok,
    /// Postroom will run, with something switched off or unproven.
    Warning,
    Failed,
    Blocked,
}

/// An action's destination, without its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    #[strum(to_string = "the mailbox")]
    Mailbox,
    #[strum(to_string = "the correspondent's own service")]
    Correspondent,
    #[strum(to_string = "a channel")]
    Channel,
    #[strum(to_string = "standard error, since no channel is configured")]
    Log,
}
