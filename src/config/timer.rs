//! `[[timer]]`.

use chrono_tz::Tz;

use super::agent::AgentConfig;
use super::document::Document;
use super::{ConfigError, Named};
use crate::timer::{Spec, Timer};

/// Checks each entry while its line is known, which is before the owner's time zone is.
pub(super) fn read(document: &mut Document<'_>, channels: &[&str]) -> Result<Vec<Named<Spec>>, ConfigError> {
    document.named_list("timer", |table| {
        table.finish(|spec: &Spec| spec.check(Tz::UTC, channels).map(drop).map_err(|invalid| invalid.to_string()))
    })
}

pub(super) fn resolve(
    specs: Vec<Named<Spec>>,
    zone: Tz,
    channels: &[&str],
    agents: &AgentConfig,
) -> Result<Vec<Timer>, ConfigError> {
    let resolve = |Named { name, config }| {
        let spec = Spec { name: Some(name.clone()), ..config };
        agents
            .check_choice(spec.agent.as_deref())
            .map_err(|problem| ConfigError(format!("timer `{name}`: {problem}")))?;
        spec.check(zone, channels).map_err(|invalid| ConfigError(format!("timer `{name}`: {invalid}")))
    };
    specs.into_iter().map(resolve).collect()
}
