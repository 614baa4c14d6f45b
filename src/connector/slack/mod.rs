//! Slack: messages by the Events API, Socket Mode or polling, and notifications with buttons.

mod api;
mod blocks;
mod channel;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
mod hook;
mod markup;
mod payload;
mod press;
mod signature;
mod socket;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{OnceCell, watch};
use tokio_util::task::AbortOnDropHandle;

use self::api::{Api, Bot};
pub use self::channel::SlackChannel;
use self::payload::Payload;
pub use self::payload::normalise;
use self::socket::Connection;
use super::{Chat, Checks, Hook, Intake, Poller, Source};
use crate::config::ConfigError;
use crate::config::secret::Secret;
use crate::config::slack::SlackConfig;
use crate::config::value::Period;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::AccountId;
use crate::domain::message::{Conversation, EventType, Format};
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::{Account, Arrival};

/// A message holds 40,000 characters, and its event repeats them as blocks.
const MAX_PAYLOAD_BYTES: usize = 4 << 20;

pub struct Slack {
    config: SlackConfig,
    account: Account,
    api: Api,
    bot: OnceCell<Bot>,
    key: OnceCell<signature::Key>,
    connection: watch::Sender<Connection>,
}

impl Slack {
    pub fn new(config: &SlackConfig, keys: &Arc<Keys>) -> Result<Self, ConfigError> {
        Ok(Self {
            config: config.clone(),
            account: Account::new(keys, &config.account()),
            api: Api::new(config.api_url.as_deref(), config.allow_plaintext, config.timeout)?,
            bot: OnceCell::new(),
            key: OnceCell::new(),
            connection: watch::Sender::new(Connection::Unwanted),
        })
    }

    fn bot_token(&self) -> Result<&Secret, Failure> {
        let missing = || Failure::permanent("the Slack source has no `bot_token`; add it, then retry");
        self.config.bot_token.as_ref().ok_or_else(missing)
    }

    fn arrival(&self, identity: impl AsRef<[u8]>, raw: &[u8]) -> Arrival {
        Arrival::new(self.account.message_id(identity), EventType::ImMessage, Format::Slack, raw.to_vec())
    }

    /// Takes authentic payloads, each with its bytes. They may be acknowledged once this returns.
    async fn take(&self, payloads: Vec<(Payload, &[u8])>, intake: &Intake) -> Result<(), Failure> {
        let mut arrivals = Vec::new();
        for (payload, raw) in payloads {
            match payload {
                Payload::Post(post) => arrivals.push(self.arrival(post.identity(), raw)),
                Payload::Unreadable(_) => arrivals.push(self.arrival(raw, raw)),
                Payload::Interaction(interaction) => self.press(interaction, intake).await?,
                Payload::Challenge(_) => {}
                Payload::RateLimited => {
                    tracing::warn!("Slack is dropping events, since there are too many; poll `channels` to get them");
                    intake.ignore().await?;
                }
                Payload::Other => intake.ignore().await?,
            }
        }
        if arrivals.is_empty() { Ok(()) } else { intake.deliver(&self.account.id, arrivals, Vec::new()).await }
    }
}

#[async_trait]
impl Source for Slack {
    async fn account(&self, _: &Receipts) -> Result<AccountId, Failure> {
        Ok(self.account.id.clone())
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        let needed = self.config.app_token.is_some() || !self.config.channels.is_empty();
        needed.then(|| Box::new(SlackPoller { connection: self.connection.subscribe(), slack: self }) as _)
    }

    fn listen(self: Arc<Self>, intake: Intake) -> Option<AbortOnDropHandle<()>> {
        let token = self.config.app_token.clone()?;
        self.connection.send_replace(Connection::Opening);
        Some(AbortOnDropHandle::new(tokio::spawn(async move { self.stay_connected(&token, &intake).await })))
    }

    fn chat(&self) -> Option<&dyn Chat> {
        Some(self)
    }

    fn hook(&self) -> Option<&dyn Hook> {
        self.config.signing_secret.as_ref().map(|_| self as _)
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        let receipts = checks.receipts();
        if let Some(secret) = &self.config.signing_secret {
            checks.begin("signing secret");
            api::credential(secret, &receipts).await?;
            checks.pass("it is set; only a delivery can prove it right");
        }
        if let Some(token) = &self.config.app_token {
            checks.begin("app token");
            socket::check_token(token, &receipts).await?;
            checks.pass("it is set, and untried: a connection would take events away from the daemon");
        }
        let Some(token) = &self.config.bot_token else { return Ok(()) };
        checks.begin("bot token");
        let bot = self.api.identify(token, &receipts).await?;
        if bot.may_post() {
            checks.pass(bot.describe());
        } else {
            checks.warn(format!("{}; replies need the scope chat:write", bot.describe()));
        }
        for channel in &self.config.channels {
            checks.begin("read history");
            match self.check_history(channel, token, checks).await {
                Ok(()) => checks.pass(format!("{channel} can be read")),
                Err(error) => checks.fail(error.in_channel(channel)),
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Chat for Slack {
    async fn post(&self, conversation: &Conversation, text: &str, receipts: &Receipts) -> Result<(), Failure> {
        self.api.post(self.bot_token()?, conversation, blocks::reply(text), receipts).await
    }
}

/// Polls history, and reports the health of the Socket Mode connection, which runs beside it.
struct SlackPoller {
    slack: Arc<Slack>,
    connection: watch::Receiver<Connection>,
}

#[async_trait]
impl Poller for SlackPoller {
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        // History is read once the socket is open, so that nothing falls between the two. Opening has a deadline.
        drop(self.connection.wait_for(|connection| !matches!(connection, Connection::Opening)).await);
        let swept = self.slack.sweep(intake, self.interval()).await;
        match self.connection.borrow().clone() {
            // The socket keeps its own pace, and a refused app token must not slow the polling down.
            Connection::Failed(failure) if failure.kind == FailureKind::Blocked => {
                swept.and(Err(failure.retry_after(Some(self.interval()))))
            }
            Connection::Failed(failure) => swept.and(Err(failure.retry_after(None))),
            _ => swept,
        }
    }

    fn interval(&self) -> Duration {
        Period::or_seconds(self.slack.config.poll, 30)
    }

    async fn wait(&mut self) {
        let _ = tokio::time::timeout(self.interval(), self.connection.changed()).await;
    }
}
