//! Waiting for the queues to do what a request has stored.

use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use utoipa::IntoParams;

use crate::domain::action::ActionState;
use crate::domain::id::ActionId;
use crate::http::App;
use crate::http::extract::Count;
use crate::store::ActionView;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// With `false`, answer 202 as soon as the request is stored.
    #[param(default = true)]
    wait: Option<bool>,
    /// The most seconds to wait for the outcome.
    #[param(value_type = Option<u64>, minimum = 1, maximum = 60, default = 30)]
    timeout: Option<Count<60>>,
}

impl Wait {
    pub const BRIEFLY: Self = Self { wait: None, timeout: Some(Count(5)) };

    /// Looks after each commit. Gives 200 once `settled`, or else 202 with the last that was seen.
    pub async fn until<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        app: &App,
        look: impl Fn() -> F,
        settled: impl Fn(&T) -> bool,
    ) -> (StatusCode, Option<T>) {
        let deadline = Instant::now() + Duration::from_secs(self.timeout.map_or(30, |seconds| seconds.0));
        let mut commits = app.store.commits();
        loop {
            // The request is stored, so an error now would make its sender repeat it.
            let seen = look().await.inspect_err(|e| tracing::warn!("cannot read an outcome: {e:#}")).ok();
            if self.wait == Some(false) {
                return (StatusCode::ACCEPTED, seen);
            }
            if seen.as_ref().is_some_and(&settled) {
                return (StatusCode::OK, seen);
            }
            let commit = app.stopping.run_until_cancelled(timeout_at(deadline, commits.changed())).await;
            // On a busy daemon there is always another commit, and a timeout does not fire on what is ready.
            if !matches!(commit, Some(Ok(Ok(())))) || Instant::now() >= deadline {
                return (StatusCode::ACCEPTED, seen);
            }
        }
    }

    /// Waits until each of these actions has had an attempt.
    pub async fn for_attempts(&self, app: &App, ids: &[ActionId]) -> (StatusCode, Vec<ActionView>) {
        let (status, actions) = self.until(app, || app.store.actions(ids), |actions| attempted(actions)).await;
        (status, actions.unwrap_or_default())
    }
}

/// An action that stays ready has a note once an attempt has failed.
pub fn attempted(actions: &[ActionView]) -> bool {
    actions.iter().all(|action| action.state != ActionState::Ready || action.note.is_some())
}
