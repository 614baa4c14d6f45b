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
use crate::evidence::keys::create_once;
use crate::id;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Operator,
    Scoped(TokenScope),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    /// For the operator, and for tokens of this scope.
    Scope(TokenScope),
    Operator,
    /// For the operator, who may also be logged in.
    Console,
}

impl Access {
    /// `route` is a template, never a path as it was sent.
    pub fn to(route: &str) -> Self {
        match route {
            "/health" | "/openapi.json" | "/docs" | "/docs/" | "/docs/{*rest}" | "/hooks/{source}" => Self::Open,
            "/event" | "/api/messages/{id}" | "/process/register" | "/process/unregister" => {
                Self::Scope(TokenScope::Events)
            }
            "/metrics" => Self::Scope(TokenScope::Metrics),
            login::PATH | console::STYLE => Self::Open,
            _ if route == "/" || route.starts_with("/console/") => Self::Console,
            "/mcp" => Self::Scope(TokenScope::Mcp),
            _ => Self::Operator,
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
        let mut tokens = Vec::new();
        for (secret, caller) in secrets {
            let digest: [u8; 32] = Sha256::digest(secret.reveal().await?.expose_secret()).into();
            if tokens.iter().any(|(known, _)| *known == digest) {
                bail!(ConfigError("two tokens under [http] are the same; give each its own value".into()));
            }
            tokens.push((digest, caller));
        }
        Ok(Self(tokens))
    }

    fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        let (scheme, token) = str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
        // RFC 9110, 11.1: the scheme is case-insensitive.
        scheme.eq_ignore_ascii_case("bearer").then(|| self.holder(token))?
    }

    pub fn holder(&self, token: &str) -> Option<Caller> {
        let digest: [u8; 32] = Sha256::digest(token.trim()).into();
        self.0.iter().find(|(known, _)| known.ct_eq(&digest).into()).map(|(_, caller)| *caller)
    }

    pub fn operator_digest(&self) -> &[u8] {
        self.0.iter().find(|(_, caller)| *caller == Caller::Operator).map_or(&[], |(digest, _)| digest)
    }
}

pub(super) async fn guard(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Result<Response> {
    let access = request.extensions().get::<MatchedPath>().map_or(Access::Operator, |route| Access::to(route.as_str()));
    if access != Access::Open {
        let headers = request.headers();
        let caller = match app.tokens.caller(headers) {
            Some(caller) => caller,
            None if access != Access::Console => return Err(Error::Unauthenticated),
            None if !login::is_logged_in(&app, headers) => return Ok(login::challenge(headers)),
            // A browser adds the cookie by itself, whoever's page made the request.
            None if request.method().is_safe() || login::is_our_own(headers) == Some(true) => Caller::Operator,
            None => return Err(Error::Forged),
        };
        if matches!(caller, Caller::Scoped(scope) if access != Access::Scope(scope.of_routes())) {
            return Err(Error::OutOfScope);
        }
        request.extensions_mut().insert(caller);
    }
    Ok(next.run(request).await)
}
