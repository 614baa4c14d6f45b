//! A person's own reply to a mail or a chat message.

use anyhow::Result;
use chrono::Utc;

use super::Postroom;
use crate::connector;
use crate::domain::action::{Action, Destination, Intent, MailReply, Mode};
use crate::domain::case::{Actor, Operation};
use crate::domain::id::ActionId;
use crate::domain::message::guarded;
use crate::domain::person::Person;
use crate::domain::place::Place;
use crate::domain::text::{self, one_line};
use crate::domain::verdict::Signal;
use crate::evidence::receipt::Receipts;
use crate::mail::reply;
use crate::store::MessageView;
use crate::triage::is_no_reply;

/// Telegram's own limit is lower, and its connector enforces that.
pub const MAX_BYTES: usize = 16 << 10;

/// Says what is wrong with a text that cannot be a reply.
pub fn check(text: &str) -> Result<(), String> {
    if text.trim().is_empty() {
        Err("the reply is empty".into())
    } else if text.len() > MAX_BYTES {
        Err(format!("the reply is over {MAX_BYTES} bytes"))
    } else {
        Ok(())
    }
}

pub struct Reply<'a> {
    pub text: &'a str,
    /// It is saved in the mailbox's drafts, and not sent.
    pub as_draft: bool,
    /// A reply is stored once for each key.
    pub key: &'a str,
    pub by: &'a Actor,
}

/// How a message can be answered.
pub enum Way {
    Chat,
    Mail(Box<ByMail>),
}

pub struct ByMail {
    /// With no text yet.
    pub reply: MailReply,
    pub can_send: bool,
    /// Where the mail lies, unless a draft cannot be saved under it.
    pub parent: Option<Place>,
}

impl Postroom {
    /// The inner `Err` says why the message cannot be answered from here. The caller has checked that `by` can see it.
    pub async fn way_to_answer(&self, message: &MessageView, by: &Actor) -> Result<Result<Way, &'static str>> {
        if message.is_chat {
            return Ok(Ok(Way::Chat));
        }
        // What was quarantined may be what crashes the parser.
        let original = if message.verdict.is_some() { self.store.original(&message.id).await? } else { None };
        let Some(original) = original else {
            return Ok(Err("the message is not kept or has not been read; answer it from its mailbox"));
        };
        let Some(place) = original.place else {
            return Ok(Err("it came neither from a mailbox nor from a chat; answer it from your mail program"));
        };
        let receipts = Receipts::default();
        let source = self.connectors.source_of(&message.account, &receipts).await.ok();
        let Some(mailbox) = source.and_then(|source| source.connector.mailbox()) else {
            return Ok(Err("its mailbox is no longer watched, or cannot be reached; answer it from your mail program"));
        };
        let policy = self.policy_of(&message.account, source, &receipts).await?;
        let name = self.writer(by).and_then(|writer| writer.name.clone()).or(policy.person.name.clone());
        let writer = Person { name, ..policy.person };
        let read =
            tokio::task::spawn_blocking(move || guarded(|| connector::normalise(original.format, &original.raw)));
        let Some(reply) = read.await?.ok().and_then(|mail| reply::in_words(&mail, String::new(), &writer)) else {
            return Ok(Err("the mail has no address to answer, or [owner] has none to write from"));
        };
        // Such a reply would reach nobody, and yet stop the answer clock.
        let is_relayed = message.verdict.as_ref().is_some_and(|verdict| verdict.has(Signal::Relayed));
        if is_no_reply(&reply.to) || (is_relayed && writer.is_of_the_team(&reply.to.address)) {
            return Ok(Err(
                "the mail gives no address that takes an answer; write to its author from your mail program",
            ));
        }
        // In shadow mode nothing is put into a mailbox.
        let parent = Some(place).filter(|_| policy.mode == Mode::Act);
        Ok(Ok(Way::Mail(Box::new(ByMail { reply, can_send: mailbox.can_send(), parent }))))
    }

    /// Stores the reply, and returns its action or why it cannot be written.
    pub async fn reply(&self, message: &MessageView, reply: Reply<'_>) -> Result<Result<ActionId, &'static str>> {
        let Reply { text, as_draft, key, by } = reply;
        let mail = match self.way_to_answer(message, by).await? {
            Err(why) => return Ok(Err(why)),
            Ok(Way::Chat) if as_draft => return Ok(Err("a chat has no drafts")),
            Ok(Way::Chat) => {
                let action = self.store.reply(&message.id, text, key, by, Utc::now()).await?;
                return Ok(action.ok_or("the message has been erased"));
            }
            Ok(Way::Mail(mail)) => *mail,
        };
        let reply = MailReply { text: format!("{}\n", text::lines(text).trim_end()), ..mail.reply };
        let account = message.account.clone();
        let (operation, to, action) = match mail.parent {
            Some(parent) if as_draft => {
                (Operation::Draft, Destination::Mailbox(account), Action::Draft { reply, parent, offer: None })
            }
            None if as_draft => return Ok(Err("the mailbox is in shadow mode, so Postroom saves no draft there")),
            _ if mail.can_send => (Operation::Reply, Destination::Correspondent(account), Action::MailReply { reply }),
            _ => return Ok(Err("this mailbox cannot send; save the reply as a draft, or give an IMAP source `smtp`")),
        };
        let intent = Intent::new(&format!("{} {key}", message.id), Some(&message.id), to, message.id.as_str(), action);
        self.store.plan_for_person(intent, operation, by, Utc::now()).await.map(Ok)
    }

    /// The saved reply of this name, with its blanks filled in for this message.
    pub fn saved_reply(&self, name: &str, message: &MessageView, by: &Actor) -> Option<String> {
        let writer = self.writer(by).unwrap_or(self.config.person_of(&message.source));
        let order = message.verdict.as_ref().and_then(|verdict| verdict.order_ids.first());
        let blanks = [("name", message.name.as_ref()), ("order", order), ("me", writer.name.as_ref())];
        Some(fill(self.config.saved_replies.get(name)?, &blanks))
    }

    fn writer(&self, actor: &Actor) -> Option<&Person> {
        if let Actor::Person(id) = actor { self.config.person(id) } else { None }
    }
}

/// A blank with no value goes, and so does the space before it. A value is never searched for blanks itself.
fn fill(template: &str, blanks: &[(&str, Option<&String>)]) -> String {
    let mut pieces = template.trim().split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let blank = blanks.iter().find_map(|(name, value)| Some((value, piece.strip_prefix(name)?.strip_prefix('}')?)));
        match blank {
            Some((Some(value), rest)) => text.extend([one_line(value, 80).as_str(), rest]),
            Some((None, rest)) => text = format!("{}{rest}", text.trim_end_matches(' ')),
            None => text.extend(["{", piece]),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_saved_reply_takes_each_value_once_and_reads_well_without_one() {
        let name = "Ada {me}\nB".to_owned();
        let filled = super::fill("Dear {name}, {x} order {order}. {me}", &[("name", Some(&name)), ("order", None)]);
        assert_eq!(filled, "Dear Ada {me} B, {x} order. {me}");
    }
}
