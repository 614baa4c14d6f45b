//! Calls to the Bot API, each with a deadline, a size limit and a receipt.
//!
//! teloxide builds the requests and owns the client, but its `send` is passed over: that drops an update's bytes and
//! the HTTP status, reads a body of any size, and sleeps for ten seconds on a server error.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest_teloxide::{Client, StatusCode, redirect};
use secrecy::ExposeSecret;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use teloxide::payloads::SendMessage;
use teloxide::prelude::Requester;
use teloxide::requests::{HasPayload, JsonRequest, Payload};
use teloxide::types::{ChatId, LinkPreviewOptions, Recipient, UserId};
use url::Url;

use crate::config::telegram::{BotConfig, bot_id};
use crate::config::value::{Host, Period};
use crate::connector::net::http::USER_AGENT;
use crate::connector::{Checks, net};
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::receipt::Receipts;

const SERVICE: &str = "telegram";
/// Room for a hundred updates of the largest kind.
const MAX_RESPONSE_BYTES: usize = 32 << 20;

pub struct Api {
    config: BotConfig,
    client: OnceLock<Client>,
}

/// A bot with its token revealed. It has no `Debug`, since teloxide's would print the token.
#[derive(Clone)]
pub struct Session {
    pub bot: teloxide::Bot,
    pub id: UserId,
    pub timeout: Duration,
    receipts: Receipts,
}

pub enum Refusal {
    /// The group has become a supergroup with this id.
    Migrated(ChatId),
    /// Something else takes the bot's updates.
    Conflict(Failure),
    Other(Failure),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Migrated(id) => Self::permanent(format!("the group has the new id {id}; configure that")),
            Refusal::Conflict(failure) | Refusal::Other(failure) => failure,
        }
    }
}

#[derive(Deserialize)]
struct Answer<'a> {
    ok: bool,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error_code: Option<u16>,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<u64>,
    migrate_to_chat_id: Option<ChatId>,
}

#[derive(Deserialize)]
pub struct Me {
    #[serde(default)]
    pub username: String,
    can_read_all_group_messages: Option<bool>,
}

/// A message for a channel's direct messages, whose topics are newer than teloxide.
#[derive(Serialize)]
struct InTopic {
    #[serde(flatten)]
    message: SendMessage,
    direct_messages_topic_id: i64,
}

impl Payload for InTopic {
    type Output = ();
    const NAME: &'static str = SendMessage::NAME;
}

impl Api {
    pub fn new(config: &BotConfig) -> Self {
        Self { config: config.clone(), client: OnceLock::new() }
    }

    /// Reads the token anew, and calls nothing.
    pub async fn session(&self, receipts: &Receipts) -> Result<Session, Failure> {
        let token = net::credential(&self.config.token, SERVICE, receipts).await?;
        let Some(id) = bot_id(token.expose_secret()) else {
            receipts.begin(SERVICE, "read credential").answered(false);
            return Err(Failure::blocked(
                "the Telegram token is not digits, a colon and a secret; copy it from BotFather",
            ));
        };
        let url = self.config.api_url().map_err(Failure::blocked)?;
        let client = net::cached(&self.client, || client(&url))
            .map_err(|e| Failure::transient(format!("cannot set up HTTP ({e}); {}", net::tls::ROOTS_ADVICE)))?;
        Ok(Session {
            bot: teloxide::Bot::with_client(token.expose_secret(), client).set_api_url(url),
            id: UserId(id),
            timeout: Period::or_seconds(self.config.timeout, 15),
            receipts: receipts.clone(),
        })
    }

    /// The first step of either preflight.
    pub async fn check_token(&self, checks: &mut Checks) -> Result<Session, Failure> {
        checks.begin("token");
        let session = self.session(&checks.receipts()).await?;
        let me = session.me().await?;
        let privacy = if me.can_read_all_group_messages == Some(false) { ", in privacy mode" } else { "" };
        checks.pass(format!("the bot is @{}{privacy}", crate::domain::text::one_line(&me.username, 64)));
        Ok(session)
    }
}

/// Loopback bypasses any proxy, since it may carry the token unencrypted.
fn client(url: &Url) -> Result<Client, String> {
    let builder = Client::builder().user_agent(USER_AGENT).redirect(redirect::Policy::none());
    if Host::of(url).is_loopback() { builder.no_proxy() } else { builder }.build().map_err(describe)
}

