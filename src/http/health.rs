//! `GET /health`. It is open, so it gives counts and no names.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use chrono::Utc;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{App, Routes};

#[derive(Serialize, ToSchema)]
struct Health {
    status: Condition,
    sources: usize,
    healthy_sources: usize,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Condition {
    Ok,
    /// A source, a channel or a calendar is failing. The answer is still 200, since hooks are still taken.
    Degraded,
    /// The store does not answer, or its last write failed.
    Down,
}

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_health))
}

/// Check that the daemon is up
#[utoipa::path(get, path = "/health", tag = "status", responses(
    (status = 200, description = "It takes messages", body = Health),
    (status = 503, description = "The store does not answer, or its last write failed", body = Health),
))]
async fn get_health(State(app): State<Arc<App>>) -> (StatusCode, Json<Health>) {
    let (names, now) = (app.config.source_names(), Utc::now());
    let read = tokio::try_join!(app.store.source_health(&names, now), app.store.outages(now));
    let healthy_sources = read.iter().flat_map(|(sources, _)| sources).filter(|source| source.healthy).count();
    let (code, status) = if read.is_err() || app.store.refuses_writes() {
        (StatusCode::SERVICE_UNAVAILABLE, Condition::Down)
    } else if healthy_sources == names.len()
        && read.iter().flat_map(|(_, outages)| outages).all(|outage| outage.recovered)
    {
        (StatusCode::OK, Condition::Ok)
    } else {
        (StatusCode::OK, Condition::Degraded)
    };
    (code, Json(Health { status, sources: names.len(), healthy_sources }))
}
