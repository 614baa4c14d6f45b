//! The Web API, which reports most failures with status 200.

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use crate::config::ConfigError;
use crate::config::secret::Secret;
use crate::config::slack::api_url;
use crate::config::value::Period;
use crate::connector::net;
use crate::connector::net::http::{self, Http, Response};
use crate::domain::failure::FailureKind::{Blocked, Permanent, Transient, Unknown};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::message::Conversation;
use crate::evidence::receipt::Receipts;

pub const SERVICE: &str = "slack";
const MAX_RESPONSE_BYTES: usize = 32 << 20;

/// Slack's error codes, what each means for the queue, and what the operator can do.
const ERRORS: &[(&[&str], FailureKind, &str)] = &[
    (&["ratelimited", "rate_limited", "service_unavailable", "request_timeout", "invalid_cursor"], Transient, ""),
    (&["internal_error", "fatal_error"], Unknown, ""),
    (
        &["not_authed", "invalid_auth", "token_revoked", "token_expired", "invalid_token", "no_service"],
        Blocked,
        "; copy the credential from the app's settings again",
    ),
    (
        &["account_inactive", "user_removed_from_team", "team_disabled", "action_prohibited"],
        Blocked,
        "; check that the app is still installed and allowed",
    ),
    (&["not_allowed_token_type"], Blocked, "; a bot token begins with xoxb-, and an app token with xapp-"),
    (&["missing_scope"], Blocked, "; add the scope and install the app again"),
    (&["channel_not_found", "not_in_channel"], Permanent, "; check the channel's id, and invite the bot to it"),
    (&["is_archived", "channel_is_archived", "restricted_action"], Permanent, "; choose a channel that is open"),
    (&["thread_not_found", "no_text", "invalid_blocks", "invalid_payload", "msg_blocks_too_long"], Permanent, ""),
];

pub struct Api {
    pub base: Url,
    pub http: Http,
}

pub struct Refusal {
    /// Slack's code, where it is a known one.
    pub code: Option<&'static str>,
    pub failure: Failure,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { code: None, failure }
    }
}

impl From<Refusal> for Failure {
    fn from(error: Refusal) -> Self {
        error.failure
    }
}

impl Refusal {
    pub fn in_channel(self, channel: &str) -> Failure {
        Failure { text: format!("channel {channel}: {}", self.failure.text), ..self.failure }
    }

    /// For a call that changes nothing, and so leaves nothing in doubt.
    fn harmless(mut self) -> Self {
        if self.failure.kind == Unknown {
            self.failure.kind = Transient;
        }
        self
    }
}

/// Whom a bot token belongs to.
#[derive(Deserialize)]
pub struct Bot {
    #[serde(default)]
    pub team_id: String,
    pub user_id: Option<String>,
    team: Option<String>,
    #[serde(skip)]
    scopes: Option<String>,
}

impl Bot {
    /// True as well when Slack does not list the scopes.
    pub fn may_post(&self) -> bool {
        self.scopes.as_ref().is_none_or(|scopes| scopes.split(',').any(|scope| scope.trim() == "chat:write"))
    }

    pub fn describe(&self) -> String {
        format!(
            "the bot is in the workspace {}",
            crate::domain::text::one_line(self.team.as_ref().unwrap_or(&self.team_id), 80)
        )
    }
}

pub async fn credential(secret: &Secret, receipts: &Receipts) -> Result<SecretString, Failure> {
    net::credential(secret, SERVICE, receipts).await
}

pub fn json_body(request: RequestBuilder, body: &Value) -> RequestBuilder {
    request.header(CONTENT_TYPE, "application/json; charset=utf-8").body(body.to_string())
}

impl Api {
    pub fn new(url: Option<&str>, allow_plaintext: bool, timeout: Option<Period>) -> Result<Self, ConfigError> {
        let timeout = Period::or_seconds(timeout, 15);
        let http = Http { service: SERVICE, timeout, max_response_bytes: MAX_RESPONSE_BYTES };
        Ok(Self { base: api_url(url, allow_plaintext).map_err(ConfigError)?, http })
    }

    pub async fn identify(&self, token: &Secret, receipts: &Receipts) -> Result<Bot, Failure> {
        let response = self.call(Method::POST, "auth.test", token, |r| r, receipts).await.map_err(Refusal::harmless)?;
        Ok(Bot { scopes: response.header("x-oauth-scopes").map(str::to_owned), ..parse(&response)? })
    }

