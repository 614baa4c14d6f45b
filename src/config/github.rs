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
    /// Logins that are never customers.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    staff: Vec<String>,
    /// The working time after which a requested review is stale.
    stale_after: Option<Period>,
    /// Any name. It sets this source apart from one that has another audience.
    account: Option<String>,
    api_url: Option<String>,
    #[serde(default)]
    pub start: Start,
    pub poll: Option<Period>,
    pub timeout: Option<Period>,
    #[serde(default)]
    allow_plaintext: bool,
}

impl super::Config {
    /// Each with its name.
    pub fn github_sources(&self) -> impl Iterator<Item = (&str, &GitHubConfig)> {
        self.sources.iter().filter_map(|source| match &source.config {
            super::source::SourceConfig::GitHub(github) => Some((source.name.as_str(), &**github)),
            _ => None,
        })
    }

    /// Who may hear of a message goes by its account, so the sources of one account must agree on that.
    pub(super) fn check_github_accounts(&self) -> Result<(), String> {
        let policy = |name| {
            let keys = self.policies.get(name).map(|keys| (keys.is_personal(), keys.jobs.clone()));
            (self.audience(name), &self.person_of(name).id, self.mode_of(name), keys)
        };
        for (name, github) in self.github_sources() {
            let first = self.github_sources().find(|(_, other)| other.account() == github.account());
            if let Some((first, _)) = first.filter(|(first, _)| policy(first) != policy(name)) {
                return Err(format!(
                    "sources `{first}` and `{name}` are both GitHub, but differ in their audience, person, jobs or \
                     mode; give the newer one a line such as `account = \"{name}\"`"
                ));
            }
        }
        Ok(())
    }
}

impl GitHubConfig {
    pub fn account(&self) -> String {
        self.account.as_ref().map_or_else(|| "github".into(), |name| format!("github {name}"))
    }

    pub fn lists_as_staff(&self, login: &str) -> bool {
        self.staff.iter().any(|listed| listed.trim().trim_start_matches('@').eq_ignore_ascii_case(login))
    }

    pub fn stale_after(&self) -> std::time::Duration {
        Period::or_seconds(self.stale_after, 16 * 3600)
    }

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
