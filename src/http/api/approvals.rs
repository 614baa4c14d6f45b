//! `/api/approvals`: approvals and questions.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use chrono::Utc;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::page::{After, Limit, Page};
use crate::domain::id::ApprovalId;
use crate::http::error::{Error, Problem, Result};
use crate::http::extract::{Named, Object, Query, Seconds, Words};
use crate::http::{App, Routes};
use crate::store::ApprovalView;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_approvals, ask))
        .routes(routes!(get_approval))
        .routes(routes!(approve))
        .routes(routes!(reject))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only those that still wait for an answer.
    #[serde(default)]
    pending: bool,
}

/// List the approvals and questions
#[utoipa::path(get, path = "/api/approvals", tag = "approvals", params(Filter, After, Limit),
    responses((status = 200, description = "A page of approvals", body = Page<ApprovalView>)),
)]
async fn list_approvals(
    State(app): State<Arc<App>>,
    Query(Filter { pending }): Query<Filter>,
    Query(After { after }): Query<After>,
    Query(limit): Query<Limit>,
) -> Result<Json<Page<ApprovalView>>> {
    Ok(Json(Page::new(app.store.approvals(pending, after, limit.to_read()).await?, &limit, |approval| approval.seq)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    #[schema(value_type = String, min_length = 1, max_length = 4000)]
    question: Words,
    /// It asks for an answer in words, and not just yes or no.
    #[serde(default)]
    wants_words: bool,
    /// After this the answer is no. By default it is the configuration's deadline.
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 31536000)]
    timeout_seconds: Option<Seconds>,
}

/// Ask the approvers
#[utoipa::path(post, path = "/api/approvals", tag = "approvals", request_body = Question,
    responses((status = 201, description = "The approval, pending", body = ApprovalView)),
)]
async fn ask(
    State(app): State<Arc<App>>,
    Object(Question { question, wants_words, timeout_seconds }): Object<Question>,
) -> Result<(StatusCode, Json<ApprovalView>)> {
    let now = Utc::now();
    let deadline = now + timeout_seconds.map_or(app.config.approval_timeout, |seconds| Duration::from_secs(seconds.0));
    let approval = app.store.ask(&question.0, wants_words, deadline, &app.config.approval_channels(), now).await?;
    Ok((StatusCode::CREATED, Json(approval)))
}

/// Read an approval and its answer
#[utoipa::path(get, path = "/api/approvals/{id}", tag = "approvals", params(("id" = ApprovalId, Path)),
    responses((status = 200, description = "The approval", body = ApprovalView)),
)]
async fn get_approval(State(app): State<Arc<App>>, Named(id): Named<ApprovalId>) -> Result<Json<ApprovalView>> {
    app.store.approval(&id).await?.map(Json).ok_or(Error::NotFound("approval"))
}

/// The body may be left out.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Decision {
    #[schema(value_type = Option<String>, min_length = 1, max_length = 4000)]
    answer: Option<Words>,
}

/// Say yes
#[utoipa::path(post, path = "/api/approvals/{id}/approve", tag = "approvals", params(("id" = ApprovalId, Path)),
    request_body = Decision,
    responses(
        (status = 200, description = "The approval, approved", body = ApprovalView),
        (status = 409, description = "It was no longer pending, and is unchanged", body = Problem),
    ),
)]
async fn approve(
    State(app): State<Arc<App>>,
    Named(id): Named<ApprovalId>,
    Object(decision): Object<Decision>,
) -> Result<Json<ApprovalView>> {
    decide(&app, &id, true, decision.answer.map(|words| words.0)).await.map(Json)
}

/// Say no
#[utoipa::path(post, path = "/api/approvals/{id}/reject", tag = "approvals", params(("id" = ApprovalId, Path)),
    request_body = Decision,
    responses(
        (status = 200, description = "The approval, rejected", body = ApprovalView),
        (status = 409, description = "It was no longer pending, and is unchanged", body = Problem),
    ),
)]
async fn reject(
    State(app): State<Arc<App>>,
    Named(id): Named<ApprovalId>,
    Object(decision): Object<Decision>,
) -> Result<Json<ApprovalView>> {
    decide(&app, &id, false, decision.answer.map(|words| words.0)).await.map(Json)
}

async fn decide(app: &App, id: &ApprovalId, approve: bool, answer: Option<String>) -> Result<ApprovalView> {
    match app.store.decide(id, approve, answer, app.actor(), Utc::now()).await? {
        Some((true, approval)) => Ok(approval),
        Some((false, approval)) => Err(Error::Conflict(format!("the request is already {}", approval.state))),
        None => Err(Error::NotFound("approval")),
    }
}
