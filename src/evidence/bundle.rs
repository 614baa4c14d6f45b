//! Writing a bundle. It is built in a hidden folder, so under its own name it is either whole or absent.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, SubsecRound, Utc};
use serde::Serialize;
use serde_json::value::RawValue;
use tempfile::TempDir;

use super::chain::{Head, Record, Sha};
use super::checkpoint::Checkpoint;
use super::entry::Fact;
use super::folder::{self, CHECKPOINT, CONTENTS, LEDGER, MANIFEST, PROTOCOL, REPORT, SIGNATURE, SUMMARY, SUMS};
use super::gates;
use super::keys::{Keys, PUBLIC_KEY_FILE};
use super::ledger::{Cursor, Line, MAX_LINE_BYTES};
use super::manifest::{BundleKind, FORMAT, ListedFile, Manifest, Status};
use super::report;
use super::review::Review;
use super::standing::Tracker;
use super::story::Shortlist;
use super::summary::Tally;
use super::tree::{Frontier, Root};

const PROTOCOL_TEXT: &str = include_str!("../../protocol/bundle.json");

/// Only the holder of the lock seals, so `recover` may clear these away.
const SEALING: &str = ".sealing-";
/// Another process may be writing one of these at any time.
const WRITING: &str = ".writing-";

/// What one sealed bundle hands on to the next. The default is the beginning of a ledger.
#[derive(Debug, Clone, Default)]
pub struct Joint {
    pub head: Head,
    /// The SHA-256 of the manifest of the bundle that ends here.
    pub manifest: Option<Sha>,
    pub tree: Frontier,
    pub tracker: Tracker,
}

/// A bundle being written. Dropped unfinished, it leaves nothing behind.
#[derive(Debug)]
pub struct Writer {
    ledger: BufWriter<File>,
    staging: TempDir,
    parent: PathBuf,
    id: String,
    kind: BundleKind,
    created_at: DateTime<Utc>,
    /// Its tracker moves on with the entries.
    start: Joint,
    cursor: Cursor,
    tally: Tally,
    shortlist: Shortlist,
}

impl Writer {
    pub fn create(parent: &Path, kind: BundleKind, start: Joint, now: DateTime<Utc>) -> Result<Self> {
        let Joint { head, manifest, .. } = start;
        ensure!(kind.may_start(head, manifest), "this {kind} bundle cannot start after entry {}", head.n);
        let id = format!("{}-{kind}-{:08x}", now.format("%Y%m%dT%H%M%S%.3fZ"), rand::random::<u32>());
        let name = format!("{}{id}", if kind.is_sealed() { SEALING } else { WRITING });
        let staging = fs::create_dir_all(parent)
            .and_then(|()| tempfile::Builder::new().prefix(&name).rand_bytes(0).tempdir_in(parent))
            .with_context(|| cannot_write(parent))?;
        let ledger = File::create_new(staging.path().join(LEDGER)).with_context(|| cannot_write(parent))?;
        Ok(Self {
            ledger: BufWriter::new(ledger),
            staging,
            parent: parent.to_owned(),
            id,
            kind,
            created_at: now.trunc_subsecs(3),
            cursor: Cursor::Chain { kind, head, tree: kind.is_sealed().then(|| start.tree.clone()) },
            start,
            tally: Tally::default(),
            shortlist: Shortlist::default(),
        })
    }

    /// An export whose entries come with proofs. `root` is that of the ledger up to `end`.
    pub fn with_proofs(parent: &Path, end: Head, root: Sha, now: DateTime<Utc>) -> Result<Self> {
        let cursor = Cursor::Proofs { end, root: Root { size: end.n, hash: root }, last: 0 };
        Ok(Self { cursor, ..Self::create(parent, BundleKind::Export, Joint::default(), now)? })
    }

    /// Adds the next record. One that does not continue the chain is refused, so a damaged ledger is never signed.
    pub fn push(&mut self, record: &Record) -> Result<()> {
        self.append(&whole(record)?)
    }

    /// Adds only the digest of the next record, which an export leaves out.
    pub fn push_digest(&mut self, record: &Record) -> Result<()> {
        let digest = Some(Sha::of(&record.entry));
        self.append(&Line { n: record.n, link: Some(record.link), proof: None, entry: None, digest })
    }

    /// Adds a later record to an export that was begun `with_proofs`.
    pub fn push_proven(&mut self, record: &Record, proof: Vec<Sha>) -> Result<()> {
        self.append(&Line { link: None, proof: Some(proof), ..whole(record)? })
    }

    fn append(&mut self, line: &Line<&RawValue>) -> Result<()> {
        let text = serde_json::to_string(line)?;
        let fits = text.len() <= MAX_LINE_BYTES && !text.contains('\n');
        ensure!(fits, "entry {} does not fit on a line of {MAX_LINE_BYTES} bytes", line.n);
        if let Some(entry) = self.cursor.follow(line).context("cannot put the ledger in a bundle")? {
            self.tally.add(&entry);
            self.shortlist.add(&entry);
            if self.kind.is_sealed() {
                self.start.tracker.add(&entry);
            }
        }
        writeln!(self.ledger, "{text}").with_context(|| cannot_write(&self.parent))
    }

    /// Judges the entries, then writes, signs and syncs every file.
    pub fn finish(self, keys: &Keys) -> Result<Staged> {
        let context = cannot_write(&self.parent);
        self.write_files(keys).context(context)
    }

