//! A calendar in an ICS file or feed.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use async_trait::async_trait;
use reqwest::header::{ETAG, HeaderName, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, LOCATION};
use reqwest::{Method, StatusCode};
use tokio::sync::Mutex;
use url::Url;

use super::Calendar;
use super::disk::Disk;
use super::net::http::{self, Http};
use super::net::silence::Silence;
use crate::config::calendar::IcsConfig;
use crate::config::value::Period;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::person::Person;
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::{self, Busy, Span};

const MAX_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;
/// Many Outlook tenants refuse a published calendar to a client whose name does not begin like a browser's.
const LIKE_A_BROWSER: &str = concat!("Mozilla/5.0 (Linux) Chrome/139 postroom/", env!("CARGO_PKG_VERSION"));

pub struct Ics {
    config: IcsConfig,
    http: Http,
    disk: Disk,
    silence: Silence,
    last: Mutex<Option<Fetched>>,
    /// Which of the two names the feed last answered to.
    like_a_browser: Mutex<bool>,
}

/// The feed as it last came, compressed, and the header that asks whether it has changed since.
#[derive(Clone)]
struct Fetched {
    condition: (HeaderName, HeaderValue),
    lz4: Vec<u8>,
}

impl Ics {
    pub fn new(config: &IcsConfig) -> Self {
        let http =
            Http { service: "ics", timeout: Period::or_seconds(config.timeout, 15), max_response_bytes: MAX_BYTES };
        Self {
            config: config.clone(),
            disk: Disk::new(http.timeout),
            http,
            silence: Silence::default(),
            last: Mutex::default(),
            like_a_browser: Mutex::default(),
        }
    }

    async fn read_file(&self, path: &Path, receipts: &Receipts) -> Result<Vec<u8>, Failure> {
        let mut call = receipts.begin(self.http.service, "read file");
        let (file, mut bytes) = (path.to_owned(), Vec::new());
        let reading = move || File::open(file)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes);
        let read = self.disk.run(reading).await;
        call.answered(read.is_ok());
        match read {
            Ok(bytes) if bytes.len() > MAX_BYTES => Err(too_large()),
            Ok(bytes) => Ok(bytes),
            Err(e) => {
                let kind =
                    if e.kind() == ErrorKind::NotFound { FailureKind::Permanent } else { FailureKind::Transient };
                Err(Failure::new(kind, format!("cannot read {}: {e}; check `path`", path.display())))
            }
        }
    }

    /// A server that answers, but not with a calendar, is asked once more under the other name.
    async fn fetch(&self, url: Url, receipts: &Receipts) -> Result<Vec<u8>, Failure> {
        let (first, calls) = (*self.like_a_browser.lock().await, Receipts::default());
        let is_calendar = |answer: &Result<Vec<u8>, Failure>| answer.as_ref().is_ok_and(|body| !is_page(body));
        let answer = self.follow(url.clone(), first, &calls).await;
        let calls = calls.take();
        // Silence, a loop, a wait that is asked for and a feed that is too large have nothing to do with the name.
        let was_refused = calls.len() <= MAX_REDIRECTS
            && calls.last().is_some_and(|call| call.status.is_some() && call.code.is_none())
            && !matches!(calls.last().and_then(|call| call.status), Some(429 | 502..=504));
        receipts.extend(calls);
        if is_calendar(&answer) || !was_refused {
            return answer;
        }
        let again = self.follow(url, !first, receipts).await;
        if !is_calendar(&again) {
            return answer;
        }
        *self.like_a_browser.lock().await = !first;
        again
    }

    async fn follow(&self, mut url: Url, like_a_browser: bool, receipts: &Receipts) -> Result<Vec<u8>, Failure> {
        let last = self.last.lock().await.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = http::request(Method::GET, url.clone())?
                .header(reqwest::header::USER_AGENT, if like_a_browser { LIKE_A_BROWSER } else { http::USER_AGENT })
                .headers(last.iter().map(|last| last.condition.clone()).collect());
            let response = self.http.send("GET {url}", request, receipts).await?;
            if let Some(last) = last.as_ref().filter(|_| response.status == StatusCode::NOT_MODIFIED) {
                return lz4_flex::decompress_size_prepended(&last.lz4).map_err(|e| Failure::transient(e.to_string()));
            }
            let next = response.header(LOCATION).and_then(|location| url.join(location).ok());
            match next.filter(|next| next.scheme() == "https" || next.origin() == url.origin()) {
                Some(next) if response.status.is_redirection() => url = next,
                _ if response.status == StatusCode::OK => {
                    let validators = [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)];
                    let condition = validators
                        .into_iter()
                        .find_map(|(given, asked)| Some((asked, response.headers.get(given)?.clone())));
                    let lz4 = || lz4_flex::compress_prepend_size(&response.body);
                    *self.last.lock().await = condition
                        .filter(|_| !is_page(&response.body))
                        .map(|condition| Fetched { condition, lz4: lz4() });
                    return Ok(response.body);
                }
                _ if response.status == StatusCode::PAYLOAD_TOO_LARGE => return Err(too_large()),
                _ => return Err(response.failure("the calendar's server")),
            }
        }
        Err(Failure::transient("the calendar's URL redirects in a loop; check `url`"))
    }
}

/// An error page or a login page, which may come with 200.
fn is_page(body: &[u8]) -> bool {
    body.trim_ascii_start().starts_with(b"<")
}

fn too_large() -> Failure {
    Failure::permanent(format!("the calendar is larger than {} MiB; publish fewer past events", MAX_BYTES >> 20))
}

#[async_trait]
impl Calendar for Ics {
    async fn busy(&self, window: Span, owner: &Person, receipts: &Receipts) -> Result<Vec<Busy>, Failure> {
        let bytes = match (&self.config.path, &self.config.url) {
            (Some(path), _) => self.read_file(&path.0, receipts).await?,
            (_, Some(url)) => {
                let url = self.http.secret_url(url, self.config.allow_plaintext, receipts).await?;
                self.silence.unless_silent(self.http.timeout, self.fetch(url, receipts)).await?
            }
            (None, None) => return Err(Failure::permanent("the calendar has neither `path` nor `url`")),
        };
        let owner = owner.clone();
        match tokio::task::spawn_blocking(move || calendar::busy(&bytes, window, &owner)).await {
            Ok(busy) => busy.map_err(|unreadable| Failure::permanent(unreadable.to_string())),
            Err(_) => Err(Failure::permanent("the calendar could not be parsed; export it again")),
        }
    }
}
