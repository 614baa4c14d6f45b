//! Turning the timers and the process deadlines that have come due into messages.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;

use crate::installation::Postroom;

/// How soon a timer is noticed, whichever process added it.
const TICK: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Works up to one moment, so that it ends however fast the timers repeat.
pub async fn fire_due(postroom: &Postroom) -> Result<()> {
    let (store, now) = (&postroom.store, Utc::now());
    while !postroom.stop.is_cancelled() && store.fire_timers(now).await? + store.time_out_processes(now).await? > 0 {}
    Ok(())
}

pub async fn for_ever(postroom: Arc<Postroom>) -> Result<()> {
    while !postroom.stop.is_cancelled() {
        let fired = fire_due(&postroom).await.inspect_err(|error| tracing::error!("timers cannot fire: {error:#}"));
        let pause = if fired.is_ok() { TICK } else { PAUSE_AFTER_FAILURE };
        postroom.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
    Ok(())
}
