//! What the headers say about where a mail came from, and about a mail that the owner sent.

use chrono::{DateTime, Utc};

use super::headers::Headers;
use super::{parse, parts};
use crate::domain::message::Sent;

/// RFC 2919: the id is what stands between the angle brackets.
pub fn list_id(headers: &Headers) -> Option<String> {
    let value = String::from_utf8_lossy(headers.raw("List-Id")?).to_lowercase();
    Some(value.rsplit('<').next()?.split('>').next()?.trim().to_owned())
}

/// The topmost `Authentication-Results` (RFC 8601), in lower case.
fn results(headers: &Headers) -> Option<String> {
    let mut value = String::from_utf8_lossy(headers.raw("Authentication-Results")?).to_lowercase();
    // A comment may quote an earlier server's results.
    let mut depth = 0_usize;
    value.retain(|c| {
        depth += usize::from(c == '(');
        let outside = depth == 0;
        depth = depth.saturating_sub(usize::from(c == ')'));
        outside
    });
    Some(value)
}

fn reports_dmarc_failure(results: &str) -> bool {
    let mut all = results.split(';').filter_map(|entry| entry.split_once('='));
    all.any(|(method, rest)| method.trim() == "dmarc" && rest.split_whitespace().next() == Some("fail"))
}

/// The server that the topmost `Authentication-Results` names, if it reports `dmarc=fail`.
pub fn dmarc_failed_at(headers: &Headers) -> Option<String> {
    let results = results(headers).filter(|results| reports_dmarc_failure(results))?;
    // Microsoft leaves its name out, and begins with the first result.
    let server = results.split(';').next().filter(|first| !first.contains('='));
    Some(server.and_then(|server| server.split_whitespace().next()).unwrap_or("none").to_owned())
}

/// Whether it has the mark of SpamAssassin, Rspamd, Exchange or a filter that imitates one of them.
pub fn is_spam(headers: &Headers, subject: &str) -> bool {
    const FLAGS: [&str; 4] = ["X-Spam-Flag", "X-Spam-Status", "X-Spam", "X-Bogosity"];
    const SUBJECT_TAGS: [&str; 4] = ["[spam]", "***spam***", "*****spam*****", "{spam?}"];
    /// Exchange files a mail as junk from this spam confidence level on.
    const JUNK_LEVEL: i32 = 5;
    let says = |name: &str, words: &[&str]| headers.keyword(name).is_some_and(|word| words.contains(&word.as_str()));
    let level = headers.keyword("X-MS-Exchange-Organization-SCL").and_then(|level| level.parse::<i32>().ok());
    let report = String::from_utf8_lossy(headers.raw("X-Forefront-Antispam-Report").unwrap_or_default());
    let subject = subject.to_lowercase().replace(' ', "");
    FLAGS.iter().any(|name| says(name, &["yes", "true", "spam"]))
        || says("X-Rspamd-Action", &["add", "rewrite", "reject"])
        || level.is_some_and(|level| level >= JUNK_LEVEL)
        || report.contains("SFV:SPM")
        || SUBJECT_TAGS.iter().any(|tag| subject.starts_with(tag))
}

/// None for an automatic reply, which says nothing about whom the owner knows. The header is enough.
pub fn sent(raw: &[u8], at: DateTime<Utc>) -> Option<Sent> {
    let (headers, _) = parts::open(raw);
    // Exchange marks what an inbox rule sends. On inbound mail the mark says nothing, since rules also redirect people's mail.
    if headers.has("X-MS-Exchange-Inbox-Rules-Loop") {
        return None;
    }
    let message = parse(headers.block).ok()?;
    let from = message.mail_from();
    let mail = message.mail.filter(|mail| mail.automation.is_none())?;
    let named = mail.recipients.into_iter().chain(headers.people("Bcc"));
    let (own, recipients): (Vec<String>, Vec<String>) =
        named.map(|person| person.address.to_lowercase()).partition(|to| Some(to) == from.as_ref());
    // A note or a forward to oneself answers nothing, though it names its parent as a reply does.
    let is_to_oneself = recipients.is_empty() && !own.is_empty();
    Some(Sent {
        at,
        subject: message.subject,
        recipients,
        in_reply_to: if is_to_oneself { Vec::new() } else { mail.in_reply_to },
        thread: None,
        is_postrooms: mail.claimed_action.is_some(),
    })
}
