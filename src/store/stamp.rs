//! A note beside the SQLite file that says how Postroom left it. While it holds, a start need not read every page.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::lock::name_in_this_boot;
use super::open::SQLITE_FILE;

const DAMAGED: &str = "damaged";

/// It stops holding when the file is copied or changed from outside, when the machine goes down with the file open, and
/// when a query meets damage. If it cannot be written, the next start only takes longer.
pub(super) struct Stamp {
    note: PathBuf,
    file: PathBuf,
}

impl Stamp {
    pub fn of(data_dir: &Path) -> Self {
        Self { note: data_dir.join("postroom.stamp"), file: data_dir.join(SQLITE_FILE) }
    }

    /// A process that is killed does the file no harm, so this holds for as long as the kernel runs.
    fn while_open(&self) -> Option<String> {
        name_in_this_boot(&self.file.metadata().ok()?)
    }

    fn while_closed(&self) -> Option<String> {
        let file = self.file.metadata().ok()?;
        Some(format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }

    fn reads(&self, text: Option<String>) -> bool {
        text.is_some() && fs::read_to_string(&self.note).ok() == text
    }

    pub fn holds(&self) -> bool {
        self.reads(self.while_open()) || self.reads(self.while_closed())
    }

    pub fn open(&self) {
        let _ = fs::write(&self.note, self.while_open().unwrap_or_default());
    }

    pub fn close(&self) {
        if self.reads(self.while_open()) {
            let _ = fs::write(&self.note, self.while_closed().unwrap_or_default());
        } else if self.once_showed_damage() {
            // Closing has folded the log into the file.
            self.note_damage();
        }
    }

    fn while_damaged(&self) -> Option<String> {
        Some(format!("{DAMAGED} {}", self.while_closed()?))
    }

    pub fn note_damage(&self) {
        if let Some(text) = self.while_damaged() {
            let _ = fs::write(&self.note, text);
        }
    }

    /// The file may have been replaced since.
    pub fn once_showed_damage(&self) -> bool {
        fs::read_to_string(&self.note).is_ok_and(|note| note.starts_with(DAMAGED))
    }

    /// Whether damage was found in the file as it is now.
    pub fn shows_damage(&self) -> bool {
        self.reads(self.while_damaged())
    }
}
