//! Socket Mode: a URL serves one connection, and an envelope comes again on the next until it is acknowledged.

use std::collections::HashSet;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_tungstenite::accept_hdr_async;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Callback, ErrorResponse, Request, Response};

use super::{Shared, Slack, TICKET};
use crate::support::wait_until;

#[derive(Default)]
pub struct State {
    tickets: HashSet<String>,
    connections: usize,
    /// Dropping it makes the connection fall silent.
    newest: Option<UnboundedSender<Value>>,
    unacknowledged: Vec<Value>,
    losing_acknowledgements: bool,
    refusing: bool,
}

impl State {
    pub fn ticket(&mut self) -> String {
        let path = format!("/link/?ticket={TICKET}{}", rand::random::<u64>());
        self.tickets.insert(path.clone());
        path
    }

    fn send(&self, frame: &Value) {
        if let Some(connection) = &self.newest {
            let _ = connection.send(frame.clone());
        }
    }
}

impl Slack {
    /// Sends an event or a press, now or on the next connection.
    pub fn push(&self, payload: &Value) {
        let kind = if payload["type"] == "block_actions" { "interactive" } else { "events_api" };
        let envelope = json!({ "type": kind, "envelope_id": rand::random::<u64>().to_string(), "payload": payload });
        let socket = &mut self.state().socket;
        socket.send(&envelope);
        socket.unacknowledged.push(envelope);
    }

    pub fn unacknowledged(&self) -> Vec<Value> {
        self.state().socket.unacknowledged.iter().map(|envelope| envelope["payload"].clone()).collect()
    }

    #[track_caller]
    pub fn wait_for_acknowledgements(&self) {
        wait_until("every envelope is acknowledged", || self.unacknowledged().is_empty());
    }

    pub fn connections(&self) -> usize {
        self.state().socket.connections
    }

    pub fn disconnect(&self, reason: &str) {
        let socket = &mut self.state().socket;
        socket.send(&json!({ "type": "disconnect", "reason": reason }));
        socket.newest = None;
    }

    /// The connection stays open, and nothing more crosses it.
    pub fn fall_silent(&self) {
        self.state().socket.newest = None;
    }

    pub fn refuse_connections(&self, refusing: bool) {
        self.state().socket.refusing = refusing;
    }

    pub fn lose_acknowledgements(&self, losing: bool) {
        self.state().socket.losing_acknowledgements = losing;
    }
}

pub async fn serve(listener: TcpListener, state: Shared) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(converse(stream, state.clone()));
    }
}

struct Admission(Shared);

impl Callback for Admission {
    fn on_request(self, request: &Request, response: Response) -> Result<Response, ErrorResponse> {
        let (socket, path) = (&mut self.0.lock().unwrap().socket, request.uri().to_string());
        if socket.tickets.remove(&path) && !socket.refusing {
            return Ok(response);
        }
        Err(Response::builder().status(503).body(Some(format!("cannot serve {path}"))).unwrap())
    }
}

async fn converse(stream: TcpStream, state: Shared) -> Option<()> {
    let mut socket = accept_hdr_async(stream, Admission(state.clone())).await.ok()?;
    let (sender, mut frames) = unbounded_channel();
    {
        let state = &mut state.lock().unwrap().socket;
        state.connections += 1;
        state.newest = Some(sender);
        state.send(&json!({ "type": "hello" }));
        state.unacknowledged.iter().for_each(|envelope| state.send(envelope));
    }
    loop {
        tokio::select! {
            frame = frames.recv() => match frame {
                Some(frame) => socket.send(Message::text(frame.to_string())).await.ok()?,
                None => std::future::pending().await,
            },
            message = socket.next() => if let Message::Text(text) = message?.ok()? {
                let (answer, state) = (serde_json::from_str::<Value>(&text).ok()?, &mut state.lock().unwrap().socket);
                if !state.losing_acknowledgements {
                    state.unacknowledged.retain(|envelope| envelope["envelope_id"] != answer["envelope_id"]);
                }
            },
        }
    }
}
