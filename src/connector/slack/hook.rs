//! The Events API and Interactivity, which share one URL.

use async_trait::async_trait;
use chrono::Utc;
use hmac::KeyInit;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::payload::Payload;
use super::signature::{Key, Signature};
use super::{MAX_PAYLOAD_BYTES, Slack};
use crate::connector::{Hook, Intake, Rejection};
use crate::domain::failure::Failure;

impl Slack {
    async fn key(&self) -> Result<&Key, Failure> {
        let unusable = || Failure::blocked("the Slack source has no usable `signing_secret`");
        let fetch = || async {
            let secret = self.config.signing_secret.as_ref().ok_or_else(unusable)?.reveal().await?;
            Key::new_from_slice(secret.expose_secret().as_bytes()).map_err(|_| unusable())
        };
        self.key.get_or_try_init(fetch).await
    }
}

#[async_trait]
impl Hook for Slack {
    fn max_body_bytes(&self) -> usize {
        MAX_PAYLOAD_BYTES
    }

    async fn ready(&self) -> Result<(), Failure> {
        self.key().await.map(drop)
    }

    async fn admit(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        Signature::read(headers, Utc::now()).map(drop)
    }

    /// A retry is taken like any delivery, since the original may never have been stored.
    async fn receive(&self, headers: &HeaderMap, body: &[u8], intake: &Intake) -> Result<Option<Value>, Rejection> {
        Signature::read(headers, Utc::now())?.verify(self.key().await?, body)?;
        let field;
        let json = if is_form(headers, body) {
            field = url::form_urlencoded::parse(body).find(|(name, _)| name == "payload");
            // A slash command or a certificate check has no such field.
            let Some((_, json)) = &field else { return Ok(intake.ignore().await.map(|()| None)?) };
            json.as_bytes()
        } else {
            body
        };
        match Payload::read(json) {
            Payload::Challenge(challenge) => Ok(Some(json!({ "challenge": challenge }))),
            payload => Ok(self.take(vec![(payload, json)], intake).await.map(|()| None)?),
        }
    }
}

/// The content type is not signed, so it alone must not get an event ignored.
fn is_form(headers: &HeaderMap, body: &[u8]) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-www-form-urlencoded"))
        && !body.trim_ascii_start().starts_with(b"{")
}
