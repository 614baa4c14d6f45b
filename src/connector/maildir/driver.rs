//! The driver: every operation is a listing, a read or a rename.

use std::collections::HashMap;
use std::io::{self, ErrorKind};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::folder::{self, File, OURS};
use super::sync::{EARLIER, read};
use super::{Folders, HEADER_BYTES, Maildir};
use crate::connector::Intake;
use crate::connector::mailbox::history::{See, SentPage};
use crate::connector::mailbox::{
    Abilities, Age, Direction, Draft, Driver, Each, Folder, Found, Heading, Listed, Listing, MailService, Moves,
    Moving, OwnDraft, SavedDraft, Sender, Sought,
};
use crate::domain::action::Skip;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::place::{DriverPlace, Place};
use crate::evidence::receipt::Receipts;
use crate::mail::reply;
use crate::store::{Account, Arrival};

const MAX_DRAFT_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct MaildirPlace {
    /// The file's name without its flags.
    pub name: String,
}

impl DriverPlace for MaildirPlace {
    const DRIVER: &str = "maildir";
}

struct MaildirDriver<'a> {
    maildir: &'a Maildir,
    receipts: &'a Receipts,
    /// The files that have been found or listed, by name.
    files: HashMap<String, File>,
}

#[async_trait]
impl MailService for Maildir {
    async fn connect<'a>(&'a self, receipts: &'a Receipts) -> Result<Box<dyn Driver + 'a>, Failure> {
        Ok(Box::new(MaildirDriver { maildir: self, receipts, files: HashMap::new() }))
    }

    async fn disconnect(&self) {}

    fn sender(&self) -> Option<&dyn Sender> {
        None
    }
}

/// A file that Postroom writes or moves is named for the action. So a second attempt can see the first,
/// a mail that is dragged back has a name that the poller has not seen, and no UID in the old name moves along.
fn file_name(action: &ActionId) -> String {
    format!("{action}{OURS}")
}

impl Folders {
    fn get(&self, folder: Folder) -> &folder::Folder {
        if folder == Folder::Inbox { &self.inbox } else { &self.archive }
    }
}

impl MaildirDriver<'_> {
    /// Does `work` for the file of each name that has been listed.
    async fn with_each<T: Send + 'static>(
        &self,
        names: &[&str],
        work: impl Fn(&str, &File, u64) -> io::Result<T> + Send + 'static,
    ) -> Each<Option<T>> {
        let files: Vec<_> = names.iter().map(|&name| (name.to_owned(), self.files.get(name).cloned())).collect();
        let reading = move |folders: Folders| {
            let mut again = None;
            let mut one = |(name, file): (String, Option<File>)| {
                let attempt = |file: &File| work(&name, file, file.path.metadata()?.len());
                match file.as_ref().map(attempt).transpose() {
                    // A mail program renames the file when it changes a flag.
                    Err(e) if e.kind() == ErrorKind::NotFound => {
                        let files = again.get_or_insert_with(|| folders.inbox.list().unwrap_or_default());
                        files.get(&name).map(attempt).transpose()
                    }
                    other => other,
                }
                .map_err(|e| unreadable(&name, &e))
            };
            Ok(files.into_iter().map(&mut one).collect())
        };
        self.maildir.on_disk("read mail", self.receipts, reading).await
    }

    async fn read_drafts(&mut self, names: Vec<String>) -> Result<Vec<Option<(SavedDraft, Vec<u8>)>>, Failure> {
        let account = self.maildir.account.clone();
        let reading = move |folders: Folders| {
            let files = folders.drafts.list_if_any()?;
            let one = |name: String| {
                let Some(file) = files.get(&name) else { return Ok(None) };
                let mut raw = file.read(MAX_DRAFT_BYTES)?;
                let content = account.draft_content(&raw);
                raw.truncate(HEADER_BYTES as usize);
                Ok(Some((SavedDraft { id: name, content, unedited: None, deleted: file.has('T') }, raw)))
            };
            names.into_iter().map(one).collect()
        };
        self.maildir.on_disk("read drafts", self.receipts, reading).await
    }
}

fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::transient(format!("cannot read the mail {name}: {error}"))
}

