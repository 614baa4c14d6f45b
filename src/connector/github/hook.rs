//! The webhook: a signature over the bytes as they came, then one commit.

use std::borrow::Cow;

use async_trait::async_trait;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use sha2::Sha256;
use tokio::sync::OnceCell;

use super::SERVICE;
use super::checks::Kind;
use super::identity::{self, Sightings};
use super::payload::Payload;
use crate::config::secret::Secret;
use crate::connector::{Hook, Intake, Rejection, net};
use crate::domain::failure::Failure;
use crate::domain::pull::Report;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

/// GitHub sends nothing larger.
const MAX_BODY_BYTES: usize = 25 << 20;
const EVENTS: [&str; 5] = [
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_review_thread",
    "issue_comment",
];

/// A delivery of these has only the pull request's time of change, which may be a second off the event's own.
const TIMED_LOOSELY: [&str; 2] = ["review_requested", "reopened"];

pub struct Deliveries {
    secret: Secret,
    key: OnceCell<Hmac<Sha256>>,
    account: Account,
    /// The source polls too, and so may have taken an event before its delivery comes.
    polls: bool,
}

impl Deliveries {
    pub fn new(secret: Secret, account: Account, polls: bool) -> Self {
        Self { secret, key: OnceCell::new(), account, polls }
    }

    pub async fn key(&self, receipts: &Receipts) -> Result<&Hmac<Sha256>, Failure> {
        let read = async || {
            let secret = net::credential(&self.secret, SERVICE, receipts).await?;
            Hmac::new_from_slice(secret.expose_secret().as_bytes()).map_err(|e| Failure::blocked(e.to_string()))
        };
        self.key.get_or_try_init(read).await
    }
}

#[async_trait]
impl Hook for Deliveries {
    fn max_body_bytes(&self) -> usize {
        MAX_BODY_BYTES
    }

    async fn ready(&self) -> Result<(), Failure> {
        self.key(&Receipts::default()).await.map(drop)
    }

    async fn admit(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        signature(headers).map(drop)
    }

    async fn receive(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        intake: &Intake,
    ) -> Result<Option<serde_json::Value>, Rejection> {
        let mac = self.key(&intake.receipts).await?.clone().chain_update(body);
        mac.verify_slice(&signature(headers)?)
            .map_err(|_| Rejection::Forged("its signature does not match `webhook_secret`"))?;

        let kind = headers.get("x-github-event").and_then(|event| event.to_str().ok()?.parse::<Kind>().ok());
        if let Some(result) = kind.and_then(|kind| kind.report(&unwrap_form(body))) {
            intake.deliver_pulls(&self.account.id, Vec::new(), Vec::new(), vec![result]).await?;
        }
        if headers.get("x-github-event").is_some_and(|event| !EVENTS.iter().any(|ours| event == ours)) {
            intake.ignore().await?;
            return Ok(None);
        }
        let raw = unwrap_form(body);
        let payload = Payload::parse(&raw).ok();
        if payload.as_ref().is_some_and(Payload::is_about_an_issue) {
            intake.ignore().await?;
            return Ok(None);
        }
        let sighting = payload.as_ref().and_then(|payload| identity::sighting(&self.account, payload));
        let item_states = sighting.iter().map(identity::Sighting::item_state).collect();
        let update = payload.as_ref().and_then(Payload::update);
        let is_taken = match payload.as_ref().zip(sighting.as_ref()) {
            Some((payload, sighting)) if self.polls && TIMED_LOOSELY.contains(&payload.action.as_str()) => {
                let thread = update.as_ref().map(|update| update.thread()).unwrap_or_default();
                Sightings::of(&self.account, &thread, intake).await?.claim(sighting)
            }
            _ => false,
        };
        let reports = update.map(|update| Report::Pull(update.report().into())).into_iter().collect();
        if is_taken {
            intake.deliver_pulls(&self.account.id, Vec::new(), Vec::new(), reports).await?;
            return Ok(None);
        }
        let arrival = identity::arrival(&self.account, payload.as_ref(), raw.into_owned(), intake.max_message_size);
        intake.deliver_pulls(&self.account.id, vec![arrival], item_states, reports).await?;
        Ok(None)
    }
}

/// The older `X-Hub-Signature` is SHA-1, and never counts.
fn signature(headers: &HeaderMap) -> Result<[u8; 32], Rejection> {
    let header = headers
        .get("x-hub-signature-256")
        .ok_or(Rejection::Forged("it has no X-Hub-Signature-256; give the webhook its secret on GitHub"))?;
    let digits = header.as_bytes().strip_prefix(b"sha256=");
    digits.and_then(|digits| hex::FromHex::from_hex(digits).ok()).ok_or(Rejection::Forged("its signature is malformed"))
}

/// The body tells a form from JSON, since Content-Type is not signed.
fn unwrap_form(body: &[u8]) -> Cow<'_, [u8]> {
    if body.trim_ascii_start().starts_with(b"{") {
        return Cow::Borrowed(body);
    }
    match url::form_urlencoded::parse(body).find(|(name, _)| name == "payload") {
        Some((_, json)) => Cow::Owned(json.into_owned().into_bytes()),
        None => Cow::Borrowed(body),
    }
}
