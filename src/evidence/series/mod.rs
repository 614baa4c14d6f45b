//! A folder of bundles, verified as one history.
//!
//! A few hundred bytes are kept of each bundle. The ledgers are streamed one after another, so the time grows with
//! their size, and the memory does not.

mod joins;
mod remembered;
mod verdict;

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, NaiveDate, Utc};
use serde::Deserialize;

pub use self::remembered::Remembered;
pub use self::verdict::Verdict;
use super::audit::{Audit, Known, parse_manifest};
use super::chain::{Head, Sha};
use super::entry::{Entry, Fact};
use super::folder::{self, MANIFEST, SUMMARY};
use super::keys::PUBLIC_KEY_FILE;
use super::manifest::{Manifest, Status};
use super::summary::Summary;
use super::verify::{Signer, Trusted};
use super::wording;

/// More than a century of hourly bundles.
const MAX_BUNDLES: usize = 1_000_000;

/// Is told how many bundles have been read, and of how many.
pub type Progress<'a> = &'a dyn Fn(usize, usize);

/// A sealed bundle, as it describes itself.
#[derive(Debug)]
pub struct Member {
    pub dir: PathBuf,
    pub format: u32,
    pub status: Status,
    pub sealed_at: DateTime<Utc>,
    pub start: Head,
    pub end: Head,
    manifest: Sha,
    previous: Option<Sha>,
    /// When the backup was made whose restore its ledger records. It is known once the bundle has been verified.
    restored: Option<DateTime<Utc>>,
}

/// Follows a series while it is verified.
pub trait Visitor {
    fn entry(&mut self, _bundle: &Member, _entry: &Entry) {}
    fn bundle(&mut self, _summary: &Summary) {}
}

impl Visitor for () {}

#[derive(Debug, Default)]
pub struct Series {
    /// In the order of the ledger.
    pub sealed: Vec<Member>,
    /// Bundles of other kinds, and those too damaged to tell, each with its time if it has one.
    others: Vec<(PathBuf, Option<DateTime<Utc>>)>,
    /// Files, links and folders that are no bundles.
    passed_over: u64,
}

impl Series {
    /// The bundles in `dir` or, if that is a bundle, it alone.
    pub fn find(dir: &Path) -> Result<Self> {
        let mut series = Self::default();
        if folder::holds_bundles(dir) {
            let unreadable = || format!("cannot read the folder {}", dir.display());
            for item in fs::read_dir(dir).with_context(unreadable)? {
                let item = item.with_context(unreadable)?;
                if folder::is_published(&item) && folder::is_bundle(&item.path()) {
                    series.add(item.path());
                } else {
                    series.passed_over += 1;
                }
                let fits = series.sealed.len() + series.others.len() <= MAX_BUNDLES;
                ensure!(fits, "{} holds more than {MAX_BUNDLES} bundles; review them in parts", dir.display());
            }
        } else {
            series.add(dir.to_owned());
        }
        series.sealed.sort_by(|a, b| (a.start.n, a.sealed_at, &a.dir).cmp(&(b.start.n, b.sealed_at, &b.dir)));
        series.others.sort();
        Ok(series)
    }

    fn add(&mut self, dir: PathBuf) {
        #[derive(Deserialize)]
        struct Range {
            start: Head,
            end: Head,
        }
        let signed = folder::read(&dir, MANIFEST).unwrap_or_default();
        let manifest = parse_manifest(&signed).ok();
        let range = || folder::read(&dir, SUMMARY).and_then(|bytes| folder::parse::<Range>(SUMMARY, &bytes)).ok();
        match (&manifest, manifest.as_ref().filter(|manifest| manifest.kind.is_sealed()).and_then(|_| range())) {
            (&Some(Manifest { format, status, created_at: sealed_at, previous, .. }), Some(Range { start, end })) => {
                let manifest = Sha::of(signed);
                self.sealed.push(Member {
                    dir,
                    format,
                    status,
                    sealed_at,
                    start,
                    end,
                    manifest,
                    previous,
                    restored: None,
                });
            }
            _ => self.others.push((dir, manifest.map(|manifest| manifest.created_at))),
        }
    }

    /// Only the bundles that were written on these days, and those too damaged to say when. A bundle next to
    /// them stays too if it does not join them, since that shows a gap at the period's edge.
    pub fn within(mut self, days: RangeInclusive<NaiveDate>) -> Self {
        let is_within = |member: &Member| days.contains(&member.sealed_at.date_naive());
        let is_broken_after =
            |at: usize| self.sealed.get(at..at + 2).is_some_and(|two| joins::breaks(two).next().is_some());
        let kept = match (self.sealed.iter().position(is_within), self.sealed.iter().rposition(is_within)) {
            (Some(first), Some(last)) => {
                let before = first.checked_sub(1).filter(|&at| is_broken_after(at));
                before.unwrap_or(first)..last + 1 + usize::from(is_broken_after(last))
            }
            _ => 0..0,
        };
        self.sealed = self.sealed.drain(kept).collect();
        self.others.retain(|(_, written)| written.is_none_or(|at| days.contains(&at.date_naive())));
        self
    }

