//! The server that shows one repository.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::http::{HeaderMap, Method, Response, Uri};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use super::{REPOSITORY, Repository, TOKEN, checks, hook_source};
use crate::support::postroom::Entry;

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
    /// The lists of checks that the token may not read: `check_runs`, `workflow_runs` or `statuses`.
    pub denied: Vec<&'static str>,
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
        let checks = checks::list(list, &query);
        if checks.as_ref().is_some_and(|(field, _)| self.denied.contains(field)) {
            return refusal(403, "Resource not accessible by personal access token", &[]);
        }
        let rows = self.repository.rows(checks.as_ref().map_or(list, |(_, key)| key), &query);
        let number = |name: &str, default: usize| query.get(name).map_or(default, |text| text.parse().unwrap());
        // Far smaller than GitHub's pages, so that every test pages.
        let (size, page) = (number("per_page", 30).min(2), number("page", 1));
        let shown = json!(rows.chunks(size).nth(page - 1).unwrap_or_default());
        // The combined state is `pending` even when there are no statuses at all.
        let wrapped =
            |(field, _): (&str, String)| json!({ "total_count": rows.len(), "state": "pending", field: shown });
        let body = checks.map_or(shown.clone(), wrapped).to_string();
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
            denied: Vec::new(),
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

    /// The statuses of the calls since this was last asked, less those for checks.
    pub fn take_statuses(&self) -> Vec<u16> {
        let calls = std::mem::take(&mut self.state().calls).into_iter();
        calls
            .filter(|(path, _)| !path.contains("/commits/") && !path.contains("/actions/"))
            .map(|call| call.1)
            .collect()
    }

    /// A source with a webhook that also polls everything.
    pub fn source(&self) -> Entry {
        let api_url = format!("{}/api/v3", self.origin);
        hook_source().with("token", TOKEN).with("repos", [REPOSITORY]).with("api_url", api_url).with("start", "all")
    }
}
