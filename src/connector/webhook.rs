//! The `webhook` channel: a JSON POST with Standard Webhooks headers.

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use secrecy::ExposeSecret;
use sha2::Sha256;

use super::net::http::{self, Http};
use super::{Channel, Checks, net};
use crate::config::notify::WebhookConfig;
use crate::config::value::{Host, Period};
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::notification::Notification;
use crate::evidence::receipt::Receipts;

pub struct Webhook {
    config: WebhookConfig,
    http: Http,
}

impl Webhook {
    pub fn new(config: &WebhookConfig) -> Self {
        let http =
            Http { service: "webhook", timeout: Period::or_seconds(config.timeout, 15), max_response_bytes: 1 << 20 };
        Self { config: config.clone(), http }
    }

    async fn key(&self, receipts: &Receipts) -> Result<Option<Hmac<Sha256>>, Failure> {
        match &self.config.secret {
            Some(secret) => {
                signing_key(net::credential(secret, self.http.service, receipts).await?.expose_secret()).map(Some)
            }
            None => Ok(None),
        }
    }
}

#[async_trait]
impl Channel for Webhook {
    fn is_program(&self) -> bool {
        true
    }

    async fn deliver(&self, _: &ActionId, notification: &Notification, receipts: &Receipts) -> Result<(), Failure> {
        let url = self.http.secret_url(&self.config.url, self.config.allow_plaintext, receipts).await?;
        let public = Notification { buttons: Vec::new(), mail: None, ..notification.clone() };
        let body = serde_json::to_string(&public).map_err(|e| Failure::permanent(e.to_string()))?;
        let (id, timestamp) = (notification.id.as_str(), Utc::now().timestamp());
        let mut request = http::request(Method::POST, url)?
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp);
        if let Some(key) = self.key(receipts).await? {
            request = request.header("webhook-signature", signature(key, id, timestamp, &body));
        }
        let response = self.http.send_for_status("POST {url}", request.body(body), receipts).await?;
        if response.status.is_success() { Ok(()) } else { Err(response.failure("the webhook")) }
    }

    /// Sends no request: a receiver may take any request for a notification.
    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        let receipts = checks.receipts();
        checks.begin("secret");
        let url = self.http.secret_url(&self.config.url, self.config.allow_plaintext, &receipts).await?;
        match self.key(&receipts).await? {
            Some(_) => checks.pass("notifications will be signed"),
            None => checks.pass("none is set, so notifications will not be signed"),
        }
        checks.begin("connect");
        let mut call = receipts.begin(self.http.service, "connect");
        let peer = (Host::of(&url).0, url.port_or_known_default().unwrap_or(443));
        let connected =
            matches!(tokio::time::timeout(self.http.timeout, tokio::net::TcpStream::connect(peer)).await, Ok(Ok(_)));
        if !connected {
            return Err(Failure::transient("nothing accepts a connection at the webhook's host and port; check `url`"));
        }
        call.answered(true);
        drop(call);
        checks.pass("the host accepts connections; only a notification can prove the path");
        Ok(())
    }
}

/// A secret in the standard's form is `whsec_` and base64. Any other is used as it is.
fn signing_key(secret: &str) -> Result<Hmac<Sha256>, Failure> {
    let bytes = match secret.strip_prefix("whsec_") {
        Some(encoded) => STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok(),
        None => Some(secret.into()),
    };
    let key = bytes.and_then(|bytes| Hmac::new_from_slice(&bytes).ok());
    key.ok_or_else(|| Failure::blocked("the webhook's `secret` begins with whsec_, but the rest is not base64"))
}

fn signature(key: Hmac<Sha256>, id: &str, timestamp: i64, body: &str) -> String {
    let mac = key.chain_update(format!("{id}.{timestamp}.")).chain_update(body).finalize();
    format!("v1,{}", STANDARD.encode(mac.into_bytes()))
}
