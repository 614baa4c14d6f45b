//! What the headers say about where a mail came from, and about a mail that the owner sent.

use chrono::{DateTime, Utc};

use super::headers::Headers;
use super::{parse, parts};
use crate::message::{Answered, Sent};

/// RFC 2919: the id is what stands between the angle brackets.
pub fn list_id(headers: &Headers) -> Option<String> {
    let value = String::from_utf8_lossy(headers.raw("List-Id")?).to_lowercase();
    Some(value.rsplit('<').next()?.split('>').next()?.trim().to_owned())
}

/// The server that the topmost `Authentication-Results` names, if it reports `dmarc=fail` (RFC 8601).
pub fn dmarc_failed_at(headers: &Headers) -> Option<String> {
    let mut value = String::from_utf8_lossy(headers.raw("Authentication-Results")?).to_lowercase();
    // A comment may quote an earlier server's results.
    let mut depth = 0_usize;
    value.retain(|c| {
        depth += usize::from(c == '(');
        let outside = depth == 0;
        depth = depth.saturating_sub(usize::from(c == ')'));
        outside
    });
    let mut results = value.split(';').filter_map(|result| result.split_once('='));
    results.find(|(method, rest)| method.trim() == "dmarc" && rest.split_whitespace().next() == Some("fail"))?;
    // Microsoft leaves its name out, and begins with the first result.
    let server = value.split(';').next().filter(|first| !first.contains('='));
    Some(server.and_then(|server| server.split_whitespace().next()).unwrap_or("none").to_owned())
}

/// None for an automatic reply, which says nothing about whom the owner knows. The header is enough.
pub fn sent(raw: &[u8], at: DateTime<Utc>) -> Option<Sent> {
    let (headers, _) = parts::open(raw);
    let message = parse(headers.block).ok()?;
    let from = message.mail_from();
    let mail = message.mail.filter(|mail| mail.automation.is_none())?;
    let recipients = mail.recipients.into_iter().chain(headers.people("Bcc"));
    let recipients = recipients.map(|person| person.address.to_lowercase()).filter(|to| Some(to) != from.as_ref());
    Some(Sent { at, recipients: recipients.collect(), in_reply_to: mail.in_reply_to, thread: None })
}

/// What a sent mail answers, if a person wrote it. Its header is enough.
pub fn answered(raw: &[u8], at: DateTime<Utc>) -> Option<Answered> {
    let mut mail = parse(raw).ok()?.mail.filter(|mail| mail.automation.is_none() && mail.claimed_action.is_none())?;
    Some(Answered { parent: mail.in_reply_to.pop()?, at })
}
