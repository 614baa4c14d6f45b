//! Taking in a Maildir's new files. Names have no order, so the cursor is the set of names that were seen.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::folder::File;
use super::{Maildir, earlier};
use crate::action::{MaildirPlace, Place};
use crate::config::value::{Period, Start};
use crate::connector::{Intake, Poller};
use crate::failure::Failure;
use crate::store::{Account, Arrival, Marks};

const BATCH_MESSAGES: usize = 256;
const BATCH_BYTES: u64 = 8 << 20;
/// Of a mail over the size limit only this much is stored, which is enough to name it.
const OVERSIZE_BYTES: u64 = 64 << 10;

pub struct MaildirPoller {
    maildir: Arc<Maildir>,
    /// The store's marks, while they are known to be the same.
    seen: Option<HashSet<String>>,
    /// Those of them that are from before the start, and still to be read.
    earlier: Vec<String>,
}

/// A file that has not been seen before.
struct Unseen {
    name: String,
    file: File,
    modified: SystemTime,
    size: u64,
}

impl MaildirPoller {
    pub fn new(maildir: Arc<Maildir>) -> Self {
        Self { maildir, seen: None, earlier: Vec::new() }
    }

    /// Lists what is new, oldest first, and the names that have gone.
    async fn scan(
        &self,
        seen: HashSet<String>,
        intake: &Intake,
    ) -> Result<(HashSet<String>, Vec<Unseen>, Vec<String>), Failure> {
        let scanning = self.maildir.on_disk("list mail", &intake.receipts, move |folders| {
            let mut files = folders.inbox.list()?;
            // A file that is renamed during a listing can be missed by it, and old mail would then look new.
            if seen.iter().any(|name| !files.contains_key(name)) {
                files.extend(folders.inbox.list()?);
            }
            let gone = seen.iter().filter(|name| !files.contains_key(*name)).cloned().collect();
            let mut unseen = Vec::new();
            for (name, file) in files.into_iter().filter(|(name, _)| !seen.contains(name)) {
                if let Ok(metadata) = file.path.metadata() {
                    unseen.push(Unseen { name, file, modified: metadata.modified()?, size: metadata.len() });
                }
            }
            unseen.sort_by(|a, b| (a.modified, &a.name).cmp(&(b.modified, &b.name)));
            Ok((seen, unseen, gone))
        });
        scanning.await
    }

    /// Returns the files that could not be read. The others are stored.
    async fn take(
        &self,
        batch: Vec<Unseen>,
        seen: &mut HashSet<String>,
        intake: &Intake,
    ) -> Result<Vec<String>, Failure> {
        let (account, limit) = (self.maildir.account.clone(), intake.max_message_size as u64);
        let reading = move |_| {
            let each = |Unseen { name, file, size, .. }| (read(&name, &file, size, &account, limit), name);
            Ok(batch.into_iter().map(each).collect::<Vec<_>>())
        };
        let (mut arrivals, mut names, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for (read, name) in self.maildir.on_disk("read mail", &intake.receipts, reading).await? {
            match read {
                Ok(arrival) => {
                    arrivals.push(arrival);
                    names.push(name);
                }
                // Renamed since the listing: the next one has it.
                Err(e) if e.kind() == ErrorKind::NotFound => {}
                Err(e) => unreadable.push(format!("{name} ({e})")),
            }
        }

        self.maildir.drop_earlier(&mut arrivals, intake).await?;
        let archived = intake.archived(&arrivals).await?;
        if !archived.is_empty() {
            let listing = |folders: super::Folders| Ok(folders.archive.list().unwrap_or_default());
            let archive = self.maildir.on_disk("list mail", &intake.receipts, listing).await?;
            for arrival in &mut arrivals {
                arrival.returned =
                    matches!(archived.get(&arrival.id), Some(Place::Maildir(at)) if !archive.contains_key(&at.name));
            }
        }
        seen.extend(names.iter().cloned());
        self.commit(arrivals, names.into_iter().map(|name| (name, Some(String::new()))).collect(), intake).await?;
        Ok(unreadable)
    }

    async fn commit(&self, arrivals: Vec<Arrival>, marks: Marks, intake: &Intake) -> Result<(), Failure> {
        // The cursor only says that the first run is over.
        intake.commit(&self.maildir.account.id, arrivals, &true, marks).await
    }
}

pub(super) fn read(name: &str, file: &File, size: u64, account: &Account, limit: u64) -> io::Result<Arrival> {
    let oversize = (size > limit).then_some(size);
    let raw = file.read(if oversize.is_some() { OVERSIZE_BYTES } else { limit })?;
    let arrival = account.mail(raw, |_| Place::Maildir(MaildirPlace { name: name.into() }));
    Ok(Arrival { flagged: file.has('F'), oversize, ..arrival })
}

#[async_trait]
impl Poller for MaildirPoller {
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        let account = &self.maildir.account.id;
        let (first_run, seen) = match self.seen.take() {
            Some(seen) => (false, seen),
            None => {
                let mut marks = intake.marks(account).await?;
                marks.retain(|item, _| !item.starts_with(earlier::PREFIX));
                let to_read = marks.iter().filter(|(_, mark)| *mark == earlier::TO_READ);
                self.earlier = to_read.map(|(name, _)| name.clone()).collect();
                (intake.cursor::<bool>(account).await?.is_none(), marks.into_keys().collect())
            }
        };
        let (mut seen, mut unseen, gone) = self.scan(seen, intake).await?;
        if first_run || !gone.is_empty() {
            let start = self.maildir.config.start;
            let before_start = |unseen: &mut Unseen| {
                let earlier = |since| DateTime::<Utc>::from(unseen.modified) < since;
                first_run && (start == Start::Now || intake.since(start).is_some_and(earlier))
            };
            let old: Vec<_> = unseen.extract_if(.., before_start).map(|unseen| unseen.name).collect();
            seen.extend(old.iter().cloned());
            gone.iter().for_each(|name| _ = seen.remove(name));
            self.earlier.extend(old.iter().cloned());
            let old = old.into_iter().map(|name| (name, Some(earlier::TO_READ.into())));
            self.commit(Vec::new(), old.chain(gone.into_iter().map(|name| (name, None))).collect(), intake).await?;
        }

        let mut unreadable = Vec::new();
        let mut unseen = unseen.into_iter().peekable();
        while unseen.peek().is_some() {
            let mut bytes = 0;
            let fitting =
                std::iter::from_fn(|| unseen.next_if(|_| bytes < BATCH_BYTES).inspect(|next| bytes += next.size));
            let batch = fitting.take(BATCH_MESSAGES).collect();
            unreadable.extend(self.take(batch, &mut seen, intake).await?);
        }
        if !self.earlier.is_empty() {
            let (marks, rest) = self.maildir.read_earlier(std::mem::take(&mut self.earlier), intake).await?;
            self.commit(Vec::new(), marks, intake).await?;
            self.earlier = rest;
        }
        self.seen = Some(seen);
        match unreadable.first() {
            Some(file) => Err(Failure::transient(format!("cannot read the mail {file}; other mail is handled"))),
            None => Ok(()),
        }
    }

    fn interval(&self) -> Duration {
        Period::or_seconds(self.maildir.config.poll, 5)
    }
}
