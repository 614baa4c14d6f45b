//! A strict stand-in for Telegram with one bot, and the people who write to it.

mod api;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use self::api::State;
pub use self::api::{Call, Fault};
use super::postroom::{Daemon, Entry};
use super::{PATIENCE, wait_until};

pub const BOT: i64 = 7_000_000_001;
pub const TOKEN: &str = "7000000001:made-up_Secret-of-the-stand-in";
pub const HOOK_SECRET: &str = "hook_Secret-1";

/// People, whose ids are also those of their private chats.
pub const CUSTOMER: i64 = 5_000_000_001;
pub const APPROVER: i64 = 5_000_000_002;
/// A group of customers.
pub const GROUP: i64 = -4001;
/// The supergroup that gets notifications.
pub const STAFF: i64 = -1_001_000_000_002;
/// The public channel `@shop_news`.
pub const NEWS: i64 = -1_001_000_000_003;

/// That channel's direct messages.
pub const NEWS_DIRECT: i64 = -1_001_000_000_004;

pub struct Telegram {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

fn user(id: i64) -> Value {
    json!({ "id": id, "is_bot": false, "first_name": if id == CUSTOMER { "Marisol" } else { "Tendai" } })
}

impl Telegram {
    pub fn start() -> Self {
        let mut state = State::new();
        let chats = [
            json!({ "id": CUSTOMER, "type": "private", "first_name": "Marisol" }),
            json!({ "id": APPROVER, "type": "private", "first_name": "Tendai" }),
            json!({ "id": GROUP, "type": "group", "title": "Customers" }),
            json!({ "id": STAFF, "type": "supergroup", "title": "Staff" }),
            json!({ "id": NEWS, "type": "channel", "title": "News", "username": "shop_news" }),
            json!({ "id": NEWS_DIRECT, "type": "supergroup", "title": "News", "is_direct_messages": true }),
        ];
        state.chats.extend(chats.map(|chat| (chat["id"].as_i64().unwrap(), chat)));
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let handler = async move |Path((bot, method)): Path<(String, String)>, Json(arguments): Json<Value>| {
            let fault = {
                let mut state = shared.lock().unwrap();
                state.calls.push(Call { method: method.clone(), arguments: arguments.clone(), at: Instant::now() });
                state.faults.get_mut(&method).and_then(|faults| faults.pop_front())
            };
            let (status, body) = match fault {
                None | Some(Fault::Pass) => {
                    api::call(&shared, bot.strip_prefix("bot").unwrap_or_default(), &method, &arguments).await
                }
                Some(Fault::Refuse(status, description, parameters)) => api::refuse(status, description, parameters),
                Some(Fault::Hang) => std::future::pending().await,
                Some(Fault::Page(status)) => {
                    let (status, page) = (StatusCode::from_u16(status).unwrap(), format!("<p>/{bot}/{method}</p>"));
                    return (status, [("location", format!("/{bot}/elsewhere"))], page).into_response();
                }
            };
            (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
        };
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, Router::new().route("/{bot}/{method}", post(handler))).into_future());
        Self { address, state, _runtime: runtime }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn entry(&self, name: &str) -> Entry {
        Entry::new("telegram")
            .with("name", name)
            .with("token", TOKEN)
            .with("api_url", format!("http://{}/", self.address))
    }

    /// A `[[source]]` named `telegram` that polls.
    pub fn source(&self) -> Entry {
        self.entry("telegram")
    }

    /// The same source, taking the webhook.
    pub fn hook_source(&self) -> Entry {
        self.source().with("webhook_secret", HOOK_SECRET)
    }

    /// A `[[notify]]` entry named `staff`.
    pub fn channel(&self) -> Entry {
        self.entry("staff").with("chat_id", STAFF)
    }

    /// Queues `{kind: content}` under the next id, and returns that update.
    pub fn push(&self, kind: &str, content: Value) -> Value {
        let mut state = self.state();
        let update = json!({ "update_id": state.next_update, kind: content });
        state.next_update += 1;
        state.updates.push(update.clone());
        update
    }

    /// Somebody sends a message with these fields.
    pub fn post(&self, from: i64, chat: i64, content: Value) -> Value {
        let message = self.state().message(chat, user(from), content);
        self.push(if chat == NEWS { "channel_post" } else { "message" }, message)
    }

