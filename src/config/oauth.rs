//! `oauth` on a source, and `login` on the entries that share its grant.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use url::Url;

use super::calendar::CalendarConfig;
use super::notify::ChannelConfig;
use super::secret::Secret;
use super::source::SourceConfig;
use super::value::{Period, one_or_more, service_url};
use super::{Config, ConfigError, Named, graph};

const GOOGLE_MAIL: &str = "https://mail.google.com/";
const GOOGLE_CALENDAR: &str = "https://www.googleapis.com/auth/calendar.readonly";
const MICROSOFT_APPLICATION: &str = "https://outlook.office365.com/.default";
const MICROSOFT_SCOPES: [&str; 3] =
    ["https://outlook.office.com/IMAP.AccessAsUser.All", "https://outlook.office.com/SMTP.Send", "offline_access"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Issuer {
    Google,
    Microsoft,
}

/// The operator's own OAuth client. `postroom login` then signs in.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthConfig {
    pub provider: Issuer,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    /// Postroom signs in as the application itself, with `client_secret`, and nobody runs `postroom login`.
    #[serde(default)]
    pub application: bool,
    /// Microsoft's directory id or domain. The default is `common`.
    tenant: Option<String>,
    /// The sign-in service, where it is not the provider's usual one.
    base_url: Option<String>,
    /// In place of the usual ones.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    scopes: Vec<String>,
    pub timeout: Option<Period>,
}

#[derive(Debug, Clone)]
pub struct Endpoints {
    pub authorize: Url,
    pub token: Url,
    /// Google's device flow does not grant the mail scope.
    pub device: Option<Url>,
}

impl OAuthConfig {
    pub(super) fn endpoints(&self) -> Result<Endpoints, String> {
        let at = |usual: &str, path: &str| {
            let base = self.base_url.as_deref().unwrap_or(usual).trim_end_matches('/');
            service_url(&format!("{base}/{path}"), false).map_err(|_| "`base_url` must begin with https://".to_owned())
        };
        if self.client_id.trim().is_empty() {
            return Err("`client_id` is empty; docs/setup.md shows how to make an OAuth client".into());
        }
        let tenant = self.tenant.as_deref().unwrap_or("common");
        if !is_tenant(tenant) {
            return Err("`tenant` is a directory's id or domain, or `common`".into());
        }
        if self.application {
            let names_a_directory = !["common", "organizations", "consumers"].contains(&tenant);
            if self.provider != Issuer::Microsoft || self.client_secret.is_none() || !names_a_directory {
                return Err(
                    "`application = true` is for Microsoft, and needs `client_secret` and your own `tenant`".into()
                );
            }
        }
        let microsoft = |leaf| at("https://login.microsoftonline.com", &format!("{tenant}/oauth2/v2.0/{leaf}"));
        Ok(match self.provider {
            Issuer::Google => Endpoints {
                authorize: at("https://accounts.google.com", "o/oauth2/v2/auth")?,
                token: at("https://oauth2.googleapis.com", "token")?,
                device: None,
            },
            Issuer::Microsoft => Endpoints {
                authorize: microsoft("authorize")?,
                token: microsoft("token")?,
                device: Some(microsoft("devicecode")?),
            },
        })
    }

    /// The scopes for IMAP and SMTP.
    pub(super) fn mail_scopes(&self) -> Vec<&'static str> {
        match self.provider {
            Issuer::Google => vec![GOOGLE_MAIL],
            Issuer::Microsoft if self.application => vec![MICROSOFT_APPLICATION],
            Issuer::Microsoft => MICROSOFT_SCOPES.into(),
        }
    }
}

/// It becomes part of a URL's path as it stands.
pub fn is_tenant(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

/// One source's sign-in, which its SMTP server, calendars and channels share.
#[derive(Debug)]
pub struct Login {
    pub source: String,
    pub username: String,
    /// Who signs in: the mailbox's own account or, for a shared mailbox that has none, a delegate.
    pub signs_in: String,
    pub client: OAuthConfig,
    pub endpoints: Endpoints,
    pub scopes: Vec<String>,
    /// The grant is in the installation's own store, even for a command that opens another or none.
    pub data_dir: PathBuf,
    pub database: Option<Secret>,
}

/// What a source that signs in by OAuth needs.
pub(super) struct Wanted<'a> {
    pub client: OAuthConfig,
    pub username: String,
    pub delegate: Option<String>,
    /// Unless the operator gives others.
    pub scopes: Vec<&'static str>,
    pub login: &'a mut Option<Arc<Login>>,
}

/// Gives each entry that signs in by OAuth its `Login`.
pub(super) fn link(mut config: Config) -> Result<Config, ConfigError> {
    graph::choose_logins(&mut config)?;
    let mut logins = Vec::new();
    for source in &mut config.sources {
        let Some(Wanted { client, username, delegate, mut scopes, login }) = source.config.wants_login() else {
            continue;
        };
        let reads_calendar = config.calendars.iter().any(|calendar| match &calendar.config {
            CalendarConfig::CalDav(server) => server.login.as_ref() == Some(&source.name),
            _ => false,
        });
        scopes.extend((reads_calendar && client.provider == Issuer::Google).then_some(GOOGLE_CALENDAR));
        let usual = || scopes.iter().map(ToString::to_string).collect();
        let new = Login {
            source: source.name.clone(),
            signs_in: delegate.unwrap_or_else(|| username.clone()),
            username,
            endpoints: client.endpoints().map_err(ConfigError)?,
            scopes: if client.scopes.is_empty() { usual() } else { client.scopes.clone() },
            client,
            data_dir: config.data_dir.clone(),
            database: config.database.clone(),
        };
        logins.push(login.insert(Arc::new(new)).clone());
    }
    graph::lend_logins(&mut config);
    // A token for Graph opens no SMTP or CalDAV server.
    let is_imap = |source: &&Named<SourceConfig>| matches!(source.config, SourceConfig::Imap(_));
    logins.retain(|login| config.sources.iter().filter(is_imap).any(|source| source.name == login.source));
    let find = |name: &String| {
        let missing = || ConfigError(format!("`login = \"{name}\"` must name an IMAP source that has `oauth`"));
        logins.iter().find(|login| login.source == *name).cloned().ok_or_else(missing)
    };
    for calendar in &mut config.calendars {
        if let CalendarConfig::CalDav(server) = &mut calendar.config {
            server.oauth_login = server.login.as_ref().map(find).transpose()?;
        }
    }
    for channel in &mut config.channels {
        if let ChannelConfig::Email(email) = &mut channel.config
            && let Some(login) = email.smtp.login.as_ref().map(find).transpose()?
        {
            email.smtp.username.get_or_insert_with(|| login.signs_in.clone());
            email.smtp.oauth_login = Some(login);
        }
    }
    Ok(config)
}
