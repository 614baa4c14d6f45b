//! A Microsoft 365 mailbox and its calendar, through Microsoft Graph v1.0.

mod api;
mod calendar;
mod drafts;
mod driver;
mod history;
mod invitation;
mod json;
mod reading;
mod send;
mod sync;

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use secrecy::SecretString;
use tokio::sync::OnceCell;

use self::api::{Api, Refusal, if_found, lacks};
use super::mailbox::Mailbox;
use super::{Calendar, Checks, Poller, Source};
use crate::config::ConfigError;
use crate::config::graph::GraphConfig;
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::domain::policy::Job;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::Span;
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
}

/// Whether a new sign-in's access token opens the mailbox.
pub async fn try_token(config: &GraphConfig, token: SecretString) -> Result<(), Failure> {
    let api = Api::new(config).map_err(|error| Failure::blocked(error.0))?;
    api.send_with(&api.request(FOLDER, &["inbox"]), token).await.map(drop).map_err(|refusal| no_inbox(&api, refusal))
}

/// Every mailbox has an inbox, so one that is not found is hidden from this account.
fn no_inbox(api: &Api, refusal: Refusal) -> Failure {
    if refusal.is_not_found() {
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
        })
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
        let receipts = checks.receipts();
        checks.begin("login");
        self.folder("inbox", &receipts).await.map_err(|refusal| no_inbox(&self.api, refusal))?;
        checks.pass(format!("{} is open; its jobs need {}", self.config.mailbox, self.config.permissions().join(", ")));

        checks.begin("inbox");
        let newest = self.api.request(LIST, &["inbox"]).query(&[("$top", "1"), ("$select", "receivedDateTime")]);
        let newest = self.api.get(&newest, &receipts).await?;
        // A token with Mail.ReadBasic lists mail, and cannot read it.
        if let Some(id) = json::text(&newest, "/value/0/id") {
            if_found(self.api.mime(id, reading::HEADER_BYTES, &receipts).await)?;
        }
        checks.pass("its mail can be read");

        if self.config.has_job(Job::Archive) {
            checks.begin("archive");
            match self.archive(&receipts).await? {
                Some(_) => checks.pass("marketing mail goes to the Archive folder"),
                None => checks.warn("archiving is off, for want of a folder; archive one mail in Outlook to make it"),
            }
        }
        if self.config.has_job(Job::Meetings) {
            checks.begin("drafts");
            self.folder("drafts", &receipts).await?;
            checks.pass("replies are drafted in the Drafts folder");

            // Only a warning, since a [[calendar]] may stand in for it.
            checks.begin("calendar");
            let now = Utc::now();
            match self.events(Span { start: now, end: now + TimeDelta::days(1) }, &receipts).await {
                Ok(_) => checks.pass("the calendar can be read; an approved answer also sets the response in it"),
                Err(failure) => checks.warn(format!("invitations need the mailbox's calendar: {failure}")),
            }
        }
        Ok(())
    }
}
