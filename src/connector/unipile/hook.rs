//! Unipile's webhook. A delivery may lack parts of the mail, and may be late, so it only tells the poller what to fetch.

use async_trait::async_trait;
use chrono::Utc;
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Unipile;
use super::json::{Lenient, timestamp};
use super::sync::ANNOUNCED;
use super::v2::Signature;
use crate::config::unipile::Version;
use crate::connector::{Hook, Intake, Rejection};
use crate::domain::failure::Failure;
use crate::domain::message::{EventType, Format};
use crate::store::Arrival;

/// API v1 signs nothing. It echoes a header that was chosen when the webhook was registered.
const SECRET_HEADER: &str = "Unipile-Auth";
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_ID_BYTES: usize = 1024;

struct Delivery<'a> {
    account: Option<&'a str>,
    /// It tells of a mail, or does not say what it tells of.
    is_mail: bool,
    id: Option<&'a str>,
}

impl<'a> Delivery<'a> {
    fn read(version: Version, json: &'a Value) -> Self {
        if version == Version::V2 {
            let id = json.pointer("/payload/email").and_then(|email| email.text("id"));
            let is_mail = match json.text("type") {
                None | Some("email.new") => true,
                // The form of a bounce is not documented, and the poll that it starts will find it.
                Some("email.new.bounce") => id.is_some(),
                Some(_) => false,
            };
            return Self { account: json.text("account_id"), is_mail, id };
        }
        let status = json.get("AccountStatus");
        Self {
            account: status.unwrap_or(json).text("account_id"),
            is_mail: status.is_none() && matches!(json.text("event"), None | Some("mail_received" | "mail_moved")),
            id: json.text("email_id").or(json.text("id")),
        }
    }
}

impl Unipile {
    async fn webhook_secret(&self) -> Result<SecretString, Rejection> {
        let secret = self.config.webhook_secret.as_ref().ok_or(Rejection::Forged("no `webhook_secret` is set"))?;
        Ok(secret.reveal().await?)
    }
}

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
        if self.api.version == Version::V2 {
            return Signature::read(headers, Utc::now()).map(drop);
        }
        let given = headers.get(SECRET_HEADER).ok_or(Rejection::Forged("it has no Unipile-Auth header"))?;
        let expected = Sha256::digest(self.webhook_secret().await?.expose_secret());
        if bool::from(Sha256::digest(given.as_bytes()).as_slice().ct_eq(expected.as_slice())) {
            return Ok(());
        }
        Err(Rejection::Forged("its Unipile-Auth header is not the `webhook_secret`"))
    }

    /// It makes no call, so it answers in time even while Unipile is down or the account is disconnected.
    async fn receive(&self, headers: &HeaderMap, body: &[u8], intake: &Intake) -> Result<Option<Value>, Rejection> {
        if self.api.version == Version::V2 {
            Signature::read(headers, Utc::now())?.verify(&self.webhook_secret().await?, body)?;
        }
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let Delivery { account: named, is_mail, id } = Delivery::read(self.api.version, &json);
        let known = self.accounts.known_id();
        let is_ours = known.zip(named).is_none_or(|(known, named)| known == named);
        let id = id.filter(|id| id.len() <= MAX_ID_BYTES && !id.contains(char::is_control));

        let account = self.accounts.account(known.or(named).unwrap_or_default());
        match id {
            _ if !is_ours || !is_mail => intake.ignore().await?,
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
