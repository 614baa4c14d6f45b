//! What Unipile's refusals mean, and what the operator can do about each.

use serde_json::Value;

use super::api::{Api, Route};
use super::json::Lenient;
use crate::config::unipile::Version;
use crate::connector::net::http::Response;
use crate::connector::net::refusal::Refusal;
use crate::domain::failure::Failure;

/// The error types that may enter a receipt or a message. The rest of an error's body can hold logins, and never does.
const V1_CODES: &str = "invalid_parameters missing_parameters invalid_request malformed_request limit_too_high \
    invalid_label unescaped_characters content_too_large missing_credentials invalid_credentials disconnected_account \
    disconnected_feature expired_credentials insufficient_privileges insufficient_permissions account_restricted \
    account_mismatch feature_not_subscribed subscription_required action_required resource_access_restricted \
    resource_not_found invalid_resource_identifier already_used parent_mail_not_found invalid_reply_subject \
    invalid_recipient recipient_rejected sender_rejected send_as_denied invalid_headers invalid_folder limit_exceeded \
    provider_unreachable too_many_requests unexpected_error provider_error service_unavailable network_down no_channel \
    no_handler no_client_session request_timeout";
const V2_CODES: &str = "api/invalid_parameters api/invalid_auth_format api/missing_authorization \
    api/expired_authorization api/inactive_subscription api/insufficient_permissions api/resource_not_found \
    api/not_implemented api/too_many_requests api/internal_error api/proxy_error api/proxy_timeout \
    provider/invalid_parameters provider/invalid_authorization provider/insufficient_permissions \
    provider/resource_not_found provider/method_not_allowed provider/conflict provider/invalid_file \
    provider/unprocessable_entity provider/too_many_requests provider/server_error provider/timeout";
/// API v2 does not know the account or the route, which says nothing about a mail.
const UNKNOWN_ROUTE: &str = "api/resource_not_found";

const RECONNECT: &str = "the token is good, but the mailbox is disconnected from Unipile; \
    reconnect it in Unipile's dashboard, and Postroom will catch up";
pub const USE_V1: &str = "set `dsn`, or UNIPILE_DSN, to the DSN on its dashboard";
pub const USE_V2: &str = "remove `dsn`, or unset UNIPILE_DSN";

/// For a call that names nothing but an account. API v2 may refuse an id of v1's for its form.
pub fn is_unknown_account(refusal: &Refusal) -> bool {
    (refusal.status == Some(404) && refusal.code.is_some()) || refusal.code == Some("api/invalid_parameters")
}

/// It names the route and the field, and holds nothing of the answer.
pub fn lacks(Route(template, _): Route<'_>, field: &str) -> Refusal {
    let failure = Failure::transient(format!("Unipile's answer to {template} has no usable `{field}`"));
    Refusal::new(failure, 200)
}

impl Api {
    pub fn refusal(&self, response: &mut Response, route: Route<'_>) -> Refusal {
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let known = |codes: &'static str, kind| codes.split_whitespace().find(|&code| Some(code) == kind);
        let v1_code = known(V1_CODES, body.text("type").and_then(|kind| kind.strip_prefix("errors/")));
        let v2_code = known(V2_CODES, body.text("type"));
        let (code, others_code) = if self.version == Version::V1 { (v1_code, v2_code) } else { (v2_code, v1_code) };
        if let Some(code) = code {
            response.call.receipt.code = Some(code.into());
        }
        let status = response.status.as_u16();
        let said = code.or((status == 413).then_some("too large")).map(|code| format!(" ({code})")).unwrap_or_default();
        let answer = format!("Unipile answered {status}{said} to {}", route.0);
        let (setting, wait) = (self.address_setting(), response.retry_after());
        let blocked = |advice: &str| Failure::blocked(format!("{answer}; {advice}"));

        let failure = match (status, code.unwrap_or_default()) {
            (400..=499, _) if others_code.is_some() => blocked(&match self.version {
                Version::V1 => format!("the DSN is the address of API v2, so {USE_V2}"),
                Version::V2 => "`api_url` is an address of API v1, so give it as `dsn`, or UNIPILE_DSN".into(),
            }),
            (_, "disconnected_account" | "expired_credentials" | "provider/invalid_authorization") => {
                self.disconnected(&answer)
            }
            (_, "api/expired_authorization") => blocked("the key has expired; make a new one in Unipile's dashboard"),
            (_, "api/invalid_auth_format") => {
                blocked(&format!("the token does not have the form of a v2 key. If it is for API v1, {USE_V1}"))
            }
            (_, "api/inactive_subscription") => blocked("renew the subscription in Unipile's dashboard"),
            (_, "api/insufficient_permissions") => {
                blocked("the key may not do this; use one whose Scope holds this account")
            }
            (_, "provider/insufficient_permissions") => {
                blocked("the account lacks a scope; turn it on in Unipile's dashboard, then reconnect the account")
            }
            (403, _) | (401, "disconnected_feature" | "insufficient_privileges") => {
                blocked("check the subscription and the account's scopes in Unipile's dashboard, then reconnect it")
            }
            (401, code) if route.0.starts_with("GET /accounts") || code == "api/missing_authorization" => {
                blocked(&match self.version {
                    Version::V1 => format!(
                        "Unipile refused the access token. Check that the token and the DSN come from the same \
                         dashboard. If it is a v2 key, {USE_V2}"
                    ),
                    Version::V2 => {
                        format!("Unipile refused the access token. Copy it again or, if it is for API v1, {USE_V1}")
                    }
                })
            }
            (401, _) => blocked("check the token, or else reconnect the mailbox"),
            (300..=399, _) => Failure::transient(format!("{answer}, and no redirect is followed; check {setting}")),
            (404, "") => Failure::transient(format!("{answer}; check {setting}")),
            (_, UNKNOWN_ROUTE) => Failure::transient(format!("{answer}; check `account_id` and {setting}")),
            (_, "api/not_implemented" | "provider/method_not_allowed") => {
                Failure::permanent(format!("{answer}; Unipile cannot do this for this kind of account"))
            }
            (_, "api/too_many_requests") => Failure::transient(format!(
                "{answer}; if this goes on, raise the limit in Unipile's dashboard, or set a longer `poll`"
            ))
            .retry_after(wait),
            (408 | 500.., _) if route.writes() => Failure::unknown(&answer).retry_after(wait),
            (404 | 408 | 425 | 429 | 500.., _) | (_, "limit_exceeded" | "provider_unreachable") => {
                Failure::transient(&answer).retry_after(wait)
            }
            _ => Failure::permanent(&answer),
        };
        let not_found = status == 404 && code.is_some_and(|code| code != UNKNOWN_ROUTE);
        Refusal { failure, status: Some(status), code, not_found }
    }

    /// No password is being tried, so asking again at each poll can lock nobody out.
    pub fn disconnected(&self, observed: &str) -> Failure {
        Failure::blocked(format!("{observed}: {RECONNECT}")).retry_after(Some(self.poll))
    }

    /// What to check when something other than Unipile answers.
    pub fn address_setting(&self) -> &'static str {
        if self.version == Version::V1 { "the DSN" } else { "`api_url`" }
    }
}
