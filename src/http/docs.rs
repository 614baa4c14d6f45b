//! `/openapi.json` and `/docs`.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use utoipa_swagger_ui::{Config, SwaggerUi};

const PATH: &str = "/openapi.json";
/// A test keeps it equal to the routes. Made anew from them, it would take over a megabyte of memory.
const DOCUMENT: &str = include_str!("../../protocol/openapi.json");

pub fn routes() -> Router {
    // By default the page would tell an outside validator this server's address.
    let config = Config::new([PATH]).validator_url("none").use_base_layout();
    Router::from(SwaggerUi::new("/docs").config(config))
        .route(PATH, get(async || ([(CONTENT_TYPE, "application/json")], DOCUMENT)))
}
