//! `[[notify]]`.

use serde::Deserialize;

use super::ConfigError;
use super::document::Table;
use super::secret::Secret;
use super::telegram::TelegramChannelConfig;
use super::value::{Endpoint, FilePath, Host, Period, Tls, check_secret_url, one_or_more};

#[derive(Debug, Clone, strum::EnumDiscriminants, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[strum_discriminants(name(Kind), derive(strum::EnumString, strum::VariantNames), strum(serialize_all = "lowercase"))]
pub enum ChannelConfig {
    Webhook(WebhookConfig),
    Email(Box<EmailConfig>),
    Telegram(TelegramChannelConfig),
}

impl ChannelConfig {
    pub(super) fn read(mut table: Table<'_>) -> Result<Self, ConfigError> {
        Ok(match table.kind()? {
            Kind::Webhook => {
                Self::Webhook(table.finish(|c: &WebhookConfig| check_secret_url(&c.url, c.allow_plaintext))?)
            }
            Kind::Telegram => Self::Telegram(TelegramChannelConfig::read(table)?),
            Kind::Email => {
                let addressing = table.part(&["from", "to"], Addressing::check)?;
                Self::Email(Box::new(EmailConfig { addressing, smtp: table.finish(SmtpConfig::check)? }))
            }
        })
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    pub url: Secret,
    pub secret: Option<Secret>,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

#[derive(Debug, Clone)]
pub struct EmailConfig {
    pub addressing: Addressing,
    pub smtp: SmtpConfig,
}

/// Whom a notification by mail is from and to. Both default to the owner.
#[derive(Debug, Clone, Deserialize)]
pub struct Addressing {
    pub from: Option<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub to: Vec<String>,
}

impl Addressing {
    fn check(&self) -> Result<(), String> {
        match self.from.iter().chain(&self.to).find(|text| text.parse::<lettre::message::Mailbox>().is_err()) {
            Some(bad) => Err(format!("`{bad}` is not an address such as sam@example.com")),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SmtpConfig {
    pub(super) host: Host,
    port: Option<u16>,
    tls: Option<Tls>,
    pub(super) ca_file: Option<FilePath>,
    pub(super) pinned_certificate: Option<FilePath>,
    #[serde(default)]
    pub(super) allow_plaintext: bool,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub timeout: Option<Period>,
}

impl SmtpConfig {
    pub fn endpoint(&self) -> Endpoint {
        let tls = self.tls.unwrap_or(if self.port == Some(465) { Tls::Implicit } else { Tls::Starttls });
        let usual_port = match tls {
            Tls::Implicit => 465,
            Tls::Starttls => 587,
            Tls::None => 25,
        };
        Endpoint {
            host: self.host.clone(),
            port: self.port.unwrap_or(usual_port),
            tls,
            ca_file: self.ca_file.clone(),
            pinned_certificate: self.pinned_certificate.clone(),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.username.is_some() != self.password.is_some() {
            return Err("give both `username` and `password`, or neither".into());
        }
        self.endpoint().check(self.password.is_some(), self.allow_plaintext)
    }
}
