//! `POST /event`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::messages::Outcome;
use super::wait::{Wait, attempted};
use crate::action::ActionState;
use crate::config::Config;
use crate::connector::event::Event;
use crate::connector::{Account, Intake};
use crate::http::error::Result;
use crate::http::extract::{Idempotency, Key, Object, Query, Text};
use crate::http::{App, Routes};
use crate::id::{self, MessageId};
use crate::message::EventType;
use crate::store::{MessageState, MessageView, Store};

const SOURCE: &str = "api";

pub fn routes() -> Routes {
    Routes::default().routes(routes!(send_event))
}

/// Other fields are ignored.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewEvent {
    pub event_type: EventType,
    #[schema(example = "Order 48213 arrived broken, and I want a refund.")]
    pub content: String,
    /// Kept with the event. Postroom reads `from` or `sender`, `subject`, and `thread_id` or `session_id`.
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Map<String, Value>>,
    /// An event that repeats an id is not stored again, and gets the first one's outcome. It beats `Idempotency-Key`.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 200)]
    pub event_id: Option<Key>,
}

impl NewEvent {
    /// Returns the id of its message, be that new or known.
    pub async fn store(self, store: &Store, config: &Config) -> anyhow::Result<MessageId> {
        let account = account(store);
        let event = Event { metadata: self.metadata.unwrap_or_default(), ..Event::new(self.event_type, self.content) };
        let arrival = event.arrival(&account, &self.event_id.map_or_else(id::random, |key| key.0))?;
        // Parsed JSON can be a hundred times its text, and the store may keep it waiting.
        drop(event);
        let id = arrival.id.clone();
        Intake::new(store, SOURCE, config).deliver(&account.id, vec![arrival], Vec::new()).await?;
        Ok(id)
    }
}

pub fn account(store: &Store) -> Account {
    Event::account(store.keys(), SOURCE)
}

#[derive(Serialize, ToSchema)]
pub struct EventAnswer {
    /// False when the event is quarantined, or an action of it has failed for good.
    success: bool,
    /// What `/api/messages/{id}` takes.
    event_id: MessageId,
    /// Null only when the store cannot be read just now.
    result: Option<Outcome>,
}

impl EventAnswer {
    pub fn new(event_id: MessageId, message: Option<MessageView>) -> Self {
        let failed = message.as_ref().is_some_and(|message| {
            message.state == MessageState::Quarantined || message.actions.iter().any(|a| a.state == ActionState::Failed)
        });
        Self { success: !failed, event_id, result: message.map(Outcome::from) }
    }
}

/// Send an event
///
/// It joins the queue, and is triaged like any other message. A token of the `events` scope may call this.
#[utoipa::path(post, path = "/event", tag = "events", params(Wait, Idempotency), request_body = NewEvent, responses(
    (status = 200, description = "It is triaged, and each action has had an attempt", body = EventAnswer),
    (status = 202, description = "It is stored; `/api/messages/{id}` has the outcome later", body = EventAnswer),
))]
async fn send_event(
    State(app): State<Arc<App>>,
    Query(wait): Query<Wait>,
    Idempotency { key }: Idempotency,
    Object(event): Object<NewEvent>,
) -> Result<(StatusCode, Json<EventAnswer>)> {
    let id = NewEvent { event_id: event.event_id.or(key.map(Text)), ..event }.store(&app.store, &app.config).await?;
    let settled = |message: &Option<MessageView>| {
        message.as_ref().is_some_and(|message| message.state != MessageState::Queued && attempted(&message.actions))
    };
    let (status, message) = wait.until(&app, || app.store.message(&id), settled).await;
    Ok((status, Json(EventAnswer::new(id, message.flatten()))))
}
