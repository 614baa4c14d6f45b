//! A Gmail, Outlook or IMAP account through Unipile: its mail, its webhook and its calendars.
//!
//! The API has two versions. They read alike, so these modules serve both. They write differently, and `v1` and `v2`
//! hold what only one of them has.

mod account;
mod api;
mod calendar;
mod compose;
mod drafts;
mod driver;
mod folders;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
mod hook;
mod json;
mod pages;
mod preflight;
mod refusal;
mod search;
mod send;
mod session;
mod stored;
mod sync;
mod transfer;
mod v1;
mod v2;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Notify;

use self::account::Accounts;
use self::api::Api;
use self::drafts::DraftIds;
pub use self::stored::normalise;
use super::mailbox::Mailbox;
use super::{Calendar, Checks, Hook, Poller, Source};
use crate::config::unipile::UnipileConfig;
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;

pub struct Unipile {
    config: UnipileConfig,
    api: Api,
    accounts: Accounts,
    /// The webhook wakes the poller through this.
    announced: Notify,
    draft_ids: DraftIds,
}

impl Unipile {
    pub fn new(config: &UnipileConfig, keys: &Arc<Keys>) -> Self {
        let accounts = Accounts::new(config.account_id(), keys);
        Self {
            config: config.clone(),
            api: Api::new(config),
            accounts,
            announced: Notify::new(),
            draft_ids: DraftIds::default(),
        }
    }
}

#[async_trait]
impl Source for Unipile {
    async fn account(&self, receipts: &Receipts) -> Result<AccountId, Failure> {
        let id = match self.accounts.known_id() {
            Some(id) => id,
            None => &self.accounts.profile_quickly(&self.api, receipts).await?.id,
        };
        Ok(self.accounts.account(id).id)
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        Some(Box::new(sync::UnipilePoller::new(self)))
    }

    fn mailbox(&self) -> Option<Mailbox<'_>> {
        Some(Mailbox(self))
    }

    fn hook(&self) -> Option<&dyn Hook> {
        self.config.webhook_secret.as_ref().map(|_| self as _)
    }

    async fn address(&self, receipts: &Receipts) -> Option<String> {
        self.accounts.profile_quickly(&self.api, receipts).await.ok()?.address.clone()
    }

    fn private_values(&self) -> Vec<String> {
        self.accounts.known_id().map(str::to_owned).into_iter().collect()
    }

    fn calendar(self: Arc<Self>) -> Option<Arc<dyn Calendar>> {
        Some(self)
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        self.check(checks).await
    }
}
