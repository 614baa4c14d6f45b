//! The access tokens that this process is using. Every connector with the same sign-in shares one, also across a
//! reload, so that a rotating grant is refreshed once and not by each.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use chrono::{DateTime, Utc};
use secrecy::SecretString;

use crate::config::oauth::Login;

/// The access token last used, and when to renew it. Whoever holds the lock is renewing it.
pub type Slot = Arc<tokio::sync::Mutex<Option<(SecretString, DateTime<Utc>)>>>;

pub fn slot(login: &Login) -> Slot {
    static SLOTS: LazyLock<Mutex<HashMap<String, Slot>>> = LazyLock::new(Mutex::default);
    let Login { data_dir, endpoints, client, username, scopes, .. } = login;
    let key =
        format!("{:?}", (data_dir, endpoints.token.as_str(), &client.client_id, client.application, username, scopes));
    SLOTS.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone()
}
