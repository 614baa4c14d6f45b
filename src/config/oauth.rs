//! `oauth` on an IMAP source, and `login` on the entries that share its grant.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use secrecy::SecretString;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use super::calendar::CalendarConfig;
use super::notify::ChannelConfig;
use super::secret::Secret;
use super::source::SourceConfig;
use super::value::{Period, one_or_more, service_url};
use super::{Config, ConfigError};

const GOOGLE_MAIL: &str = "https://mail.google.com/";
const GOOGLE_CALENDAR: &str = "https://www.googleapis.com/auth/calendar.readonly";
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

    fn scopes(&self, reads_calendar: bool) -> Vec<String> {
        let usual: &[&str] = match self.provider {
            _ if !self.scopes.is_empty() => return self.scopes.clone(),
            Issuer::Google if reads_calendar => &[GOOGLE_MAIL, GOOGLE_CALENDAR],
            Issuer::Google => &[GOOGLE_MAIL],
            Issuer::Microsoft => &MICROSOFT_SCOPES,
        };
        usual.iter().map(ToString::to_string).collect()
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
    pub client: OAuthConfig,
    pub endpoints: Endpoints,
    pub scopes: Vec<String>,
    /// The grant is in the installation's own store, even for a command that opens another or none.
    pub data_dir: PathBuf,
    pub database: Option<Secret>,
    /// The access token last used, and when to renew it.
    pub access: Mutex<Option<(SecretString, DateTime<Utc>)>>,
}

/// Gives each entry that signs in by OAuth its `Login`.
pub(super) fn link(mut config: Config) -> Result<Config, ConfigError> {
    let mut logins = Vec::new();
    for source in &mut config.sources {
        let SourceConfig::Imap(imap) = &mut source.config else { continue };
        let Some(client) = imap.oauth.clone() else { continue };
        let reads_calendar = config.calendars.iter().any(|calendar| match calendar {
            CalendarConfig::CalDav(server) => server.login.as_ref() == Some(&source.name),
            _ => false,
        });
        let login = Arc::new(Login {
            source: source.name.clone(),
            username: imap.username.clone(),
            endpoints: client.endpoints().map_err(ConfigError)?,
            scopes: client.scopes(reads_calendar),
            client,
            data_dir: config.data_dir.clone(),
            database: config.database.clone(),
            access: Mutex::default(),
        });
        imap.oauth_login = Some(login.clone());
        logins.push(login);
    }
    let find = |name: &String| {
        let missing = || ConfigError(format!("`login = \"{name}\"` must name an IMAP source that has `oauth`"));
        logins.iter().find(|login| login.source == *name).cloned().ok_or_else(missing)
    };
    for calendar in &mut config.calendars {
        if let CalendarConfig::CalDav(server) = calendar {
            server.oauth_login = server.login.as_ref().map(find).transpose()?;
        }
    }
    for channel in &mut config.channels {
        if let ChannelConfig::Email(email) = &mut channel.config
            && let Some(login) = email.smtp.login.as_ref().map(find).transpose()?
        {
            email.smtp.username.get_or_insert_with(|| login.username.clone());
            email.smtp.oauth_login = Some(login);
        }
    }
    Ok(config)
}
