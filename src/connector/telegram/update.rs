//! What an update's bytes mean. Pure.

use serde::Deserialize;
use serde_json::Value;
use teloxide::types::{self, CallbackQueryId, ChatId, MessageId, MessageKind, UserId};

use crate::message::{Chat, Conversation, Defect, EventType, Message, Person, Unreadable};
use crate::text;

const SUBJECT_CHARS: usize = 120;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// Service messages that hold another message. teloxide must see none, since a dozen levels overflow its stack.
const NESTING: [&str; 4] = ["pinned_message", "giveaway_completed", "checklist_tasks_done", "checklist_tasks_added"];
/// A supergroup's or channel's id is this, less the number in its links.
const CHANNEL_IDS: i64 = -1_000_000_000_000;

/// The fields that hold something other than words, and what a person would call it.
const ATTACHMENTS: [(&str, &str); 13] = [
    ("photo", "photo"),
    ("animation", "animation"),
    ("video", "video"),
    ("video_note", "video message"),
    ("voice", "voice message"),
    ("audio", "audio"),
    ("document", "file"),
    ("sticker", "sticker"),
    ("contact", "contact"),
    ("location", "location"),
    ("poll", "poll"),
    ("story", "story"),
    ("checklist", "checklist"),
];

pub enum Update {
    Post(Box<Post>),
    Callback(Callback),
    /// A group has become a supergroup.
    Migration {
        from: ChatId,
        to: ChatId,
    },
    /// An edit, a service message, or a kind that is no message.
    Other,
}

/// Something that somebody wrote or sent.
pub struct Post {
    pub message: types::Message,
    /// Its words or, without any, what it holds.
    pub text: String,
    pub has_words: bool,
    forwarded: bool,
    /// The author and text of the message that this one answers.
    pub parent: Option<(UserId, String)>,
}

/// A press on a button.
#[derive(Deserialize)]
pub struct Callback {
    pub id: CallbackQueryId,
    pub from: Presser,
    #[serde(default)]
    pub data: String,
    pub message: Option<Origin>,
}

#[derive(Deserialize)]
pub struct Presser {
    pub id: UserId,
}

/// The message that has the button. Of an old one Telegram tells no more than this.
#[derive(Deserialize)]
pub struct Origin {
    #[serde(flatten)]
    pub id: MessageId,
    pub chat: types::Chat,
}

pub fn read(raw: &[u8]) -> Result<Update, Unreadable> {
    let update: Value = serde_json::from_slice(raw).map_err(malformed)?;
    if let Some(message) = message_in(&update) {
        read_message(message)
    } else if let Some(callback) = update.get("callback_query") {
        Callback::deserialize(callback).map(Update::Callback).map_err(malformed)
    } else if update.get("update_id").is_some() {
        Ok(Update::Other)
    } else {
        Err(malformed("it has no update_id"))
    }
}

/// The chat of an update that may be unreadable otherwise.
pub fn chat_of(raw: &[u8]) -> Option<ChatId> {
    message_in(&serde_json::from_slice(raw).ok()?)?.pointer("/chat/id")?.as_i64().map(ChatId)
}

fn message_in(update: &Value) -> Option<&Value> {
    update.get("message").or_else(|| update.get("channel_post"))
}

fn read_message(fields: &Value) -> Result<Update, Unreadable> {
    if NESTING.iter().any(|name| fields.get(name).is_some()) {
        return Ok(Update::Other);
    }
    let mut flat = fields.clone();
    let parent = flat.as_object_mut().and_then(|flat| flat.remove("reply_to_message"));
    let message = types::Message::deserialize(&flat).map_err(malformed)?;
    let chat_id = |name| fields.get(name)?.as_i64().map(ChatId);
    if let Some(to) = chat_id("migrate_to_chat_id") {
        return Ok(Update::Migration { from: message.chat.id, to });
    }
    if let Some(from) = chat_id("migrate_from_chat_id") {
        return Ok(Update::Migration { from, to: message.chat.id });
    }
    // A channel's post is copied into its discussion group, Postroom's own notifications included.
    if fields.get("is_automatic_forward") == Some(&Value::Bool(true)) {
        return Ok(Update::Other);
    }
    // teloxide finds a message empty if any part is newer than itself, so the words are taken from the fields.
    let words = fields.get("text").or_else(|| fields.get("caption")).and_then(Value::as_str);
    let attachment = ATTACHMENTS.iter().find(|(field, _)| fields.get(field).is_some());
    let text = match (words, attachment, &message.kind) {
        (Some(words), ..) => words.to_owned(),
        (_, Some((_, name)), _) => format!("[{name}]"),
        (.., MessageKind::Common(_)) => "[attachment]".to_owned(),
        (.., MessageKind::Empty {}) => return Err(malformed("its content is of an unknown kind")),
        _ => return Ok(Update::Other),
    };
    let parent = parent.and_then(|parent| {
        Some((UserId(parent.pointer("/from/id")?.as_u64()?), parent.get("text")?.as_str()?.to_owned()))
    });
    let forwarded = ["forward_origin", "via_bot"].iter().any(|name| fields.get(name).is_some());
    Ok(Update::Post(Box::new(Post { message, text, has_words: words.is_some(), forwarded, parent })))
}

