//! Every tool that there is, under the operator's policy.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use serde_json::Value;

use super::mcp::Servers;
use super::policy;
use super::tool::{Call, Caller, Permission, Spec, Tool, ToolError, Wait, Who};
use super::{own, request, todo};
use crate::domain::action::Mode;
use crate::domain::case::ApprovalState;
use crate::domain::id::{self, ApprovalId, CallId};
use crate::domain::rights::{self, Rights};
use crate::domain::run::ToolOutcome;
use crate::domain::scrub::scrub;
use crate::domain::text;
use crate::evidence::agent::{AgentEvent, ToolName};
use crate::installation::Postroom;

/// A server that takes longer joins the run at a later step.
const WAIT_FOR_SERVERS: Duration = Duration::from_secs(15);
/// Outside a run no context has to hold it.
const MAX_RESULT_BYTES: usize = 4 << 20;

pub struct Toolbox {
    pub postroom: Arc<Postroom>,
    /// Postroom's own and the collaboration tools.
    own: Vec<Arc<dyn Tool>>,
    local: Vec<Arc<dyn Tool>>,
    pub servers: Servers,
}

/// Whether a call may go ahead.
pub(super) enum Gate {
    /// With the approval that opened it, if it needed one.
    Open(Option<ApprovalId>),
    Pending(ApprovalId),
    Shut(String),
}

impl Toolbox {
    pub fn new(postroom: &Arc<Postroom>, local: Vec<Arc<dyn Tool>>, servers: Servers) -> Self {
        let local = local.into_iter().chain(todo::tools()).collect();
        Self { postroom: postroom.clone(), own: own::tools(postroom), local, servers }
    }

    /// With none of Postroom's own, for a program that brings its tools.
    pub(super) fn without_own(self) -> Self {
        Self { own: Vec::new(), ..self }
    }

    /// Of two tools with one name the first counts, so no server can stand in for a tool of Postroom's.
    fn all(&self) -> Vec<Arc<dyn Tool>> {
        let mut names = std::collections::HashSet::new();
        let all = self.own.iter().chain(&self.local).cloned().chain(self.servers.tools());
        all.filter(|tool| names.insert(tool.spec().name.clone())).collect()
    }

    fn permission(&self, spec: &Spec) -> Permission {
        policy::permission(&self.postroom.config.agent.permissions, spec)
    }

    /// Every tool, the denied ones too, each with the permission that holds for it.
    pub fn list(&self) -> Vec<Spec> {
        self.all().iter().map(|tool| tool.spec().clone().permission(self.permission(tool.spec()))).collect()
    }

    /// What the MCP server offers: Postroom's own and the collaboration tools, less the denied ones.
    pub fn offered(&self) -> Vec<Spec> {
        let own = self.own.iter().map(|tool| tool.spec().clone().permission(self.permission(tool.spec())));
        own.filter(|spec| spec.permission != Permission::Deny).collect()
    }

    /// What a run's model is shown.
    pub(super) fn allowed(&self, rights: &Rights) -> Vec<Spec> {
        let useful = |spec: &Spec| spec.name != own::RESPOND && self.allows(rights, spec);
        self.all().iter().map(|tool| tool.spec().clone()).filter(useful).collect()
    }

    fn allows(&self, rights: &Rights, spec: &Spec) -> bool {
        let covered = rights.covers(&spec.name) || todo::NAMES.contains(&spec.name.as_str());
        spec.name == todo::FINAL_ANSWER || (covered && self.permission(spec) != Permission::Deny)
    }

    pub(super) async fn loaded(&self) {
        let _ = tokio::time::timeout(WAIT_FOR_SERVERS, self.servers.loaded()).await;
    }

    /// An entry that fits no tool is most likely mistyped, and then protects nothing.
    pub(super) fn warn_of_idle_permissions(&self) {
        let specs = self.list();
        for pattern in self.postroom.config.agent.permissions.keys() {
            if !specs.iter().any(|spec| rights::matches(pattern, &spec.name)) {
                tracing::warn!("`{pattern}` under [agent.permissions] fits no tool; `postroom tools list` shows them");
            }
        }
    }

    pub(super) fn find(&self, rights: &Rights, name: &str) -> Result<Arc<dyn Tool>, String> {
        let shown = text::one_line(name, 80);
        match self.all().into_iter().find(|tool| tool.spec().name == name) {
            Some(tool) if self.allows(rights, tool.spec()) => Ok(tool),
            Some(_) if rights.covers(name) => Err(format!("`{shown}` is denied; [agent.permissions] can allow it")),
            _ => {
                let likeness = |spec: &Spec| strsim::jaro_winkler(&shown, &spec.name);
                let nearest = self.allowed(rights).into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
                let hint = nearest.map(|spec| format!("; the nearest is `{}`", spec.name)).unwrap_or_default();
                Err(format!("you have no tool `{shown}`{hint}"))
            }
        }
    }

