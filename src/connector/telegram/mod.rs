//! Telegram's Bot API: a source that polls or takes the webhook, and a channel.

mod api;
mod channel;
mod poll;
mod press;
mod rich;
mod update;

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use subtle::ConstantTimeEq;
use teloxide::prelude::Requester;
use teloxide::types::{ChatId, MessageId, ReplyParameters, UserId};
use tokio::sync::OnceCell;

use self::api::Api;
pub use self::channel::TelegramChannel;
use self::update::Update;
pub use self::update::normalise;
use super::{Chat, Checks, Hook, Intake, Poller, Rejection, Source};
use crate::config::telegram::{self, Reading, TelegramConfig};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::AccountId;
use crate::domain::message::{Conversation, EventType, Format};
use crate::domain::text;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::{Account, Arrival, ItemStates};

const SECRET_HEADER: &str = "x-telegram-bot-api-secret-token";
const MAX_UPDATE_BYTES: usize = 1 << 20;
/// Telegram refuses a longer text. Counting UTF-16 units is safe however it counts.
const MAX_TEXT_UNITS: usize = 4096;

pub struct Telegram {
    api: Api,
    config: Reading,
    keys: Arc<Keys>,
    /// The hook's secret, and the bot whose updates it takes.
    hook: OnceCell<(SecretString, UserId)>,
    bot_name: OnceCell<String>,
}

/// What some updates leave to be stored.
#[derive(Default)]
struct Sorted {
    arrivals: Vec<Arrival>,
    /// Each group that has become a supergroup: its new id, and the id in `chats`.
    item_states: ItemStates,
    ignored: usize,
}

impl Telegram {
    pub fn new(config: &TelegramConfig, keys: &Arc<Keys>) -> Self {
        Self {
            api: Api::new(&config.bot),
            config: config.reading.clone(),
            keys: keys.clone(),
            hook: OnceCell::new(),
            bot_name: OnceCell::new(),
        }
    }

    fn account_of(&self, bot: UserId) -> Account {
        Account::new(&self.keys, &telegram::account(bot.0))
    }

    /// Makes the presses among `updates`, and returns the rest. Doing it twice does no more than doing it once.
    async fn sort(
        &self,
        bot: UserId,
        updates: Vec<&[u8]>,
        since: Option<DateTime<Utc>>,
        intake: &Intake,
    ) -> Result<Sorted, Failure> {
        let (account, mut sorted) = (self.account_of(bot), Sorted::default());
        for raw in updates {
            let (mut is_start, mut names_a_bot) = (false, false);
            let (chat, id) = match update::read(raw) {
                Ok(Update::Callback(callback)) => {
                    self.press(callback, intake).await?;
                    continue;
                }
                Ok(Update::Post(post)) if self.press_with_words(bot, &post, intake).await? => continue,
                Ok(Update::Post(post))
                    if since.is_none_or(|since| post.message.date >= since)
                        && post.author().is_none_or(|author| author.id != bot) =>
                {
                    (is_start, names_a_bot) = (post.is_start(), post.named_bots().next().is_some());
                    let chat = post.message.chat.id;
                    (Some(chat), account.message_id(format!("message {chat} {}", post.message.id)))
                }
                Ok(other) => {
                    if let Update::Migration { from, to } = other
                        && self.config.chats.contains(&from.0)
                    {
                        sorted.item_states.push((to.to_string(), Some(from.to_string())));
                    }
                    sorted.ignored += 1;
                    continue;
                }
                Err(_) => (update::chat_of(raw), account.message_id([b"bytes ", raw].concat())),
            };
            match chat {
                Some(chat) if !self.reads(chat, &account, &sorted.item_states, intake).await? => {
                    tracing::info!("ignored a Telegram message from the chat {chat}, which is not in `chats`");
                    sorted.ignored += 1;
                }
                _ if is_start => sorted.ignored += 1,
                _ => {
                    let name = if names_a_bot { self.bot_name(intake).await } else { None };
                    let raw = name.map_or_else(|| raw.to_vec(), |name| update::with_bot_name(raw, name));
                    sorted.arrivals.push(Arrival::new(id, EventType::ImMessage, Format::Telegram, raw));
                }
            }
        }
        Ok(sorted)
    }

    /// Asked for when it is first needed. If Telegram does not tell, any bot's name counts as this one's.
    async fn bot_name(&self, intake: &Intake) -> Option<&String> {
        let ask = async || Ok::<_, Failure>(self.api.session(&intake.receipts).await?.me().await?.username);
        self.bot_name.get_or_try_init(ask).await.ok()
    }

    async fn reads(
        &self,
        chat: ChatId,
        account: &Account,
        unsaved: &ItemStates,
        intake: &Intake,
    ) -> Result<bool, Failure> {
        let (chats, item) = (&self.config.chats, chat.to_string());
        if chats.is_empty() || chats.contains(&chat.0) || unsaved.iter().any(|(new, _)| *new == item) {
            return Ok(true);
        }
        let former = intake.item_state(&account.id, &item).await?;
        Ok(former.is_some_and(|id| chats.contains(&id)))
    }

