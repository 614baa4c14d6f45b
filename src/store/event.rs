//! Events that come from the operator's side: the API, timers, watched files and timeouts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Account, Arrival};
use crate::domain::failure::Failure;
use crate::domain::message::{EventType, Format};
use crate::domain::rights::Wake;
use crate::evidence::keys::Keys;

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
