//! The last guard for secrets: a server may quote a password back in its error text.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

/// A shorter secret would blank out ordinary words, and so give itself away.
const SHORTEST: usize = 4;

/// Process-wide, because the log writer and every `Failure` must see every secret.
static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Makes `scrub` hide `secret` from now on.
pub fn register(secret: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if secret.len() >= SHORTEST && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.to_owned());
    }
}

/// For a token that is replaced every hour or so. Old ones are forgotten, so that the list does not grow for ever.
pub fn register_passing(token: &str) {
    const ALWAYS_KEPT: usize = 256;
    /// However many mailboxes there are, a token that is still in use has been registered within this time.
    const KEPT_FOR: Duration = Duration::from_secs(26 * 60 * 60);
    static PASSING: Mutex<VecDeque<(String, Instant)>> = Mutex::new(VecDeque::new());
    let mut passing = PASSING.lock().unwrap_or_else(PoisonError::into_inner);
    passing.retain(|(known, _)| known != token);
    passing.push_back((token.to_owned(), Instant::now()));
    if passing.len() > ALWAYS_KEPT
        && let Some((oldest, _)) = passing.pop_front_if(|(_, at)| at.elapsed() > KEPT_FOR)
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
    // All are found before any is replaced, so that secrets which overlap leave no remainder.
    let mut found = Vec::new();
    for secret in secrets.iter() {
        let mut from = 0;
        while let Some(at) = text.get(from..).and_then(|rest| rest.find(secret)) {
            found.push((from + at, from + at + secret.len()));
            from = text.ceil_char_boundary(from + at + 1);
        }
    }
    if found.is_empty() {
        return Cow::Borrowed(text);
    }
    found.sort_unstable();
    let (mut scrubbed, mut hidden_to) = (String::new(), 0);
    for (start, end) in found {
        if let Some(between) = text.get(hidden_to..start) {
            scrubbed.extend([between, "[redacted]"]);
        }
        hidden_to = hidden_to.max(end);
    }
    Cow::Owned(scrubbed + text.get(hidden_to..).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tokens_of_many_mailboxes_are_all_hidden() {
        let token = |mailbox: usize| format!("passing-token-{mailbox}-of-many");
        (0..300).for_each(|mailbox| register_passing(&token(mailbox)));
        assert_eq!(scrub(&token(0)), "[redacted]");
    }
}
