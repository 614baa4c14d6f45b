//! `[[source]]`.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::document::Table;
use super::files::FilesConfig;
use super::github::GitHubConfig;
use super::notify::SmtpConfig;
use super::oauth::{Login, OAuthConfig};
use super::secret::Secret;
use super::server::Server;
use super::slack::SlackConfig;
use super::telegram::TelegramConfig;
use super::unipile::UnipileConfig;
use super::value::{Endpoint, FilePath, Period, Start, Tls};
use super::{ConfigError, Named};

#[derive(Debug, Clone, strum::EnumDiscriminants, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[strum_discriminants(name(Kind), derive(strum::EnumString, strum::VariantNames), strum(serialize_all = "lowercase"))]
pub enum SourceConfig {
    GitHub(Box<GitHubConfig>),
    Files(FilesConfig),
    Imap(Box<ImapConfig>),
    Maildir(MaildirConfig),
    Unipile(Box<UnipileConfig>),
    Slack(Box<SlackConfig>),
    Telegram(Box<TelegramConfig>),
}

impl SourceConfig {
    pub(super) fn read(mut table: Table<'_>) -> Result<Self, ConfigError> {
        Ok(match table.kind()? {
            Kind::GitHub => Self::GitHub(Box::new(table.finish(GitHubConfig::check)?)),
            Kind::Files => Self::Files(table.finish(FilesConfig::check)?),
            Kind::Imap => Self::Imap(Box::new(table.finish(ImapConfig::check)?)),
            Kind::Maildir => Self::Maildir(table.finish(|_| Ok(()))?),
            Kind::Unipile => Self::Unipile(Box::new(table.finish(UnipileConfig::check)?)),
            Kind::Slack => Self::Slack(Box::new(table.finish(SlackConfig::check)?)),
            Kind::Telegram => Self::Telegram(Box::new(TelegramConfig::read(table)?)),
        })
    }

    /// The mailbox's address, where the configuration shows it.
    pub fn address(&self) -> Option<&str> {
        match self {
            Self::Imap(imap) => Some(imap.username.as_str()).filter(|name| name.parse::<lettre::Address>().is_ok()),
            _ => None,
        }
    }

    /// The full path of a source that is a folder and has no `account`, and that key.
    pub fn unnamed_folder(&mut self) -> Option<(PathBuf, &mut Option<String>)> {
        let (Self::Maildir(MaildirConfig { path, account, .. }) | Self::Files(FilesConfig { path, account, .. })) =
            self
        else {
            return None;
        };
        account.is_none().then(|| (super::workspace::real(&path.0), account))
    }

    /// What names the account, where the configuration shows it.
    fn account(&self) -> Option<String> {
        match self {
            Self::GitHub(_) => None,
            Self::Files(files) => Some(files.account()),
            Self::Imap(imap) => Some(imap.account()),
            Self::Maildir(maildir) => Some(maildir.account()),
            Self::Unipile(unipile) => unipile.account(),
            Self::Slack(_) => None,
            Self::Telegram(telegram) => telegram.bot.account(),
        }
    }
}

/// Two sources on one account would share a cursor, and each would miss the other's mail.
pub fn check_accounts_differ(sources: &[Named<SourceConfig>]) -> Result<(), ConfigError> {
    let mut names = std::collections::HashMap::new();
    for source in sources {
        if let Some(first) = source.config.account().and_then(|account| names.insert(account, &source.name)) {
            return Err(ConfigError(format!(
                "sources `{first}` and `{}` read the same mailbox; remove one or, if they differ, give each its own `account`",
                source.name
            )));
        }
    }
    Ok(())
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImapConfig {
    host: Server,
    port: Option<u16>,
    tls: Option<Tls>,
    ca_file: Option<FilePath>,
    pinned_certificate: Option<FilePath>,
    #[serde(default)]
    allow_plaintext: bool,
    pub username: String,
    pub password: Option<Secret>,
    pub(super) oauth: Option<OAuthConfig>,
    #[serde(skip)]
    pub oauth_login: Option<Arc<Login>>,
    account: Option<String>,
    pub folder: Option<String>,
    pub archive_folder: Option<String>,
    pub drafts_folder: Option<String>,
    #[serde(default)]
    pub start: Start,
    pub poll: Option<Period>,
    pub idle_renewal: Option<Period>,
    pub timeout: Option<Period>,
    smtp: Option<SmtpConfig>,
}

impl ImapConfig {
    pub fn endpoint(&self) -> Endpoint {
        let port = self.port.or(self.host.port);
        let usual = if matches!(port, Some(143 | 1143)) { Tls::Starttls } else { Tls::Implicit };
        let tls = self.tls.or(self.host.tls).unwrap_or(usual);
        Endpoint {
            host: self.host.host.clone(),
            port: port.unwrap_or(if tls == Tls::Implicit { 993 } else { 143 }),
            tls,
            ca_file: self.ca_file.clone(),
            pinned_certificate: self.pinned_certificate.clone(),
        }
    }

    /// The port is left out, so that moving from STARTTLS to implicit TLS keeps the cursor.
    pub fn account(&self) -> String {
        let login =
            self.account.clone().unwrap_or_else(|| format!("{}/{}", self.host.host.0, self.username.to_lowercase()));
        let folder = self.folder.as_deref().filter(|name| !name.eq_ignore_ascii_case("INBOX")).unwrap_or("INBOX");
        format!("imap {login} {folder}")
    }

    /// The mailbox's SMTP server, with the IMAP login and trust unless it has its own.
    pub fn smtp(&self) -> Option<SmtpConfig> {
        let mut smtp = self.smtp.clone()?;
        smtp.username.get_or_insert_with(|| self.username.clone());
        if smtp.password.is_none() {
            (smtp.password, smtp.oauth_login) = (self.password.clone(), self.oauth_login.clone());
        }
        smtp.allow_plaintext |= self.allow_plaintext;
        if smtp.host.host == self.host.host && smtp.ca_file.is_none() && smtp.pinned_certificate.is_none() {
            (smtp.ca_file, smtp.pinned_certificate) = (self.ca_file.clone(), self.pinned_certificate.clone());
        }
        Some(smtp)
    }

    fn check(&self) -> Result<(), String> {
        match (&self.password, &self.oauth) {
            (Some(_), None) => {}
            (None, Some(oauth)) => drop(oauth.endpoints()?),
            (None, None) => return Err("missing key `password`; or, for Google and Microsoft, `oauth`".into()),
            (Some(_), Some(_)) => return Err("give `password` or `oauth`, not both".into()),
        }
        self.host.check(self.port, self.tls)?;
        self.endpoint().check(true, self.allow_plaintext)?;
        match self.smtp() {
            Some(smtp) if smtp.login.is_some() => Err("a source's `smtp` uses its own `oauth`; remove `login`".into()),
            smtp => smtp.map_or(Ok(()), |smtp| smtp.check_server(true)),
        }
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MaildirConfig {
    pub path: FilePath,
    account: Option<String>,
    #[serde(default)]
    pub start: Start,
    pub poll: Option<Period>,
}

impl MaildirConfig {
    /// The same before and after the folder is made.
    pub fn account(&self) -> String {
        let path = || super::workspace::real(&self.path.0).display().to_string();
        format!("maildir {}", self.account.clone().unwrap_or_else(path))
    }
}
