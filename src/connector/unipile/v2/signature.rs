//! The signature on a delivery: `unipile-signature: t=<Unix seconds>,v0=<hex>`, an HMAC of the time, a dot and the body.

use chrono::{DateTime, Utc};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use crate::connector::Rejection;

const MAX_AGE_SECONDS: u64 = 300;

pub struct Signature<'a> {
    timestamp: &'a str,
    /// There may be several while a secret is being replaced.
    macs: Vec<[u8; 32]>,
}

impl<'a> Signature<'a> {
    /// Refuses a header that is missing, malformed or too far from `now`.
    pub fn read(headers: &'a HeaderMap, now: DateTime<Utc>) -> Result<Self, Rejection> {
        let header = headers.get("unipile-signature").and_then(|value| value.to_str().ok()).unwrap_or_default();
        let values = |prefix: &'static str| header.split(',').filter_map(move |part| part.trim().strip_prefix(prefix));
        let macs: Vec<[u8; 32]> = values("v0=").filter_map(|mac| hex::FromHex::from_hex(mac).ok()).collect();
        let timestamp = values("t=").next().unwrap_or_default();
        let seconds = timestamp.parse::<i64>().ok().filter(|_| !macs.is_empty());
        let seconds = seconds.ok_or(Rejection::Forged("it has no unipile-signature header with `t` and `v0`"))?;
        if seconds.abs_diff(now.timestamp()) > MAX_AGE_SECONDS {
            return Err(Rejection::Forged("it was signed over five minutes from now; check this machine's clock"));
        }
        Ok(Self { timestamp, macs })
    }

    pub fn verify(&self, secret: &SecretString, body: &[u8]) -> Result<(), Rejection> {
        let wrong = || Rejection::Forged("its signature is wrong; `webhook_secret` must be the one that Unipile chose");
        let key = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes()).map_err(|_| wrong())?;
        let expected = key.chain_update(self.timestamp).chain_update(".").chain_update(body);
        if self.macs.iter().any(|mac| expected.clone().verify_slice(mac).is_ok()) { Ok(()) } else { Err(wrong()) }
    }
}
