//! Calls to Microsoft Graph for one mailbox, and what its refusals mean.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use super::json::text;
use crate::config::ConfigError;
use crate::config::graph::GraphConfig;
use crate::config::oauth::Login;
use crate::config::value::Period;
use crate::connector::net::http::{self, Http, Response};
use crate::connector::net::refusal::Refusal;
use crate::connector::oauth;
use crate::domain::failure::Failure;
use crate::evidence::receipt::{Provenance, Receipts};

/// Graph allows an application this many requests at once for one mailbox.
pub const AT_ONCE: usize = 4;
const MAX_RESPONSE_BYTES: usize = 32 << 20;
const MAX_PAGES: usize = 10_000;
/// The wait after a 429 that names none, and the longest that is believed.
const USUAL_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// The worldwide service, and the national clouds.
const OWN_HOSTS: [&str; 4] =
    ["graph.microsoft.com", "graph.microsoft.us", "dod-graph.microsoft.us", "microsoftgraph.chinacloudapi.cn"];
/// Without the first, a mail's id would change with each move.
const PREFER: &str = "IdType=\"ImmutableId\"";
const PREFER_FOR_DELTA: &str = "IdType=\"ImmutableId\", odata.maxpagesize=200";
pub const DELTA: &str = "GET /mailFolders/inbox/messages/delta";
/// The error codes that may enter a receipt. The rest of an error can hold addresses, and is never repeated.
const CODES: &str = "ErrorItemNotFound ErrorFolderNotFound ErrorAccessDenied ErrorSendAsDenied ErrorInvalidUser \
    ErrorInvalidIdMalformed ErrorInvalidRecipients ErrorMessageSizeExceeded ErrorQuotaExceeded ResourceNotFound \
    ErrorMimeContentInvalidBase64String MailboxNotEnabledForRESTAPI InvalidAuthenticationToken InefficientFilter \
    ApplicationThrottled syncStateNotFound resyncRequired InvalidSyncStateData";

/// What all callers of one mailbox share: a source, its calendar, and their successors after a reload.
struct Gate {
    places: Semaphore,
    closed_until: Mutex<Option<Instant>>,
}

pub struct Api {
    base: Url,
    mailbox: String,
    pub login: Arc<Login>,
    permissions: String,
    timeout: Duration,
    gate: Arc<Gate>,
}

pub struct Request {
    /// The method and the path's template, which are its name in a receipt and in an error.
    route: &'static str,
    url: Url,
    /// With its media type.
    body: Option<(&'static str, String)>,
    max_bytes: usize,
}

/// It names the route and the field, and holds nothing of the answer.
pub fn lacks(route: &str, field: &str) -> Refusal {
    let failure = Failure::transient(format!("Microsoft Graph's answer to {route} has no usable `{field}`"));
    Refusal::new(failure, 200)
}

impl Request {
    fn writes(&self) -> bool {
        !self.route.starts_with("GET")
    }

    pub fn query(mut self, pairs: &[(&str, &str)]) -> Self {
        self.url.query_pairs_mut().extend_pairs(pairs);
        // OData reads a plus sign as itself. One that was in a value is escaped by now.
        let query = self.url.query().map(|query| query.replace('+', "%20"));
        self.url.set_query(query.as_deref());
        self
    }

    pub fn json(self, body: &Value) -> Self {
        Self { body: Some(("application/json", body.to_string())), ..self }
    }

    pub fn mime(self, mail: &[u8]) -> Self {
        Self { body: Some(("text/plain", BASE64_STANDARD.encode(mail))), ..self }
    }
}

impl Api {
    pub fn new(config: &GraphConfig) -> Result<Self, ConfigError> {
        static GATES: LazyLock<Mutex<HashMap<String, Arc<Gate>>>> = LazyLock::new(Mutex::default);
        let base = config.api_url().map_err(ConfigError)?;
        let login = config.oauth_login.clone().ok_or_else(|| ConfigError("a `graph` source needs `oauth`".into()))?;
        let open = || Arc::new(Gate { places: Semaphore::new(AT_ONCE), closed_until: Mutex::default() });
        let key = format!("{base} {}", config.account());
        let gate = GATES.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(open).clone();
        let (mailbox, permissions) = (config.mailbox.clone(), config.permissions().join(", "));
        Ok(Self { base, mailbox, login, permissions, timeout: Period::or_seconds(config.timeout, 60), gate })
    }

