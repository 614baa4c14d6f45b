//! The results of checks, from the four events that tell of them and from the API's three lists. Pure.

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::payload::name;
use super::report::is_hash;
use crate::domain::pull::{self, Check, Report};

/// A run is often `cancelled` only because a newer push replaced it, so that is no failure.
const FAILURES: [&str; 4] = ["failure", "timed_out", "startup_failure", "error"];

/// Each is named as its webhook event is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    CheckRun,
    CheckSuite,
    WorkflowRun,
    Status,
}

impl Kind {
    /// The result that a delivery brings, if its check has ended.
    pub fn report(self, raw: &[u8]) -> Option<Report> {
        let payload: Value = serde_json::from_slice(raw).ok()?;
        let (row, hash) = match self {
            Self::Status => (&payload, "sha"),
            _ => (payload.get(<&str>::from(self))?, "head_sha"),
        };
        // An app is also told when somebody asks for a new run, and is shown the old result then.
        payload.get("action").is_none_or(|action| action == "completed").then_some(())?;
        let repository = name(payload.pointer("/repository/full_name")?.as_str()?);
        let hash = row.get(hash)?.as_str().filter(|hash| is_hash(hash))?;
        Some(Report::Check(pull::commit(&repository, hash), self.result(row)?))
    }

    /// None while the check is still running.
    pub fn result(self, row: &Value) -> Option<Check> {
        let text = |pointer: &str| row.pointer(pointer).and_then(Value::as_str);
        let (outcome, title, suite) = match self {
            Self::CheckRun => ("/conclusion", "/name", "/check_suite/id"),
            Self::CheckSuite => ("/conclusion", "/app/name", "/id"),
            Self::WorkflowRun => ("/conclusion", "/name", "/check_suite_id"),
            Self::Status => ("/state", "/context", "/check_suite_id"),
        };
        let outcome = text(outcome).filter(|outcome| *outcome != "pending")?;
        let times = ["/completed_at", "/updated_at", "/created_at"];
        let at = times.into_iter().find_map(|time| text(time)?.parse::<DateTime<Utc>>().ok());
        Some(Check {
            name: name(text(title).unwrap_or("a check")),
            suite: row.pointer(suite).and_then(Value::as_u64),
            is_whole_suite: matches!(self, Self::CheckSuite | Self::WorkflowRun),
            failed: FAILURES.contains(&outcome),
            at: at.unwrap_or_else(Utc::now),
        })
    }
}
