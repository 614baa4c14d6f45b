//! Fuzz targets for what the services send.

use serde_json::json;

pub use super::caldav::fuzz::CALDAV;
pub use super::github::fuzz::GITHUB;
pub use super::graph::fuzz::GRAPH;
pub use super::imap::fuzz::IMAP;
pub use super::llm::fuzz::LLM;
use super::normalise;
pub use super::slack::fuzz::SLACK;
pub use super::unipile::fuzz::UNIPILE;
use crate::domain::message::Format;
use crate::fuzz::{JSON_WORDS, Target, handle, json_bytes};

pub(super) const TEXT: &str = "<@U2|Sam> order #48213 is broken &amp; <https://example.net|late>";
pub(super) const TIME: &str = "2027-03-04T09:00:00Z";

/// Triages the stored bytes. Says whether they are a message.
pub(super) fn take_in(format: Format, raw: &[u8]) -> bool {
    let Ok(message) = normalise(format, raw) else { return false };
    handle(&message);
    true
}

pub const TELEGRAM_AND_EVENTS: Target = Target {
    name: "telegram_and_events",
    samples,
    words: JSON_WORDS,
    check: |raw| [Format::Telegram, Format::Event].map(|format| take_in(format, raw)).contains(&true),
};

fn samples() -> Vec<Vec<u8>> {
    let chat = json!({ "id": -1_000_000_000_042_i64, "type": "supergroup" });
    let from = json!({ "id": 7, "is_bot": false, "first_name": "Ada" });
    let paragraph = json!({ "type": "paragraph", "text": ["It is ", { "type": "bold", "text": "broken" }] });
    let rich = json!({ "blocks": [paragraph, { "type": "list", "items": [{ "blocks": [paragraph] }] }] });
    json_bytes(&[
        json!({ "update_id": 1, "message": { "message_id": 5, "date": 1_800_000_000, "from": from, "chat": chat,
            "text": TEXT, "entities": [{ "type": "bold", "offset": 1, "length": 2 }] } }),
        json!({ "update_id": 2, "message": { "message_id": 6, "date": 1_800_000_000, "from": from, "chat": chat,
            "text": "/start@desk_bot now", "entities": [{ "type": "bot_command", "offset": 0, "length": 15 }],
            "reply_to_message": { "message_id": 5, "from": from, "text": "Hello" } } }),
        json!({ "update_id": 3, "message": { "message_id": 7, "date": 1_800_000_000, "from": from, "chat": chat,
            "rich_message": rich } }),
        json!({ "event_type": "web_message", "content": TEXT, "metadata": { "from": "ada", "thread_id": "1" } }),
    ])
}
