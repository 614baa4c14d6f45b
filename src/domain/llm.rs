//! The parts of a language model's answer that a run keeps.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Never empty, and unique within its turn only.
    pub id: String,
    pub name: String,
    /// JSON as the model wrote it, so it may be empty or broken.
    pub arguments: String,
}

/// Reasoning that a provider wants back in later requests. It goes to no other, and may quote what the model read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    provider: String,
    data: Value,
}

impl Echo {
    pub fn new(provider: &str, data: Value) -> Self {
        Self { provider: provider.into(), data }
    }

    pub fn data_for(&self, provider: &str) -> Option<&Value> {
        (self.provider == provider).then_some(&self.data)
    }

    /// Whether it lists the turn's items, with signed reasoning among them, rather than a few fields of the turn.
    pub fn is_whole_turn(&self) -> bool {
        self.data.is_array()
    }
}

/// In tokens. Where a provider reports none, they are estimated from the bytes, so that a budget still holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

/// How large a request was, by our count of its text and by the server's count of all of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub bytes: u64,
    pub tokens: u64,
}
