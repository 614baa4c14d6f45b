//! `/api/cases`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use chrono::Utc;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::page::{After, Limit, Page};
use crate::case::{Actor, CaseState};
use crate::http::error::{Error, Result};
use crate::http::extract::{Named, Query};
use crate::http::{App, Routes};
use crate::id::CaseId;
use crate::store::CaseView;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_cases)).routes(routes!(acknowledge_case)).routes(routes!(resolve_case))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only the cases in this state.
    state: Option<CaseState>,
}

#[derive(Serialize, ToSchema)]
struct SettledCase {
    /// False when it had got this far already.
    changed: bool,
    #[serde(flatten)]
    case: CaseView,
}

/// List the cases
#[utoipa::path(get, path = "/api/cases", tag = "cases", params(Filter, After, Limit),
    responses((status = 200, description = "A page of cases", body = Page<CaseView>)),
)]
async fn list_cases(
    State(app): State<Arc<App>>,
    Query(Filter { state }): Query<Filter>,
    Query(After { after }): Query<After>,
    Query(limit): Query<Limit>,
) -> Result<Json<Page<CaseView>>> {
    Ok(Json(Page::new(app.store.cases(state, after, limit.to_read()).await?, &limit, |case| case.seq)))
}

/// Take a case, so that it is not raised again
#[utoipa::path(post, path = "/api/cases/{id}/ack", tag = "cases", params(("id" = CaseId, Path)),
    responses((status = 200, description = "The case", body = SettledCase)),
)]
async fn acknowledge_case(State(app): State<Arc<App>>, Named(id): Named<CaseId>) -> Result<Json<SettledCase>> {
    settle(&app, &id, CaseState::Acknowledged).await
}

/// Close a case
#[utoipa::path(post, path = "/api/cases/{id}/resolve", tag = "cases", params(("id" = CaseId, Path)),
    responses((status = 200, description = "The case", body = SettledCase)),
)]
async fn resolve_case(State(app): State<Arc<App>>, Named(id): Named<CaseId>) -> Result<Json<SettledCase>> {
    settle(&app, &id, CaseState::Resolved).await
}

async fn settle(app: &App, id: &CaseId, state: CaseState) -> Result<Json<SettledCase>> {
    let settled = app.store.settle_case(id, state, Actor::Operator, Utc::now()).await?;
    settled.map(|(changed, case)| Json(SettledCase { changed, case })).ok_or(Error::NotFound("case"))
}
