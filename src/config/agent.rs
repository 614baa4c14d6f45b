//! `[agent]`, with its permissions, named agents and workflows.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::unknown;
use super::value::{Bytes, Period, one_or_more};
use crate::domain::message::EventType;

/// In place of an agent's name: wake none.
pub const NONE: &str = "none";
pub const TOP_SCORE: u8 = 10;
const MAX_WORKFLOW_STEPS: usize = 16;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    enabled: Option<bool>,
    instructions: String,
    model: Option<String>,
    tools: Option<Vec<String>>,
    min_score: Option<u8>,
    max_steps: Option<NonZeroU64>,
    max_time: Option<Period>,
    max_tokens: Option<NonZeroU64>,
    max_result: Option<Bytes>,
    context_tokens: Option<NonZeroU64>,
    /// How many runs routes may start in a day.
    daily_runs: Option<NonZeroU64>,
    /// What those runs may spend in a day.
    daily_tokens: Option<NonZeroU64>,
    /// Take no answer in plain text from a run that has called no tool.
    pub require_tool_call: bool,
    pub idle_after: Option<Period>,
    /// As `slack:ID` and `telegram:ID`.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub owners: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub private_fields: Vec<String>,
    /// By event type.
    on: BTreeMap<String, String>,
    /// By a tool's name or a pattern.
    pub permissions: BTreeMap<String, Permission>,
    named: Vec<Profile>,
    workflow: Vec<Workflow>,
}

/// From the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Permission {
    Deny,
    /// Each call needs approval.
    Approve,
    /// As an effect it needs approval once the caller is marked.
    Allow,
    /// No call needs approval.
    Trust,
}

/// One agent.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    #[serde(default)]
    pub instructions: String,
    pub model: Option<String>,
    /// Names and patterns.
    pub tools: Option<Vec<String>>,
    pub min_score: Option<u8>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    pub name: String,
    #[serde(alias = "steps")]
    pub step: Vec<Stage>,
}

/// A step of a workflow, which is a run of its own.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    pub name: String,
    pub task: String,
    pub agent: Option<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub needs: Vec<String>,
}

/// For one run.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub steps: u64,
    pub time: Duration,
    pub tokens: u64,
    pub result_bytes: usize,
    pub context_tokens: u64,
}

impl AgentConfig {
    pub fn is_enabled(&self) -> bool {
        self.enabled.unwrap_or(true)
    }

    pub fn limits(&self) -> Limits {
        Limits {
            steps: self.max_steps.map_or(20, NonZeroU64::get),
            time: Period::or_seconds(self.max_time, 600),
            tokens: self.max_tokens.map_or(400_000, NonZeroU64::get),
            result_bytes: self.max_result.map_or(32_000, |bytes| bytes.0),
            context_tokens: self.context_tokens.map_or(48_000, NonZeroU64::get),
        }
    }

    /// In runs and in tokens, for all that routes start.
    pub fn daily_budget(&self) -> (u64, u64) {
        (self.daily_runs.map_or(200, NonZeroU64::get), self.daily_tokens.map_or(2_000_000, NonZeroU64::get))
    }

    /// A named agent takes from `[agent]` what it does not say itself, and follows both sets of instructions.
    pub fn profile(&self, name: Option<&str>) -> Option<Profile> {
        let named = match name {
            Some(name) => Some(self.named.iter().find(|profile| profile.name == name)?),
            None => None,
        };
        let own = named.map_or("", |named| &named.instructions);
        Some(Profile {
            name: name.unwrap_or_default().into(),
            instructions: format!("{}\n\n{}", self.instructions.trim(), own.trim()).trim().into(),
            model: named.and_then(|named| named.model.clone()).or(self.model.clone()),
            tools: named.and_then(|named| named.tools.clone()).or(self.tools.clone()),
            min_score: named.and_then(|named| named.min_score).or(self.min_score).filter(|score| *score > 0),
        })
    }

    pub fn workflow(&self, name: &str) -> Option<&Workflow> {
        self.workflow.iter().find(|workflow| workflow.name == name)
    }

