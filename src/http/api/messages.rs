//! Reading `/api/messages`.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::agent::RunResult;
use super::event;
use super::page::{After, Limit, Page};
use crate::config::Config;
use crate::domain::id::MessageId;
use crate::domain::verdict::{Meeting, Stage};
use crate::http::access::Caller;
use crate::http::error::{Error, Result};
use crate::http::extract::{Named, Query};
use crate::http::{App, Routes};
use crate::store::{MessageView, Store};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_messages)).routes(routes!(get_message))
}

/// A message with its verdict, once it has one.
#[derive(Serialize, ToSchema)]
pub struct Outcome {
    #[serde(flatten)]
    pub message: MessageView,
    /// From 0 to 1.
    confidence: Option<f64>,
    stage: Option<Stage>,
    reasons: Vec<String>,
    order_ids: Vec<String>,
    meeting: Option<Meeting>,
    #[serde(flatten)]
    pub run: RunResult,
}

impl Outcome {
    /// Only the operator is told what the agent made of it.
    pub async fn read(
        id: &MessageId,
        store: &Store,
        config: &Config,
        by_operator: bool,
    ) -> anyhow::Result<Option<Self>> {
        let Some(message) = store.message(id).await? else { return Ok(None) };
        let run = if by_operator { RunResult::of(id, store, config).await? } else { RunResult::none(config) };
        // The run's end may have planned actions since.
        let message = if run.run_state.is_some() { store.message(id).await?.unwrap_or(message) } else { message };
        let verdict = message.verdict.as_ref();
        Ok(Some(Self {
            run,
            confidence: verdict.map(|verdict| verdict.confidence),
            stage: verdict.map(|verdict| verdict.stage),
            reasons: verdict.iter().flat_map(|verdict| &verdict.reasons).map(|reason| reason.text.clone()).collect(),
            order_ids: verdict.map(|verdict| verdict.order_ids.clone()).unwrap_or_default(),
            meeting: verdict.and_then(|verdict| verdict.meeting),
            message,
        }))
    }
}

/// List the messages in the order they came
#[utoipa::path(get, path = "/api/messages", tag = "messages", params(After, Limit),
    responses((status = 200, description = "A page of messages", body = Page<MessageView>)),
)]
async fn list_messages(
    State(app): State<Arc<App>>,
    Query(After { after }): Query<After>,
    Query(limit): Query<Limit>,
) -> Result<Json<Page<MessageView>>> {
    Ok(Json(Page::new(app.store.messages_after(after, limit.to_read()).await?, &limit, |message| message.seq)))
}

/// Read a message's verdict and actions
///
/// A token of the `events` scope may call this, and finds only what came by `POST /event`.
#[utoipa::path(get, path = "/api/messages/{id}", tag = "messages", params(("id" = MessageId, Path)),
    responses((status = 200, description = "The message", body = Outcome)),
)]
async fn get_message(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Named(id): Named<MessageId>,
) -> Result<Json<Outcome>> {
    let by_operator = caller == Caller::Operator;
    let visible = |outcome: &Outcome| {
        !matches!(caller, Caller::Scoped(_)) || outcome.message.account == event::account(&app.store).id
    };
    let outcome = Outcome::read(&id, &app.store, &app.config, by_operator).await?;
    Ok(Json(outcome.filter(visible).ok_or(Error::NotFound("message"))?))
}
