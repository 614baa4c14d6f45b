//! Calls to Unipile's API, in either version.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reqwest::header::{ACCEPT, AGE, CACHE_CONTROL, HeaderValue};
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use crate::config::unipile::{UnipileConfig, Version, base_url};
use crate::config::value::Period;
use crate::connector::net::credential;
use crate::connector::net::http::{self, Http, Response};
use crate::connector::net::refusal::Refusal;
use crate::domain::failure::Failure;
use crate::evidence::receipt::{Provenance, Receipts};

pub const MAX_RESPONSE_BYTES: usize = 32 << 20;
const OWN_DOMAIN: &str = ".unipile.com";
/// API v2 passes each call on to the provider, and Outlook allows this many at once for one mailbox.
const V2_AT_ONCE: usize = 4;
/// The longest `Retry-After` that is believed.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub struct Api {
    config: UnipileConfig,
    pub version: Version,
    pub poll: Duration,
    http: Http,
    places: Semaphore,
    /// By template, since Unipile's limits apply to each route by itself.
    learned: Mutex<HashMap<&'static str, Learned>>,
}

/// What Unipile's answers have shown of one route.
#[derive(Clone, Copy, Default)]
pub struct Learned {
    closed_until: Option<Instant>,
    /// How many of the page sizes that Postroom tries are too large for it.
    pub refused_sizes: usize,
}

/// Makes calls about one account, or about none, and files their receipts.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub api: &'a Api,
    account: Option<&'a str>,
    receipts: &'a Receipts,
}

/// One call: its template, which is its name in a receipt, and what fills the template's `{…}`, in order.
#[derive(Clone, Copy)]
pub struct Route<'a>(pub &'static str, pub &'a [&'a str]);

pub type Query<'a> = [(&'a str, &'a str)];

impl Route<'_> {
    pub fn writes(self) -> bool {
        !self.0.starts_with("GET ")
    }
}

impl Api {
    pub fn new(config: &UnipileConfig) -> Self {
        let (version, timeout) = (config.version(), Period::or_seconds(config.timeout, 30));
        Self {
            config: config.clone(),
            version,
            poll: Period::or_seconds(config.poll, 30),
            http: Http { service: "unipile", timeout, max_response_bytes: MAX_RESPONSE_BYTES },
            places: Semaphore::new(if version == Version::V2 { V2_AT_ONCE } else { Semaphore::MAX_PERMITS }),
            learned: Mutex::default(),
        }
    }

    pub fn client<'a>(&'a self, account: Option<&'a str>, receipts: &'a Receipts) -> Client<'a> {
        Client { api: self, account, receipts }
    }

    /// API v2 with this v1 source's token. `None` unless that keeps the token with Unipile, or `api_url` says where.
    pub async fn as_v2(&self, receipts: &Receipts) -> Option<Self> {
        let may_ask = self.version == Version::V1
            && (self.config.api_url.is_some() || is_unipiles_own(&self.base(receipts).await.ok()?));
        may_ask.then(|| Self::new(&UnipileConfig { dsn: None, ..self.config.clone() }))
    }

    pub fn learned(&self) -> MutexGuard<'_, HashMap<&'static str, Learned>> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn base(&self, receipts: &Receipts) -> Result<Url, Failure> {
        let url = match &self.config.dsn {
            Some(dsn) => {
                let dsn = credential(dsn, self.http.service, receipts).await?;
                base_url(dsn.expose_secret(), self.config.allow_plaintext)
            }
            None => self.config.api_url(),
        };
        url.map_err(Failure::blocked)
    }

    /// The poller, the queue and the looks at Sent each wait by themselves, so the others must be kept away too.
    fn check_open(&self, template: &'static str) -> Result<(), Refusal> {
        let closed_until = self.learned().get(template).and_then(|route| route.closed_until);
        let Some(wait) = closed_until.and_then(|until| until.checked_duration_since(Instant::now())) else {
            return Ok(());
        };
        let failure = Failure::transient(format!("Unipile has asked Postroom to wait before the next {template}"));
        Err(Refusal::new(failure.retry_after(Some(wait)), 429))
    }

    fn note_throttling(&self, template: &'static str, response: &Response) {
        if let Some(wait) = response.retry_after().filter(|_| response.status.as_u16() == 429) {
            self.learned().entry(template).or_default().closed_until = Some(Instant::now() + wait.min(LONGEST_WAIT));
        }
    }
}

