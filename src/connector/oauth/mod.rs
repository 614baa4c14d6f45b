//! OAuth for Google and Microsoft: signing in, and keeping an access token fresh.

pub mod browser;
mod cache;
pub mod device;
mod endpoint;
mod vault;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chrono::{DateTime, TimeDelta, Utc};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use self::endpoint::Refusal;
use self::vault::Vault;
use crate::config::oauth::{Issuer, Login};
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::receipt::Receipts;

const SERVICE: &str = "oauth";
/// A dead grant is offered again this rarely, in case an administrator has lifted a block.
const ASK_AGAIN_AFTER: TimeDelta = TimeDelta::minutes(15);
/// How soon a daemon notices a new sign-in. Looking costs only a read of the store.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(30);
/// What a refresh's lease allows beyond the call itself.
const LEASE_MARGIN: Duration = Duration::from_secs(60);

/// What a sign-in yields.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    access_token: String,
    renew_at: DateTime<Utc>,
    refresh_token: String,
    /// The scopes that the provider says it has granted.
    #[serde(default)]
    scopes: Vec<String>,
    /// When the provider last answered `invalid_grant`, and its reason.
    refused: Option<(DateTime<Utc>, String)>,
}

impl Grant {
    pub fn access_token(&self) -> SecretString {
        self.access_token.as_str().into()
    }

    /// Replaces whatever grant the login had.
    pub async fn save(&self, login: &Login) -> anyhow::Result<()> {
        let vault = Vault::open(login).await?;
        let saved = vault.store.replace_grant(&vault.id, vault.seal(self)?, Utc::now()).await;
        vault.store.close().await;
        saved
    }
}

/// The command that mends a login.
pub fn fix(login: &Login) -> String {
    let quote = if login.source.contains(' ') { "'" } else { "" };
    format!("`postroom login {quote}{}{quote}`", login.source)
}

/// Runs `attempt` with an access token and, if that is refused, once more with a new one.
pub async fn with_token<T, F: Future<Output = Result<T, Failure>>>(
    login: &Arc<Login>,
    receipts: &Receipts,
    attempt: impl Fn(SecretString) -> F,
) -> Result<T, Failure> {
    let token = access_token(login, None, receipts).await?;
    match attempt(token.clone()).await {
        Err(failure) if failure.kind == FailureKind::Blocked => {
            attempt(access_token(login, Some(token), receipts).await?).await
        }
        result => result,
    }
}

/// Fails only when the grant is dead. A connection that is already open would never tell.
pub async fn check_alive(login: &Arc<Login>, receipts: &Receipts) -> Result<(), Failure> {
    match access_token(login, None, receipts).await {
        Err(failure) if failure.kind == FailureKind::Blocked => Err(failure),
        _ => Ok(()),
    }
}

/// Whether there is a grant that its provider has not ended.
pub async fn is_signed_in(login: &Login) -> Result<bool, Failure> {
    Ok(stored(login).await?.is_some_and(|grant| grant.refused.is_none()))
}

/// The scopes of a person's sign-in, or the roles of an application. It is empty where the provider does not tell.
pub async fn granted(login: &Arc<Login>, receipts: &Receipts) -> Result<Vec<String>, Failure> {
    if !login.client.application {
        return Ok(stored(login).await?.map(|grant| grant.scopes).unwrap_or_default());
    }
    // Only the token names them. Microsoft's is a JWT today, but promises no form.
    let token = access_token(login, None, receipts).await?;
    let claims = token.expose_secret().split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    let claims = claims.and_then(|claims| serde_json::from_slice::<serde_json::Value>(&claims).ok());
    Ok(claims.and_then(|claims| Vec::deserialize(claims.get("roles")?).ok()).unwrap_or_default())
}

async fn stored(login: &Login) -> Result<Option<Grant>, Failure> {
    let Some(vault) = Vault::open_existing(login).await.map_err(store_failure)? else { return Ok(None) };
    let sealed = vault.store.grant(&vault.id).await;
    vault.store.close().await;
    Ok(sealed.map_err(store_failure)?.and_then(|sealed| vault.unseal(&sealed)))
}

