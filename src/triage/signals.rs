//! Facts about a message that hold whoever judges its wording: who sent it, how, and what protects it.

use super::new_text::NewText;
use super::phrases::{Matches, Topic};
use crate::domain::message::{Automation, Contact, Mail, Message};
use crate::domain::verdict::{Reason, Signal};

/// The score at which the phrases of a topic establish a fact.
const ESTABLISHED: f64 = 3.0;
/// The score of one clear phrase of a promotion.
const PROMOTIONAL_SUBJECT: f64 = 2.0;

/// A text above this length gathers one more weak sign by chance.
const LONG_BYTES: usize = 1500;

/// How far down a form's fields are looked for.
const FORM_LINES: usize = 40;
const NO_REPLY: [&str; 8] = [
    "noreply",
    "donotreply",
    "notification",
    "automailer",
    "nepasrepondre",
    "noresponder",
    "naoresponda",
    "nonrispondere",
];
/// The schema.org types of a notice, besides every kind of reservation.
const NOTICE_TYPES: [&str; 5] = ["Order", "ParcelDelivery", "Invoice", "Ticket", "TrackAction"];

pub struct Signals {
    /// A bounce or an automatic reply, which is never acted on.
    pub response: Option<Reason>,
    /// Its headers or its address say that a program sent it. It may still carry a person's words.
    pub by_program: bool,
    pub no_reply: bool,
    /// A program sent it, and nothing shows that it did so for somebody.
    pub automated: Option<Reason>,
    /// A form, group or marketplace sent it on for somebody.
    pub relayed: Option<Reason>,
    /// It is another Postroom's escalation, and escalating that could start a loop.
    pub escalation: bool,
    /// Any sign that it was sent in bulk, in its headers or its text.
    pub bulk: Option<Reason>,
    /// It has bulk headers, and they are not those of a discussion.
    pub mailing: bool,
    /// It has a mailing's small print or an unsubscribe link, as some people's signatures have too.
    pub small_print: bool,
    /// Why a person may have typed it. Only what is clearly a mailing has no such reason.
    pub typed: Option<Reason>,
    /// A notice of security, money, a booking or a delivery, or a mailing with an obligation.
    pub notice: Option<Reason>,
    /// Weaker signs of an obligation, which leave the label as it is.
    pub duty: Option<Reason>,
    pub reply: Option<Reason>,
    /// It came through a list to which readers can write, or stands under a pull request.
    pub discussion: bool,
}

impl Signals {
    /// Whether the subject alone shows an automatic reply or a bounce.
    pub fn is_automatic_subject(subject: &str) -> bool {
        response(None, &Matches::find(&[subject])).is_some()
    }

    pub fn of(message: &Message, new: &NewText, matches: &Matches) -> Self {
        let mail = message.mail.as_ref();
        let automation = mail.and_then(|mail| mail.automation);
        let subject = Matches::find(&[&message.subject]);
        let no_reply = message.from.as_ref().is_some_and(is_no_reply);
        let by_program = no_reply || automation.is_some();
        let escalation = automation.is_some() && mail.is_some_and(|mail| mail.claimed_action.is_some());
        let relayed = relayed(message, matches).filter(|_| !escalation);
        let automated = (by_program && relayed.is_none()).then(|| {
            let text =
                if no_reply { "It comes from a no-reply address." } else { "Its headers say that a program sent it." };
            Reason::new(Signal::Automated, text)
        });
        let threaded = mail.is_some_and(|mail| !mail.in_reply_to.is_empty() || !mail.references.is_empty());
        let discussion = mail.is_some_and(|mail| mail.discussion) || message.pull_request.is_some();
        let small_print = small_print(new, matches);
        let headers = mail.map(|mail| mail.bulk_headers.join(", ")).filter(|names| !names.is_empty());
        let mut signals = Self {
            response: response(automation, &subject),
            by_program,
            no_reply,
            automated,
            relayed: relayed.map(|text| Reason::new(Signal::Relayed, text)),
            escalation,
            mailing: mail.is_some_and(has_mailing_headers) && !discussion,
            small_print: small_print.is_some(),
            bulk: (headers.map(|names| format!("It has bulk headers: {names}.")).or(small_print))
                .map(|text| Reason::new(Signal::Bulk, text)),
            typed: None,
            notice: notice(mail, matches, &subject).map(|text| Reason::new(Signal::Notice, text)),
            duty: duty(new, matches),
            reply: threaded
                .then(|| Reason::new(Signal::Reply, "It answers an earlier mail, so it stays in the inbox.")),
            discussion,
        };
        signals.typed = signals.why_typed(new, matches).map(|why| {
            Reason::new(Signal::Typed, format!("A person may have typed it, since {why}. So it stays in the inbox."))
        });
        signals
    }

    fn why_typed(&self, new: &NewText, matches: &Matches) -> Option<&'static str> {
        // A signature can hold an offer and an unsubscribe link, but it changes neither the subject nor the address.
        let is_marked = self.mailing
            || self.small_print && (self.no_reply || matches.subject_score(Topic::Promotion) >= PROMOTIONAL_SUBJECT);
        match () {
            () if self.discussion => Some("it came through a list to which people write"),
            () if !is_marked => Some("it has no mailing's headers"),
            () if new.titled_answer => Some("its subject is that of a reply or a forwarded mail"),
            () if matches.subject_score(Topic::Form) >= ESTABLISHED => Some("it passes on somebody's message"),
            () if advertises_only_in_signature(new) => Some("only its signature advertises"),
            () if !self.mailing && matches.score(Topic::Buyer) > 0.0 => Some("its writer speaks of their own purchase"),
            () => None,
        }
    }
}

