//! IMAP, through async-imap.

mod drafts;
mod folders;
mod history;
mod sent;
mod session;
mod sync;
mod transfer;
mod transport;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use tokio::sync::Mutex;

use self::folders::Folders;
use self::session::{Access, Session};
pub use self::transport::try_token;
use super::history::History;
use super::net::smtp::Smtp;
use super::{Checks, Direction, Draft, Mailbox, Move, Outcome, Poller, Source};
use crate::action::{Effect, Letter, Reply};
use crate::config::source::ImapConfig;
use crate::config::value::Period;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::id::{AccountId, ActionId, KeyedHash};
use crate::mail::{letter, reply};
use crate::message::Answered;
use crate::owner::Owner;
use crate::store::Account;
use crate::text;

pub struct Imap {
    config: ImapConfig,
    account: Account,
    /// The login if that is an address, else the owner's.
    address: Option<String>,
    /// Actions have a connection of their own, so that they never interrupt IDLE.
    acting: Mutex<Option<Actor>>,
}

/// A connection that performs actions.
struct Actor {
    session: Session,
    folders: Folders,
    account: Account,
}

impl Imap {
    pub fn new(config: &ImapConfig, owner: &Owner, keys: &Arc<Keys>) -> Self {
        let login = Some(&config.username).filter(|login| owner.has_address(login));
        let address = login.or(owner.addresses.first()).cloned();
        Self {
            config: config.clone(),
            account: Account::new(keys, &config.account()),
            address,
            acting: Mutex::new(None),
        }
    }

    fn poll(&self) -> Duration {
        Period::or_seconds(self.config.poll, 30)
    }

    /// The connection is taken by value and handed back only on success, so a broken one is never reused.
    async fn actor(&self, receipts: &Receipts) -> Result<Actor, Failure> {
        if let Some(mut actor) = self.acting.lock().await.take() {
            actor.session.receipts = receipts.clone();
            return Ok(actor);
        }
        let mut session = Session::open(&self.config, receipts).await?;
        let folders = Folders::discover(&mut session, &self.config).await?;
        Ok(Actor { session, folders, account: self.account.clone() })
    }

    async fn keep<T>(&self, actor: Actor, value: T) -> Result<T, Failure> {
        *self.acting.lock().await = Some(actor);
        Ok(value)
    }
}

#[async_trait]
impl Source for Imap {
    async fn account(&self, _: &Receipts) -> Result<AccountId, Failure> {
        Ok(self.account.id.clone())
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        Some(Box::new(sync::ImapPoller::new(self)))
    }

    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn mailbox(&self) -> Option<&dyn Mailbox> {
        Some(self)
    }

    async fn address(&self, _: &Receipts) -> Option<String> {
        self.address.clone()
    }

    fn private_values(&self) -> Vec<String> {
        let smtp = self.config.smtp().into_iter().flat_map(|smtp| [Some(smtp.endpoint().host.0), smtp.username]);
        [self.config.endpoint().host.0, self.config.username.clone()].into_iter().chain(smtp.flatten()).collect()
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("login");
        let mut session = Session::open(&self.config, &checks.receipts()).await?;
        checks.pass(format!("logged in as {}", self.config.username));

        checks.begin("inbox");
        let folders = Folders::discover(&mut session, &self.config).await?;
        let inbox = session.select(&folders.inbox, Access::Read).await?;
        checks.pass(format!("{} holds {}", wire::readable(&folders.inbox), text::count(inbox.exists, "message")));

        checks.begin("new mail");
        if session.can("IDLE") {
            checks.pass("the server announces it (IDLE)");
        } else {
            checks.pass(format!(
                "the server has no IDLE, so Postroom asks every {}",
                humantime::format_duration(self.poll())
            ));
        }

        checks.begin("archive");
        match (&folders.archive, session.can("MOVE") || session.can("UIDPLUS")) {
            (_, false) => checks.warn("archiving is off: with neither MOVE nor UIDPLUS, a move could erase other mail"),
            (None, _) => checks.warn("archiving is off: show All Mail in IMAP, under Labels in Gmail's settings"),
            (Some(archive), _) => checks.pass(format!("marketing mail goes to {archive}")),
        }
        checks.begin("drafts");
        checks.pass(format!("replies are drafted in {}", folders.drafts));
        session.logout().await;

        if let Some(smtp) = self.config.smtp() {
            checks.begin("smtp");
            Smtp::new(smtp).check(&checks.receipts()).await?;
            checks.pass("the SMTP server accepts the login");
        }
        Ok(())
    }
}

#[async_trait]
impl Mailbox for Imap {
    async fn transfer(
        &self,
        direction: Direction,
        moves: &[Move<'_>],
        receipts: &Receipts,
    ) -> Result<Vec<Outcome>, Failure> {
        let mut actor = self.actor(receipts).await?;
        let outcomes = actor.transfer(direction, moves).await?;
        self.keep(actor, outcomes).await
    }

    async fn draft(&self, draft: &Draft<'_>, receipts: &Receipts) -> Outcome {
        let mut actor = self.actor(receipts).await?;
        let effect = actor.draft(draft).await?;
        self.keep(actor, effect).await
    }

    async fn withdraw(&self, action: &ActionId, content: &KeyedHash, receipts: &Receipts) -> Outcome {
        let mut actor = self.actor(receipts).await?;
        let effect = actor.withdraw(action, content).await?;
        self.keep(actor, effect).await
    }

    fn can_send(&self) -> bool {
        self.config.smtp().is_some()
    }

    async fn holds_draft(&self, action: &ActionId, content: &KeyedHash, receipts: &Receipts) -> Result<bool, Failure> {
        let mut actor = self.actor(receipts).await?;
        let held = actor.unedited_draft(action, content, Access::Read).await?.is_some();
        self.keep(actor, held).await
    }

    async fn send_reply(&self, action: &ActionId, reply: &Reply, receipts: &Receipts) -> Outcome {
        let smtp =
            self.config.smtp().ok_or_else(|| Failure::permanent("the source has no `smtp`; add it, then retry"))?;
        let mail = reply::compose(reply, action, Utc::now())?;
        Smtp::new(smtp).send(mail.envelope(), &mail.formatted(), receipts).await?;
        // The mail has gone, so nothing that fails now may make it go again.
        let filing = async {
            let mut actor = self.actor(receipts).await?;
            actor.file_as_sent(&mail.formatted()).await?;
            self.keep(actor, ()).await
        };
        if let Err(failure) = filing.await {
            tracing::warn!("the reply was sent, but has no copy in Sent: {failure}");
        }
        Ok(Effect::Sent { draft_remains: true })
    }

    async fn answers(&self, since: DateTime<Utc>, receipts: &Receipts) -> Result<Vec<Answered>, Failure> {
        let mut actor = self.actor(receipts).await?;
        let answers = actor.answers(since).await?;
        self.keep(actor, answers).await
    }

    async fn send(&self, action: &ActionId, letter: &Letter, receipts: &Receipts) -> Result<(), Failure> {
        let (Some(smtp), Some(from)) = (self.config.smtp(), &self.address) else {
            return Err(Failure::permanent("to send, the source needs `smtp`, and [owner] needs `addresses`"));
        };
        let mail = letter::compose(action, letter, from, Utc::now())?;
        Smtp::new(smtp).send(mail.envelope(), &mail.formatted(), receipts).await
    }

    async fn close(&self) {
        if let Some(actor) = self.acting.lock().await.take() {
            actor.session.logout().await;
        }
    }
}
