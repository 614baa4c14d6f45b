//! Bundles as a person reads them. The terminal and `report.html` show the same `Review`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use serde::{Serialize, Serializer};

use super::audit::Audit;
use super::folder::{self, SUMMARY};
use super::ledger;
use super::manifest::{BundleKind, Manifest, Status};
use super::series::Progress;
use super::story::{MAX_STORIES, Shortlist, Story};
use super::summary::{Calls, Summary};
use super::verify::{Signer, Trusted};
use super::wording;
use crate::domain::text::count;

/// A bundle in a list. What a damaged one cannot tell is absent.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct Listed {
    /// The folder's name.
    pub id: String,
    #[serde(serialize_with = "lossy")]
    #[schema(value_type = String)]
    pub bundle: PathBuf,
    pub kind: Option<BundleKind>,
    pub status: Option<Status>,
    pub created_at: Option<DateTime<Utc>>,
    pub entries: Option<u64>,
    /// Messages received.
    pub messages: Option<u64>,
    /// The first thing that is wrong with its signature or its files.
    pub damaged: Option<String>,
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// The bundles in `parent`, oldest first. Their files are checked; their chains are left to `verify`.
pub fn list(parent: &Path, progress: Progress<'_>) -> Result<Vec<Listed>> {
    let dirs = folders(parent)?;
    let read = |(done, dir): (usize, &PathBuf)| {
        progress(done, dirs.len());
        folder::is_bundle(dir).then(|| listed(dir.clone()))
    };
    let mut bundles: Vec<_> = dirs.iter().enumerate().filter_map(read).collect();
    bundles.sort_by_cached_key(|listed| {
        let modified = || fs::metadata(&listed.bundle).and_then(|folder| folder.modified()).ok().map(DateTime::from);
        (listed.created_at.or_else(modified), listed.id.clone())
    });
    Ok(bundles)
}

/// The bundles' folders in `parent`, unread and in no order.
pub fn folders(parent: &Path) -> Result<Vec<PathBuf>> {
    match folder::published(parent) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        dirs => Ok(dirs.with_context(|| format!("cannot read {}", parent.display()))?.collect()),
    }
}

pub fn listed(dir: PathBuf) -> Listed {
    let mut audit = Audit::new(&dir);
    let manifest = audit.files();
    let problem = audit.problems.into_iter().next();

    let summary = folder::read(&dir, SUMMARY).and_then(|bytes| folder::parse::<Summary>(SUMMARY, &bytes)).ok();
    let unreadable = || summary.is_none().then(|| format!("{SUMMARY} is not valid"));
    let damaged = problem.or_else(unreadable);
    let summary = summary.filter(|_| damaged.is_none());
    Listed {
        id: wording::id(&dir.file_name().unwrap_or_default().to_string_lossy()),
        kind: manifest.as_ref().map(|manifest| manifest.kind),
        status: manifest.as_ref().filter(|_| damaged.is_none()).map(|manifest| manifest.status),
        created_at: manifest.map(|manifest| manifest.created_at),
        entries: summary.as_ref().map(|summary| summary.end.n.saturating_sub(summary.start.n)),
        messages: summary.map(|summary| summary.counts.messages.get("received").copied().unwrap_or_default()),
        damaged,
        bundle: dir,
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<39}  ", self.id)?;
        match (self.status, self.messages) {
            (Some(status), Some(messages)) => write!(f, "{status:<16}  {}", count(messages, "message")),
            _ => write!(f, "{:<16}  {}", "damaged", self.damaged.as_deref().unwrap_or_default()),
        }
    }
}

/// All but the id, the kind and the time is worked out from the ledger, and not taken from the bundle's claims.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct Review {
    pub id: String,
    pub created_at: DateTime<Utc>,
    /// What `verify` would object to, the bundle before aside.
    pub problems: Vec<String>,
    pub signer: Signer,
    /// The reasons for the status.
    pub why: Vec<String>,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub summary: Summary,
    /// The most interesting first.
    #[schema(value_type = Vec<Object>)]
    pub stories: Vec<Story>,
    /// The ledger holds more stories than these.
    pub stories_capped: bool,
}

/// Fails when the ledger cannot be followed. Lesser damage is shown at the top of the review.
pub fn show(dir: &Path) -> Result<Review> {
    show_signed(dir, &Trusted::default())
}

/// As `show`, and it checks the signer too.
pub fn show_signed(dir: &Path, trusted: &Trusted) -> Result<Review> {
    let mut audit = Audit::new(dir);
    let mut shortlist = Shortlist::default();
    if let Some(manifest) = audit.files()
        && let Some(summary) = audit.claims(&manifest, &mut None, |entry| shortlist.add(entry))
    {
        let signer = audit.signer(trusted);
        return Ok(Review { signer, problems: audit.problems, ..Review::new(dir, &manifest, summary, shortlist)? });
    }
    bail!("{} is not a readable bundle: {}", dir.display(), audit.problems.join("; "))
}

