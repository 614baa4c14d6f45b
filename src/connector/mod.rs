//! One module a service. A vendor's types stop at its module's edge; these traits are all that the rest sees.

mod caldav;
mod checks;
mod discord;
mod disk;
mod distinct;
mod email;
mod event;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod github;
mod graph;
mod ics;
mod imap;
mod intake;
pub mod llm;
pub mod mailbox;
mod maildir;
pub mod net;
pub mod oauth;
mod registry;
mod sendgrid;
mod slack;
pub mod tag;
mod telegram;
mod unipile;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::HeaderMap;
use tokio_util::task::AbortOnDropHandle;

pub use self::checks::{Check, Checks};
pub use self::intake::Intake;
use self::mailbox::Mailbox;
pub use self::registry::{Configured, Connectors, try_token};
use crate::domain::action::Effect;
use crate::domain::failure::Failure;
use crate::domain::id::{AccountId, ActionId};
use crate::domain::message::{Conversation, Format, Message, Unreadable};
use crate::domain::notification::Notification;
use crate::domain::person::Person;
use crate::evidence::receipt::Receipts;
use crate::mail;
use crate::meeting::calendar::{Busy, Span};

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

    fn mailbox(&self) -> Option<Mailbox<'_>> {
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

    /// Sending an answer to an invitation also sets the response in the account's calendar.
    fn sets_responses(&self) -> bool {
        false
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

pub type Outcome = Result<Effect, Failure>;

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
    async fn busy(&self, window: Span, owner: &Person, receipts: &Receipts) -> Result<Vec<Busy>, Failure>;

    /// What there is to check before the preflight reads it.
    async fn preflight(&self, _: &mut Checks) -> Result<(), Failure> {
        Ok(())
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
