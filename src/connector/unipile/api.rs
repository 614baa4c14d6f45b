//! Calls to Unipile's API v1, and what its refusals mean.

use std::collections::HashSet;
use std::time::Duration;

use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::json::Lenient;
use crate::config::secret::Secret;
use crate::config::unipile::{UnipileConfig, base_url};
use crate::config::value::Period;
use crate::connector::net::credential;
use crate::connector::net::http::{self, Http, Response};
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::receipt::{Provenance, Receipts};

pub const MAX_RESPONSE_BYTES: usize = 32 << 20;
pub const PAGE_ITEMS: usize = 100;
pub const MAX_PAGES: usize = 5000;
const OWN_DOMAIN: &str = ".unipile.com";

const RECONNECT: &str = "the token is good, but the mailbox is disconnected from Unipile; \
    reconnect it in Unipile's dashboard, and Postroom will catch up";
const TOKEN_REFUSED: &str = "Unipile refused the access token; check that the token and the DSN come from the same \
    dashboard. Postroom speaks API v1, so a v2 key does not work";

/// The error types that may enter a receipt or a message. The rest of an error's body can hold logins, and never does.
const CODES: &str = "invalid_parameters missing_parameters invalid_request malformed_request limit_too_high \
    invalid_label unescaped_characters content_too_large missing_credentials invalid_credentials disconnected_account \
    disconnected_feature expired_credentials insufficient_privileges insufficient_permissions account_restricted \
    account_mismatch feature_not_subscribed subscription_required action_required resource_access_restricted \
    resource_not_found invalid_resource_identifier already_used parent_mail_not_found invalid_reply_subject \
    invalid_recipient recipient_rejected sender_rejected send_as_denied invalid_headers invalid_folder limit_exceeded \
    provider_unreachable too_many_requests unexpected_error provider_error service_unavailable network_down no_channel \
    no_handler no_client_session request_timeout";

pub struct Api {
    dsn: Secret,
    token: Secret,
    allow_plaintext: bool,
    http: Http,
    pub poll: Duration,
}

/// One call: its template, which is its name in a receipt, and what fills the template's `{…}`, in order.
#[derive(Clone, Copy)]
pub struct Route<'a>(pub &'static str, pub &'a [&'a str]);

pub type Query<'a> = [(&'a str, &'a str)];

/// A failure with what Unipile said, for the callers that branch on it.
#[derive(Debug)]
pub struct Refusal {
    pub failure: Failure,
    pub status: Option<u16>,
    pub code: Option<&'static str>,
}

impl Refusal {
    /// Unipile itself says so. A proxy's 404 proves nothing.
    pub fn is_not_found(&self) -> bool {
        self.status == Some(404) && self.code.is_some()
    }

    /// The request was understood to be wrong, so it had no effect, and another form of it may work.
    pub fn is_bad_request(&self) -> bool {
        matches!(self.status, Some(400 | 415 | 422)) && self.failure.kind == FailureKind::Permanent
    }

    /// Any other call would fare no better just now.
    pub fn is_outage(&self) -> bool {
        matches!(self.status, None | Some(401 | 429 | 502 | 503))
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, status: None, code: None }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.failure
    }
}

impl Api {
    pub fn new(config: &UnipileConfig) -> Self {
        let timeout = Period::or_seconds(config.timeout, 30);
        Self {
            dsn: config.dsn.clone(),
            token: config.token.clone(),
            allow_plaintext: config.allow_plaintext,
            http: Http { service: "unipile", timeout, max_response_bytes: MAX_RESPONSE_BYTES },
            poll: Period::or_seconds(config.poll, 30),
        }
    }