    async fn hook_state(&self) -> Result<&(SecretString, UserId), Failure> {
        let reveal = async || {
            let secret = self.config.webhook_secret.as_ref().ok_or_else(|| Failure::blocked("set `webhook_secret`"))?;
            Ok((secret.reveal().await?, self.api.session(&Receipts::default()).await?.id))
        };
        self.hook.get_or_try_init(reveal).await
    }

    /// The webhook's URL is never quoted, since other programs put secrets there.
    async fn check_webhook(&self, session: &api::Session, checks: &mut Checks) -> Result<(), Failure> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Webhook {
            url: String,
            pending_update_count: u64,
            last_error_message: Option<String>,
        }
        checks.begin("updates");
        let webhook: Webhook = session.call(session.bot.get_webhook_info()).await?;
        let waiting = format!("{} waiting", text::count(webhook.pending_update_count, "update"));
        match (self.config.webhook_secret.is_some(), !webhook.url.is_empty(), webhook.last_error_message) {
            (false, false, _) => checks.pass(format!("no webhook is set, so the bot can be polled; {waiting}")),
            (false, true, _) => checks.fail(Failure::permanent(
                "the bot has a webhook, so it cannot be polled; delete that, or set `webhook_secret` and point it here",
            )),
            (true, false, _) => checks.warn("no webhook is set; call setWebhook, unless another program forwards"),
            (true, true, Some(error)) if webhook.pending_update_count > 0 => {
                checks.warn(format!("the webhook failed ({}); {waiting}", text::one_line(&error, 200)));
            }
            (true, true, _) => checks.pass(format!("a webhook is set; {waiting}")),
        }
        Ok(())
    }
}

#[async_trait]
impl Source for Telegram {
    async fn account(&self, receipts: &Receipts) -> Result<AccountId, Failure> {
        Ok(self.account_of(self.api.session(receipts).await?.id).id)
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        if self.config.webhook_secret.is_some() { None } else { Some(Box::new(poll::TelegramPoller::new(self))) }
    }

    fn chat(&self) -> Option<&dyn Chat> {
        Some(self)
    }

    fn hook(&self) -> Option<&dyn Hook> {
        self.config.webhook_secret.is_some().then_some(self)
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        let session = self.api.check_token(checks).await?;
        if let Some(secret) = &self.config.webhook_secret {
            checks.begin("secret");
            let secret = super::net::credential(secret, "telegram", &checks.receipts()).await?;
            let secret = secret.expose_secret();
            if secret.len() <= 256 && secret.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)) {
                checks.pass("deliveries must carry it");
            } else {
                checks.warn("setWebhook takes only up to 256 letters, digits, _ and -; choose another secret");
            }
        }
        self.check_webhook(&session, checks).await?;
        for &chat in &self.config.chats {
            checks.begin("chat");
            match session.check_chat(ChatId(chat).into(), checks).await {
                // Telegram knows no private chat until its person has written.
                Err(failure) if failure.kind == FailureKind::Permanent => checks.warn(format!("{chat}: {failure}")),
                checked => checked?,
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Hook for Telegram {
    fn max_body_bytes(&self) -> usize {
        MAX_UPDATE_BYTES
    }

    async fn ready(&self) -> Result<(), Failure> {
        self.hook_state().await.map(drop)
    }

    async fn admit(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        let given = headers.get(SECRET_HEADER).ok_or(Rejection::Forged("it has no secret token"))?;
        let (secret, _) = self.hook_state().await?;
        let authentic = bool::from(given.as_bytes().ct_eq(secret.expose_secret().as_bytes()));
        if authentic { Ok(()) } else { Err(Rejection::Forged("its secret token is wrong")) }
    }

    /// The answer has no body, since Telegram would run one as a call.
    async fn receive(
        &self,
        _: &HeaderMap,
        body: &[u8],
        intake: &Intake,
    ) -> Result<Option<serde_json::Value>, Rejection> {
        let bot = self.hook_state().await?.1;
        let Sorted { arrivals, item_states, ignored } = self.sort(bot, vec![body], None, intake).await?;
        if !arrivals.is_empty() || !item_states.is_empty() {
            intake.deliver(&self.account_of(bot).id, arrivals, item_states).await?;
        }
        if ignored > 0 {
            intake.ignore().await?;
        }
        Ok(None)
    }
}

#[async_trait]
impl Chat for Telegram {
    async fn post(&self, conversation: &Conversation, text: &str, receipts: &Receipts) -> Result<(), Failure> {
        // Half an answer could say the opposite of the whole.
        if text::utf16_units(text) > MAX_TEXT_UNITS {
            return Err(Failure::permanent(format!(
                "Telegram takes {MAX_TEXT_UNITS} characters; send a shorter reply"
            )));
        }
        let chat = conversation.chat.parse().map_err(|_| Failure::permanent("this is not a Telegram chat"))?;
        let parent = conversation.thread.as_ref().and_then(|id| id.parse().ok()).map(MessageId);
        let session = self.api.session(receipts).await?;
        let mut message = session.message(ChatId(chat), text);
        message.reply_parameters = parent.map(|id| ReplyParameters::new(id).allow_sending_without_reply());
        match conversation.topic {
            Some(topic) => session.send_in_topic(&message, topic).await,
            None => session.send(message).await.map(drop),
        }
    }
}
