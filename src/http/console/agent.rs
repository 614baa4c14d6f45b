//! The agent: asking it, watching a run, and trying a tool.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::REFRESH;
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use axum::routing::{get, post};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::page::{self, Result, button, pill};
use super::{Routes, visit};
use crate::agent::NO_MODEL;
use crate::agent::event::Event;
use crate::agent::tool::{Caller, Permission, Who};
use crate::domain::id::RunId;
use crate::domain::run::{Run, RunState};
use crate::domain::text::{count, one_line};
use crate::http::App;
use crate::http::api::agent;
use crate::http::error::Error;
use crate::http::extract::{Form, Named, Query};

const PATH: &str = "/console/agent";
const RUNS: usize = 10;
/// Less than the server gives a request.
const TOOL_DEADLINE: Duration = Duration::from_secs(100);

pub fn routes() -> Routes {
    Routes::new()
        .route(PATH, get(overview).post(ask))
        .route("/console/runs/{id}", get(watch))
        .route("/console/runs/{id}/cancel", post(cancel))
        .route("/console/tools/{name}", get(describe).post(try_tool))
}

#[derive(Deserialize)]
struct Older {
    before: Option<u64>,
}

async fn overview(State(app): State<Arc<App>>, Query(Older { before }): Query<Older>) -> Result {
    let runs = app.store.runs_before(before.unwrap_or(u64::MAX), RUNS).await?;
    let servers = app.toolbox.servers.status();
    let content = html! {
        @if app.config.has_agent() {
            form.fields method="post" action=(PATH) {
                label.wide { "Ask" input name="text" required placeholder="Sum up the open complaints"; }
                button.primary { "Ask" }
            }
        } @else { p.card.note.sentence { (NO_MODEL) "." } }
        h2 { "Runs" }
        @if runs.is_empty() { (page::empty("None yet.")) } @else {
            ul.card.rows {
                @for run in &runs {
                    li {
                        div { a href={ "/console/runs/" (run.id) } { (one_line(&run.task, 120)) } p.note { (page::time(&app, run.created_at)) } }
                        (state(run))
                    }
                }
            }
        }
        @if let Some(last) = runs.get(RUNS - 1) { p { a href={ "?before=" (last.seq) } { "Older runs" } } }
        h2 { "MCP servers" }
        @if servers.tools_by_server.is_empty() && servers.errors.is_empty() {
            (page::empty(if servers.loaded { "None is configured." } else { "They are loading." }))
        } @else {
            ul.card.rows {
                @for (name, tools) in servers.tools_by_server.iter().filter(|(name, _)| !servers.errors.contains_key(*name)) {
                    li { b { (name) } (pill("good", count(tools.len(), "tool"))) }
                }
                @for (name, error) in &servers.errors { li { div { b { (name) } p.note { (error) } } (pill("bad", "failed")) } }
            }
        }
        h2 { "Tools" }
        div.card.side {
            @for spec in app.toolbox.list() {
                a.pill.(if spec.permission == Permission::Deny { "plain" } else { "meeting" }) href={ "/console/tools/" (spec.name) } { (spec.name) }
            }
        }
    };
    Ok(page::frame(&app, "Agent", "Agent", content))
}

fn state(run: &Run) -> Markup {
    let tone = match run.state {
        RunState::Completed => "good",
        RunState::Failed => "bad",
        RunState::Cancelled => "plain",
        _ => "warn",
    };
    pill(tone, run.state)
}

#[derive(Deserialize)]
struct Task {
    text: String,
}

async fn ask(State(app): State<Arc<App>>, Form(Task { text }): Form<Task>) -> Result<Redirect> {
    let run = agent::start(&app, None, text, None, None).await?;
    Ok(Redirect::to(&format!("/console/runs/{}", run.id)))
}

