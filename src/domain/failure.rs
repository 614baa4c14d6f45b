//! What went wrong outside, as an instruction to the queue.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::scrub::scrub;
use crate::domain::text;

const MAX_TEXT_CHARS: usize = 600;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    /// Try again later.
    Transient,
    /// The same request can never work.
    Permanent,
    /// A credential is missing or refused, and the operator has to act.
    Blocked,
    /// The request went out and no answer came, so it may have taken effect.
    Unknown,
}

/// Connectors classify a failure; only the queue retries.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Failure {
    pub kind: FailureKind,
    /// For the operator: what happened and what to do. It never enters a bundle.
    pub text: String,
    /// The wait that the service asked for.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(kind: FailureKind, text: impl AsRef<str>) -> Self {
        Self { kind, text: text::one_line(&scrub(text.as_ref()), MAX_TEXT_CHARS), retry_after: None }
    }

    pub fn transient(text: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Transient, text)
    }

    pub fn permanent(text: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Permanent, text)
    }

    pub fn blocked(text: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Blocked, text)
    }

    pub fn unknown(text: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Unknown, text)
    }

    pub fn retry_after(self, wait: Option<Duration>) -> Self {
        Self { retry_after: wait, ..self }
    }

    /// For a failure of one part of a source. If it will last, the other parts keep their pace, and no more.
    pub fn of_a_part(self, poll: Duration) -> Self {
        let lasts = matches!(self.kind, FailureKind::Permanent | FailureKind::Blocked);
        Self { retry_after: self.retry_after.or(lasts.then_some(poll)), ..self }
    }
}

/// An error of the store, which may pass.
pub fn unstored(error: anyhow::Error) -> Failure {
    Failure::transient(format!("{error:#}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_stays_broken_is_asked_again_at_the_sources_pace_unless_the_service_names_a_wait() {
        let [poll, asked] = [600, 7].map(Duration::from_secs);
        let limited = Failure::blocked("").retry_after(Some(asked));
        let failures = [Failure::blocked(""), Failure::permanent(""), Failure::transient(""), limited];
        assert_eq!(failures.map(|it| it.of_a_part(poll).retry_after), [Some(poll), Some(poll), None, Some(asked)]);
    }
}
