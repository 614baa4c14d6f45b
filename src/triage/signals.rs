//! Facts about a message that hold whoever judges its wording: who sent it, how, and what protects it.

use super::new_text::NewText;
use super::phrases::{Matches, Topic};
use crate::message::{Automation, Message, Person};
use crate::verdict::{Reason, Signal};

/// The score at which the phrases of a topic establish a fact.
const ESTABLISHED: f64 = 3.0;

const NO_REPLY: [&str; 4] = ["noreply", "donotreply", "notification", "automailer"];

pub struct Signals {
    /// A bounce or an automatic reply, which is never acted on.
    pub response: Option<Reason>,
    /// No person is behind it, so it can neither complain nor ask to meet.
    pub automated: Option<Reason>,
    /// A form or group sent it on for somebody.
    pub relayed: Option<Reason>,
    pub bulk: Option<Reason>,
    /// A security notice, receipt, invoice, renewal or shipping notice.
    pub notice: Option<Reason>,
    pub reply: Option<Reason>,
    /// It came through a list to which readers can write, or stands under a pull request.
    pub discussion: bool,
}

impl Signals {
    pub fn of(message: &Message, new: &NewText, matches: &Matches) -> Self {
        let mail = message.mail.as_ref();
        let automation = mail.and_then(|mail| mail.automation);
        let subject = Matches::find(&[&message.subject]);
        let form = matches.score(Topic::Form) >= ESTABLISHED;

        let no_reply = message.from.as_ref().is_some_and(is_no_reply);
        let by_program = no_reply || automation.is_some();
        let customer = mail.and_then(|mail| mail.reply_to.as_ref()).filter(|reply_to| {
            !is_no_reply(reply_to) && message.from.as_ref().is_none_or(|from| !is_same_sender(from, reply_to, form))
        });
        // An escalation may quote a form's words, and answering it would start a loop.
        let escalation = automation.is_some() && mail.is_some_and(|mail| mail.claimed_action.is_some());
        let relayed = match customer {
            Some(customer) => Some(format!("It was sent on for {}, who is in Reply-To.", customer.address)),
            None => (form && !escalation).then(|| format!("It came from a form: {}.", matches.quotes(Topic::Form))),
        };
        let automated = (by_program && relayed.is_none()).then(|| {
            let text =
                if no_reply { "It comes from a no-reply address." } else { "Its headers say that a program sent it." };
            Reason::new(Signal::Automated, text)
        });
        let threaded = mail.is_some_and(|mail| !mail.in_reply_to.is_empty() || !mail.references.is_empty());
        Self {
            response: response(automation, &subject),
            automated,
            relayed: relayed.map(|text| Reason::new(Signal::Relayed, text)),
            bulk: bulk(message, new, matches),
            // The subject counts twice: a promotion's small print mentions orders and passwords too.
            notice: (matches.score(Topic::Notice) + subject.score(Topic::Notice) >= ESTABLISHED).then(|| {
                let quotes = matches.quotes(Topic::Notice);
                Reason::new(Signal::Notice, format!("It reads as a notice to keep: {quotes}."))
            }),
            reply: threaded
                .then(|| Reason::new(Signal::Reply, "It answers an earlier mail, so it stays in the inbox.")),
            discussion: mail.is_some_and(|mail| mail.discussion) || message.pull_request.is_some(),
        }
    }
}

fn is_no_reply(person: &Person) -> bool {
    let local = person.address.split('@').next().unwrap_or_default();
    let letters = local.replace(['-', '_', '.'], "").to_ascii_lowercase();
    NO_REPLY.iter().any(|word| letters.contains(word))
}

/// A shop's notice names its own help desk in Reply-To, which is no customer unless a form says so.
fn is_same_sender(from: &Person, reply_to: &Person, form: bool) -> bool {
    const DESKS: [&str; 9] = ["support", "help", "info", "service", "care", "billing", "hello", "team", "orders"];
    let local = reply_to.address.split('@').next().unwrap_or_default().to_ascii_lowercase();
    let domain = |person: &Person| person.address.rsplit('@').next().unwrap_or_default().to_ascii_lowercase();
    from.address.eq_ignore_ascii_case(&reply_to.address)
        || !form && DESKS.contains(&local.as_str()) && domain(from).ends_with(&domain(reply_to))
}

fn response(automation: Option<Automation>, subject: &Matches) -> Option<Reason> {
    match automation {
        Some(Automation::Bounce) => Some(Reason::new(Signal::Bounce, "It is a mail system's report on another mail.")),
        Some(Automation::Replied) => Some(Reason::new(Signal::AutomaticReply, "Its headers mark an automatic reply.")),
        _ => (subject.score(Topic::Automatic) >= ESTABLISHED).then(|| {
            let quotes = subject.quotes(Topic::Automatic);
            Reason::new(Signal::AutomaticReply, format!("Its subject is that of an automatic reply: {quotes}."))
        }),
    }
}

fn bulk(message: &Message, new: &NewText, matches: &Matches) -> Option<Reason> {
    let text = if let Some(mail) = message.mail.as_ref().filter(|mail| !mail.bulk_headers.is_empty()) {
        format!("It has bulk headers: {}.", mail.bulk_headers.join(", "))
    } else if new.titled_answer {
        // The small print is that of a mailing which a person passed on.
        return None;
    } else if new.unsubscribe_link {
        "It has an unsubscribe link.".into()
    } else if matches.score(Topic::Bulk) >= ESTABLISHED {
        format!("It has a mailing's small print: {}.", matches.quotes(Topic::Bulk))
    } else {
        return None;
    };
    Some(Reason::new(Signal::Bulk, text))
}
