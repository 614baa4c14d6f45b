//! The last guard for secrets: a server may quote a password back in its error text.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError, RwLock};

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

/// For a token that is replaced every hour or so. Only the latest are kept, so that the list does not grow for ever.
pub fn register_passing(token: &str) {
    const KEPT: usize = 256;
    static PASSING: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
    let mut passing = PASSING.lock().unwrap_or_else(PoisonError::into_inner);
    passing.retain(|known| known != token);
    passing.push_back(token.to_owned());
    if passing.len() > KEPT
        && let Some(oldest) = passing.pop_front()
    {
        SECRETS.write().unwrap_or_else(PoisonError::into_inner).retain(|known| *known != oldest);
    }
    register(token);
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
