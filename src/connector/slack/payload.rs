//! What Slack sends, which is the same by HTTP and by Socket Mode, and how a post becomes a message.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::markup;
use super::press::Interaction;
use crate::config::slack::is_id;
use crate::domain::message::{Chat, Contact, Conversation, Defect, EventType, Message, Unreadable};
use crate::domain::text;

const SUBJECT_CHARS: usize = 120;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// The subtypes that are a person's new words. The rest are edits, joins, bots and the like.
const NEW_CONTENT: [&str; 3] = ["file_share", "thread_broadcast", "me_message"];

pub enum Payload {
    Challenge(String),
    Post(Box<Post>),
    Interaction(Interaction),
    RateLimited,
    /// Understood, and no work.
    Other,
    Unreadable(String),
}

/// A person's message.
pub struct Post {
    team: String,
    channel: String,
    addressed: bool,
    event: Event,
}

#[derive(Deserialize)]
struct Outer<'a> {
    r#type: String,
    challenge: Option<String>,
    team_id: Option<String>,
    #[serde(borrow)]
    event: Option<&'a RawValue>,
    authorizations: Option<Vec<Authorization>>,
    /// Postroom's own addition to a message from history, which does not name its channel.
    polled_channel: Option<String>,
}

#[derive(Deserialize)]
struct Authorization {
    team_id: Option<String>,
    user_id: Option<String>,
    is_bot: Option<bool>,
}

/// Enough to tell whether an event is work. Other events give the remaining fields other shapes.
#[derive(Deserialize)]
struct Kind {
    r#type: String,
    subtype: Option<String>,
    bot_id: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    channel: Option<String>,
    ts: String,
    channel_type: Option<String>,
    user: Option<String>,
    text: Option<String>,
    thread_ts: Option<String>,
    files: Option<Vec<File>>,
    /// Apps and link previews give these many shapes, none of which may make a person's message unreadable.
    #[serde(default)]
    attachments: Value,
    #[serde(default)]
    user_profile: Value,
}

impl Event {
    /// The messages that this one forwards. A link's preview is an attachment too, but holds nobody's words.
    fn shared(&self) -> impl Iterator<Item = &Value> {
        let attachments = self.attachments.as_array().into_iter().flatten();
        attachments.filter(|attachment| attachment.get("is_share") == Some(&Value::Bool(true)))
    }

    fn text(&self) -> String {
        let mut text = markup::plain(self.text.as_deref().unwrap_or_default());
        for file in self.files.iter().flatten() {
            text.push_str(&format!("\n[file: {}]", file.name.as_deref().unwrap_or("unnamed")));
        }
        for shared in self.shared() {
            let words = markup::plain(first_text(shared, &["text", "fallback"]).unwrap_or_default());
            let author = first_text(shared, &["author_name", "author_subname", "author_id"]).unwrap_or("somebody");
            text.push_str(&format!("\n\n{words}\n[shared from {}]", text::one_line(author, SUBJECT_CHARS)));
        }
        text
    }
}

fn first_text<'v>(object: &'v Value, fields: &[&str]) -> Option<&'v str> {
    fields.iter().filter_map(|field| object.get(field)?.as_str()).find(|text| !text.trim().is_empty())
}

#[derive(Deserialize)]
struct File {
    name: Option<String>,
}

impl Payload {
    pub fn read(raw: &[u8]) -> Self {
        Self::parse(raw).unwrap_or_else(|error| Self::Unreadable(error.to_string()))
    }

