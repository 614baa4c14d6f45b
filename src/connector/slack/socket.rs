//! Socket Mode. It has a task of its own, so that no polling delays an acknowledgement.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::{FutureExt, SinkExt, StreamExt};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

use super::payload::Payload;
use super::{MAX_PAYLOAD_BYTES, Slack, api};
use crate::config::secret::Secret;
use crate::config::value::Host;
use crate::connector::{Intake, net};
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::receipt::Receipts;

const PING_AFTER: Duration = Duration::from_secs(10);
/// Frames that are waiting share a commit, up to about this size.
const BATCH_BYTES: usize = 256 << 10;
/// A connection that ends sooner counts towards the backoff, however politely it ends.
const SETTLED: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

#[derive(Clone)]
pub enum Connection {
    /// There is no app token, or this is not the daemon.
    Unwanted,
    Opening,
    Open,
    Failed(Failure),
}

#[derive(Default, Deserialize)]
struct Frame<'a> {
    r#type: Option<String>,
    reason: Option<String>,
    envelope_id: Option<String>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

pub async fn check_token(token: &Secret, receipts: &Receipts) -> Result<(), Failure> {
    if api::credential(token, receipts).await?.expose_secret().starts_with("xapp-") {
        return Ok(());
    }
    receipts.begin(api::SERVICE, "read credential").answered(false);
    Err(Failure::blocked("`app_token` must be an app-level token, which begins with xapp-"))
}

impl Slack {
    pub(super) async fn stay_connected(&self, token: &Secret, intake: &Intake) {
        let mut short_lived = 0;
        loop {
            let started = Instant::now();
            let session = async { self.serve(self.connect(token, &intake.receipts).await?, intake).await };
            let ended = AssertUnwindSafe(session).catch_unwind().await;
            let ended = ended.unwrap_or_else(|_| Err(Failure::transient("Socket Mode crashed; please report it")));
            short_lived = if started.elapsed() < SETTLED { short_lived + 1 } else { 0 };
            let pause = pause(ended.as_ref().err(), short_lived);
            self.connection.send_replace(ended.map_or_else(Connection::Failed, |()| Connection::Opening));
            tokio::time::sleep(pause).await;
        }
    }

