//! Only a real call of a tool shows that a model can work as the agent: a request without tools may succeed where one
//! with tools is refused.

use serde_json::json;

use crate::config::Config;
use crate::connector::Checks;
use crate::connector::llm::{Llm, Request, ToolSpec, Turn};
use crate::domain::failure::{Failure, FailureKind};

const TOOL: &str = "current_time";
/// Postroom's own tools and one result of the default `max_result` take about this many tokens.
const USEFUL_CONTEXT: u64 = 16_000;

/// A model that cannot call tools still serves triage, so that is a warning.
pub async fn check(config: &Config, llm: &Llm, checks: &mut Checks) -> Result<(), Failure> {
    let Some(profile) = config.agent.profile(None).filter(|_| config.has_agent()) else { return Ok(()) };
    let llm = profile.model.map_or_else(|| llm.clone(), |model| llm.with_model(&model));
    let model = &llm.config().model;
    checks.begin("tools");
    let trouble = match call_and_answer(&llm, checks).await {
        Ok(true) => None,
        Ok(false) => Some("it answered without calling the tool".into()),
        Err(failure) if failure.kind == FailureKind::Permanent => Some(failure.text),
        Err(failure) => return Err(failure),
    };
    match (trouble, llm.context_length(&checks.receipts()).await) {
        (Some(why), _) => checks.warn(format!(
            "{model} cannot work as the agent, because {why}; choose a model that can call tools, or set \
             `enabled = false` under [agent]"
        )),
        (None, Some(context @ ..USEFUL_CONTEXT)) => checks.warn(format!(
            "{model} calls tools, but its context of {context} tokens is too small for most runs; start Ollama with \
             OLLAMA_CONTEXT_LENGTH=65536"
        )),
        (None, _) => checks.pass(format!("{model} called a tool and took its result")),
    }
    Ok(())
}

/// Returns whether the model made the call. The second request proves that the provider takes its reasoning back.
async fn call_and_answer(llm: &Llm, checks: &Checks) -> Result<bool, Failure> {
    let parameters = json!({ "type": "object", "properties": { "timezone": { "type": "string" } } });
    let mut request = Request {
        turns: vec![Turn::user(format!("What time is it in UTC? Call the tool {TOOL} to find out."))],
        tools: vec![ToolSpec { name: TOOL.into(), description: "Tell the date and the time.".into(), parameters }],
        ..Request::default()
    };
    let completion = llm.complete(&request, &checks.receipts()).await?;
    let calls = completion.tool_calls.clone();
    if calls.is_empty() {
        return Ok(false);
    }
    let now = chrono::Utc::now().to_rfc3339();
    request.turns.push(completion.into());
    let results =
        calls.into_iter().map(|call| Turn::ToolResult { call_id: call.id, text: now.clone(), is_error: false });
    request.turns.extend(results);
    llm.complete(&request, &checks.receipts()).await.map(|_| true)
}
