//! The tools that need no store.

pub mod calculator;
mod command;
pub mod confine;
mod usage;
mod workspace;

use std::sync::Arc;

use chrono::{SecondsFormat, Utc};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub use self::workspace::Workspace;
use super::tool::{self, Spec, Tool, ToolError};
use crate::config::Config;

pub fn tools(config: &Config) -> Vec<Arc<dyn Tool>> {
    let workspace = Arc::new(Workspace::new(config));
    let plain = [calculator::tool(), current_time(config.owner.timezone)];
    plain.into_iter().chain(workspace::tools(&workspace)).chain(command::tools(&workspace, &config.workspace)).collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Place {
    /// Such as Asia/Shanghai. The default is the owner's.
    timezone: Option<String>,
}

fn current_time(owners: Tz) -> Arc<dyn Tool> {
    let spec = Spec::new::<Place>("current_time", "Tell the date and the time.");
    tool::from_fn(spec, move |place: Place, _| async move {
        let zone = place.timezone.map_or(Ok(owners), |name| name.trim().parse::<Tz>());
        let zone = zone.map_err(|_| ToolError::failed("`timezone` must be a name such as Europe/Berlin or UTC"))?;
        let now = Utc::now().with_timezone(&zone);
        let (time, weekday) = (now.to_rfc3339_opts(SecondsFormat::Secs, true), now.format("%A").to_string());
        Ok(json!({ "time": time, "weekday": weekday, "timezone": zone.name(), "unix": now.timestamp() }).to_string())
    })
}
