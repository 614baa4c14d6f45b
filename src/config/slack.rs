//! The `slack` source and the `slack` channel.

use serde::Deserialize;
use url::Url;

use super::secret::Secret;
use super::source::SourceConfig;
use super::value::{Period, Start, check_secret_url, one_or_more, service_url};
use super::{ConfigError, Named};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SlackConfig {
    pub signing_secret: Option<Secret>,
    pub bot_token: Option<Secret>,
    pub app_token: Option<Secret>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub channels: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub approvers: Vec<String>,
    account: Option<String>,
    pub api_url: Option<String>,
    #[serde(default)]
    pub start: Start,
    pub poll: Option<Period>,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

impl SlackConfig {
    /// Only a token could name the workspace, and adding one must not change the account.
    pub fn account(&self) -> String {
        format!("slack {}", self.account.as_deref().unwrap_or_default())
    }

    fn listens(&self) -> bool {
        self.signing_secret.is_some() || self.app_token.is_some()
    }

    /// Whether a press on a button can reach this source, and count.
    pub fn takes_presses(&self) -> bool {
        self.listens() && !self.approvers.is_empty()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if !self.listens() && self.channels.is_empty() {
            return Err("give `signing_secret` (Events API), `app_token` (Socket Mode), \
                or `bot_token` and `channels` (polling)"
                .into());
        }
        if !self.channels.is_empty() && self.bot_token.is_none() {
            return Err("polling `channels` needs `bot_token`".into());
        }
        if !self.approvers.is_empty() && !self.listens() {
            return Err("`approvers` needs `signing_secret` or `app_token`, since polling sees no buttons".into());
        }
        if let Some(bad) = self.channels.iter().find(|channel| !is_id(channel)) {
            return Err(format!("`{bad}` is not a channel id such as C0123456789; see the channel's details in Slack"));
        }
        if let Some(bad) = self.approvers.iter().find(|user| !is_id(user)) {
            return Err(format!("`{bad}` is not a member id such as U0123456789; see the person's profile in Slack"));
        }
        api_url(self.api_url.as_deref(), self.allow_plaintext).map(drop)
    }
}

/// A reply is posted by the source that has the message's account, so that must be one source.
pub(super) fn check_accounts_differ(sources: &[Named<SourceConfig>]) -> Result<(), ConfigError> {
    let mut seen = std::collections::HashMap::new();
    for source in sources {
        if let SourceConfig::Slack(slack) = &source.config
            && let Some((first, has_token)) = seen.insert(slack.account(), (&source.name, slack.bot_token.is_some()))
            && (has_token || slack.bot_token.is_some())
        {
            return Err(ConfigError(format!(
                "sources `{first}` and `{}` are both Slack; give the newer one an `account`, such as its workspace's name",
                source.name
            )));
        }
    }
    Ok(())
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SlackChannelConfig {
    #[serde(alias = "bot_token")]
    token: Option<Secret>,
    channel: Option<String>,
    #[serde(alias = "webhook_url")]
    url: Option<Secret>,
    pub api_url: Option<String>,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

#[derive(Debug, Clone)]
pub enum Target {
    Bot { token: Secret, channel: String },
    Webhook(Secret),
}

impl SlackChannelConfig {
    pub fn target(&self) -> Result<Target, String> {
        match (self.token.clone(), self.channel.clone(), self.url.clone()) {
            (Some(token), Some(channel), None) => Ok(Target::Bot { token, channel }),
            (None, None, Some(url)) => Ok(Target::Webhook(url)),
            _ => Err("give either `token` and `channel` (a bot), or `url` alone (an incoming webhook)".into()),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if let Target::Webhook(url) = self.target()? {
            check_secret_url(&url, self.allow_plaintext)?;
        }
        api_url(self.api_url.as_deref(), self.allow_plaintext).map(drop)
    }
}

/// The URL to which a method's name is joined.
pub fn api_url(configured: Option<&str>, allow_plaintext: bool) -> Result<Url, String> {
    let base = configured.unwrap_or("https://slack.com/api").trim().trim_end_matches('/');
    service_url(&format!("{base}/"), allow_plaintext).map_err(|problem| format!("`api_url`: {problem}"))
}

/// Slack's ids are in capitals and its channels' names never are.
pub fn is_id(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_')
}