    /// The body of a successful answer. `fill` adds the query or the request's body.
    pub async fn call(
        &self,
        Route(template, arguments): Route<'_>,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
        receipts: &Receipts,
    ) -> Result<Vec<u8>, Refusal> {
        let dsn = credential(&self.dsn, self.http.service, receipts).await?;
        let token = credential(&self.token, self.http.service, receipts).await?;
        let mut key = HeaderValue::from_str(token.expose_secret())
            .map_err(|_| Failure::blocked("the Unipile token holds a line break or the like; copy it again"))?;
        key.set_sensitive(true);

        let mut url = base_url(dsn.expose_secret(), self.allow_plaintext).map_err(Failure::blocked)?;
        let (method, path) = template.split_once(" /").unwrap_or_default();
        let method: Method = method.parse().unwrap_or_default();
        let mut arguments = arguments.iter().copied();
        let segment = |segment| if str::starts_with(segment, '{') { arguments.next() } else { Some(segment) };
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path.split('/').filter_map(segment));
        }
        let (writes, own_domain) = (!method.is_safe(), url.domain().is_some_and(|host| host.ends_with(OWN_DOMAIN)));

        let request = fill(http::request(method, url)?.header("X-API-KEY", key).header(ACCEPT, "application/json"));
        let mut response = self.http.send(template, request, receipts).await?;
        if !own_domain {
            response.call.receipt.provenance = Provenance::Local;
        }
        if response.status.is_success() {
            return Ok(response.body);
        }
        Err(self.refusal(&mut response, template, writes))
    }

    fn refusal(&self, response: &mut Response, template: &str, writes: bool) -> Refusal {
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let kind = body.text("type").and_then(|kind| kind.strip_prefix("errors/"));
        let code = CODES.split_whitespace().find(|&code| Some(code) == kind);
        if let Some(code) = code {
            response.call.receipt.code = Some(code.into());
        }
        let status = response.status.as_u16();
        let said = code.or((status == 413).then_some("too large")).map(|code| format!(" ({code})")).unwrap_or_default();
        let answer = format!("Unipile answered {status}{said} to {template}");
        let failure = match (status, code.unwrap_or_default()) {
            (_, "disconnected_account" | "expired_credentials") => self.disconnected(&answer),
            (403, _) | (401, "disconnected_feature" | "insufficient_privileges") => Failure::blocked(format!(
                "{answer}; check the subscription and the account's scopes in Unipile's dashboard, then reconnect it"
            )),
            (401, _) if template.starts_with("GET /accounts") => Failure::blocked(format!("{answer}: {TOKEN_REFUSED}")),
            (401, _) => Failure::blocked(format!("{answer}; check the token, or else reconnect the mailbox")),
            (300..=399, _) => Failure::transient(format!("{answer}, and no redirect is followed; check the DSN")),
            (404, "") => Failure::transient(format!("{answer}; check the DSN")),
            (408 | 500.., _) if writes => Failure::unknown(answer).retry_after(response.retry_after()),
            (404 | 408 | 425 | 429 | 500.., _) | (_, "limit_exceeded" | "provider_unreachable") => {
                Failure::transient(answer).retry_after(response.retry_after())
            }
            _ => Failure::permanent(answer),
        };
        Refusal { failure, status: Some(status), code }
    }

    /// No password is being tried, so asking again at each poll can lock nobody out.
    pub fn disconnected(&self, observed: &str) -> Failure {
        Failure::blocked(format!("{observed}: {RECONNECT}")).retry_after(Some(self.poll))
    }

    pub async fn get(&self, route: Route<'_>, query: &Query<'_>, receipts: &Receipts) -> Result<Value, Refusal> {
        let body = self.call(route, |request| request.query(query), receipts).await?;
        let object = serde_json::from_slice(&body).ok().filter(Value::is_object);
        object.ok_or_else(|| Refusal { failure: unreadable(route), status: Some(200), code: None })
    }

    /// Hands over every item of an `{items, cursor}` list, and returns the number of pages.
    pub async fn each(
        &self,
        route: Route<'_>,
        query: &Query<'_>,
        receipts: &Receipts,
        mut take: impl FnMut(Value) + Send,
    ) -> Result<usize, Refusal> {
        let (limit, mut cursor, mut cursors) = (PAGE_ITEMS.to_string(), None::<String>, HashSet::new());
        for pages in 1..=MAX_PAGES {
            let mut query = query.to_vec();
            query.push(("limit", &limit));
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let mut page = self.get(route, &query, receipts).await?;
            page.take_list("items").ok_or_else(|| unreadable(route))?.into_iter().for_each(&mut take);
            match page.text("cursor") {
                None => return Ok(pages),
                Some(next) if cursors.insert(next.to_owned()) => cursor = Some(next.to_owned()),
                Some(_) => break,
            }
        }
        Err(endless(route).into())
    }
}

pub fn unreadable(Route(template, _): Route<'_>) -> Failure {
    Failure::transient(format!("the answer to {template} is not what Unipile's API v1 sends; check the DSN"))
}

pub fn endless(Route(template, _): Route<'_>) -> Failure {
    Failure::transient(format!("Unipile's pages for {template} repeat, or number over {MAX_PAGES}"))
}
