//! The `telegram` source and channel.

use std::str::FromStr;

use secrecy::ExposeSecret;
use serde::{Deserialize, Deserializer};

use super::document::Table;
use super::secret::Secret;
use super::value::{Period, Start, one_or_more, service_url};
use super::{ConfigError, value};

/// The keys that the source and the channel share.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct BotConfig {
    pub token: Secret,
    api_url: Option<String>,
    pub timeout: Option<Period>,
    #[serde(default)]
    allow_plaintext: bool,
}

impl BotConfig {
    fn read(table: &mut Table<'_>) -> Result<Self, ConfigError> {
        table.part(&["token", "api_url", "timeout", "allow_plaintext"], |bot: &Self| bot.api_url().map(drop))
    }

    pub fn api_url(&self) -> Result<url::Url, String> {
        service_url(self.api_url.as_deref().unwrap_or("https://api.telegram.org"), self.allow_plaintext)
    }

    /// What names the account, where the configuration shows it.
    pub(super) fn account(&self) -> Option<String> {
        bot_id(self.token.at_hand()?.expose_secret()).map(account)
    }
}

/// A token is `<bot id>:<secret>`. The id outlives any secret.
pub fn bot_id(token: &str) -> Option<u64> {
    token.split_once(':')?.0.parse().ok()
}

pub fn account(bot: u64) -> String {
    format!("telegram {bot}")
}

#[derive(Debug, Clone)]
pub struct TelegramConfig {
    pub bot: BotConfig,
    pub reading: Reading,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    /// Empty for any chat.
    #[serde(default, deserialize_with = "ids")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub chats: Vec<i64>,
    #[serde(default, deserialize_with = "ids")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub approvers: Vec<u64>,
    pub webhook_secret: Option<Secret>,
    /// Absent for all that waits: unlike old mail, an update that is passed over is gone.
    pub start: Option<Start>,
    pub poll: Option<Period>,
}

impl TelegramConfig {
    pub(super) fn read(mut table: Table<'_>) -> Result<Self, ConfigError> {
        Ok(Self { bot: BotConfig::read(&mut table)?, reading: table.finish(|_| Ok(()))? })
    }
}

/// Names can be changed and taken over, so only numbers are accepted.
fn ids<'de, D: Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let id = |text: String| {
        text.parse().map_err(|_| serde::de::Error::custom(format!("`{text}` is not a numeric id such as 123456789")))
    };
    one_or_more(deserializer)?.into_iter().map(id).collect()
}

#[derive(Debug, Clone)]
pub struct TelegramChannelConfig {
    pub bot: BotConfig,
    pub chat: Addressee,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Chat {
    #[serde(alias = "chat", deserialize_with = "value::parsed")]
    #[schemars(with = "super::schema::Scalar")]
    chat_id: Addressee,
}

impl TelegramChannelConfig {
    pub(super) fn read(mut table: Table<'_>) -> Result<Self, ConfigError> {
        Ok(Self { bot: BotConfig::read(&mut table)?, chat: table.finish(|_: &Chat| Ok(()))?.chat_id })
    }
}

#[derive(Debug, Clone)]
pub enum Addressee {
    Id(i64),
    /// A public channel or group, with its `@`.
    Name(String),
}

impl FromStr for Addressee {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(id) => Ok(Self::Id(id)),
            Err(_) if text.len() > 1 && text.starts_with('@') => Ok(Self::Name(text.into())),
            Err(_) => Err(format!("`{text}` is not a chat's id, such as -1001234567890, or a public chat's @name")),
        }
    }
}
