//! `[[source]]`.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::document::Table;
use super::files::FilesConfig;
use super::github::GitHubConfig;
use super::graph::GraphConfig;
use super::notify::SmtpConfig;
use super::oauth::{Login, OAuthConfig, Wanted};
use super::policy::PolicyConfig;
use super::secret::Secret;
use super::server::Server;
use super::slack::SlackConfig;
use super::telegram::TelegramConfig;
use super::unipile::UnipileConfig;
use super::value::{Address, Endpoint, FilePath, Period, Start, Tls};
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
    Graph(Box<GraphConfig>),
    Slack(Box<SlackConfig>),
    Telegram(Box<TelegramConfig>),
}

impl SourceConfig {
    pub(super) fn read(mut table: Table<'_>) -> Result<(Self, PolicyConfig), ConfigError> {
        let (kind, policy) = (table.kind()?, PolicyConfig::read(&mut table)?);
        let jobs = policy.jobs();
        let config = match kind {
            Kind::GitHub => Self::GitHub(Box::new(table.finish(GitHubConfig::check)?)),
            Kind::Files => Self::Files(FilesConfig {
                notify: policy.notify.clone().unwrap_or_default(),
                ..table.finish(FilesConfig::check)?
            }),
            Kind::Imap => Self::Imap(Box::new(table.finish(ImapConfig::check)?)),
            Kind::Maildir => Self::Maildir(table.finish(|_| Ok(()))?),
            Kind::Unipile => Self::Unipile(Box::new(UnipileConfig { jobs, ..table.finish(UnipileConfig::check)? })),
            Kind::Graph => Self::Graph(Box::new(table.finish(GraphConfig::check)?.with_jobs(jobs))),
            Kind::Slack => Self::Slack(Box::new(table.finish(SlackConfig::check)?)),
            Kind::Telegram => Self::Telegram(Box::new(TelegramConfig::read(table)?)),
        };
        Ok((config, policy))
    }

    pub fn is_mailbox(&self) -> bool {
        match self {
            Self::Imap(_) | Self::Maildir(_) | Self::Unipile(_) | Self::Graph(_) => true,
            Self::GitHub(_) | Self::Files(_) | Self::Slack(_) | Self::Telegram(_) => false,
        }
    }

    pub(super) fn wants_login(&mut self) -> Option<Wanted<'_>> {
        let imap = match self {
            Self::Imap(imap) => imap,
            Self::Graph(graph) => return Some(graph.wants_login()),
            _ => return None,
        };
        let (client, username, delegate) = (imap.oauth.clone()?, imap.username.clone(), imap.delegate());
        Some(Wanted { scopes: client.mail_scopes(), client, username, delegate, login: &mut imap.oauth_login })
    }

    pub fn login(&self) -> Option<&Arc<Login>> {
        match self {
            Self::Imap(imap) => imap.oauth_login.as_ref(),
            Self::Graph(graph) => graph.oauth_login.as_ref(),
            _ => None,
        }
    }

    /// The mailbox's address, where the configuration shows it.
    pub fn address(&self) -> Option<&str> {
        match self {
            Self::Imap(imap) if let Some(address) = &imap.address => Some(&address.0),
            Self::Maildir(maildir) => maildir.address.as_ref().map(|address| address.0.as_str()),
            Self::Imap(imap) => Some(imap.username.as_str()).filter(|name| name.parse::<lettre::Address>().is_ok()),
            Self::Graph(graph) => Some(graph.mailbox.as_str()),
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
    pub fn account(&self) -> Option<String> {
        match self {
            Self::GitHub(_) => None,
            Self::Files(files) => Some(files.account()),
            Self::Imap(imap) => Some(imap.account()),
            Self::Maildir(maildir) => Some(maildir.account()),
            Self::Unipile(unipile) => unipile.account(),
            Self::Graph(graph) => Some(graph.account()),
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
    /// The mailbox's own address, if `username` is not that.
    address: Option<Address>,
    pub password: Option<Secret>,
    pub(super) oauth: Option<OAuthConfig>,
    /// With `oauth`, the account that signs in and sends, where the mailbox is shared with it.
    delegate: Option<String>,
    #[serde(skip)]
    pub oauth_login: Option<Arc<Login>>,
    account: Option<String>,
    pub folder: Option<String>,
    pub archive_folder: Option<String>,
    pub drafts_folder: Option<String>,
    pub sent_folder: Option<String>,
    #[serde(default)]
    pub start: Start,
    pub poll: Option<Period>,
    pub idle_renewal: Option<Period>,
    pub timeout: Option<Period>,
    smtp: Option<SmtpConfig>,
    /// Whether Postroom files a copy of each reply in Sent. By default it does, unless the SMTP server is known to.
    pub sent_copy: Option<bool>,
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

    /// The account that signs in and sends for this mailbox, if that is another's.
    pub fn delegate(&self) -> Option<String> {
        let sender = self.smtp.as_ref().filter(|smtp| smtp.password.is_none()).and_then(|smtp| smtp.username.as_ref());
        self.delegate.as_ref().or(sender).filter(|name| !name.eq_ignore_ascii_case(&self.username)).cloned()
    }

    /// The mailbox's SMTP server, with the IMAP login and trust unless it has its own.
    pub fn smtp(&self) -> Option<SmtpConfig> {
        let mut smtp = self.smtp.clone()?;
        let delegate = self.delegate.as_ref().filter(|_| smtp.password.is_none());
        smtp.username.get_or_insert_with(|| delegate.unwrap_or(&self.username).clone());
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
        if self.delegate.is_some() && self.oauth.as_ref().is_none_or(|oauth| oauth.application) {
            return Err("`delegate` is for a person who signs in by `oauth`; remove it".into());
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
    /// The mailbox's own address.
    address: Option<Address>,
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
