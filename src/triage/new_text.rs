//! What the sender wrote now, apart from what they quote or forward.

mod marks;
#[cfg(test)]
mod tests;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use self::marks::{HeaderBlock, Rule, Title};
use super::phrases::Matches;
use crate::domain::message::{Contact, Forwarded, Message};
use crate::domain::text;

/// A message says what it wants early, and the rest only adds chance matches.
const MAX_BODY_BYTES: usize = 4000;
const MAX_FOOTER_BYTES: usize = 6000;
/// How often a mail that was forwarded again is followed towards its first author.
const MAX_FORWARDS: usize = 3;

#[derive(Debug, Default)]
pub struct NewText {
    /// In a reply, somebody else wrote the subject. It then holds only what the sender added, or all of it if they
    /// wrote nothing else.
    pub subject: String,
    /// The start of the body, without quotations and links. The text of a forwarded mail follows the sender's own.
    pub body: String,
    /// How much of `body` the sender wrote themselves.
    pub own_bytes: usize,
    /// The end of a body that was cut.
    pub footer: String,
    /// The subject starts with "Re:", "Fwd:" or the like.
    pub titled_answer: bool,
    pub unsubscribe_link: bool,
    /// The mail that it passes on, in its text or as an attachment, with the new text of that mail's author.
    pub forwarded: Option<Forwarded>,
}

impl NewText {
    pub fn of(message: &Message) -> Self {
        let mail = message.mail.as_ref();
        let title = Title::of(&message.subject);
        let answers = title.is_some() || mail.is_some_and(|mail| !mail.in_reply_to.is_empty());
        // A form or a ticket system also lists "From:" and "Date:", and may say who "wrote:".
        let typed = mail.is_some_and(|mail| {
            let is_sender = |to: &Contact| message.mail_from() == Some(to.address.to_lowercase());
            mail.automation.is_none() && mail.bulk_headers.is_empty() && mail.reply_to.as_ref().is_none_or(is_sender)
        });
        let mut split = Split::of(&message.text, Setting { title, answers, typed });
        let subject = match title {
            Some(Title::Reply) => split.new_subject(&message.subject),
            _ => message.subject.clone(),
        };
        let forwarded = split.forwarded().or_else(|| mail?.attached.clone()).map(first_author);
        if forwarded.is_none() {
            split.take_words_from_quotation(message.from.as_ref(), answers);
        }
        let (mut all, unsubscribe_link) = without_links(&split.own);
        let own_bytes = all.len();
        all.extend(forwarded.as_ref().map(|mail| mail.text.as_str()));
        let body = text::cut(&all, MAX_BODY_BYTES);
        let footer_start = all.floor_char_boundary(all.len().saturating_sub(MAX_FOOTER_BYTES)).max(body.len());
        Self {
            subject: composed(subject),
            body: body.to_owned(),
            own_bytes,
            footer: all.get(footer_start..).unwrap_or_default().to_owned(),
            titled_answer: title.is_some(),
            unsubscribe_link,
            forwarded,
        }
    }

    /// The body without a forwarded mail's text.
    pub fn own(&self) -> &str {
        text::cut(&self.body, self.own_bytes)
    }

    pub fn matches(&self) -> Matches<'_> {
        Matches::find(&[&self.subject, &self.body]).with_footer(&self.footer)
    }
}

/// What is known of a text before its lines are read.
#[derive(Clone, Copy)]
struct Setting {
    title: Option<Title>,
    /// Its subject or its headers say that it answers or forwards another mail.
    answers: bool,
    /// It comes straight from a person's mail program.
    typed: bool,
}

/// A text's lines, by who wrote them.
#[derive(Default)]
struct Split<'a> {
    own: Vec<&'a str>,
    /// The lines that start with `>`, less one such mark.
    marked: Vec<&'a str>,
    /// All that follows the head of a quotation without marks, or of a forwarded mail.
    below: Vec<&'a str>,
    head: HeaderBlock<'a>,
    forwards: bool,
}

impl<'a> Split<'a> {
    fn of(text: &'a str, setting: Setting) -> Self {
        Self::of_lines(&text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>(), setting)
    }

