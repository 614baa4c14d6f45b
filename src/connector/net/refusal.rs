//! A mail service's refusal of an HTTP call, and whether it is about one mail or about all.

use crate::domain::failure::{Failure, FailureKind};

/// A failure with what the service said, for the callers that branch on it.
#[derive(Debug)]
pub struct Refusal {
    pub failure: Failure,
    /// `None` if no answer came.
    pub status: Option<u16>,
    /// The service's error code, where it is a known one.
    pub code: Option<&'static str>,
    /// The service itself says that the thing is not there. A proxy's 404 proves nothing.
    pub not_found: bool,
}

impl Refusal {
    /// For an answer that has no error code.
    pub fn new(failure: Failure, status: u16) -> Self {
        Self { failure, status: Some(status), code: None, not_found: false }
    }

    /// The request was understood to be wrong, so it had no effect, and another form of it may work.
    pub fn is_bad_request(&self) -> bool {
        matches!(self.status, Some(400 | 415 | 422)) && self.failure.kind == FailureKind::Permanent
    }

    /// Any other call would fare no better just now.
    pub fn is_outage(&self) -> bool {
        matches!(self.status, None | Some(401 | 429 | 502 | 503))
    }

    /// An outage, or a refusal that only a person can lift.
    pub fn ails_all(&self) -> bool {
        self.is_outage() || self.failure.kind == FailureKind::Blocked
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, status: None, code: None, not_found: false }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.failure
    }
}

/// `None` for what the service says is not there.
pub fn if_found<T>(result: Result<T, Refusal>) -> Result<Option<T>, Refusal> {
    match result {
        Err(refusal) if refusal.not_found => Ok(None),
        result => result.map(Some),
    }
}

/// Sorts one mail's failure, the inner one, from a failure that ails them all.
pub fn own_failure<T>(result: Result<T, Refusal>) -> Result<Result<T, Failure>, Failure> {
    match result {
        Err(refusal) if refusal.ails_all() => Err(refusal.failure),
        result => Ok(result.map_err(Failure::from)),
    }
}
