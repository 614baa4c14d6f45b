//! When the owner is free. It tells times only, so nothing that a stranger put in the calendar comes through.

use std::sync::Arc;

use chrono::{NaiveDate, NaiveTime, SubsecRound, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Registry, json, plain};
use crate::agent::tool::{Call, ToolError};
use crate::domain::local_time::to_utc;
use crate::domain::rights::View;
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;
use crate::meeting::calendar::Span;

const MAX_DAYS: u8 = 31;

pub(super) fn register(registry: &mut Registry<'_>) {
    registry.add("free_times", "When the owner's calendar is free, within working hours.", plain, free_times);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// The first day, as 2027-03-04. By default today.
    from: Option<NaiveDate>,
    /// How many days, at most 31. By default 7.
    days: Option<u8>,
    /// The shortest gap of use. By default 30.
    minutes: Option<u16>,
}

async fn free_times(postroom: Arc<Postroom>, Search { from, days, minutes }: Search, call: Call) -> Answer {
    let config = &postroom.config;
    let asker = if let View::Person(id) = call.caller.rights().view { config.person(&id) } else { None };
    let (connectors, owner, now) = (&postroom.connectors, asker.unwrap_or(&config.owner), Utc::now().trunc_subsecs(0));
    let today = now.with_timezone(&owner.timezone).date_naive();
    let day = Some(from.unwrap_or(today)).filter(|day| (*day - today).num_days().abs() <= 3660);
    let midnight = day.and_then(|day| to_utc(day.and_time(NaiveTime::MIN), owner.timezone));
    let midnight = midnight.ok_or_else(|| ToolError::failed("`from` must be within ten years"))?;
    let window =
        Span { start: midnight.max(now), end: midnight + TimeDelta::days(days.unwrap_or(7).min(MAX_DAYS).into()) };
    if window.end <= window.start {
        return Err(ToolError::failed("those days have passed"));
    }
    let mut theirs = connectors.sources.iter().filter(|source| config.person_of(&source.name).id == owner.id);
    let source = theirs.find(|source| source.connector.clone().calendar().is_some());
    let busy = connectors.busy(source, window, owner, &Receipts::default()).await;
    let mut busy: Vec<_> =
        busy.map_err(|failure| ToolError::Failed(failure.text))?.iter().map(|busy| busy.span).collect();
    busy.sort_unstable();

    let mut free = Vec::new();
    for (start, end) in owner.shifts_from(window.start).take_while(|(start, _)| *start < window.end) {
        let mut start = start.max(window.start);
        for taken in busy.iter().filter(|taken| taken.start < end) {
            free.push((start, taken.start));
            start = start.max(taken.end);
        }
        free.push((start, end));
    }
    free.retain(|(start, end)| *end - *start >= TimeDelta::minutes(minutes.unwrap_or(30).max(1).into()));
    let local = |time: &chrono::DateTime<Utc>| time.with_timezone(&owner.timezone).to_rfc3339();
    json(&free.iter().map(|(start, end)| json!({ "start": local(start), "end": local(end) })).collect::<Vec<_>>())
}