async fn access_token(
    login: &Arc<Login>,
    rejected: Option<SecretString>,
    receipts: &Receipts,
) -> Result<SecretString, Failure> {
    let (login, receipts) = (login.clone(), receipts.clone());
    let obtain = move || async move {
        let usable = |token: &str, renew_at| {
            Utc::now() < renew_at && rejected.as_ref().is_none_or(|rejected| rejected.expose_secret() != token)
        };
        let slot = cache::slot(&login);
        let mut access = slot.lock().await;
        if let Some((token, _)) = access.as_ref().filter(|(token, renew_at)| usable(token.expose_secret(), *renew_at)) {
            return Ok(token.clone());
        }
        *access = None;
        if login.client.application {
            let own = endpoint::as_application(&login, &receipts).await.map_err(|refusal| refusal.failure(&login))?;
            return Ok(access.insert(own).0.clone());
        }
        let vault = Vault::open_existing(&login).await.map_err(store_failure)?;
        let vault = vault.ok_or_else(|| not_signed_in(&login, &receipts))?;
        let grant = current(&login, &vault, usable, &receipts).await;
        vault.store.close().await;
        let grant = grant?;
        *access = Some((grant.access_token(), grant.renew_at));
        Ok::<_, Failure>(grant.access_token())
    };
    // On a thread of its own, since a caller that gave up between the answer and the commit would lose the new grant.
    let runtime = tokio::runtime::Handle::current();
    let task = tokio::task::spawn_blocking(move || runtime.block_on(obtain()));
    task.await.unwrap_or_else(|_| Err(Failure::transient("the OAuth refresh was cut short")))
}

/// The stored grant, refreshed by this process or another if its access token is not `usable`.
async fn current(
    login: &Login,
    vault: &Vault,
    usable: impl Fn(&str, DateTime<Utc>) -> bool,
    receipts: &Receipts,
) -> Result<Grant, Failure> {
    let lease_time = endpoint::http(login).timeout + LEASE_MARGIN;
    let deadline = Utc::now() + lease_time + Duration::from_secs(1);
    while Utc::now() < deadline {
        let sealed = vault.store.grant(&vault.id).await.map_err(store_failure)?;
        let opened = sealed.and_then(|sealed| Some((vault.unseal(&sealed)?, sealed)));
        let (grant, sealed) = opened.ok_or_else(|| not_signed_in(login, receipts))?;
        match &grant.refused {
            Some((at, reason)) if Utc::now() < *at + ASK_AGAIN_AFTER => {
                receipts.begin(SERVICE, "read credential").answered(false);
                return Err(dead(login, reason));
            }
            None if usable(&grant.access_token, grant.renew_at) => return Ok(grant),
            _ => {}
        }
        let claim = vault.store.claim_grant(&vault.id, sealed, Utc::now() + lease_time, Utc::now()).await;
        let Some(lease) = claim.map_err(store_failure)? else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (kept, result) = match endpoint::refresh(login, &grant.refresh_token, receipts).await {
            Ok(new) => (new.clone(), Ok(new)),
            Err(Refusal::Said { code, reason }) if is_dead(&code) => {
                let failure = dead(login, &reason);
                (Grant { refused: Some((Utc::now(), reason)), ..grant }, Err(failure))
            }
            Err(refusal) => (grant, Err(refusal.failure(login))),
        };
        let sealed = vault.seal(&kept).map_err(store_failure)?;
        vault.store.finish_grant(lease, sealed, Utc::now()).await.map_err(store_failure)?;
        return result;
    }
    Err(Failure::transient("another process is still refreshing the OAuth grant"))
}

/// The last two are Microsoft's, for a new policy such as a second factor.
fn is_dead(code: &str) -> bool {
    matches!(code, "invalid_grant" | "interaction_required" | "consent_required")
}

fn dead(login: &Login, reason: &str) -> Failure {
    let provider = login.client.provider;
    let testing = match provider {
        Issuer::Google => {
            ". While the OAuth app is in Testing, Google ends each grant after seven days: publish the app"
        }
        Issuer::Microsoft => "",
    };
    Failure::blocked(format!("{provider} has ended the sign-in ({reason}); run {}{testing}", fix(login)))
        .retry_after(Some(LOOK_AGAIN_AFTER))
}

fn not_signed_in(login: &Login, receipts: &Receipts) -> Failure {
    receipts.begin(SERVICE, "read credential").answered(false);
    Failure::blocked(format!("{} is not signed in; run {}", login.signs_in, fix(login)))
        .retry_after(Some(LOOK_AGAIN_AFTER))
}

fn store_failure(error: anyhow::Error) -> Failure {
    error.downcast().unwrap_or_else(|other| Failure::transient(format!("cannot get at the OAuth grant: {other:#}")))
}
