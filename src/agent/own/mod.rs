//! Postroom's own tools and the collaboration tools. Their effects are actions, and their waits are rows.

mod calendar;
mod messages;
mod people;
mod subagents;
mod timers;

use std::sync::Arc;

use chrono::Utc;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::messages::note_target;
pub use self::people::RESPOND;
use super::tool::{self, Call, Spec, Tool, ToolError};
use crate::domain::action::{ActionState, Intent};
use crate::domain::id::ActionId;
use crate::installation::{Postroom, settle};
use crate::store::ActionView;

type Answer = Result<String, ToolError>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

struct Registry<'a> {
    postroom: &'a Arc<Postroom>,
    tools: Vec<Arc<dyn Tool>>,
}

pub fn tools(postroom: &Arc<Postroom>) -> Vec<Arc<dyn Tool>> {
    let mut registry = Registry { postroom, tools: Vec::new() };
    for register in [messages::register, calendar::register, people::register, timers::register, subagents::register] {
        register(&mut registry);
    }
    registry.tools
}

impl Registry<'_> {
    fn add<A, F>(
        &mut self,
        name: &str,
        description: &str,
        shape: fn(Spec) -> Spec,
        work: impl Fn(Arc<Postroom>, A, Call) -> F + Send + Sync + 'static,
    ) where
        A: JsonSchema + DeserializeOwned + 'static,
        F: Future<Output = Answer> + Send + 'static,
    {
        let (postroom, spec) = (self.postroom.clone(), shape(Spec::new::<A>(name, description)));
        self.tools.push(tool::from_fn(spec, move |arguments, call| work(postroom.clone(), arguments, call)));
    }
}

fn plain(spec: Spec) -> Spec {
    spec
}

/// An effect whose action has an id that follows from the call's, so that planning it again plans nothing.
fn planned(spec: Spec) -> Spec {
    spec.effect().repeatable()
}

fn json(value: &impl Serialize) -> Answer {
    serde_json::to_string(value).map_err(|error| ToolError::Failed(error.to_string()))
}

async fn perform(postroom: &Postroom, intent: Intent) -> Answer {
    let id = intent.id.clone();
    postroom.store.plan(vec![intent], Utc::now()).await?;
    outcome(postroom, &[id]).await
}

/// How the actions stand after their first attempt.
async fn outcome(postroom: &Postroom, ids: &[ActionId]) -> Answer {
    report(&settle(postroom, ids).await?)
}

fn report(actions: &[ActionView]) -> Answer {
    let report = json(&actions)?;
    let any = |state| actions.iter().any(|action| action.state == state);
    if any(ActionState::Unknown) {
        Err(ToolError::Unknown(report))
    } else if any(ActionState::Failed) {
        Err(ToolError::Failed(report))
    } else if any(ActionState::Ready) {
        Ok(format!("Not done yet. It is queued and Postroom keeps trying, so do not repeat it. {report}"))
    } else {
        Ok(report)
    }
}
