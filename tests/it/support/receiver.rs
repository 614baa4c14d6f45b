//! An HTTP server that records each request and answers as it is told.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use super::postroom::Entry;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} header")).to_str().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

type Responder = Box<dyn FnMut(&Request) -> (u16, String) + Send>;

struct State {
    responder: Responder,
    headers: HeaderMap,
    requests: Vec<Request>,
    delay: Duration,
    /// Each request holds a clone of this until it is answered.
    under_way: Arc<()>,
    most_at_once: usize,
}

pub struct Receiver {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

impl Receiver {
    /// Answers 200 until it is told otherwise.
    pub fn start() -> Self {
        let responder: Responder = Box::new(|_| (200, String::new()));
        let (headers, requests, delay, under_way) = Default::default();
        let state = Arc::new(Mutex::new(State { responder, headers, requests, delay, under_way, most_at_once: 0 }));
        let shared = state.clone();
        let router = Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = Request { method, uri, headers, body };
            let (delay, _under_way) = {
                let mut state = shared.lock().unwrap();
                state.most_at_once = state.most_at_once.max(Arc::strong_count(&state.under_way));
                (state.delay, state.under_way.clone())
            };
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let mut state = shared.lock().unwrap();
            let (status, body) = (state.responder)(&request);
            state.requests.push(request);
            (StatusCode::from_u16(status).unwrap(), state.headers.clone(), body)
        });
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { address, state, _runtime: runtime }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// A `[[notify]]` entry that posts here.
    pub fn channel(&self) -> Entry {
        Entry::new("webhook").with("name", "oncall").with("url", self.url("/notify"))
    }

    pub fn answer(&self, status: u16, body: &str) {
        let body = body.to_owned();
        self.answer_with(move |_| (status, body.clone()));
    }

    pub fn answer_with(&self, responder: impl FnMut(&Request) -> (u16, String) + Send + 'static) {
        self.state.lock().unwrap().responder = Box::new(responder);
    }

    /// Every answer carries it from now on. The name is in lower case.
    pub fn add_header(&self, name: &'static str, value: &str) {
        self.state.lock().unwrap().headers.insert(name, value.parse().unwrap());
    }

    /// Every answer takes this long from now on, so that requests can overlap.
    pub fn delay(&self, delay: Duration) {
        self.state.lock().unwrap().delay = delay;
    }

    pub fn most_at_once(&self) -> usize {
        self.state.lock().unwrap().most_at_once
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The notifications of one kind that were posted, refused ones included.
    pub fn notifications(&self, kind: &str) -> Vec<Value> {
        let requests = self.requests();
        let posts = requests.iter().filter(|request| request.method == Method::POST);
        posts.map(Request::json).filter(|notification| notification["kind"] == kind).collect()
    }
}