    /// The gaps, overlaps and forks, going by what the bundles say of themselves.
    pub fn breaks(&self) -> Vec<String> {
        joins::breaks(&self.sealed).collect()
    }

    /// Verifies every bundle and how they join. `earlier` is an end that the series must extend.
    pub fn verify(
        &mut self,
        trusted: &Trusted,
        earlier: Option<&Remembered>,
        progress: Progress<'_>,
        visitor: &mut impl Visitor,
    ) -> Verdict {
        let total = self.sealed.len() + self.others.len();
        let mut verdict = Verdict::new(self, if trusted.is_empty() { Signer::Unchecked } else { Signer::Trusted });
        let mut walk = Walk { last: earlier.map(Last::from), visited: 0 };
        for (done, member) in self.sealed.iter_mut().enumerate() {
            progress(done, total);
            walk.step(member, trusted, &mut verdict, visitor);
        }
        for (done, (dir, _)) in (self.sealed.len()..).zip(&self.others) {
            progress(done, total);
            let mut audit = Audit::new(dir);
            if let Some(manifest) = audit.files() {
                audit.claims(&manifest, &mut None, |_| {});
            }
            verdict.take(dir, audit, trusted);
        }
        let empty = self.sealed.is_empty().then(|| "the folder holds no sealed bundle".to_owned());
        let unextended = earlier.and_then(|earlier| earlier.fault(&self.sealed));
        verdict.conclude(empty.into_iter().chain(unextended).chain(joins::breaks(&self.sealed)));
        verdict.extends = earlier.filter(|_| verdict.valid).map(|earlier| wording::id(&earlier.bundle));
        if let Some((member, Last { known: Some(known), .. })) = self.sealed.last().zip(walk.last) {
            verdict.standing = known.tracker.listed();
            verdict.end = verdict.valid.then(|| Remembered::of(member, &known));
        }
        verdict
    }
}

impl Member {
    /// Its folder's name, by which a reviewer finds it.
    pub fn name(&self) -> String {
        name(&self.dir)
    }
}

fn name(dir: &Path) -> String {
    wording::id(&dir.file_name().unwrap_or(dir.as_os_str()).to_string_lossy())
}

/// The way through the sealed bundles.
struct Walk {
    last: Option<Last>,
    /// The last entry that the visitor has seen. It sees none twice, even where bundles overlap.
    visited: u64,
}

/// The sealed bundle that was verified last.
struct Last {
    manifest: Sha,
    end: Head,
    format: u32,
    /// The SHA-256 of its public key's file.
    signer: Option<Sha>,
    /// Absent when its ledger could not be followed.
    known: Option<Known>,
}

impl Walk {
    fn step(&mut self, member: &mut Member, trusted: &Trusted, verdict: &mut Verdict, visitor: &mut impl Visitor) {
        let mut before =
            self.last.take().filter(|last| member.previous == Some(last.manifest) && member.start == last.end);
        let mut known = before.as_mut().and_then(|before| before.known.take());
        let (mut audit, mut restored, mut replaced_by) = (Audit::new(&member.dir), None, None);
        let manifest = audit.files();
        let summary = manifest.as_ref().and_then(|manifest| {
            audit.claims(manifest, &mut known, |entry| {
                match entry.fact {
                    Fact::Restored { backup_at } => restored = Some(backup_at),
                    Fact::SignerReplaced { key } => replaced_by = Some(key),
                    _ => {}
                }
                if entry.n > self.visited {
                    self.visited = entry.n;
                    verdict.begins.iter_mut().for_each(|begins| begins.at = begins.at.min(entry.at));
                    visitor.entry(member, entry);
                }
            })
        });
        summary.iter().for_each(|summary| visitor.bundle(summary));

        let key = manifest.iter().flat_map(|manifest| &manifest.files).find(|file| file.path == PUBLIC_KEY_FILE);
        let signer = key.map(|key| key.sha256);
        if let Some(before) = before.filter(|_| summary.is_some()) {
            if member.format < before.format {
                audit.problem(format!("it has format {}, after a bundle of format {}", member.format, before.format));
            }
            if before.signer.is_some() && before.signer != signer && replaced_by != signer {
                audit.problem("another key signed the bundle before it, and no replacement of the key is recorded");
            }
        }
        if replaced_by.is_some() {
            verdict.new_signers.push(member.name());
        }
        verdict.take(&member.dir, audit, trusted);
        member.restored = restored;
        let known = known.filter(|_| summary.is_some());
        self.last = Some(Last { manifest: member.manifest, end: member.end, format: member.format, signer, known });
    }
}
