//! From a message labelled `meeting` to its request, and from the calendar's busy times to the answer.

use chrono::{DateTime, Utc};

use crate::domain::action::MailReply;
use crate::domain::failure::Failure;
use crate::domain::id::MessageId;
use crate::domain::message::{Contact, Conversation, Message};
use crate::domain::person::Person;
use crate::domain::text::one_line;
use crate::domain::verdict::{Answer, Label, Meeting, Reason, Signal, Stage, Verdict};
use crate::mail::reply;
use crate::meeting::calendar::{self, Busy, Decision, Invitation, Origin, Span, Wish};
use crate::meeting::hold::{self, Claim, Relevance};
use crate::meeting::{Request, Writer};
use crate::triage::{NewText, Signals, invitation};

/// A request that is to be answered.
pub struct Asked<'a> {
    message: &'a Message,
    new_text: String,
    pub request: Request,
}

/// The reply, which reaches nobody until a person sends or approves it.
#[derive(Debug, Clone)]
pub enum Response {
    Draft(Box<MailReply>),
    Chat(ChatReply),
}

#[derive(Debug, Clone)]
pub struct ChatReply {
    pub conversation: Conversation,
    pub to: Option<Contact>,
    pub text: String,
    pub expires: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// Absent when the calendar's answer was not needed.
    pub answer: Option<Answer>,
    pub reasons: Vec<Reason>,
    pub response: Option<Response>,
    /// The times that the response promises.
    pub holds: Vec<Span>,
    /// The messages whose replies are now out of date.
    pub replaces: Vec<MessageId>,
}

impl Outcome {
    pub fn explain(&mut self, verdict: &mut Verdict) {
        if let Some((meeting, answer)) = verdict.meeting.as_mut().zip(self.answer) {
            meeting.answer = answer;
        }
        verdict.reasons.append(&mut self.reasons);
    }

    fn because(signal: Signal, text: impl Into<String>) -> Self {
        Self { reasons: vec![Reason::new(signal, text)], ..Self::default() }
    }
}

/// Puts the time asked for into the verdict. Returns nothing when nobody waits for the owner's answer.
pub fn read<'a>(message: &'a Message, verdict: &mut Verdict, owner: &Person, now: DateTime<Utc>) -> Option<Asked<'a>> {
    if verdict.label != Label::Meeting {
        return None;
    }
    let new = NewText::of(message);
    let invitation = invitation::find(message, owner);
    let chosen = verdict.meeting.and_then(|meeting| Some(Span { start: meeting.start?, end: meeting.end? }));
    let request =
        invitation.map_or_else(|| in_words(message, &new, chosen, owner, now), |own| Request::Invitation(own.into()));
    let (start, end) = request.span().map(|span| (span.start, span.end)).unzip();
    verdict.meeting = Some(Meeting { start, end, answer: Answer::Unknown });
    let by_wording = || unanswerable(message, &new, owner).filter(|_| request.invitation().is_none());
    if let Some(reason) = invitation::not_asked(message, &new, owner).or_else(by_wording) {
        verdict.reasons.push(reason);
        return None;
    }
    Some(Asked { message, new_text: new.body, request })
}

/// `chosen` is the one of several times that a language model has pointed to.
fn in_words(message: &Message, new: &NewText, chosen: Option<Span>, owner: &Person, now: DateTime<Utc>) -> Request {
    let (mut wish, sent) = wish(message, &new.subject, new.own(), owner, now);
    if wish.span.is_none() && chosen.is_some() {
        (wish.span, wish.windows) = (chosen, Vec::new());
    }
    Request::Words { wish, sent }
}

/// The exact times that a request in words names, where none is beyond doubt the one that it asks for.
fn rival_times(message: &Message, verdict: &Verdict, owner: &Person, now: DateTime<Utc>) -> Vec<Span> {
    if verdict.label != Label::Meeting || verdict.stage == Stage::Fact {
        return Vec::new();
    }
    let new = NewText::of(message);
    let (Wish { mut windows, length, .. }, _) = wish(message, &new.subject, new.own(), owner, now);
    windows.retain(|window| window.end - window.start == length);
    windows
}

pub fn has_rival_times(message: &Message, verdict: &Verdict, owner: &Person, now: DateTime<Utc>) -> bool {
    rival_times(message, verdict, owner, now).len() > 1
}

