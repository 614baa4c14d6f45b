//! From a verdict to actions. Code alone picks them and their recipients.

mod enquiry;

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::new_text::NewText;
use crate::domain::action::{Action, Destination, Intent};
use crate::domain::button::Choice;
use crate::domain::case::{CaseEntry, CaseKeys, Offer};
use crate::domain::enquiry::{Answering, Enquiry};
use crate::domain::id::{AccountId, MessageId, NotificationId};
use crate::domain::message::{Message, PullRequest};
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::person::Person;
use crate::domain::place::Place;
use crate::domain::policy::{Job, SourcePolicy, within};
use crate::domain::pull::Remark;
use crate::domain::route::{self, Route};
use crate::domain::run::NewRun;
use crate::domain::text;
use crate::domain::verdict::{Author, Label, Signal, Verdict};
use crate::meeting::answer::{ChatReply, Outcome, Response};

const SUBJECT_CHARS: usize = 200;
const SUMMARY_CHARS: usize = 600;
/// A message that is passed on may be all that its reader gets to see.
const PASSED_ON_CHARS: usize = 3000;

/// A stored message.
pub struct Stored<'a> {
    pub id: &'a MessageId,
    pub account: &'a AccountId,
    pub source: &'a str,
    pub place: Option<&'a Place>,
    pub message: &'a Message,
}

/// What the operator has set.
pub struct Policy<'a> {
    pub source: &'a SourcePolicy,
    pub routes: &'a [Route],
    /// Absent when there is nobody to ask, or the mailbox cannot send.
    pub offer: Option<&'a Offer>,
    /// How long a reply to a chat message waits for approval.
    pub approval_timeout: Duration,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub mailbox: Vec<Intent>,
    /// Only the store knows whether there is a case to join.
    pub case: Option<CaseEntry>,
    /// Absent unless the message has an answer clock or may be in a case.
    pub enquiry: Option<Enquiry>,
    pub answers: Option<Answering>,
    /// For a message that ends up in no case.
    pub passed_on: Vec<Intent>,
    pub proposal: Option<Proposal>,
    /// The messages whose replies it puts out of date.
    pub replaces: Vec<MessageId>,
    /// The run that the message wakes, which is never triage's to decide.
    pub run: Option<Box<NewRun>>,
    /// The runs that its routes start.
    pub routed: Vec<NewRun>,
    /// What it means for the cases of its pull request.
    pub remark: Option<Remark>,
}

/// A reply to a chat message, to be posted only if it is approved.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub reply: Intent,
    pub question: String,
    pub expires: Option<DateTime<Utc>>,
    pub offer: Offer,
}

pub fn plan(stored: &Stored<'_>, verdict: &Verdict, meeting: Outcome, policy: &Policy<'_>) -> Plan {
    let Stored { id, message, .. } = *stored;
    let thread = message.thread.as_deref().unwrap_or(id.as_str());
    let intent = |destination, action| Intent::new(id.as_str(), Some(id), destination, thread, action);

    let (reply, proposal) = match meeting.response {
        Some(Response::Draft(reply)) => (Some(*reply), None),
        Some(Response::Chat(reply)) => (None, Some(proposal(stored, reply, policy))),
        None => (None, None),
    };
    let mut mailbox = Vec::new();
    if let Some(place) = stored.place {
        let draft = reply.map(|reply| Action::Draft { reply, parent: place.clone(), offer: policy.offer.cloned() });
        let archive = verdict.archive.then(|| Action::Archive { place: place.clone() });
        mailbox.extend(
            draft.into_iter().chain(archive).map(|action| intent(Destination::Mailbox(stored.account.clone()), action)),
        );
    }

    let routed = route::channels(policy.routes, stored.source, message, verdict.label);
    let audience = &policy.source.audience;
    let keys = case_keys(stored, verdict, &policy.source.person).filter(|_| policy.source.does(Job::Complaints));
    let case = keys.map(|keys| CaseEntry {
        complaint: verdict.escalate,
        only_thanks: verdict.author == Author::Thanks && !verdict.escalate,
        keys,
        notification: notification(stored, verdict, NotificationKind::Complaint),
        // No route can silence a complaint.
        channels: within(audience, routed.as_deref().unwrap_or_default()),
    });

    // These have no inbox to wait in, or ask the bot for an answer that only a person can give.
    let unseen = !message.event_type.is_correspondence()
        || message.chat.as_ref().is_some_and(|chat| chat.private || chat.addressed);
    let channels = match routed {
        _ if verdict.escalate || verdict.has(Signal::OwnMail) => Vec::new(),
        // A timer names its own audience.
        Some(routed) if !message.channels.is_empty() => routed,
        Some(routed) if unseen && !routed.is_empty() => within(audience, &routed),
        Some(routed) => routed.into_iter().filter(|channel| audience.contains(channel)).collect(),
        None if unseen || message.pull_request.as_ref().is_some_and(PullRequest::needs_attention) => audience.clone(),
        None => Vec::new(),
    };
    let notify =
        |to| intent(to, Action::Notify { notification: notification(stored, verdict, NotificationKind::Message) });
    Plan {
        mailbox,
        case,
        enquiry: None,
        answers: None,
        passed_on: channels.into_iter().map(notify).collect(),
        proposal,
        replaces: meeting.replaces,
        run: None,
        routed: Vec::new(),
        remark: Remark::of(message),
    }
}

