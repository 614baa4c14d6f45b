//! One module a service. A vendor's types stop at its module's edge; these traits are all that the rest sees.

mod caldav;
mod checks;
mod discord;
mod disk;
mod email;
mod event;
mod files;
mod github;
pub mod history;
mod ics;
mod imap;
mod intake;
pub mod llm;
mod maildir;
pub mod net;
pub mod oauth;
mod sendgrid;
mod slack;
pub mod tag;
mod telegram;
mod unipile;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use tokio_util::task::AbortOnDropHandle;

pub use self::checks::{Check, Checks};
pub use self::imap::try_token as try_imap_token;
pub use self::intake::Intake;
use crate::action::{Effect, Letter, Notification, Place, Reply, Skip};
use crate::calendar::{Busy, Span};
use crate::config::calendar::CalendarConfig;
use crate::config::notify::ChannelConfig;
use crate::config::source::SourceConfig;
use crate::config::{Config, ConfigError};
use crate::evidence::entry::{Component, Role};
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::id::{AccountId, ActionId, KeyedHash, MessageId};
use crate::mail;
use crate::message::{Answered, Conversation, Format, Message, Unreadable};
use crate::owner::Owner;

/// Where messages come from.
#[async_trait]
pub trait Source: Send + Sync {
    /// The account behind the source. Cursors and identities belong to it, not to the source's name.
    async fn account(&self, receipts: &Receipts) -> Result<AccountId, Failure>;

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>>;

    /// Starts taking what the service pushes over a standing connection. Only the daemon calls this.
    /// The source's poller reports the connection's health.
    fn listen(self: Arc<Self>, _: Intake) -> Option<AbortOnDropHandle<()>> {
        None
    }

    fn mailbox(&self) -> Option<&dyn Mailbox> {
        None
    }

    fn history(&self) -> Option<&dyn history::History> {
        None
    }

    fn chat(&self) -> Option<&dyn Chat> {
        None
    }

    fn hook(&self) -> Option<&dyn Hook> {
        None
    }

    /// The mailbox's own address, where only the service can tell it.
    async fn address(&self, _: &Receipts) -> Option<String> {
        None
    }

    /// The hosts, logins and ids that it knows, for which an acceptance run searches its ledger.
    fn private_values(&self) -> Vec<String> {
        Vec::new()
    }

    /// The account's own calendar, which is used when none is configured.
    fn calendar(self: Arc<Self>) -> Option<Arc<dyn Calendar>> {
        None
    }

    /// Must change nothing. A failure that it returns is recorded as the last check.
    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure>;
}

#[async_trait]
pub trait Poller: Send + Sync {
    /// Takes in everything that is waiting. `Ok` says that nothing is left behind.
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure>;

    /// The longest time between two syncs.
    fn interval(&self) -> Duration;

    /// Returns when the next sync is due. It may be dropped at any point.
    async fn wait(&mut self) {
        tokio::time::sleep(self.interval()).await;
    }

    /// Leaves the service in good order.
    async fn close(&mut self) {}
}

/// Takes a service's deliveries to `/hooks/<source name>`.
#[async_trait]
pub trait Hook: Send + Sync {
    fn max_body_bytes(&self) -> usize;

    /// Fetches the secret. The daemon does not start without it, since it could only refuse every delivery.
    async fn ready(&self) -> Result<(), Failure>;

    /// Refuses what the headers alone show to be forged, before any of the body is read.
    async fn admit(&self, headers: &HeaderMap) -> Result<(), Rejection>;

    /// Authenticates an admitted delivery and stores it. `Ok` is answered with 200, and this body if any.
    async fn receive(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        intake: &Intake,
    ) -> Result<Option<serde_json::Value>, Rejection>;
}

#[derive(Debug)]
pub enum Rejection {
    /// Answered with 401. The reason is logged, and not told.
    Forged(&'static str),
    /// Answered with 503, so that the service tries again.
    Unavailable(Failure),
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure)
    }
}

