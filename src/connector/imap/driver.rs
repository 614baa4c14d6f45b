//! The driver, which borrows the mailbox's idle connection and hands it back.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::Imap;
use super::connection::{Connection, Open};
use super::folders::Folders;
use super::session::{Selected, Session};
use crate::connector::Intake;
use crate::connector::mailbox::history::{See, SentPage};
use crate::connector::mailbox::{
    Abilities, Direction, Draft, Driver, Each, Folder, Found, Heading, Listing, MailService, Moves, Moving, OwnDraft,
    SavedDraft, Sender, Sought,
};
use crate::domain::action::Skip;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::place::Place;
use crate::evidence::receipt::Receipts;
use crate::store::{Account, Arrival};

pub(super) struct ImapDriver<'a> {
    imap: &'a Imap,
    /// Present until the drop.
    open: Option<Open>,
    abilities: Abilities,
    /// The inbox as `list` found it.
    listed: Selected,
    /// The UIDs that the server gave to the drafts that were just saved.
    appended: HashMap<ActionId, u32>,
}

#[async_trait]
impl MailService for Imap {
    async fn connect<'a>(&'a self, receipts: &'a Receipts) -> Result<Box<dyn Driver + 'a>, Failure> {
        Ok(Box::new(ImapDriver::open(self, receipts).await?))
    }

    async fn disconnect(&self) {
        if self.stays_connected.load(Relaxed) {
            self.idle().iter_mut().for_each(|open| open.has_rested = true);
            return;
        }
        let idle = self.idle().take();
        if let Some(open) = idle {
            open.session.logout().await;
        }
    }

    fn stay_connected(&self, stays: bool) {
        self.stays_connected.store(stays, Relaxed);
    }

    fn sender(&self) -> Option<&dyn Sender> {
        self.config.smtp().map(|_| self as _)
    }
}

impl<'a> ImapDriver<'a> {
    pub async fn open(imap: &'a Imap, receipts: &Receipts) -> Result<Self, Failure> {
        let mut idle = imap.idle().take();
        idle.iter_mut().for_each(|open| open.session.receipts = receipts.clone());
        // Listing the folders again also shows whether the connection has lasted, before any work depends on it.
        if let Some(rested) = idle.take_if(|open| open.has_rested) {
            idle = discover(imap, rested.session).await.ok();
        }
        let open = match idle {
            Some(open) => open,
            None => discover(imap, imap.log_in(receipts).await?).await?,
        };
        let abilities = abilities(&open);
        Ok(Self { imap, open: Some(open), abilities, listed: Selected::default(), appended: HashMap::new() })
    }

    pub fn connection(&mut self) -> Result<Connection<'_>, Failure> {
        let Open { session, folders, .. } =
            self.open.as_mut().ok_or_else(|| Failure::transient("it is disconnected"))?;
        Ok(Connection { imap: self.imap, session, folders })
    }
}

async fn discover(imap: &Imap, mut session: Session) -> Result<Open, Failure> {
    let folders = Folders::discover(&mut session, &imap.config).await?;
    Ok(Open { session, folders, has_rested: false })
}

fn abilities(Open { session, folders, .. }: &Open) -> Abilities {
    // A plain EXPUNGE would also erase what the owner has marked as deleted.
    let by_copy = if session.can("UIDPLUS") { Moves::ByCopy } else { Moves::Never };
    let moves = if session.can("MOVE") { Moves::AtOnce } else { by_copy };
    Abilities {
        archives: if folders.archive.is_some() { moves } else { Moves::Never },
        // On Gmail a copy into the inbox adds its label, and the mail belongs in All Mail too.
        restores: if folders.labels { Moves::ByCopy } else { moves },
        archive_holds_all: folders.labels,
        deletes_drafts: session.can("UIDPLUS"),
        lags: false,
    }
}

impl Drop for ImapDriver<'_> {
    fn drop(&mut self) {
        // A call that failed or was dropped halfway leaves its session broken, so that one is never used again.
        if let Some(open) = self.open.take().filter(|open| !open.session.is_broken()) {
            *self.imap.idle() = Some(open);
        }
    }
}

#[async_trait]
impl Driver for ImapDriver<'_> {
    fn account(&self) -> &Account {
        &self.imap.account
    }

    fn abilities(&self) -> Abilities {
        self.abilities
    }

    async fn find(&mut self, folder: Folder, mails: &[Sought<'_>]) -> Each<Option<Found>> {
        self.connection()?.find(folder, mails).await
    }

    async fn move_many(&mut self, direction: Direction, mails: &[Moving<'_>]) -> Each<Result<Option<Place>, Skip>> {
        let how = if direction == Direction::ToArchive { self.abilities.archives } else { self.abilities.restores };
        let places = self.connection()?.move_many(direction, how, mails).await?;
        Ok(places.into_iter().map(|place| Ok(Ok(place))).collect())
    }

    async fn put_draft(&mut self, draft: &Draft<'_>, _: &Place) -> Result<(), Failure> {
        let uid = self.connection()?.put_draft(draft).await?;
        self.appended.extend(uid.map(|uid| (draft.action.clone(), uid)));
        Ok(())
    }

    async fn find_draft(&mut self, draft: &Draft<'_>) -> Result<Option<SavedDraft>, Failure> {
        let appended = self.appended.get(draft.action).copied();
        self.connection()?.find_draft(draft, appended).await
    }

    async fn get_drafts(&mut self, drafts: &[OwnDraft<'_>]) -> Result<Vec<Option<SavedDraft>>, Failure> {
        self.connection()?.get_drafts(drafts).await
    }

    async fn delete_draft(&mut self, draft: &SavedDraft) -> Result<(), Failure> {
        self.connection()?.delete_draft(draft).await
    }

    async fn sent(&mut self, position: Option<&str>) -> Result<SentPage, Failure> {
        self.connection()?.sent(position).await
    }

    async fn list(&mut self, intake: &Intake) -> Result<Listing, Failure> {
        let (listing, selected) = self.connection()?.list(intake).await?;
        self.listed = selected;
        Ok(listing)
    }

    async fn headings(&mut self, keys: &[&str]) -> Each<Option<Heading>> {
        let listed = self.listed;
        self.connection()?.headings(listed, keys).await
    }

    async fn read(&mut self, keys: &[&str], intake: &Intake) -> Each<Option<Arrival>> {
        let listed = self.listed;
        self.connection()?.read(listed, keys, intake).await
    }

    async fn past(&mut self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        self.connection()?.past(since, limit, see).await
    }
}
