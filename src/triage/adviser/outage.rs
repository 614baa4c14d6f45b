//! Leaving a failing model alone, so that not every message waits for it. A restart forgets this and tries at once.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::domain::failure::{Failure, FailureKind};

const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
/// One unusable answer may be the message's doing. This many in a row are the model's.
const UNUSABLE_IN_A_ROW: u32 = 5;

#[derive(Debug, Default)]
pub struct Outage {
    pause: Option<(Instant, String)>,
    pauses: u32,
    unusable: u32,
    told: HashSet<String>,
}

impl Outage {
    /// Why the model is not to be asked now.
    pub fn reason(&self, now: Instant) -> Option<String> {
        self.pause.as_ref().filter(|(until, _)| now < *until).map(|(_, why)| format!("it is paused, since {why}"))
    }

    /// Notes how a question ended, and tells whether that begins a pause.
    pub fn note(&mut self, failure: Option<&Failure>, now: Instant) -> bool {
        let Some(failure) = failure else {
            if self.pause.take().is_some() {
                tracing::info!("the language model answers again");
            }
            (self.pauses, self.unusable) = (0, 0);
            return false;
        };
        if failure.kind == FailureKind::Permanent {
            self.unusable = self.unusable.saturating_add(1);
            if self.unusable < UNUSABLE_IN_A_ROW {
                return false;
            }
        }
        let wait = failure.retry_after.unwrap_or(FIRST_PAUSE * (1 << self.pauses.min(8))).min(LONGEST_PAUSE);
        self.pause = Some((now + wait, failure.text.clone()));
        self.pauses = self.pauses.saturating_add(1);
        true
    }

    pub fn has_told(&self, occasion: &str) -> bool {
        self.told.contains(occasion)
    }

    pub fn told(&mut self, occasion: String) {
        self.told.insert(occasion);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_grows_to_a_limit_and_an_answer_ends_it() {
        let (mut outage, now, down) = (Outage::default(), Instant::now(), Failure::transient("down"));
        let after = |seconds| now + Duration::from_secs(seconds);
        for seconds in [30, 60, 120, 240, 480, 900, 900] {
            assert!(outage.note(Some(&down), now));
            assert!(outage.reason(after(seconds - 1)).is_some() && outage.reason(after(seconds)).is_none());
        }
        assert!(!outage.note(None, now) && outage.reason(now).is_none());
        outage.note(Some(&down.retry_after(Some(Duration::from_secs(7)))), now);
        assert!(outage.reason(after(6)).is_some() && outage.reason(after(7)).is_none());
    }

    #[test]
    fn only_a_run_of_unusable_answers_is_an_outage() {
        let (mut outage, now, unusable) = (Outage::default(), Instant::now(), Failure::permanent("nonsense"));
        let ends = [[Some(&unusable); 4].as_slice(), &[None], &[Some(&unusable); 5]].concat();
        assert_eq!(ends.into_iter().position(|end| outage.note(end, now)), Some(9));
    }
}
