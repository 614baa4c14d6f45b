//! The console: pages made on the server, and plain forms. It has no script, so its policy allows none.

mod actions;
mod agenda;
mod agent;
mod bundles;
mod case;
mod cases;
mod chart;
pub mod login;
mod message;
mod messages;
mod page;
mod pulls;
mod reply;
mod report;
mod timers;
mod today;
mod unanswered;
mod visit;
mod waiting;

use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;

use super::App;
use super::error::Explained;

pub const STYLE: &str = "/console/style.css";
const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

type Routes = Router<Arc<App>>;

pub fn routes(app: Arc<App>) -> Routes {
    let style = async || ([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"));
    let pages = [
        login::routes(),
        today::routes(),
        messages::routes(),
        message::routes(),
        reply::routes(),
        actions::routes(),
        cases::routes(),
        case::routes(),
        unanswered::routes(),
        report::routes(),
        waiting::routes(),
        pulls::routes(),
        bundles::routes(),
        agent::routes(),
        timers::routes(),
    ];
    let routes = pages.into_iter().fold(Routes::new().route(STYLE, get(style)), Routes::merge);
    routes
        .route_layer(middleware::from_fn_with_state(app, visit::carry))
        .route_layer(middleware::from_fn(async |request: Request, next: Next| protect(next.run(request).await)))
}

pub fn wants_page(headers: &HeaderMap) -> bool {
    headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).is_some_and(|accept| accept.contains("text/html"))
}

/// Shows a browser a page in place of an error's JSON, unless it has asked the API.
pub async fn errors_as_pages(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("/", MatchedPath::as_str);
    let as_page = wants_page(request.headers()) && visit::own_page(route).is_some();
    let response = next.run(request).await;
    match response.extensions().get::<Explained>().filter(|_| as_page) {
        Some(Explained(text)) => protect(page::refusal(response.status(), text)),
        None => response,
    }
}

fn protect(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer` a browser would hide the origin of our own forms too.
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
