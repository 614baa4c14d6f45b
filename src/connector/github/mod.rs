//! GitHub: pull requests, their reviews, comments and checks, from a webhook, by polling, or both.

mod api;
mod checks;
mod fix;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod heads;
mod history;
mod hook;
mod identity;
mod payload;
mod poller;
mod report;

use std::sync::Arc;

use async_trait::async_trait;

use self::api::{Api, Reason};
use self::checks::Kind;
use self::hook::Deliveries;
pub use self::payload::normalise;
use super::{Checks, Hook, Poller, Source};
use crate::config::github::GitHubConfig;
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

const SERVICE: &str = "github";

pub struct GitHub {
    config: GitHubConfig,
    account: Account,
    deliveries: Option<Deliveries>,
}

impl GitHub {
    /// GitHub sources are one account unless they say otherwise, so no change to the configuration changes an identity.
    /// An event names its own host and repository.
    pub fn new(config: &GitHubConfig, keys: &Arc<Keys>) -> Self {
        let account = Account::new(keys, &config.account());
        let deliveries = config
            .webhook_secret
            .clone()
            .map(|secret| Deliveries::new(secret, account.clone(), config.token.is_some()));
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
            checks.begin("pull requests");
            match api.pulls(repository, 1, None).await {
                Ok(page) => {
                    checks.pass(format!("the token can read those of {repository}"));
                    let hash = page.as_ref().and_then(|page| page.rows.first()?.pointer("/head/sha")?.as_str());
                    if let Some(hash) = hash.filter(|hash| report::is_hash(hash)) {
                        check_permissions(&api, repository, hash, checks).await?;
                    }
                }
                Err(refusal) if refusal.ends_all() => return Err(refusal.failure),
                Err(refusal) => checks.fail(refusal.failure),
            }
        }
        Ok(())
    }
}

/// A token that cannot read checks still polls the rest, so that is only a warning.
async fn check_permissions(api: &Api, repository: &str, hash: &str, checks: &mut Checks) -> Result<(), Failure> {
    checks.begin("checks");
    let can_read = async |kind| match api.checks(kind, repository, hash, None).await {
        Err(refusal) if refusal.ends_all() => Err(refusal.failure),
        Err(refusal) => Ok(refusal.reason != Reason::Missing && !heads::is_denial(&refusal)),
        Ok(_) => Ok(true),
    };
    let runs = can_read(Kind::CheckRun).await? || can_read(Kind::WorkflowRun).await?;
    let permissions = [(runs, "Actions"), (can_read(Kind::Status).await?, "Commit statuses")];
    match permissions.iter().filter(|(has, _)| !has).map(|(_, name)| *name).collect::<Vec<_>>().as_slice() {
        [] => checks.pass(format!("the token can read those of {repository}")),
        missing => checks.warn(format!(
            "polling will miss failed checks in {repository}; give the token read access to {}",
            missing.join(" and ")
        )),
    }
    Ok(())
}
