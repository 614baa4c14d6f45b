//! After a calendar has been silent for its whole deadline, the requests behind it do not each wait again.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::domain::failure::Failure;

const REMEMBERED_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Silence(Mutex<Option<(Instant, Failure)>>);

impl Silence {
    /// Runs `read`, unless one has just failed after waiting for `timeout`. Then it repeats that failure.
    pub async fn unless_silent<T>(
        &self,
        timeout: Duration,
        read: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut silent = self.0.lock().await;
        if let Some((_, failure)) = silent.as_ref().filter(|(since, _)| since.elapsed() < REMEMBERED_FOR) {
            return Err(failure.clone());
        }
        let started = Instant::now();
        let result = read.await;
        let failure = result.as_ref().err().filter(|_| started.elapsed() >= timeout);
        *silent = failure.map(|failure| (Instant::now(), failure.clone()));
        result
    }
}
