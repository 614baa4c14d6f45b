//! What the sender wrote now, apart from what they quote.

use super::phrases::Matches;
use crate::mail::REPLY_PREFIXES;
use crate::message::Message;
use crate::text;

/// A message says what it wants early, and the rest only adds chance matches.
const MAX_BODY_BYTES: usize = 4000;
const MAX_FOOTER_BYTES: usize = 6000;

const FORWARD_PREFIXES: [&str; 5] = ["fw", "fwd", "wg", "转发", "轉寄"];
const QUOTE_RULES: [&str; 6] =
    ["original message", "forwarded message", "forwarded by", "原始邮件", "转发的邮件", "原邮件"];

pub struct NewText {
    /// Empty in a reply, whose subject somebody else wrote.
    pub subject: String,
    /// The start of the body, without quotations and links.
    pub body: String,
    /// The end of a body that was cut.
    pub footer: String,
    /// The subject starts with "Re:", "Fwd:" or the like.
    pub titled_answer: bool,
    pub unsubscribe_link: bool,
}

impl NewText {
    pub fn of(message: &Message) -> Self {
        let prefix = prefix(&message.subject);
        let titled_reply = REPLY_PREFIXES.contains(&prefix.as_str());
        let titled_forward = FORWARD_PREFIXES.contains(&prefix.as_str());
        let threaded = message.mail.as_ref().is_some_and(|mail| !mail.in_reply_to.is_empty());
        let mut unsubscribe_link = false;
        let mut all = String::new();
        let mut lines = message.text.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
        while let Some(line) = lines.next() {
            let next = lines.peek().copied().unwrap_or_default();
            let attribution = ["wrote:", "writes:", "写道：", "写道:"].iter().any(|end| line.ends_with(end));
            // A contact form lists "From:" and "Date:" too, and may say who "wrote:".
            let answering = titled_reply || titled_forward || threaded;
            let history =
                attribution && !next.starts_with('>') || starts_header_block(line, next) || is_stamp(line, next);
            if is_quote_rule(line) || answering && history && !all.is_empty() {
                break;
            }
            let quoted = line.starts_with('>') || attribution && next.starts_with('>');
            if !quoted {
                unsubscribe_link |= push_without_links(&mut all, line);
            }
        }
        let body = text::cut(&all, MAX_BODY_BYTES);
        let footer_start = all.floor_char_boundary(all.len().saturating_sub(MAX_FOOTER_BYTES)).max(body.len());
        Self {
            subject: if titled_reply { String::new() } else { message.subject.clone() },
            body: body.to_owned(),
            footer: all.get(footer_start..).unwrap_or_default().to_owned(),
            titled_answer: titled_reply || titled_forward,
            unsubscribe_link,
        }
    }

    pub fn matches(&self) -> Matches<'_> {
        Matches::find(&[&self.subject, &self.body]).with_footer(&self.footer)
    }
}

/// The word before the subject's first colon, past a list's `[tag]`.
fn prefix(subject: &str) -> String {
    let untagged = subject.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(subject, |(_, rest)| rest);
    untagged.split_once([':', '：']).map(|(word, _)| word.trim().to_lowercase()).unwrap_or_default()
}

fn is_quote_rule(line: &str) -> bool {
    line.starts_with("Begin forwarded message")
        || line.starts_with("--") && {
            let words = line.trim_start_matches(['-', ' ']).to_lowercase();
            QUOTE_RULES.iter().any(|rule| words.starts_with(rule))
        }
}

fn starts_header_block(line: &str, next: &str) -> bool {
    ["From:", "发件人"].iter().any(|name| line.starts_with(name))
        && ["Sent:", "Date:", "To:", "发送时间", "日期", "收件人"].iter().any(|name| next.starts_with(name))
}

/// Lotus Notes heads a quotation with a line that ends as in `03/06/2001 07:15 PM`.
fn is_stamp(line: &str, next: &str) -> bool {
    let mut words = line.split_whitespace().rev();
    matches!(words.next(), Some("AM" | "PM"))
        && words.nth(1).is_some_and(|date| date.matches('/').count() == 2)
        && ["To:", "Sent by:", "Please respond to"].iter().any(|name| next.starts_with(name))
}

/// Tracking links can be most of a mail's bytes. Tells whether one of them unsubscribes.
fn push_without_links(text: &mut String, line: &str) -> bool {
    let mut unsubscribes = false;
    let mut rest = line;
    while let Some(at) = memchr::memchr_iter(b':', rest.as_bytes()).find(|&at| rest.get(at..at + 3) == Some("://")) {
        let (before, link) = rest.split_at(at);
        text.push_str(before.trim_end_matches(|c: char| c.is_ascii_alphabetic()));
        rest = link.trim_start_matches(|c: char| c.is_ascii_graphic());
        let link = link.strip_suffix(rest).unwrap_or(link);
        unsubscribes |= ["unsub", "Unsub", "optout", "opt-out"].iter().any(|word| link.contains(word));
    }
    text.push_str(rest);
    text.push('\n');
    unsubscribes
}
