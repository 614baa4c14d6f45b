//! The results of the checks on one commit.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

pub const MAX_RESULTS: usize = 500;

/// Names a commit. A result is linked to its pull request by this, since a fork's checks name no pull request.
pub fn commit(repository: &str, hash: &str) -> String {
    format!("{repository} {hash}").to_lowercase()
}

/// The result of a job, of a whole suite of jobs, or of a commit status.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub suite: Option<u64>,
    pub is_whole_suite: bool,
    pub failed: bool,
    pub at: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checks(Vec<Check>);

impl Checks {
    /// A check that is run again replaces its earlier result.
    pub fn add(&mut self, check: Check) {
        let is_same = |known: &&mut Check| {
            (known.suite, known.is_whole_suite) == (check.suite, check.is_whole_suite)
                && (known.name == check.name || check.is_whole_suite && check.suite.is_some())
        };
        match self.0.iter_mut().find(is_same) {
            Some(known) if check.at >= known.at => *known = check,
            Some(_) => {}
            None => self.0.push(check),
        }
        if self.0.len() > MAX_RESULTS {
            self.0.remove(self.0.iter().position(|check| !check.failed).unwrap_or(0));
        }
    }

    /// A suite is named only if none of its jobs is, and one that has since passed clears its jobs.
    pub fn failures(&self) -> Vec<&Check> {
        let counts = |check: &&Check| {
            let is_relative = |other: &&Check| {
                check.suite.is_some() && other.suite == check.suite && other.is_whole_suite != check.is_whole_suite
            };
            let mut relatives = self.0.iter().filter(is_relative);
            match check.is_whole_suite {
                true => !relatives.any(|job| job.failed),
                false => !relatives.any(|suite| !suite.failed && suite.at > check.at),
            }
        };
        self.0.iter().filter(|check| check.failed).filter(counts).collect()
    }
}
