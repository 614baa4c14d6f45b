//! Events that come from the operator's side: the API, timers, watched files and timeouts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::intake::Account;
use crate::evidence::keys::Keys;
use crate::failure::Failure;
use crate::grant::Wake;
use crate::message::{Defect, EventType, Format, Message, Person, Unreadable};
use crate::store::Arrival;
use crate::text;

const SUBJECT_CHARS: usize = 120;
const MAX_TEXT_BYTES: usize = 64 << 10;

/// As it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub event_type: EventType,
    pub content: String,
    #[serde(default)]
    pub metadata: serde_json::Map<String, serde_json::Value>,
    /// The channels that its timer or watch names. A caller of the API cannot set them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<String>,
    /// Without it the event wakes no agent. A caller of the API cannot set it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake: Option<Wake>,
}

impl Event {
    pub fn new(event_type: EventType, content: impl Into<String>) -> Self {
        Self { event_type, content: content.into(), metadata: serde_json::Map::new(), channels: Vec::new(), wake: None }
    }

    pub fn waking(self, wake: Wake) -> Self {
        Self { wake: Some(wake), ..self }
    }

    /// Adds to the metadata.
    pub fn with(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Each `origin`, such as `api` or `timer`, is an account, and so has its own turn in the queue.
    pub fn account(keys: &Arc<Keys>, origin: &str) -> Account {
        Account::new(keys, &format!("event {origin}"))
    }

    /// Two events of one account with the same `key` are one message.
    pub fn arrival(&self, account: &Account, key: &str) -> Result<Arrival, Failure> {
        let raw = serde_json::to_vec(self).map_err(|e| Failure::permanent(e.to_string()))?;
        Ok(Arrival::new(account.message_id(key), self.event_type, Format::Event, raw))
    }
}

pub fn normalise(raw: &[u8]) -> Result<Message, Unreadable> {
    let malformed =
        |e: serde_json::Error| Unreadable { defect: Defect::Malformed, text: format!("it is not an event: {e}") };
    let event: Event = serde_json::from_slice(raw).map_err(malformed)?;
    let field = |names: &[&str]| names.iter().find_map(|name| event.metadata.get(*name)?.as_str());
    Ok(Message {
        from: field(&["from", "sender"])
            .map(|from| Person { name: None, address: text::one_line(from, SUBJECT_CHARS) }),
        subject: text::one_line(field(&["subject"]).unwrap_or(&event.content), SUBJECT_CHARS),
        thread: field(&["thread_id", "session_id"]).map(str::to_owned),
        channels: event.channels.clone(),
        ..Message::new(event.event_type, text::cut(&event.content, MAX_TEXT_BYTES))
    })
}