    /// `ids` fill the `{…}` of the route, in order.
    pub fn request(&self, route: &'static str, ids: &[&str]) -> Request {
        let (mut url, mut ids) = (self.base.clone(), ids.iter().copied());
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("users").push(&self.mailbox);
            for segment in route.split('/').skip(1) {
                segments.push(if segment.starts_with('{') { ids.next().unwrap_or_default() } else { segment });
            }
        }
        Request { route, url, body: None, max_bytes: MAX_RESPONSE_BYTES }
    }

    /// The request for a link that Graph has given. The token goes to no other origin.
    pub fn follow(&self, route: &'static str, link: &str) -> Result<Request, Failure> {
        let is_own = |url: &Url| url.origin() == self.base.origin() && url.username().is_empty();
        let url = Url::parse(link).ok().filter(is_own).ok_or_else(|| {
            Failure::transient(format!("the answer to {route} links to another origin than `api_url`'s"))
        })?;
        Ok(Request { route, url, body: None, max_bytes: MAX_RESPONSE_BYTES })
    }

    pub async fn send(&self, request: &Request, receipts: &Receipts) -> Result<Vec<u8>, Refusal> {
        let response = oauth::with_token(&self.login, receipts, |token| self.attempt(request, token, receipts)).await?;
        self.judge(request, response)
    }

    /// As `send`, with a token that is not stored yet.
    pub async fn send_with(&self, request: &Request, token: SecretString) -> Result<Vec<u8>, Refusal> {
        let response = self.attempt(request, token, &Receipts::default()).await?;
        self.judge(request, response)
    }

    pub async fn get(&self, request: &Request, receipts: &Receipts) -> Result<Value, Refusal> {
        let body = self.send(request, receipts).await?;
        let object = serde_json::from_slice::<Value>(&body).ok().filter(Value::is_object);
        object.ok_or_else(|| lacks(request.route, "JSON object"))
    }

    /// A mail as MIME, and its whole size if only its start came, for being over `max_bytes`.
    pub async fn mime(
        &self,
        id: &str,
        max_bytes: usize,
        receipts: &Receipts,
    ) -> Result<(Vec<u8>, Option<u64>), Refusal> {
        let request = Request { max_bytes, ..self.request("GET /messages/{id}/$value", &[id]) };
        let attempt = |token| self.attempt(&request, token, receipts);
        let mut response = oauth::with_token(&self.login, receipts, attempt).await?;
        if response.call.receipt.status == Some(200) && !response.status.is_success() {
            response.call.answered(true);
            let size = response.header(CONTENT_LENGTH).and_then(|size| size.parse().ok());
            return Ok((std::mem::take(&mut response.body), Some(size.unwrap_or(max_bytes as u64 + 1))));
        }
        let is_page = response.header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"));
        let raw = self.judge(&request, response)?;
        // A proxy's page must not be stored in the mail's place.
        if raw.is_empty() || (is_page && raw.trim_ascii_start().starts_with(b"<")) {
            return Err(lacks(request.route, "MIME"));
        }
        Ok((raw, None))
    }

    /// Hands over the items of a list until `take` returns false. Returns the last page, without its items.
    pub async fn each(
        &self,
        mut request: Request,
        receipts: &Receipts,
        mut take: impl FnMut(Value) -> bool + Send,
    ) -> Result<Value, Refusal> {
        let route = request.route;
        for _ in 0..MAX_PAGES {
            let mut page = self.get(&request, receipts).await?;
            let items = page.get_mut("value").and_then(Value::as_array_mut).map(std::mem::take);
            let goes_on = items.ok_or_else(|| lacks(route, "value"))?.into_iter().all(&mut take);
            let Some(link) = text(&page, "/@odata.nextLink").filter(|_| goes_on) else { return Ok(page) };
            let next = self.follow(route, link)?;
            if next.url == request.url {
                break;
            }
            request = next;
        }
        Err(Failure::transient(format!("Microsoft Graph's pages for {route} repeat, or number over {MAX_PAGES}"))
            .into())
    }

    /// Only a 401 is `Blocked` here, since only that is mended by a new token.
    async fn attempt(&self, request: &Request, token: SecretString, receipts: &Receipts) -> Result<Response, Failure> {
        let _place = self.gate.places.acquire().await;
        let closed_until = *self.gate.closed_until.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(wait) = closed_until.and_then(|until| until.checked_duration_since(Instant::now())) {
            return Err(Failure::transient("Microsoft Graph has asked Postroom to wait").retry_after(Some(wait)));
        }
        let method: Method = request.route.split(' ').next().unwrap_or_default().parse().unwrap_or_default();
        let mut builder = http::request(method, request.url.clone())?
            .bearer_auth(token.expose_secret())
            .header("Prefer", if request.route == DELTA { PREFER_FOR_DELTA } else { PREFER });
        if let Some((media_type, body)) = &request.body {
            builder = builder.header(CONTENT_TYPE, *media_type).body(body.clone());
        }
        let http = Http { service: "graph", timeout: self.timeout, max_response_bytes: request.max_bytes };
        let mut response = http.send(request.route, builder, receipts).await?;
        if !self.base.domain().is_some_and(|host| OWN_HOSTS.contains(&host)) {
            response.call.receipt.provenance = Provenance::Local;
        }
        if let Some(wait) = asked_wait(&response) {
            let mut until = self.gate.closed_until.lock().unwrap_or_else(PoisonError::into_inner);
            *until = (*until).max(Some(Instant::now() + wait));
        }
        if response.status.as_u16() == 401 {
            return Err(self.refusal(request, &mut response).failure);
        }
        Ok(response)
    }

