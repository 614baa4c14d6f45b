//! The signature on what Slack sends over HTTP.

use chrono::{DateTime, Utc};
use hmac::{Hmac, Mac};
use reqwest::header::HeaderMap;
use sha2::Sha256;

use crate::connector::Rejection;

const MAX_AGE_SECONDS: u64 = 300;

pub type Key = Hmac<Sha256>;

pub struct Signature<'a> {
    timestamp: &'a str,
    mac: [u8; 32],
}

impl<'a> Signature<'a> {
    /// Refuses headers that are missing, malformed or too far from `now`.
    pub fn read(headers: &'a HeaderMap, now: DateTime<Utc>) -> Result<Self, Rejection> {
        let header = |name| headers.get(name)?.to_str().ok();
        let parts = || {
            let mac = hex::FromHex::from_hex(header("x-slack-signature")?.strip_prefix("v0=")?).ok()?;
            let timestamp = header("x-slack-request-timestamp")?;
            Some((timestamp.parse::<i64>().ok()?, Self { timestamp, mac }))
        };
        let (seconds, signature) = parts().ok_or(Rejection::Forged("it has no Slack signature and timestamp"))?;
        if seconds.abs_diff(now.timestamp()) > MAX_AGE_SECONDS {
            return Err(Rejection::Forged("its timestamp is over five minutes from now; check this machine's clock"));
        }
        Ok(signature)
    }

    pub fn verify(&self, key: &Key, body: &[u8]) -> Result<(), Rejection> {
        let mac = key.clone().chain_update("v0:").chain_update(self.timestamp).chain_update(":").chain_update(body);
        mac.verify_slice(&self.mac).map_err(|_| Rejection::Forged("its signature is wrong; check `signing_secret`"))
    }
}
