//! A Maildir on this machine, with its archive and drafts as Maildir++ folders inside it.

mod earlier;
mod folder;
mod history;
mod sync;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use self::folder::{File, Folder, OURS};
use super::disk::Disk;
use super::history::History;
use super::{Checks, Direction, Draft, Mailbox, Move, Outcome, Poller, Source};
use crate::action::{Effect, MaildirPlace, Place, Skip};
use crate::config::source::MaildirConfig;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::id::{AccountId, ActionId, KeyedHash};
use crate::mail::{self, reply};
use crate::message::Answered;
use crate::store::Account;
use crate::text;

const HEADER_BYTES: u64 = 32 << 10;
const MAX_DRAFT_BYTES: u64 = 1 << 20;
const SENT_NAMES: [&str; 3] = [".Sent", ".Sent Items", ".Sent Messages"];

pub struct Maildir {
    config: MaildirConfig,
    account: Account,
    disk: Disk,
}

struct Folders {
    inbox: Folder,
    archive: Folder,
    drafts: Folder,
    sent: [Folder; SENT_NAMES.len()],
}

impl Maildir {
    pub fn new(config: &MaildirConfig, keys: &Arc<Keys>) -> Self {
        Self { config: config.clone(), account: Account::new(keys, &config.account()), disk: Disk::default() }
    }

    /// Does `work` off the async threads, as one call with one receipt.
    async fn on_disk<T: Send + 'static>(
        &self,
        route: &'static str,
        receipts: &Receipts,
        work: impl FnOnce(Folders) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let root: &PathBuf = &self.config.path.0;
        let folders = Folders {
            inbox: Folder(root.clone()),
            archive: Folder(root.join(".Archive")),
            sent: SENT_NAMES.map(|name| Folder(root.join(name))),
            drafts: Folder(root.join(".Drafts")),
        };
        let mut call = receipts.begin("maildir", route);
        let done = self.disk.run(move || work(folders)).await;
        call.answered(done.is_ok());
        done.map_err(|e| {
            Failure::transient(format!("cannot {route} in {}: {e}; check `path` and its permissions", root.display()))
        })
    }
}

/// A file that Postroom writes or moves is named for the action. So a second attempt can see the first,
/// a mail that is dragged back has a name that the poller has not seen, and no UID in the old name moves along.
fn file_name(action: &ActionId) -> String {
    format!("{action}{OURS}")
}

fn name_of(place: &Place) -> Result<String, Failure> {
    match place {
        Place::Maildir(place) => Ok(place.name.clone()),
        _ => Err(Failure::permanent("the mail is not in a Maildir")),
    }
}

#[async_trait]
impl Source for Maildir {
    async fn account(&self, _: &Receipts) -> Result<AccountId, Failure> {
        Ok(self.account.id.clone())
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        Some(Box::new(sync::MaildirPoller::new(self)))
    }

    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn mailbox(&self) -> Option<&dyn Mailbox> {
        Some(self)
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("inbox");
        let count = self.on_disk("list mail", &checks.receipts(), |folders| Ok(folders.inbox.list()?.len())).await?;
        checks.pass(format!("{} holds {}", self.config.path.0.display(), text::count(count, "message")));
        Ok(())
    }
}

