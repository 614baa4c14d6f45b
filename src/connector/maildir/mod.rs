//! A Maildir on this machine, with its archive and drafts as Maildir++ folders inside it.

mod driver;
mod folder;
mod history;
mod sync;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use self::folder::Folder;
use super::disk::Disk;
use super::mailbox::Mailbox;
use super::{Checks, Poller, Source};
use crate::config::source::MaildirConfig;
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::domain::text;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

const HEADER_BYTES: u64 = 256 << 10;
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

#[async_trait]
impl Source for Maildir {
    async fn account(&self, _: &Receipts) -> Result<AccountId, Failure> {
        Ok(self.account.id.clone())
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        Some(Box::new(sync::MaildirPoller::new(self)))
    }

    fn mailbox(&self) -> Option<Mailbox<'_>> {
        Some(Mailbox(self))
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("inbox");
        let count = self.on_disk("list mail", &checks.receipts(), |folders| Ok(folders.inbox.list()?.len())).await?;
        checks.pass(format!("{} holds {}", self.config.path.0.display(), text::count(count, "message")));
        Ok(())
    }
}