    /// A URL for one Socket Mode connection. It is a secret.
    pub async fn socket_url(&self, token: &Secret, receipts: &Receipts) -> Result<Url, Failure> {
        #[derive(Deserialize)]
        struct Opened {
            url: Url,
        }
        let response = self.call(Method::POST, "apps.connections.open", token, |r| r, receipts).await;
        Ok(parse::<Opened>(&response.map_err(Refusal::harmless)?)?.url)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        method: &'static str,
        token: &Secret,
        arguments: &[(&str, &str)],
        receipts: &Receipts,
    ) -> Result<T, Refusal> {
        let response = self.call(Method::GET, method, token, |request| request.query(arguments), receipts).await;
        Ok(parse(&response.map_err(Refusal::harmless)?)?)
    }

    pub async fn post(
        &self,
        token: &Secret,
        to: &Conversation,
        mut message: Value,
        receipts: &Receipts,
    ) -> Result<(), Failure> {
        if let Some(fields) = message.as_object_mut() {
            fields.insert("channel".into(), json!(to.chat));
            fields.extend(to.thread.iter().map(|thread| ("thread_ts".into(), json!(thread))));
        }
        let posted = self.call(Method::POST, "chat.postMessage", token, |r| json_body(r, &message), receipts).await;
        posted.map(drop).map_err(|error| error.in_channel(&to.chat))
    }

    async fn call(
        &self,
        verb: Method,
        method: &'static str,
        token: &Secret,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
        receipts: &Receipts,
    ) -> Result<Response, Refusal> {
        #[derive(Deserialize)]
        struct Status {
            ok: bool,
            error: Option<String>,
            needed: Option<String>,
        }
        let url = self.base.join(method).map_err(|_| Failure::permanent("`api_url` is not a base URL"))?;
        let request = http::request(verb, url)?.bearer_auth(credential(token, receipts).await?.expose_secret());
        let mut response = self.http.send(method, complete(request), receipts).await?;
        let failure = match (response.status.as_u16(), serde_json::from_slice::<Status>(&response.body)) {
            (200..=299, Ok(Status { ok: true, .. })) => return Ok(response),
            (429, _) => {
                response.call.receipt.code = Some("ratelimited".into());
                return Err(Refusal { code: Some("ratelimited"), failure: response.failure("Slack") });
            }
            (_, Ok(Status { error: Some(code), needed, .. })) => {
                return Err(refusal(&mut response, method, &code, needed.as_deref()));
            }
            (200..=299, _) => Failure::unknown(format!("the answer to {method} is not Slack's; check `api_url`")),
            // These may come from a proxy after Slack has acted.
            (500 | 502 | 504, _) => Failure { kind: Unknown, ..response.failure("Slack") },
            _ => response.failure("Slack"),
        };
        response.call.answered(false);
        Err(failure.into())
    }
}

pub fn is_known(code: &str) -> bool {
    ERRORS.iter().any(|(codes, ..)| codes.contains(&code))
}

/// What an error code means. A known one is noted in the receipt.
pub fn refusal(response: &mut Response, what: &str, code: &str, needed: Option<&str>) -> Refusal {
    let known = ERRORS
        .iter()
        .find_map(|(codes, kind, advice)| Some((Some(*codes.iter().find(|known| **known == code)?), *kind, *advice)));
    let otherwise = if response.status.is_server_error() { Unknown } else { Permanent };
    let (known, kind, advice) = known.unwrap_or((None, otherwise, ""));
    response.call.answered(false);
    response.call.receipt.code = known.map(Into::into);
    let needed = needed.map(|scope| format!(" ({scope})")).unwrap_or_default();
    let failure = Failure::new(kind, format!("Slack refused {what}: {code}{needed}{advice}"));
    Refusal { code: known, failure: failure.retry_after(response.retry_after()) }
}

/// serde's own error could quote the answer, and with it a secret URL.
fn parse<T: DeserializeOwned>(response: &Response) -> Result<T, Failure> {
    serde_json::from_slice(&response.body).map_err(|_| {
        Failure::transient(format!("Slack's answer to {} cannot be read; check `api_url`", response.call.receipt.route))
    })
}
