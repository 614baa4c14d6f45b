//! The `slack` channel: a bot, or an incoming webhook.

use async_trait::async_trait;
use reqwest::Method;
use serde_json::Value;

use super::api::{self, Api};
use super::blocks;
use crate::config::secret::Secret;
use crate::config::slack::{SlackChannelConfig, Target, is_id};
use crate::config::source::SourceConfig;
use crate::config::{ConfigError, Named};
use crate::connector::net::http;
use crate::connector::{Channel, Checks};
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::message::Conversation;
use crate::domain::notification::Notification;
use crate::evidence::receipt::Receipts;

pub struct SlackChannel {
    api: Api,
    target: Target,
    allow_plaintext: bool,
    /// A source can receive a press. Without one, a button would only show an error.
    with_buttons: bool,
}

impl SlackChannel {
    pub fn new(config: &SlackChannelConfig, sources: &[Named<SourceConfig>]) -> Result<Self, ConfigError> {
        Ok(Self {
            api: Api::new(config.api_url.as_deref(), config.allow_plaintext, config.timeout)?,
            target: config.target().map_err(ConfigError)?,
            allow_plaintext: config.allow_plaintext,
            with_buttons: sources.iter().any(|s| matches!(&s.config, SourceConfig::Slack(s) if s.takes_presses())),
        })
    }

    /// An incoming webhook answers with a real status, and its error code as plain text.
    async fn post_to_webhook(&self, url: &Secret, message: &Value, receipts: &Receipts) -> Result<(), Failure> {
        let url = self.api.http.secret_url(url, self.allow_plaintext, receipts).await?;
        let request = api::json_body(http::request(Method::POST, url)?, message);
        let mut response = self.api.http.send("POST {url}", request, receipts).await?;
        let code = String::from_utf8_lossy(&response.body).trim().to_owned();
        if response.status.is_success() {
            Ok(())
        } else if api::is_known(&code) {
            Err(api::refusal(&mut response, "the post", &code, None).into())
        } else {
            Err(response.failure("Slack's incoming webhook"))
        }
    }

    async fn check_bot(&self, token: &Secret, channel: &str, checks: &mut Checks) -> Result<(), Failure> {
        let receipts = checks.receipts();
        checks.begin("bot token");
        let bot = self.api.identify(token, &receipts).await?;
        if !bot.may_post() {
            return Err(Failure::blocked("the bot lacks the scope chat:write; add it and install the app again"));
        }
        checks.pass(bot.describe());

        checks.begin("channel");
        if !is_id(channel) || channel.starts_with(['U', 'W']) {
            checks.warn(format!("{channel} is not a channel's id, so it cannot be looked up; try `postroom notify`"));
            return Ok(());
        }
        let info = self.api.get::<Value>("conversations.info", token, &[("channel", channel)], &receipts).await;
        let flag = |info: &Value, name| info.get("channel")?.get(name)?.as_bool();
        match info {
            Ok(info) if flag(&info, "is_archived") == Some(true) => {
                return Err(Failure::permanent(format!("{channel} is archived; choose a channel that is open")));
            }
            Ok(info) if flag(&info, "is_member") == Some(false) => {
                checks.warn(format!("the bot is not in {channel}; invite it, or give it the scope chat:write.public"));
            }
            Ok(_) => checks.pass(format!("the bot is in {channel}")),
            Err(error) if error.code == Some("missing_scope") => {
                checks.warn(format!("the bot's scopes do not let it look {channel} up; try `postroom notify`"));
            }
            Err(error) => return Err(error.in_channel(channel)),
        }
        Ok(())
    }
}

#[async_trait]
impl Channel for SlackChannel {
    async fn deliver(&self, _: &ActionId, notification: &Notification, receipts: &Receipts) -> Result<(), Failure> {
        let message = blocks::notification(notification, self.with_buttons);
        match &self.target {
            Target::Bot { token, channel } => {
                self.api
                    .post(token, &Conversation { chat: channel.clone(), thread: None, topic: None }, message, receipts)
                    .await
            }
            Target::Webhook(url) => self.post_to_webhook(url, &message, receipts).await,
        }
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        match &self.target {
            Target::Bot { token, channel } => self.check_bot(token, channel, checks).await,
            Target::Webhook(url) => {
                checks.begin("secret");
                self.api.http.secret_url(url, self.allow_plaintext, &checks.receipts()).await?;
                checks.pass("the URL is set; only a notification can prove it, so try `postroom notify`");
                Ok(())
            }
        }
    }
}
