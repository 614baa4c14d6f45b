//! `/api/timers`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use chrono::Utc;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::page::{After, Limit, Page};
use crate::config::timer::Spec;
use crate::domain::timer::Invalid;
use crate::http::error::{Error, Result};
use crate::http::extract::{Named, Object, Query};
use crate::http::{App, Routes};
use crate::store::TimerView;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_timers, add_timer)).routes(routes!(cancel_timer))
}

/// Give exactly one of `at`, `after`, `every` and `cron`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({ "text": "Check the backups", "every": "1h", "count": 3 }))]
struct NewTimer {
    /// It must be unique, and becomes the source of the timer's events.
    name: Option<String>,
    text: String,
    /// Such as `2027-03-04 09:00`. A time with no offset is in the owner's zone.
    at: Option<String>,
    /// Such as `90s` or `2 hours`.
    after: Option<String>,
    /// Such as `1h`.
    every: Option<String>,
    /// Such as `0 9 * * mon`, in the owner's zone.
    cron: Option<String>,
    /// With `every`, the most times to fire.
    count: Option<u64>,
    /// The names of the channels that get the text.
    #[serde(default)]
    notify: Vec<String>,
    /// The named agent or the workflow to wake, or `none` to send the text itself.
    agent: Option<String>,
}

/// List the timers
#[utoipa::path(get, path = "/api/timers", tag = "timers", params(After, Limit),
    responses((status = 200, description = "A page of timers", body = Page<TimerView>)),
)]
async fn list_timers(
    State(app): State<Arc<App>>,
    Query(After { after }): Query<After>,
    Query(limit): Query<Limit>,
) -> Result<Json<Page<TimerView>>> {
    Ok(Json(Page::new(app.store.timers(after, limit.to_read()).await?, &limit, |timer| timer.seq)))
}

/// Add a timer
#[utoipa::path(post, path = "/api/timers", tag = "timers", request_body = NewTimer,
    responses((status = 201, description = "The timer", body = TimerView)),
)]
async fn add_timer(
    State(app): State<Arc<App>>,
    Object(NewTimer { name, text, at, after, every, cron, count, notify, agent }): Object<NewTimer>,
) -> Result<(StatusCode, Json<TimerView>)> {
    Ok((StatusCode::CREATED, Json(add(&app, Spec { name, text, at, after, every, cron, count, notify, agent }).await?)))
}

pub(in crate::http) async fn add(app: &App, spec: Spec) -> Result<TimerView> {
    let refuse = |invalid: Invalid| Error::field(invalid.field, invalid.problem);
    let now = Utc::now();
    let timer = spec.resolve(&app.config, now).map_err(refuse)?;
    app.store.add_timer(&timer, now).await.map_err(|error| error.downcast().map_or_else(Error::Unavailable, refuse))
}

/// Cancel a timer
#[utoipa::path(delete, path = "/api/timers/{id}", tag = "timers",
    params(("id" = String, Path, description = "An active timer's id or name")),
    responses((status = 200, description = "The timer, cancelled", body = TimerView)),
)]
async fn cancel_timer(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Json<TimerView>> {
    app.store.cancel_timer(&id, Utc::now()).await?.map(Json).ok_or(Error::NotFound("active timer"))
}
