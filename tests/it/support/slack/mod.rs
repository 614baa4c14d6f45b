//! A strict stand-in for one Slack workspace: the Web API, an incoming webhook, Socket Mode and signed deliveries.

mod blocks;
mod socket;
mod web;

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub use self::blocks::Posted;
use super::postroom::{Daemon, Entry};
use super::{PATIENCE, wait_until};

pub const SIGNING_SECRET: &str = "5igning5ecret0f7he57and1n";
pub const BOT_TOKEN: &str = "xoxb-stand-in-bot-token";
pub const APP_TOKEN: &str = "xapp-stand-in-app-token";
pub const WEBHOOK_PATH: &str = "/services/T0TEAM/B0HOOK/webhookSecretPart";
/// In every Socket Mode URL and response URL.
pub const TICKET: &str = "secretTicket";
pub const BOT_USER: &str = "U0BOT";
pub const APPROVER: &str = "U0APPROVER";
pub const MEMBER: &str = "U0MEMBER";
/// The channel that people write in, the one that notifications go to, and a direct conversation with the bot.
pub const SUPPORT: &str = "C0SUPPORT";
pub const ONCALL: &str = "C0ONCALL";
pub const DIRECT: &str = "D0DIRECT";
const TEAM: &str = "T0TEAM";

/// What the next call of a method gets in place of its answer.
pub enum Fault {
    /// 429, with this `Retry-After`.
    RateLimit(u64),
    Error(&'static str),
    /// The call takes effect, and is never answered.
    Silence,
}

#[derive(Default)]
struct State {
    origin: String,
    socket_origin: String,
    last_ts: i64,
    /// With its channel, oldest first.
    messages: Vec<(String, Value)>,
    posted: Vec<Posted>,
    answers: Vec<Value>,
    calls: Vec<String>,
    faults: HashMap<String, VecDeque<Fault>>,
    socket: socket::State,
}

type Shared = Arc<Mutex<State>>;

impl State {
    fn add(&mut self, channel: &str, mut message: Value) -> Value {
        self.last_ts = Utc::now().timestamp_micros().max(self.last_ts + 1);
        message["type"] = json!("message");
        if message["ts"].is_null() {
            message["ts"] = json!(format!("{}.{:06}", self.last_ts / 1_000_000, self.last_ts % 1_000_000));
        }
        self.messages.push((channel.to_owned(), message.clone()));
        self.messages.sort_by_key(|(_, message)| message["ts"].as_str().map(str::to_owned));
        message["channel"] = json!(channel);
        message["channel_type"] = json!(if channel == DIRECT { "im" } else { "channel" });
        callback(message)
    }
}

/// An event as Slack delivers it, under a new id.
pub fn callback(event: Value) -> Value {
    json!({
        "type": "event_callback", "token": "legacy", "team_id": TEAM, "api_app_id": "A0APP", "event": event,
        "event_id": format!("Ev{:X}", rand::random::<u64>()), "event_time": Utc::now().timestamp(),
        "authorizations": [{ "team_id": TEAM, "user_id": BOT_USER, "is_bot": true }],
    })
}

pub struct Slack {
    state: Shared,
    _runtime: Runtime,
}

impl Slack {
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let [web, socket] = [(); 2].map(|()| runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap());
        let state = Arc::new(Mutex::new(State {
            origin: format!("http://{}", web.local_addr().unwrap()),
            socket_origin: format!("ws://{}", socket.local_addr().unwrap()),
            ..State::default()
        }));
        runtime.spawn(axum::serve(web, web::router(state.clone())).into_future());
        runtime.spawn(socket::serve(socket, state.clone()));
        Self { state, _runtime: runtime }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn entry(&self, name: &str) -> Entry {
        Entry::new("slack").with("name", name).with("api_url", format!("{}/api", self.state().origin))
    }

    /// A source named `slack` that takes the Events API, and presses from [`APPROVER`].
    pub fn source(&self) -> Entry {
        self.entry("slack").with("signing_secret", SIGNING_SECRET).with("approvers", [APPROVER])
    }

    pub fn socket_source(&self) -> Entry {
        self.entry("slack").with("app_token", APP_TOKEN).with("approvers", [APPROVER])
    }

    /// A source that polls [`SUPPORT`] from its beginning.
    pub fn polling_source(&self) -> Entry {
        self.entry("slack").with("bot_token", BOT_TOKEN).with("channels", [SUPPORT]).with("start", "all")
    }

    /// A `[[notify]]` entry named `team` that posts to [`ONCALL`] as the bot.
    pub fn channel(&self) -> Entry {
        self.entry("team").with("token", BOT_TOKEN).with("channel", ONCALL)
    }

    /// The same through the incoming webhook.
    pub fn webhook_channel(&self) -> Entry {
        Entry::new("slack").with("name", "team").with("webhook_url", format!("{}{WEBHOOK_PATH}", self.state().origin))
    }

