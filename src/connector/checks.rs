//! What the preflight finds, one line for each credential and capability.

use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::entry::CheckOutcome;
use crate::evidence::receipt::{Receipt, Receipts};

#[derive(Debug)]
pub struct Check {
    pub capability: &'static str,
    pub outcome: CheckOutcome,
    /// For the operator, with what to do about a failure. It never enters a bundle.
    pub detail: String,
    pub receipts: Vec<Receipt>,
}

/// A connector names each capability as it comes to it, so that `?` can end the preflight at any point.
#[derive(Debug, Default)]
pub struct Checks {
    receipts: Receipts,
    current: &'static str,
    done: Vec<Check>,
}

impl Checks {
    /// The calls made with these receipts are filed under the next outcome.
    pub fn receipts(&self) -> Receipts {
        self.receipts.clone()
    }

    pub fn begin(&mut self, capability: &'static str) {
        self.current = capability;
    }

    pub fn pass(&mut self, detail: impl Into<String>) {
        self.conclude(CheckOutcome::Ok, detail.into());
    }

    pub fn warn(&mut self, detail: impl Into<String>) {
        self.conclude(CheckOutcome::Warning, detail.into());
    }

    pub fn fail(&mut self, failure: Failure) {
        let outcome = if failure.kind == FailureKind::Blocked { CheckOutcome::Blocked } else { CheckOutcome::Failed };
        self.conclude(outcome, failure.text);
    }

    fn conclude(&mut self, outcome: CheckOutcome, detail: String) {
        self.done.push(Check { capability: self.current, outcome, detail, receipts: self.receipts.take() });
    }

    pub fn finish(mut self, result: Result<(), Failure>) -> Vec<Check> {
        if let Err(failure) = result {
            self.fail(failure);
        }
        self.done
    }
}
