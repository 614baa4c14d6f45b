//! Whether a request to meet is one to this person, as far as a mail's structure tells.

use super::new_text::NewText;
use super::owner_word::have_unrelated_domains;
use crate::domain::message::{Mail, Message};
use crate::domain::person::Person;
use crate::domain::rule::domain_of;
use crate::domain::verdict::{Reason, Signal};
use crate::meeting::calendar::{self, Invitation};

/// Mail services put these on a single invitation too, so they do not make it a mailing.
const WEAK_BULK_HEADERS: [&str; 3] = ["Feedback-ID", "List-Id", "Precedence"];

/// The invitation or counter-proposal in a mail, or an invitation to the owner in a mail that is attached to it.
pub fn find(message: &Message, owner: &Person) -> Option<Invitation> {
    let mail = message.mail.as_ref()?;
    let is_invited = |invitation: &Invitation| {
        owner.addresses.is_empty() || invitation.attendees.iter().any(|person| owner.has_address(&person.address))
    };
    calendar::invitation(&mail.calendars, owner.timezone).or_else(|| {
        let attached = calendar::invitation(&mail.attached.as_ref()?.calendars, owner.timezone)?;
        (!attached.is_counter && is_invited(&attached)).then_some(attached)
    })
}

/// What a mail's calendar part settles: an invitation to answer, or why there is none. It settles nothing for a
/// promotional mailing, whose wording then decides.
///
/// With `mails_itself`, as in the acceptance run, the owner's own invitation counts as a stranger's.
pub fn judge(
    message: &Message,
    new: &NewText,
    owner: &Person,
    mails_itself: bool,
) -> Option<Result<Invitation, Reason>> {
    let mail = message.mail.as_ref()?;
    let notice = |text| Some(Err(Reason::new(Signal::CalendarNotice, text)));
    let Some(invitation) = find(message, owner) else {
        return notice("It cancels or answers an invitation.").filter(|_| calendar::is_notice(&mail.calendars));
    };
    let is_organizer = invitation.organizer.as_ref().is_some_and(|person| owner.has_address(&person.address));
    if let Some(reason) = distrusted(mail) {
        Some(Err(reason))
    } else if is_promotion(message, new, &invitation, owner) {
        None
    } else if invitation.is_counter && !is_organizer && !owner.addresses.is_empty() {
        notice("It proposes another time for a meeting that somebody else organises.")
    } else if !invitation.is_counter && is_organizer && !mails_itself {
        notice("The owner organises this meeting, so nobody waits for an answer.")
    } else if !invitation.is_counter && !invitation.wants_reply(owner) {
        notice("The invitation says that it wants no reply.")
    } else {
        Some(Ok(invitation))
    }
}

/// Why a mail is no request to this person, however much its words read like one.
pub fn not_asked(message: &Message, new: &NewText, owner: &Person) -> Option<Reason> {
    let mail = message.mail.as_ref()?;
    if let Some(reason) = distrusted(mail) {
        return Some(reason);
    }
    if let Some(invitation) = find(message, owner) {
        let text = "Its invitation is part of a mailing, so it gets no reply.";
        return is_promotion(message, new, &invitation, owner).then(|| Reason::new(Signal::Bulk, text));
    }
    let is_copied = mail.recipients.iter().any(|person| owner.has_address(&person.address))
        && !mail.to.iter().any(|person| owner.has_address(&person.address));
    if is_copied && !mail.to.is_empty() {
        Some(Reason::new(Signal::NotAsked, "The owner is only in Cc, so it asks somebody else."))
    } else if new.forwarded.is_some() && !calendar::asks(new.own()) {
        Some(Reason::new(Signal::NotAsked, "It forwards a request that went to somebody else."))
    } else {
        None
    }
}

/// Anybody can write these headers, but a sender who does so only harms their own mail.
pub fn distrusted(mail: &Mail) -> Option<Reason> {
    if mail.spam {
        return Some(Reason::new(Signal::NotAsked, "It is marked as spam, so it gets no reply."));
    }
    // A list changes the mail that it passes on, which breaks an honest sender's signature.
    let is_forged = mail.dmarc_failed_at.is_some() && !mail.discussion;
    is_forged.then(|| Reason::new(Signal::Forged, "Its sender failed DMARC, so it gets no reply."))
}

