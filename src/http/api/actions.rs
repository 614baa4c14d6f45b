//! Undo, retry and reply: each stores actions, and waits for their first attempt.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use utoipa::{IntoResponses, ToSchema};
use utoipa_axum::routes;

use super::wait::Wait;
use crate::domain::id::{self, ActionId, MessageId};
use crate::http::error::{Error, Problem, Result};
use crate::http::extract::{Idempotency, Named, Object, Query, Words};
use crate::http::{App, Routes};
use crate::installation::reply::Reply;
use crate::store::{ActionView, Id, Undoer};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(undo_message))
        .routes(routes!(retry_message))
        .routes(routes!(reply_to_message))
        .routes(routes!(undo_action))
        .routes(routes!(retry_action))
}

#[derive(Serialize, ToSchema)]
pub struct Actions {
    /// Each one's `state` says how it went.
    actions: Vec<ActionView>,
}

#[derive(IntoResponses)]
enum Answer {
    /// Each action has had an attempt
    #[response(status = 200)]
    Attempted(Actions),
    /// The request is stored, and its actions are waiting
    #[response(status = 202)]
    Waiting(Actions),
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        match self {
            Self::Attempted(actions) => (StatusCode::OK, Json(actions)).into_response(),
            Self::Waiting(actions) => (StatusCode::ACCEPTED, Json(actions)).into_response(),
        }
    }
}

/// Bring an archived mail back, remove an unedited draft, or dismiss a quarantined message
#[utoipa::path(post, path = "/api/messages/{id}/undo", tag = "messages", params(("id" = MessageId, Path), Wait),
    responses(Answer, (status = 409, description = "There is nothing to undo", body = Problem)),
)]
async fn undo_message(
    State(app): State<Arc<App>>,
    Named(id): Named<MessageId>,
    Query(wait): Query<Wait>,
) -> Result<Answer> {
    undo(&app, id.as_str(), wait).await
}

/// Reverse one action, call it off if it is still waiting, or dismiss it if it is failed or unknown
#[utoipa::path(post, path = "/api/actions/{id}/undo", tag = "messages", params(("id" = ActionId, Path), Wait),
    responses(Answer, (status = 409, description = "There is nothing to undo", body = Problem)),
)]
async fn undo_action(
    State(app): State<Arc<App>>,
    Named(id): Named<ActionId>,
    Query(wait): Query<Wait>,
) -> Result<Answer> {
    undo(&app, id.as_str(), wait).await
}

/// Queue a quarantined message, or its failed actions, again
#[utoipa::path(post, path = "/api/messages/{id}/retry", tag = "messages", params(("id" = MessageId, Path), Wait),
    responses(Answer, (status = 409, description = "There is nothing to retry", body = Problem)),
)]
async fn retry_message(
    State(app): State<Arc<App>>,
    Named(id): Named<MessageId>,
    Query(wait): Query<Wait>,
) -> Result<Answer> {
    retry(&app, id.as_str(), wait).await
}

/// Queue one failed action again
#[utoipa::path(post, path = "/api/actions/{id}/retry", tag = "messages", params(("id" = ActionId, Path), Wait),
    responses(Answer, (status = 409, description = "There is nothing to retry", body = Problem)),
)]
async fn retry_action(
    State(app): State<Arc<App>>,
    Named(id): Named<ActionId>,
    Query(wait): Query<Wait>,
) -> Result<Answer> {
    retry(&app, id.as_str(), wait).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewReply {
    #[schema(value_type = String, min_length = 1, max_length = 4000)]
    text: Words,
    /// Save it in the mailbox's drafts, and send nothing.
    #[serde(default)]
    draft: bool,
}

/// Answer a mail or a chat message
#[utoipa::path(post, path = "/api/messages/{id}/reply", tag = "messages",
    params(("id" = MessageId, Path), Wait, Idempotency), request_body = NewReply,
    responses(Answer, (status = 409, description = "It cannot be answered from here", body = Problem)),
)]
async fn reply_to_message(
    State(app): State<Arc<App>>,
    Named(id): Named<MessageId>,
    Query(wait): Query<Wait>,
    Idempotency { key }: Idempotency,
    Object(reply): Object<NewReply>,
) -> Result<Answer> {
    let message = app.store.message(&id).await?.ok_or(Error::NotFound("message"))?;
    if reply.text.0.trim().is_empty() {
        return Err(Error::field("text", "it is blank"));
    }
    let key = key.unwrap_or_else(id::random);
    let reply = Reply { text: &reply.text.0, as_draft: reply.draft, key: &key, by: &app.actor() };
    let action = app.postroom().reply(&message, reply).await?.map_err(|why| Error::Conflict(why.into()))?;
    Ok(settle(&app, &[action], wait).await)
}

async fn undo(app: &App, id: &str, wait: Wait) -> Result<Answer> {
    let id = find(app, id).await?;
    if app.store.dismiss_message(&id, &app.actor(), Utc::now()).await? {
        return Ok(Answer::Attempted(Actions { actions: Vec::new() }));
    }
    let actions = app.store.undo(&id, Undoer::Person { actor: app.actor(), teach: true }, Utc::now()).await?;
    if actions.is_empty() {
        let only = "only an archive or a draft can be, or a failed or unknown action by its own id";
        return Err(Error::Conflict(format!("there is nothing to undo: {only}")));
    }
    Ok(settle(app, &actions, wait).await)
}

async fn retry(app: &App, id: &str, wait: Wait) -> Result<Answer> {
    match app.store.retry(&find(app, id).await?, &app.actor(), Utc::now()).await? {
        (true, _) => Ok(Answer::Waiting(Actions { actions: Vec::new() })),
        (false, actions) if actions.is_empty() => {
            Err(Error::Conflict("there is nothing to retry: it is neither quarantined nor failed".into()))
        }
        (false, actions) => Ok(settle(app, &actions, wait).await),
    }
}

async fn find(app: &App, id: &str) -> Result<Id> {
    app.store.resolve(id).await?.ok_or(Error::NotFound("message or action"))
}

async fn settle(app: &App, ids: &[ActionId], wait: Wait) -> Answer {
    let (status, actions) = wait.for_attempts(app, ids).await;
    let actions = Actions { actions };
    if status == StatusCode::OK { Answer::Attempted(actions) } else { Answer::Waiting(actions) }
}
