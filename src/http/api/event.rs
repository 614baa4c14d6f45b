//! `POST /event`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::messages::Outcome;
use super::wait::{Wait, attempted};
use crate::config::Config;
use crate::connector::Intake;
use crate::domain::action::ActionState;
use crate::domain::id::{self, MessageId};
use crate::domain::message::EventType;
use crate::domain::rights::Wake;
use crate::domain::run::RunState;
use crate::http::access::Caller;
use crate::http::error::{Error, Result};
use crate::http::extract::{Idempotency, Key, Object, Query, Text};
use crate::http::{App, Routes};
use crate::store::{Account, Event, MessageState, Store};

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
    /// Kept with the event. Postroom reads `from` or `sender`, `subject`, `thread_id` or `session_id`, and `agent`.
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Map<String, Value>>,
    /// An event that repeats an id is not stored again, and gets the first one's outcome. It beats `Idempotency-Key`.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 200)]
    pub event_id: Option<Key>,
}

impl NewEvent {
    pub fn agent(&self) -> Option<&str> {
        self.metadata.as_ref()?.get("agent")?.as_str()
    }

    /// A mail, a pull request or a message that names its sender is somebody else's text, whoever relays it.
    fn wake(&self) -> Wake {
        let has_sender =
            self.metadata.iter().any(|fields| fields.contains_key("from") || fields.contains_key("sender"));
        let relayed = matches!(self.event_type, EventType::EmailReply | EventType::GithubPrUpdate)
            || self.event_type.is_correspondence() && has_sender;
        Wake { agent: self.agent().map(str::to_owned), ..Wake::new(relayed) }
    }

    /// Returns the id of its message, be that new or known.
    pub async fn store(self, store: &Store, config: &Config, by_operator: bool) -> anyhow::Result<MessageId> {
        let account = account(store);
        let (wake, metadata) = (by_operator.then(|| self.wake()), self.metadata.unwrap_or_default());
        let event = Event { metadata, wake, ..Event::new(self.event_type, self.content) };
        let key = self.event_id.map_or_else(id::random, |key| key.0);
        // A scoped token must not be able to take an id before the operator uses it.
        let key = if by_operator { key } else { store.keys().hash("scoped event", key).as_str().to_owned() };
        let arrival = event.arrival(&account, &key)?;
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
    /// False when the event is quarantined, or its run or an action of it has failed for good.
    success: bool,
    /// What `/api/messages/{id}` takes.
    event_id: MessageId,
    /// Null only when the store cannot be read just now.
    result: Option<Outcome>,
}

impl EventAnswer {
    pub async fn read(event_id: &MessageId, store: &Store, config: &Config, by_operator: bool) -> anyhow::Result<Self> {
        let result = Outcome::read(event_id, store, config, by_operator).await?;
        let failed = result.as_ref().is_some_and(|Outcome { message, run, .. }| {
            message.error.is_some()
                || message.actions.iter().any(|a| a.state == ActionState::Failed)
                || matches!(run.run_state, Some(RunState::Failed | RunState::Cancelled))
        });
        Ok(Self { success: !failed, event_id: event_id.clone(), result })
    }

    fn is_settled(&self) -> bool {
        self.result.as_ref().is_some_and(|Outcome { message, run, .. }| {
            let ran = run.run_state.is_none_or(RunState::has_ended);
            message.state != MessageState::Queued && attempted(&message.actions) && ran
        })
    }
}

/// Send an event
///
/// It joins the queue, and is triaged like any other message. With the operator's token it also wakes the agent.
/// A token of the `events` scope may call this, and wakes none.
#[utoipa::path(post, path = "/event", tag = "events", params(Wait, Idempotency), request_body = NewEvent, responses(
    (status = 200, description = "It is triaged, its run has ended, and each action has had an attempt", body = EventAnswer),
    (status = 202, description = "It is stored; `/api/messages/{id}` has the outcome later", body = EventAnswer),
))]
async fn send_event(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Query(wait): Query<Wait>,
    Idempotency { key }: Idempotency,
    Object(event): Object<NewEvent>,
) -> Result<(StatusCode, Json<EventAnswer>)> {
    let by_operator = caller == Caller::Operator;
    let event = NewEvent { event_id: event.event_id.or(key.map(Text)), ..event };
    if by_operator {
        app.config.agent.check_choice(event.agent()).map_err(|problem| Error::field("metadata.agent", problem))?;
    }
    let id = event.store(&app.store, &app.config, by_operator).await?;
    let look = || EventAnswer::read(&id, &app.store, &app.config, by_operator);
    let (status, answer) = wait.until(&app, look, EventAnswer::is_settled).await;
    Ok((status, Json(answer.unwrap_or(EventAnswer { success: true, event_id: id, result: None }))))
}
