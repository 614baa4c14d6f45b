//! The Bot API's methods. Whatever Telegram refuses is refused here, and so is whatever Postroom must never call.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{BOT, TOKEN};

pub type Answer = (u16, Value);

/// What happens to a call in place of the usual.
#[derive(Clone)]
pub enum Fault {
    /// A status, Telegram's description, and the `parameters`.
    Refuse(u16, &'static str, Value),
    /// A gateway's page, which points back at this server and quotes the path.
    Page(u16),
    /// None: the call goes as usual.
    Pass,
    /// The call has no effect, and gets no answer.
    Hang,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub arguments: Value,
    pub at: Instant,
}

#[derive(Default)]
pub struct State {
    pub token: String,
    pub webhook: String,
    pub next_update: i64,
    /// Not yet confirmed, oldest first.
    pub updates: Vec<Value>,
    pub chats: HashMap<i64, Value>,
    pub last_message: HashMap<i64, i64>,
    pub migrated: HashMap<i64, i64>,
    /// Presses that have not been answered.
    pub queries: Vec<String>,
    pub answers: Vec<String>,
    pub sent: Vec<Value>,
    pub calls: Vec<Call>,
    pub faults: HashMap<String, VecDeque<Fault>>,
    /// Counts the polls, so that an older one notices a newer.
    polls: u64,
}

pub fn refuse(code: u16, description: &str, parameters: Value) -> Answer {
    let mut body = json!({ "ok": false, "error_code": code, "description": description });
    if !parameters.is_null() {
        body["parameters"] = parameters;
    }
    (code, body)
}

fn bad(description: &str) -> Answer {
    refuse(400, &format!("Bad Request: {description}"), Value::Null)
}

fn conflict(description: &str) -> Answer {
    refuse(409, &format!("Conflict: {description}"), Value::Null)
}

pub async fn call(state: &Arc<Mutex<State>>, token: &str, method: &str, arguments: &Value) -> Answer {
    let result = if token != state.lock().unwrap().token {
        Err(refuse(401, "Unauthorized", Value::Null))
    } else if method == "getUpdates" {
        get_updates(state, arguments).await
    } else {
        state.lock().unwrap().call(method, arguments)
    };
    result.map_or_else(|refusal| refusal, |result| (200, json!({ "ok": true, "result": result })))
}

async fn get_updates(state: &Arc<Mutex<State>>, arguments: &Value) -> Result<Value, Answer> {
    let deadline = Instant::now() + Duration::from_secs(arguments["timeout"].as_u64().unwrap_or(0).min(50));
    let poll = state.lock().unwrap().begin_poll(arguments)?;
    loop {
        {
            let state = state.lock().unwrap();
            if state.polls != poll {
                return Err(conflict("terminated by other getUpdates request"));
            }
            if !state.updates.is_empty() || Instant::now() >= deadline {
                let limit = arguments["limit"].as_u64().unwrap_or(100).clamp(1, 100);
                return Ok(state.updates.iter().take(limit as usize).cloned().collect());
            }
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

impl State {
    pub fn new() -> Self {
        Self { token: TOKEN.into(), next_update: 500_000, ..Self::default() }
    }

    fn begin_poll(&mut self, arguments: &Value) -> Result<u64, Answer> {
        if !self.webhook.is_empty() {
            return Err(conflict("can't use getUpdates method while webhook is active"));
        }
        // Telegram would go on with an earlier program's choice, here one that lets nothing through.
        let kinds = arguments["allowed_updates"].as_array().ok_or_else(|| bad("allowed_updates is left out"))?;
        let wanted = |kind| kinds.is_empty() || kinds.contains(&json!(kind));
        if !["message", "channel_post", "callback_query"].into_iter().all(wanted) {
            return Err(bad("allowed_updates lacks a kind"));
        }
        match arguments["offset"].as_i64() {
            Some(offset @ ..0) => drop(self.updates.drain(..self.updates.len().saturating_sub(-offset as usize))),
            Some(offset) if offset <= self.next_update + 9 => {
                self.updates.retain(|update| update["update_id"].as_i64().unwrap() >= offset);
            }
            _ => {}
        }
        self.polls += 1;
        Ok(self.polls)
    }

    fn call(&mut self, method: &str, arguments: &Value) -> Result<Value, Answer> {
        match method {
            "getMe" => Ok(json!({
                "id": BOT, "is_bot": true, "first_name": "Desk", "username": "desk_bot", "can_join_groups": true,
                "can_read_all_group_messages": false, "supports_inline_queries": false, "has_main_web_app": false,
            })),
            "getWebhookInfo" => Ok(json!({
                "url": self.webhook, "has_custom_certificate": false, "pending_update_count": self.updates.len(),
            })),
            "getChat" => self.chat(&arguments["chat_id"]),
            "sendMessage" => self.send(arguments),
            "answerCallbackQuery" => {
                let text = arguments["text"].as_str().unwrap_or_default();
                let open = self.queries.iter().position(|id| arguments["callback_query_id"] == *id);
                if text.encode_utf16().count() > 200 {
                    return Err(bad("MESSAGE_TOO_LONG"));
                }
                self.queries.remove(open.ok_or_else(|| bad("query is too old"))?);
                self.answers.push(text.into());
                Ok(json!(true))
            }
            _ => Err(refuse(404, "Not Found", Value::Null)),
        }
    }

    fn chat(&self, id: &Value) -> Result<Value, Answer> {
        if let Some(new) = id.as_i64().and_then(|id| self.migrated.get(&id)) {
            let description = "Bad Request: group chat was upgraded to a supergroup chat";
            return Err(refuse(400, description, json!({ "migrate_to_chat_id": new })));
        }
        let name = id.as_str().and_then(|name| name.strip_prefix('@'));
        let found = self.chats.values().find(|chat| chat["id"] == *id || name.is_some_and(|n| chat["username"] == n));
        found.cloned().ok_or_else(|| bad("chat not found"))
    }

    fn send(&mut self, arguments: &Value) -> Result<Value, Answer> {
        let chat = self.chat(&arguments["chat_id"])?;
        let text = arguments["text"].as_str().unwrap_or_default().trim();
        let markup = &arguments["reply_markup"];
        let rows = markup["inline_keyboard"].as_array().into_iter().flatten();
        let mut data = rows.flat_map(|row| row.as_array().unwrap()).map(|key| key["callback_data"].as_str().unwrap());
        let problems = [
            (text.is_empty(), "message text is empty"),
            (
                chat["is_direct_messages"] == true && !arguments["direct_messages_topic_id"].is_i64(),
                "channel direct messages topic must be specified",
            ),
            (text.encode_utf16().count() > 4096, "message is too long"),
            (!arguments["parse_mode"].is_null(), "can't parse entities"),
            (data.any(|data| !(1..=64).contains(&data.len())), "BUTTON_DATA_INVALID"),
            (markup["force_reply"] == true && chat["type"] == "channel", "inline keyboard expected"),
        ];
        if let Some((_, description)) = problems.iter().find(|(found, _)| *found) {
            return Err(bad(description));
        }
        let bot = json!({ "id": BOT, "is_bot": true, "first_name": "Desk" });
        let mut message = self.message(chat["id"].as_i64().unwrap(), bot, json!({ "text": text }));
        if markup["inline_keyboard"].is_array() {
            message["reply_markup"] = markup.clone();
        }
        self.sent.push(message.clone());
        Ok(message)
    }

    /// Messages are numbered within each chat.
    pub fn message(&mut self, chat: i64, from: Value, mut content: Value) -> Value {
        let id = self.last_message.entry(chat).or_default();
        *id += 1;
        content["message_id"] = json!(id);
        content["chat"] = self.chats[&chat].clone();
        if content["date"].is_null() {
            content["date"] = json!(chrono::Utc::now().timestamp());
        }
        if content["chat"]["type"] == "channel" {
            content["sender_chat"] = content["chat"].clone();
        } else {
            content["from"] = from;
        }
        content
    }
}