async fn watch(State(app): State<Arc<App>>, Named(id): Named<RunId>) -> Result<impl IntoResponse> {
    let run = app.store.run(&id).await?.ok_or(Error::NotFound("run"))?;
    let steps = app.store.steps(&id).await?;
    let content = html! {
        pre.quote dir="auto" { (run.task) }
        div.side {
            (state(&run))
            span.note { (count(run.metrics.tool_calls_count, "tool call")) " · " (count(run.metrics.tokens(), "token")) }
            @if run.marked { (pill("warn", "has read outside text")) }
            @if run.state == RunState::Waiting { a href="/console/waiting" { "See what waits" } }
            @if !run.state.has_ended() { (button(&format!("/console/runs/{id}/cancel"), "Cancel")) }
        }
        @if run.state.has_ended() { h2 { "Answer" } pre.card dir="auto" { (run.result()) } }
        h2 { "Steps" }
        ol.card.rows { @for event in steps.iter().flat_map(Event::of) { li { div.sentence { (event) } } } }
    };
    // A wait may be long, and a page that keeps loading is hard to read.
    let live = matches!(run.state, RunState::Queued | RunState::Running).then_some((REFRESH, "2"));
    Ok((AppendHeaders(live), page::frame(&app, "Agent", "A run", content)))
}

async fn cancel(State(app): State<Arc<App>>, Named(id): Named<RunId>) -> Result<visit::Outcome> {
    app.store.cancel_run(&id, app.actor(), Utc::now()).await?;
    Ok(visit::Outcome::new("good", "The run has ended.").to(format!("/console/runs/{id}")))
}

#[derive(Deserialize)]
struct Trial {
    arguments: String,
}

/// A tool's result, or why there is none.
type Outcome = std::result::Result<String, String>;

async fn describe(State(app): State<Arc<App>>, Named(name): Named<String>) -> Result {
    tool_page(&app, &name, "{}", None)
}

async fn try_tool(State(app): State<Arc<App>>, Named(name): Named<String>, Form(trial): Form<Trial>) -> Result {
    let outcome = match serde_json::from_str::<Value>(&trial.arguments) {
        Ok(arguments) => call(&app, name.clone(), arguments).await,
        Err(error) => Err(format!("The arguments are not JSON: {error}")),
    };
    tool_page(&app, &name, &trial.arguments, Some(outcome))
}

/// In a task, so that neither the deadline nor a browser that goes away cuts an effect off before it is recorded.
async fn call(app: &App, name: String, arguments: Value) -> Outcome {
    let (toolbox, caller) = (app.toolbox.clone(), Caller::new(Who::Operator, false));
    let calling = tokio::spawn(async move { toolbox.call(&caller, &name, arguments).await });
    match tokio::time::timeout(TOOL_DEADLINE, calling).await {
        Ok(Ok(result)) => result.map_err(|error| error.to_string()),
        Ok(Err(_)) => Err("The tool crashed. It may have taken effect.".into()),
        Err(_) => Err("No answer came in time. It may have taken effect.".into()),
    }
}

fn tool_page(app: &App, name: &str, arguments: &str, outcome: Option<Outcome>) -> Result {
    let spec = app.toolbox.list().into_iter().find(|spec| spec.name == name).ok_or(Error::NotFound("tool"))?;
    let content = html! {
        p { (spec.description) }
        p { (pill("plain", spec.permission)) " " @if spec.effect { (pill("warn", "has an effect")) } }
        form.fields method="post" {
            label.wide { "Arguments, as JSON" input name="arguments" value=(arguments) required spellcheck="false"; }
            button.primary { "Call" }
        }
        @match outcome {
            Some(Ok(result)) => { h2 { "Result" } pre.card dir="auto" { (result) } }
            Some(Err(error)) => p.banner.bad.lines role="alert" { (error) },
            None => {}
        }
        h2 { "Its arguments" }
        pre.card { code { (format!("{:#}", spec.parameters)) } }
    };
    Ok(page::frame(app, "Agent", name, content))
}
