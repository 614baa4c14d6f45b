//! A strict stand-in for an Enterprise Server's REST API, which also gives the payload that a webhook would bring.

mod checks;
mod server;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::server::{GitHub, refusal};
use super::PATIENCE;
use super::postroom::{Daemon, Entry};

pub const SECRET: &str = "heron-Compass-7731";
pub const TOKEN: &str = "ghp_standInToken0123456789";
pub const REPOSITORY: &str = "acme/shop";

pub fn hook_source() -> Entry {
    Entry::new("github").with("webhook_secret", SECRET)
}

pub fn sign(body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(body);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}

/// Posts to the hook of the source `github`, and returns the status.
pub fn post(daemon: &Daemon, headers: &[(&str, &str)], body: &[u8]) -> u16 {
    let mut stream = TcpStream::connect(&daemon.address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut head = format!("POST /hooks/github HTTP/1.0\r\nX-GitHub-Delivery: {}\r\n", rand::random::<u64>());
    if !headers.iter().any(|(name, _)| *name == "Content-Length") {
        head += &format!("Content-Length: {}\r\n", body.len());
    }
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    stream.write_all(&[head.as_bytes(), b"\r\n", body].concat()).unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    str::from_utf8(&status[9..]).unwrap().parse().unwrap()
}

/// An event's name and its payload.
pub type Delivery = (&'static str, Value);

/// A signed delivery under a new id, which must get 200.
#[track_caller]
pub fn deliver(daemon: &Daemon, (event, payload): &(&str, Value)) {
    let body = payload.to_string().into_bytes();
    let headers =
        [("X-GitHub-Event", *event), ("X-Hub-Signature-256", &sign(&body)), ("Content-Type", "application/json")];
    assert_eq!(post(daemon, &headers, &body), 200, "{event}");
}

fn user(login: &str) -> Value {
    json!({ "login": login, "type": "User" })
}

/// One repository. Each change takes a minute on its clock.
pub struct Repository {
    pub clock: DateTime<Utc>,
    pulls: BTreeMap<u64, Value>,
    /// By their paths, such as `issues/1/comments`.
    lists: BTreeMap<String, Vec<Value>>,
    last_id: u64,
    /// By event, a published payload. It gives each delivery, and each row, the fields that this stand-in leaves out.
    pub examples: BTreeMap<String, Value>,
}

/// `base` with all that `own` has in place of its own.
fn overlaid(base: &Value, own: Value) -> Value {
    let (Value::Object(base), Value::Object(fields)) = (base, &own) else { return own };
    let mut merged = base.clone();
    merged.extend(
        fields.iter().map(|(name, value)| (name.clone(), overlaid(base.get(name).unwrap_or(value), value.clone()))),
    );
    merged.into()
}

impl Repository {
    /// Its clock is a day behind.
    pub fn new() -> Self {
        let (pulls, lists, examples) = Default::default();
        Self { clock: Utc::now() - TimeDelta::days(1), pulls, lists, last_id: 5000, examples }
    }

    fn now(&self) -> String {
        self.clock.to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    fn touch(&mut self, number: u64) -> String {
        self.clock += TimeDelta::minutes(1);
        let now = self.now();
        self.pulls.get_mut(&number).unwrap()["updated_at"] = json!(now);
        now
    }

    fn add(&mut self, list: String, mut row: Value) -> Value {
        self.last_id += 1;
        row["id"] = json!(self.last_id);
        self.lists.entry(list).or_default().push(row.clone());
        row
    }

    fn delivery(&self, event: &'static str, action: &str, number: u64, mut payload: Value) -> Delivery {
        let mut pull = self.pulls[&number].clone();
        if event == "issue_comment" {
            pull["id"] = json!(9000 + number);
            pull["pull_request"] = json!({ "html_url": pull["html_url"] });
            pull.as_object_mut()
                .unwrap()
                .retain(|name, _| !["head", "base"].contains(&&**name) && !name.starts_with("requested"));
            payload["issue"] = pull;
        } else {
            pull["merged"] = json!(!pull["merged_at"].is_null());
            payload["pull_request"] = pull;
        }
        payload["action"] = json!(action);
        self.sent(event, payload)
    }

    fn sent(&self, event: &'static str, mut payload: Value) -> Delivery {
        payload["repository"] = json!({ "id": 1, "full_name": REPOSITORY });
        payload["sender"] = user("kim");
        (event, overlaid(self.examples.get(event).unwrap_or(&Value::Null), payload))
    }

    /// An outsider opens one from their fork.
    pub fn open(&mut self, title: &str, body: &str) -> Delivery {
        self.open_as("ada", json!({ "id": 2, "full_name": "ada/shop" }), title, body)
    }

    /// A member opens one from a private repository's branch. Their membership is private, so GitHub does not show it.
    pub fn open_from_a_branch(&mut self, title: &str, body: &str) -> Delivery {
        self.open_as("max", json!({ "id": 1, "full_name": REPOSITORY, "private": true }), title, body)
    }

    /// An outsider proposes a branch that a public repository already has, which needs no right to push.
    pub fn open_from_a_public_branch(&mut self, title: &str, body: &str) -> Delivery {
        let origin = json!({ "id": 1, "full_name": REPOSITORY, "default_branch": "main", "private": false });
        self.open_as("eve", origin, title, body)
    }

    pub fn push(&mut self, number: u64) -> Delivery {
        let now = self.touch(number);
        self.pulls.get_mut(&number).unwrap()["head"]["sha"] = json!(hex::encode(&Sha256::digest(now)[..20]));
        self.delivery("pull_request", "synchronize", number, json!({}))
    }

    fn open_as(&mut self, login: &str, origin: Value, title: &str, body: &str) -> Delivery {
        let number = self.pulls.len() as u64 + 1;
        let pull = json!({
            "id": 1000 + number, "number": number, "state": "open", "title": title, "body": body,
            "user": user(login), "author_association": "NONE", "closed_at": null, "merged_at": null,
            "html_url": format!("https://git.example.com/{REPOSITORY}/pull/{number}"),
            "base": { "repo": { "id": 1, "full_name": REPOSITORY } },
            "head": { "sha": format!("{number:040x}"), "ref": "changes", "repo": origin },
            "draft": false, "requested_reviewers": [], "requested_teams": [],
        });
        let example = self.examples.get("pull_request").map_or(&Value::Null, |example| &example["pull_request"]);
        self.pulls.insert(number, overlaid(example, pull));
        let now = self.touch(number);
        self.pulls.get_mut(&number).unwrap()["created_at"] = json!(now);
        self.delivery("pull_request", "opened", number, json!({}))
    }

    pub fn retitle(&mut self, number: u64, title: &str) {
        self.touch(number);
        self.pulls.get_mut(&number).unwrap()["title"] = json!(title);
    }

    /// `details` go into the payload and into the list of events.
    pub fn event(&mut self, number: u64, action: &str, details: Value) -> Delivery {
        let now = self.touch(number);
        let pull = self.pulls.get_mut(&number).unwrap();
        match action {
            "closed" => (pull["state"], pull["closed_at"]) = (json!("closed"), json!(now)),
            "reopened" => (pull["state"], pull["closed_at"]) = (json!("open"), Value::Null),
            "review_requested" => {
                for (one, list) in
                    [("requested_reviewer", "requested_reviewers"), ("requested_team", "requested_teams")]
                {
                    pull[list].as_array_mut().unwrap().extend(details.get(one).cloned());
                }
            }
            _ => {}
        }
        let mut event = details.clone();
        (event["event"], event["actor"], event["created_at"]) = (json!(action), user("kim"), json!(now));
        self.add(format!("issues/{number}/events"), event);
        self.delivery("pull_request", action, number, details)
    }

    pub fn merge(&mut self, number: u64) -> Delivery {
        self.event(number, "closed", json!({}));
        let pull = self.pulls.get_mut(&number).unwrap();
        pull["merged_at"] = pull["closed_at"].clone();
        self.delivery("pull_request", "closed", number, json!({}))
    }

    pub fn request_review(&mut self, number: u64, login: &str) -> Delivery {
        self.event(number, "review_requested", json!({ "requested_reviewer": user(login) }))
    }

    fn remark(&mut self, number: u64, login: &str, body: &str) -> Value {
        let now = self.touch(number);
        let link = format!("{}#remark", self.pulls[&number]["html_url"].as_str().unwrap());
        json!({
            "body": body, "user": user(login), "author_association": "NONE", "html_url": link,
            "created_at": now, "updated_at": now,
        })
    }

    pub fn review(&mut self, number: u64, body: &str) -> Delivery {
        self.review_as(number, "CHANGES_REQUESTED", body)
    }

    /// It takes its author off the list of those who are asked.
    pub fn review_as(&mut self, number: u64, state: &str, body: &str) -> Delivery {
        let asked = self.pulls.get_mut(&number).unwrap()["requested_reviewers"].as_array_mut().unwrap();
        asked.retain(|reviewer| reviewer["login"] != "lee");
        self.add(format!("pulls/{number}/reviews"), json!({ "state": "PENDING", "body": "a draft" }));
        self.touch(number);
        let review = json!({ "body": body, "user": user("lee"), "state": state, "submitted_at": self.now() });
        let mut review = self.add(format!("pulls/{number}/reviews"), review);
        review["state"] = json!(state.to_lowercase());
        self.delivery("pull_request_review", "submitted", number, json!({ "review": review }))
    }

    pub fn review_comment(&mut self, number: u64, body: &str) -> Delivery {
        let remark = self.remark(number, "lee", body);
        let comment = self.add(format!("pulls/{number}/comments"), remark);
        self.delivery("pull_request_review_comment", "created", number, json!({ "comment": comment }))
    }

    pub fn comment(&mut self, number: u64, body: &str) -> Delivery {
        self.comment_by(number, "lee", body)
    }

    pub fn comment_by(&mut self, number: u64, login: &str, body: &str) -> Delivery {
        let remark = self.remark(number, login, body);
        let comment = self.add(format!("issues/{number}/comments"), remark);
        self.delivery("issue_comment", "created", number, json!({ "comment": comment }))
    }

    pub fn edit_last_comment(&mut self, number: u64, body: &str) -> Delivery {
        let now = self.touch(number);
        let comment = self.lists.get_mut(&format!("issues/{number}/comments")).unwrap().last_mut().unwrap();
        (comment["body"], comment["updated_at"]) = (json!(body), json!(now));
        let payload = json!({ "comment": comment, "changes": { "body": { "from": "" } } });
        self.delivery("issue_comment", "edited", number, payload)
    }

    /// With GitHub's defaults, which hide closed pull requests and put the newest last.
    fn rows(&self, list: &str, query: &BTreeMap<String, String>) -> Vec<Value> {
        let is = |name: &str, value: &str| query.get(name).is_some_and(|given| given == value);
        if list != "pulls" {
            let since = query.get("since").filter(|_| list.ends_with("comments"));
            let rows = self.lists.get(list).into_iter().flatten();
            return rows
                .filter(|row| since.is_none_or(|t| row["updated_at"].as_str().unwrap() > t.as_str()))
                .cloned()
                .collect();
        }
        let mut rows: Vec<_> =
            self.pulls.values().filter(|p| is("state", "all") || p["state"] == "open").cloned().collect();
        rows.sort_by_key(|row| row[if is("sort", "updated") { "updated_at" } else { "created_at" }].to_string());
        if is("direction", "desc") {
            rows.reverse();
        }
        rows
    }
}
