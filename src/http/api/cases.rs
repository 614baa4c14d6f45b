//! `/api/cases`. Each path takes a case's id or its number.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use chrono::Utc;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::page::{After, Limit, Page};
use crate::domain::case::CaseState;
use crate::domain::id;
use crate::http::error::{Error, Problem, Result};
use crate::http::extract::{Idempotency, Key, Named, Object, Query, Words};
use crate::http::{App, Routes};
use crate::installation::cases;
use crate::store::{CaseEdit, CaseNote, CaseView};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_cases))
        .routes(routes!(get_case))
        .routes(routes!(acknowledge_case))
        .routes(routes!(resolve_case))
        .routes(routes!(assign_case))
        .routes(routes!(snooze_case))
        .routes(routes!(reopen_case))
        .routes(routes!(add_note))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only the cases in this state.
    state: Option<CaseState>,
}

#[derive(Serialize, ToSchema)]
struct SettledCase {
    /// False when it was so already.
    changed: bool,
    #[serde(flatten)]
    case: CaseView,
}

#[derive(Serialize, ToSchema)]
struct CaseWithNotes {
    #[serde(flatten)]
    case: CaseView,
    notes: Vec<CaseNote>,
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

/// Read a case and its notes
#[utoipa::path(get, path = "/api/cases/{id}", tag = "cases", params(("id" = String, Path, description = "Its id or seq")),
    responses((status = 200, description = "The case", body = CaseWithNotes)),
)]
async fn get_case(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Json<CaseWithNotes>> {
    let case = find(&app, &id).await?;
    Ok(Json(CaseWithNotes { notes: app.store.notes_of(&case).await?, case }))
}

/// Take a case, so that it is not raised again
///
/// With a person's token, that person becomes its assignee.
#[utoipa::path(post, path = "/api/cases/{id}/ack", tag = "cases", params(("id" = String, Path, description = "Its id or seq")),
    responses((status = 200, description = "The case", body = SettledCase)),
)]
async fn acknowledge_case(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Json<SettledCase>> {
    answer(&app, &find(&app, &id).await?, CaseEdit::Take).await
}

/// Close a case
#[utoipa::path(post, path = "/api/cases/{id}/resolve", tag = "cases", params(("id" = String, Path, description = "Its id or seq")),
    responses((status = 200, description = "The case", body = SettledCase)),
)]
async fn resolve_case(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Json<SettledCase>> {
    answer(&app, &find(&app, &id).await?, CaseEdit::Resolve { seen: None }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Assignment {
    /// A person's id, or `nobody`.
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    person: Key,
}

/// Hand a case to a person
#[utoipa::path(post, path = "/api/cases/{id}/assign", tag = "cases", params(("id" = String, Path, description = "Its id or seq")),
    request_body = Assignment, responses((status = 200, description = "The case", body = SettledCase)),
)]
async fn assign_case(
    State(app): State<Arc<App>>,
    Named(id): Named<String>,
    Object(Assignment { person }): Object<Assignment>,
) -> Result<Json<SettledCase>> {
    let case = find(&app, &id).await?;
    answer(&app, &case, cases::assign(&app.config, &case, &person.0).map_err(|e| Error::field("person", e))?).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Snooze {
    /// A span such as `2h`, `tomorrow`, a day, or a time.
    #[schema(value_type = String, min_length = 1, max_length = 200, example = "3d")]
    until: Key,
}

/// Let a case rest, and have it raised again later
#[utoipa::path(post, path = "/api/cases/{id}/snooze", tag = "cases", params(("id" = String, Path, description = "Its id or seq")),
    request_body = Snooze, responses(
        (status = 200, description = "The case", body = SettledCase),
        (status = 409, description = "It is resolved", body = Problem),
    ),
)]
async fn snooze_case(
    State(app): State<Arc<App>>,
    Named(id): Named<String>,
    Object(Snooze { until }): Object<Snooze>,
) -> Result<Json<SettledCase>> {
    let case = find(&app, &id).await?;
    answer(&app, &case, snooze(&app, &case, &until.0)?).await
}

/// Open a case again
#[utoipa::path(post, path = "/api/cases/{id}/reopen", tag = "cases", params(("id" = String, Path, description = "Its id or seq")),
    responses((status = 200, description = "The case", body = SettledCase)),
)]
async fn reopen_case(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Json<SettledCase>> {
    let case = find(&app, &id).await?;
    answer(&app, &case, cases::reopen(&app.config, &case, Utc::now())).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewNote {
    #[schema(value_type = String, min_length = 1, max_length = 4000)]
    text: Words,
}

/// Add a note for the team
#[utoipa::path(post, path = "/api/cases/{id}/note", tag = "cases",
    params(("id" = String, Path, description = "Its id or seq"), Idempotency),
    request_body = NewNote, responses((status = 200, description = "The case", body = SettledCase)),
)]
async fn add_note(
    State(app): State<Arc<App>>,
    Named(id): Named<String>,
    Idempotency { key }: Idempotency,
    Object(NewNote { text }): Object<NewNote>,
) -> Result<Json<SettledCase>> {
    let note = cases::note(&text.0, key.unwrap_or_else(id::random)).map_err(|e| Error::field("text", e))?;
    answer(&app, &find(&app, &id).await?, note).await
}

pub(in crate::http) async fn find(app: &App, name: &str) -> Result<CaseView> {
    app.store.case(name).await?.ok_or(Error::NotFound("case"))
}

pub(in crate::http) fn snooze(app: &App, case: &CaseView, until: &str) -> Result<CaseEdit> {
    if case.state == CaseState::Resolved {
        return Err(Error::Conflict("the case is resolved; reopen it first".into()));
    }
    cases::snooze(until, app.person(), Utc::now()).map_err(|problem| Error::field("until", problem))
}

pub(in crate::http) async fn edit(app: &App, case: &CaseView, edit: CaseEdit) -> Result<(bool, CaseView)> {
    app.store.edit_case(&case.id, edit, &app.actor(), Utc::now()).await?.ok_or(Error::NotFound("case"))
}

async fn answer(app: &App, case: &CaseView, change: CaseEdit) -> Result<Json<SettledCase>> {
    edit(app, case, change).await.map(|(changed, case)| Json(SettledCase { changed, case }))
}
