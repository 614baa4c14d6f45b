//! Timers. One that a caller sets wakes the agent with that caller's mark and rights.

use std::sync::Arc;

use chrono::Utc;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Registry, json, plain};
use crate::agent::tool::{Call, Spec, ToolError};
use crate::config::value::{one_or_more, optional_scalar};
use crate::config::{NO_FILE, timer};
use crate::domain::action::Destination;
use crate::installation::Postroom;
use crate::store::TimerView;

const PAGE: usize = 50;

pub(super) fn register(registry: &mut Registry<'_>) {
    registry.add("set_timer", "Wake the agent once, later, with a text.", Spec::effect, once);
    registry.add("set_recurring_timer", "Wake the agent again and again with a text.", Spec::effect, recurring);
    registry.add("cancel_timer", "Cancel a timer.", Spec::effect, cancel);
    registry.add("list_timers", "List the timers, 50 at a time.", plain, list);
    registry.add("get_timer_status", "When a timer is next due, and how often it has fired.", plain, status);
}

#[derive(Deserialize, JsonSchema)]
struct Common {
    /// What to do then. Nothing else of this conversation is remembered.
    text: String,
    name: Option<String>,
    /// The channels that get the answer.
    #[serde(default, deserialize_with = "one_or_more")]
    notify: Vec<String>,
    /// A named agent or a workflow, or `none` to send the text itself.
    agent: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Once {
    #[serde(flatten)]
    common: Common,
    /// Such as `90s` or `2h`. Give this or `at`.
    #[serde(default, deserialize_with = "optional_scalar")]
    after: Option<String>,
    /// Such as `2027-03-04 09:00`, in the owner's zone.
    at: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Recurring {
    #[serde(flatten)]
    common: Common,
    /// Such as `1h`. Give this or `cron`.
    #[serde(default, deserialize_with = "optional_scalar")]
    every: Option<String>,
    /// Such as `0 9 * * mon`.
    cron: Option<String>,
    /// With `every`, the most times to fire.
    count: Option<u64>,
}

async fn once(postroom: Arc<Postroom>, Once { common, after, at }: Once, call: Call) -> Answer {
    set(&postroom, common, timer::Spec { after, at, ..Default::default() }, &call).await
}

async fn recurring(postroom: Arc<Postroom>, Recurring { common, every, cron, count }: Recurring, call: Call) -> Answer {
    set(&postroom, common, timer::Spec { every, cron, count, ..Default::default() }, &call).await
}

async fn set(
    postroom: &Postroom,
    Common { text, name, notify, agent }: Common,
    when: timer::Spec,
    call: &Call,
) -> Answer {
    let (spec, now) = (timer::Spec { text, name, notify, agent, ..when }, Utc::now());
    let mut timer = spec.resolve(&postroom.config, now).map_err(|invalid| ToolError::Failed(invalid.to_string()))?;
    if postroom.config.is_unconfigured() && !postroom.store.has_ever_started().await? {
        return Err(ToolError::Failed(format!("nothing would fire this timer: {NO_FILE}")));
    }
    let quotes = call.caller.quotes(postroom).await?;
    let named: Vec<_> = timer.notify.iter().cloned().map(Destination::Channel).collect();
    let channels = if named.is_empty() { postroom.config.team_channels() } else { named };
    // The whole team sees a timer's text in the console.
    if let Some(source) = quotes.hidden_from_team(&channels) {
        return Err(ToolError::Failed(format!(
            "you have read messages of the source `{source}`, and a timer would show its text to people who may not see them"
        )));
    }
    timer.wake.rights = call.caller.rights();
    json(&postroom.store.add_timer(&timer, now).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    /// The timer's id or name.
    #[serde(alias = "timer_id")]
    id: String,
}

async fn cancel(postroom: Arc<Postroom>, Which { id }: Which, call: Call) -> Answer {
    json(&shown(postroom.store.cancel_timer(&id, Utc::now()).await?.ok_or_else(gone)?, &call))
}

async fn status(postroom: Arc<Postroom>, Which { id }: Which, call: Call) -> Answer {
    json(&shown(postroom.store.timer(&id).await?.ok_or_else(gone)?, &call))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Page {
    /// For the next page: the last `seq` seen.
    #[serde(default)]
    after_seq: u64,
}

async fn list(postroom: Arc<Postroom>, Page { after_seq }: Page, call: Call) -> Answer {
    let timers = postroom.store.timers(after_seq, PAGE).await?;
    json(&timers.into_iter().map(|timer| shown(timer, &call)).collect::<Vec<_>>())
}

/// A marked timer's text is outside text.
fn shown(timer: TimerView, call: &Call) -> TimerView {
    if timer.marked {
        call.caller.mark();
    }
    timer
}

fn gone() -> ToolError {
    ToolError::failed("there is no such timer: it has fired for the last time, was cancelled, or was never set")
}
