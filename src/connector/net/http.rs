//! HTTP calls with a deadline, a size limit and a receipt. No redirect is followed, and no error holds the URL.

use std::sync::OnceLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use url::Url;

use super::tls::ROOTS_ADVICE;
use crate::config::secret::Secret;
use crate::config::value::{Host, service_url};
use crate::domain::failure::Failure;
use crate::evidence::receipt::{Call, CallOutcome, Receipts};

pub const USER_AGENT: &str = concat!("postroom/", env!("CARGO_PKG_VERSION"));

/// How one connector calls its service.
#[derive(Debug, Clone, Copy)]
pub struct Http {
    pub service: &'static str,
    /// For a whole call, the body included.
    pub timeout: Duration,
    pub max_response_bytes: usize,
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Filed when this is dropped, so a connector can still add the service's error code.
    pub call: Call,
}

pub fn request(method: Method, url: Url) -> Result<RequestBuilder, Failure> {
    Ok(client(&url)?.request(method, url))
}

/// Loopback bypasses any proxy, since it may carry credentials unencrypted.
pub fn client(url: &Url) -> Result<Client, Failure> {
    static DIRECT: OnceLock<Client> = OnceLock::new();
    static PROXIED: OnceLock<Client> = OnceLock::new();
    let builder = || Client::builder().user_agent(USER_AGENT).redirect(reqwest::redirect::Policy::none());
    let client = if Host::of(url).is_loopback() {
        super::cached(&DIRECT, || builder().no_proxy().build())
    } else {
        super::cached(&PROXIED, || builder().build())
    };
    client.map_err(|e| Failure::transient(format!("cannot set up HTTP ({}); {ROOTS_ADVICE}", describe(e))))
}

impl Http {
    /// A URL that is itself a credential.
    pub async fn secret_url(&self, url: &Secret, allow_plaintext: bool, receipts: &Receipts) -> Result<Url, Failure> {
        let url = super::credential(url, self.service, receipts).await?;
        service_url(url.expose_secret(), allow_plaintext).map_err(Failure::blocked)
    }

    /// Any status is `Ok`. A write that went out and got no answer fails as `Unknown`.
    pub async fn send(
        &self,
        route: &'static str,
        request: RequestBuilder,
        receipts: &Receipts,
    ) -> Result<Response, Failure> {
        let (client, request) = request.timeout(self.timeout).build_split();
        let request = request.map_err(|e| Failure::blocked(format!("a credential is malformed: {}", describe(e))))?;
        let (writes, encrypted) = (!request.method().is_safe(), request.url().scheme() == "https");
        let lost = |error: reqwest::Error| {
            let may_have_run = writes && !error.is_connect();
            let text = format!("no answer from the {} service: {}", self.service, describe(error));
            if may_have_run { Failure::unknown(text) } else { Failure::transient(text) }
        };

        let mut call = receipts.begin(self.service, route);
        let mut response = client.execute(request).await.map_err(lost)?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        call.receipt.status = Some(status.as_u16());
        call.receipt.provenance = super::provenance(encrypted, response.remote_addr());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if body.len() + chunk.len() > self.max_response_bytes {
                call.receipt.outcome = CallOutcome::Refused;
                call.receipt.code = Some("too large".into());
                return Ok(Response { status: StatusCode::PAYLOAD_TOO_LARGE, headers, body, call });
            }
            body.extend_from_slice(&chunk);
        }
        call.answered(status.is_success() || status == StatusCode::NOT_MODIFIED);
        Ok(Response { status, headers, body, call })
    }

    /// As `send`, for a caller that needs no body: one over the limit does not turn the status into 413.
    pub async fn send_for_status(
        &self,
        route: &'static str,
        request: RequestBuilder,
        receipts: &Receipts,
    ) -> Result<Response, Failure> {
        let mut response = self.send(route, request, receipts).await?;
        if let Some(status) = response.call.receipt.status.and_then(|code| StatusCode::from_u16(code).ok()) {
            response.status = status;
            response.call.answered(status.is_success());
        }
        Ok(response)
    }
}

impl Response {
    pub fn header(&self, name: impl reqwest::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER)?.trim();
        match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok(),
        }
    }

    /// What this status usually means, for a service that says no more. `what` names the service.
    pub fn failure(&self, what: &str) -> Failure {
        let answer = format!("{what} answered {}", self.status);
        match self.status.as_u16() {
            401 | 403 => Failure::blocked(format!("{answer}; check the credential and its permissions")),
            // A proxy answers 404 while the service behind it is down.
            300..=399 | 404 => Failure::transient(format!("{answer}; check the URL")),
            408 | 425 | 429 | 500.. => Failure::transient(answer).retry_after(self.retry_after()),
            _ => Failure::permanent(answer),
        }
    }
}

/// reqwest's own text names the URL and hides the cause.
fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "the deadline passed".into();
    }
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