    pub fn write(&self, from: i64, chat: i64, text: &str) -> Value {
        self.post(from, chat, json!({ "text": text }))
    }

    pub fn reply(&self, from: i64, parent: &Value, text: &str) -> Value {
        self.post(from, parent["chat"]["id"].as_i64().unwrap(), json!({ "text": text, "reply_to_message": parent }))
    }

    /// Somebody presses the button with this label, under one of the bot's messages.
    #[track_caller]
    pub fn press(&self, from: i64, message: &Value, label: &str) -> Value {
        let rows = message["reply_markup"]["inline_keyboard"].as_array().expect("the message has no buttons");
        let button = rows.iter().flat_map(|row| row.as_array().unwrap()).find(|button| button["text"] == label);
        let data = &button.unwrap_or_else(|| panic!("no {label} in {rows:?}"))["callback_data"];
        let id = rand::random::<u64>().to_string();
        self.state().queries.push(id.clone());
        let query = json!({ "id": id, "from": user(from), "chat_instance": "1", "message": message, "data": data });
        self.push("callback_query", query)
    }

    /// Makes a group a supergroup, and queues the service message in each.
    pub fn migrate(&self, old: i64, new: i64) {
        self.state().chats.insert(new, json!({ "id": new, "type": "supergroup", "title": "Customers" }));
        self.state().migrated.insert(old, new);
        self.post(APPROVER, old, json!({ "migrate_to_chat_id": new }));
        self.post(APPROVER, new, json!({ "migrate_from_chat_id": old }));
    }

    /// What Telegram does after a quiet week.
    pub fn restart_ids_at(&self, id: i64) {
        self.state().next_update = id;
    }

    pub fn change_token(&self, token: &str) {
        self.state().token = token.into();
    }

    pub fn set_webhook(&self, url: &str) {
        self.state().webhook = url.into();
    }

    /// The next calls of `method` meet these faults.
    pub fn fail(&self, method: &str, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults.entry(method.into()).or_default().extend(faults);
    }

    /// Posts what waits to the daemon's hook, which must answer each with an empty 200.
    #[track_caller]
    pub fn deliver(&self, daemon: &Daemon) {
        let updates = std::mem::take(&mut self.state().updates);
        for update in updates {
            assert_eq!(post_to_hook(daemon, Some(HOOK_SECRET), &update.to_string()), (200, String::new()), "{update}");
        }
    }

    /// How many updates are not confirmed.
    pub fn waiting(&self) -> usize {
        self.state().updates.len()
    }

    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.state().calls.iter().filter(|call| call.method == method).cloned().collect()
    }

    /// Every method that was called, once each and sorted.
    pub fn methods(&self) -> Vec<String> {
        let methods: std::collections::BTreeSet<_> = self.state().calls.iter().map(|c| c.method.clone()).collect();
        methods.into_iter().collect()
    }

    /// The bot's messages in a chat.
    pub fn sent(&self, chat: i64) -> Vec<Value> {
        self.state().sent.iter().filter(|message| message["chat"]["id"] == chat).cloned().collect()
    }

    /// Waits for the bot's first message in a chat that has these words.
    #[track_caller]
    pub fn wait_for(&self, chat: i64, words: &str) -> Value {
        let find = || self.sent(chat).into_iter().find(|message| message["text"].as_str().unwrap().contains(words));
        wait_until(&format!("the bot writes {words:?} in {chat}"), || find().is_some());
        find().unwrap()
    }

    /// What was shown to those who pressed buttons.
    pub fn answers(&self) -> Vec<String> {
        self.state().answers.clone()
    }
}

/// Returns the status and the body.
pub fn post_to_hook(daemon: &Daemon, secret: Option<&str>, body: &str) -> (u16, String) {
    let secret = secret.map(|secret| format!("X-Telegram-Bot-Api-Secret-Token: {secret}\r\n")).unwrap_or_default();
    post_json(&daemon.address, "/hooks/telegram", &secret, body)
}

pub fn post_json(address: &str, path: &str, headers: &str, body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n", body.len());
    stream.write_all(format!("POST {path} HTTP/1.0\r\n{head}{headers}\r\n{body}").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}