impl Client<'_> {
    /// The body of a successful answer. `fill` adds the query or the request's body.
    pub async fn call(
        self,
        route: Route<'_>,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Vec<u8>, Refusal> {
        let (Self { api, receipts, .. }, Route(template, _)) = (self, route);
        let _place = api.places.acquire().await;
        api.check_open(template)?;
        let base = api.base(receipts).await?;
        let token = credential(&api.config.token, api.http.service, receipts).await?;
        let mut key = HeaderValue::from_str(token.expose_secret())
            .map_err(|_| Failure::blocked("the Unipile token holds a line break or the like; copy it again"))?;
        key.set_sensitive(true);

        let own_domain = is_unipiles_own(&base);
        let (method, url) = self.address(base, route);
        let mut request = http::request(method, url)?.header("X-API-KEY", key).header(ACCEPT, "application/json");
        // API v2 keeps each answer for an hour, and nothing that Postroom reads may be that old.
        let must_be_fresh = api.version == Version::V2 && !route.writes();
        if must_be_fresh {
            request = request.header(CACHE_CONTROL, "no-cache");
        }
        let mut response = api.http.send(template, fill(request), receipts).await?;
        if !own_domain {
            response.call.receipt.provenance = Provenance::Local;
        }
        api.note_throttling(template, &response);
        if !response.status.is_success() {
            return Err(api.refusal(&mut response, route));
        }
        if must_be_fresh && response.header("X-Cache") == Some("HIT") && response.header(AGE) != Some("0") {
            response.call.answered(false);
            let text = format!(
                "Unipile answered {template} from its cache, though Postroom sent `Cache-Control: no-cache`; \
                 check that no proxy removes that header"
            );
            return Err(Failure::transient(text).into());
        }
        Ok(response.body)
    }

    /// As `call`, for an answer that is a JSON object. A proxy's page does not show whether a write was made.
    pub async fn object(
        self,
        route: Route<'_>,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Refusal> {
        let body = self.call(route, fill).await?;
        serde_json::from_slice(&body).ok().filter(Value::is_object).ok_or_else(|| {
            let text = format!("the answer to {} is no JSON object; check {}", route.0, self.api.address_setting());
            let failure = if route.writes() { Failure::unknown(text) } else { Failure::transient(text) };
            Refusal::new(failure, 200)
        })
    }

    pub async fn get(self, route: Route<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
        self.object(route, |request| request.query(query)).await
    }

    /// API v2 has the account in the path. API v1 has it in the query or, for a POST, in the body.
    fn address(self, mut url: Url, Route(template, arguments): Route<'_>) -> (Method, Url) {
        let (method, path) = template.split_once(" /").unwrap_or_default();
        let method: Method = method.parse().unwrap_or_default();
        let mut arguments = arguments.iter().copied();
        let segment = |segment| if str::starts_with(segment, '{') { arguments.next() } else { Some(segment) };
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(self.account.filter(|_| self.api.version == Version::V2));
            segments.extend(path.split('/').filter_map(segment));
        }
        if let Some(account) = self.account.filter(|_| self.api.version == Version::V1 && method != Method::POST) {
            url.query_pairs_mut().append_pair("account_id", account);
        }
        (method, url)
    }
}

fn is_unipiles_own(url: &Url) -> bool {
    url.domain().is_some_and(|host| host.ends_with(OWN_DOMAIN))
}