/// A quotation can leave out a zone or a "not", so it only chooses among the times that the whole text gives.
pub fn choose_time(message: &Message, verdict: &mut Verdict, words: &str, owner: &Person, now: DateTime<Utc>) {
    let quoted = wish(message, "", words, owner, now).0.span.map(|span| span.start);
    let rivals = rival_times(message, verdict, owner, now);
    if let Some(span) = rivals.iter().find(|span| rivals.len() > 1 && Some(span.start) == quoted) {
        verdict.meeting = Some(Meeting { start: Some(span.start), end: Some(span.end), answer: Answer::Unknown });
        let text = format!("Of the times that it names, the language model points to “{}”.", one_line(words, 80));
        verdict.reasons.push(Reason::new(Signal::MeetingWording, text));
    }
}

/// What these words of the message ask for, and when it was sent.
fn wish(message: &Message, subject: &str, body: &str, owner: &Person, now: DateTime<Utc>) -> (Wish, DateTime<Utc>) {
    let length = owner.meetings.length;
    // A chat's subject repeats its text. In a mail without a date, "tomorrow" means nothing.
    let (subject, sent) = match message.mail {
        Some(_) => (subject, message.date),
        None => ("", message.date.or(Some(now.fixed_offset()))),
    };
    let wish = match sent {
        Some(sent) => calendar::wish(subject, body, Origin { sent, owner: owner.timezone }, length),
        None => Wish::unclear(length),
    };
    (wish, sent.map_or(now, |sent| sent.to_utc().min(now)))
}

/// A label can be wrong or talked into being, so these facts are checked whoever chose it.
fn unanswerable(message: &Message, new: &NewText, owner: &Person) -> Option<Reason> {
    let mail = message.mail.as_ref()?;
    let signals = Signals::of(message, new, &new.matches());
    let is_addressed = mail.recipients.iter().any(|person| owner.has_address(&person.address));
    if signals.response.is_some() || signals.automated.is_some() {
        Some(Reason::new(Signal::Automated, "A program sent it, so it gets no reply."))
    } else if signals.bulk.is_some() && !(mail.discussion && is_addressed) {
        Some(Reason::new(Signal::Bulk, "It went to a list and asks nobody in particular, so it gets no reply."))
    } else {
        None
    }
}