impl Review {
    pub(super) fn new(dir: &Path, manifest: &Manifest, summary: Summary, shortlist: Shortlist) -> Result<Self> {
        let (stories_capped, mut narrator) = (shortlist.capped, shortlist.narrator());
        ledger::entries(dir, |entry| narrator.add(entry))?;
        Ok(Self {
            id: wording::id(&manifest.id),
            created_at: manifest.created_at,
            problems: Vec::new(),
            signer: Signer::Unchecked,
            why: wording::why(&summary),
            stories_capped,
            stories: narrator.finish(),
            summary,
        })
    }

    /// What the bundle is, as names and values.
    pub(super) fn particulars(&self) -> Vec<(&'static str, String)> {
        let summary = &self.summary;
        let mut rows = vec![("written", wording::time(self.created_at).to_string())];
        rows.extend(wording::period(summary).map(|period| ("covers", period)));
        rows.push(("entries", wording::range(summary)));
        rows.push(("provenance", format!("{}: {}", summary.provenance, wording::provenance(summary))));
        rows
    }

    pub(super) fn cap_notice(&self) -> Option<String> {
        self.stories_capped.then(|| {
            format!(
                "Only the {MAX_STORIES} stories that most deserve a look are told here. The counts cover every \
                 message, and ledger.jsonl holds every story."
            )
        })
    }
}

impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Each line brings its own line break, so that the text does not end in one.
        let summary = &self.summary;
        if !self.problems.is_empty() {
            write!(f, "This bundle does NOT verify, so trust nothing below:")?;
            self.problems.iter().try_for_each(|problem| write!(f, "\n  - {problem}"))?;
            write!(f, "\n\n")?;
        }
        write!(f, "{}: {}", self.id, summary.status)?;
        self.why.iter().try_for_each(|why| write!(f, "\n  {why}"))?;
        writeln!(f)?;
        self.particulars().iter().try_for_each(|(name, value)| write!(f, "\n  {name:<16} {value}"))?;
        write!(f, "\n  {:<16} {}", "signer", wording::signer(self.signer))?;

        let standing = summary.standing.clone().unwrap_or_default();
        heading(f, "Standing at its end", standing.items.is_empty())?;
        for item in &standing.items {
            let (time, sentence) = (wording::step_time(item.at).to_string(), wording::trouble(&item.trouble));
            write!(f, "\n  {time:<16} {sentence}  {}", item.trouble.id().unwrap_or_default())?;
        }
        heading(f, "Latest reconciliation", standing.reconciliations.is_empty())?;
        for latest in &standing.reconciliations {
            write!(f, "\n  {:<16} {}", wording::step_time(latest.at).to_string(), wording::reconciliation(latest))?;
        }
        heading(f, "Gates", summary.gates.is_empty())?;
        for (number, gate) in (1..).zip(&summary.gates) {
            write!(f, "\n  {:<16} {number}. {}", gate.word(), gate.sentence())?;
        }
        heading(f, "Checks", summary.checks.is_empty())?;
        for check in &summary.checks {
            write!(f, "\n  {:<16} {}: {}", check.outcome, check.component, check.capability)?;
            calls(f, &check.calls)?;
        }
        heading(f, "Last sync of each source", summary.sources.is_empty())?;
        for sync in &summary.sources {
            match sync.failure {
                None => write!(f, "\n  {:<16} {}", "ok", sync.source)?,
                Some(failure) => write!(f, "\n  {:<16} {}: {}", "failed", sync.source, wording::failure(failure))?,
            }
            calls(f, &sync.calls)?;
        }
        let counts = wording::counts(summary);
        heading(f, "Counts", counts.is_empty())?;
        counts.iter().try_for_each(|(name, counts)| write!(f, "\n  {name:<16} {counts}"))?;

        for story in &self.stories {
            let label = story.label.map(|label| format!(" ({label})")).unwrap_or_default();
            write!(f, "\n\n{}{label}: {}  {}", story.title(), story.outcome, story.id)?;
            for step in &story.steps {
                write!(f, "\n  {:<16} {}", wording::step_time(step.at).to_string(), step.text)?;
                calls(f, &step.calls)?;
            }
            if story.steps_left_out > 0 {
                write!(f, "\n  {:<16} ({} left out of the middle)", "", count(story.steps_left_out, "step"))?;
            }
        }
        self.cap_notice().map_or(Ok(()), |notice| write!(f, "\n\n{notice}"))
    }
}

fn heading(f: &mut fmt::Formatter<'_>, heading: &str, empty: bool) -> fmt::Result {
    if empty { Ok(()) } else { write!(f, "\n\n{heading}") }
}

fn calls(f: &mut fmt::Formatter<'_>, calls: &[Calls]) -> fmt::Result {
    let calls: Vec<_> = calls.iter().map(ToString::to_string).collect();
    if calls.is_empty() { Ok(()) } else { write!(f, "\n  {:<16} calls: {}", "", calls.join(", ")) }
}
