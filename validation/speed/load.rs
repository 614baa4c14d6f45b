//! Distinct signed deliveries over kept-alive connections, made beforehand so that sending them costs little.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::peers::node_module;
use crate::support::github::sign;
use crate::support::read_text;

const CONNECTIONS: usize = 64;
const PLACEHOLDER: &str = "987654321";

pub struct Deliveries {
    /// Each request up to and including its pull request's number.
    starts: Vec<Vec<u8>>,
    /// The rest of the body, which they share.
    rest: Vec<u8>,
}

impl Deliveries {
    /// GitHub's own example of an opened pull request, of about 25 KB.
    pub fn real(numbers: Range<usize>) -> Self {
        let index = read_text(&node_module("@octokit/webhooks-examples/api.github.com/index.json"));
        let events: Vec<Value> = serde_json::from_str(&index).unwrap();
        let examples = &events.iter().find(|event| event["name"] == "pull_request").unwrap()["examples"];
        let opened = examples.as_array().unwrap().iter().filter(|example| example["action"] == "opened");
        let mut payload = opened.min_by_key(|example| example.to_string().len().abs_diff(25_000)).unwrap().clone();
        // With the example's own dates, each review would be years overdue.
        let now = json!(Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true));
        for time in ["created_at", "updated_at"] {
            payload["pull_request"][time] = now.clone();
        }
        Self::like(payload, numbers)
    }

    pub fn small(numbers: Range<usize>) -> Self {
        let pull = json!({ "title": "Faster parsing", "body": "It reads twice as fast.", "created_at": "2026-01-01T00:00:00Z" });
        Self::like(
            json!({ "action": "opened", "repository": { "full_name": "acme/shop" }, "pull_request": pull }),
            numbers,
        )
    }

    fn like(mut payload: Value, numbers: Range<usize>) -> Self {
        let mut pull = payload.as_object_mut().unwrap().remove("pull_request").unwrap();
        pull.as_object_mut().unwrap().remove("number");
        let (pull, payload) = (pull.to_string(), payload.to_string());
        let body = format!(r#"{{"pull_request":{{"number":{PLACEHOLDER},{},{}"#, &pull[1..], &payload[1..]);
        let (before, rest) = body.split_once(PLACEHOLDER).unwrap();
        let start = |number| {
            let body = format!("{before}{number}{rest}");
            let (signature, length) = (sign(body.as_bytes()), body.len());
            format!(
                "POST /hooks/github HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
                X-GitHub-Event: pull_request\r\nX-GitHub-Delivery: {number}\r\nX-Hub-Signature-256: {signature}\r\n\
                Content-Length: {length}\r\n\r\n{before}{number}"
            )
        };
        Self { starts: numbers.map(|number| start(number).into_bytes()).collect(), rest: rest.into() }
    }

    pub fn bytes_each(&self) -> usize {
        self.rest.len()
    }

    /// Sends them all, spread over the addresses, and returns how many a second. Each must get 200.
    pub fn send(&self, addresses: &[&str]) -> f64 {
        let (next, started) = (AtomicUsize::new(0), Instant::now());
        let connection = async |address| {
            let mut open = None;
            while let Some(start) = self.starts.get(next.fetch_add(1, Ordering::Relaxed)) {
                let mut stream = match open.take() {
                    Some(stream) => stream,
                    None => TcpStream::connect(address).await.unwrap(),
                };
                stream.set_nodelay(true).unwrap();
                open = self.exchange(&mut stream, start).await.then_some(stream);
            }
        };
        let connections = addresses.iter().cycle().take(CONNECTIONS).map(|address| connection(*address));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(futures_util::future::join_all(connections));
        self.starts.len() as f64 / started.elapsed().as_secs_f64()
    }

    /// Returns whether the connection stays open.
    async fn exchange(&self, stream: &mut TcpStream, start: &[u8]) -> bool {
        let mut unsent = &mut [IoSlice::new(start), IoSlice::new(&self.rest)][..];
        while !unsent.is_empty() {
            let sent = stream.write_vectored(unsent).await.unwrap();
            IoSlice::advance_slices(&mut unsent, sent);
        }
        // Postroom's answer has no body, and Node's is "ok", whole or in a chunk.
        let mut answer = Vec::with_capacity(512);
        while !answer.ends_with(b"\r\n\r\n") && !answer.ends_with(b"ok\n") {
            assert!(stream.read_buf(&mut answer).await.unwrap() > 0, "the server hung up");
            assert!(answer.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&answer));
        }
        memchr::memmem::find(&answer, b"connection: close").is_none()
    }
}
