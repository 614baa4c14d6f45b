//! From a verdict to actions. Code alone picks them and their recipients.

use chrono::{DateTime, Utc};

use super::new_text::NewText;
use crate::action::{Action, Destination, Intent, Notification, NotificationKind, Place, Priority, Reply};
use crate::calendar::{self, Busy, Invitation};
use crate::failure::Failure;
use crate::id::{AccountId, MessageId, NotificationId};
use crate::mail::reply;
use crate::message::Message;
use crate::owner::Owner;
use crate::text;
use crate::verdict::{Answer, Reason, Signal, Verdict};

const SUBJECT_CHARS: usize = 200;
const SUMMARY_CHARS: usize = 600;

/// A stored message.
pub struct Stored<'a> {
    pub id: &'a MessageId,
    pub account: &'a AccountId,
    pub source: &'a str,
    pub place: Option<&'a Place>,
    pub message: &'a Message,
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

pub fn actions(stored: &Stored<'_>, verdict: &Verdict, reply: Option<Reply>, channels: &[Destination]) -> Vec<Intent> {
    let mut planned = Vec::new();
    if let Some(place) = stored.place {
        let mailbox = || Destination::Mailbox(stored.account.clone());
        planned.extend(reply.map(|reply| (mailbox(), Action::Draft { reply, parent: place.clone() })));
        planned.extend(verdict.archive.then(|| (mailbox(), Action::Archive { place: place.clone() })));
    }
    if verdict.escalate {
        let notification = complaint(stored, verdict);
        planned.extend(
            channels.iter().map(|channel| (channel.clone(), Action::Escalate { notification: notification.clone() })),
        );
    }
    let thread = stored.message.thread.as_deref().unwrap_or(stored.id.as_str());
    let intent = |(destination, action)| Intent::new(stored.id.as_str(), Some(stored.id), destination, thread, action);
    planned.into_iter().map(intent).collect()
}

fn complaint(stored: &Stored<'_>, verdict: &Verdict) -> Notification {
    Notification {
        id: NotificationId::derive(&[stored.id.as_str()]),
        kind: NotificationKind::Complaint,
        priority: Priority::High,
        source: stored.source.into(),
        from: stored.message.correspondent().map(|person| text::one_line(&person.address, SUBJECT_CHARS)),
        subject: text::one_line(&stored.message.subject, SUBJECT_CHARS),
        order_ids: verdict.order_ids.clone(),
        summary: text::one_line(&NewText::of(stored.message).body, SUMMARY_CHARS),
        message: Some(stored.id.clone()),
        case: None,
        approval: None,
        link: None,
        buttons: Vec::new(),
    }
}