fn proposal(stored: &Stored<'_>, reply: ChatReply, policy: &Policy<'_>) -> Proposal {
    let ChatReply { conversation, to, text, expires } = reply;
    let to = to.map_or("somebody".into(), |person| text::one_line(&person.name.unwrap_or(person.address), 60));
    let (destination, thread) = (Destination::Correspondent(stored.account.clone()), conversation.chat.clone());
    Proposal {
        reply: Intent::new(
            stored.id.as_str(),
            Some(stored.id),
            destination,
            &thread,
            Action::ChatReply { conversation, text },
        ),
        question: format!("Post this reply to {to}, who wrote \"{}\"?", text::one_line(&stored.message.text, 120)),
        expires,
        offer: Offer {
            channels: policy.source.approvers.clone(),
            timeout: policy.approval_timeout,
            source: stored.source.into(),
            sets_response: false,
        },
    }
}

/// A complaint joins a case by its thread or its order. What is no complaint in itself, such as "any news?", joins
/// only if a customer wrote it: in the thread it must be the same person, and colleagues' talk of an order is not.
fn case_keys(stored: &Stored<'_>, verdict: &Verdict, owner: &Person) -> Option<CaseKeys> {
    let Stored { account, message, .. } = *stored;
    let sender = message.correspondent().map(|person| person.address.to_lowercase()).unwrap_or_default();
    let thread = message.thread.as_ref().map(|thread| format!("thread {account} {thread}"));
    let own_thread = thread.as_ref().map(|thread| format!("{thread} from {sender}"));
    let orders = verdict.order_ids.iter().map(|order| format!("order {}", order.to_uppercase()));
    let filed: Vec<_> = thread.into_iter().chain(own_thread.clone()).chain(orders.clone()).collect();

    let by_machine =
        verdict.has_any(&[Signal::OwnMail, Signal::Bounce, Signal::AutomaticReply, Signal::Automated, Signal::Bulk]);
    let by_person = message.event_type.is_correspondence() && !by_machine && !owner.is_of_the_team(&sender);
    let in_public = message.pull_request.is_some() || message.chat.as_ref().is_some_and(|chat| !chat.private);
    let sought = match verdict.label {
        _ if verdict.escalate => filed.clone(),
        Label::Other | Label::Meeting
            if by_person && !message.pull_request.as_ref().is_some_and(|pull| pull.shop_talk) =>
        {
            let is_customers = !in_public && !verdict.has(Signal::Notice) && verdict.author != Author::Colleague;
            own_thread.into_iter().chain(orders.filter(|_| is_customers)).collect()
        }
        _ => return None,
    };
    Some(CaseKeys { sought, filed, content: enquiry::content(stored) })
}

fn notification(stored: &Stored<'_>, verdict: &Verdict, kind: NotificationKind) -> Notification {
    let Stored { id, source, message, .. } = *stored;
    let limit =
        if kind == NotificationKind::Message && message.mail.is_none() { PASSED_ON_CHARS } else { SUMMARY_CHARS };
    let summary = match message.mail {
        Some(_) => text::one_line(&NewText::of(message).body, limit),
        None => text::one_line(&message.text, limit),
    };
    let subject = text::one_line(&message.subject, SUBJECT_CHARS);
    Notification {
        from: message.correspondent().map(|person| text::one_line(&person.address, SUBJECT_CHARS)),
        from_name: message.chat.as_ref().and(message.from.as_ref()).and_then(|from| from.name.clone()),
        order_ids: verdict.order_ids.clone(),
        message: Some(id.clone()),
        link: message.link.clone(),
        buttons: message.chat.iter().map(|_| Choice::Reply(id.clone()).button("Reply")).collect(),
        ..Notification::new(NotificationId::derive(&[id.as_str()]), kind, source, subject, summary)
    }
}
