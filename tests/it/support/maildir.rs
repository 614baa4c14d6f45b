//! A Maildir, filled the way a delivery agent does.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use chrono::Utc;
use tempfile::TempDir;

use super::files_in;
use super::mail::{Mail, Stored};
use super::postroom::Entry;

pub struct Maildir {
    folder: TempDir,
    deliveries: AtomicU32,
}

impl Maildir {
    pub fn create() -> Self {
        let folder = TempDir::with_prefix("postroom-maildir-").unwrap();
        for name in ["cur", "new", "tmp"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        Self { folder, deliveries: AtomicU32::new(0) }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().to_owned()
    }

    /// A `[[source]]` that starts from the first message.
    pub fn source(&self) -> Entry {
        Entry::new("maildir").with("name", "local").with("path", self.path()).with("start", "all").with("poll", "200ms")
    }

    pub fn deliver<'a>(&self, mails: impl IntoIterator<Item = &'a Mail>) {
        for mail in mails {
            self.deliver_bytes(&mail.bytes());
        }
    }

    pub fn deliver_bytes(&self, bytes: &[u8]) -> PathBuf {
        let name = format!("{}.Q{:06}.host", Utc::now().timestamp(), self.deliveries.fetch_add(1, Ordering::Relaxed));
        let [temporary, path] = ["tmp", "new"].map(|part| self.path().join(part).join(&name));
        fs::write(&temporary, bytes).unwrap();
        fs::rename(temporary, &path).unwrap();
        path
    }

    /// The files of `""` (the inbox), `".Archive"` or `".Drafts"`, in order of delivery.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let mut files = ["cur", "new"].map(|part| files_in(&self.path().join(folder).join(part))).concat();
        files.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
        files
    }

    pub fn list(&self, folder: &str) -> Vec<Stored> {
        let read = |file: &PathBuf| {
            let flags = file.to_str().unwrap().split_once(":2,").map_or("", |(_, flags)| flags);
            Stored { flags: flags.chars().map(String::from).collect(), bytes: fs::read(file).unwrap() }
        };
        self.files(folder).iter().map(read).collect()
    }

    pub fn subjects(&self, folder: &str) -> Vec<String> {
        self.list(folder).iter().map(Stored::subject).collect()
    }
}