    fn parse(raw: &[u8]) -> Result<Self, serde_json::Error> {
        let missing = <serde_json::Error as serde::de::Error>::missing_field;
        let outer: Outer = serde_json::from_slice(raw)?;
        let event = match outer.r#type.as_str() {
            "event_callback" => outer.event.ok_or_else(|| missing("event"))?.get(),
            "url_verification" => return outer.challenge.map(Self::Challenge).ok_or_else(|| missing("challenge")),
            "block_actions" => return serde_json::from_slice(raw).map(Self::Interaction),
            "app_rate_limited" => return Ok(Self::RateLimited),
            _ => return Ok(Self::Other),
        };
        let kind: Kind = serde_json::from_str(event)?;
        // An incoming webhook posts under a bot id of its own, so no bot's post is work: it could be an escalation.
        if !matches!(kind.r#type.as_str(), "message" | "app_mention")
            || kind.bot_id.is_some()
            || kind.subtype.is_some_and(|subtype| !NEW_CONTENT.contains(&subtype.as_str()))
        {
            return Ok(Self::Other);
        }
        let mut event: Event = serde_json::from_str(event)?;
        let bots = outer.authorizations.iter().flatten().filter(|installed| installed.is_bot == Some(true));
        if event.user.is_some() && bots.clone().any(|bot| bot.user_id == event.user) {
            return Ok(Self::Other);
        }
        let text = event.text.as_deref().unwrap_or_default();
        let names = |bot: &String| text.contains(&format!("<@{bot}>")) || text.contains(&format!("<@{bot}|"));
        let addressed = kind.r#type == "app_mention" || bots.filter_map(|bot| bot.user_id.as_ref()).any(names);
        let channel = event.channel.take().or(outer.polled_channel).ok_or_else(|| missing("channel"))?;
        // In a shared channel the outer one may be the other workspace's, and history gives only our own.
        let ours = outer.authorizations.into_iter().flatten().find_map(|installed| installed.team_id);
        Ok(Self::Post(Box::new(Post { team: ours.or(outer.team_id).unwrap_or_default(), channel, addressed, event })))
    }
}

impl Post {
    /// The same by every path. An event's id would not do: one mention comes as two events.
    pub fn identity(&self) -> String {
        format!("{} {} {}", self.team, self.channel, self.event.ts)
    }

    fn link(&self) -> Option<String> {
        let channel = Some(&self.channel).filter(|channel| is_id(channel))?;
        let post = Ts::parse(&self.event.ts)?.to_string().replace('.', "");
        let thread = self.event.thread_ts.as_deref().and_then(Ts::parse);
        let query = thread.map(|thread| format!("?thread_ts={thread}&cid={channel}")).unwrap_or_default();
        Some(format!("https://slack.com/archives/{channel}/p{post}{query}"))
    }

    fn message(self) -> Message {
        let link = self.link();
        let Self { team, channel, addressed, event } = self;
        let (text, forwarded) = (event.text(), event.files.is_some() || event.shared().next().is_some());
        let name = first_text(&event.user_profile, &["real_name", "display_name", "name"]);
        let name = name.map(|name| text::one_line(name, SUBJECT_CHARS));
        // Neither history nor `app_mention` gives the type, but a direct conversation's id begins with D.
        let private = event.channel_type.map_or(channel.starts_with('D'), |kind| kind == "im" || kind == "app_home");
        // People write one conversation as separate direct messages, and expect the answer among them.
        let parent = event.thread_ts.or_else(|| (!private).then(|| event.ts.clone()));
        let thread = parent.as_deref().filter(|_| !private).unwrap_or_default();
        let address = |user: String| text::one_line(&format!("slack:{user}"), SUBJECT_CHARS);
        Message {
            from: event.user.map(|user| Contact { name, address: address(user) }),
            subject: text::one_line(&text, SUBJECT_CHARS),
            date: Ts::parse(&event.ts).and_then(Ts::time).map(|time| time.fixed_offset()),
            thread: Some(format!("slack:{team}/{channel}/{thread}")),
            link,
            chat: Some(Chat {
                private,
                addressed,
                forwarded,
                replies_to: None,
                conversation: Conversation { chat: channel, thread: parent, topic: None },
            }),
            ..Message::new(EventType::ImMessage, text::cut(text.trim(), MAX_TEXT_BYTES))
        }
    }
}

pub fn normalise(raw: &[u8]) -> Result<Message, Unreadable> {
    let why = match Payload::read(raw) {
        Payload::Post(post) => return Ok(post.message()),
        Payload::Unreadable(why) => why,
        _ => "it holds no person's words".into(),
    };
    let text = text::one_line(&format!("it is not a Slack message: {why}"), 300);
    Err(Unreadable { defect: Defect::Malformed, text })
}

/// A message's id within its channel, which is also its time in microseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ts(u64);

impl Ts {
    pub fn parse(text: &str) -> Option<Self> {
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
        format!("{seconds}{fraction:0<6.6}").parse().ok().filter(|_| !seconds.is_empty()).map(Self)
    }

    pub fn at(time: DateTime<Utc>) -> Self {
        Self(time.timestamp_micros().try_into().unwrap_or_default())
    }

    fn time(self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp_micros(self.0.try_into().ok()?)
    }
}

impl fmt::Display for Ts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}
