//! IMAP, through async-imap.

mod connection;
mod cursor;
mod drafts;
mod driver;
mod folders;
mod framing;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
mod listing;
mod place;
mod refusal;
mod responses;
mod send;
mod session;
mod sync;
mod transfer;
mod transport;
mod wire;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;

use self::connection::Open;
use self::folders::Folders;
use self::refusal::Throttle;
use self::session::{Access, Session};
pub use self::transport::try_token;
use super::mailbox::Mailbox;
use super::net::smtp::Smtp;
use super::{Checks, Poller, Source};
use crate::config::source::ImapConfig;
use crate::config::value::Period;
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::domain::person::Person;
use crate::domain::text;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

/// The most mails of one folder that Yahoo's usual host shows.
const YAHOO_SHOWS: u32 = 10_000;

pub struct Imap {
    config: ImapConfig,
    account: Account,
    /// The login if that is an address, else the owner's.
    address: Option<String>,
    /// The connection that the last driver has handed back.
    idle: Mutex<Option<Open>>,
    /// The idle connection is kept after its batch of work.
    stays_connected: AtomicBool,
    throttle: Throttle,
    draft_contents: Mutex<drafts::Contents>,
}

impl Imap {
    pub fn new(config: &ImapConfig, owner: &Person, keys: &Arc<Keys>) -> Self {
        let login = Some(&config.username).filter(|login| owner.has_address(login));
        let address = owner.mailbox.as_ref().or(login).or(owner.addresses.first()).cloned();
        Self {
            config: config.clone(),
            account: Account::new(keys, &config.account()),
            address,
            idle: Mutex::default(),
            stays_connected: AtomicBool::new(false),
            throttle: Throttle::default(),
            draft_contents: Mutex::default(),
        }
    }

    fn poll(&self) -> Duration {
        Period::or_seconds(self.config.poll, 30)
    }

    async fn log_in(&self, receipts: &Receipts) -> Result<Session, Failure> {
        self.throttle.check()?;
        let deadline = Period::or_seconds(self.config.timeout, 30);
        let connection = transport::log_in(&self.config, deadline, &self.throttle, receipts).await?;
        Session::open(connection, deadline, self.throttle.clone(), receipts).await
    }

    fn idle(&self) -> MutexGuard<'_, Option<Open>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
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

    fn mailbox(&self) -> Option<Mailbox<'_>> {
        Some(Mailbox(self))
    }

    async fn address(&self, _: &Receipts) -> Option<String> {
        self.address.clone()
    }

    fn private_values(&self) -> Vec<String> {
        let smtp = self.config.smtp().into_iter().flat_map(|smtp| [Some(smtp.endpoint().host.0), smtp.username]);
        let own = [self.config.endpoint().host.0, self.config.username.clone()];
        own.into_iter().chain(self.config.delegate()).chain(smtp.flatten()).collect()
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("login");
        let mut session = self.log_in(&checks.receipts()).await?;
        checks.pass(format!("logged in as {}", self.config.username));

        checks.begin("inbox");
        let folders = Folders::discover(&mut session, &self.config).await?;
        let inbox = session.select(&folders.inbox, Access::Read).await?;
        checks.pass(format!("{} holds {}", wire::readable(&folders.inbox), text::count(inbox.exists, "message")));

        if inbox.exists >= YAHOO_SHOWS && self.config.endpoint().host.0 == "imap.mail.yahoo.com" {
            checks.begin("size");
            checks.warn("Yahoo shows at most 10,000 mails of a folder, and may hide new ones; use the host export.imap.mail.yahoo.com");
        }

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
        checks.begin("sent");
        match &folders.sent {
            sent if sent.exists => checks.pass(format!("answers are looked for in {sent}")),
            _ => checks
                .warn("there is no folder of sent mail, so no answer will be noticed; name yours as `sent_folder`"),
        }
        session.logout().await;

        if let Some(smtp) = self.config.smtp() {
            checks.begin("smtp");
            Smtp::new(smtp).check(&checks.receipts()).await?;
            checks.pass("the SMTP server accepts the login");
        }
        Ok(())
    }
}
