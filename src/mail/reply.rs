//! The reply to a request to meet, and its MIME form.

#[cfg(test)]
mod tests;

use chrono::{DateTime, Utc};
use lettre::Address;
use lettre::message::header::{Header, HeaderName, HeaderValue};
use lettre::message::{Mailbox, MessageBuilder, MultiPart, SinglePart};

use super::headers::Headers;
use super::{ACTION_HEADER, OWN_ID_MARK, OWN_ID_SUFFIX, REPLY_PREFIXES};
use crate::domain::action::MailReply;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::message::{Contact, Mail, Message};
use crate::domain::person::Person;
use crate::domain::text::one_line;
use crate::meeting::calendar::{Decision, Invitation};
use crate::meeting::{Request, Writer};

const MAX_SUBJECT_CHARS: usize = 200;
const MAX_NAME_CHARS: usize = 80;
const MAX_ADDRESS_BYTES: usize = 254;
const MAX_ID_BYTES: usize = 250;
const MAX_REFERENCES: usize = 20;

/// `None` when there is nobody to write to, or nobody to write as.
pub fn to_request(
    message: &Message,
    request: &Request,
    decision: &Decision,
    writer: &Writer<'_>,
    owner: &Person,
    now: DateTime<Utc>,
) -> Option<MailReply> {
    let no_mail = Mail::default();
    let mail = message.mail.as_ref().unwrap_or(&no_mail);
    let invitation = request.invitation();
    let candidates = [invitation.and_then(Invitation::asker), message.correspondent(), message.from.as_ref()];
    let to = candidates.into_iter().flatten().find_map(writable)?;
    let from = writable(&replier(mail, invitation.filter(|own| !own.is_counter), owner)?)?;
    let in_reply_to = mail.message_id.clone().filter(|id| is_id(id));
    Some(MailReply {
        subject: subject(message, invitation.and_then(|own| own.summary.as_deref()).unwrap_or("Meeting")),
        text: writer.letter(&writer.answer(decision, now), from.name.as_deref()),
        references: references(mail),
        calendar: invitation.and_then(|own| own.reply(&from.address, decision.answer, now)),
        expires: request.ends(),
        in_reply_to,
        from,
        to,
    })
}

/// A reply in somebody's own words. `None` as for `to_request`.
pub fn in_words(message: &Message, text: String, owner: &Person) -> Option<MailReply> {
    let mail = message.mail.as_ref()?;
    let address = owner.sender(mail.recipients.iter().map(|person| &person.address))?.clone();
    Some(MailReply {
        from: writable(&Contact { name: owner.name.clone(), address })?,
        to: writable(message.author()?)?,
        subject: subject(message, "Your message"),
        text,
        in_reply_to: mail.message_id.clone().filter(|id| is_id(id)),
        references: references(mail),
        calendar: None,
        expires: None,
    })
}

/// The owner, under the address that was invited.
fn replier(mail: &Mail, invitation: Option<&Invitation>, owner: &Person) -> Option<Contact> {
    let attendees = invitation.map(|own| own.attendees.as_slice()).unwrap_or_default();
    let named = attendees.iter().chain(&mail.recipients).map(|person| &person.address);
    let Some(address) = owner.sender(named) else {
        let organizer = invitation.and_then(|own| own.organizer.as_ref());
        let is_guest =
            |person: &&Contact| organizer.is_none_or(|own| !own.address.eq_ignore_ascii_case(&person.address));
        let person = sole(attendees.iter().filter(is_guest)).or(sole(mail.recipients.iter()))?;
        return Some(Contact { name: owner.name.clone().or(person.name.clone()), address: person.address.clone() });
    };

    Some(Contact { name: owner.name.clone(), address: address.clone() })
}

fn sole<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn subject(message: &Message, fallback: &str) -> String {
    let mut topic = message.subject.trim();
    while let Some((prefix, rest)) = topic.split_once([':', '：'])
        && REPLY_PREFIXES.iter().any(|known| prefix.trim().eq_ignore_ascii_case(known))
    {
        topic = rest.trim();
    }
    if topic.is_empty() {
        topic = fallback;
    }
    one_line(&format!("Re: {topic}"), MAX_SUBJECT_CHARS)
}

/// RFC 5322 §3.6.4. A long thread keeps its root and its latest ids.
fn references(mail: &Mail) -> Vec<String> {
    let lone_parent = mail.references.is_empty() && mail.in_reply_to.len() == 1;
    let earlier = if lone_parent { &mail.in_reply_to } else { &mail.references };
    let mut ids: Vec<_> = earlier.iter().chain(&mail.message_id).filter(|id| is_id(id)).cloned().collect();
    ids.dedup();
    if ids.len() > MAX_REFERENCES {
        ids.drain(1..=ids.len() - MAX_REFERENCES);
    }
    ids
}

