//! `POST /hooks/<source name>`: answered with 200 only once the delivery is stored.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;
use utoipa_axum::routes;

use super::error::{Error, Problem, Result};
use super::extract::Named;
use super::{App, Routes, body};
use crate::config::Config;
use crate::connector::{Connectors, Intake, Rejection, Source};
use crate::store::Store;

/// A signature can be checked only once the body is in, so all bodies in flight share this much memory.
const BUDGET_BYTES: usize = 64 << 20;

pub struct Hooks {
    by_name: HashMap<String, (Arc<dyn Source>, Intake)>,
    budget: Semaphore,
}

impl Hooks {
    pub fn new(config: &Config, store: &Store, connectors: &Connectors) -> Self {
        let sources = connectors.sources.iter();
        let by_name =
            sources.map(|s| (s.name.clone(), (s.connector.clone(), Intake::new(store, &s.name, config)))).collect();
        Self { by_name, budget: Semaphore::new(BUDGET_BYTES) }
    }
}

pub async fn ready(connectors: &Connectors) -> anyhow::Result<()> {
    for source in &connectors.sources {
        if let Some(hook) = source.connector.hook() {
            hook.ready().await.with_context(|| format!("the hook of source `{}` cannot start", source.name))?;
        }
    }
    Ok(())
}

pub fn routes() -> Routes {
    Routes::default().routes(routes!(receive_delivery))
}

/// Take a service's delivery
///
/// The body, its signature and its size limit are those of the source's service.
#[utoipa::path(post, path = "/hooks/{source}", tag = "hooks",
    params(("source" = String, Path, description = "The source's name")),
    request_body(content = Object, content_type = "application/json"),
    responses(
        (status = 200, description = "It is stored, known or ignored"),
        (status = 401, description = "It is not authentic", body = Problem),
    ),
)]
async fn receive_delivery(
    State(app): State<Arc<App>>,
    Named(name): Named<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let found = app.hooks.by_name.get(&name).and_then(|(source, intake)| Some((source.hook()?, intake)));
    let (hook, intake) = found.ok_or(Error::NotFound("hook"))?;
    let reject = |rejection| match rejection {
        Rejection::Forged(reason) => {
            tracing::info!(source = name, "refused a delivery: {reason}");
            Error::Unauthenticated
        }
        Rejection::Unavailable(failure) => {
            Error::Unavailable(anyhow::Error::new(failure).context(format!("source `{name}` cannot take a delivery")))
        }
    };
    hook.admit(&headers).await.map_err(reject)?;
    let (body, _memory) = body::read(body, hook.max_body_bytes(), &app.hooks.budget).await?;
    let answer = hook.receive(&headers, &body, intake).await.map_err(reject)?;
    Ok(answer.map_or_else(|| StatusCode::OK.into_response(), |answer| Json(answer).into_response()))
}
