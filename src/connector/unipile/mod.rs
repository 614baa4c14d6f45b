//! A Gmail, Outlook or IMAP account through Unipile's API v1: its mail, its webhook and its calendars.

mod account;
mod api;
mod calendar;
mod compose;
mod drafts;
mod driver;
mod folders;
mod history;
mod hook;
mod json;
mod send;
mod session;
mod stored;
mod sync;
mod transfer;

use std::sync::Arc;

use async_trait::async_trait;
use chrono::Utc;
use tokio::sync::Notify;

use self::account::{Accounts, Provider};
use self::api::{Api, Route};
use self::drafts::DraftIds;
use self::folders::Role;
use self::json::timestamp;
use self::session::{DAY, Session};
pub use self::stored::normalise;
use super::mailbox::Mailbox;
use super::{Calendar, Checks, Hook, Poller, Source};
use crate::config::unipile::UnipileConfig;
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::domain::text;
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
        let receipts = checks.receipts();
        checks.begin("account");
        let profile = self.accounts.profile(&self.api, &receipts).await?;
        let provider = profile.provider.ok_or_else(|| Failure::blocked("`account_id` is not that of a mailbox"))?;
        let session = Session::open(self, &receipts).await?;
        checks.pass(format!("{} is connected, as {provider}", profile.address.as_deref().unwrap_or("the mailbox")));

        checks.begin("inbox");
        let (inbox, after) = (&session.folders.inbox, timestamp(Utc::now() - DAY));
        let recent = session.list(&[("folder", &inbox.provider_id), ("after", &after)]).await?;
        checks.pass(format!("{} holds {} from the last day", inbox.name, text::count(recent.len(), "message")));

        checks.begin("archive");
        match session.archive() {
            Ok(Some(name)) => checks.pass(format!("archived mail goes to {name}")),
            Ok(None) if session.is_gmail => checks.pass("archived mail loses its inbox label"),
            Ok(None) => checks.warn("archiving is off, for want of a folder; create one, and set `archive_folder`"),
            Err(failure) => checks.fail(failure),
        }

        checks.begin("drafts");
        match session.folders.with_role(Role::Drafts) {
            Some(folder) => checks.pass(format!("drafts go to {}", folder.name)),
            None => checks.warn("Unipile shows no drafts folder, so a draft may not be read back"),
        }

        // Only a warning, since a [[calendar]] may stand in for it.
        checks.begin("calendar");
        let query = [("account_id", profile.id.as_str())];
        if provider == Provider::Imap {
            checks.warn("Unipile has no calendar for an IMAP account, so invitations need a [[calendar]]");
        } else if let Err(refusal) = self.api.get(Route("GET /calendars", &[]), &query, &receipts).await {
            checks.warn(format!("invitations need a [[calendar]], or Unipile's calendar scopes: {}", refusal.failure));
        } else {
            checks.pass("the account's calendars can be read");
        }

        if let Some(secret) = &self.config.webhook_secret {
            checks.begin("webhook");
            secret.reveal().await?;
            checks.pass("deliveries must carry the secret in Unipile-Auth");
        }
        Ok(())
    }
}