    pub fn agent_names(&self) -> Vec<&str> {
        self.named.iter().map(|profile| profile.name.as_str()).collect()
    }

    pub fn workflow_names(&self) -> Vec<&str> {
        self.workflow.iter().map(|workflow| workflow.name.as_str()).collect()
    }

    pub fn chosen_for(&self, event_type: EventType) -> Option<&str> {
        self.on.get(&event_type.to_string()).map(String::as_str)
    }

    /// Refuses a name that is neither an agent's nor a workflow's.
    pub fn check_name(&self, name: &str) -> Result<(), String> {
        let names = [self.agent_names(), self.workflow_names()].concat();
        let advice = if names.is_empty() { ", so add an [[agent.named]]" } else { "" };
        unknown::check("agent or workflow", [name], &names).map_err(|problem| problem + advice)
    }

    /// As `check_name`, for an event, which may also wake none.
    pub fn check_choice(&self, name: Option<&str>) -> Result<(), String> {
        name.filter(|name| *name != NONE).map_or(Ok(()), |name| self.check_name(name))
    }

    fn check(&self) -> Result<(), String> {
        let names = [self.agent_names(), self.workflow_names(), vec![NONE]].concat();
        if let Some(name) = names.iter().find(|name| names.iter().filter(|other| other == name).count() > 1) {
            return Err(format!("the name `{name}` is taken; give each agent and workflow its own"));
        }
        if self.named.iter().map(|named| named.min_score).chain([self.min_score]).any(|score| score > Some(TOP_SCORE)) {
            return Err(format!("`min_score` is from 1 to {TOP_SCORE}, or 0 for no reflection"));
        }
        let is_owner = |owner: &&String| match owner.split_once(':') {
            Some(("slack", id)) => super::slack::is_id(id),
            Some(("telegram", id)) => id.parse::<u64>().is_ok(),
            _ => false,
        };
        if let Some(bad) = self.owners.iter().find(|owner| !is_owner(owner)) {
            return Err(format!("the owner `{bad}` is not an id such as slack:U012AB3CD or telegram:123456789"));
        }
        for (event_type, name) in &self.on {
            if event_type.parse::<EventType>().is_err() {
                return Err(unknown::name("event type", event_type, <EventType as strum::VariantNames>::VARIANTS));
            }
            self.check_choice(Some(name))?;
        }
        self.workflow.iter().try_for_each(|workflow| {
            self.check_workflow(workflow).map_err(|problem| format!("workflow `{}`: {problem}", workflow.name))
        })
    }

    fn check_workflow(&self, workflow: &Workflow) -> Result<(), String> {
        if !(1..=MAX_WORKFLOW_STEPS).contains(&workflow.step.len()) {
            return Err(format!("give it 1 to {MAX_WORKFLOW_STEPS} steps"));
        }
        let steps: Vec<_> = workflow.step.iter().map(|stage| stage.name.as_str()).collect();
        for stage in &workflow.step {
            unknown::check("step", &stage.needs, &steps)
                .and_then(|()| unknown::check("agent", &stage.agent, &self.agent_names()))
                .map_err(|problem| format!("step `{}`: {problem}", stage.name))?;
        }
        let (mut left, mut done) = (Vec::from_iter(&workflow.step), Vec::new());
        while let Some(stuck) = left.first().copied() {
            let ready = left.extract_if(.., |stage| stage.needs.iter().all(|need| done.contains(&need))).next();
            let Some(stage) = ready else {
                return Err(format!("step `{}` needs a step that needs it in turn", stuck.name));
            };
            if done.contains(&&stage.name) {
                return Err(format!("two steps are named `{}`", stage.name));
            }
            done.push(&stage.name);
        }
        Ok(())
    }
}

pub(super) fn checked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<AgentConfig, D::Error> {
    let config = AgentConfig::deserialize(deserializer)?;
    config.check().map_err(|problem| D::Error::custom(format!("under [agent]: {problem}")))?;
    Ok(config)
}
