//! `/api/unanswered`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use chrono::Utc;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::page::{After, Limit, Page};
use crate::domain::id::MessageId;
use crate::http::error::{Error, Result};
use crate::http::extract::{Named, Query};
use crate::http::{App, Routes};
use crate::store::Unanswered;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_unanswered)).routes(routes!(needs_no_answer))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only those whose answer is overdue.
    #[serde(default)]
    overdue: bool,
}

/// List the messages that wait for an answer
#[utoipa::path(get, path = "/api/unanswered", tag = "cases", params(Filter, After, Limit),
    responses((status = 200, description = "A page of messages", body = Page<Unanswered>)),
)]
async fn list_unanswered(
    State(app): State<Arc<App>>,
    Query(Filter { overdue }): Query<Filter>,
    Query(After { after }): Query<After>,
    Query(limit): Query<Limit>,
) -> Result<Json<Page<Unanswered>>> {
    let messages = app.store.unanswered(overdue.then(Utc::now), after, limit.to_read()).await?;
    Ok(Json(Page::new(messages, &limit, |message| message.seq)))
}

#[derive(Serialize, ToSchema)]
struct StoppedClock {
    /// False when the message was not waiting.
    changed: bool,
}

/// Say that a message needs no answer
#[utoipa::path(post, path = "/api/unanswered/{id}/dismiss", tag = "cases", params(("id" = MessageId, Path)),
    responses((status = 200, description = "Its clock is not running", body = StoppedClock)),
)]
async fn needs_no_answer(State(app): State<Arc<App>>, Named(id): Named<MessageId>) -> Result<Json<StoppedClock>> {
    app.store.message(&id).await?.ok_or(Error::NotFound("message"))?;
    Ok(Json(StoppedClock { changed: app.store.needs_no_answer(&id, &app.actor(), Utc::now()).await? }))
}
