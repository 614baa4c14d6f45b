//! A client for the daemon's API that sends exactly what it is given.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::postroom::{Daemon, Postroom};
use super::{PATIENCE, read_text};

pub const COMPLAINT: &str =
    "My order #48213 arrived broken, and nobody has answered. This is unacceptable and I want a refund.";

#[derive(Clone)]
pub struct Api {
    address: String,
    headers: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub head: String,
    pub text: String,
}

impl Api {
    pub fn anonymous(daemon: &Daemon) -> Self {
        Self { address: daemon.address.clone(), headers: String::new() }
    }

    pub fn with_token(daemon: &Daemon, token: &str) -> Self {
        Self::anonymous(daemon).header("Authorization", &format!("Bearer {token}"))
    }

    /// With the token that the daemon generated.
    pub fn operator(postroom: &Postroom, daemon: &Daemon) -> Self {
        Self::with_token(daemon, read_text(&postroom.path("data/token")).trim())
    }

    pub fn header(&self, name: &str, value: &str) -> Self {
        Self { address: self.address.clone(), headers: format!("{}{name}: {value}\r\n", self.headers) }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.call("POST", path, &body.to_string())
    }

    pub fn event(&self, path: &str, content: &str) -> Answer {
        self.post(path, json!({ "event_type": "web_message", "content": content }))
    }

    pub fn call(&self, method: &str, path: &str, body: &str) -> Answer {
        self.header("Content-Length", &body.len().to_string()).unframed(method, path, body)
    }

    /// The caller's headers say how long the body is.
    pub fn unframed(&self, method: &str, path: &str, body: &str) -> Answer {
        let Self { address, headers } = self;
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request =
            format!("{method} {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{headers}\r\n{body}");
        // A server that refuses a request early resets the connection, but only after its answer.
        let mut bytes = Vec::new();
        let sent = (stream.write_all(request.as_bytes()), stream.read_to_end(&mut bytes));
        let response = String::from_utf8_lossy(&bytes);
        let (head, text) = response.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no answer: {sent:?}"));
        Answer {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head: head.to_lowercase(),
            text: text.into(),
        }
    }
}

impl Answer {
    /// Checks the status, and returns the JSON.
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}, in: {}", self.text))
    }
}

/// `template` with an item's id for `{id}`.
#[track_caller]
pub fn at(template: &str, id: &Value) -> String {
    template.replace("{id}", id.as_str().unwrap())
}
