//! One bounded walk through a watched folder, which follows no link.

use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};

use super::hints::Hints;
use super::scope::Scope;
use crate::domain::failure::Failure;

/// Files and folders, wanted or not.
const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 32;
/// The system's watches are shared with other programs. Folders beyond these are only polled.
const MAX_HINTED_FOLDERS: usize = 1024;

pub struct File {
    /// From the watched folder.
    pub path: PathBuf,
    /// The name of its mark: a hash, since a path may be too long for an index, and need not be text.
    pub item: String,
    /// Its size and time, which is its mark's value.
    pub version: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
    /// The inode's change time. It tells a file that is put back from one that never left.
    pub touched: (i64, i64),
}

impl File {
    fn new(path: PathBuf, metadata: &Metadata) -> Self {
        let (size, seconds, nanos) = (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        Self {
            item: hex::encode(Sha256::digest(path.as_os_str().as_bytes())),
            path,
            version: format!("{size} {seconds}.{nanos:09}"),
            size,
            modified: DateTime::from_timestamp(seconds, nanos.try_into().unwrap_or(0)).unwrap_or_default(),
            touched: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

pub struct Listing {
    pub files: Vec<File>,
    /// Why a folder below is missing from `files`, if one is.
    pub gap: Option<Failure>,
}

struct Walk<'a> {
    root: &'a Path,
    scope: &'a Scope,
    data_dir: &'a Path,
    own_log: Option<(u64, u64)>,
    entries: usize,
    folders: VecDeque<PathBuf>,
    files: Vec<File>,
}

/// `root` and `data_dir` are canonical.
pub fn list(root: &Path, scope: &Scope, data_dir: &Path, hints: Option<&Hints>) -> io::Result<Listing> {
    let log = io::stderr().as_fd().try_clone_to_owned().and_then(|log| fs::File::from(log).metadata());
    let own_log = log.ok().map(|log| (log.dev(), log.ino()));
    let mut walk = Walk { root, scope, data_dir, own_log, entries: 0, folders: [PathBuf::new()].into(), files: vec![] };
    let (mut visited, mut gap) = (0, None);
    while let Some(folder) = walk.folders.pop_front() {
        visited += 1;
        // Before the listing, so that no change falls between the two.
        if let Some(hints) = hints.filter(|_| visited <= MAX_HINTED_FOLDERS) {
            hints.watch(&root.join(&folder));
        }
        match walk.read(&folder) {
            Ok(()) => {}
            Err(e) if visited == 1 || walk.entries > MAX_ENTRIES => return Err(e),
            Err(e) if e.kind() == ErrorKind::NotFound => {}
            Err(e) => {
                let advice = "put it in `ignore` if it is not to be watched; other files are handled";
                gap = Some(Failure::transient(format!("cannot list {}: {e}; {advice}", root.join(folder).display())));
            }
        }
    }
    Ok(Listing { files: walk.files, gap })
}

impl Walk<'_> {
    fn read(&mut self, folder: &Path) -> io::Result<()> {
        if folder.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep")));
        }
        for entry in fs::read_dir(self.root.join(folder))? {
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(io::Error::other(format!("it holds more than {MAX_ENTRIES} files and folders")));
            }
            let entry = entry?;
            let name = entry.file_name();
            if self.scope.skips(&name.to_string_lossy()) {
                continue;
            }
            // Of a link, this describes the link.
            let metadata = match entry.metadata() {
                Err(e) if e.kind() == ErrorKind::NotFound => continue,
                metadata => metadata?,
            };
            if metadata.is_dir() && self.scope.recursive && entry.path() != self.data_dir {
                self.folders.push_back(folder.join(name));
            } else if metadata.is_file()
                && self.scope.wants_file(&name.to_string_lossy())
                && self.own_log != Some((metadata.dev(), metadata.ino()))
                && !is_placeholder(&entry.path(), &metadata)
            {
                self.files.push(File::new(folder.join(name), &metadata));
            }
        }
        Ok(())
    }
}

/// Firefox holds a download's name with an empty file until the `.part` is whole.
fn is_placeholder(path: &Path, metadata: &Metadata) -> bool {
    metadata.len() == 0 && path.with_added_extension("part").symlink_metadata().is_ok()
}