fn malformed(reason: impl std::fmt::Display) -> Unreadable {
    let reason = text::one_line(&reason.to_string(), SUBJECT_CHARS);
    Unreadable { defect: Defect::Malformed, text: format!("it is not a Telegram message: {reason}") }
}

impl Post {
    /// The person who wrote it. Under a chat's name, `from` is a placeholder that many share.
    pub fn author(&self) -> Option<&types::User> {
        self.message.from.as_ref().filter(|_| self.message.sender_chat.is_none())
    }
}

pub fn address(id: impl std::fmt::Display) -> String {
    format!("telegram:{id}")
}

pub fn normalise(raw: &[u8]) -> Result<Message, Unreadable> {
    let Update::Post(post) = read(raw)? else { return Err(malformed("nobody wrote it")) };
    let types::Message { id, chat, sender_chat, date, .. } = &post.message;
    let (name, address) = match (post.author(), sender_chat.as_ref().unwrap_or(chat)) {
        (Some(user), _) => (Some(user.full_name()), address(user.id)),
        (None, chat) => (chat.title().map(str::to_owned), address(chat.id)),
    };
    // Most chats have no threads, so one person's messages in one chat count as one. A channel's posts stand alone.
    let thread = if chat.is_channel() { format!("{} {id}", chat.id) } else { format!("{} {address}", chat.id) };
    let conversation = Conversation { chat: chat.id.to_string(), thread: Some(id.to_string()) };
    // Every bot's name ends so.
    let names_a_bot =
        |word: &str| word.starts_with('@') && word.trim_end_matches([',', ':']).to_lowercase().ends_with("bot");
    let addressed = post.text.starts_with('/') || post.text.split_whitespace().next().is_some_and(names_a_bot);
    Ok(Message {
        from: Some(Person { name: name.map(|name| text::one_line(&name, SUBJECT_CHARS)), address }),
        subject: text::one_line(&post.text, SUBJECT_CHARS),
        date: Some(date.fixed_offset()),
        thread: Some(format!("telegram {thread}")),
        chat: Some(Chat { private: chat.is_private(), addressed, forwarded: post.forwarded, conversation }),
        link: link(chat, *id),
        ..Message::new(EventType::ImMessage, text::cut(&post.text, MAX_TEXT_BYTES))
    })
}

/// Only supergroups and channels have links. teloxide's `url` panics on an id outside the ranges that it knows.
fn link(chat: &types::Chat, message: MessageId) -> Option<String> {
    if !chat.is_supergroup() && !chat.is_channel() {
        return None;
    }
    match chat.username().filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
        Some(name) => Some(format!("https://t.me/{name}/{message}")),
        None => (chat.id.0 < CHANNEL_IDS).then(|| format!("https://t.me/c/{}/{message}", CHANNEL_IDS - chat.id.0)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn message(chat: Value, more: Value) -> Result<Message, Unreadable> {
        let from = json!({ "id": 7, "is_bot": false, "first_name": "Ada" });
        let mut message = json!({ "message_id": 5, "date": 1_800_000_000, "from": from, "chat": chat });
        message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        normalise(json!({ "update_id": 1, "message": message }).to_string().as_bytes())
    }

    fn private() -> Value {
        json!({ "id": 7, "type": "private" })
    }

    #[test]
    fn only_supergroups_and_channels_have_links() {
        let link = |chat| message(chat, json!({ "text": "hi" })).unwrap().link;
        assert_eq!(link(json!({ "id": 7, "type": "private", "username": "ada" })), None);
        assert_eq!(link(json!({ "id": -9, "type": "group" })), None);
        assert_eq!(link(json!({ "id": -1_000_000_000_042_i64, "type": "supergroup" })).unwrap(), "https://t.me/c/42/5");
        assert_eq!(link(json!({ "id": -1, "type": "channel", "username": "news" })).unwrap(), "https://t.me/news/5");
        assert_eq!(link(json!({ "id": i64::MAX, "type": "supergroup" })), None);
    }

    #[test]
    fn words_survive_markup_that_teloxide_does_not_know() {
        let entities = json!([{ "type": "hologram", "offset": 0, "length": 2 }]);
        assert_eq!(message(private(), json!({ "text": "hi", "entities": entities })).unwrap().text, "hi");
    }

    #[test]
    fn an_anonymous_admin_is_the_chat_and_not_the_placeholder() {
        let group = json!({ "id": -9, "type": "supergroup", "title": "Shop" });
        let from = message(group.clone(), json!({ "text": "hi", "sender_chat": group })).unwrap().from;
        assert_eq!(from.unwrap().to_string(), "Shop <telegram:-9>");
    }

    #[test]
    fn messages_within_messages_overflow_no_stack() {
        let nested = |field: &str| {
            let wrap = |inner| json!({ "message_id": 1, "date": 1, "chat": private(), "text": "a", field: inner });
            message(private(), (0..100).fold(Value::Null, |inner, _| wrap(inner)))
        };
        assert_eq!(nested("reply_to_message").unwrap().text, "a");
        assert_eq!(nested("pinned_message").unwrap_err().defect, Defect::Malformed);
    }
}
