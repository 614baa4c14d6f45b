//! Signing in with a browser: a code with PKCE, returned to loopback (RFC 7636, RFC 8252).

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::RawQuery;
use axum::http::StatusCode;
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Grant;
use super::endpoint::{self, Refusal};
use crate::config::oauth::{Issuer, Login};
use crate::domain::failure::Failure;

const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// A code, or the provider's refusal.
type Answer = Result<String, Refusal>;

pub struct SignIn {
    /// The page to open.
    pub page: Url,
    pub inlet: Inlet,
    redirect: String,
    verifier: String,
    answers: mpsc::Receiver<Answer>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

/// Takes the address at which the browser ended, whether it arrives or is pasted.
#[derive(Clone)]
pub struct Inlet {
    state: String,
    answers: mpsc::Sender<Answer>,
}

impl Inlet {
    /// Whether `address`, or its query alone, answers this sign-in.
    pub fn offer(&self, address: &str) -> bool {
        let query = address.trim().trim_matches(['"', '\'']).split('#').next().unwrap_or_default();
        let query = query.split_once('?').map_or(query, |(_, query)| query);
        let fields: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let field = |name: &str| fields.get(name).map(AsRef::<str>::as_ref);
        let ours = field("state").is_some_and(|state| state.as_bytes().ct_eq(self.state.as_bytes()).into());
        let answer = match (field("code"), field("error")) {
            (_, Some(code)) if ours => Err(Refusal::said(code, field("error_description"))),
            (Some(code), None) if ours => Ok(code.to_owned()),
            _ => return false,
        };
        // The first answer counts.
        let _ = self.answers.try_send(answer);
        true
    }
}

impl SignIn {
    /// Port 0 is any that is free.
    pub async fn begin(login: &Login, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}; choose another --port"))?;
        let (host, extra): (_, &[_]) = match login.client.provider {
            // Without both, Google gives no refresh token to an account that has consented before.
            Issuer::Google => ("127.0.0.1", &[("access_type", "offline"), ("prompt", "consent")]),
            // Microsoft ignores the port of a registered address only for this name.
            Issuer::Microsoft => ("localhost", &[]),
        };
        let redirect = format!("http://{host}:{}", listener.local_addr()?.port());
        let client = BasicClient::new(ClientId::new(login.client.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(login.endpoints.authorize.clone()))
            .set_redirect_uri(RedirectUrl::new(redirect.clone())?);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let request = client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(login.scopes.iter().cloned().map(Scope::new))
            .add_extra_param("login_hint", &login.signs_in)
            .set_pkce_challenge(challenge);
        let (page, state) =
            extra.iter().fold(request, |request, &(name, value)| request.add_extra_param(name, value)).url();
        let (state, verifier) = (state.into_secret(), verifier.into_secret());

        let (sender, answers) = mpsc::channel(1);
        let inlet = Inlet { state, answers: sender };
        let taking = inlet.clone();
        let router = axum::Router::new().fallback(async move |RawQuery(query): RawQuery| {
            if taking.offer(&query.unwrap_or_default()) {
                (StatusCode::OK, "Postroom has the answer. Close this tab, and go back to the terminal.\n")
            } else {
                (StatusCode::BAD_REQUEST, "This is not the sign-in that Postroom is waiting for.\n")
            }
        });
        let server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));
        Ok(Self { page, inlet, redirect, verifier, answers, _server: server })
    }

    pub async fn finish(mut self, login: &Login) -> Result<Grant, Failure> {
        let answer = tokio::time::timeout(PATIENCE, self.answers.recv()).await.ok().flatten();
        let late = || Failure::blocked(format!("nobody signed in within 15 minutes; run {} again", super::fix(login)));
        let code = answer.ok_or_else(late)?.map_err(|refusal| refusal.failure(login))?;
        let form = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", &self.redirect),
            ("code_verifier", &self.verifier),
        ];
        endpoint::redeem(login, &form).await.map_err(|refusal| refusal.failure(login))
    }
}
