//! `GET /health`. It is open, so it gives counts and no names.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use chrono::Utc;
use serde::Serialize;

use crate::config::Config;
use crate::store::Store;

#[derive(Serialize)]
struct Health {
    status: Condition,
    sources: usize,
    healthy_sources: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Condition {
    Ok,
    /// A source has stopped. The answer is still 200, since hooks are still taken.
    Degraded,
    /// The store does not answer.
    Down,
}

pub fn router(config: &Config, store: &Store) -> Router {
    let names: Vec<String> = config.source_names().into_iter().map(str::to_owned).collect();
    Router::new().route("/health", get(health)).with_state(Arc::new((store.clone(), names)))
}

async fn health(State(state): State<Arc<(Store, Vec<String>)>>) -> (StatusCode, Json<Health>) {
    let (store, names) = &*state;
    let sources = store.source_health(&names.iter().map(String::as_str).collect::<Vec<_>>(), Utc::now()).await;
    let healthy_sources = sources.iter().flatten().filter(|source| source.healthy).count();
    let (code, status) = match sources {
        Ok(_) if healthy_sources == names.len() => (StatusCode::OK, Condition::Ok),
        Ok(_) => (StatusCode::OK, Condition::Degraded),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, Condition::Down),
    };
    (code, Json(Health { status, sources: names.len(), healthy_sources }))
}
