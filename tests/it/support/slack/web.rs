//! The Web API, the incoming webhook and response URLs.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{
    APP_TOKEN, BOT_TOKEN, BOT_USER, DIRECT, Fault, ONCALL, Posted, SUPPORT, Shared, State, TEAM, TICKET, WEBHOOK_PATH,
    blocks,
};

/// What an app outside the Marketplace gets, whatever it asks for.
const PAGE: usize = 15;

pub fn router(state: Shared) -> Router {
    Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let response = state.lock().unwrap().respond(&uri, &headers, &body);
        match response {
            Some(response) => response,
            None => std::future::pending().await,
        }
    })
}

impl State {
    fn respond(&mut self, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Option<Response> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let arguments = if header("content-type") == "application/json; charset=utf-8" {
            serde_json::from_slice(body).unwrap_or_default()
        } else {
            let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
            json!(query.collect::<HashMap<_, _>>())
        };
        let method = match uri.path() {
            WEBHOOK_PATH => "webhook",
            path if path == format!("/actions/{TICKET}") => {
                self.answers.push(arguments);
                return Some("ok".into_response());
            }
            path => match path.strip_prefix("/api/") {
                Some(method) => method,
                None => return Some((StatusCode::NOT_FOUND, "no_service").into_response()),
            },
        };
        self.calls.push(method.to_owned());
        let fault = self.faults.get_mut(method).and_then(|faults| faults.pop_front());
        let result = match fault {
            Some(Fault::RateLimit(seconds)) => {
                let body = Json(json!({ "ok": false, "error": "ratelimited" }));
                let headers = [("retry-after", seconds.to_string())];
                return Some((StatusCode::TOO_MANY_REQUESTS, headers, body).into_response());
            }
            Some(Fault::Error(code)) => Err(code),
            _ if method == "webhook" => self.post(ONCALL, arguments, json!({ "bot_id": "B0HOOK" })),
            _ => self.call(method, header("authorization"), arguments),
        };
        let response = match (method, result) {
            ("webhook", Ok(_)) => "ok".into_response(),
            ("webhook", Err(code @ "channel_is_archived")) => (StatusCode::GONE, code).into_response(),
            ("webhook", Err(code)) => (StatusCode::BAD_REQUEST, code).into_response(),
            (_, Err(code)) => Json(json!({ "ok": false, "error": code })).into_response(),
            (_, Ok(mut answer)) => {
                answer["ok"] = json!(true);
                ([("x-oauth-scopes", "channels:history,channels:read,chat:write")], Json(answer)).into_response()
            }
        };
        (!matches!(fault, Some(Fault::Silence))).then_some(response)
    }

    fn call(&mut self, method: &str, authorization: &str, arguments: Value) -> Result<Value, &'static str> {
        match (authorization.strip_prefix("Bearer ").ok_or("not_authed")?, method == "apps.connections.open") {
            (APP_TOKEN, true) => {
                return Ok(json!({ "url": format!("{}{}", self.socket_origin, self.socket.ticket()) }));
            }
            (BOT_TOKEN, false) => {}
            (APP_TOKEN | BOT_TOKEN, _) => return Err("not_allowed_token_type"),
            _ => return Err("invalid_auth"),
        }
        let channel = [SUPPORT, ONCALL, DIRECT].into_iter().find(|id| arguments["channel"] == *id);
        let channel = channel.ok_or("channel_not_found");
        match method {
            "auth.test" => Ok(json!({ "team_id": TEAM, "team": "Example", "user_id": BOT_USER, "bot_id": "B0BOT" })),
            "conversations.info" => {
                Ok(json!({ "channel": { "id": channel?, "is_member": true, "is_archived": false } }))
            }
            "conversations.history" => page(self.history(channel?, &arguments), &arguments),
            "conversations.replies" => page(self.replies(channel?, &arguments)?, &arguments),
            "chat.postMessage" => self.post(channel?, arguments, json!({ "bot_id": "B0BOT", "user": BOT_USER })),
            _ => Err("unknown_method"),
        }
    }

    fn post(&mut self, channel: &str, body: Value, mut message: Value) -> Result<Value, &'static str> {
        blocks::validate(&body)?;
        message["text"] = body["text"].clone();
        if let Some(parent) = body.get("thread_ts") {
            message["thread_ts"] = parent.clone();
        }
        let event = self.add(channel, message);
        let answer = json!({ "channel": channel, "ts": event["event"]["ts"] });
        self.posted.push(Posted { body, event });
        Ok(answer)
    }

    fn messages_in(&self, channel: &str) -> impl DoubleEndedIterator<Item = &Value> {
        self.messages.iter().filter(move |(found, _)| found == channel).map(|(_, message)| message)
    }

    /// Newest first, and without replies.
    fn history(&self, channel: &str, arguments: &Value) -> Vec<Value> {
        let parents = self.messages_in(channel).rev().filter(|m| m["thread_ts"].is_null() && within(m, arguments));
        let with_thread = |mut parent: Value| {
            if let Some(reply) = self.messages_in(channel).rfind(|reply| reply["thread_ts"] == parent["ts"]) {
                parent["latest_reply"] = reply["ts"].clone();
                parent["thread_ts"] = parent["ts"].clone();
            }
            parent
        };
        parents.cloned().map(with_thread).collect()
    }

    /// The parent, then its replies, oldest first.
    fn replies(&self, channel: &str, arguments: &Value) -> Result<Vec<Value>, &'static str> {
        let parent = self.messages_in(channel).find(|m| m["ts"] == arguments["ts"]).ok_or("thread_not_found")?;
        let replies = self.messages_in(channel).filter(|m| m["thread_ts"] == parent["ts"] && within(m, arguments));
        Ok([parent].into_iter().chain(replies).cloned().collect())
    }
}

fn within(message: &Value, arguments: &Value) -> bool {
    let micros = |ts: &Value| Some(ts.as_str()?.replace('.', "").parse::<u64>().unwrap());
    let ts = micros(&message["ts"]).unwrap();
    ts > micros(&arguments["oldest"]).unwrap_or(0) && ts < micros(&arguments["latest"]).unwrap_or(u64::MAX)
}

/// A cursor names the next message, and holds only for the bounds that it was given under.
fn page(messages: Vec<Value>, arguments: &Value) -> Result<Value, &'static str> {
    let cursor_of = |message: &Value| format!("{}{}{}", message["ts"], arguments["oldest"], arguments["latest"]);
    let start = match arguments["cursor"].as_str() {
        Some(cursor) => messages.iter().position(|message| cursor_of(message) == cursor).ok_or("invalid_cursor")?,
        None => 0,
    };
    let limit = arguments["limit"].as_str().map_or(Ok(100), str::parse).map_err(|_| "invalid_limit")?;
    let end = messages.len().min(start + PAGE.min(limit));
    let next = messages.get(end).map(cursor_of).unwrap_or_default();
    let more = !next.is_empty();
    Ok(json!({ "messages": messages[start..end], "has_more": more, "response_metadata": { "next_cursor": next } }))
}
