//! `/api/holds`: the times that replies have promised.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use chrono::Utc;
use utoipa_axum::routes;

use super::page::{After, Limit, Page};
use crate::domain::id::MessageId;
use crate::http::error::{Error, Result};
use crate::http::extract::{Named, Query};
use crate::http::{App, Routes};
use crate::store::{HoldView, Searched};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_holds)).routes(routes!(release_hold))
}

/// List the times that an approved or sent reply has accepted
///
/// A draft that was sent by hand is found in Sent first.
#[utoipa::path(get, path = "/api/holds", tag = "messages", params(After, Limit),
    responses((status = 200, description = "A page of holds", body = Page<HoldView>)),
)]
async fn list_holds(
    State(app): State<Arc<App>>,
    Query(After { after }): Query<After>,
    Query(limit): Query<Limit>,
) -> Result<Json<Page<HoldView>>> {
    app.toolbox.postroom.dispatcher().find_sent_acceptances(Searched::All).await?;
    Ok(Json(Page::new(app.store.holds(after, limit.to_read(), Utc::now()).await?, &limit, |hold| hold.seq)))
}

/// Free the times that the reply to a request holds
///
/// The request's sender is not told.
#[utoipa::path(delete, path = "/api/holds/{id}", tag = "messages",
    params(("id" = MessageId, Path, description = "The hold's `message`")),
    responses((status = 200, description = "The hold that was released", body = HoldView)),
)]
async fn release_hold(State(app): State<Arc<App>>, Named(id): Named<MessageId>) -> Result<Json<HoldView>> {
    app.store.release_hold(&id, &app.actor(), Utc::now()).await?.map(Json).ok_or(Error::NotFound("hold"))
}