impl Asked<'_> {
    pub fn claim(&self, id: &MessageId, now: DateTime<Utc>) -> Claim {
        let window = self.request.window(now);
        match &self.request {
            Request::Invitation(invitation) => Claim { window, ..claim(invitation, self.message, id) },
            Request::Words { wish, .. } => {
                let person = address(self.message.correspondent());
                Claim {
                    meeting: format!("thread {} {person}", self.message.thread.as_deref().unwrap_or(id.as_str())),
                    person,
                    revision: None,
                    start: wish.span.map(|span| span.start),
                    is_vague: wish.span.is_none() && wish.windows.is_empty(),
                    window,
                    ends: self.request.ends(),
                }
            }
        }
    }

    pub fn answer(
        &self,
        busy: &Result<Vec<Busy>, Failure>,
        relevance: &Relevance,
        owner: &Person,
        now: DateTime<Utc>,
    ) -> Outcome {
        let current = match relevance {
            Relevance::Current(current) => current,
            Relevance::Outdated(by) => {
                return Outcome::because(
                    Signal::Outdated,
                    format!("{by} has changed or cancelled it, so it gets no reply."),
                );
            }
            Relevance::Answered(by) => {
                return Outcome::because(Signal::AlreadyAnswered, format!("The reply to {by} has accepted already."));
            }
        };
        let (decision, reason) = self.decide(busy, &current.held, owner, now);
        let mut outcome = Outcome { answer: Some(decision.answer), ..replacing(relevance) };
        outcome.reasons.insert(0, reason);
        if self.request.ends().is_some_and(|end| end <= now) {
            outcome.reasons.push(Reason::new(Signal::MeetingPassed, "The meeting has passed, so it gets no reply."));
            return outcome;
        }
        outcome.response = self.respond(&decision, owner, now);
        if outcome.response.is_some() && decision.answer == Answer::Accept {
            outcome.holds = self.request.asked(now).unwrap_or_default();
            let rival =
                current.drafted.iter().find(|(_, time)| hold::clash(&outcome.holds, &[*time], owner.meetings.gap));
            let text = rival
                .map(|(by, _)| format!("The draft that answers {by} accepts another meeting then; send only one."));
            outcome.reasons.extend(text.map(|text| Reason::new(Signal::TimeContested, text)));
        } else if outcome.response.is_none() && self.message.mail.is_some() {
            let text =
                "No reply is drafted, for want of an address to write to or from; check `addresses` under [owner].";
            outcome.reasons.push(Reason::new(Signal::Nothing, text));
        }
        outcome
    }

    fn decide(
        &self,
        busy: &Result<Vec<Busy>, Failure>,
        held: &[(MessageId, Span)],
        owner: &Person,
        now: DateTime<Utc>,
    ) -> (Decision, Reason) {
        let as_busy = |(_, span): &(MessageId, Span)| Busy { span: *span, uid: None, unanswered: false };
        let all =
            busy.as_ref().ok().map(|busy| busy.iter().cloned().chain(held.iter().map(as_busy)).collect::<Vec<_>>());
        let decision = self.request.decide(all.as_deref(), owner, now);
        let is_clear_of = |busy: &[Busy]| self.request.decide(Some(busy), owner, now).answer == Answer::Accept;
        let asked = self.request.asked(now).unwrap_or_default();
        let holder = held.iter().find(|(_, time)| hold::clash(&asked, &[*time], owner.meetings.gap));
        let (signal, text) = match (decision.answer, busy, holder) {
            (Answer::Accept, ..) => (Signal::CalendarFree, "The calendar is free then.".into()),
            (Answer::Decline, ..) if !is_clear_of(&[]) => (Signal::OutsideHours, "It is outside working hours.".into()),
            (Answer::Decline, Ok(busy), Some((by, _))) if is_clear_of(busy) => (
                Signal::TimeHeld,
                format!("The reply to {by} accepts another meeting then; `postroom hold release` frees the time."),
            ),
            (Answer::Decline, ..) => (Signal::CalendarBusy, "The calendar is busy then.".into()),
            (Answer::Unknown, ..) if asked.is_empty() && self.request.invitation().is_none() => {
                let trouble = busy.as_ref().err().map(|failure| format!(" No free times are known: {failure}."));
                (Signal::TimeUnclear, format!("It names no one time beyond doubt.{}", trouble.unwrap_or_default()))
            }
            (Answer::Unknown, Err(failure), _) => {
                (Signal::CalendarUnknown, format!("The answer is unknown: {failure}."))
            }
            (Answer::Unknown, ..) => (Signal::CalendarUnknown, "The meeting's time could not be worked out.".into()),
        };
        (decision, Reason::new(signal, text))
    }

    fn respond(&self, decision: &Decision, owner: &Person, now: DateTime<Utc>) -> Option<Response> {
        let writer = Writer::new(self.message, &self.new_text, &self.request, owner);
        let Some(chat) = &self.message.chat else {
            self.message.mail.as_ref()?;
            let reply = reply::to_request(self.message, &self.request, decision, &writer, owner, now);
            return reply.map(|reply| Response::Draft(reply.into()));
        };
        Some(Response::Chat(ChatReply {
            conversation: chat.conversation.clone(),
            to: self.message.from.clone(),
            text: writer.answer(decision, now),
            expires: self.request.ends(),
        }))
    }
}

/// What the message claims, if it cancels a meeting.
pub fn cancellation(message: &Message, id: &MessageId, verdict: &Verdict, owner: &Person) -> Option<Claim> {
    let is_returned = verdict.has_any(&[Signal::Bounce, Signal::OwnMail]);
    let mail = message.mail.as_ref().filter(|mail| !is_returned && invitation::distrusted(mail).is_none())?;
    let cancel = calendar::cancellation(&mail.calendars, owner)?;
    Some(Claim { start: None, ends: None, ..claim(&cancel, message, id) })
}

/// The outcome as far as it concerns earlier replies.
pub fn replacing(relevance: &Relevance) -> Outcome {
    let Relevance::Current(current) = relevance else { return Outcome::default() };
    let reason = |earlier| Reason::new(Signal::Replaces, format!("It changes or cancels what {earlier} asked for."));
    Outcome {
        reasons: current.replaces.iter().map(reason).collect(),
        replaces: current.replaces.clone(),
        ..Outcome::default()
    }
}

fn claim(invitation: &Invitation, message: &Message, id: &MessageId) -> Claim {
    let person = address(invitation.asker().or(message.correspondent()));
    let revision = invitation.revision();
    let uid = if invitation.uid.is_empty() || revision.is_none() { id.as_str() } else { &invitation.uid };
    Claim {
        meeting: hold::meeting_name(uid, &person),
        person,
        revision: Some(revision.unwrap_or_default()),
        start: invitation.span.map(|span| span.start),
        is_vague: false,
        window: None,
        ends: invitation.ends,
    }
}

fn address(person: Option<&Contact>) -> String {
    person.map(|person| person.address.to_lowercase()).unwrap_or_default()
}
