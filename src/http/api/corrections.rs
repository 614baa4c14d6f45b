//! Correcting a mail's label, and `/api/corrections`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use chrono::Utc;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::page::{After, Limit, Page};
use super::wait::Wait;
use crate::domain::id::{ActionId, MessageId};
use crate::domain::verdict::Label;
use crate::http::error::{Error, Problem, Result};
use crate::http::extract::{Named, Object, Query};
use crate::http::{App, Routes};
use crate::store::{ActionView, CorrectionView};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(correct_message))
        .routes(routes!(list_corrections))
        .routes(routes!(withdraw_correction))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewCorrection {
    label: Label,
}

#[derive(Serialize, ToSchema)]
struct Corrected {
    #[serde(flatten)]
    correction: CorrectionView,
    /// What carries it out: an archive or a restore, escalations, or the withdrawal of a draft.
    actions: Vec<ActionView>,
}

/// Give a mail its right label
///
/// What followed from the old label is reversed, and what follows from the new one is done. The draft for a `meeting`
/// follows a moment later.
#[utoipa::path(post, path = "/api/messages/{id}/correct", tag = "messages",
    params(("id" = MessageId, Path), Wait), request_body = NewCorrection,
    responses(
        (status = 200, description = "The correction", body = Corrected),
        (status = 202, description = "The correction, whose actions may be waiting", body = Corrected),
        (status = 409, description = "It is not a mail with a verdict and a sender", body = Problem),
    ),
)]
async fn correct_message(
    State(app): State<Arc<App>>,
    Named(id): Named<MessageId>,
    Query(wait): Query<Wait>,
    Object(NewCorrection { label }): Object<NewCorrection>,
) -> Result<(StatusCode, Json<Corrected>)> {
    let (correction, ids) = correct(&app, &id, label).await?;
    let (status, actions) = wait.for_attempts(&app, &ids).await;
    Ok((status, Json(Corrected { correction, actions })))
}

pub(in crate::http) async fn correct(
    app: &App,
    id: &MessageId,
    label: Label,
) -> Result<(CorrectionView, Vec<ActionId>)> {
    app.store.resolve(id.as_str()).await?.ok_or(Error::NotFound("message"))?;
    let refusal = || Error::Conflict("only a mail that has a verdict and a From address can be corrected".into());
    app.postroom().correct(&app.store, id, label, &app.actor()).await?.ok_or_else(refusal)
}

/// List the corrections
///
/// Of those about one sender's promotions, only the latest is listed.
#[utoipa::path(get, path = "/api/corrections", tag = "messages", params(After, Limit),
    responses((status = 200, description = "A page of corrections", body = Page<CorrectionView>)),
)]
async fn list_corrections(
    State(app): State<Arc<App>>,
    Query(After { after }): Query<After>,
    Query(limit): Query<Limit>,
) -> Result<Json<Page<CorrectionView>>> {
    Ok(Json(Page::new(app.store.corrections(after, limit.to_read()).await?, &limit, |correction| correction.seq)))
}

/// Withdraw a correction
#[utoipa::path(delete, path = "/api/corrections/{id}", tag = "messages",
    params(("id" = MessageId, Path, description = "The correction's `message`")),
    responses((status = 200, description = "The correction that was withdrawn", body = CorrectionView)),
)]
async fn withdraw_correction(State(app): State<Arc<App>>, Named(id): Named<MessageId>) -> Result<Json<CorrectionView>> {
    app.store
        .withdraw_correction(id.as_str(), &app.actor(), Utc::now())
        .await?
        .map(Json)
        .ok_or(Error::NotFound("correction"))
}