    /// A member writes. The message is now in history; the event that this returns is yet to be delivered.
    pub fn say(&self, channel: &str, text: &str) -> Value {
        self.add(channel, json!({ "user": MEMBER, "text": text }))
    }

    pub fn say_under(&self, parent: &Value, text: &str) -> Value {
        let reply = json!({ "user": MEMBER, "text": text, "thread_ts": parent["event"]["ts"] });
        self.add(parent["event"]["channel"].as_str().unwrap(), reply)
    }

    pub fn add(&self, channel: &str, message: Value) -> Value {
        self.state().add(channel, message)
    }

    /// What the bot and the incoming webhook have posted.
    pub fn posted(&self) -> Vec<Posted> {
        self.state().posted.clone()
    }

    /// Waits for the post with this number, counted from one.
    #[track_caller]
    pub fn wait_for_post(&self, number: usize) -> Posted {
        wait_until(&format!("Slack has {number} posts"), || self.posted().len() >= number);
        self.posted().remove(number - 1)
    }

    /// Waits for the answer at a response URL with this number, counted from one.
    #[track_caller]
    pub fn wait_for_answer(&self, number: usize) -> Value {
        wait_until(&format!("Slack has {number} answers"), || self.state().answers.len() >= number);
        self.state().answers[number - 1].clone()
    }

    /// The methods that were called, in order. The incoming webhook is `webhook`.
    pub fn calls(&self) -> Vec<String> {
        self.state().calls.clone()
    }

    pub fn fail(&self, method: &str, fault: Fault) {
        self.state().faults.entry(method.to_owned()).or_default().push_back(fault);
    }

    /// What Slack sends when `user` presses the button with this label, or enters `text` in the input with it.
    #[track_caller]
    pub fn press(&self, post: &Posted, label: &str, user: &str, text: Option<&str>) -> Value {
        let (control, now) = (post.control(label), Utc::now());
        assert_eq!(control["type"] == "plain_text_input", text.is_some(), "{control}");
        json!({
            "type": "block_actions", "team": { "id": TEAM }, "user": { "id": user, "username": user.to_lowercase() },
            "channel": { "id": post.body["channel"] }, "container": { "message_ts": post.event["event"]["ts"] },
            "trigger_id": rand::random::<u64>().to_string(),
            "response_url": format!("{}/actions/{TICKET}", self.state().origin),
            "actions": [{
                "type": control["type"], "action_id": control["action_id"], "block_id": "b1",
                "value": text.map_or(control["value"].clone(), Value::from),
                "action_ts": format!("{}.{:06}", now.timestamp(), now.timestamp_subsec_micros()),
            }],
        })
    }

    /// A signed click at the hook of the source `slack`, which must be taken. Returns the answer that it gets.
    #[track_caller]
    pub fn click(&self, daemon: &Daemon, post: &Posted, label: &str, user: &str) -> Value {
        let earlier = self.state().answers.len();
        Delivery::form(&self.press(post, label, user, None)).taken_by(daemon);
        self.wait_for_answer(earlier + 1)
    }
}

/// A request to the hook of the source `slack`.
#[derive(Clone)]
pub struct Delivery {
    pub body: String,
    pub headers: HashMap<&'static str, String>,
}

impl Delivery {
    pub fn event(payload: &Value) -> Self {
        Self::signed("application/json", payload.to_string())
    }

    pub fn form(payload: &Value) -> Self {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        Self::signed("application/x-www-form-urlencoded", form.append_pair("payload", &payload.to_string()).finish())
    }

    pub fn signed(content_type: &str, body: String) -> Self {
        let headers = HashMap::from([("Content-Type", content_type.to_owned())]);
        Self { body, headers }.sign(SIGNING_SECRET, Utc::now().timestamp())
    }

    pub fn sign(self, secret: &str, timestamp: i64) -> Self {
        let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
        mac.update(format!("v0:{timestamp}:{}", self.body).as_bytes());
        let signature = format!("v0={}", hex::encode(mac.finalize().into_bytes()));
        self.with("X-Slack-Signature", &signature).with("X-Slack-Request-Timestamp", &timestamp.to_string())
    }

    pub fn with(mut self, header: &'static str, value: &str) -> Self {
        self.headers.insert(header, value.to_owned());
        self
    }

    pub fn retry(self, number: u8) -> Self {
        self.with("X-Slack-Retry-Num", &number.to_string()).with("X-Slack-Retry-Reason", "http_timeout")
    }

    /// Returns the status and the body.
    pub fn send(&self, address: &str) -> io::Result<(u16, String)> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (body, length) = (&self.body, self.body.len());
        let request = format!("POST /hooks/slack HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
        let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut response)?;
        let (head, body) = response.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok((head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned()))
    }

    #[track_caller]
    pub fn taken_by(&self, daemon: &Daemon) {
        assert_eq!(self.send(&daemon.address).unwrap().0, 200, "{}", self.body);
    }
}
