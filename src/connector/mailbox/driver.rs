//! What differs between mailbox services. A driver does as it is told and reports what it sees. It decides nothing.
//!
//! No method of `Driver` has a default, so a new driver cannot lose a feature by leaving one out.

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::history::{See, SentPage};
use crate::connector::Intake;
use crate::domain::action::{Letter, MailReply, Skip};
use crate::domain::failure::Failure;
use crate::domain::id::{ActionId, KeyedHash, MessageId};
use crate::domain::place::Place;
use crate::evidence::receipt::Receipts;
use crate::store::{Account, Arrival};

/// One result for each item that was given, in order. One mail's failure holds up no other, and the outer `Err` is for
/// a failure that ails them all.
pub type Each<T> = Result<Vec<Result<T, Failure>>, Failure>;

/// A mailbox's service, before any connection is made.
#[async_trait]
pub trait MailService: Send + Sync {
    /// Several drivers may be in use at once. Each files its calls under its own `receipts`.
    async fn connect<'a>(&'a self, receipts: &'a Receipts) -> Result<Box<dyn Driver + 'a>, Failure>;

    /// Ends a connection that was kept for the next `connect`.
    async fn disconnect(&self);

    /// While this is on, `disconnect` leaves the connection open. It is for a service at which each one costs a login.
    fn stay_connected(&self, _: bool) {}

    /// The key in a `Listing` of the mail at this place, for a service that never gives that key to another mail.
    fn lasting_key(&self, _: &Place) -> Option<String> {
        None
    }

    /// `None` when this mailbox cannot send, so that no draft of its is offered for approval.
    fn sender(&self) -> Option<&dyn Sender>;
}

/// An open connection to a mailbox. It may be dropped in the middle of any call.
#[async_trait]
pub trait Driver: Send {
    fn account(&self) -> &Account;

    fn abilities(&self) -> Abilities;

