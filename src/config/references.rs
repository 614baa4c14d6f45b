//! The names and actions that a `[[route]]` waits for. A mistyped one would match nothing, and nobody would notice.

use super::{Config, ConfigError, typing, unknown};
use crate::domain::message::EventType;
use crate::domain::route::{BUILT_IN_SOURCES, PULL_REQUEST_ACTIONS, Route};

/// A name this close to a known one is a slip of the finger, and not a timer that is yet to come.
const MAX_SLIPS: usize = 2;
/// Among shorter names, two slips can turn any word into another.
const CHARS_PER_SLIP: usize = 3;

pub(super) fn check(mut config: Config) -> Result<Config, ConfigError> {
    for action in config.routes.iter_mut().flat_map(|route| &mut route.actions) {
        *action = typing::plain_key(action);
    }
    let timers = config.timers.iter().filter_map(|timer| timer.name.as_deref());
    let sources: Vec<_> = config.source_names().into_iter().chain(timers).chain(BUILT_IN_SOURCES).collect();
    let mut warnings = Vec::new();
    for (number, route) in (1..).zip(&config.routes) {
        let refuse = |problem| ConfigError(format!("route {number}: {problem}"));
        unknown::check("action", &route.actions, &PULL_REQUEST_ACTIONS).map_err(refuse)?;
        for name in route.sources.iter().filter(|name| !sources.contains(&name.as_str())) {
            let problem = unknown::name("source", name, &sources);
            if route.event_types == [EventType::TimerTrigger] || may_match_a_timer(route) && !is_slip(name, &sources) {
                warnings.push(format!("route {number}: {problem}. That name matches nothing until a timer has it"));
            } else {
                let advice = ". For a timer that you add later, write a route with `event_type = \"timer_trigger\"`";
                return Err(refuse(problem + if may_match_a_timer(route) { advice } else { "" }));
            }
        }
    }
    config.warnings.extend(warnings);
    Ok(config)
}

fn may_match_a_timer(route: &Route) -> bool {
    let wants_a_pull_request = [&route.actions, &route.repositories, &route.reviewers].iter().any(|it| !it.is_empty());
    !wants_a_pull_request && (route.event_types.is_empty() || route.event_types.contains(&EventType::TimerTrigger))
}

fn is_slip(name: &str, known: &[&str]) -> bool {
    let allowed = MAX_SLIPS.min(name.chars().count() / CHARS_PER_SLIP);
    known.iter().any(|known| strsim::damerau_levenshtein(&name.to_lowercase(), &known.to_lowercase()) <= allowed)
}
