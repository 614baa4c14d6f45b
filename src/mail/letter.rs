//! A letter as a mail.

use chrono::{DateTime, Utc};
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, MultiPart, SinglePart};

use crate::domain::action::Letter;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;

/// It lacks the headers of `reply::own_mail`, so a copy that comes back is triaged like anybody's mail.
pub fn compose(action: &ActionId, letter: &Letter, from: &str, now: DateTime<Utc>) -> Result<lettre::Message, Failure> {
    write(action, letter, from, now).map_err(|error| Failure::permanent(format!("cannot compose the mail: {error}")))
}

fn write(action: &ActionId, letter: &Letter, from: &str, now: DateTime<Utc>) -> anyhow::Result<lettre::Message> {
    let from: lettre::Address = from.parse()?;
    let mut mail = lettre::Message::builder()
        .message_id(Some(format!("<{action}@{}>", from.domain())))
        .date(now.into())
        .from(from.into())
        .to(Mailbox::new(letter.to.name.clone(), letter.to.address.parse()?))
        .subject(&letter.subject);
    if let Some(target) = &letter.unsubscribe {
        mail = mail.raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("List-Unsubscribe"), target.clone()));
    }
    let text = SinglePart::plain(letter.text.clone());
    let mut others = Vec::from_iter(letter.html.clone().map(SinglePart::html));
    if let Some(calendar) = &letter.calendar {
        let request = ContentType::parse("text/calendar; method=REQUEST; charset=UTF-8")?;
        others.push(SinglePart::builder().header(request).body(calendar.clone()));
    }
    if others.is_empty() {
        return Ok(mail.singlepart(text)?);
    }
    Ok(mail.multipart(others.into_iter().fold(MultiPart::alternative().singlepart(text), MultiPart::singlepart))?)
}
