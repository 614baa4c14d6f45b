//! Every tool that there is, under the operator's policy.

use std::sync::Arc;

use chrono::Utc;
use serde_json::Value;

use super::tool::{Call, Caller, Permission, Spec, Tool, ToolError, ToolSet, Wait};
use crate::case::ApprovalState;
use crate::daemon::Postroom;
use crate::id::{self, CallId};
use crate::scrub::scrub;

pub struct Toolbox {
    postroom: Arc<Postroom>,
    /// Postroom's own and the collaboration tools.
    own: Vec<Arc<dyn Tool>>,
    local: Vec<Arc<dyn Tool>>,
    changing: Option<Arc<dyn ToolSet>>,
}

impl Toolbox {
    pub fn new(postroom: &Arc<Postroom>, local: Vec<Arc<dyn Tool>>, changing: Option<Arc<dyn ToolSet>>) -> Self {
        Self { postroom: postroom.clone(), own: Vec::new(), local, changing }
    }

    fn all(&self) -> impl Iterator<Item = Arc<dyn Tool>> {
        let changing = self.changing.iter().flat_map(|set| set.tools());
        self.own.iter().chain(&self.local).cloned().chain(changing)
    }

    /// Every tool, the denied ones too, each with the permission that holds for it.
    pub fn list(&self) -> Vec<Spec> {
        self.all().map(|tool| tool.spec().clone()).collect()
    }

    /// What the MCP server offers: Postroom's own and the collaboration tools, less the denied ones.
    pub fn offered(&self) -> Vec<Spec> {
        self.own.iter().map(|tool| tool.spec().clone()).filter(|spec| spec.permission != Permission::Deny).collect()
    }

    /// One call outside a run. One that needs approval asks for it and fails as `Waiting`.
    pub async fn call(&self, caller: &Caller, name: &str, arguments: Value) -> Result<String, ToolError> {
        let Postroom { config, store, .. } = &*self.postroom;
        let tool = self.all().find(|tool| tool.spec().name == name && tool.spec().permission != Permission::Deny);
        let tool = tool.ok_or_else(|| ToolError::Failed(format!("there is no tool `{name}`")))?;
        let spec = tool.spec();
        let marked_effect = spec.permission == Permission::Allow && spec.effect && caller.is_marked();
        if spec.permission == Permission::Approve || marked_effect {
            let (question, now) = (format!("Call {name} with {arguments}?"), Utc::now());
            let asked = store.ask(&question, false, now + config.approval_timeout, &config.approval_channels(), now);
            let approval = asked.await?;
            if approval.state != ApprovalState::Approved {
                return Err(ToolError::Waiting(Wait::Approval(approval.id)));
            }
        }
        if spec.outside {
            caller.mark();
        }
        let call = Call { id: CallId::derive(&[&id::random()]), caller: caller.clone() };
        tool.call(arguments, &call).await.map(|text| scrub(&text).into_owned())
    }
}
