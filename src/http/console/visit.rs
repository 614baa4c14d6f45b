//! What carries over from a form to the next page: the line that says what was done, and the place on the page.
//!
//! A form's `action` may end in a fragment, which the browser keeps through the redirect.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_TYPE, LOCATION, REFERER, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;
use url::{Position, Url};

use super::login;
use crate::domain::text::one_line;
use crate::http::App;

const COOKIE: &str = "postroom_notice";
const LASTS_SECONDS: u32 = 30;
/// In any script this fits into a cookie.
const MAX_CHARS: usize = 500;

tokio::task_local! {
    static VISIT: Visit;
}

struct Visit {
    notice: Option<Notice>,
    may_write: bool,
}

#[derive(Clone)]
pub struct Notice {
    /// A class of the style sheet.
    pub tone: String,
    pub text: String,
}

/// What the form before this page did.
pub fn notice() -> Option<Notice> {
    VISIT.try_with(|visit| visit.notice.clone()).ok().flatten()
}

/// Whether the page is for somebody who can press its buttons.
pub fn may_write() -> bool {
    VISIT.try_with(|visit| visit.may_write).unwrap_or(false)
}

/// The answer to a form: a redirect, to a page that shows the notice.
#[derive(Clone)]
pub struct Outcome {
    notice: Notice,
    path: String,
    /// The page that held the form comes before `path`.
    goes_back: bool,
}

impl Outcome {
    pub fn new(tone: &str, text: impl AsRef<str>) -> Self {
        let notice = Notice { tone: tone.into(), text: one_line(text.as_ref(), MAX_CHARS) };
        Self { notice, path: "/".into(), goes_back: true }
    }

    /// Where to go if the browser does not say where it was.
    pub fn or_to(self, path: impl Into<String>) -> Self {
        Self { path: path.into(), ..self }
    }

    pub fn to(self, path: impl Into<String>) -> Self {
        Self { goes_back: false, ..self.or_to(path) }
    }
}

impl IntoResponse for Outcome {
    fn into_response(self) -> Response {
        (StatusCode::SEE_OTHER, axum::Extension(self)).into_response()
    }
}

/// `path` if it is one of the console's pages, so that no link can lead elsewhere by way of the console.
pub fn own_page(path: &str) -> Option<&str> {
    let is_own = path == "/" || path.starts_with("/console/");
    (is_own && path.bytes().all(|byte| byte.is_ascii_graphic())).then_some(path)
}

/// The page from which the request was made.
pub fn referrer(headers: &HeaderMap) -> Option<String> {
    let mut url = Url::parse(headers.get(REFERER)?.to_str().ok()?).ok()?;
    // These shaped the page for the form that has now been sent.
    let kept: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| name != "saved" && name != "seen").collect();
    url.set_query(serde_urlencoded::to_string(kept).ok().filter(|query| !query.is_empty()).as_deref());
    own_page(&url[Position::BeforePath..Position::AfterQuery]).map(str::to_owned)
}

/// Any program on this host can set a cookie, so the words are signed.
fn sealed(app: &App, words: &str) -> String {
    format!("{words}.{}", app.store.keys().hash("notice", words).as_str())
}

fn unsealed(app: &App, value: &str) -> Option<Notice> {
    let (words, _) = value.rsplit_once('.')?;
    let (tone, text) =
        words.split_once('.').filter(|_| sealed(app, words).as_bytes().ct_eq(value.as_bytes()).into())?;
    Some(Notice { tone: tone.into(), text: String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()? })
}

pub async fn carry(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (headers, is_page) = (request.headers(), request.method() == Method::GET);
    let notice = login::cookies(headers, COOKIE).find_map(|value| unsealed(&app, value)).filter(|_| is_page);
    let (had_notice, back) = (notice.is_some(), referrer(headers));
    let mut response = VISIT.scope(Visit { notice, may_write: app.principal.may_write }, next.run(request)).await;

    let is_html = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let (value, seconds) = match response.extensions_mut().remove::<Outcome>() {
        Some(Outcome { notice: Notice { tone, text }, path, goes_back }) => {
            let to = HeaderValue::try_from(back.filter(|_| goes_back).unwrap_or(path));
            response.headers_mut().insert(LOCATION, to.unwrap_or(HeaderValue::from_static("/")));
            (sealed(&app, &format!("{tone}.{}", BASE64_URL_SAFE_NO_PAD.encode(text))), LASTS_SECONDS)
        }
        None if had_notice && is_html => (String::new(), 0),
        None => return response,
    };
    let cookie = format!("{COOKIE}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict");
    response.headers_mut().extend(HeaderValue::try_from(cookie).ok().map(|cookie| (SET_COOKIE, cookie)));
    response
}
