//! What the verification of a series found.

use std::fmt;
use std::path::Path;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{Member, Remembered, Series, name};
use crate::domain::text::count;
use crate::evidence::audit::Audit;
use crate::evidence::manifest::Status;
use crate::evidence::standing::OpenItems;
use crate::evidence::verify::{Signer, Trusted};
use crate::evidence::wording;

/// Further problems are only counted.
const MAX_PROBLEMS: usize = 200;

/// Everything but the problems holds only when `valid` does.
#[derive(Debug, Serialize)]
pub struct Verdict {
    pub valid: bool,
    /// How many are sealed.
    pub bundles: usize,
    pub problems: Vec<String>,
    pub signer: Signer,
    /// The bundles that record a replacement of the signing key.
    pub new_signers: Vec<String>,
    pub begins: Option<Bound>,
    pub ends: Option<Bound>,
    /// The sealed bundles that are `failed` or `blocked`.
    pub not_completed: usize,
    /// What stands at the end.
    pub standing: OpenItems,
    /// Not so for a series that has only format 1 and begins in mid-ledger, since more may stand from before it.
    pub standing_is_whole: bool,
    /// Exports, preflight and acceptance bundles. They were checked, and are no part of the chain.
    pub others: usize,
    /// Files, links and folders that are no bundles.
    pub passed_over: u64,
    /// The bundle at the earlier checkpoint.
    pub extends: Option<String>,
    /// For the next review. Only a valid series has one.
    #[serde(skip)]
    pub end: Option<Remembered>,
    #[serde(skip)]
    further_problems: usize,
}

/// One end of a series.
#[derive(Debug, Serialize)]
pub struct Bound {
    pub bundle: String,
    pub entry: u64,
    pub at: DateTime<Utc>,
}

impl Verdict {
    pub(super) fn new(series: &Series, signer: Signer) -> Self {
        let bound = |member: &Member, entry| Bound { bundle: member.name(), entry, at: member.sealed_at };
        Self {
            valid: false,
            bundles: series.sealed.len(),
            problems: Vec::new(),
            signer,
            new_signers: Vec::new(),
            begins: series.sealed.first().map(|first| bound(first, first.start.n.saturating_add(1))),
            ends: series.sealed.last().map(|last| bound(last, last.end.n)),
            not_completed: series.sealed.iter().filter(|member| member.status != Status::Completed).count(),
            standing: OpenItems::default(),
            standing_is_whole: series.sealed.iter().any(|member| member.format >= 2 || member.start.n == 0),
            others: series.others.len(),
            passed_over: series.passed_over,
            extends: None,
            end: None,
            further_problems: 0,
        }
    }

    /// Takes over what is wrong with one bundle.
    pub(super) fn take(&mut self, dir: &Path, mut audit: Audit<'_>, trusted: &Trusted) {
        let name = name(dir);
        if audit.signer(trusted) == Signer::Untrusted {
            self.signer = Signer::Untrusted;
            if self.new_signers.last() == Some(&name) {
                audit.problem("it records that the signing key was replaced; get the new public key from the operator");
            }
        }
        audit.problems.iter().for_each(|problem| self.note(format!("{name}: {problem}")));
    }

    /// The breaks come first, since they are what a series adds.
    pub(super) fn conclude(&mut self, breaks: impl Iterator<Item = String>) {
        let of_bundles = std::mem::take(&mut self.problems);
        breaks.chain(of_bundles).for_each(|problem| self.note(problem));
        if self.further_problems > 0 {
            self.problems.push(format!("and {}", count(self.further_problems, "further problem")));
        }
        self.valid = self.problems.is_empty();
    }

    fn note(&mut self, problem: String) {
        if self.problems.len() < MAX_PROBLEMS { self.problems.push(problem) } else { self.further_problems += 1 }
    }

    /// Where the series begins and ends, and under which key, as names and values.
    pub fn particulars(&self) -> Vec<(&'static str, String)> {
        let place =
            |bound: &Bound| format!("{}, at entry {}, in {}", wording::time(bound.at), bound.entry, bound.bundle);
        let mut rows = Vec::new();
        rows.extend(self.begins.iter().map(|begins| match begins.entry {
            1 => ("begins", format!("{}; that is the ledger's first entry", place(begins))),
            _ => ("begins", format!("{}; earlier bundles are not here", place(begins))),
        }));
        rows.extend(self.ends.iter().map(|ends| ("ends", place(ends))));
        rows.extend(self.extends.iter().map(|bundle| ("checkpoint", format!("it extends the checkpoint at {bundle}"))));
        rows.push(("signer", wording::signer(self.signer).to_owned()));
        rows.extend(self.new_signers.iter().map(|bundle| ("new key", format!("the key was replaced in {bundle}"))));
        if self.others > 0 {
            rows.push(("also checked", format!("{} outside the chain", count(self.others, "bundle"))));
        }
        if self.passed_over > 0 {
            rows.push(("passed over", format!("{} (files, links, or folders that are no bundle)", self.passed_over)));
        }
        rows
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let series = format!("The series of {}", count(self.bundles, "sealed bundle"));
        if self.valid {
            write!(f, "{series} verifies: each is intact, and there is no gap, overlap or fork.")?;
        } else {
            write!(f, "{series} does NOT verify:")?;
            self.problems.iter().try_for_each(|problem| write!(f, "\n  - {problem}"))?;
        }
        self.particulars().iter().try_for_each(|(name, value)| write!(f, "\n  {name:<13} {value}"))?;
        if self.valid {
            let completed = self.bundles - self.not_completed;
            write!(f, "\n  {:<13} {completed} completed, {} failed or blocked", "statuses", self.not_completed)?;
            let caveat = "Going by these bundles alone, since format 1 does not say what stood before them:";
            let sentences = (!self.standing_is_whole).then(|| caveat.to_owned()).into_iter();
            for (index, sentence) in sentences.chain(wording::standing(&self.standing)).enumerate() {
                write!(f, "\n  {:<13} {sentence}", if index == 0 { "at the end" } else { "" })?;
            }
        }
        Ok(())
    }
}
