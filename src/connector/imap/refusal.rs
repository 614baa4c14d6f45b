//! The refusals that are about the whole mailbox, and not about one command.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::domain::failure::Failure;

const USUAL_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const NOT_CONNECTED: &str = "the server accepts the sign-in, but does not open the mailbox. Check that the sign-in was to \
    this account, that IMAP is on for it, and that `username` is its main address and no alias. Too many logins and \
    throttling have the same effect, and pass by themselves";

/// The pause that a server has asked for, which all of a mailbox's connections keep.
#[derive(Clone, Default)]
pub struct Throttle(Arc<Mutex<Option<Instant>>>);

impl Throttle {
    pub fn check(&self) -> Result<(), Failure> {
        let until = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        until.and_then(|until| until.checked_duration_since(Instant::now())).map_or(Ok(()), |left| Err(throttled(left)))
    }

    /// The failure that these words stand for, if they end the session. Both are Exchange's.
    pub fn hear(&self, said: &str) -> Option<Failure> {
        let said = said.to_lowercase();
        if said.contains("authenticated but not connected") {
            return Some(Failure::blocked(NOT_CONNECTED));
        }
        let (_, rest) = said.split_once("request is throttled")?;
        let millis = rest.split_whitespace().find_map(|word| word.parse().ok());
        let pause = millis.map_or(USUAL_PAUSE, Duration::from_millis).min(LONGEST_PAUSE);
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now() + pause);
        Some(throttled(pause))
    }
}

fn throttled(left: Duration) -> Failure {
    let seconds = left.as_secs() + 1;
    Failure::transient(format!("the server is throttling this mailbox, so Postroom sends it nothing for {seconds} s"))
        .retry_after(Some(left))
}
