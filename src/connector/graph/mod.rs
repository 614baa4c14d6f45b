//! A Microsoft 365 mailbox and its calendar, through Microsoft Graph v1.0.

mod api;
mod calendar;
mod drafts;
mod driver;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
mod invitation;
mod json;
mod preflight;
mod reading;
mod send;
mod sync;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use secrecy::SecretString;
use tokio::sync::OnceCell;

use self::api::{Api, lacks};
use super::mailbox::Mailbox;
use super::net::refusal::{Refusal, if_found};
use super::{Calendar, Checks, Poller, Source};
use crate::config::ConfigError;
use crate::config::graph::GraphConfig;
use crate::config::value::Period;
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

const FOLDER: &str = "GET /mailFolders/{id}";
const LIST: &str = "GET /mailFolders/{id}/messages";
const MESSAGE: &str = "GET /messages/{id}";

pub struct Graph {
    config: GraphConfig,
    api: Api,
    account: Account,
    keys: Arc<Keys>,
    /// A folder's id never changes.
    inbox: OnceCell<String>,
    archive: OnceCell<String>,
    /// Whether fetching a mail marks it as read, as the first unread mail has shown.
    reading_marks: OnceLock<bool>,
}

/// Whether a new sign-in's access token opens the mailbox.
pub async fn try_token(config: &GraphConfig, token: SecretString) -> Result<(), Failure> {
    let api = Api::new(config).map_err(|error| Failure::blocked(error.0))?;
    api.send_with(&api.request(FOLDER, &["inbox"]), token).await.map(drop).map_err(|refusal| no_inbox(&api, refusal))
}

/// Every mailbox has an inbox, so one that is not found is hidden from this account.
fn no_inbox(api: &Api, refusal: Refusal) -> Failure {
    if refusal.not_found {
        return Failure::blocked(format!("{}; {}", refusal.failure, api.access_advice()));
    }
    refusal.failure
}

impl Graph {
    pub fn new(config: &GraphConfig, keys: &Arc<Keys>) -> Result<Self, ConfigError> {
        Ok(Self {
            config: config.clone(),
            api: Api::new(config)?,
            account: Account::new(keys, &config.account()),
            keys: keys.clone(),
            inbox: OnceCell::new(),
            archive: OnceCell::new(),
            reading_marks: OnceLock::new(),
        })
    }

    fn poll(&self) -> Duration {
        Period::or_seconds(self.config.poll, 30)
    }

    /// The id of a folder that has this well-known name, in whatever language.
    async fn folder(&self, name: &str, receipts: &Receipts) -> Result<String, Refusal> {
        let folder = self.api.get(&self.api.request(FOLDER, &[name]), receipts).await?;
        json::text(&folder, "/id").map(str::to_owned).ok_or_else(|| lacks(FOLDER, "id"))
    }

    async fn inbox(&self, receipts: &Receipts) -> Result<&str, Failure> {
        let id = self.inbox.get_or_try_init(|| self.folder("inbox", receipts)).await;
        id.map(String::as_str).map_err(|refusal| no_inbox(&self.api, refusal))
    }

    async fn archive(&self, receipts: &Receipts) -> Result<Option<&str>, Failure> {
        let id = self.archive.get_or_try_init(|| self.folder("archive", receipts)).await;
        Ok(if_found(id)?.map(String::as_str))
    }
}

#[async_trait]
impl Source for Graph {
    async fn account(&self, _: &Receipts) -> Result<AccountId, Failure> {
        Ok(self.account.id.clone())
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        Some(Box::new(sync::GraphPoller::new(self)))
    }

    fn mailbox(&self) -> Option<Mailbox<'_>> {
        Some(Mailbox(self))
    }

    async fn address(&self, _: &Receipts) -> Option<String> {
        Some(self.config.mailbox.clone())
    }

    fn private_values(&self) -> Vec<String> {
        vec![self.config.mailbox.clone(), self.api.login.signs_in.clone(), self.api.login.client.client_id.clone()]
    }

    fn calendar(self: Arc<Self>) -> Option<Arc<dyn Calendar>> {
        Some(self)
    }

    fn sets_responses(&self) -> bool {
        true
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        self.check(checks).await
    }
}
