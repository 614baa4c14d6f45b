//! What the wire formats share: asking for JSON, and making sense of an untidy response.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Completion, Request, Stop, Turn};
use crate::domain::llm::{ToolCall, Usage};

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

    /// Drops the reasoning that a provider has bound to the history before it. Returns whether there was any.
    ///
    /// The reasoning of chat completions is a set of fields, which providers want back whatever has changed.
    pub fn drop_bound_reasoning(&mut self) -> bool {
        let dropped = self.turns.iter_mut().filter_map(|turn| match turn {
            Turn::Assistant { echo, .. } => echo.take_if(|echo| echo.is_whole_turn()),
            _ => None,
        });
        dropped.count() > 0
    }
}

impl ToolCall {
    /// Providers refuse a history that holds their own model's broken arguments.
    pub(super) fn object(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(&self.arguments).ok()
    }

    pub(super) fn valid_arguments(&self) -> &str {
        if self.object().is_some() { &self.arguments } else { "{}" }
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

/// One of the model's turns as a list of items. With reasoning, the items go back in the order in which they came.
///
/// `said` and `calls` are the text and the calls as Postroom would write them, each with its items' type. The calls
/// replace those that came, because Postroom may have mended them, or left some out.
pub fn replay(
    echoed: Option<&Value>,
    (text_type, mut said): (&str, Option<Value>),
    (call_type, mut calls): (&str, impl Iterator<Item = Value>),
) -> Vec<Value> {
    let mut items = Vec::new();
    for mut item in echoed.and_then(Value::as_array).into_iter().flatten().cloned() {
        let kind = text_at(&item, "/type");
        if kind == text_type {
            said = None;
        } else if kind == call_type {
            let (Some(Value::Object(call)), Some(fields)) = (calls.next(), item.as_object_mut()) else { continue };
            fields.extend(call);
        }
        items.push(item);
    }
    items.into_iter().chain(said).chain(calls).collect()
}

pub fn is_strict(schema: &Value) -> bool {
    schema.get("additionalProperties") == Some(&Value::Bool(false))
}

pub fn text_at<'v>(value: &'v Value, pointer: &str) -> &'v str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn count_at(value: &Value, pointer: &str) -> u64 {
    value.pointer(pointer).and_then(Value::as_u64).unwrap_or_default()
}