    fn write_files(mut self, keys: &Keys) -> Result<Staged> {
        self.ledger.flush()?;
        self.ledger.get_ref().sync_all()?;
        let (dir, start, end) = (self.staging.path(), self.start, self.cursor.end());
        let mut summary = self.tally.finish(self.kind, start.head, end);
        summary.proofs = matches!(self.cursor, Cursor::Proofs { .. });
        if self.kind.is_sealed() {
            summary = summary.carrying(start.tree.hashes().to_vec(), start.tracker.listed());
        }
        let mut manifest = Manifest {
            format: FORMAT,
            id: self.id,
            kind: self.kind,
            status: summary.status,
            provenance: summary.provenance,
            created_at: self.created_at,
            previous: start.manifest,
            files: Vec::new(),
        };
        put(dir, SUMMARY, pretty(&summary)?)?;
        put(dir, REPORT, report::page(&Review::new(dir, &manifest, summary, self.shortlist)?).into_string())?;
        put(dir, PROTOCOL, if self.kind == BundleKind::Acceptance { gates::PROTOCOL_TEXT } else { PROTOCOL_TEXT })?;
        put(dir, PUBLIC_KEY_FILE, keys.public_pem())?;
        manifest.files = CONTENTS.iter().map(|name| folder::measure(dir, name)).collect::<Result<_>>()?;
        if let Some(root) = self.cursor.root() {
            put(dir, CHECKPOINT, Checkpoint::sign(root, keys)?)?;
            manifest.files.push(folder::measure(dir, CHECKPOINT)?);
        }
        put(dir, SUMS, manifest.files.iter().map(ListedFile::sum_line).collect::<String>())?;
        manifest.files.push(folder::measure(dir, SUMS)?);

        let signed = pretty(&manifest)?;
        put(dir, MANIFEST, &signed)?;
        put(dir, SIGNATURE, keys.sign(signed.as_bytes())?.to_bytes())?;
        sync(dir)?;
        sync(&self.parent)?;
        Ok(Staged {
            id: manifest.id,
            status: manifest.status,
            manifest_sha: Sha::of(&signed),
            tracker: start.tracker,
            staging: self.staging.keep(),
            parent: self.parent,
        })
    }
}

fn whole(record: &Record) -> Result<Line<&RawValue>> {
    let entry = serde_json::from_str(&record.entry).with_context(|| format!("entry {} is not JSON", record.n))?;
    Ok(Line { n: record.n, link: Some(record.link), proof: None, entry: Some(entry), digest: None })
}

/// A whole bundle on disk, still hidden. It outlives a drop, since the store may already have recorded its seal.
#[derive(Debug)]
#[must_use = "a staged bundle stays hidden until it is published"]
pub struct Staged {
    pub id: String,
    pub status: Status,
    pub manifest_sha: Sha,
    /// What stands at the end of a sealed bundle.
    pub tracker: Tracker,
    staging: PathBuf,
    parent: PathBuf,
}

impl Staged {
    /// Gives the bundle its name, and returns its folder.
    pub fn publish(self) -> Result<PathBuf> {
        publish(&self.staging, &self.parent, &self.id)
    }

    /// As `publish`, under a name of the operator's, which the bundle itself does not hold.
    pub fn publish_as(self, name: &str) -> Result<PathBuf> {
        publish(&self.staging, &self.parent, name)
    }
}

/// After a crash, publishes the bundle whose seal the store recorded, and removes those whose seal it did not.
///
/// The caller has the duty of sealing, and is not sealing.
pub fn recover(parent: &Path, sealed: &[String]) -> Result<()> {
    let items = match fs::read_dir(parent) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        items => items.with_context(|| cannot_write(parent))?,
    };
    for item in items {
        let path = item.with_context(|| cannot_write(parent))?.path();
        match path.file_name().and_then(|name| name.to_str()?.strip_prefix(SEALING)) {
            Some(id) if sealed.iter().any(|sealed| sealed == id) => drop(publish(&path, parent, id)?),
            Some(_) => fs::remove_dir_all(&path).with_context(|| format!("cannot remove {}", path.display()))?,
            None => {}
        }
    }
    Ok(())
}

/// The half of `recover` that is safe while another process seals: it publishes, and removes nothing.
pub fn publish_sealed(parent: &Path, sealed: &[String]) -> Result<()> {
    for id in sealed {
        let staging = parent.join(format!("{SEALING}{id}"));
        if staging.exists() {
            publish(&staging, parent, id)?;
        }
    }
    Ok(())
}

/// Writes and publishes a bundle with a chain of its own.
pub fn write(
    parent: &Path,
    kind: BundleKind,
    facts: Vec<Fact>,
    keys: &Keys,
    now: DateTime<Utc>,
) -> Result<(PathBuf, Status)> {
    let mut head = Head::default();
    let mut writer = Writer::create(parent, kind, Joint::default(), now)?;
    for fact in facts {
        writer.push(&head.append(now, fact)?)?;
    }
    let staged = writer.finish(keys)?;
    let status = staged.status;
    Ok((staged.publish()?, status))
}

fn publish(staging: &Path, parent: &Path, id: &str) -> Result<PathBuf> {
    let dir = parent.join(id);
    let renamed = match fs::rename(staging, &dir) {
        // A backup and the sealer may both publish it.
        Err(error) if error.kind() == ErrorKind::NotFound && dir.is_dir() => Ok(()),
        renamed => renamed,
    };
    renamed.and_then(|()| sync(parent)).with_context(|| cannot_write(parent))?;
    Ok(dir)
}

fn put(dir: &Path, name: &str, bytes: impl AsRef<[u8]>) -> std::io::Result<()> {
    let mut file = File::create_new(dir.join(name))?;
    file.write_all(bytes.as_ref())?;
    file.sync_all()
}

fn sync(dir: &Path) -> std::io::Result<()> {
    File::open(dir)?.sync_all()
}

fn pretty(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

fn cannot_write(parent: &Path) -> String {
    format!("cannot write a bundle in {}", parent.display())
}
