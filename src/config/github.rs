//! `[[source]]` of kind `github`.

use serde::Deserialize;
use url::Url;

use super::secret::Secret;
use super::value::{Period, Start, one_or_more, service_url};

const MAX_REPOSITORIES: usize = 500;

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitHubConfig {
    pub webhook_secret: Option<Secret>,
    pub token: Option<Secret>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub repos: Vec<String>,
    api_url: Option<String>,
    #[serde(default)]
    pub start: Start,
    pub poll: Option<Period>,
    pub timeout: Option<Period>,
    #[serde(default)]
    allow_plaintext: bool,
}

impl GitHubConfig {
    pub fn api_url(&self) -> Result<Url, String> {
        service_url(self.api_url.as_deref().unwrap_or("https://api.github.com").trim(), self.allow_plaintext)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(bad) = self.repos.iter().find(|name| !is_repository(name)) {
            return Err(format!("`{bad}` is not a repository; write it as owner/name"));
        }
        match (&self.webhook_secret, &self.token, self.repos.len()) {
            (None, None, 0) => Err("give `webhook_secret` for a webhook, or `token` and `repos` to poll".into()),
            (_, Some(_), 0) => Err("`token` needs `repos`, such as [\"owner/name\"]".into()),
            (_, None, 1..) => Err("`repos` are polled, which needs `token`; a webhook needs neither".into()),
            (_, _, count) if count > MAX_REPOSITORIES => {
                Err(format!("a source polls at most {MAX_REPOSITORIES} repositories"))
            }
            _ => self.api_url().map(drop),
        }
    }
}

/// The name becomes part of a URL's path as it stands.
fn is_repository(name: &str) -> bool {
    let plain = |part: &str| {
        !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/').is_some_and(|(owner, name)| plain(owner) && plain(name))
}
