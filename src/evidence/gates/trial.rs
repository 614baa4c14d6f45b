//! What an acceptance run's entries show, gathered in one pass, and the test for each gate.

use super::{Campaign, Gate, GateId, MAILS, PinnedCalls, REVEALING, Routes, Rules};
use crate::domain::action::{ActionKind, ActionState};
use crate::domain::failure::FailureKind;
use crate::domain::id::MessageId;
use crate::domain::notification::Priority;
use crate::domain::verdict::{Answer, Label};
use crate::evidence::chain::Sha;
use crate::evidence::entry::{CheckOutcome, Ending, Entry, Fact, Target};
use crate::evidence::receipt::{CallOutcome, Receipt};

/// Mails, claims and actions that are kept. A ledger with more is not that of an acceptance run.
const MAX_ITEMS: usize = 1000;

/// `Err` says what is lacking.
type Finding = Result<(), &'static str>;

/// Ids are kept as hashes, since in a stranger's ledger they can be of any length.
#[derive(Debug, Default)]
pub struct Trial {
    rules: Rules,
    opened: Option<Opened>,
    /// Only while it is the last entry.
    closed: Option<Closed>,
    /// The account of the latest fetch, if that read from the provider.
    fetched: Option<Sha>,
    last_sync: Option<Result<(), FailureKind>>,
    mails: Vec<Mail>,
    claims: Vec<(Sha, u64)>,
    actions: Vec<Act>,
    /// By a check or by the calendar, neither of which is asked again.
    refused: bool,
    revealing: bool,
    overflowed: bool,
}

#[derive(Debug)]
struct Opened {
    order_id: Sha,
    channels: usize,
}

#[derive(Debug)]
struct Closed {
    ending: Ending,
    sought: usize,
    found: usize,
}

#[derive(Debug, Default)]
struct Mail {
    id: Sha,
    seq: u64,
    from_provider: bool,
    label: Option<Label>,
    calendar_answered: bool,
    names_order: bool,
    urgent_case: bool,
}

#[derive(Debug)]
struct Act {
    id: Sha,
    message: Option<Sha>,
    kind: ActionKind,
    to: Target,
    state: ActionState,
    failure: Option<FailureKind>,
    hashed: bool,
    /// Some attempt made the call that has the effect. Its answer may have been lost.
    tried: bool,
    /// The last attempt has the good call that proves the effect.
    proven: bool,
}

fn key(message: &MessageId) -> Sha {
    Sha::of(message.as_str())
}

/// Whether one of `receipts` is a good call, to one of `routes` if those are given.
fn succeeded(receipts: &[Receipt], routes: Option<&Routes>) -> bool {
    receipts.iter().any(|call| call.outcome == CallOutcome::Ok && routes.is_none_or(|routes| routes.has(call)))
}

fn need(holds: bool, fault: &'static str) -> Finding {
    if holds { Ok(()) } else { Err(fault) }
}