impl Session {
    /// `T` names only the fields that are needed, so that an addition to the API cannot fail a call that took effect.
    pub async fn call<P, T>(&self, request: JsonRequest<P>) -> Result<T, Refusal>
    where
        P: Payload + Serialize,
        T: DeserializeOwned,
    {
        // Only a message must not be repeated blindly.
        let doubt = if P::NAME == SendMessage::NAME { FailureKind::Unknown } else { FailureKind::Transient };
        let lost = |error: reqwest_teloxide::Error| {
            let kind = if error.is_connect() { FailureKind::Transient } else { doubt };
            Refusal::Other(Failure::new(kind, format!("no answer from Telegram: {}", describe(error))))
        };
        let unclear = |text: String| Refusal::Other(Failure::new(doubt, text));
        let (url, payload) = (self.url(P::NAME), request.payload_ref());
        let encrypted = url.scheme() == "https";
        let body = serde_json::to_vec(payload).map_err(|e| Refusal::Other(Failure::permanent(e.to_string())))?;
        let deadline = self.timeout + payload.timeout_hint().unwrap_or_default();
        let request = self.bot.client().post(url).header("content-type", "application/json").timeout(deadline);

        let mut call = self.receipts.begin(SERVICE, P::NAME);
        let mut response = request.body(body).send().await.map_err(lost)?;
        let status = response.status();
        call.receipt.status = Some(status.as_u16());
        call.receipt.provenance = net::provenance(encrypted, response.remote_addr());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
                call.answered(false);
                return Err(unclear("Telegram's answer is too large; check `api_url`".into()));
            }
            body.extend_from_slice(&chunk);
        }
        call.answered(false);
        // One byte that is not UTF-8 must not spoil a whole batch.
        let body = String::from_utf8_lossy(&body);
        match serde_json::from_str(&body) {
            Ok(Answer { ok: true, result, .. }) if status.is_success() => {
                let result = serde_json::from_str(result.map_or("null", RawValue::get));
                call.answered(result.is_ok());
                result.map_err(|e| unclear(format!("Telegram's answer to {} is not understood: {e}", P::NAME)))
            }
            Ok(answer) => Err(refusal(status, &answer, doubt)),
            Err(_) => {
                let kind = if status.is_success() || status.is_server_error() { doubt } else { FailureKind::Transient };
                let text = format!("the answer ({status}) is not Telegram's; if this lasts, check `api_url`");
                Err(Refusal::Other(Failure::new(kind, text)))
            }
        }
    }

    /// teloxide capitalises a method's name, which Telegram accepts and gateways in front of it may not.
    fn url(&self, name: &str) -> Url {
        let (first, rest) = name.split_at_checked(1).unwrap_or_default();
        let mut url = self.bot.api_url();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push(&format!("bot{}", self.bot.token())).push(&(first.to_lowercase() + rest));
        }
        url
    }

    /// Plain text, whose links Telegram does not fetch.
    pub fn message(&self, to: impl Into<Recipient>, text: &str) -> JsonRequest<SendMessage> {
        let mut message = self.bot.send_message(to, text);
        message.link_preview_options = Some(LinkPreviewOptions {
            is_disabled: true,
            url: None,
            prefer_small_media: false,
            prefer_large_media: false,
            show_above_text: false,
        });
        message
    }

    /// Follows a group that has become a supergroup, and then returns its new id.
    pub async fn send(&self, mut message: JsonRequest<SendMessage>) -> Result<Option<ChatId>, Failure> {
        match self.call(message.clone()).await {
            Ok(IgnoredAny) => Ok(None),
            Err(Refusal::Migrated(id)) => {
                // The supergroup numbers its messages anew.
                (message.chat_id, message.reply_parameters) = (id.into(), None);
                self.call::<_, IgnoredAny>(message).await?;
                Ok(Some(id))
            }
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub async fn send_in_topic(&self, message: &JsonRequest<SendMessage>, topic: i64) -> Result<(), Failure> {
        let message = InTopic { message: message.payload_ref().clone(), direct_messages_topic_id: topic };
        self.call::<_, IgnoredAny>(JsonRequest::new(self.bot.clone(), message)).await?;
        Ok(())
    }

    pub async fn me(&self) -> Result<Me, Refusal> {
        self.call(self.bot.get_me()).await
    }

    /// Concludes the current check, unless it returns a failure.
    pub async fn check_chat(&self, chat: Recipient, checks: &mut Checks) -> Result<(), Failure> {
        match self.call(self.bot.get_chat(chat.clone())).await {
            Ok(IgnoredAny) => checks.pass(format!("the bot knows the chat {chat}")),
            Err(Refusal::Migrated(id)) => checks.warn(format!("the group {chat} has the new id {id}; configure that")),
            Err(refusal) => return Err(refusal.into()),
        }
        Ok(())
    }
}

fn refusal(status: StatusCode, answer: &Answer<'_>, doubt: FailureKind) -> Refusal {
    if let Some(id) = answer.parameters.migrate_to_chat_id {
        return Refusal::Migrated(id);
    }
    let code = answer.error_code.unwrap_or(status.as_u16());
    let said = format!("Telegram answered {code} ({})", answer.description);
    let failure = match code {
        409 => {
            let advice = "stop the other program that reads this bot, or set `webhook_secret` and have it forward";
            return Refusal::Conflict(Failure::transient(format!("{said}; {advice}")));
        }
        401 | 404 => Failure::blocked(format!("{said}; check the bot's token")),
        400 if !answer.description.to_lowercase().contains("chat not found") => Failure::permanent(said),
        400 | 403 => Failure::permanent(format!("{said}; add the bot to the chat, or press Start in a private one")),
        500.. => Failure::new(doubt, said),
        _ => Failure::transient(said),
    };
    Refusal::Other(failure.retry_after(answer.parameters.retry_after.map(Duration::from_secs)))
}

/// reqwest's own text names the URL, which holds the token.
fn describe(error: reqwest_teloxide::Error) -> String {
    if error.is_timeout() {
        return "the deadline passed".into();
    }
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
