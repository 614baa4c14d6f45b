//! Who may call what. One layer decides, before any body is read, and a new route is the operator's alone.

use std::sync::Arc;

use anyhow::bail;
use axum::extract::{MatchedPath, Request, State};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::App;
use super::console::{self, login};
use super::error::{Error, Result};
use crate::config::http::{TOKEN_FILE, TokenScope};
use crate::config::{Config, ConfigError};
use crate::domain::case::Actor;
use crate::domain::id;
use crate::domain::rights::Principal;
use crate::evidence::keys::create_once;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Caller {
    Operator,
    /// By their position among everybody in the configuration.
    Person(usize),
    Scoped(TokenScope),
}

impl Caller {
    pub fn principal(self, config: &Config) -> Principal {
        let person = if let Self::Person(position) = self { config.everybody().nth(position) } else { None };
        match (self, person) {
            (Self::Operator, _) => Principal::OPERATOR,
            (_, Some(person)) => Principal::person(person),
            _ => Principal::guest(Actor::Agent(None)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    /// For the operator, and for tokens of this scope.
    Scope(TokenScope),
    Operator,
    /// For the operator and the people of the team.
    Team,
    /// For those, and for tokens of this scope.
    TeamAndScope(TokenScope),
}

/// The resources whose every query keeps to the caller's view.
const OF_THE_TEAM: &[&str] = &[
    "/api/messages",
    "/api/actions",
    "/api/cases",
    "/api/unanswered",
    "/api/approvals",
    "/api/corrections",
    "/api/holds",
    "/api/status",
    "/api/bundles",
    "/console/messages",
    "/console/undo",
    "/console/retry",
    "/console/waiting",
    "/console/approvals",
    "/console/cases",
    "/console/unanswered",
    "/console/report",
    "/console/bundles",
    "/console/pulls",
];

impl Access {
    /// `route` is a template, never a path as it was sent.
    pub fn to(route: &str) -> Self {
        match route {
            "/health" | "/openapi.json" | "/docs" | "/docs/" | "/docs/{*rest}" | "/hooks/{source}" => Self::Open,
            "/api/messages/{id}" => Self::TeamAndScope(TokenScope::Events),
            "/event" | "/process/register" | "/process/unregister" => Self::Scope(TokenScope::Events),
            "/metrics" => Self::Scope(TokenScope::Metrics),
            login::PATH | console::STYLE => Self::Open,
            "/mcp" => Self::TeamAndScope(TokenScope::Mcp),
            "/" | login::LOG_OUT => Self::Team,
            _ if OF_THE_TEAM.iter().any(|resource| route.starts_with(resource)) => Self::Team,
            _ => Self::Operator,
        }
    }

    pub fn admits(self, caller: Caller) -> bool {
        match (self, caller) {
            (Self::Open, _) | (_, Caller::Operator) | (Self::Team | Self::TeamAndScope(_), Caller::Person(_)) => true,
            (Self::Scope(wanted) | Self::TeamAndScope(wanted), Caller::Scoped(scope)) => scope.of_routes() == wanted,
            _ => false,
        }
    }
}

/// Kept as digests, so that comparing takes the same time whatever a token's length.
pub struct Tokens(Vec<([u8; 32], Caller)>);

impl Tokens {
    pub async fn load(config: &Config) -> anyhow::Result<Self> {
        if config.http.given_token().is_none() {
            create_once(&config.data_dir, TOKEN_FILE, &format!("{}{}\n", id::random(), id::random()))?;
        }
        let mut secrets =
            Vec::from_iter(config.http.operator_token(&config.data_dir).map(|token| (token, Caller::Operator)));
        secrets.extend(config.http.tokens.iter().map(|entry| (entry.token.clone(), Caller::Scoped(entry.scope))));
        for (position, person) in config.everybody().enumerate() {
            secrets.extend(config.tokens.get(&person.id).map(|token| (token.clone(), Caller::Person(position))));
        }
        let mut tokens = Vec::new();
        for (secret, caller) in secrets {
            let digest: [u8; 32] = Sha256::digest(secret.reveal().await?.expose_secret()).into();
            if tokens.iter().any(|(known, _)| *known == digest) {
                bail!(ConfigError(
                    "two tokens, under [http] or of people, are the same; give each its own value".into()
                ));
            }
            tokens.push((digest, caller));
        }
        Ok(Self(tokens))
    }

    fn bearer(&self, headers: &HeaderMap) -> Option<Caller> {
        let (scheme, token) = str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
        // RFC 9110, 11.1: the scheme is case-insensitive.
        scheme.eq_ignore_ascii_case("bearer").then(|| self.holder(token))?
    }

    pub fn holder(&self, token: &str) -> Option<Caller> {
        let digest: [u8; 32] = Sha256::digest(token.trim()).into();
        self.0.iter().find(|(known, _)| known.ct_eq(&digest).into()).map(|(_, caller)| *caller)
    }

    /// Each token's digest, and whose it is.
    pub fn all(&self) -> impl Iterator<Item = &([u8; 32], Caller)> {
        self.0.iter()
    }
}

/// Who a request is from, by its token or else by its login.
pub(super) fn identify(app: &App, headers: &HeaderMap) -> Option<Caller> {
    app.tokens.bearer(headers).or_else(|| login::logged_in(app, headers))
}

pub(super) async fn guard(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Result<Response> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let access = Access::to(route);
    if route.is_empty() && console::wants_page(request.headers()) {
        return Err(Error::NotFound("page"));
    }
    if access != Access::Open {
        let headers = request.headers();
        let caller = match (app.tokens.bearer(headers), login::logged_in(&app, headers)) {
            (Some(caller), _) => caller,
            _ if route != "/" && !route.starts_with("/console/") => return Err(Error::Unauthenticated),
            (None, None) => return Ok(login::challenge(&request)),
            // A browser adds the cookie by itself, whoever's page made the request.
            (None, Some(caller)) if request.method().is_safe() || login::is_our_own(headers) == Some(true) => caller,
            (None, Some(_)) => return Err(Error::Forged),
        };
        if !access.admits(caller) {
            return Err(Error::OutOfScope);
        }
        if !app.principal.may_write && !request.method().is_safe() && route != login::LOG_OUT {
            return Err(Error::ReadOnly);
        }
        request.extensions_mut().insert(caller);
    }
    Ok(next.run(request).await)
}
