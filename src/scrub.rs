//! The last guard for secrets: a server may quote a password back in its error text.

use std::borrow::Cow;
use std::sync::{PoisonError, RwLock};

/// A shorter secret would blank out ordinary words, and so give itself away.
const SHORTEST: usize = 4;

/// Process-wide, because the log writer and every `Failure` must see every secret.
static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Makes `scrub` hide `secret` from now on.
pub fn register(secret: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if secret.len() >= SHORTEST && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.to_owned());
        // Longest first, so that a secret inside another leaves no remainder.
        secrets.sort_by_key(|known| std::cmp::Reverse(known.len()));
    }
}

/// Every secret that this process has read.
pub fn secrets() -> Vec<String> {
    SECRETS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

pub fn scrub(text: &str) -> Cow<'_, str> {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().fold(Cow::Borrowed(text), |text, secret| {
        if text.contains(secret) { Cow::Owned(text.replace(secret, "[redacted]")) } else { text }
    })
}
