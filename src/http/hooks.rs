//! `POST /hooks/<source name>`: answered with 200 only once the delivery is stored.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_LENGTH, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::config::Config;
use crate::connector::{Connectors, Intake, Rejection, Source};
use crate::store::Store;

/// A signature can be checked only once the body is in, so all bodies in flight share this much memory.
const BUDGET_BYTES: usize = 64 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(30);

struct Hooks {
    by_name: HashMap<String, (Arc<dyn Source>, Intake)>,
    budget: Semaphore,
}

pub fn router(config: &Config, store: &Store, connectors: &Connectors) -> Router {
    let sources = connectors.sources.iter();
    let by_name =
        sources.map(|s| (s.name.clone(), (s.connector.clone(), Intake::new(store, &s.name, config)))).collect();
    Router::new()
        .route("/hooks/{source}", post(receive))
        .with_state(Arc::new(Hooks { by_name, budget: Semaphore::new(BUDGET_BYTES) }))
}

async fn receive(
    State(hooks): State<Arc<Hooks>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    let found = hooks.by_name.get(&name).and_then(|(source, intake)| Some((source.hook()?, intake)));
    let (hook, intake) = found.ok_or_else(|| StatusCode::NOT_FOUND.into_response())?;
    let reject = |rejection| match rejection {
        Rejection::Forged(reason) => {
            tracing::info!(source = name, "refused a delivery: {reason}");
            StatusCode::UNAUTHORIZED.into_response()
        }
        Rejection::Unavailable(failure) => {
            tracing::error!(source = name, "cannot take a delivery: {failure}");
            unavailable()
        }
    };
    hook.admit(&headers).await.map_err(reject)?;
    let reading = tokio::time::timeout(BODY_DEADLINE, read(&headers, body, hook.max_body_bytes(), &hooks.budget));
    let (body, _memory) = reading.await.map_err(|_| StatusCode::REQUEST_TIMEOUT.into_response())??;
    let answer = hook.receive(&headers, &body, intake).await.map_err(reject)?;
    Ok(answer.map_or_else(|| StatusCode::OK.into_response(), |answer| Json(answer).into_response()))
}

/// Memory is charged as bytes arrive, so merely announcing a large body takes none from others.
async fn read<'b>(
    headers: &HeaderMap,
    mut body: Body,
    limit: usize,
    budget: &'b Semaphore,
) -> Result<(Vec<u8>, SemaphorePermit<'b>), Response> {
    let too_large = || StatusCode::PAYLOAD_TOO_LARGE.into_response();
    let announced = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if announced.is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let (mut bytes, mut held) = (Vec::new(), budget.try_acquire_many(0).map_err(|_| unavailable())?);
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(|_| StatusCode::BAD_REQUEST.into_response())?.into_data() else { continue };
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        held.merge(budget.try_acquire_many(chunk.len() as u32).map_err(|_| unavailable())?);
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, held))
}

fn unavailable() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "5")]).into_response()
}
