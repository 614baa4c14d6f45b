//! `/agent/`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use chrono::Utc;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::page::{After, Limit, Page};
use crate::agent::event::Event;
use crate::agent::task::{MAX_TASK_BYTES, session_conversation};
use crate::agent::{NO_MODEL, wake};
use crate::config::Config;
use crate::domain::id::{self, MessageId, RunId};
use crate::domain::run::{NewRun, Run, RunState, StoredStep, TodoItem, Trajectory};
use crate::http::error::{Error, Result};
use crate::http::extract::{Idempotency, Key, Named, Object, Query};
use crate::http::{App, Routes};
use crate::store::{RunStats, Store};

/// Less than the server gives a connection's last request. A client reconnects, and loses nothing.
const STREAM_AGE: Duration = Duration::from_secs(100);
const TICK: Duration = Duration::from_millis(500);
const STEPS_AT_ONCE: usize = 100;

pub fn routes() -> Routes {
    let runs = Routes::default().routes(routes!(list_runs, start_run)).routes(routes!(get_run, cancel_run));
    runs.routes(routes!(agent_status)).routes(routes!(reset_agent)).routes(routes!(agent_events))
}

/// What the agent made of a message.
#[derive(Default, Serialize, ToSchema)]
pub struct RunResult {
    /// False when the message woke no agent. The rest is then empty.
    model_ran: bool,
    /// The run has ended with an answer.
    success: bool,
    final_answer: Option<String>,
    iterations: u64,
    tool_calls_count: u64,
    todo_items: Vec<TodoItem>,
    /// What `/agent/runs/{id}` takes.
    run_id: Option<RunId>,
    pub run_state: Option<RunState>,
    /// Why there is no answer.
    agent_note: Option<String>,
}

impl RunResult {
    pub async fn of(message: &MessageId, store: &Store, config: &Config) -> anyhow::Result<Self> {
        let Some(run) = store.run(&wake::run_of(message)).await? else { return Ok(Self::none(config)) };
        Ok(Self {
            model_ran: true,
            success: run.state == RunState::Completed,
            iterations: run.metrics.iterations,
            tool_calls_count: run.metrics.tool_calls_count,
            run_state: Some(run.state),
            agent_note: run.error.or(run.waits_for.map(|id| format!("the run waits for {id}"))),
            final_answer: run.final_answer,
            todo_items: run.todo_items,
            run_id: Some(run.id),
        })
    }

    pub fn none(config: &Config) -> Self {
        let why = if config.llm.is_none() { "none is configured" } else { "this has not woken the agent" };
        Self { agent_note: Some(format!("no model ran: {why}")), ..Self::default() }
    }
}

#[derive(Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
struct Session {
    /// Only this conversation.
    session_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct AgentStatus {
    /// False with no model.
    enabled: bool,
    provider: Option<String>,
    model: Option<String>,
    agents: Vec<String>,
    workflows: Vec<String>,
    #[serde(flatten)]
    stats: RunStats,
}

/// Read the agent's model and statistics
#[utoipa::path(get, path = "/agent/status", tag = "agent", params(Session),
    responses((status = 200, description = "The status", body = AgentStatus)),
)]
async fn agent_status(State(app): State<Arc<App>>, Query(session): Query<Session>) -> Result<Json<AgentStatus>> {
    let conversation = session.session_id.map(|session| session_conversation(app.store.keys(), &session));
    let (agent, llm) = (&app.config.agent, app.config.llm.as_ref());
    Ok(Json(AgentStatus {
        enabled: app.config.has_agent(),
        provider: llm.map(|llm| llm.provider.name.into()),
        model: llm.map(|llm| agent.profile(None).and_then(|profile| profile.model).unwrap_or(llm.model.clone())),
        agents: agent.agent_names().into_iter().map(String::from).collect(),
        workflows: agent.workflow_names().into_iter().map(String::from).collect(),
        stats: app.store.run_stats(conversation.as_ref()).await?,
    }))
}

#[derive(Serialize, ToSchema)]
struct Forgotten {
    success: bool,
    /// How many runs are no longer remembered. Their trajectories stay.
    forgotten: usize,
}

/// Make one conversation, or all, begin anew
#[utoipa::path(post, path = "/agent/reset", tag = "agent", request_body = Session,
    responses((status = 200, description = "It is forgotten", body = Forgotten)),
)]
async fn reset_agent(State(app): State<Arc<App>>, Object(session): Object<Session>) -> Result<Json<Forgotten>> {
    let conversation = session.session_id.map(|session| session_conversation(app.store.keys(), &session));
    let forgotten = app.store.reset_conversations(conversation.as_ref(), Utc::now()).await?;
    Ok(Json(Forgotten { success: true, forgotten }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewTask {
    #[schema(example = "Sum up the open complaints.", min_length = 1)]
    text: String,
    /// The conversation that it joins.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 200)]
    session_id: Option<Key>,
    /// A named agent or a workflow.
    agent: Option<String>,
}

/// Start a run, without waiting for it
#[utoipa::path(post, path = "/agent/runs", tag = "agent", params(Idempotency), request_body = NewTask, responses(
    (status = 202, description = "The run is stored", body = Run),
    (status = 409, description = "No model is configured", body = crate::http::error::Problem),
))]
async fn start_run(
    State(app): State<Arc<App>>,
    Idempotency { key }: Idempotency,
    Object(NewTask { text, session_id, agent }): Object<NewTask>,
) -> Result<(StatusCode, Json<Run>)> {
    let session = session_id.map(|session| session.0);
    Ok((StatusCode::ACCEPTED, Json(start(&app, key, text, session, agent).await?)))
}

