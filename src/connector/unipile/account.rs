//! Which of a tenant's accounts is meant, and whether it is connected.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::api::{Api, Route};
use super::json::Lenient;
use super::refusal::{USE_V2, is_unknown_account, lacks};
use crate::config::unipile::Version;
use crate::connector::net::refusal::Refusal;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::text::one_line;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

/// Every batch of every source asks which account this is, so the question may not take long, nor fail slowly twice.
const QUICK_DEADLINE: Duration = Duration::from_secs(5);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);
const MAX_CHOICE_CHARS: usize = 140;
const V2_ACCOUNTS: Route<'static> = Route("GET /accounts/", &[]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Provider {
    Gmail,
    Outlook,
    #[strum(to_string = "IMAP")]
    Imap,
}

impl Provider {
    fn of(account: &Value) -> Option<Self> {
        match account.text("provider").or(account.text("type"))? {
            "google" | "GOOGLE_OAUTH" | "GOOGLE" => Some(Self::Gmail),
            "outlook" | "OUTLOOK" => Some(Self::Outlook),
            "imap" | "MAIL" | "ICLOUD" | "EXCHANGE" => Some(Self::Imap),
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
    /// The id that a migrated account had in API v1.
    former_id: Option<String>,
}

impl Profile {
    fn read(account: &Value) -> Option<Self> {
        let paths = ["/connection_params/mail/username", "/connection_params/mail/imap_user", "/user_id", "/name"];
        let mut names = paths.into_iter().filter_map(|path| account.pointer(path)?.as_str());
        let address = names.find(|name| is_address(name)).map(str::to_owned);
        let former_id = account.get("metadata").and_then(|it| it.text("v1_account_id")).map(str::to_owned);
        Some(Self { id: account.text("id")?.into(), provider: Provider::of(account), address, former_id })
    }

    fn choice(&self) -> String {
        let address = self.address.as_deref().unwrap_or("no address");
        let formerly = self.former_id.as_ref().map(|id| format!(", which was {id} in API v1")).unwrap_or_default();
        one_line(&format!("{} ({address}{formerly})", self.id), MAX_CHOICE_CHARS)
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
        let found = async { with_primary_address(found?, api, receipts).await }.await;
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
    let route = if api.version == Version::V1 { Route("GET /accounts", &[]) } else { V2_ACCOUNTS };
    let accounts = match api.client(None, receipts).first(usize::MAX, route, &[]).await {
        Ok(accounts) => accounts,
        Err(refusal) => return Err(explain(api, refusal, receipts).await),
    };
    let mailboxes = accounts.iter().filter(|account| Provider::of(account).is_some());
    mailboxes.map(|account| Profile::read(account).ok_or_else(|| lacks(route, "id").failure)).collect()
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
    match api.client(None, receipts).get(route, &[]).await {
        Ok(account) => Ok((Profile::read(&account).ok_or_else(|| lacks(route, "id"))?, account)),
        Err(refusal) if is_unknown_account(&refusal) => {
            Err(choose("Unipile does not know this account", &mail_accounts(api, receipts).await?))
        }
        Err(refusal) => Err(explain(api, refusal, receipts).await),
    }
}

/// API v1 refuses a v2 key just as it does a wrong token, so only API v2 can tell them apart.
async fn explain(api: &Api, refusal: Refusal, receipts: &Receipts) -> Failure {
    if !matches!(refusal.code, Some("missing_credentials" | "invalid_credentials")) {
        return refusal.failure;
    }
    let Some(v2) = api.as_v2(receipts).await else { return refusal.failure };
    match v2.client(None, receipts).get(V2_ACCOUNTS, &[("limit", "1")]).await {
        Ok(page) if page.get("data").is_some() => {
            Failure::blocked(format!("the token is a key for Unipile's API v2, which has no DSN; {USE_V2}"))
        }
        Err(Refusal { code: Some("api/missing_authorization" | "api/invalid_auth_format"), .. }) => Failure::blocked(
            "Unipile refused the access token, in both versions of its API; copy the token and the DSN again",
        ),
        _ => refusal.failure,
    }
}

/// In API v2 an account's name is whatever its owner likes, and Gmail and Outlook tell the address elsewhere.
async fn with_primary_address(profile: Profile, api: &Api, receipts: &Receipts) -> Result<Profile, Failure> {
    if api.version == Version::V1 || !matches!(profile.provider, Some(Provider::Gmail | Provider::Outlook)) {
        return Ok(profile);
    }
    let senders = match api.client(Some(&profile.id), receipts).get(Route("GET /email-senders", &[]), &[]).await {
        Ok(senders) => senders,
        // A profile is kept, so one without an address must not come of a passing failure.
        Err(refusal)
            if profile.address.is_none()
                && refusal.status != Some(404)
                && (refusal.is_outage() || refusal.failure.kind == FailureKind::Transient) =>
        {
            return Err(refusal.failure);
        }
        Err(_) => return Ok(profile),
    };
    let primary = senders.list("data").iter().find(|sender| sender.flag("is_primary") == Some(true));
    let primary = primary.or(senders.list("data").first().filter(|_| profile.address.is_none()));
    let primary = primary.and_then(|sender| sender.text("email")).filter(|address| is_address(address));
    Ok(Profile { address: primary.map(str::to_owned).or(profile.address), ..profile })
}

fn is_address(text: &str) -> bool {
    text.parse::<lettre::Address>().is_ok()
}

/// Returns the account. While it is not connected, reads can succeed with stale data, so an empty answer proves nothing.
pub async fn check_connected(api: &Api, id: &str, receipts: &Receipts) -> Result<Value, Failure> {
    let (_, account) = read(api, id, receipts).await?;
    if account.flag("is_locked") == Some(true) {
        return Err(Failure::blocked("Unipile has locked the account; see its dashboard").retry_after(Some(api.poll)));
    }
    let trouble = if api.version == Version::V1 { v1_trouble(&account) } else { v2_trouble(&account) };
    match trouble {
        None => Ok(account),
        Some("CONNECTING") => Err(Failure::transient("Unipile is still connecting to the mailbox")),
        Some("errored") => Err(Failure::transient("Unipile reports an outage of the mailbox's provider")),
        Some(status) => Err(api.disconnected(&format!("the account's status is {}", one_line(status, 20)))),
    }
}

fn v1_trouble(account: &Value) -> Option<&str> {
    let sources = account.list("sources");
    let is_mail = |source: &Value| source.text("id").is_some_and(|id| id.ends_with("_MAILS"));
    let telling = sources.iter().filter(|source| is_mail(source) || !sources.iter().any(is_mail));
    telling.filter_map(|source| source.text("status")).find(|&status| status != "OK")
}

/// `degraded` and `partial` say that one product fails, which may be the calendar. The products' names are not
/// documented, and API v2 asks the provider for each read, so in doubt the reads themselves will tell.
fn v2_trouble(account: &Value) -> Option<&str> {
    let products = account.pointer("/metadata/products_connection_status").and_then(Value::as_object);
    let mail = products.into_iter().flatten().filter(|(product, _)| product.to_lowercase().contains("mail"));
    let mut statuses = account.text("status").into_iter().chain(mail.filter_map(|(_, status)| status.as_str()));
    statuses.find(|status| matches!(*status, "errored" | "disconnected"))
}
