//! The keyed tag at the end of an acceptance mail's subject: `[ref RUN-ROLE-MAC]`.
//!
//! Providers rewrite headers, encodings and line ends, and turn text into HTML and back. They keep the letters and
//! digits of the subject and the body, so the MAC covers those. Whoever has seen a tag can repeat that very mail,
//! which asks nothing of anybody, and cannot put the tag on other words.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use subtle::ConstantTimeEq;

use crate::domain::id;
use crate::domain::message::{EventType, Format, Message, guarded};
use crate::domain::text;
use crate::evidence::keys::Keys;
use crate::mail;
use crate::meeting::calendar;
use crate::store::Arrival;

const OPENING: &str = "[ref ";
const RUN_DIGITS: usize = 12;
const MAC_DIGITS: usize = 24;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tag {
    pub run: String,
    /// Which of the run's mails this is.
    pub role: u8,
    /// The MAC is this installation's, for this text.
    pub genuine: bool,
}

/// Names one run of a campaign. It differs even where a campaign id is used again in another folder.
pub fn new_run(keys: &Keys, campaign: &str) -> String {
    text::cut(keys.hash("acceptance run", format!("{campaign} {}", id::random())).as_str(), RUN_DIGITS).to_owned()
}

/// `subject` with its tag.
pub fn sign(keys: &Keys, run: &str, role: u8, subject: &str, body: &str) -> String {
    format!("{subject} {OPENING}{run}-{role}-{}]", mac(keys, run, role, subject, body))
}

/// How a body names its invitation's start. A provider may rewrite the calendar part, so this is what binds it.
pub fn spoken(start: DateTime<Utc>) -> String {
    start.format("%A %-d %B %Y at %H:%M UTC").to_string()
}

pub fn of(keys: &Keys, arrival: &Arrival) -> Option<Tag> {
    // Every mail comes through here, so only its subject is read at first.
    let untagged = || arrival.format == Format::Mime && !mail::subject(&arrival.raw).contains(OPENING.trim_end());
    if arrival.event_type != EventType::EmailReply || arrival.oversize.is_some() || untagged() {
        return None;
    }
    guarded(|| Ok(read(keys, &super::normalise(arrival.format, &arrival.raw)?))).ok().flatten()
}

pub fn read(keys: &Keys, message: &Message) -> Option<Tag> {
    let (subject, tag) = message.subject.strip_suffix(']')?.rsplit_once(OPENING)?;
    let (run, rest) = tag.split_once('-').filter(|(run, _)| run.len() == RUN_DIGITS)?;
    let (role, claimed) = rest.split_once('-')?;
    let role = role.parse().ok()?;
    let signed = bool::from(mac(keys, run, role, subject, &message.text).as_bytes().ct_eq(claimed.as_bytes()));
    Some(Tag { run: run.to_owned(), role, genuine: signed && invites_as_it_says(message) })
}

fn invites_as_it_says(message: &Message) -> bool {
    let invitation = message.mail.as_ref().and_then(|mail| calendar::invitation(&mail.calendars, Tz::UTC));
    invitation.is_none_or(|invitation| {
        invitation.span.is_some_and(|span| letters(&message.text).contains(&letters(&spoken(span.start))))
    })
}

fn mac(keys: &Keys, run: &str, role: u8, subject: &str, body: &str) -> String {
    let mac = keys.hash("acceptance tag", format!("{run} {role} {} {}", letters(subject), letters(body)));
    text::cut(mac.as_str(), MAC_DIGITS).to_owned()
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}