    /// Where each of these mails lies in `folder`, or `None` if it is not there. A mail that has taken over its
    /// place or its Message-ID is not that mail. Where the service's refusals leave it open, the answer is an `Err`.
    async fn find(&mut self, folder: Folder, mails: &[Sought<'_>]) -> Each<Option<Found>>;

    /// Moves mails that `find` has just found, and keeps their flags. The caller reads the moves back.
    async fn move_many(&mut self, direction: Direction, mails: &[Moving<'_>]) -> Each<Result<Option<Place>, Skip>>;

    /// Saves the reply as a draft, under the mail that `find` has just found at `parent`.
    async fn put_draft(&mut self, draft: &Draft<'_>, parent: &Place) -> Result<(), Failure>;

    /// The draft that `put_draft` saved for this action, in this process or an earlier one, even if it has been edited.
    async fn find_draft(&mut self, draft: &Draft<'_>) -> Result<Option<SavedDraft>, Failure>;

    /// Each of these drafts as it is now, or `None` if it has gone. However many they are, it takes one pass.
    async fn get_drafts(&mut self, drafts: &[OwnDraft<'_>]) -> Result<Vec<Option<SavedDraft>>, Failure>;

    /// Deletes a draft that `get_drafts` has just found, and nothing else.
    async fn delete_draft(&mut self, draft: &SavedDraft) -> Result<(), Failure>;

    /// What has been sent since `position`, which an earlier page gave. A mail may come twice. One that cannot be
    /// read is passed over.
    async fn sent(&mut self, position: Option<&str>) -> Result<SentPage, Failure>;

    /// Everything that the inbox holds, without reading any mail. Where the poller has not started yet, this starts it.
    async fn list(&mut self, intake: &Intake) -> Result<Listing, Failure>;

    /// The headings of mails that `list` has just listed, with `None` for one that has gone.
    async fn headings(&mut self, keys: &[&str]) -> Each<Option<Heading>>;

    /// Mails that `list` has just listed, as the poller would hand them over, with `None` for one that has gone.
    async fn read(&mut self, keys: &[&str], intake: &Intake) -> Each<Option<Arrival>>;

    /// Shows `see` the mail in the inbox and in the archive: of each, the newest `limit` since `since`.
    async fn past(&mut self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure>;
}

/// Sends mail from a mailbox's address.
#[async_trait]
pub trait Sender: Send + Sync {
    /// Hands the mail over once. With no answer from the provider it must fail as `Unknown`.
    async fn transmit(&self, action: &ActionId, mail: Outgoing<'_>, receipts: &Receipts) -> Result<(), Failure>;

    /// Whether the service shows that this action's mail has gone out. `None` if it cannot be asked.
    async fn has_sent(
        &self,
        action: &ActionId,
        mail: Outgoing<'_>,
        receipts: &Receipts,
    ) -> Result<Option<bool>, Failure>;
}

#[derive(Clone, Copy)]
pub enum Outgoing<'a> {
    Reply(&'a MailReply),
    Letter(&'a Letter),
}

#[derive(Debug, Clone, Copy)]
pub struct Abilities {
    pub archives: Moves,
    pub restores: Moves,
    /// The archive holds the inbox's mail too, as Gmail's All Mail does over IMAP.
    pub archive_holds_all: bool,
    pub deletes_drafts: bool,
    /// A read may show the state before the last write, so one look proves nothing absent.
    pub lags: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moves {
    /// Not without risk to other mail.
    Never,
    AtOnce,
    /// A move that is cut off may leave the mail in both folders.
    ByCopy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Folder {
    Inbox,
    Archive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToArchive,
    ToInbox,
}

impl Direction {
    /// The folder that a mail leaves, and the one that it goes to.
    pub fn ends(self) -> (Folder, Folder) {
        match self {
            Self::ToArchive => (Folder::Inbox, Folder::Archive),
            Self::ToInbox => (Folder::Archive, Folder::Inbox),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Sought<'a> {
    pub message: &'a MessageId,
    /// Where it was last seen, which may be in another folder.
    pub place: &'a Place,
    /// The action that may have moved it from there into the folder that is searched.
    pub moved_by: Option<&'a ActionId>,
}

#[derive(Debug, Clone)]
pub struct Found {
    pub place: Place,
    pub flagged: bool,
    /// This and `answered` are false where the service cannot tell.
    pub seen: bool,
    pub answered: bool,
    /// It is marked for deletion.
    pub deleted: bool,
}

/// A mail to move. The result is its new place, if the service tells it, or the reason why the driver has left it.
pub struct Moving<'a> {
    pub action: &'a ActionId,
    pub message: &'a MessageId,
    pub place: &'a Place,
    /// Where an earlier attempt has left a copy. Only the original's removal is then still to do.
    pub copy: Option<&'a Place>,
}

pub struct Draft<'a> {
    pub action: &'a ActionId,
    pub reply: &'a MailReply,
    /// The mail that is answered, and where it lay.
    pub message: &'a MessageId,
    pub parent: &'a Place,
    /// An earlier attempt may have saved it.
    pub again: bool,
}

/// A draft that Postroom has saved and read back.
#[derive(Clone, Copy)]
pub struct OwnDraft<'a> {
    pub action: &'a ActionId,
    pub content: &'a KeyedHash,
}

#[derive(Debug, Clone)]
pub struct SavedDraft {
    /// The driver's own name for it.
    pub id: String,
    /// The hash of all that a person can edit.
    pub content: KeyedHash,
    /// Only from `find_draft`, when its words are no longer the reply's: a hash that stands for the reply's own.
    pub unedited: Option<KeyedHash>,
    /// It is marked for deletion.
    pub deleted: bool,
}

pub struct Listing {
    /// Oldest first.
    pub mails: Vec<Listed>,
    /// When Postroom began to watch the mailbox, unless it took all that was there.
    pub start: Option<DateTime<Utc>>,
}

pub struct Listed {
    /// Names the mail in this inbox, as the poller does in `Changes`. It changes whenever it could name another mail.
    pub key: String,
    pub age: Age,
}

/// On which side of the start a mail came.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Age {
    BeforeStart,
    AfterStart,
    /// Its only date is the one that its sender wrote, and that is before the start or in the future.
    Doubtful,
    /// The server was reset, and its order and arrival times prove nothing.
    Unknown,
}

/// Enough to know a mail again without reading it. The default is for a service that has no cheaper way than `read`.
#[derive(Debug, Default)]
pub struct Heading {
    /// The mail's header, or at least the fields in `mail::Heading::FIELDS`.
    pub header: Vec<u8>,
    pub size: u64,
    pub arrived: Option<DateTime<Utc>>,
}