#[async_trait]
impl Mailbox for Maildir {
    async fn transfer(
        &self,
        direction: Direction,
        moves: &[Move<'_>],
        receipts: &Receipts,
    ) -> Result<Vec<Outcome>, Failure> {
        let names =
            moves.iter().map(|m| Ok((name_of(m.place)?, file_name(m.action)))).collect::<Result<Vec<_>, Failure>>()?;
        let ends = move |folders: Folders| match direction {
            Direction::ToArchive => (folders.inbox, folders.archive),
            Direction::ToInbox => (folders.archive, folders.inbox),
        };
        let stays: Vec<_> = moves.iter().map(|m| m.stay).collect();
        let renames = names.clone();
        let moving = self.on_disk("move mail", receipts, move |folders| {
            let (from, to) = ends(folders);
            let present = from.list()?;
            to.create()?;
            let mut skipped = HashMap::new();
            for ((old, new), stay) in renames.into_iter().zip(stays) {
                let Some(file) = present.get(&old) else { continue };
                match stay.or(file.has('F').then_some(Skip::Flagged)) {
                    Some(reason) if direction == Direction::ToArchive => drop(skipped.insert(old, reason)),
                    _ => file.move_to(&to, &new)?,
                }
            }
            to.sync().and(from.sync()).map(|()| skipped)
        });
        let skipped = moving.await?;

        let listing = move |folders| -> io::Result<[HashMap<String, File>; 2]> {
            let (from, to) = ends(folders);
            Ok([from.list()?, to.list()?])
        };
        let [left, arrived] = self.on_disk("list mail", receipts, listing).await?;
        let outcome = |(old, name): (String, String)| match (
            skipped.get(&old),
            left.contains_key(&old),
            arrived.contains_key(&name),
        ) {
            (Some(&reason), ..) => Ok(Effect::Skipped(reason)),
            (None, false, true) => Ok(Effect::Moved(Place::Maildir(MaildirPlace { name }))),
            (None, false, false) => Ok(Effect::Skipped(Skip::Moved)),
            (None, true, _) => Err(Failure::transient("another program renamed the mail during the move")),
        };
        Ok(names.into_iter().map(outcome).collect())
    }

    async fn draft(&self, draft: &Draft<'_>, receipts: &Receipts) -> Outcome {
        let (name, parent) = (file_name(draft.action), name_of(draft.parent)?);
        let mail = reply::to_mime(draft.reply, draft.action, Utc::now())?;
        let (reply, action) = (draft.reply.clone(), draft.action.clone());
        let written = self.on_disk("write and read a draft", receipts, move |folders| {
            folders.drafts.create()?;
            if let Some(file) = folders.drafts.list()?.get(&name) {
                return reply::as_written(&reply, &action, &file.read(HEADER_BYTES)?)
                    .map(Some)
                    .map_err(io::Error::other);
            }
            if !folders.inbox.list()?.contains_key(&parent) {
                return Ok(None);
            }
            folders.drafts.deliver_draft(&name, &mail)?.read(MAX_DRAFT_BYTES).map(Some)
        });
        Ok(written
            .await?
            .map_or(Effect::Skipped(Skip::Moved), |mail| Effect::Drafted(self.account.draft_content(&mail))))
    }

    async fn withdraw(&self, action: &ActionId, content: &KeyedHash, receipts: &Receipts) -> Outcome {
        let (name, content, account) = (file_name(action), content.clone(), self.account.clone());
        let removing =
            self.on_disk("remove a draft", receipts, move |folders| match folders.drafts.list()?.remove(&name) {
                Some(file) if account.draft_content(&file.read(MAX_DRAFT_BYTES)?) == content => {
                    std::fs::remove_file(&file.path)?;
                    folders.drafts.sync().map(|()| Effect::Withdrawn)
                }
                _ => Ok(Effect::Skipped(Skip::DraftChanged)),
            });
        removing.await
    }

    async fn answers(&self, since: DateTime<Utc>, receipts: &Receipts) -> Result<Vec<Answered>, Failure> {
        let answer = move |file: File| {
            let at = DateTime::from(file.path.metadata().and_then(|metadata| metadata.modified()).ok()?);
            mail::answered(&(at >= since).then(|| file.read(HEADER_BYTES))?.ok()?, at)
        };
        // A Maildir need not have a Sent folder.
        let reading = move |folders: Folders| {
            let files = folders.sent.iter().flat_map(|folder| folder.list().unwrap_or_default().into_values());
            Ok(files.filter_map(answer).collect())
        };
        self.on_disk("read sent mail", receipts, reading).await
    }
}
