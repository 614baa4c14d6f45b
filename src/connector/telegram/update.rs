//! What an update's bytes mean. Pure.

use serde::Deserialize;
use serde_json::Value;
use teloxide::types::{self, CallbackQueryId, ChatId, MessageId, MessageKind, UserId};

use super::rich;
use crate::domain::message::{Chat, Contact, Conversation, Defect, EventType, Message, Unreadable};
use crate::domain::text;

const SUBJECT_CHARS: usize = 120;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// Service messages that hold another message. teloxide must see none, since a dozen levels overflow its stack.
const NESTING: [&str; 4] = ["pinned_message", "giveaway_completed", "checklist_tasks_done", "checklist_tasks_added"];
/// Postroom's own addition to an update that names a bot. Telegram does not say whether that is the one it is for.
const BOT_NAME: &str = "bot_username";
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
    /// Whose conversation it is, in a channel's direct messages.
    topic: Option<i64>,
    bot_name: Option<String>,
    /// The author and text of the message that this one answers.
    pub parent: Option<(UserId, String)>,
    /// That message's author, even if it has no text.
    replies_to: Option<u64>,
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
    #[serde(default)]
    pub first_name: String,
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
        read_message(message, update.get(BOT_NAME).and_then(Value::as_str))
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

fn read_message(fields: &Value, bot_name: Option<&str>) -> Result<Update, Unreadable> {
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
    let plain = fields.get("text").or_else(|| fields.get("caption")).and_then(Value::as_str).map(str::to_owned);
    let words = plain.or_else(|| fields.get("rich_message").map(rich::words).filter(|words| !words.is_empty()));
    let has_words = words.is_some();
    let attachment = ATTACHMENTS.iter().find(|(field, _)| fields.get(field).is_some());
    let text = match (words, attachment, &message.kind) {
        (Some(words), ..) => words,
        (_, Some((_, name)), _) => format!("[{name}]"),
        (.., MessageKind::Common(_)) => "[attachment]".to_owned(),
        _ if fields.get("rich_message").is_some() => "[formatted message]".to_owned(),
        (.., MessageKind::Empty {}) if may_hold_words(&flat) => {
            return Err(malformed("its content is of an unknown kind"));
        }
        _ => return Ok(Update::Other),
    };
    // In a forum, every message seems to reply to the one that began its topic.
    let replied_to = parent.as_ref().filter(|parent| parent.get("forum_topic_created").is_none());
    let replies_to = replied_to.and_then(|parent| parent.pointer("/from/id")?.as_u64());
    let parent = parent.and_then(|parent| {
        Some((UserId(parent.pointer("/from/id")?.as_u64()?), parent.get("text")?.as_str()?.to_owned()))
    });
    let forwarded = ["forward_origin", "via_bot"].iter().any(|name| fields.get(name).is_some());
    let topic = fields.pointer("/direct_messages_topic/topic_id").and_then(Value::as_i64);
    let bot_name = bot_name.map(str::to_owned);
    Ok(Update::Post(Box::new(Post { message, text, has_words, forwarded, topic, bot_name, parent, replies_to })))
}

/// Tells an unknown kind of content from an unknown service message. The latter may quote a whole message, whose words
/// have come before.
fn may_hold_words(value: &Value) -> bool {
    let holds = |inner: &Value| inner.get("message_id").is_none() && may_hold_words(inner);
    match value {
        Value::Object(fields) => {
            fields.iter().any(|(name, inner)| ["text", "caption", "blocks"].contains(&name.as_str()) || holds(inner))
        }
        Value::Array(list) => list.iter().any(holds),
        _ => false,
    }
}

/// The update's bytes, with the name of the bot that it came to.
pub fn with_bot_name(raw: &[u8], name: &str) -> Vec<u8> {
    let addition = format!(r#"{{"{BOT_NAME}":{},"#, Value::from(name));
    raw.trim_ascii_start().strip_prefix(b"{").map_or_else(|| raw.to_vec(), |rest| [addition.as_bytes(), rest].concat())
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

    /// The bots that it names, as `@name` or as `/command@name`. Every bot's name ends in "bot".
    pub fn named_bots(&self) -> impl Iterator<Item = &str> {
        let words = self.text.split(|c: char| !c.is_ascii_alphanumeric() && !"_@/".contains(c));
        let names = words.filter(|word| word.starts_with(['@', '/'])).filter_map(|word| Some(word.split_once('@')?.1));
        names.filter(|name| name.to_lowercase().ends_with("bot"))
    }

    /// Whether it names this bot, or is a command that names no other.
    fn is_addressed(&self) -> bool {
        let is_ours = |name: &str| self.bot_name.as_ref().is_none_or(|ours| ours.eq_ignore_ascii_case(name));
        self.named_bots().any(is_ours) || self.command().is_some() && self.named_bots().next().is_none()
    }

    fn command(&self) -> Option<&str> {
        let name = self.text.strip_prefix('/')?.split(|c: char| c == '@' || c.is_whitespace()).next()?;
        (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).then_some(name)
    }

    /// What a client sends when somebody opens the chat, perhaps with the code of the link that they followed.
    pub fn is_start(&self) -> bool {
        self.command() == Some("start") && self.text.is_ascii() && self.text.split_whitespace().count() <= 2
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
    let conversation = Conversation { chat: chat.id.to_string(), thread: Some(id.to_string()), topic: post.topic };
    let private = chat.is_private() || post.topic.is_some();
    Ok(Message {
        from: Some(Contact { name: name.map(|name| text::one_line(&name, SUBJECT_CHARS)), address }),
        subject: text::one_line(&post.text, SUBJECT_CHARS),
        date: Some(date.fixed_offset()),
        thread: Some(format!("telegram {thread}")),
        chat: Some(Chat {
            private,
            addressed: post.is_addressed(),
            forwarded: post.forwarded,
            replies_to: post.replies_to.map(self::address),
            conversation,
        }),
        link: link(chat, *id).filter(|_| !private),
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
    fn a_new_service_message_is_ignored_and_unknown_words_are_quarantined() {
        let quoted = json!({ "message_id": 1, "text": "An earlier post" });
        let kind = |content: Value| {
            let message = json!({ "message_id": 5, "date": 1, "chat": private(), "from_the_future": content });
            read(json!({ "update_id": 1, "message": message }).to_string().as_bytes())
        };
        assert!(matches!(kind(json!({ "suggested_post_message": quoted, "send_date": 1 })), Ok(Update::Other)));
        assert!(kind(json!({ "pages": [{ "text": "It broke" }] })).is_err());
    }

    #[test]
    fn only_a_command_or_this_bots_name_addresses_it() {
        let addressed = |text: &str| {
            let message = json!({ "message_id": 5, "date": 1, "chat": private(), "text": text });
            let raw = json!({ "update_id": 1, "message": message }).to_string();
            normalise(&with_bot_name(raw.as_bytes(), "desk_bot")).unwrap().chat.unwrap().addressed
        };
        assert!(["/ask now", "/ask@desk_bot now", "Is it open, @Desk_Bot?"].into_iter().all(addressed));
        assert!(
            !["/roll@dice_bot", "@dice_bot hi", "me@desk_bot.example", "/usr/bin is full"].into_iter().any(addressed)
        );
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