#[async_trait]
impl Driver for MaildirDriver<'_> {
    fn account(&self) -> &Account {
        &self.maildir.account
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            archives: Moves::AtOnce,
            restores: Moves::AtOnce,
            archive_holds_all: false,
            deletes_drafts: true,
            lags: false,
        }
    }

    async fn find(&mut self, folder: Folder, mails: &[Sought<'_>]) -> Each<Option<Found>> {
        let mut sought = Vec::new();
        for mail in mails {
            let names = mail.moved_by.map(file_name).into_iter().chain([MaildirPlace::of(mail.place)?.name]);
            sought.push((mail.message.clone(), Vec::from_iter(names)));
        }
        let account = self.maildir.account.clone();
        let finding = move |folders: Folders| {
            let files = if folder == Folder::Inbox { folders.inbox.list()? } else { folders.archive.list_if_any()? };
            let one = |(message, names): (_, Vec<String>)| {
                for (name, file) in names.iter().filter_map(|name| files.get_key_value(name)) {
                    if account.identity(&file.read(u64::MAX).map_err(|e| unreadable(name, &e))?) == message {
                        return Ok(Some((name.clone(), file.clone())));
                    }
                }
                Ok(None)
            };
            Ok(sought.into_iter().map(one).collect::<Vec<Result<_, Failure>>>())
        };
        let files = self.maildir.on_disk("list mail", self.receipts, finding).await?;
        self.files.extend(files.iter().flatten().flatten().cloned());
        let found = |(name, file): (String, File)| Found {
            place: MaildirPlace { name }.to_place(),
            flagged: file.has('F'),
            seen: file.has('S'),
            answered: file.has('R'),
            deleted: file.has('T'),
        };
        Ok(files.into_iter().map(|file| Ok(file?.map(found))).collect())
    }

    async fn move_many(&mut self, direction: Direction, mails: &[Moving<'_>]) -> Each<Result<Option<Place>, Skip>> {
        let mut renames = Vec::new();
        for mail in mails {
            let file = self.files.get(&MaildirPlace::of(mail.place)?.name);
            renames.extend(file.map(|file| (file.clone(), file_name(mail.action))));
        }
        let moving = move |folders: Folders| {
            let (from, to) = (folders.get(direction.ends().0), folders.get(direction.ends().1));
            to.create()?;
            renames.iter().try_for_each(|(file, name)| file.move_to(to, name))?;
            to.sync().and(from.sync())
        };
        self.maildir.on_disk("move mail", self.receipts, moving).await?;
        Ok(vec![Ok(Ok(None)); mails.len()])
    }

    async fn put_draft(&mut self, draft: &Draft<'_>, _: &Place) -> Result<(), Failure> {
        let (name, mail) = (file_name(draft.action), reply::to_mime(draft.reply, draft.action, Utc::now())?);
        let writing = move |folders: Folders| {
            folders.drafts.create()?;
            // A database that was put back from a copy plans the same action again.
            if folders.drafts.list()?.contains_key(&name) { Ok(()) } else { folders.drafts.deliver_draft(&name, &mail) }
        };
        self.maildir.on_disk("write a draft", self.receipts, writing).await
    }

    async fn find_draft(&mut self, draft: &Draft<'_>) -> Result<Option<SavedDraft>, Failure> {
        let Some((saved, header)) = self.read_drafts(vec![file_name(draft.action)]).await?.pop().flatten() else {
            return Ok(None);
        };
        let written = self.maildir.account.draft_content(&reply::as_written(draft.reply, draft.action, &header)?);
        // Nothing but an edit changes a file.
        Ok(Some(SavedDraft { content: written, ..saved }))
    }

    async fn get_drafts(&mut self, drafts: &[OwnDraft<'_>]) -> Result<Vec<Option<SavedDraft>>, Failure> {
        let read = self.read_drafts(drafts.iter().map(|draft| file_name(draft.action)).collect()).await?;
        Ok(read.into_iter().map(|draft| Some(draft?.0)).collect())
    }

    async fn delete_draft(&mut self, draft: &SavedDraft) -> Result<(), Failure> {
        let name = draft.id.clone();
        let removing = move |folders: Folders| {
            folders.drafts.list()?.get(&name).map_or(Ok(()), |file| std::fs::remove_file(&file.path))?;
            folders.drafts.sync()
        };
        self.maildir.on_disk("remove a draft", self.receipts, removing).await
    }

    async fn sent(&mut self, position: Option<&str>) -> Result<SentPage, Failure> {
        self.maildir.sent(position, self.receipts).await
    }

    async fn list(&mut self, intake: &Intake) -> Result<Listing, Failure> {
        let seen = self.maildir.seen(intake).await?;
        self.files = self.maildir.on_disk("list mail", self.receipts, |folders| folders.inbox.list()).await?;
        let listed = |name: &String| {
            let earlier = seen.get(name).is_some_and(|state| state == EARLIER);
            Listed { key: name.clone(), age: if earlier { Age::BeforeStart } else { Age::AfterStart } }
        };
        let mut mails: Vec<_> = self.files.keys().map(listed).collect();
        // A delivery agent begins each name with the time.
        mails.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(Listing { mails, start: None })
    }

    async fn headings(&mut self, keys: &[&str]) -> Each<Option<Heading>> {
        self.with_each(keys, |_, file, size| {
            Ok(Heading { header: file.read_header(HEADER_BYTES)?, size, arrived: None })
        })
        .await
    }

    async fn read(&mut self, keys: &[&str], intake: &Intake) -> Each<Option<Arrival>> {
        let (account, limit) = (self.maildir.account.clone(), intake.max_message_size as u64);
        self.with_each(keys, move |name, file, size| read(name, file, size, &account, limit)).await
    }

    async fn past(&mut self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        self.maildir.past(since, limit, see).await
    }
}