/// A person's invitation has such headers too if it comes through their firm's own list, or from a calendar service.
fn is_promotion(message: &Message, new: &NewText, invitation: &Invitation, owner: &Person) -> bool {
    let Some(mail) = message.mail.as_ref().filter(|mail| !mail.discussion) else { return false };
    let domain = |address: &str| domain_of(address).to_lowercase();
    let is_inside = message.from.as_ref().is_some_and(|from| {
        mail.list_id.is_some() && owner.addresses.iter().any(|own| domain(own) == domain(&from.address))
    });
    let senders = message.from.as_ref().zip(invitation.organizer.as_ref());
    let is_relayed =
        mail.automation.is_some() && senders.is_some_and(|(from, organizer)| have_unrelated_domains(from, organizer));
    let is_mailing = mail.bulk_headers.iter().any(|name| !WEAK_BULK_HEADERS.contains(name))
        || new.unsubscribe_link && !new.titled_answer;
    is_mailing && !is_inside && !is_relayed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::verdict::Label;
    use crate::triage::{Context, classify};

    const ASKED: &str = "ORGANIZER:mailto:kim@example.org|ATTENDEE;RSVP=TRUE:mailto:sam@example.com";

    /// `lines` are those of the event, separated by `|`.
    fn part(method: &str, lines: &str) -> String {
        let lines = lines.replace('|', "\n");
        format!(
            "Content-Type: text/calendar\n\nBEGIN:VCALENDAR\nMETHOD:{method}\nBEGIN:VEVENT\nUID:1\n\
             DTSTART:20270916T090000Z\n{lines}\nEND:VEVENT\nEND:VCALENDAR\n"
        )
    }

    fn mail(rest: &str) -> Message {
        crate::mail::parse(format!("From: kim@example.org\nSubject: Planning\n{rest}").as_bytes()).unwrap()
    }

    fn is_request(rest: &str) -> bool {
        classify(&mail(rest), &Context::plain(&Person::sample())).label == Label::Meeting
    }

    #[test]
    fn an_invitation_that_is_spam_forged_or_a_mailing_is_no_request() {
        let with = |headers: &str| is_request(&format!("{headers}\n{}", part("REQUEST", ASKED)));
        assert!(!with("X-Spam-Flag: YES"));
        assert!(!with("Authentication-Results: mx.example.com; dmarc=fail"));
        assert!(!with("List-Unsubscribe: <https://example.org/u>"));
        assert!(with("Feedback-ID: 1:mailer\nX-Spam-Flag: NO"));
        assert!(with(
            "List-Post: <mailto:team@example.org>\nList-Unsubscribe: <x>\nAuthentication-Results: mx; dmarc=fail"
        ));
    }

    #[test]
    fn an_invitation_that_waits_for_no_answer_is_no_request() {
        let with = |lines: &str| is_request(&part("REQUEST", lines));
        assert!(with(ASKED) && with(&ASKED.replace(";RSVP=TRUE", "")));
        assert!(with(&format!("{ASKED}|ATTENDEE;RSVP=FALSE:mailto:room@example.org")));
        assert!(!with(&ASKED.replace("TRUE", "FALSE")));
        assert!(!with(&ASKED.replace("RSVP=TRUE", "ROLE=NON-PARTICIPANT")));
        assert!(!with(&ASKED.replace(";RSVP=TRUE", "").replace("kim@", "no-reply@")));
        assert!(!with(&format!("{ASKED}|STATUS:CANCELLED")));
        assert!(!with(&ASKED.replace("kim@example.org", "SAM@example.com")));
    }

    #[test]
    fn a_counter_proposal_is_a_request_to_the_organiser_alone() {
        assert!(is_request(&part("COUNTER", "ORGANIZER:mailto:sam@example.com|ATTENDEE:mailto:kim@example.org")));
        assert!(!is_request(&part("COUNTER", ASKED)));
    }

    #[test]
    fn an_attached_invitation_counts_if_it_invites_the_owner() {
        let attached = |lines: &str| format!("Content-Type: message/rfc822\n\n{}", part("REQUEST", lines));
        assert!(is_request(&attached(ASKED)));
        assert!(find(&mail(&attached(&ASKED.replace("sam@", "lee@"))), &Person::sample()).is_none());
    }

    #[test]
    fn words_ask_only_those_whom_they_address() {
        let words = "Can we meet on Thursday at 9 to discuss the plan?";
        assert!(is_request(&format!("To: sam@example.com\nCc: lee@example.com\n\n{words}")));
        assert!(!is_request(&format!("To: lee@example.com\nCc: sam@example.com\n\n{words}")));
        assert!(!is_request(&format!("To: sam@example.com\nX-Spam: yes\n\n{words}")));
        assert!(!is_request(&format!(
            "\nFYI\n--- Forwarded message ---\nFrom: lee@example.net\nDate: today\n\n{words}"
        )));
    }
}
