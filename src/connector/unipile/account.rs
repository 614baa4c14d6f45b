//! Which of a tenant's accounts is meant, and whether it is connected.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::api::{Api, Route, unreadable};
use super::json::Lenient;
use crate::domain::failure::Failure;
use crate::domain::text::one_line;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

/// Every batch of every source asks which account this is, so the question may not take long, nor fail slowly twice.
const QUICK_DEADLINE: Duration = Duration::from_secs(5);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);
const MAX_CHOICE_CHARS: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Provider {
    Gmail,
    Outlook,
    #[strum(to_string = "IMAP")]
    Imap,
}

impl Provider {
    fn of(account: &Value) -> Option<Self> {
        match account.text("type")? {
            "GOOGLE_OAUTH" | "GOOGLE" => Some(Self::Gmail),
            "OUTLOOK" => Some(Self::Outlook),
            "MAIL" | "ICLOUD" | "EXCHANGE" => Some(Self::Imap),
            _ => None,
        }
    }
}

/// What does not change about an account.
#[derive(Debug)]
pub struct Profile {
    pub id: String,
    /// `None` for an account that has no mail, such as a bare calendar.
    pub provider: Option<Provider>,
    pub address: Option<String>,
}

impl Profile {
    fn read(account: &Value) -> Option<Self> {
        let paths = ["/connection_params/mail/username", "/connection_params/mail/imap_user", "/name"];
        let mut names = paths.into_iter().filter_map(|path| account.pointer(path)?.as_str());
        let address = names.find(|name| name.parse::<lettre::Address>().is_ok()).map(str::to_owned);
        Some(Self { id: account.text("id")?.into(), provider: Provider::of(account), address })
    }

    fn choice(&self) -> String {
        one_line(&format!("{} ({})", self.id, self.address.as_deref().unwrap_or("no address")), MAX_CHOICE_CHARS)
    }
}

pub struct Accounts {
    pub keys: Arc<Keys>,
    configured: Option<String>,
    profile: OnceLock<Profile>,
    failed: Mutex<Option<(Instant, Failure)>>,
}

impl Accounts {
    pub fn new(configured: Option<&str>, keys: &Arc<Keys>) -> Self {
        Self {
            keys: keys.clone(),
            configured: configured.map(str::to_owned),
            profile: OnceLock::new(),
            failed: Mutex::new(None),
        }
    }

    /// Unipile's id for the account, if it is known without a call.
    pub fn known_id(&self) -> Option<&str> {
        self.configured.as_deref().or(self.profile.get().map(|profile| profile.id.as_str()))
    }

    pub fn account(&self, id: &str) -> Account {
        Account::new(&self.keys, &format!("unipile {id}"))
    }

    pub async fn profile(&self, api: &Api, receipts: &Receipts) -> Result<&Profile, Failure> {
        if let Some(profile) = self.profile.get() {
            return Ok(profile);
        }
        let found = match &self.configured {
            Some(id) => read(api, id, receipts).await.map(|(profile, _)| profile),
            None => infer(api, receipts).await,
        };
        found.map(|profile| self.profile.get_or_init(|| profile)).map_err(|failure| self.remember(failure))
    }

    /// As `profile`, for callers that other sources wait behind.
    pub async fn profile_quickly(&self, api: &Api, receipts: &Receipts) -> Result<&Profile, Failure> {
        let failed = self.failed.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match failed {
            Some((at, failure)) if self.profile.get().is_none() && at.elapsed() < REST_AFTER_FAILURE => Err(failure),
            _ => tokio::time::timeout(QUICK_DEADLINE, self.profile(api, receipts))
                .await
                .unwrap_or_else(|_| Err(self.remember(Failure::transient("Unipile is slow to list its accounts")))),
        }
    }

    fn remember(&self, failure: Failure) -> Failure {
        *self.failed.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), failure.clone()));
        failure
    }
}

async fn mail_accounts(api: &Api, receipts: &Receipts) -> Result<Vec<Profile>, Failure> {
    let mut profiles = Vec::new();
    let take = |account| profiles.extend(Profile::read(&account).filter(|profile| profile.provider.is_some()));
    api.each(Route("GET /accounts", &[]), &[], receipts, take).await?;
    Ok(profiles)
}

async fn infer(api: &Api, receipts: &Receipts) -> Result<Profile, Failure> {
    match <[Profile; 1]>::try_from(mail_accounts(api, receipts).await?) {
        Ok([only]) => Ok(only),
        Err(several) => Err(choose("Unipile does not have exactly one mailbox", &several)),
    }
}

fn choose(problem: &str, profiles: &[Profile]) -> Failure {
    if profiles.is_empty() {
        return Failure::blocked("Unipile has no mailbox; connect a Gmail, Outlook or IMAP account in its dashboard");
    }
    let choices: Vec<_> = profiles.iter().map(Profile::choice).collect();
    Failure::blocked(format!("{problem}; set `account_id` or UNIPILE_ACCOUNT_ID to one of: {}", choices.join(", ")))
}

async fn read(api: &Api, id: &str, receipts: &Receipts) -> Result<(Profile, Value), Failure> {
    let route = Route("GET /accounts/{id}", &[id]);
    match api.get(route, &[], receipts).await {
        Ok(account) => Ok((Profile::read(&account).ok_or_else(|| unreadable(route))?, account)),
        Err(refusal) if refusal.is_not_found() => {
            Err(choose("Unipile does not know this account", &mail_accounts(api, receipts).await?))
        }
        Err(refusal) => Err(refusal.into()),
    }
}

/// While an account is not `OK`, reads can succeed with stale data, so an empty answer proves nothing.
pub async fn check_connected(api: &Api, id: &str, receipts: &Receipts) -> Result<(), Failure> {
    let (_, account) = read(api, id, receipts).await?;
    let sources = account.list("sources");
    let is_mail = |source: &Value| source.text("id").is_some_and(|id| id.ends_with("_MAILS"));
    let telling = sources.iter().filter(|source| is_mail(source) || !sources.iter().any(is_mail));
    match telling.filter_map(|source| source.text("status")).find(|&status| status != "OK") {
        None => Ok(()),
        Some("CONNECTING") => Err(Failure::transient("Unipile is still connecting to the mailbox")),
        Some(status) => Err(api.disconnected(&format!("the account's status is {}", one_line(status, 20)))),
    }
}
