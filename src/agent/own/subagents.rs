//! Sub-agents. Each is a conversation of runs, known by the id of its first.

use std::sync::Arc;

use chrono::Utc;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Registry, json, plain, planned};
use crate::agent::NO_MODEL;
use crate::agent::handoff::{self, Slice};
use crate::agent::tool::{Call, ToolError, Wait, Who};
use crate::domain::id::{KeyedHash, RunId};
use crate::domain::run::{Brief, NewRun, Run, Strategy};
use crate::installation::Postroom;

const MAX_DEPTH: u8 = 2;
const MAX_FAMILY: usize = 32;
const MAX_PATTERNS: usize = 100;

pub(super) fn register(registry: &mut Registry<'_>) {
    let mut about = "Give a task to a sub-agent, which sees nothing of this conversation but its hand-off.".to_owned();
    if let names @ [_, ..] = registry.postroom.config.agent.agent_names().as_slice() {
        about += &format!(" The named agents are: {}.", names.join(", "));
    }
    registry.add("spawn_subagent", &about, plain, spawn);
    registry.add("send_message_to_subagent", "Answer a sub-agent's question, or give it more to do.", plain, message);
    registry.add("cancel_subagent", "Stop a sub-agent.", planned, cancel);
    registry.add("get_subagent_status", "A sub-agent's state, its answer and its hand-off.", plain, status);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Spawning {
    task: String,
    /// `minimal` passes on only what you give here. `llm_generated` adds a short summary of this conversation.
    #[serde(default, alias = "context_strategy")]
    handoff: Strategy,
    /// The facts that it needs.
    context: Option<String>,
    /// Pass on the user's own words too.
    #[serde(default)]
    include_request: bool,
    /// A named agent.
    agent: Option<String>,
    /// Only these of your tools.
    tools: Option<Vec<String>>,
    /// Return at once instead of waiting for its answer.
    #[serde(default)]
    background: bool,
}

async fn spawn(postroom: Arc<Postroom>, asked: Spawning, call: Call) -> Answer {
    if asked.tools.as_ref().is_some_and(|tools| tools.len() > MAX_PATTERNS) {
        return Err(ToolError::Failed(format!("name at most {MAX_PATTERNS} tools")));
    }
    let brief = Brief { agent: asked.agent, rights: call.caller.rights().narrowed(asked.tools), ..Brief::default() };
    let (task, context) = (&asked.task, asked.context.as_deref());
    let slice = Slice { task, context, request: asked.include_request, strategy: asked.handoff };
    let run = start(&postroom, &run_of(&call), brief, slice, &call).await?;
    report(&postroom, &run, &run, !asked.background, &call).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Message {
    subagent_id: RunId,
    message: String,
    /// Return at once instead of waiting for its answer.
    #[serde(default)]
    background: bool,
}

async fn message(postroom: Arc<Postroom>, asked: Message, call: Call) -> Answer {
    let (first, _) = find(&postroom, &asked.subagent_id, &call).await?;
    let brief = Brief {
        agent: first.agent.clone(),
        rights: call.caller.rights().meet(&first.brief.rights),
        ..Brief::default()
    };
    let run = start(&postroom, &first.id, brief, Slice { task: &asked.message, ..Slice::default() }, &call).await?;
    report(&postroom, &first, &run, !asked.background, &call).await
}

fn run_of(call: &Call) -> RunId {
    RunId::derive(&[call.id.as_str()])
}

fn conversation(postroom: &Postroom, subagent: &RunId) -> KeyedHash {
    postroom.store.keys().hash("subagent", subagent.as_str())
}

/// The run of this call, which is stored only the first time.
async fn start(
    postroom: &Postroom,
    subagent: &RunId,
    brief: Brief,
    slice: Slice<'_>,
    call: &Call,
) -> Result<Run, ToolError> {
    let (Postroom { config, store, .. }, id) = (postroom, run_of(call));
    if let Some(run) = store.run(&id).await? {
        return Ok(run);
    }
    if !config.has_agent() {
        return Err(ToolError::failed(NO_MODEL));
    }
    if slice.task.trim().is_empty() {
        return Err(ToolError::failed("the sub-agent must be told what to do"));
    }
    let profile = config.agent.profile(brief.agent.as_deref());
    let profile = profile.ok_or_else(|| ToolError::failed("no agent has that name; leave `agent` out"))?;
    let parent = match &call.caller.who {
        Who::Run(parent) => store.run(parent).await?,
        _ => None,
    };
    let depth = parent.as_ref().map_or(0, |parent| parent.brief.depth) + 1;
    if let Some(parent) = &parent
        && (depth > MAX_DEPTH || store.family_size(&parent.root).await? >= MAX_FAMILY)
    {
        return Err(ToolError::failed("no more sub-agents can be started from here; do the task yourself"));
    }
    let (task, handoff) = handoff::prepare(postroom, parent.as_ref(), &profile, slice).await?;
    let new = NewRun {
        parent: parent.map(|parent| parent.id),
        conversation: Some(conversation(postroom, subagent)),
        ..NewRun::new(id, task, Brief { handoff: Some(handoff), depth, ..brief })
    };
    call.caller.confides_in(postroom, &new.id).await?;
    store.start_runs(vec![new], Utc::now()).await?.pop().ok_or_else(unknown)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    subagent_id: RunId,
}

async fn cancel(postroom: Arc<Postroom>, Which { subagent_id }: Which, call: Call) -> Answer {
    let (first, _) = find(&postroom, &subagent_id, &call).await?;
    let mut stopped = false;
    for run in postroom.store.conversation(&conversation(&postroom, &first.id), MAX_FAMILY).await? {
        stopped |= postroom.store.cancel_run(&run.id, call.caller.actor(), Utc::now()).await?;
    }
    Ok(if stopped { "The sub-agent is cancelled." } else { "The sub-agent had already ended." }.into())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    subagent_id: RunId,
    /// Wait until it has answered.
    #[serde(default)]
    wait: bool,
}

async fn status(postroom: Arc<Postroom>, Status { subagent_id, wait }: Status, call: Call) -> Answer {
    let (first, latest) = find(&postroom, &subagent_id, &call).await?;
    // Waiting only for younger runs cannot form a circle.
    let is_younger = match &call.caller.who {
        Who::Run(own) => postroom.store.run(own).await?.is_some_and(|own| own.seq < latest.seq),
        _ => true,
    };
    report(&postroom, &first, &latest, wait && is_younger, &call).await
}

/// A sub-agent's first run and its latest. Its id is no secret, so it exists only for those who may see what it read.
async fn find(postroom: &Postroom, id: &RunId, call: &Call) -> Result<(Run, Run), ToolError> {
    if !call.caller.may_hear_from(postroom, id).await? {
        return Err(unknown());
    }
    let latest = postroom.store.conversation(&conversation(postroom, id), 1).await?.pop();
    postroom.store.run(id).await?.zip(latest).ok_or_else(unknown)
}

fn unknown() -> ToolError {
    ToolError::failed("there is no such sub-agent")
}

async fn report(postroom: &Postroom, first: &Run, latest: &Run, wait: bool, call: &Call) -> Answer {
    if wait && !latest.state.has_ended() {
        return Err(ToolError::Waiting(Wait::Run(latest.id.clone())));
    }
    call.caller.confides_in(postroom, &latest.id).await?;
    if first.marked || latest.marked {
        call.caller.mark();
    }
    let answer = latest.final_answer.as_deref().and_then(|answer| serde_json::from_str::<Value>(answer).ok());
    json(&json!({
        "subagent_id": first.id, "state": latest.state, "answer": answer, "error": latest.error,
        "tokens_used": latest.metrics.tokens(), "handoff": first.handoff, "handoff_text": first.task,
    }))
}
