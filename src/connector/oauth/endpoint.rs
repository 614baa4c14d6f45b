//! Calls to the token endpoint and its kin (RFC 6749 §5).
//!
//! The `oauth2` crate's own reader would refuse answers that providers really give, such as a number in quotes.

use chrono::{DateTime, TimeDelta, Utc};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::{Grant, SERVICE};
use crate::config::oauth::{Issuer, Login};
use crate::config::value::Period;
use crate::connector::net::{self, http::Http};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::scrub;
use crate::domain::text;
use crate::evidence::receipt::Receipts;

const MAX_RESPONSE_BYTES: usize = 256 << 10;
/// Only these may enter a receipt.
const KNOWN_CODES: [&str; 4] = ["invalid_grant", "invalid_client", "invalid_scope", "unauthorized_client"];
/// What to do about the mistakes that are usual in an app registration, by Microsoft's numbers for them.
const MICROSOFT_ADVICE: [(&[u32], &str); 6] = [
    (&[65001, 90094], "an administrator must consent to the app's permissions, under API permissions in Entra"),
    (&[7_000_218], "in the app registration, under Authentication, allow public client flows"),
    (&[700_025], "the app is a public client, so remove `client_secret`"),
    (&[7_000_215, 7_000_222], "make a new client secret in Entra, and give its value, not its id, as `client_secret`"),
    (&[50194], "the app is for one organisation, so give its directory id as `tenant`"),
    (&[53003], "a Conditional Access policy forbids it; sign in without --device, or ask an administrator"),
];

pub enum Refusal {
    /// The provider's own error.
    Said {
        code: String,
        reason: String,
    },
    Failed(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Refusal {
    pub fn said(code: &str, description: Option<&str>) -> Self {
        // Microsoft goes on with trace ids, each on a line of its own.
        let description = description.and_then(|text| text.lines().next()).map(|line| format!(": {line}"));
        let reason = format!("{code}{}", description.unwrap_or_default());
        Self::Said { code: code.into(), reason: text::one_line(&scrub::scrub(&reason), 240) }
    }

    pub fn failure(self, login: &Login) -> Failure {
        let (code, reason) = match self {
            Self::Said { code, reason } => (code, reason),
            Self::Failed(failure) => return failure,
        };
        let refused = format!("{} refused the sign-in ({reason})", login.client.provider);
        let is_named = |number: &u32| reason.contains(&format!("AADSTS{number}:"));
        if let Some((_, advice)) = MICROSOFT_ADVICE.iter().find(|(numbers, _)| numbers.iter().any(is_named)) {
            return Failure::blocked(format!("{refused}; {advice}"));
        }
        match code.as_str() {
            "temporarily_unavailable" | "server_error" => Failure::transient(refused),
            "access_denied" | "authorization_declined" | "expired_token" | "invalid_grant"
                if !login.client.application =>
            {
                Failure::blocked(format!("{refused}; run {} again, and allow the access", super::fix(login)))
            }
            _ => Failure::blocked(format!("{refused}; check `client_id`, `client_secret` and `tenant` under `oauth`")),
        }
    }
}

pub fn http(login: &Login) -> Http {
    let timeout = Period::or_seconds(login.client.timeout, 30);
    Http { service: SERVICE, timeout, max_response_bytes: MAX_RESPONSE_BYTES }
}

/// Posts `form` with the client's id and secret.
pub async fn post(login: &Login, url: &Url, form: &[(&str, &str)], receipts: &Receipts) -> Result<Value, Refusal> {
    let secret = match &login.client.client_secret {
        Some(secret) => Some(net::credential(secret, SERVICE, receipts).await?),
        None => None,
    };
    let mut form = form.to_vec();
    form.push(("client_id", &login.client.client_id));
    form.extend(secret.as_ref().map(|secret| ("client_secret", secret.expose_secret())));
    let request = net::http::request(Method::POST, url.clone())?.form(&form);
    // No answer leaves nothing to look up: asking again is all that can be done.
    let sent = http(login).send("POST {url}", request, receipts).await;
    let mut response = sent.map_err(|failure| Failure { kind: FailureKind::Transient, ..failure })?;
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    match (response.status.as_u16(), string(&body, "error")) {
        (200, None) => Ok(body),
        (200 | 400 | 401 | 403, Some(code)) => {
            response.call.receipt.code = KNOWN_CODES.into_iter().find(|known| *known == code).map(Into::into);
            Err(Refusal::said(code, string(&body, "error_description")))
        }
        // A proxy's page says nothing about the grant.
        _ => Err(Failure { kind: FailureKind::Transient, ..response.failure("the sign-in service") }.into()),
    }
}

pub async fn refresh(login: &Login, refresh_token: &str, receipts: &Receipts) -> Result<Grant, Refusal> {
    let form = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
    Ok(grant(&post(login, &login.endpoints.token, &form, receipts).await?, Some(refresh_token))?)
}

/// An access token by client credentials, and when to renew it (RFC 6749 §4.4). There is no grant to keep.
pub async fn as_application(login: &Login, receipts: &Receipts) -> Result<(SecretString, DateTime<Utc>), Refusal> {
    let form = [("grant_type", "client_credentials"), ("scope", &login.scopes.join(" "))];
    let (token, renew_at) = access(&post(login, &login.endpoints.token, &form, receipts).await?)?;
    Ok((token.into(), renew_at))
}

/// Ends a sign-in.
pub async fn redeem(login: &Login, form: &[(&str, &str)]) -> Result<Grant, Refusal> {
    let body = post(login, &login.endpoints.token, form, &Receipts::default()).await?;
    // Google's consent page has a box for each scope.
    if let Some(granted) = body.get("scope").and_then(Value::as_str).filter(|_| login.client.provider == Issuer::Google)
        && let Some(missing) = login.scopes.iter().find(|scope| !granted.split(' ').any(|it| it == *scope))
    {
        let fix = super::fix(login);
        return Err(Failure::blocked(format!("{missing} was not allowed; run {fix} again, and tick every box")).into());
    }
    Ok(grant(&body, None)?)
}

fn grant(body: &Value, old_refresh_token: Option<&str>) -> Result<Grant, Failure> {
    let (access_token, renew_at) = access(body)?;
    let refresh_token = string(body, "refresh_token").or(old_refresh_token).ok_or_else(|| {
        Failure::blocked("the sign-in gave no refresh token, so it would not last; allow offline access in `scopes`")
    })?;
    scrub::register_passing(refresh_token);
    let scopes = string(body, "scope").unwrap_or_default().split_whitespace().map(str::to_owned).collect();
    Ok(Grant { access_token, renew_at, refresh_token: refresh_token.into(), scopes, refused: None })
}

fn access(body: &Value) -> Result<(String, DateTime<Utc>), Failure> {
    let token = string(body, "access_token")
        .filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))
        .ok_or_else(|| Failure::transient("the sign-in service's answer holds no access token"))?;
    scrub::register_passing(token);
    let life = TimeDelta::seconds(seconds(body, "expires_in").unwrap_or(3600).into());
    Ok((token.into(), Utc::now() + life - (life / 2).min(TimeDelta::minutes(5))))
}

pub fn string<'a>(body: &'a Value, name: &str) -> Option<&'a str> {
    body.get(name)?.as_str().filter(|text| !text.is_empty())
}

/// Microsoft has been known to put numbers in quotes. A day is the most that is believed.
pub fn seconds(body: &Value, name: &str) -> Option<u32> {
    let value = body.get(name)?;
    value.as_u64().or_else(|| value.as_str()?.parse().ok())?.min(86_400).try_into().ok()
}
