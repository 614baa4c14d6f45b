//! The console: pages made on the server, and plain forms. It has no script, so its policy allows none.

mod agent;
mod bundles;
mod chart;
pub mod login;
mod message;
mod messages;
mod page;
mod timers;
mod today;
mod waiting;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;

use super::App;

pub const STYLE: &str = "/console/style.css";
const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

type Routes = Router<Arc<App>>;

pub fn routes() -> Routes {
    let style = async || ([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"));
    let pages = [
        login::routes(),
        today::routes(),
        messages::routes(),
        message::routes(),
        waiting::routes(),
        bundles::routes(),
        agent::routes(),
        timers::routes(),
    ];
    let routes = pages.into_iter().fold(Routes::new().route(STYLE, get(style)), Routes::merge);
    routes.route_layer(middleware::from_fn(async |request: Request, next: Next| protect(next.run(request).await)))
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
