//! Who waits for an answer to a message, and whom a message answers.

use super::{Plan, Stored, notification};
use crate::domain::action::{Action, Intent};
use crate::domain::enquiry::{Answering, Enquiry, Window};
use crate::domain::message::Message;
use crate::domain::notification::NotificationKind;
use crate::domain::policy::{Job, SourcePolicy};
use crate::domain::route::{self, Route};
use crate::domain::verdict::{Signal, Verdict};
use crate::triage::signals::is_no_reply;

impl Plan {
    /// Completes a plan that already has its run, if the message wakes one.
    pub fn with_enquiry(
        mut self,
        stored: &Stored<'_>,
        verdict: &Verdict,
        (policy, routes): (&SourcePolicy, &[Route]),
        window: Window,
    ) -> Self {
        let Stored { id, message, .. } = *stored;
        // A form's event has no inbox to wait in.
        if message.from_form
            && !verdict.escalate
            && route::channels(routes, stored.source, message, verdict.label).is_none()
        {
            let action = Action::Notify { notification: notification(stored, verdict, NotificationKind::Message) };
            let thread = message.thread.as_deref().unwrap_or(id.as_str());
            let notify = |to| Intent::new(id.as_str(), Some(id), to, thread, action.clone());
            self.passed_on = policy.audience.iter().cloned().map(notify).collect();
        }

        let is_for_the_agent = self.run.as_ref().is_some_and(|run| run.brief.answers_in_chat);
        let by_the_team = message.from.as_ref().is_some_and(|from| policy.chat.members.contains(&from.address));
        if by_the_team && !is_for_the_agent && !verdict.escalate {
            self.answers = answering(stored);
        }
        let is_watched = match &message.chat {
            Some(chat) => chat.private && !by_the_team && !is_for_the_agent && policy.does(Job::Unanswered),
            None => message.from_form || (message.mail.is_some() && policy.does(Job::Unanswered)),
        };
        let since = window.since(message.date.map(|date| date.to_utc()));
        let has_clock = is_watched && verdict.is_owed_an_answer() && !window.is_history(since);
        if has_clock || self.case.is_some() {
            let outside = |address: &String| !policy.person.is_of_the_team(address);
            let (person, alias) = addresses(message, verdict);
            self.enquiry = Some(Enquiry {
                person: person.filter(outside),
                alias: alias.filter(outside),
                reference: message.mail.as_ref().map_or_else(|| thread(stored), |mail| mail.message_id.clone()),
                content: content(stored),
                since,
                due: has_clock.then(|| policy.person.after_working(since, policy.answer_within)),
            });
        }
        self
    }
}

/// The author's address, and the other one that a mail program may offer for a reply.
fn addresses(message: &Message, verdict: &Verdict) -> (Option<String>, Option<String>) {
    let [author, from, reply_to] = [message.author(), message.from.as_ref(), message.correspondent()]
        .map(|contact| contact.map(|contact| contact.address.to_lowercase()));
    // A marketplace or a form sends everybody's words from one address, so an answer to one must not count for the others.
    if author == from && (verdict.has(Signal::Relayed) || message.from.as_ref().is_some_and(is_no_reply)) {
        return (None, from);
    }
    let alias = if author == from { reply_to } else { from };
    (author, alias)
}

fn thread(stored: &Stored<'_>) -> Option<String> {
    stored.message.thread.as_ref().map(|thread| format!("{} {thread}", stored.account))
}

/// Some programs give every mail the same Message-ID, so the words count too.
pub(super) fn content(stored: &Stored<'_>) -> String {
    let Stored { id, message, .. } = *stored;
    match (message.mail.as_ref().and_then(|mail| mail.message_id.as_ref()), message.correspondent()) {
        (Some(mail), Some(from)) => format!("copy {mail} {} {}", from.address.to_lowercase(), message.text.trim()),
        _ => id.to_string(),
    }
}

/// Telegram says whose message is replied to. Slack has threads.
fn answering(stored: &Stored<'_>) -> Option<Answering> {
    let chat = stored.message.chat.as_ref().filter(|chat| !chat.private)?;
    chat.replies_to.clone().map(Answering::Person).or_else(|| thread(stored).map(Answering::Thread))
}
