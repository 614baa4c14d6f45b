//! GitHub: pull requests, their reviews and their comments, from a webhook, by polling, or both.

mod api;
mod history;
mod hook;
mod identity;
mod payload;
mod poller;

use std::sync::Arc;

use async_trait::async_trait;

use self::api::Api;
use self::hook::Deliveries;
pub use self::payload::normalise;
use super::{Checks, Hook, Poller, Source};
use crate::config::github::GitHubConfig;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::id::AccountId;
use crate::store::Account;

const SERVICE: &str = "github";

pub struct GitHub {
    config: GitHubConfig,
    account: Account,
    deliveries: Option<Deliveries>,
}

impl GitHub {
    /// All GitHub sources are one account, so no change to the configuration changes an identity.
    /// An event names its own host and repository.
    pub fn new(config: &GitHubConfig, keys: &Arc<Keys>) -> Self {
        let account = Account::new(keys, SERVICE);
        let deliveries = config.webhook_secret.clone().map(|secret| Deliveries::new(secret, account.clone()));
        Self { config: config.clone(), account, deliveries }
    }
}

#[async_trait]
impl Source for GitHub {
    async fn account(&self, _: &Receipts) -> Result<AccountId, Failure> {
        Ok(self.account.id.clone())
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        self.config.token.as_ref()?;
        Some(Box::new(poller::GitHubPoller::new(self)))
    }

    fn hook(&self) -> Option<&dyn Hook> {
        self.deliveries.as_ref().map(|deliveries| deliveries as _)
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        if let Some(deliveries) = &self.deliveries {
            checks.begin("webhook secret");
            match deliveries.key(&checks.receipts()).await {
                Ok(_) if self.config.token.is_some() => checks.pass("it is set; only a delivery can prove it"),
                Ok(_) => checks.pass(
                    "it is set; only a delivery can prove it. \
                     With no `token`, what GitHub sends while Postroom is down is missed",
                ),
                Err(failure) => checks.fail(failure),
            }
        }
        if self.config.token.is_none() {
            return Ok(());
        }
        checks.begin("pull requests");
        let api = Api::new(&self.config, &checks.receipts()).await?;
        for repository in &self.config.repos {
            match api.pulls(repository, 1, None).await {
                Ok(_) => checks.pass(format!("the token can read those of {repository}")),
                Err(refusal) if refusal.ends_all() => return Err(refusal.failure),
                Err(refusal) => checks.fail(refusal.failure),
            }
        }
        Ok(())
    }
}