impl Trial {
    pub fn under(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// A ledger that does not begin by opening a campaign is passed over.
    pub fn add(&mut self, entry: &Entry) {
        if let (1, Fact::CampaignOpened { order_id, channels, .. }) = (entry.n, &entry.fact) {
            self.opened = Some(Opened { order_id: Sha::of(order_id.as_str()), channels: *channels });
        }
        let Some(Opened { order_id, .. }) = self.opened else { return };
        self.closed = None;
        self.revealing |= !serde_json::to_vec(entry).is_ok_and(|text| !REVEALING.is_match(&text));
        self.overflowed |= self.mails.len() + self.claims.len() + self.actions.len() > MAX_ITEMS;
        if self.overflowed {
            return;
        }
        let calls = &self.rules.0.calls;
        match &entry.fact {
            &Fact::CampaignClosed { ending, sought, found } => self.closed = Some(Closed { ending, sought, found }),
            Fact::Checked { outcome, .. } => self.refused |= *outcome == CheckOutcome::Blocked,
            Fact::Synced { failure, .. } => self.last_sync = Some(failure.map_or(Ok(()), Err)),
            Fact::Fetched { account, receipts } => {
                self.fetched = succeeded(receipts, Some(&calls.read)).then(|| Sha::of(account.as_str()));
            }
            Fact::Received { message, seq, account, .. } => {
                let from_provider = self.fetched == Some(Sha::of(account.as_str())) && self.sends().next().is_some();
                self.mails.push(Mail { id: key(message), seq: *seq, from_provider, ..Mail::default() });
            }
            Fact::Triaged { message, seq, label, order_ids, answer, receipts, .. } => {
                self.claims.push((key(message), *seq));
                let unauthorised = receipts.iter().any(|call| matches!(call.status, Some(401 | 403)));
                self.refused |= *answer == Some(Answer::Unknown) && unauthorised;
                if let Some(mail) = self.mail(message) {
                    mail.label = Some(*label);
                    mail.calendar_answered =
                        matches!(answer, Some(Answer::Accept | Answer::Decline)) && succeeded(receipts, None);
                    mail.names_order = order_ids.iter().any(|found| Sha::of(found.as_str()) == order_id);
                }
            }
            Fact::CaseOpened { message, priority, .. } => {
                if let Some(mail) = self.mail(message) {
                    mail.urgent_case = *priority == Priority::High;
                }
            }
            Fact::Planned { action, message, kind, state, to } => self.actions.push(Act {
                id: Sha::of(action.as_str()),
                message: message.as_ref().map(key),
                kind: *kind,
                to: *to,
                // Only an attempt can make an action done.
                state: if *state == ActionState::Shadow { *state } else { ActionState::Ready },
                failure: None,
                hashed: false,
                tried: false,
                proven: false,
            }),
            Fact::Dispatched { actions, receipts } => {
                for action in actions.iter().take(MAX_ITEMS) {
                    self.action(action.as_str()).into_iter().for_each(|act| act.attempt(receipts, calls));
                }
            }
            Fact::Settled { action, state, failure, read_back, .. } => {
                if let Some(act) = self.action(action.as_str()) {
                    (act.state, act.failure, act.hashed) = (*state, *failure, read_back.is_some());
                }
            }
            _ => {}
        }
    }

    fn mail(&mut self, message: &MessageId) -> Option<&mut Mail> {
        let id = key(message);
        self.mails.iter_mut().find(|mail| mail.id == id)
    }

    fn action(&mut self, action: &str) -> Option<&mut Act> {
        let id = Sha::of(action);
        self.actions.iter_mut().find(|act| act.id == id)
    }

    pub fn campaign(&self) -> Option<Campaign> {
        let ending = self.closed.as_ref().map(|closed| closed.ending);
        self.opened.as_ref().map(|opened| Campaign { channels: opened.channels, ending })
    }

    pub fn is_blocked(&self) -> bool {
        self.refused
            || self.last_sync == Some(Err(FailureKind::Blocked))
            || self.actions.iter().any(|act| act.failure == Some(FailureKind::Blocked))
    }

    pub fn gates(&self) -> Vec<Gate> {
        let rules = self.rules.0.gates.iter();
        let gates = rules.map(|rule| {
            let fault = self.judge(rule.id).err();
            Gate { id: rule.id, held: fault.is_none(), title: &rule.title, fault }
        });
        gates.collect()
    }

    fn judge(&self, gate: GateId) -> Finding {
        let opened = self.opened.as_ref().ok_or("the ledger does not begin by opening a campaign")?;
        need(!self.overflowed, "the ledger holds far more than one acceptance run")?;
        match gate {
            GateId::MailsRoundTrip => self.round_trip(),
            GateId::FifoOrder => self.fifo_order(),
            GateId::Classified => {
                self.all_came()?;
                [Label::Meeting, Label::Complaint, Label::Marketing].into_iter().try_for_each(|l| self.the(l).map(drop))
            }
            GateId::MeetingDrafted => {
                let meeting = self.the(Label::Meeting)?;
                need(meeting.calendar_answered, "no calendar gave an answer")?;
                need(self.was_read_back(meeting, ActionKind::Draft), "no draft was read back")
            }
            GateId::ComplaintEscalated => self.escalated(opened.channels),
            GateId::PromotionArchived => {
                let archived = self.was_read_back(self.the(Label::Marketing)?, ActionKind::Archive);
                need(archived, "it was not found in the archive")
            }
            GateId::CallsSucceeded => self.calls_succeeded(),
            GateId::Redacted => {
                need(!self.revealing, "an entry holds something shaped like an address, a URL or a host")?;
                let search = self.closed.as_ref().filter(|closed| closed.sought > 0);
                let search = search.ok_or("the run did not search all of its entries")?;
                need(search.found == 0, "the run found a private value in its entries, so do not share this bundle")
            }
        }
    }

    fn sends(&self) -> impl Iterator<Item = &Act> {
        self.actions.iter().filter(|act| act.kind == ActionKind::Send)
    }

    fn all_came(&self) -> Finding {
        need(!self.mails.is_empty(), "no copy came")?;
        need(self.mails.len() >= MAILS, "not every copy came")?;
        need(self.mails.len() == MAILS, "more than three mails were taken in")
    }

    /// The one mail with this label.
    fn the(&self, label: Label) -> Result<&Mail, &'static str> {
        let mut labelled = self.mails.iter().filter(|mail| mail.label == Some(label));
        labelled.next().filter(|_| labelled.next().is_none()).ok_or(match label {
            Label::Meeting => "no single mail was labelled meeting",
            Label::Complaint => "no single mail was labelled complaint",
            _ => "no single mail was labelled marketing",
        })
    }