    fn judge(&self, request: &Request, mut response: Response) -> Result<Vec<u8>, Refusal> {
        if !response.status.is_success() {
            return Err(self.refusal(request, &mut response));
        }
        // Graph answers no write with a page, so this is a proxy's, and does not show that the write arrived.
        if request.writes() && response.body.trim_ascii_start().starts_with(b"<") {
            response.call.answered(false);
            let text = format!("the answer to {} is a web page, and not Microsoft Graph's", request.route);
            return Err(Refusal::new(Failure::unknown(text), response.status.as_u16()));
        }
        Ok(response.body)
    }

    /// What to do when the token is good and does not open the mailbox.
    pub fn access_advice(&self) -> String {
        let Self { permissions, login, mailbox, .. } = self;
        if login.client.application {
            format!("an administrator must give the application {permissions} for {mailbox}")
        } else {
            let (account, fix) = (&login.signs_in, oauth::fix(login));
            format!(
                "{account} must have access to {mailbox} and allow {permissions}; run {fix}, and sign in as {account}"
            )
        }
    }

    fn refusal(&self, request: &Request, response: &mut Response) -> Refusal {
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let said = text(&body, "/error/code").unwrap_or_default();
        let code = CODES.split_whitespace().find(|code| code.eq_ignore_ascii_case(said));
        if let Some(code) = code {
            response.call.receipt.code = Some(code.into());
        }
        let status = response.status.as_u16();
        // A code that is not known is what a report needs most, and one word of letters holds no address or id.
        let is_word = (1..=60).contains(&said.len()) && said.bytes().all(|byte| byte.is_ascii_alphabetic());
        let named = if is_word { format!(" ({})", code.unwrap_or(said)) } else { String::new() };
        let answer = format!("Microsoft Graph answered {status}{named} to {}", request.route);
        let failure = match (status, code.unwrap_or_default()) {
            (_, "ErrorSendAsDenied") => Failure::blocked(format!(
                "{answer}; give {} the right to Send As {}",
                self.login.signs_in, self.mailbox
            )),
            (_, "ErrorQuotaExceeded") => Failure::blocked(format!("{answer}; the mailbox is full, so make room in it")),
            (_, "ErrorInvalidUser" | "ResourceNotFound") => {
                Failure::blocked(format!("{answer}; `mailbox` must be the name that the account has, and not an alias"))
            }
            (_, "MailboxNotEnabledForRESTAPI") => {
                Failure::blocked(format!("{answer}; the account needs a licence and a mailbox in Exchange Online"))
            }
            (401 | 403, _) => Failure::blocked(format!("{answer}; {}", self.access_advice())),
            (300..=399, _) => Failure::transient(format!("{answer}, and no redirect is followed; check `api_url`")),
            (_, "ErrorMessageSizeExceeded") => Failure::permanent(format!("{answer}; the mail is too large to send")),
            (_, "ErrorInvalidRecipients") => Failure::permanent(format!(
                "{answer}; Exchange does not take the recipient's address, so answer by hand"
            )),
            (404, "") => Failure::transient(format!("{answer}; check `api_url`")),
            (408 | 500.., _) if request.writes() => Failure::unknown(answer),
            (404 | 408 | 409 | 412 | 423 | 425 | 429 | 500.., _) => Failure::transient(answer),
            _ => Failure::permanent(answer),
        };
        let not_found = matches!(code, Some("ErrorItemNotFound" | "ErrorFolderNotFound"));
        Refusal { failure: failure.retry_after(asked_wait(response)), status: Some(status), code, not_found }
    }
}

fn asked_wait(response: &Response) -> Option<Duration> {
    let wait = match response.status.as_u16() {
        429 => response.retry_after().or(Some(USUAL_WAIT)),
        503 => response.retry_after(),
        _ => None,
    };
    wait.map(|wait| wait.min(LONGEST_WAIT))
}
