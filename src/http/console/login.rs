//! Logging in with the operator's or a person's token, and telling our own forms from forged ones.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use chrono::Utc;
use maud::html;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;

use super::page::{self, Result};
use super::{Routes, protect, visit, wants_page};
use crate::http::App;
use crate::http::access::Caller;
use crate::http::error::Error;
use crate::http::extract::Form;

pub const PATH: &str = "/console/login";
pub const LOG_OUT: &str = "/console/logout";
const NAME: &str = "postroom";
const LASTS_SECONDS: i64 = 12 * 3600;
const PENALTY: Duration = Duration::from_secs(1);
const WAIT_FOR_TURN: Duration = Duration::from_secs(5);

/// Attempts take turns, so that guessing in parallel is no faster.
static TURN: Mutex<()> = Mutex::const_new(());

pub fn routes() -> Routes {
    Routes::new().route(PATH, post(log_in).get(async || Redirect::to("/"))).route(LOG_OUT, post(log_out))
}

/// What a caller gets who is not logged in. The login leads on to the page that they asked for, or sent a form from.
pub fn challenge(request: &Request) -> Response {
    let asked = request.uri().path_and_query().filter(|_| request.method().is_safe()).map(ToString::to_string);
    match wants_page(request.headers()) {
        true => protect(form(false, &asked.or_else(|| visit::referrer(request.headers())).unwrap_or_default())),
        false => Error::Unauthenticated.into_response(),
    }
}

fn form(refused: bool, next: &str) -> Response {
    let content = html! {
        main.login {
            h1 { "Postroom" }
            form.card method="post" action=(PATH) {
                @if refused { p.banner.bad role="alert" { "That is neither the operator's token nor a person's." } }
                input type="hidden" name="next" value=(next);
                label { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
                button.primary { "Log in" }
                p.note { "A person's is their " code { "token" } " in the configuration. The operator's is " code { "token" } " under " code { "[http]" } ", or else in the file " code { "token" } " in the data folder." }
            }
        }
    };
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], page::document("Log in", content)).into_response()
}

#[derive(Deserialize)]
struct Login {
    token: String,
    #[serde(default)]
    next: String,
}

async fn log_in(State(app): State<Arc<App>>, headers: HeaderMap, Form(login): Form<Login>) -> Result<Response> {
    if is_our_own(&headers) == Some(false) {
        return Err(Error::Forged.into());
    }
    let turn = tokio::time::timeout(WAIT_FOR_TURN, TURN.lock()).await.map_err(|_| Error::Busy)?;
    let holder = app.tokens.holder(&login.token).filter(|caller| !matches!(caller, Caller::Scoped(_)));
    let Some((digest, _)) = app.tokens.all().find(|(_, caller)| Some(*caller) == holder) else {
        tracing::warn!("refused a login to the console");
        // In a task, so that hanging up does not cut the penalty short.
        let _ = tokio::spawn(async move { (tokio::time::sleep(PENALTY).await, drop(turn)) }).await;
        return Ok(form(true, &login.next));
    };
    let value = signed(&app, digest, Utc::now().timestamp() + LASTS_SECONDS);
    Ok(with_cookie(&headers, &value, LASTS_SECONDS, visit::own_page(&login.next).unwrap_or("/")))
}

async fn log_out(headers: HeaderMap) -> Response {
    with_cookie(&headers, "", 0, "/")
}

fn with_cookie(headers: &HeaderMap, value: &str, seconds: i64, to: &str) -> Response {
    let over_tls = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if over_tls { "; Secure" } else { "" };
    let cookie = format!("{NAME}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
    ([(SET_COOKIE, cookie)], Redirect::to(to)).into_response()
}

/// It needs no table, so it holds on every node. A new token ends the logins that were made with the old one.
fn signed(app: &App, digest: &[u8], until: i64) -> String {
    let mac = app.store.keys().hash("login", [digest, &until.to_be_bytes()].concat());
    format!("{until}.{}", mac.as_str())
}

/// The values of the cookies with this name.
pub fn cookies<'h>(headers: &'h HeaderMap, name: &'h str) -> impl Iterator<Item = &'h str> {
    let cookies = headers.get_all(COOKIE).iter().flat_map(|header| header.to_str()).flat_map(|text| text.split(';'));
    cookies.filter_map(move |cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

pub fn logged_in(app: &App, headers: &HeaderMap) -> Option<Caller> {
    cookies(headers, NAME).find_map(|value| {
        let until = value.split('.').next().and_then(|until| until.parse().ok()).unwrap_or(0);
        let fits = |digest: &[u8]| bool::from(signed(app, digest, until).as_bytes().ct_eq(value.as_bytes()));
        app.tokens.all().find(|(digest, _)| until > Utc::now().timestamp() && fits(digest)).map(|(_, caller)| *caller)
    })
}

/// Whether a browser says that the request comes from one of our pages. No page can set these headers.
pub fn is_our_own(headers: &HeaderMap) -> Option<bool> {
    if let Some(site) = headers.get("sec-fetch-site") {
        return Some(site == "same-origin");
    }
    let origin = headers.get(ORIGIN)?.to_str().ok().and_then(|origin| origin.split_once("://"));
    Some(origin.zip(headers.get(HOST)).is_some_and(|((_, origin), host)| host == origin))
}
