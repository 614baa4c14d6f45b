//! `kind = "unipile"`, as a source and as a calendar.

use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::secret::Secret;
use super::source::SourceConfig;
use super::value::{Period, Start, service_url};
use super::{ConfigError, Named};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnipileConfig {
    pub dsn: Secret,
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
}

impl UnipileConfig {
    /// The configured account, unless it is blank.
    pub fn account_id(&self) -> Option<&str> {
        self.account_id.as_deref().map(str::trim).filter(|id| !id.is_empty())
    }

    /// What names the account before any call: its id or, where that is to be inferred, the login. Never shown.
    pub(super) fn account(&self) -> Option<String> {
        let login =
            || Some(format!("{} {}", self.dsn.at_hand()?.expose_secret(), self.token.at_hand()?.expose_secret()));
        Some(format!("unipile {}", self.account_id().map(str::to_owned).or_else(login)?))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        check_dsn(&self.dsn, self.allow_plaintext)
    }
}

/// What is left out is taken from the first Unipile source.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnipileCalendarConfig {
    pub dsn: Option<Secret>,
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
        let missing =
            || ConfigError("a `unipile` calendar needs `dsn` and `token`, or a `unipile` source that has them".into());
        Ok(UnipileConfig {
            dsn: self.dsn.as_ref().or(source.map(|source| &source.dsn)).ok_or_else(missing)?.clone(),
            token: self.token.as_ref().or(source.map(|source| &source.token)).ok_or_else(missing)?.clone(),
            account_id: self.account_id.clone().or_else(|| source?.account_id.clone()),
            timeout: self.timeout.or_else(|| source?.timeout),
            allow_plaintext: self.allow_plaintext || (self.dsn.is_none() && source.is_some_and(|s| s.allow_plaintext)),
            webhook_secret: None,
            poll: None,
            start: Start::Now,
            archive_folder: None,
        })
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.dsn.as_ref().map_or(Ok(()), |dsn| check_dsn(dsn, self.allow_plaintext))
    }
}

/// A DSN that is not at hand is checked when it is used.
fn check_dsn(dsn: &Secret, allow_plaintext: bool) -> Result<(), String> {
    dsn.at_hand().map_or(Ok(()), |dsn| base_url(dsn.expose_secret(), allow_plaintext).map(drop))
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
}