/// Sales tools add a mailing's headers to what people type. RFC 3676 §4.3 gives the line that starts a signature.
fn advertises_only_in_signature(new: &NewText) -> bool {
    let promotion = |texts: &[&str]| Matches::find(texts).score(Topic::Promotion);
    new.body.split_once("\n--\n").is_some_and(|(letter, signature)| {
        letter.len() <= LONG_BYTES && promotion(&[&new.subject, letter]) <= 0.0 && promotion(&[signature]) > 0.0
    })
}

fn duty(new: &NewText, matches: &Matches) -> Option<Reason> {
    let needed = if new.body.len() > LONG_BYTES { 3.0 } else { 2.0 };
    (matches.score(Topic::Duty) + matches.subject_score(Topic::Duty) >= needed).then(|| {
        let quotes = matches.quotes(Topic::Duty);
        Reason::new(Signal::Notice, format!("It may need you to act, so it stays in the inbox: {quotes}."))
    })
}

/// Some services put `Feedback-ID` on all that they send, also on what a person typed.
fn has_mailing_headers(mail: &Mail) -> bool {
    mail.bulk_headers.iter().any(|name| *name != "Feedback-ID")
}

pub fn is_no_reply(person: &Contact) -> bool {
    let local = person.address.split('@').next().unwrap_or_default();
    let letters = local.replace(['-', '_', '.'], "").to_ascii_lowercase();
    NO_REPLY.iter().any(|word| letters.contains(word))
}

fn relayed(message: &Message, matches: &Matches) -> Option<String> {
    let named = matches.score(Topic::Form) >= ESTABLISHED;
    let form = named || has_form_fields(&message.text);
    let customer = message.mail.as_ref().and_then(|mail| mail.reply_to.as_ref()).filter(|reply_to| {
        !is_no_reply(reply_to) && message.from.as_ref().is_none_or(|from| !is_same_sender(from, reply_to, form))
    });
    // Groups and marketplaces name the sender as in "Kim via Shop".
    let name = message.from.as_ref().and_then(|from| from.name.as_deref());
    let via = name.is_some_and(|name| name.contains(" via ") || name.contains("(via "));
    match customer {
        Some(customer) => Some(format!("It was sent on for {}, who is in Reply-To.", customer.address)),
        None if named => Some(format!("It passes on somebody's message: {}.", matches.quotes(Topic::Form))),
        None if form => Some("It has the fields of a contact form.".into()),
        None => via.then(|| "Its sender's name says that it was sent on for somebody.".into()),
    }
}

/// Whether lines such as `Email: …` and `Message: …` both stand in the text. A signature has only the first.
fn has_form_fields(text: &str) -> bool {
    const ADDRESS: [&str; 6] = ["mail", "courriel", "correo", "邮箱", "邮件", "メール"];
    const WORDS: &str = "message|comment|comments|enquiry|inquiry|question|nachricht|mensaje|messaggio|mensagem|bericht|留言|お問い合わせ内容";
    let fields = || {
        let labelled = text.lines().take(FORM_LINES).filter_map(|line| line.split_once([':', '：']));
        labelled.map(|(label, value)| (label.trim().to_lowercase(), value))
    };
    fields().any(|(label, value)| value.contains('@') && ADDRESS.iter().any(|word| label.contains(word)))
        && fields().any(|(label, _)| WORDS.split('|').any(|word| label == word))
}

/// A shop's notice names its own help desk in Reply-To, which is no customer unless a form says so.
fn is_same_sender(from: &Contact, reply_to: &Contact, form: bool) -> bool {
    const DESKS: [&str; 9] = ["support", "help", "info", "service", "care", "billing", "hello", "team", "orders"];
    let local = reply_to.address.split('@').next().unwrap_or_default().to_ascii_lowercase();
    let domain = |person: &Contact| person.address.rsplit('@').next().unwrap_or_default().to_ascii_lowercase();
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

fn small_print(new: &NewText, matches: &Matches) -> Option<String> {
    if new.titled_answer {
        // The small print is that of a mailing which a person passed on.
        None
    } else if new.unsubscribe_link {
        Some("It has an unsubscribe link.".into())
    } else {
        (matches.score(Topic::Bulk) >= ESTABLISHED)
            .then(|| format!("It has a mailing's small print: {}.", matches.quotes(Topic::Bulk)))
    }
}

fn notice(mail: Option<&Mail>, matches: &Matches, subject: &Matches) -> Option<String> {
    let mut types = mail.into_iter().flat_map(|mail| &mail.schema_types);
    if types.any(|name| NOTICE_TYPES.contains(&name.as_str()) || name.ends_with("Reservation")) {
        return Some("Its markup declares a booking, an order, an invoice or a parcel.".into());
    }
    // The subject counts twice: a promotion's small print mentions orders and passwords too.
    let quotes = |topic| {
        (matches.score(topic) + subject.score(topic) >= ESTABLISHED).then(|| {
            let found = if matches.score(topic) > 0.0 { matches } else { subject };
            found.quotes(topic)
        })
    };
    let obligation = quotes(Topic::Obligation).map(|quotes| format!("It may need you to act: {quotes}."));
    obligation.or_else(|| quotes(Topic::Notice).map(|quotes| format!("It reads as a notice to keep: {quotes}.")))
}
