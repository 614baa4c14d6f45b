//! `[[notify]]`.

use std::sync::Arc;

use lettre::message::Mailbox;
use serde::Deserialize;

use super::ConfigError;
use super::document::Table;
use super::oauth::Login;
use super::secret::Secret;
use super::server::Server;
use super::slack::SlackChannelConfig;
use super::telegram::TelegramChannelConfig;
use super::value::{Endpoint, FilePath, Period, Tls, check_secret_url, one_or_more, service_url};
use crate::domain::person::Person;
use crate::mail::notice::Parties;

#[derive(Debug, Clone, strum::EnumDiscriminants, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[strum_discriminants(name(Kind), derive(strum::EnumString, strum::VariantNames), strum(serialize_all = "lowercase"))]
pub enum ChannelConfig {
    Discord(DiscordConfig),
    SendGrid(Box<SendGridConfig>),
    Webhook(WebhookConfig),
    Email(Box<EmailConfig>),
    Slack(SlackChannelConfig),
    Telegram(TelegramChannelConfig),
}

impl ChannelConfig {
    pub(super) fn read(mut table: Table<'_>) -> Result<Self, ConfigError> {
        Ok(match table.kind()? {
            Kind::Discord => {
                Self::Discord(table.finish(|c: &DiscordConfig| check_secret_url(&c.url, c.allow_plaintext))?)
            }
            Kind::SendGrid => {
                let addressing = table.part(Addressing::KEYS, Addressing::check)?;
                let api = table.finish(|api: &SendGridApi| api.url().map(drop))?;
                Self::SendGrid(Box::new(SendGridConfig { addressing, api }))
            }
            Kind::Webhook => {
                Self::Webhook(table.finish(|c: &WebhookConfig| check_secret_url(&c.url, c.allow_plaintext))?)
            }
            Kind::Slack => Self::Slack(table.finish(SlackChannelConfig::check)?),
            Kind::Telegram => Self::Telegram(TelegramChannelConfig::read(table)?),
            Kind::Email => {
                let addressing = table.part(Addressing::KEYS, Addressing::check)?;
                Self::Email(Box::new(EmailConfig { addressing, smtp: table.finish(SmtpConfig::check)? }))
            }
        })
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    pub url: Secret,
    pub secret: Option<Secret>,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscordConfig {
    pub url: Secret,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

#[derive(Debug, Clone)]
pub struct SendGridConfig {
    pub addressing: Addressing,
    pub api: SendGridApi,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendGridApi {
    pub api_key: Secret,
    api_url: Option<String>,
    pub timeout: Option<Period>,
    #[serde(default)]
    allow_plaintext: bool,
}

impl SendGridApi {
    pub fn url(&self) -> Result<url::Url, String> {
        service_url(self.api_url.as_deref().unwrap_or("https://api.sendgrid.com").trim(), self.allow_plaintext)
    }
}

#[derive(Debug, Clone)]
pub struct EmailConfig {
    pub addressing: Addressing,
    pub smtp: SmtpConfig,
}

/// Whom a notification by mail is from and to. Both default to the owner.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Addressing {
    pub from: Option<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub to: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub cc: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub bcc: Vec<String>,
}

impl Addressing {
    const KEYS: &[&str] = &["from", "to", "cc", "bcc"];

    /// With no `from`, the sender is `login` if that is an address, and else the owner.
    pub fn parties(&self, channel: &str, login: Option<&String>, owner: &Person) -> Result<Parties, ConfigError> {
        let missing =
            |key| ConfigError(format!("the channel `{channel}` needs `{key}`, since `[owner]` has no address"));
        let parse = |text: &String| text.parse::<Mailbox>().ok();
        let own = owner.addresses.first().and_then(parse);
        let [mut to, cc, bcc] =
            [&self.to, &self.cc, &self.bcc].map(|list| list.iter().filter_map(parse).collect::<Vec<_>>());
        if to.is_empty() {
            to.push(own.clone().ok_or_else(|| missing("to"))?);
        }
        let from = self.from.iter().chain(login).find_map(parse).or(own).ok_or_else(|| missing("from"))?;
        Ok(Parties { from, to, cc, bcc })
    }

    fn check(&self) -> Result<(), String> {
        let mut all = self.from.iter().chain(&self.to).chain(&self.cc).chain(&self.bcc);
        match all.find(|text| text.parse::<Mailbox>().is_err()) {
            Some(bad) => Err(format!("`{bad}` is not an address such as sam@example.com")),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SmtpConfig {
    pub(super) host: Server,
    port: Option<u16>,
    tls: Option<Tls>,
    pub(super) ca_file: Option<FilePath>,
    pub(super) pinned_certificate: Option<FilePath>,
    #[serde(default)]
    pub(super) allow_plaintext: bool,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// In place of a password: the IMAP source whose OAuth sign-in to use.
    pub(super) login: Option<String>,
    #[serde(skip)]
    pub oauth_login: Option<Arc<Login>>,
    pub timeout: Option<Period>,
}

impl SmtpConfig {
    pub fn endpoint(&self) -> Endpoint {
        let port = self.port.or(self.host.port);
        let tls = self.tls.or(self.host.tls).unwrap_or(if port == Some(465) { Tls::Implicit } else { Tls::Starttls });
        let usual_port = match tls {
            Tls::Implicit => 465,
            Tls::Starttls => 587,
            Tls::None => 25,
        };
        Endpoint {
            host: self.host.host.clone(),
            port: port.unwrap_or(usual_port),
            tls,
            ca_file: self.ca_file.clone(),
            pinned_certificate: self.pinned_certificate.clone(),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match (&self.username, &self.password, &self.login) {
            (_, Some(_), Some(_)) => Err("give `password` or `login`, not both".into()),
            (Some(_), None, None) | (None, Some(_), _) => Err("give both `username` and `password`, or neither".into()),
            _ => self.check_server(self.password.is_some() || self.login.is_some()),
        }
    }

    pub(super) fn check_server(&self, sends_credentials: bool) -> Result<(), String> {
        self.host.check(self.port, self.tls)?;
        self.endpoint().check(sends_credentials, self.allow_plaintext)
    }
}