    fn actions_on(&self, mail: &Mail, kind: ActionKind) -> impl Iterator<Item = &Act> {
        let message = Some(mail.id);
        self.actions.iter().filter(move |act| act.message == message && act.kind == kind)
    }

    fn was_read_back(&self, mail: &Mail, kind: ActionKind) -> bool {
        self.actions_on(mail, kind).any(|act| act.is_done() && act.tried && act.proven && act.hashed)
    }

    fn round_trip(&self) -> Finding {
        let went = |act: &Act| (act.is_done() && act.proven) || act.is_unanswered_send();
        need(self.sends().count() == MAILS && self.sends().all(went), "the provider did not take three mails")?;
        self.all_came()?;
        need(self.mails.iter().all(|mail| mail.from_provider), "a copy was not read from the provider")
    }

    fn fifo_order(&self) -> Finding {
        self.all_came()?;
        need(self.mails.is_sorted_by(|a, b| a.seq < b.seq), "seq does not rise in the order of arrival")?;
        need(self.claims.len() == MAILS, "not every mail was triaged once")?;
        let in_order = self.mails.iter().map(|mail| (mail.id, mail.seq)).eq(self.claims.iter().copied());
        need(in_order, "the claims do not follow seq")
    }

    fn escalated(&self, channels: usize) -> Finding {
        let complaint = self.the(Label::Complaint)?;
        need(complaint.names_order, "the order id that was sent was not extracted")?;
        need(complaint.urgent_case, "no case of high priority was opened")?;
        let delivered = |act: &&Act| match channels {
            0 => act.is_done() && act.to == Target::Log,
            _ => act.is_done() && act.to == Target::Channel && act.proven,
        };
        let deliveries = self.actions_on(complaint, ActionKind::Escalate).filter(delivered).count();
        need(deliveries == channels.max(1), "the notification did not reach every channel")
    }

    fn calls_succeeded(&self) -> Finding {
        need(!self.is_blocked(), "a credential is missing or refused")?;
        need(self.last_sync == Some(Ok(())), "the last sync did not complete")?;
        let settled = |act: &Act| act.is_done() || (act.is_unanswered_send() && self.all_came().is_ok());
        need(self.actions.iter().all(settled), "an action was not done")?;
        let unanswered = |mail: &Mail| mail.label == Some(Label::Meeting) && !mail.calendar_answered;
        need(!self.mails.iter().any(unanswered), "no calendar gave an answer")?;
        need(self.closed.as_ref().is_some_and(|closed| closed.ending == Ending::Finished), "the run did not finish")
    }
}

impl Act {
    fn attempt(&mut self, receipts: &[Receipt], calls: &PinnedCalls) {
        let (effect, proof) = match self.kind {
            ActionKind::Send => (Some(&calls.send), Some(&calls.send)),
            ActionKind::Draft => (Some(&calls.draft), Some(&calls.read)),
            ActionKind::Archive => (Some(&calls.archive), Some(&calls.read)),
            _ => (None, None),
        };
        // A read that came before the write cannot have confirmed it.
        let write = receipts.iter().rposition(|call| effect.is_some_and(|routes| routes.has(call)));
        self.tried |= write.is_some();
        let since = receipts.get(write.unwrap_or(0)..).unwrap_or_default();
        // A send whose answer was lost is done once it has been found in Sent.
        let found = self.kind == ActionKind::Send && self.tried && succeeded(since, Some(&calls.read));
        self.proven = found || succeeded(since, proof);
    }

    fn is_done(&self) -> bool {
        self.state == ActionState::Done
    }

    /// It is never repeated: the copy in the inbox shows whether it went.
    fn is_unanswered_send(&self) -> bool {
        self.kind == ActionKind::Send && self.state == ActionState::Unknown && self.tried
    }
}
