//! One turn of the model: what it is shown, and what is kept of its answer.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::Utc;

use super::Work;
use crate::agent::tool::Spec;
use crate::agent::{model, prompt};
use crate::config::agent::Profile;
use crate::connector::llm::{Completion, Request, Stop, ToolSpec};
use crate::domain::failure::Failure;
use crate::domain::run::{RunEnding, Step};
use crate::domain::text::count;

const MAX_CALLS_PER_TURN: usize = 32;

impl Work<'_> {
    /// It counts only what the run may see.
    pub(super) async fn status(&self) -> Result<String> {
        let (config, view) = (&self.postroom.config, &self.run.brief.rights.view);
        let store = self.postroom.store.seen_by(view.clone());
        let overview = store.overview(&config.sources_in(view), Utc::now()).await?;
        Ok(prompt::status(&self.progress, &self.limits, &overview, &config.owner, Utc::now()))
    }

    pub(super) async fn think(&self, profile: &Profile) -> Result<Step> {
        let (config, progress) = (&self.postroom.config, &self.progress);
        let Some(llm) = model(self.postroom, profile) else {
            return Ok(self.fail(RunEnding::Broken, crate::agent::NO_MODEL));
        };
        let system = prompt::system(profile, &config.owner, self.run.handoff.is_some());
        let tools = self.tools(profile, llm.config().provider.max_tools);
        let tool_tokens = prompt::tokens(&serde_json::to_string(&tools)?);

        let mut turns = self.turns().await?;
        let task = turns.len().saturating_sub(progress.turns.len() + 1);
        for (after_task, status) in &progress.statuses {
            turns.get_mut(task + after_task).into_iter().for_each(|turn| turn.append(status));
        }
        let room = self.limits.context_tokens.saturating_sub(prompt::tokens(&system) + tool_tokens);
        let is_rewritten = prompt::fit(&mut turns, room);
        let text_tokens = prompt::tokens(&system) + prompt::tokens(&prompt::transcript(&turns));
        let mut request = Request { system, turns, tools, ..Request::default() };
        if is_rewritten {
            request.drop_bound_reasoning();
        }

        let read = |Completion { text, mut tool_calls, usage, stop, echo }, millis| {
            if stop == Stop::Filtered {
                return Err(Failure::permanent("the model, or its provider's filter, declined to answer"));
            }
            tool_calls.truncate(MAX_CALLS_PER_TURN);
            let (iteration, cut_off) = (progress.metrics.iterations + 1, stop == Stop::Length);
            // A local server drops the tools in silence when the model's template has no place for them.
            let blind = tool_tokens > 2 * text_tokens && (text_tokens / 2..=text_tokens * 3 / 2).contains(&usage.input);
            let asked_bytes = request.text_bytes();
            Ok(Step::Thought { iteration, asked_bytes, text, tool_calls, echo, cut_off, blind, usage, millis })
        };
        let step = self.consult(profile, &request, read).await;
        let earlier = progress.asked.filter(|_| !is_rewritten);
        if let Step::Thought { usage, .. } = &step
            && let Err(failure) = llm.check_context(&request, usage.input, earlier, &self.receipts).await
        {
            return Ok(self.fail(RunEnding::ModelFailed, failure.text));
        }
        Ok(step)
    }

    fn tools(&self, profile: &Profile, limit: usize) -> Vec<ToolSpec> {
        let mut tools = self.toolbox.allowed(&self.rights(profile));
        for (server, left_out) in keep_within(limit, &mut tools, self.toolbox.servers.status().tools_by_server) {
            if self.progress.metrics.iterations == 0 {
                tracing::warn!(
                    "the model takes at most {limit} tools, so it is not shown {} of the MCP server `{server}`: {}; \
                     choose with `tools` in its [[mcp]], or under [agent]",
                    count(left_out.len(), "tool"),
                    left_out.join(", "),
                );
            }
        }
        let shown = |Spec { name, description, parameters, .. }| ToolSpec { name, description, parameters };
        tools.into_iter().map(shown).collect()
    }
}

/// Leaves out the last tools of whichever server has the most, so that a large server crowds out neither a small one
/// nor Postroom's own tools. Returns what it left out, by server.
fn keep_within(
    limit: usize,
    tools: &mut Vec<Spec>,
    mut by_server: BTreeMap<String, Vec<String>>,
) -> BTreeMap<String, Vec<String>> {
    let mut left_out = BTreeMap::<_, Vec<_>>::new();
    if tools.len() > limit {
        by_server.values_mut().for_each(|names| names.retain(|name| tools.iter().any(|tool| tool.name == *name)));
    }
    while tools.len() > limit
        && let Some((server, names)) = by_server.iter_mut().max_by_key(|(_, names)| names.len())
        && let Some(name) = names.pop()
    {
        tools.retain(|tool| tool.name != name);
        left_out.entry(server.clone()).or_default().insert(0, name);
    }
    left_out
}
