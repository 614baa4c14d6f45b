//! `kind = "unipile"`, as a source and as a calendar.

use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::secret::Secret;
use super::source::SourceConfig;
use super::value::{Period, Start, service_url};
use super::{ConfigError, Named};
use crate::domain::policy::Job;

const API_URL: &str = "https://api.unipile.com/v2";

/// The two versions of Unipile's API have separate accounts and keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Version {
    V1,
    V2,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnipileConfig {
    /// The address of API v1. Without it Postroom speaks API v2.
    #[serde(default)]
    #[schemars(with = "Secret")]
    pub dsn: Option<Secret>,
    /// The address of API v2.
    pub api_url: Option<String>,
    pub token: Secret,
    pub account_id: Option<String>,
    pub webhook_secret: Option<Secret>,
    pub poll: Option<Period>,
    #[serde(default)]
    pub start: Start,
    pub archive_folder: Option<String>,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
    /// The preflight checks what these need.
    #[serde(skip)]
    pub jobs: Vec<Job>,
}

impl UnipileConfig {
    pub fn version(&self) -> Version {
        if self.dsn.is_some() { Version::V1 } else { Version::V2 }
    }

    pub fn api_url(&self) -> Result<Url, String> {
        v2_url(self.api_url.as_deref(), self.allow_plaintext)
    }

    /// The configured account, unless it is blank.
    pub fn account_id(&self) -> Option<&str> {
        self.account_id.as_deref().map(str::trim).filter(|id| !id.is_empty())
    }

    /// What names the account before any call: its id or, where that is to be inferred, the login. Never shown.
    pub(super) fn account(&self) -> Option<String> {
        let address = || match &self.dsn {
            Some(dsn) => Some(dsn.at_hand()?.expose_secret().to_owned()),
            None => self.api_url().ok().map(String::from),
        };
        let login = || Some(format!("{} {}", address()?, self.token.at_hand()?.expose_secret()));
        Some(format!("unipile {}", self.account_id().map(str::to_owned).or_else(login)?))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        check_addresses(self.dsn.as_ref(), self.api_url.as_deref(), self.allow_plaintext)
    }
}

/// What is left out is taken from the first Unipile source.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnipileCalendarConfig {
    pub dsn: Option<Secret>,
    pub api_url: Option<String>,
    pub token: Option<Secret>,
    pub account_id: Option<String>,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

impl UnipileCalendarConfig {
    pub fn resolve(&self, sources: &[Named<SourceConfig>]) -> Result<UnipileConfig, ConfigError> {
        let source = sources.iter().find_map(|source| match &source.config {
            SourceConfig::Unipile(unipile) => Some(unipile),
            _ => None,
        });
        let missing = || {
            let needs = "`token` or, for API v1, `dsn` and `token`";
            ConfigError(format!("a `unipile` calendar needs a `unipile` source, or its own {needs}"))
        };
        // The address decides the version, so it is taken from the source whole or not at all.
        let host = source.filter(|_| self.dsn.is_none() && self.api_url.is_none());
        Ok(UnipileConfig {
            dsn: self.dsn.clone().or_else(|| host?.dsn.clone()),
            api_url: self.api_url.clone().or_else(|| host?.api_url.clone()),
            token: self.token.as_ref().or(source.map(|source| &source.token)).ok_or_else(missing)?.clone(),
            account_id: self.account_id.clone().or_else(|| source?.account_id.clone()),
            timeout: self.timeout.or_else(|| source?.timeout),
            allow_plaintext: self.allow_plaintext || host.is_some_and(|source| source.allow_plaintext),
            webhook_secret: None,
            poll: None,
            start: Start::Now,
            archive_folder: None,
            jobs: Vec::new(),
        })
    }

    /// The same calendar, with nothing left to take from a source.
    pub fn standalone(&self, sources: &[Named<SourceConfig>]) -> Result<Self, ConfigError> {
        let UnipileConfig { dsn, api_url, token, account_id, timeout, allow_plaintext, .. } = self.resolve(sources)?;
        let api_url = api_url.or_else(|| dsn.is_none().then(|| API_URL.into()));
        // A blank id is inferred, where an absent one would be taken from a source.
        let account_id = Some(account_id.unwrap_or_default());
        Ok(Self { dsn, api_url, token: Some(token), account_id, timeout, allow_plaintext })
    }

    pub(super) fn check(&self) -> Result<(), String> {
        check_addresses(self.dsn.as_ref(), self.api_url.as_deref(), self.allow_plaintext)
    }
}

/// A DSN that is not at hand is checked when it is used.
fn check_addresses(dsn: Option<&Secret>, api_url: Option<&str>, allow_plaintext: bool) -> Result<(), String> {
    match dsn {
        Some(dsn) => dsn.at_hand().map_or(Ok(()), |dsn| base_url(dsn.expose_secret(), allow_plaintext).map(drop)),
        None => v2_url(api_url, allow_plaintext).map(drop),
    }
}

/// The URL of `/v2`, whether or not `api_url` ends in that.
fn v2_url(api_url: Option<&str>, allow_plaintext: bool) -> Result<Url, String> {
    let mut url = service_url(api_url.unwrap_or(API_URL), allow_plaintext)
        .map_err(|problem| format!("Unipile's `api_url` should look like {API_URL} ({problem})"))?;
    let prefix = url.path().trim_end_matches('/').trim_end_matches("/v2").to_owned();
    if prefix.ends_with("/api/v1") {
        return Err("`api_url` is for Unipile's API v2; give an address of API v1 as `dsn`, or UNIPILE_DSN".into());
    }
    url.set_path(&format!("{prefix}/v2"));
    url.set_fragment(None);
    Ok(url)
}

/// The URL of `/api/v1`, from a DSN as people paste it. A query is kept: `?port=` gets past a firewall.
pub fn base_url(dsn: &str, allow_plaintext: bool) -> Result<Url, String> {
    let text = if dsn.contains("://") { dsn.to_owned() } else { format!("https://{dsn}") };
    let mut url = service_url(&text, allow_plaintext)
        .map_err(|problem| format!("the Unipile DSN should look like api1.unipile.com:13111 ({problem})"))?;
    let prefix = url.path().trim_end_matches('/').trim_end_matches("/api/v1").to_owned();
    url.set_path(&format!("{prefix}/api/v1"));
    url.set_fragment(None);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dsn_is_taken_however_it_was_pasted() {
        let base = |dsn| base_url(dsn, false).map(String::from);
        for dsn in ["api.example.com:13111", "https://api.example.com:13111/", "api.example.com:13111/api/v1/"] {
            assert_eq!(base(dsn).unwrap(), "https://api.example.com:13111/api/v1");
        }
        assert_eq!(base("api.example.com?port=13111").unwrap(), "https://api.example.com/api/v1?port=13111");
        assert!(base("http://api.example.com").unwrap_err().contains("not encrypted"));
        assert!(base("api.example.com:port").is_err());
    }

    #[test]
    fn an_api_url_is_taken_with_or_without_its_version() {
        let url = |text| v2_url(text, false).map(String::from);
        assert_eq!(url(None).unwrap(), API_URL);
        for text in ["https://api.example.com", "https://api.example.com/v2", "https://api.example.com/v2/"] {
            assert_eq!(url(Some(text)).unwrap(), "https://api.example.com/v2");
        }
        assert!(url(Some("https://api.example.com:13111/api/v1")).unwrap_err().contains("`dsn`"));
        assert!(url(Some("http://api.example.com")).unwrap_err().contains("not encrypted"));
    }
}
