//! The text of a mail that Postroom writes through Unipile, and knowing that mail again. Pure.

use serde_json::Value;

use super::json::Lenient;
use super::stored::{self, Stored};
use crate::domain::action::MailReply;
use crate::domain::id::ActionId;
use crate::domain::message::{Contact, Message};
use crate::mail;

/// Unipile takes a body for HTML.
pub fn to_html(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| maud::html! { (line) }.into_string()).collect();
    format!("<div>{}</div>", lines.join("<br>"))
}

/// A provider may add a footer, but fewer words than these, such as "Thanks", also begin other people's mails.
const TELLING_BYTES: usize = 60;

/// Also true where a listing does not show the recipients.
pub fn may_be_to(listed: &Value, person: &Contact) -> bool {
    let mut to = stored::people(listed, "to").iter().filter_map(stored::address).peekable();
    to.peek().is_none() || to.any(|address| address.eq_ignore_ascii_case(&person.address))
}

/// Whether `action` wrote `email`: by its header or, where the provider drops that, by its words.
pub fn is_ours(email: &Value, action: &ActionId, reply: &MailReply) -> bool {
    let Some(message) = read(email) else { return false };
    match message.mail.and_then(|mail| mail.claimed_action) {
        Some(claimed) => claimed == *action,
        None => {
            let (found, own) = (words(&message.text), words(&reply.text));
            found == own || (own.len() >= TELLING_BYTES && found.starts_with(&own))
        }
    }
}

/// Whether `email` has the words of `reply` and no others, and nobody has added a recipient or a file.
pub fn says_only(email: &Value, reply: &MailReply) -> bool {
    let recipients: usize = ["to", "cc", "bcc"].iter().map(|field| stored::people(email, field).len()).sum();
    recipients <= 1
        && email.list("attachments").iter().all(stored::is_calendar)
        && read(email).is_some_and(|message| words(&message.text) == words(&reply.text))
}

/// Outlook may write "RE:" for "Re:".
pub fn has_subject(email: &Value, reply: &MailReply) -> bool {
    email.text("subject").is_some_and(|subject| words(subject).eq_ignore_ascii_case(&words(&reply.subject)))
}

fn read(email: &Value) -> Option<Message> {
    mail::parse(&Stored::new(email.clone(), &[]).to_mime()).ok()
}

fn words(text: &str) -> String {
    text.split_whitespace().collect()
}
