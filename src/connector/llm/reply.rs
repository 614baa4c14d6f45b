//! What the two wire formats share: asking for JSON, and making sense of an untidy reply.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Completion, Request, Stop};
use crate::llm::{ToolCall, Usage};

/// On the low side, so that an estimate errs towards ending a budget early.
const BYTES_A_TOKEN: u64 = 3;
/// Each start costs a parse of what follows.
const MAX_JSON_STARTS: usize = 16;

impl Request {
    /// The schema is always in the prompt, since that is the only way that works everywhere.
    pub(super) fn instructions(&self) -> String {
        match &self.schema {
            Some(schema) => {
                format!("{}\n\nAnswer with one JSON object and nothing else. Its JSON Schema is: {schema}", self.system)
            }
            None => self.system.clone(),
        }
        .trim()
        .into()
    }
}

impl ToolCall {
    /// Providers refuse a history that holds their own model's broken arguments.
    pub(super) fn object(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(&self.arguments).ok()
    }
}

impl Completion {
    /// The first JSON object in the text, which models fence or wrap in prose.
    pub fn json(&self) -> Option<Value> {
        self.text
            .match_indices('{')
            .take(MAX_JSON_STARTS)
            .find_map(|(start, _)| serde_json::Deserializer::from_str(self.text.get(start..)?).into_iter().next()?.ok())
    }

    pub(super) fn tidied(mut self, sent_bytes: usize, received_bytes: usize) -> Self {
        self.text = without_thoughts(&self.text).trim().into();
        let mut ids = HashSet::new();
        for (position, call) in self.tool_calls.iter_mut().enumerate() {
            while call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id += &format!("call_{position}");
            }
        }
        if self.stop == Stop::Done && !self.tool_calls.is_empty() {
            self.stop = Stop::ToolCalls;
        }
        if self.usage.total() == 0 {
            let tokens = |bytes: usize| (bytes as u64).div_ceil(BYTES_A_TOKEN);
            self.usage = Usage { input: tokens(sent_bytes), output: tokens(received_bytes) };
        }
        self
    }
}

/// Some chat templates write the opening tag into the prompt, so that only the closing one comes back.
fn without_thoughts(text: &str) -> &str {
    let opened = text.trim_start().starts_with("<think>");
    match text.split_once("</think>") {
        Some((thoughts, answer)) if opened || thoughts.ends_with('\n') => answer,
        None if opened => "",
        _ => text,
    }
}

pub fn text_at<'v>(value: &'v Value, pointer: &str) -> &'v str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn count_at(value: &Value, pointer: &str) -> u64 {
    value.pointer(pointer).and_then(Value::as_u64).unwrap_or_default()
}
