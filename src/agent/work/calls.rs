//! One call of a run: through the gate, stored as begun, made, stored with its result.

use anyhow::Result;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{Work, millis_since};
use crate::agent::todo;
use crate::agent::tool::{Call, Caller, ToolError, Wait, Who};
use crate::agent::toolbox::{Gate, as_object, invoke};
use crate::config::agent::Profile;
use crate::domain::id::CallId;
use crate::domain::llm::ToolCall;
use crate::domain::run::{Step, TodoItem, ToolOutcome};
use crate::domain::text::one_line;

const CUT_OFF: &str = "the call was cut off, and may have taken effect; check that before you repeat it";

impl Work<'_> {
    pub(super) async fn call(&self, profile: &Profile, asked: &ToolCall) -> Result<Step> {
        let (progress, rights) = (&self.progress, self.rights(profile));
        let call = Call {
            id: CallId::derive(&[self.run.id.as_str(), &progress.metrics.tool_calls_count.to_string()]),
            caller: Caller::new(Who::Run(self.run.id.clone()), rights.marked).with_rights(rights.clone()),
        };
        let began = Instant::now();
        let called = |outcome, result: String, todo: Option<Vec<TodoItem>>| Step::Called {
            iteration: progress.metrics.iterations,
            call: call.id.clone(),
            tool: one_line(&asked.name, 64),
            outcome,
            result,
            marked: call.caller.is_marked(),
            todo,
            left: progress.pending.len() - 1,
            millis: millis_since(began),
        };
        let tool = self.toolbox.find(&rights, &asked.name);

        let Some((_, arguments)) = progress.begun.clone() else {
            if self.time_left().is_zero() {
                return Ok(self.out_of_time());
            }
            let (tool, arguments) = match (tool, parse(&asked.arguments)) {
                (Ok(tool), Ok(arguments)) => (tool, arguments),
                (Err(why), _) => return Ok(called(ToolOutcome::Refused, why, None)),
                (_, Err(error)) => return Ok(called(ToolOutcome::Failed, error.to_string(), None)),
            };
            let (spec, name) = (tool.spec(), asked.name.clone());
            let may_have_run = progress.may_have_run.contains(&(name.clone(), arguments.clone()));
            return Ok(match self.toolbox.gate(spec, &arguments, &call, may_have_run).await? {
                Gate::Open(approval) => {
                    Step::Calling { call: call.id.clone(), tool: name, arguments, effect: spec.effect, approval }
                }
                Gate::Pending(approval) => Step::Waiting { on: approval.to_string() },
                Gate::Shut(why) => called(ToolOutcome::Refused, why, None),
            });
        };

        let result = match tool {
            _ if todo::NAMES.contains(&asked.name.as_str()) => todo::call(&asked.name, arguments, &progress.todo),
            Ok(tool) if self.call_is_ours || tool.spec().repeatable => {
                let made = timeout(self.time_left(), invoke(&*tool, arguments, &call, self.limits.result_bytes)).await;
                made.unwrap_or_else(|_| Err(ToolError::Unknown(CUT_OFF.into()))).map(|text| (text, None))
            }
            Err(why) if self.call_is_ours => Err(ToolError::Failed(why)),
            _ => Err(ToolError::Unknown(CUT_OFF.into())),
        };
        Ok(match result {
            Ok((text, todo)) => called(ToolOutcome::Done, text, todo),
            Err(ToolError::Failed(text)) => called(ToolOutcome::Failed, text, None),
            Err(ToolError::Unknown(text)) => called(ToolOutcome::Unknown, text, None),
            Err(ToolError::Waiting(Wait::Approval(id))) => Step::Waiting { on: id.to_string() },
            Err(ToolError::Waiting(Wait::Run(id))) => Step::Waiting { on: id.to_string() },
        })
    }
}

fn parse(arguments: &str) -> Result<Value, ToolError> {
    let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
    let broken = |error| ToolError::Failed(format!("bad arguments: they are not JSON ({error}); write them again"));
    as_object(serde_json::from_str(arguments).map_err(broken)?)
}