/// The effects on a mailbox. Each is read back before it is reported.
#[async_trait]
pub trait Mailbox: Send + Sync {
    /// One outcome for each move, in order. An `Err` for the whole stands for each of them.
    async fn transfer(
        &self,
        direction: Direction,
        moves: &[Move<'_>],
        receipts: &Receipts,
    ) -> Result<Vec<Outcome>, Failure>;

    async fn draft(&self, draft: &Draft<'_>, receipts: &Receipts) -> Outcome;

    /// Removes the draft that `action` made, if it still has this `content`.
    async fn withdraw(&self, action: &ActionId, content: &KeyedHash, receipts: &Receipts) -> Outcome;

    /// Hands `letter` to the provider, which sends it from this mailbox's address.
    async fn send(&self, _action: &ActionId, _letter: &Letter, _receipts: &Receipts) -> Result<(), Failure> {
        Err(Failure::permanent("this source cannot send mail: choose a Unipile source, or an IMAP source with `smtp`"))
    }

    fn can_send(&self) -> bool {
        false
    }

    /// Whether the draft that `action` made is still there, with this `content`.
    async fn holds_draft(
        &self,
        _action: &ActionId,
        _content: &KeyedHash,
        _receipts: &Receipts,
    ) -> Result<bool, Failure> {
        Ok(false)
    }

    /// Transmits an approved reply. With no answer from the provider it must fail as `Unknown`.
    async fn send_reply(&self, _action: &ActionId, _reply: &Reply, _receipts: &Receipts) -> Outcome {
        Ok(Effect::Skipped(Skip::Unsupported))
    }

    /// The answers that people have sent from this mailbox, at least those since `since`.
    async fn answers(&self, _since: DateTime<Utc>, _receipts: &Receipts) -> Result<Vec<Answered>, Failure> {
        Ok(Vec::new())
    }

    /// Ends the connection that a batch of actions shared.
    async fn close(&self) {}
}

pub type Outcome = Result<Effect, Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToArchive,
    ToInbox,
}

pub struct Move<'a> {
    pub action: &'a ActionId,
    pub message: &'a MessageId,
    pub place: &'a Place,
    /// An earlier attempt may have taken effect.
    pub again: bool,
    /// Why it must stay in the inbox, if it is still there.
    pub stay: Option<Skip>,
}

pub struct Draft<'a> {
    pub action: &'a ActionId,
    pub reply: &'a Reply,
    /// The mail that is answered, and where it lay.
    pub message: &'a MessageId,
    pub parent: &'a Place,
    pub again: bool,
}

/// Answers people in a chat.
#[async_trait]
pub trait Chat: Send + Sync {
    /// Posts `text` once, as plain text. With no answer from the service it must fail as `Unknown`.
    async fn post(&self, conversation: &Conversation, text: &str, receipts: &Receipts) -> Result<(), Failure>;
}

/// Where notifications go.
#[async_trait]
pub trait Channel: Send + Sync {
    /// A program reads it, and wants each notification by itself even in a flood.
    fn is_program(&self) -> bool {
        false
    }

    async fn deliver(&self, action: &ActionId, notification: &Notification, receipts: &Receipts)
    -> Result<(), Failure>;

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure>;
}

#[async_trait]
pub trait Calendar: Send + Sync {
    /// Every busy time that overlaps `window`. In any doubt it fails, since a failure is never taken for free.
    async fn busy(&self, window: Span, owner: &Owner, receipts: &Receipts) -> Result<Vec<Busy>, Failure>;

    /// What there is to check before the preflight reads it.
    async fn preflight(&self, _: &mut Checks) -> Result<(), Failure> {
        Ok(())
    }
}

/// A connector with its place in the configuration.
pub struct Configured<T: ?Sized> {
    pub name: String,
    pub component: Component,
    pub connector: Arc<T>,
}

impl<T: ?Sized> Configured<T> {
    fn new(name: &str, role: Role, kind: &'static str, position: u32, connector: Arc<T>) -> Self {
        Self { name: name.into(), component: Component { role, kind: kind.into(), position }, connector }
    }
}

/// Building these opens no connection and reads no secret.
pub struct Connectors {
    pub sources: Vec<Configured<dyn Source>>,
    pub calendars: Vec<Configured<dyn Calendar>>,
    pub channels: Vec<Configured<dyn Channel>>,
    pub llm: Option<llm::Llm>,
}