    fn of_lines(mut lines: &[&'a str], setting: Setting) -> Self {
        let mut split = Self { forwards: setting.title == Some(Title::Forward), ..Self::default() };
        while let [line, after @ ..] = lines {
            let believes = |is_complete| setting.answers || is_complete && setting.typed && !split.own.is_empty();
            if let Some(quoted) = marks::unquoted(line) {
                if split.forwards && Rule::of(quoted) == Some(Rule::Forward) {
                    return split.with_below(after);
                }
                split.marked.push(quoted);
            } else if let Some(rule) = Rule::of(line) {
                split.forwards |= rule == Rule::Forward;
                // A help desk starts its own mail with the line above which to answer.
                if rule != Rule::AnswerAbove || !split.own.is_empty() {
                    return split.with_below(after);
                }
            } else if HeaderBlock::at(lines).is_some_and(|head| believes(head.is_complete))
                || setting.answers && marks::is_notes_stamp(lines)
            {
                return split.with_below(lines);
            } else if let Some((attribution, rest)) = marks::attribution(lines) {
                if rest.first().is_some_and(|next| next.starts_with('>')) {
                    lines = rest;
                    continue;
                } else if believes(attribution.is_dated) {
                    return split.with_below(rest);
                }
                split.own.push(line);
            } else {
                split.own.push(line);
            }
            lines = after;
        }
        // Some programs mark a forwarded mail as they mark a quotation.
        if split.forwards {
            let marked = std::mem::take(&mut split.marked);
            return split.with_below(&marked);
        }
        split
    }

    fn with_below(mut self, lines: &[&'a str]) -> Self {
        let is_marked = lines.first().is_some_and(|line| line.starts_with('>'));
        let unmarked = |line: &&'a str| marks::unquoted(line).filter(|_| is_marked).unwrap_or(line);
        self.below = lines.iter().map(unmarked).filter(|line| !line.is_empty()).collect();
        self.head = HeaderBlock::at(&self.below).unwrap_or_default();
        self.below.drain(..self.head.lines);
        self
    }

    fn has_own_words(&self) -> bool {
        let above_signature = self.own.iter().take_while(|line| **line != "--");
        above_signature.into_iter().any(|line| line.contains(char::is_alphanumeric) && !marks::names_a_device(line))
    }

    fn new_subject(&self, subject: &str) -> String {
        let (own, quoted) = (marks::topic(subject), marks::topic(self.head.subject));
        match own.split_once(quoted) {
            Some((before, after)) if !quoted.is_empty() => {
                let added = format!("{before} {after}");
                // Lists and gateways add a tag, which nobody typed.
                if marks::topic(&added).contains(char::is_alphabetic) { added.trim().to_owned() } else { String::new() }
            }
            _ if self.has_own_words() => String::new(),
            _ => own.to_owned(),
        }
    }

    fn forwarded(&self) -> Option<Forwarded> {
        (self.forwards && !self.below.is_empty()).then(|| Forwarded {
            from: marks::contact(self.head.from),
            subject: self.head.subject.to_owned(),
            text: self.below.join("\n"),
            calendars: Vec::new(),
        })
    }

    /// People also type inside the quotation, and some programs mark a whole new mail as quoted.
    fn take_words_from_quotation(&mut self, sender: Option<&Contact>, answers: bool) {
        let newest = |lines: &[&'a str]| Self::of_lines(lines, Setting { title: None, answers: true, typed: true }).own;
        let is_empty = if answers { self.own.iter().all(|line| marks::is_ruled(line)) } else { !self.has_own_words() };
        if is_empty {
            let quoted = newest(if self.marked.is_empty() { &self.below } else { &self.marked });
            self.own.splice(..0, quoted.into_iter().filter(|line| !line.is_empty()));
        } else if !self.below.is_empty() {
            let (quoted, announced) = (newest(&self.below), marks::announces_answers(&self.own));
            let name = sender.and_then(|sender| sender.name.as_deref()).unwrap_or_default();
            let tagged: Vec<_> = quoted.iter().filter_map(|line| marks::tagged_answer(line, name, announced)).collect();
            self.own.extend(if tagged.is_empty() && announced { quoted } else { tagged });
        }
    }
}

/// The innermost of a chain of forwarded mails, without what that one quotes.
fn first_author(mut mail: Forwarded) -> Forwarded {
    for _ in 0..MAX_FORWARDS {
        let title = Title::of(&mail.subject);
        let split = Split::of(&mail.text, Setting { title, answers: title.is_some(), typed: true });
        let Some(inner) = split.forwarded() else {
            mail.text = without_links(&split.own).0;
            break;
        };
        mail = inner;
    }
    Forwarded { text: text::cut(&mail.text, MAX_BODY_BYTES).to_owned(), ..mail }
}

/// The lines as one text, and whether a link among them unsubscribes.
fn without_links(lines: &[&str]) -> (String, bool) {
    let mut text = String::with_capacity(lines.iter().map(|line| line.len() + 1).sum());
    let mut unsubscribes = false;
    for line in lines {
        unsubscribes |= push_without_links(&mut text, line);
    }
    (composed(text), unsubscribes)
}

/// Some programs write an accent as a character of its own, which would make another word of the same letters.
fn composed(text: String) -> String {
    if text.is_ascii() || is_nfc(&text) { text } else { text.nfc().collect() }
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
