//! Unipile's webhook. A delivery lacks the headers and may lack the body, so it only tells the poller what to fetch.

use async_trait::async_trait;
use chrono::Utc;
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde_json::Value;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Unipile;
use super::json::{Lenient, timestamp};
use super::sync::ANNOUNCED;
use crate::connector::{Hook, Intake, Rejection};
use crate::domain::failure::Failure;
use crate::domain::message::{EventType, Format};
use crate::store::Arrival;

/// API v1 signs nothing. It echoes a header that was chosen when the webhook was registered.
const SECRET_HEADER: &str = "Unipile-Auth";
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_ID_BYTES: usize = 1024;

#[async_trait]
impl Hook for Unipile {
    fn max_body_bytes(&self) -> usize {
        MAX_BODY_BYTES
    }

    async fn ready(&self) -> Result<(), Failure> {
        match &self.config.webhook_secret {
            Some(secret) => secret.reveal().await.map(drop),
            None => Ok(()),
        }
    }

    async fn admit(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        let secret = self.config.webhook_secret.as_ref().ok_or(Rejection::Forged("no `webhook_secret` is set"))?;
        let given = headers.get(SECRET_HEADER).ok_or(Rejection::Forged("it has no Unipile-Auth header"))?;
        let expected = Sha256::digest(secret.reveal().await?.expose_secret());
        if bool::from(Sha256::digest(given.as_bytes()).as_slice().ct_eq(expected.as_slice())) {
            return Ok(());
        }
        Err(Rejection::Forged("its Unipile-Auth header is not the `webhook_secret`"))
    }

    /// It makes no call, so it answers in time even while Unipile is down or the account is disconnected.
    async fn receive(&self, _: &HeaderMap, body: &[u8], intake: &Intake) -> Result<Option<Value>, Rejection> {
        let delivery: Value = serde_json::from_slice(body).unwrap_or_default();
        let (known, status) = (self.accounts.known_id(), delivery.get("AccountStatus"));
        let named = status.unwrap_or(&delivery).text("account_id");
        let is_ours = known.zip(named).is_none_or(|(known, named)| known == named);
        let is_mail = matches!(delivery.text("event"), None | Some("mail_received" | "mail_moved"));
        let id = delivery.text("email_id").or(delivery.text("id"));
        let id = id.filter(|id| id.len() <= MAX_ID_BYTES && !id.contains(char::is_control));

        let account = self.accounts.account(known.or(named).unwrap_or_default());
        match id {
            _ if !is_ours || !is_mail || status.is_some() => intake.ignore().await?,
            Some(id) => {
                let item_state = (format!("{ANNOUNCED}{id}"), Some(timestamp(Utc::now())));
                intake.deliver(&account.id, Vec::new(), vec![item_state]).await?;
            }
            // It is kept, and triage quarantines it.
            None => {
                let unread =
                    Arrival::new(account.message_id(body), EventType::EmailReply, Format::Unipile, body.into());
                intake.deliver(&account.id, vec![unread], Vec::new()).await?;
            }
        }
        if is_ours {
            self.announced.notify_one();
        }
        Ok(None)
    }
}
