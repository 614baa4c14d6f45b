//! Signing in with a browser: a code with PKCE, returned to loopback (RFC 7636, RFC 8252).

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::RawQuery;
use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Grant;
use super::endpoint::{self, Refusal};
use crate::config::oauth::{Issuer, Login};
use crate::failure::Failure;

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
        let [state, verifier] = [(); 2].map(|()| BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
        let mut page = login.endpoints.authorize.clone();
        page.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &login.client.client_id)
            .append_pair("redirect_uri", &redirect)
            .append_pair("scope", &login.scopes.join(" "))
            .append_pair("login_hint", &login.username)
            .append_pair("state", &state)
            .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)))
            .append_pair("code_challenge_method", "S256")
            .extend_pairs(extra);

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
