//! From a verdict to actions. Code alone picks them and their recipients.

use chrono::{DateTime, Utc};

use super::new_text::NewText;
use crate::action::{Action, Destination, Intent, Notification, NotificationKind, Place, Reply};
use crate::agent::run::NewRun;
use crate::button::Choice;
use crate::calendar::{self, Busy, Invitation};
use crate::case::{Concern, Offer, Ties};
use crate::failure::Failure;
use crate::id::{AccountId, MessageId, NotificationId};
use crate::mail::reply;
use crate::message::Message;
use crate::owner::Owner;
use crate::route::{self, Route};
use crate::text;
use crate::verdict::{Answer, Label, Reason, Signal, Verdict};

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
    pub owner: &'a Owner,
    pub routes: &'a [Route],
    /// Where a notification goes when no route says.
    pub channels: &'a [Destination],
    /// Absent when there is nobody to ask, or the mailbox cannot send.
    pub offer: Option<&'a Offer>,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub mailbox: Vec<Intent>,
    /// Only the store knows whether there is a case to join.
    pub concern: Option<Concern>,
    /// For a message that ends up in no case.
    pub passed_on: Vec<Intent>,
    /// The run that the message wakes, which is never triage's to decide.
    pub run: Option<Box<NewRun>>,
}

/// The invitation that `verdict` calls for an answer to.
pub fn invitation(message: &Message, verdict: &Verdict, owner: &Owner) -> Option<Invitation> {
    verdict.meeting?;
    calendar::invitation(&message.mail.as_ref()?.calendars, owner.timezone)
}

/// Puts the calendar's answer into the verdict, and words the reply, if one is still of use.
pub fn answer(
    message: &Message,
    verdict: &mut Verdict,
    invitation: &Invitation,
    busy: Result<Vec<Busy>, Failure>,
    owner: &Owner,
    now: DateTime<Utc>,
) -> Option<Reply> {
    let decision = calendar::decide(invitation, busy.as_deref().ok(), owner, now);
    if let Some(meeting) = &mut verdict.meeting {
        meeting.answer = decision.answer;
    }
    verdict.reasons.push(match (decision.answer, busy) {
        (Answer::Accept, _) => Reason::new(Signal::CalendarFree, "The calendar is free then."),
        (Answer::Decline, _) => Reason::new(Signal::CalendarBusy, "The calendar is busy then."),
        (Answer::Unknown, Err(failure)) => {
            Reason::new(Signal::CalendarUnknown, format!("The answer is unknown: {failure}."))
        }
        (Answer::Unknown, Ok(_)) => Reason::new(Signal::CalendarUnknown, "The meeting's time could not be worked out."),
    });
    if invitation.has_passed(now) {
        verdict.reasons.push(Reason::new(Signal::MeetingPassed, "The meeting has passed, so it gets no reply."));
        return None;
    }
    let reply = reply::to_invitation(message, invitation, &decision, owner, now);
    if reply.is_none() {
        let text = "No reply is drafted, for want of an address to write to or from; check `addresses` under [owner].";
        verdict.reasons.push(Reason::new(Signal::Nothing, text));
    }
    reply
}

pub fn plan(stored: &Stored<'_>, verdict: &Verdict, reply: Option<Reply>, policy: &Policy<'_>) -> Plan {
    let Stored { id, message, .. } = *stored;
    let thread = message.thread.as_deref().unwrap_or(id.as_str());
    let intent = |destination, action| Intent::new(id.as_str(), Some(id), destination, thread, action);

    let mut mailbox = Vec::new();
    if let Some(place) = stored.place {
        let draft = reply.map(|reply| Action::Draft { reply, parent: place.clone(), offer: policy.offer.cloned() });
        let archive = verdict.archive.then(|| Action::Archive { place: place.clone() });
        mailbox.extend(
            draft.into_iter().chain(archive).map(|action| intent(Destination::Mailbox(stored.account.clone()), action)),
        );
    }

    let routed = route::channels(policy.routes, stored.source, message, verdict.label);
    let concern = ties(stored, verdict, policy.owner).map(|ties| Concern {
        complaint: verdict.escalate,
        ties,
        notification: notification(stored, verdict, NotificationKind::Complaint),
        // No route can silence a complaint.
        channels: routed.clone().filter(|channels| !channels.is_empty()).unwrap_or_else(|| policy.channels.to_vec()),
    });

    // These have no inbox to wait in.
    let unseen = !message.event_type.is_correspondence() || message.chat.as_ref().is_some_and(|chat| chat.private);
    let channels = match routed {
        _ if verdict.escalate || has(verdict, &[Signal::OwnMail]) => Vec::new(),
        Some(routed) => routed,
        None if unseen => policy.channels.to_vec(),
        None => Vec::new(),
    };
    let notify =
        |to| intent(to, Action::Notify { notification: notification(stored, verdict, NotificationKind::Message) });
    Plan { mailbox, concern, passed_on: channels.into_iter().map(notify).collect(), run: None }
}

fn has(verdict: &Verdict, signals: &[Signal]) -> bool {
    verdict.reasons.iter().any(|reason| signals.contains(&reason.signal))
}

/// A complaint joins a case by its thread or its order. What is no complaint in itself, such as "any news?", joins
/// only if a customer wrote it: in the thread it must be the same person, and colleagues' talk of an order is not.
fn ties(stored: &Stored<'_>, verdict: &Verdict, owner: &Owner) -> Option<Ties> {
    let Stored { account, message, .. } = *stored;
    let sender = message.correspondent().map(|person| person.address.to_lowercase()).unwrap_or_default();
    let thread = message.thread.as_ref().map(|thread| format!("thread {account} {thread}"));
    let own_thread = thread.as_ref().map(|thread| format!("{thread} from {sender}"));
    let orders = verdict.order_ids.iter().map(|order| format!("order {}", order.to_uppercase()));
    let filed: Vec<_> = thread.into_iter().chain(own_thread.clone()).chain(orders.clone()).collect();

    let by_machine =
        has(verdict, &[Signal::OwnMail, Signal::Bounce, Signal::AutomaticReply, Signal::Automated, Signal::Bulk]);
    let by_person = message.event_type.is_correspondence() && !by_machine && !owner.has_address(&sender);
    let in_public = message.pull_request.is_some() || message.chat.as_ref().is_some_and(|chat| !chat.private);
    let sought = match verdict.label {
        _ if verdict.escalate => filed.clone(),
        Label::Other | Label::Meeting
            if by_person && !message.pull_request.as_ref().is_some_and(|pull| pull.shop_talk) =>
        {
            own_thread.into_iter().chain(orders.filter(|_| !in_public && !has(verdict, &[Signal::Notice]))).collect()
        }
        _ => return None,
    };
    Some(Ties { sought, filed, mail: message.mail.as_ref().and_then(|mail| mail.message_id.clone()) })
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
        order_ids: verdict.order_ids.clone(),
        message: Some(id.clone()),
        link: message.link.clone(),
        buttons: message.chat.iter().map(|_| Choice::Reply(id.clone()).button("Reply")).collect(),
        ..Notification::new(NotificationId::derive(&[id.as_str()]), kind, source, subject, summary)
    }
}