    /// Returns once Slack has said hello.
    async fn connect(&self, token: &Secret, receipts: &Receipts) -> Result<Socket, Failure> {
        let url = self.api.socket_url(token, receipts).await?;
        let encrypted = url.scheme() == "wss";
        if !(encrypted || self.config.allow_plaintext || Host::of(&url).is_loopback()) {
            return Err(Failure::permanent("the Socket Mode URL is not encrypted; check `api_url`"));
        }
        let mut call = receipts.begin(api::SERVICE, "connect socket");
        let limits = WebSocketConfig::default().max_message_size(Some(MAX_PAYLOAD_BYTES));
        let limits = limits.max_frame_size(Some(MAX_PAYLOAD_BYTES));
        let opening = async {
            let (mut socket, _) = connect_async_with_config(url.as_str(), Some(limits), true).await.map_err(lost)?;
            loop {
                let Message::Text(first) = received(socket.next().await)? else { continue };
                let frame: Frame = serde_json::from_str(&first).unwrap_or_default();
                return match frame.r#type.as_deref() {
                    Some("hello") => Ok(socket),
                    _ => Err(disconnected(frame.reason.as_deref().unwrap_or("it did not say hello"))),
                };
            }
        };
        let socket: Socket = timeout(self.api.http.timeout, opening).await.map_err(|_| silent())??;
        call.answered(true);
        call.receipt.provenance = net::provenance(encrypted, socket.get_ref().get_ref().peer_addr().ok());
        Ok(socket)
    }

    /// Returns `Ok` when Slack asks for a new connection, as it does every few hours.
    async fn serve(&self, mut socket: Socket, intake: &Intake) -> Result<(), Failure> {
        self.connection.send_replace(Connection::Open);
        loop {
            let (mut next, mut frames, mut bytes) = (Some(Ok(self.next(&mut socket).await?)), Vec::new(), 0);
            while let Some(Ok(message)) = next {
                bytes += message.len() + 1;
                if message.is_text() || message.is_binary() {
                    frames.push(message.into_data());
                }
                next = if bytes < BATCH_BYTES { socket.next().now_or_never().map(received) } else { None };
            }

            let (mut payloads, mut envelopes, mut farewell) = (Vec::new(), Vec::new(), None);
            for raw in &frames {
                match serde_json::from_slice::<Frame>(raw) {
                    Ok(Frame { envelope_id: Some(id), r#type, payload, .. }) => {
                        let raw = payload.map_or(&**raw, |payload| payload.get().as_bytes());
                        let wanted = matches!(r#type.as_deref(), Some("events_api" | "interactive"));
                        payloads.push((if wanted { Payload::read(raw) } else { Payload::Other }, raw));
                        envelopes.push(id);
                    }
                    Ok(frame) if frame.r#type.as_deref() == Some("disconnect") => {
                        farewell = Some(frame.reason.unwrap_or_default());
                    }
                    Ok(_) => {}
                    Err(error) => payloads.push((Payload::Unreadable(error.to_string()), &**raw)),
                }
            }
            self.take(payloads, intake).await?;
            for id in envelopes {
                self.send(&mut socket, Message::text(json!({ "envelope_id": id }).to_string())).await?;
            }

            if let Some(reason) = farewell {
                // Slack may have hung up already.
                let _ = self.send(&mut socket, Message::Close(None)).await;
                let routine = matches!(reason.as_str(), "warning" | "refresh_requested");
                return if routine { Ok(()) } else { Err(disconnected(&reason)) };
            }
            next.transpose()?;
        }
    }

    /// A connection can die without a word, so a quiet one has to answer a ping.
    async fn next(&self, socket: &mut Socket) -> Result<Message, Failure> {
        let deadline = self.api.http.timeout;
        if let Ok(next) = timeout(deadline.min(PING_AFTER), socket.next()).await {
            return received(next);
        }
        self.send(socket, Message::Ping(Vec::new().into())).await?;
        received(timeout(deadline, socket.next()).await.map_err(|_| silent())?)
    }

    async fn send(&self, socket: &mut Socket, message: Message) -> Result<(), Failure> {
        timeout(self.api.http.timeout, socket.send(message)).await.map_err(|_| silent())?.map_err(lost)
    }
}

fn pause(failure: Option<&Failure>, short_lived: u32) -> Duration {
    let (first, longest) = match failure {
        Some(failure) if failure.kind == FailureKind::Blocked => (Duration::from_secs(2), LONGEST_PAUSE),
        _ => (Duration::from_millis(100), Duration::from_secs(30)),
    };
    let asked = failure.and_then(|failure| failure.retry_after).unwrap_or_default();
    (first * (1 << short_lived.min(16))).min(longest).max(asked.min(LONGEST_PAUSE))
}

fn received(next: Option<Result<Message, Error>>) -> Result<Message, Failure> {
    match next {
        Some(Ok(Message::Close(_))) | None => Err(lost(Error::ConnectionClosed)),
        Some(next) => next.map_err(lost),
    }
}

fn lost(error: Error) -> Failure {
    let why = match error {
        // These could quote the URL, whose ticket is a secret.
        Error::Url(_) | Error::HttpFormat(_) => "its URL cannot be used".into(),
        Error::Http(response) => format!("Slack answered {}", response.status()),
        other => other.to_string(),
    };
    Failure::transient(format!("the Socket Mode connection failed: {why}"))
}

fn silent() -> Failure {
    Failure::transient("the Socket Mode connection does not answer")
}

fn disconnected(reason: &str) -> Failure {
    match reason {
        "link_disabled" => Failure::blocked("Socket Mode is switched off; turn it on in the app's settings"),
        "too_many_websockets" => Failure::transient("the app has too many connections; stop its other programs"),
        _ => Failure::transient(format!("Slack ended the Socket Mode connection: {reason}")),
    }
}