pub(in crate::http) async fn start(
    app: &App,
    key: Option<String>,
    text: String,
    session: Option<String>,
    agent: Option<String>,
) -> Result<Run> {
    if text.trim().is_empty() || text.len() > MAX_TASK_BYTES {
        return Err(Error::field("text", format!("give 1 to {MAX_TASK_BYTES} bytes")));
    }
    agent.iter().try_for_each(|name| app.config.agent.check_name(name)).map_err(|e| Error::field("agent", e))?;
    if !app.config.has_agent() {
        return Err(Error::Conflict(NO_MODEL.into()));
    }
    let key = key.unwrap_or_else(id::random);
    let new = NewRun::asked(app.store.keys(), &key, text, session.as_deref(), agent);
    app.store.start_runs(vec![new], Utc::now()).await?.pop().ok_or(Error::NotFound("run"))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Order {
    /// List the newest first.
    #[serde(default)]
    newest_first: bool,
}

/// List the runs
#[utoipa::path(get, path = "/agent/runs", tag = "agent", params(After, Limit, Order),
    responses((status = 200, description = "A page of runs", body = Page<Run>)),
)]
async fn list_runs(
    State(app): State<Arc<App>>,
    Query(After { after }): Query<After>,
    Query(limit): Query<Limit>,
    Query(order): Query<Order>,
) -> Result<Json<Page<Run>>> {
    let runs = match order.newest_first {
        true => app.store.runs_before(if after == 0 { u64::MAX } else { after }, limit.to_read()).await?,
        false => app.store.runs_after(after, limit.to_read()).await?,
    };
    Ok(Json(Page::new(runs, &limit, |run| run.seq)))
}

/// Read a run's trajectory
#[utoipa::path(get, path = "/agent/runs/{id}", tag = "agent", params(("id" = RunId, Path)),
    responses((status = 200, description = "The run and its steps", body = Trajectory)),
)]
async fn get_run(State(app): State<Arc<App>>, Named(id): Named<RunId>) -> Result<Json<Trajectory>> {
    Ok(Json(Trajectory::new(find(&app, &id).await?, &app.store.steps(&id).await?)))
}

/// Cancel a run, and those that it has started
#[utoipa::path(delete, path = "/agent/runs/{id}", tag = "agent", params(("id" = RunId, Path)),
    responses((status = 200, description = "The run, which has now ended", body = Run)),
)]
async fn cancel_run(State(app): State<Arc<App>>, Named(id): Named<RunId>) -> Result<Json<Run>> {
    app.store.cancel_run(&id, app.actor(), Utc::now()).await?;
    Ok(Json(find(&app, &id).await?))
}

async fn find(app: &App, id: &RunId) -> Result<Run> {
    app.store.run(id).await?.ok_or(Error::NotFound("run"))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Following {
    /// Only the runs of the same task as this one, from their start. The stream ends when this one does.
    run: Option<RunId>,
    /// The id of the last event seen; `Last-Event-ID` beats it. With neither, and no `run`, the stream begins now.
    after: Option<u64>,
}

/// Follow the lifecycle events
///
/// Server-sent events, each named for its `type`. The stream ends after 100 seconds; reconnect with `Last-Event-ID`.
#[utoipa::path(get, path = "/agent/events", tag = "agent", params(Following), responses(
    (status = 200, description = "The events", content_type = "text/event-stream", body = String),
    (status = 404, description = "There is no such run", body = crate::http::error::Problem),
))]
async fn agent_events(
    State(app): State<Arc<App>>,
    Query(following): Query<Following>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let run = match &following.run {
        Some(id) => Some(find(&app, id).await?),
        None => None,
    };
    let seen = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).or(following.after);
    let after = match seen {
        None if run.is_none() => app.store.last_step().await?,
        seen => seen.unwrap_or(0),
    };
    let stopping = app.stopping.clone();
    let end = async move { tokio::time::timeout(STREAM_AGE, stopping.cancelled()).await };
    let pages = stream::unfold((app, run, after), |(app, run, after)| async move {
        let page = next_steps(&app, run.as_ref(), after).await;
        let page = page.inspect_err(|error| tracing::warn!("cannot read the agent's steps: {error:#}")).ok()?;
        let after = page.last()?.seq;
        Some((stream::iter(page.iter().flat_map(framed).collect::<Vec<_>>()), (app, run, after)))
    });
    // A client that reconnects before any event must not begin at a later "now".
    let opening = stream::iter([sse::Event::default().id(after.to_string())]);
    let events = opening.chain(pages.take_until(end).flatten()).map(Ok::<_, Infallible>);
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

/// Waits for some. None are left only when `run` has ended.
async fn next_steps(app: &App, run: Option<&Run>, after: u64) -> anyhow::Result<Vec<StoredStep>> {
    let mut commits = app.store.commits();
    loop {
        let ended = match run {
            Some(run) => app.store.run(&run.id).await?.is_none_or(|run| run.state.has_ended()),
            None => false,
        };
        let page = app.store.steps_after(after, run.map(|run| &run.root), STEPS_AT_ONCE).await?;
        if ended || !page.is_empty() {
            return Ok(page);
        }
        let _ = tokio::time::timeout(TICK, commits.changed()).await;
        tokio::time::sleep(TICK / 20).await;
    }
}

/// Only a step's last event has the id, so a client that reconnects never gets just a part of a step.
fn framed(step: &StoredStep) -> Vec<sse::Event> {
    let frame = |event: &Event| sse::Event::default().event(event.name()).json_data(event).ok();
    let mut frames: Vec<_> = Event::of(step).iter().filter_map(frame).collect();
    let last = frames.pop().map(|frame| frame.id(step.seq.to_string()));
    frames.into_iter().chain(last).collect()
}
