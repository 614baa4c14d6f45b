//! `/process/`: an outside job says that it has begun, and raises `process_timeout` unless it says that it has ended.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::http::access::Caller;
use crate::http::error::Result;
use crate::http::extract::{Key, Object, Seconds};
use crate::http::{App, Routes};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(register_process)).routes(routes!(unregister_process))
}

#[derive(Deserialize, ToSchema)]
struct Registration {
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    process_id: Key,
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    process_name: Key,
    /// Kept with the `process_timeout` event.
    #[schema(value_type = Option<Object>)]
    metadata: Option<Map<String, Value>>,
    /// By default the configuration's `process_timeout`. It may also be called `timeout`.
    #[serde(alias = "timeout")]
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 31536000)]
    timeout_seconds: Option<Seconds>,
}

#[derive(Serialize, ToSchema)]
struct Registered {
    success: bool,
    process_id: String,
    deadline: DateTime<Utc>,
}

/// Say that a process has begun
///
/// Registering an id again renews its deadline. A token of the `events` scope may call this.
#[utoipa::path(post, path = "/process/register", tag = "events", request_body = Registration,
    responses((status = 200, description = "It is registered", body = Registered)),
)]
async fn register_process(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Object(Registration { process_id, process_name, metadata, timeout_seconds }): Object<Registration>,
) -> Result<Json<Registered>> {
    let now = Utc::now();
    let deadline = now + timeout_seconds.map_or(app.config.process_timeout, |seconds| Duration::from_secs(seconds.0));
    let (metadata, marked) = (metadata.unwrap_or_default(), caller != Caller::Operator);
    app.store.register_process(&process_id.0, &process_name.0, &metadata, marked, deadline, now).await?;
    Ok(Json(Registered { success: true, process_id: process_id.0, deadline }))
}

#[derive(Deserialize, ToSchema)]
struct Unregistration {
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    process_id: Key,
}

#[derive(Serialize, ToSchema)]
struct Unregistered {
    /// False when it was not registered, or has timed out already.
    success: bool,
    process_id: String,
}

/// Say that a process has ended
///
/// A token of the `events` scope may call this.
#[utoipa::path(post, path = "/process/unregister", tag = "events", request_body = Unregistration,
    responses((status = 200, description = "It is not registered now", body = Unregistered)),
)]
async fn unregister_process(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Object(Unregistration { process_id }): Object<Unregistration>,
) -> Result<Json<Unregistered>> {
    let success = app.store.unregister_process(&process_id.0, caller != Caller::Operator, Utc::now()).await?;
    Ok(Json(Unregistered { success, process_id: process_id.0 }))
}