impl Connectors {
    pub fn new(config: &Config, keys: &Arc<Keys>) -> Result<Self, ConfigError> {
        config.llm.iter().filter_map(|llm| llm.fallback_notice()).for_each(|notice| tracing::warn!("{notice}"));
        let llm = config.llm.as_ref().map(llm::Llm::new);
        let mut all = Self { sources: Vec::new(), calendars: Vec::new(), channels: Vec::new(), llm };
        for (position, entry) in (1..).zip(&config.sources) {
            let source: Arc<dyn Source> = match &entry.config {
                SourceConfig::Imap(imap) => Arc::new(imap::Imap::new(imap, &config.owner, keys)),
                SourceConfig::GitHub(github) => Arc::new(github::GitHub::new(github, keys)),
                SourceConfig::Files(files) => Arc::new(files::Files::new(files, config, keys)),
                SourceConfig::Maildir(maildir) => Arc::new(maildir::Maildir::new(maildir, keys)),
                SourceConfig::Unipile(unipile) => Arc::new(unipile::Unipile::new(unipile, keys)),
                SourceConfig::Slack(slack) => Arc::new(slack::Slack::new(slack, keys)?),
                SourceConfig::Telegram(bot) => Arc::new(telegram::Telegram::new(bot, keys)),
            };
            all.sources.push(Configured::new(&entry.name, Role::Source, (&entry.config).into(), position, source));
        }
        for (position, entry) in (1..).zip(&config.calendars) {
            let calendar: Arc<dyn Calendar> = match entry {
                CalendarConfig::CalDav(server) => Arc::new(caldav::CalDav::new(server)),
                CalendarConfig::Ics(ics) => Arc::new(ics::Ics::new(ics)),
                CalendarConfig::Unipile(own) => Arc::new(unipile::Unipile::new(&own.resolve(&config.sources)?, keys)),
            };
            all.calendars.push(Configured::new(
                &position.to_string(),
                Role::Calendar,
                entry.into(),
                position,
                calendar,
            ));
        }
        for (position, entry) in (1..).zip(&config.channels) {
            let channel: Arc<dyn Channel> = match &entry.config {
                ChannelConfig::Discord(discord) => Arc::new(discord::Discord::new(discord)),
                ChannelConfig::SendGrid(api) => Arc::new(sendgrid::SendGrid::new(&entry.name, api, &config.owner)?),
                ChannelConfig::Webhook(webhook) => Arc::new(webhook::Webhook::new(webhook)),
                ChannelConfig::Slack(slack) => Arc::new(slack::SlackChannel::new(slack, &config.sources)?),
                ChannelConfig::Email(email) => Arc::new(email::Email::new(&entry.name, email, &config.owner)?),
                ChannelConfig::Telegram(bot) => Arc::new(telegram::TelegramChannel::new(bot, &config.sources)),
            };
            all.channels.push(Configured::new(&entry.name, Role::Channel, (&entry.config).into(), position, channel));
        }
        Ok(all)
    }

    /// The busy times in all calendars or, with none configured, in the source's own.
    pub async fn busy(
        &self,
        source: Option<&Configured<dyn Source>>,
        window: Span,
        owner: &Owner,
        receipts: &Receipts,
    ) -> Result<Vec<Busy>, Failure> {
        if self.calendars.is_empty() {
            let own = source.and_then(|source| source.connector.clone().calendar());
            let own = own.ok_or_else(|| Failure::permanent("no calendar is configured; add a [[calendar]]"))?;
            return own.busy(window, owner, receipts).await;
        }
        let mut busy = Vec::new();
        for calendar in &self.calendars {
            busy.extend(calendar.connector.busy(window, owner, receipts).await?);
        }
        Ok(busy)
    }

    /// The source that reads `account` now, whatever it was called when the message came.
    pub async fn source_of(
        &self,
        account: &AccountId,
        receipts: &Receipts,
    ) -> Result<&Configured<dyn Source>, Failure> {
        let mut failure = Failure::permanent("no source reads this account any more; add it again, then retry");
        for source in &self.sources {
            match source.connector.account(receipts).await {
                Ok(found) if found == *account => return Ok(source),
                Ok(_) => {}
                Err(unresolved) => failure = unresolved,
            }
        }
        Err(failure)
    }
}

/// The stored bytes as a message. Pure, so the same bytes always give the same message.
pub fn normalise(format: Format, raw: &[u8]) -> Result<Message, Unreadable> {
    match format {
        Format::Event => event::normalise(raw),
        Format::Github => github::normalise(raw),
        Format::Mime => mail::parse(raw),
        Format::Unipile => unipile::normalise(raw),
        Format::Slack => slack::normalise(raw),
        Format::Telegram => telegram::normalise(raw),
    }
}
