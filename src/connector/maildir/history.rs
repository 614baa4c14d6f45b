//! The mail that a Maildir already holds.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use chrono::{DateTime, Utc};

use super::folder::File;
use super::{Folders, HEADER_BYTES, Maildir};
use crate::connector::mailbox::history::{self, Found, MAX_PAST_BYTES, MAX_SENT, Past, See, SentMail, SentPage};
use crate::domain::failure::Failure;
use crate::evidence::receipt::Receipts;

const PAST_PAGE: usize = 50;
/// How far a file system's clock may lag behind ours, in seconds.
const CLOCK_SLACK: i64 = 5;

impl Maildir {
    /// The position is a time of last change, which a program that copies mail in cannot set back as it does the date.
    pub(super) async fn sent(&self, position: Option<&str>, receipts: &Receipts) -> Result<SentPage, Failure> {
        let since: i64 = history::position(position).unwrap_or(i64::MIN);
        let reading = move |folders: Folders| {
            let began = Utc::now().timestamp() - CLOCK_SLACK;
            let changed = |path: &Path| path.metadata().is_ok_and(|metadata| metadata.ctime() >= since);
            let mut files = Vec::new();
            for folder in &folders.sent {
                if ["new", "cur"].iter().any(|subfolder| changed(&folder.0.join(subfolder))) {
                    files.extend(folder.list()?.into_values().filter(|file| changed(&file.path)));
                }
            }
            if files.is_empty() {
                return Ok(SentPage::nothing_new());
            }
            let mut mails = Vec::new();
            for (at, file) in by_date(files).into_iter().rev().take(MAX_SENT) {
                match file.read_header(HEADER_BYTES) {
                    Ok(header) => mails.push(SentMail { header, complete: true, at, thread: None }),
                    // Renamed since the listing, which is a change that the next reading sees.
                    Err(e) if e.kind() == ErrorKind::NotFound => {}
                    Err(e) => tracing::warn!("{} cannot be read, and is passed over: {e}", file.path.display()),
                }
            }
            Ok(SentPage::until(&began, mails))
        };
        self.on_disk("read sent mail", receipts, reading).await
    }

    pub(super) async fn past(&self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        let receipts = Receipts::default();
        let listing = |folders: Folders| -> io::Result<_> {
            let both = [folders.inbox.list()?, folders.archive.list().unwrap_or_default()];
            Ok(both.map(|files| by_date(files.into_values())))
        };
        for mut files in self.on_disk("list mail", &receipts, listing).await? {
            files.retain(|(arrived, _)| *arrived >= since);
            see(Found::listed(&mut files, limit));
            for page in files.chunks(PAST_PAGE).map(<[_]>::to_vec) {
                let reading = move |_| Ok(page.into_iter().map(past).collect());
                see(Found::Mails(self.on_disk("read mail", &receipts, reading).await?));
            }
        }
        Ok(())
    }
}

/// Oldest first.
fn by_date(files: impl IntoIterator<Item = File>) -> Vec<(DateTime<Utc>, File)> {
    let dated = |file: File| Some((file.path.metadata().and_then(|metadata| metadata.modified()).ok()?.into(), file));
    let mut files: Vec<(DateTime<Utc>, File)> = files.into_iter().filter_map(dated).collect();
    files.sort_by_key(|(date, _)| *date);
    files
}

fn past((arrived, file): (DateTime<Utc>, File)) -> Option<Past> {
    let mime = file.read(MAX_PAST_BYTES.into()).ok()?;
    Some(Past { mime, arrived, flagged: file.has('F'), answered: file.has('R'), thread: None })
}