    /// The one place that decides. `may_have_run` says that the same call ended with no answer before.
    pub(super) async fn gate(&self, spec: &Spec, arguments: &Value, call: &Call, may_have_run: bool) -> Result<Gate> {
        if spec.effect && self.postroom.config.mode == Mode::Shadow {
            return Ok(Gate::Shut("Postroom is in shadow mode, so this was recorded and not performed".into()));
        }
        if spec.writes_for_all {
            let quotes = call.caller.quotes(&self.postroom).await?;
            if let Some(source) = quotes.hidden_from_team(&self.postroom.config.team_channels()) {
                return Ok(Gate::Shut(format!(
                    "you have read messages of the source `{source}`, which not everybody may see, and the workspace is \
                    open to everybody; put what you have to say into your answer"
                )));
            }
        }
        let why = match self.permission(spec) {
            _ if may_have_run && spec.effect => "The same call ended with no answer before, and may have taken effect.",
            Permission::Allow if spec.effect && call.caller.is_marked() => "",
            Permission::Allow | Permission::Trust => return Ok(Gate::Open(None)),
            Permission::Approve | Permission::Deny => "",
        };
        own::note_target(&self.postroom, &spec.name, arguments, call).await?;
        let id = ApprovalId::derive(&[call.id.as_str(), "gate"]);
        let question = request::about_call(&spec.name, arguments, why);
        let approval = request::ask(&self.postroom, id, &question, false, None, &call.caller).await?;
        Ok(match approval.state {
            ApprovalState::Approved => Gate::Open(Some(approval.id)),
            ApprovalState::Pending => Gate::Pending(approval.id),
            state => {
                let words = approval.answer.map(|words| format!(" The approver says: {words}")).unwrap_or_default();
                Gate::Shut(format!("this needs approval, and the request was {state}, so nothing was done.{words}"))
            }
        })
    }

    /// One call outside a run. One that needs approval asks for it and fails as `Waiting`; the same call then
    /// finds that approval, and uses it up.
    pub async fn call(&self, caller: &Caller, name: &str, arguments: Value) -> Result<String, ToolError> {
        let Postroom { config, store, .. } = &*self.postroom;
        let mut rights = caller.rights();
        if let Who::Client { approver } = caller.who {
            let offered = self.offered().into_iter().map(|spec| spec.name).collect();
            rights = Rights { for_approver: approver, ..rights.narrowed(Some(offered)) };
        }
        let tool = self.find(&rights, name).map_err(ToolError::Failed)?;
        let arguments = as_object(arguments)?;
        let key = store.keys().hash("call", format!("{:?} {:?} {name} {arguments}", caller.who, rights.view));
        let id = store.take_call(&key, Utc::now()).await?.unwrap_or_else(|| CallId::derive(&[&id::random()]));
        let call = Call { id, caller: caller.with_rights(rights) };
        let result = self.call_once(&*tool, arguments, &call).await;
        if let Err(ToolError::Waiting(_)) = result {
            store.keep_call(&key, &call.id, Utc::now() + 2 * config.approval_timeout, Utc::now()).await?;
        }
        result
    }

    async fn call_once(&self, tool: &dyn Tool, arguments: Value, call: &Call) -> Result<String, ToolError> {
        let (store, spec) = (&self.postroom.store, tool.spec());
        let name = ToolName::new(store.keys(), &spec.name);
        let (outcome, result) = match self.gate(spec, &arguments, call, false).await? {
            Gate::Pending(approval) => return Err(ToolError::Waiting(Wait::Approval(approval))),
            Gate::Shut(why) => (ToolOutcome::Refused, Err(ToolError::Failed(why))),
            Gate::Open(approval) => {
                if spec.effect {
                    let event =
                        AgentEvent::Calling { call: call.id.clone(), tool: name.clone(), effect: true, approval };
                    store.record(vec![event.outside_a_run()], Utc::now()).await?;
                }
                match invoke(tool, arguments, call, MAX_RESULT_BYTES).await {
                    Ok(text) => (ToolOutcome::Done, Ok(text)),
                    Err(error @ ToolError::Waiting(_)) => return Err(error),
                    Err(error @ ToolError::Unknown(_)) => (ToolOutcome::Unknown, Err(error)),
                    Err(error) => (ToolOutcome::Failed, Err(error)),
                }
            }
        };
        let event = AgentEvent::Called { call: call.id.clone(), tool: name, outcome, marked: call.caller.is_marked() };
        // The caller must learn how it went, or it would repeat an effect.
        if let Err(error) = store.record(vec![event.outside_a_run()], Utc::now()).await {
            tracing::error!("cannot record a tool's outcome: {error:#}");
        }
        result
    }
}

pub(super) fn as_object(arguments: Value) -> Result<Value, ToolError> {
    match arguments {
        Value::Null => Ok(Value::Object(Default::default())),
        Value::Object(_) => Ok(arguments),
        _ => Err(ToolError::failed("bad arguments: they must be a JSON object")),
    }
}

/// Calls a tool that has passed the gate.
pub(super) async fn invoke(tool: &dyn Tool, arguments: Value, call: &Call, limit: usize) -> Result<String, ToolError> {
    if tool.spec().outside {
        call.caller.mark();
    }
    let tidy = |text: String| text::cut(&scrub(&text), limit).to_owned();
    match tool.call(arguments, call).await {
        Ok(text) if text.len() > limit => Err(ToolError::Failed(format!(
            "the call worked, but its result of {} bytes is over the limit of {limit}; ask for less. It begins:\n{}",
            text.len(),
            tidy(text)
        ))),
        Ok(text) => Ok(tidy(text)),
        Err(ToolError::Failed(text)) => Err(ToolError::Failed(tidy(text))),
        Err(ToolError::Unknown(text)) => Err(ToolError::Unknown(tidy(text))),
        Err(waiting) => Err(waiting),
    }
}
