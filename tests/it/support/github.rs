//! A strict stand-in for an Enterprise Server's REST API, which also gives the payload that a webhook would bring.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::http::{HeaderMap, Method, Response, Uri};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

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
}

impl Repository {
    /// Its clock is a day behind.
    pub fn new() -> Self {
        Self { clock: Utc::now() - TimeDelta::days(1), pulls: BTreeMap::new(), lists: BTreeMap::new(), last_id: 5000 }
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
            payload["issue"] = pull;
        } else {
            pull["merged"] = json!(!pull["merged_at"].is_null());
            payload["pull_request"] = pull;
        }
        payload["action"] = json!(action);
        payload["repository"] = json!({ "id": 1, "full_name": REPOSITORY });
        payload["sender"] = user("kim");
        (event, payload)
    }

    pub fn open(&mut self, title: &str, body: &str) -> Delivery {
        let number = self.pulls.len() as u64 + 1;
        let pull = json!({
            "id": 1000 + number, "number": number, "state": "open", "title": title, "body": body,
            "user": user("ada"), "author_association": "NONE", "closed_at": null, "merged_at": null,
            "html_url": format!("https://git.example.com/{REPOSITORY}/pull/{number}"),
            "base": { "repo": { "id": 1, "full_name": REPOSITORY } },
        });
        self.pulls.insert(number, pull);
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

    fn remark(&mut self, number: u64, body: &str) -> Value {
        let now = self.touch(number);
        let link = format!("{}#remark", self.pulls[&number]["html_url"].as_str().unwrap());
        json!({
            "body": body, "user": user("lee"), "author_association": "NONE", "html_url": link,
            "created_at": now, "updated_at": now,
        })
    }

    pub fn review(&mut self, number: u64, body: &str) -> Delivery {
        self.add(format!("pulls/{number}/reviews"), json!({ "state": "PENDING", "body": "a draft" }));
        self.touch(number);
        let review =
            json!({ "body": body, "user": user("lee"), "state": "CHANGES_REQUESTED", "submitted_at": self.now() });
        let mut review = self.add(format!("pulls/{number}/reviews"), review);
        review["state"] = json!("changes_requested");
        self.delivery("pull_request_review", "submitted", number, json!({ "review": review }))
    }

    pub fn review_comment(&mut self, number: u64, body: &str) -> Delivery {
        let remark = self.remark(number, body);
        let comment = self.add(format!("pulls/{number}/comments"), remark);
        self.delivery("pull_request_review_comment", "created", number, json!({ "comment": comment }))
    }

    pub fn comment(&mut self, number: u64, body: &str) -> Delivery {
        let remark = self.remark(number, body);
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

/// A status, headers and a body.
pub type Answer = (u16, Vec<(&'static str, String)>, String);

pub fn refusal(status: u16, message: &str, headers: &[(&'static str, &str)]) -> Answer {
    let headers = headers.iter().map(|&(name, value)| (name, value.to_owned())).collect();
    (status, headers, json!({ "message": message }).to_string())
}

pub struct State {
    pub repository: Repository,
    /// The path and the status of each call.
    pub calls: Vec<(String, u16)>,
    /// Each is given once, in turn, to the next call whose path ends so.
    pub scripted: VecDeque<(&'static str, Answer)>,
    /// The origin that `Link` headers name.
    pub links_to: String,
}

impl State {
    fn answer(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap) -> Answer {
        let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
        let well_formed = method == Method::GET
            && header("user-agent").starts_with("postroom/")
            && header("accept") == "application/vnd.github+json"
            && header("x-github-api-version") == "2022-11-28";
        if !well_formed {
            return refusal(400, "Not a well-formed read", &[]);
        }
        if header("authorization") != format!("Bearer {TOKEN}") {
            return refusal(401, "Bad credentials", &[]);
        }
        if let Some((_, answer)) = self.scripted.pop_front_if(|(end, _)| uri.path().ends_with(*end)) {
            return answer;
        }
        let query = uri.query().unwrap_or_default();
        if let Some(list) = uri.path().strip_prefix("/api/v3/repos/acme/old-name/") {
            return refusal(
                301,
                "Moved Permanently",
                &[("location", &format!("/api/v3/repositories/1/{list}?{query}"))],
            );
        }
        let roots = [format!("/api/v3/repos/{REPOSITORY}/"), "/api/v3/repositories/1/".into()];
        let Some(list) = roots.iter().find_map(|root| uri.path().strip_prefix(root.as_str())) else {
            return refusal(404, "Not Found", &[]);
        };
        let mut query: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let rows = self.repository.rows(list, &query);
        let number = |name: &str, default: usize| query.get(name).map_or(default, |text| text.parse().unwrap());
        // Far smaller than GitHub's pages, so that every test pages.
        let (size, page) = (number("per_page", 30).min(2), number("page", 1));
        let body = json!(rows.chunks(size).nth(page - 1).unwrap_or_default()).to_string();
        let etag = format!("W/\"{}\"", hex::encode(Sha256::digest(&body)));
        if header("if-none-match") == etag {
            return (304, Vec::new(), String::new());
        }
        let mut headers = vec![("etag", etag)];
        if rows.len() > size * page {
            query.insert("page".into(), (page + 1).to_string());
            let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
            headers.push(("link", format!("<{}/api/v3/repositories/1/{list}?{query}>; rel=\"next\"", self.links_to)));
        }
        (200, headers, body)
    }
}

pub struct GitHub {
    origin: String,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

impl GitHub {
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let state = State {
            repository: Repository::new(),
            calls: Vec::new(),
            scripted: VecDeque::new(),
            links_to: origin.clone(),
        };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let router = Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap| {
            let mut state = shared.lock().unwrap();
            let (status, headers, body) = state.answer(&method, &uri, &headers);
            state.calls.push((uri.path().to_owned(), status));
            let response = Response::builder().status(status);
            headers
                .into_iter()
                .fold(response, |response, (name, value)| response.header(name, value))
                .body(body)
                .unwrap()
        });
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { origin, state, _runtime: runtime }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The statuses of the calls since this was last asked.
    pub fn take_statuses(&self) -> Vec<u16> {
        self.state().calls.drain(..).map(|(_, status)| status).collect()
    }

    /// A source with a webhook that also polls everything.
    pub fn source(&self) -> Entry {
        let api_url = format!("{}/api/v3", self.origin);
        hook_source().with("token", TOKEN).with("repos", [REPOSITORY]).with("api_url", api_url).with("start", "all")
    }
}
