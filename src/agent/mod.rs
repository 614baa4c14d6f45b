//! The agent: a stored loop in which a model calls tools.

pub mod builder;
pub mod event;
pub mod follow;
mod handoff;
pub mod local;
pub mod mcp;
mod own;
mod policy;
pub mod preflight;
mod privacy;
mod progress;
mod prompt;
mod request;
pub mod routed;
mod schema;
pub mod task;
mod todo;
pub mod tool;
pub mod toolbox;
pub mod wake;
mod work;
pub mod worker;

use std::sync::Arc;

use self::toolbox::Toolbox;
use crate::config::agent::Profile;
use crate::connector::llm::Llm;
use crate::installation::Postroom;

pub const NO_MODEL: &str = "the agent has no model; set `provider` and `model` under [llm], and leave [agent] enabled";

/// Every tool that the configuration gives.
pub fn toolbox(postroom: &Arc<Postroom>) -> Arc<Toolbox> {
    Arc::new(Toolbox::new(postroom, local::tools(&postroom.config), mcp::Servers::start(&postroom.config, None)))
}

fn model(postroom: &Postroom, profile: &Profile) -> Option<Llm> {
    let llm = postroom.connectors.llm.as_ref()?;
    Some(profile.model.as_ref().map_or_else(|| llm.clone(), |model| llm.with_model(model)))
}