fn is_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte))
}

/// `person` with a tidy name, if a header can hold the address.
fn writable(person: &Contact) -> Option<Contact> {
    mailbox(person).map(|mailbox| Contact { name: mailbox.name, address: person.address.clone() })
}

fn mailbox(person: &Contact) -> Option<Mailbox> {
    let (user, domain) = person.address.rsplit_once('@').filter(|_| person.address.len() <= MAX_ADDRESS_BYTES)?;
    if !user.bytes().all(|byte| byte.is_ascii_graphic()) {
        return None;
    }
    let domain = if domain.is_ascii() { domain.to_owned() } else { url::Host::parse(domain).ok()?.to_string() };
    let name = person.name.as_deref().map(|name| one_line(name, MAX_NAME_CHARS)).filter(|name| !name.is_empty());
    Some(Mailbox::new(name, Address::new(user, domain).ok()?))
}

/// The same arguments give the same bytes, so that a draft can be recognised after a crash.
pub fn to_mime(reply: &MailReply, action: &ActionId, date: DateTime<Utc>) -> Result<Vec<u8>, Failure> {
    Ok(compose(reply, action, date)?.formatted())
}

/// What an earlier attempt wrote, given the draft as it lies now, which the owner may have edited since.
pub fn as_written(reply: &MailReply, action: &ActionId, draft: &[u8]) -> Result<Vec<u8>, Failure> {
    let (headers, _) = Headers::split(draft);
    let mut mail = compose(reply, action, headers.date().unwrap_or_default().to_utc())?;
    // The attempt may be that of release 0.1.0, which ended a Message-ID differently.
    if let Some(id) = headers.ids("Message-ID").into_iter().find(|id| id.starts_with(action.as_str())) {
        mail.headers_mut()
            .insert_raw(HeaderValue::new(HeaderName::new_from_ascii_str("Message-ID"), format!("<{id}>")));
    }
    Ok(mail.formatted())
}

pub fn compose(reply: &MailReply, action: &ActionId, date: DateTime<Utc>) -> Result<lettre::Message, Failure> {
    let mailbox = |person, role| {
        mailbox(person)
            .ok_or_else(|| Failure::permanent(format!("the reply's {role} address is not valid; answer by hand")))
    };
    let from = mailbox(&reply.from, "From")?;
    // Spam filters distrust a Message-ID in a domain that does not exist.
    let id = format!("<{action}{OWN_ID_MARK}{}>", from.email.domain());
    let mut builder = own_mail(action)
        .message_id(Some(id))
        .date(date.into())
        .from(from)
        .to(mailbox(&reply.to, "To")?)
        .subject(one_line(&reply.subject, MAX_SUBJECT_CHARS));
    if let Some(parent) = bracketed(reply.in_reply_to.as_slice()) {
        builder = builder.in_reply_to(parent);
    }
    if let Some(references) = bracketed(&reply.references) {
        builder = builder.references(references);
    }
    let text = SinglePart::plain(reply.text.clone());
    let mail = match &reply.calendar {
        Some(calendar) => {
            let calendar = SinglePart::builder().header(CalendarReply).body(calendar.clone());
            let parts = MultiPart::alternative().boundary(format!("=_{action}"));
            builder.multipart(parts.singlepart(text).singlepart(calendar))
        }
        None => builder.singlepart(text),
    };
    mail.map_err(|error| Failure::permanent(format!("the reply cannot be written ({error}); answer by hand")))
}

fn bracketed(ids: &[String]) -> Option<String> {
    let ids: Vec<_> = ids.iter().filter(|id| is_id(id)).map(|id| format!("<{id}>")).collect();
    (!ids.is_empty()).then(|| ids.join(" "))
}

/// A mail that Postroom will know as its own if it comes back.
pub fn own_mail(action: &ActionId) -> MessageBuilder {
    let header = HeaderValue::new(HeaderName::new_from_ascii_str(ACTION_HEADER), action.to_string());
    MessageBuilder::new().message_id(Some(format!("<{action}{OWN_ID_SUFFIX}>"))).raw_header(header)
}

/// The content type of RFC 6047 §2.4, spelled exactly so. Outlook ignores a reply without `method`.
#[derive(Clone)]
struct CalendarReply;

impl Header for CalendarReply {
    fn name() -> HeaderName {
        HeaderName::new_from_ascii_str("Content-Type")
    }

    fn parse(_: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self)
    }

    fn display(&self) -> HeaderValue {
        HeaderValue::new(Self::name(), "text/calendar; method=REPLY; charset=UTF-8".into())
    }
}
