//! Taking in a Maildir's new files. Names have no order, so the cursor is the set of names that were seen.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::driver::MaildirPlace;
use super::folder::File;
use super::{Folders, Maildir};
use crate::config::value::{Period, Start};
use crate::connector::mailbox::{BATCH_BYTES, BATCH_MAILS, Changes, Mailbox, OVERSIZE_BYTES};
use crate::connector::{Intake, Poller};
use crate::domain::failure::Failure;
use crate::domain::place::DriverPlace;
use crate::store::{Account, Arrival, Budget};

/// The item state of a name that was there before the start.
pub const EARLIER: &str = "earlier";

pub struct MaildirPoller {
    maildir: Arc<Maildir>,
    /// The store's item states, while they are known to be the same.
    seen: Option<HashSet<String>>,
}

impl Maildir {
    /// The names that have been seen, each with its item state. The first call sets the earlier mail aside.
    pub(super) async fn seen(&self, intake: &Intake) -> Result<HashMap<String, String>, Failure> {
        // The cursor only says that the start is over.
        if intake.cursor::<bool>(&self.account.id).await?.is_none() {
            let (from_now, since) = (self.config.start == Start::Now, intake.since(self.config.start));
            let listing = move |folders: Folders| {
                let modified =
                    |file: &File| file.path.metadata().and_then(|it| it.modified()).map(DateTime::<Utc>::from);
                let is_earlier =
                    |file: &File| from_now || since.is_some_and(|since| modified(file).is_ok_and(|at| at < since));
                let earlier = folders.inbox.list()?.into_iter().filter(|(_, file)| is_earlier(file));
                Ok(earlier.map(|(name, _)| (name, Some(EARLIER.into()))).collect::<Vec<_>>())
            };
            let item_states = self.on_disk("list mail", &intake.receipts, listing).await?;
            let needs_reconciling = !item_states.is_empty();
            let start = Changes { cursor: Some(true.into()), item_states, needs_reconciling, ..Changes::default() };
            Mailbox(self).take_in(intake, &self.account, start).await?;
        }
        let mut seen = intake.item_states(&self.account.id).await?;
        seen.retain(|item, _| !item.starts_with('/'));
        Ok(seen)
    }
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
        Self { maildir, seen: None }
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
        let _share = Budget::shared().share(batch.iter().map(|it| it.size).filter(|&size| size <= limit).sum()).await;
        let reading = move |_| {
            let each = |Unseen { name, file, size, .. }| (read(&name, &file, size, &account, limit), name);
            Ok(batch.into_iter().map(each).collect::<Vec<_>>())
        };
        let (mut changes, mut unreadable) = (Changes::default(), Vec::new());
        for (read, name) in self.maildir.on_disk("read mail", &intake.receipts, reading).await? {
            match read {
                Ok(arrival) => {
                    seen.insert(name.clone());
                    changes.item_states.push((name.clone(), Some(String::new())));
                    changes.mails.push((name, arrival));
                }
                // Renamed since the listing: the next one has it.
                Err(e) if e.kind() == ErrorKind::NotFound => {}
                Err(e) => unreadable.push(format!("{name} ({e})")),
            }
        }
        self.commit(changes, intake).await?;
        Ok(unreadable)
    }

    async fn commit(&self, changes: Changes, intake: &Intake) -> Result<(), Failure> {
        let changes = Changes { cursor: Some(true.into()), ..changes };
        Mailbox(&*self.maildir).take_in(intake, &self.maildir.account, changes).await
    }
}

pub(super) fn read(name: &str, file: &File, size: u64, account: &Account, limit: u64) -> io::Result<Arrival> {
    let oversize = (size > limit).then_some(size);
    let raw = file.read(if oversize.is_some() { OVERSIZE_BYTES.into() } else { limit })?;
    let arrival = account.mail(raw, |_| MaildirPlace { name: name.into() }.to_place());
    Ok(Arrival { flagged: file.has('F'), oversize, ..arrival })
}

#[async_trait]
impl Poller for MaildirPoller {
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        let seen = match self.seen.take() {
            Some(seen) => seen,
            None => self.maildir.seen(intake).await?.into_keys().collect(),
        };
        let (mut seen, unseen, gone) = self.scan(seen, intake).await?;
        if !gone.is_empty() {
            gone.iter().for_each(|name| _ = seen.remove(name));
            let item_states = gone.into_iter().map(|name| (name, None)).collect();
            self.commit(Changes { item_states, ..Changes::default() }, intake).await?;
        }

        let mut unreadable = Vec::new();
        let mut unseen = unseen.into_iter().peekable();
        while unseen.peek().is_some() {
            let mut bytes = 0;
            let fitting =
                std::iter::from_fn(|| unseen.next_if(|_| bytes < BATCH_BYTES).inspect(|next| bytes += next.size));
            let batch = fitting.take(BATCH_MAILS).collect();
            unreadable.extend(self.take(batch, &mut seen, intake).await?);
        }
        self.seen = Some(seen);
        match unreadable.first() {
            Some(file) => Err(intake.all_but(format_args!("cannot read the mail {file}"))),
            None => Ok(()),
        }
    }

    fn interval(&self) -> Duration {
        Period::or_seconds(self.maildir.config.poll, 5)
    }
}
