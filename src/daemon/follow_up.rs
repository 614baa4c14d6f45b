//! Following up what waits for a person: deadlines, and cases that nobody has taken.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;

use crate::domain::action::{Destination, Mode};
use crate::domain::case::{ladder, patience};
use crate::domain::policy::SourcePolicy;
use crate::installation::Postroom;
use crate::store::Raise;

const TICK: Duration = Duration::from_millis(500);

pub async fn periodically(postroom: Arc<Postroom>) -> Result<()> {
    while postroom.stop.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
        if let Err(error) = what_is_due(&postroom).await {
            tracing::error!("cannot follow up cases and approvals: {error:#}");
        }
    }
    Ok(())
}

pub async fn what_is_due(postroom: &Postroom) -> Result<()> {
    let Postroom { config, store, .. } = postroom;
    let now = Utc::now();
    while store.expire_approvals(now).await? > 0 {}
    while store.wake_cases(now).await? > 0 {}
    super::pulls::remind(postroom, now).await?;

    if !config.everybody().any(|person| person.is_at_work(now)) {
        return Ok(());
    }
    for account in store.accounts_with_due_cases(now).await? {
        let SourcePolicy { person, audience, mode, .. } = postroom.policy_for(account.as_ref()).await?;
        let next = |own: &[Destination], raised| Raise {
            channels: ladder(own, &audience, raised),
            next: person.after_working(now, patience(config.raise_after, audience.len(), raised)),
        };
        if mode == Mode::Act && person.is_at_work(now) {
            while store.raise_cases(account.as_ref(), next, now).await? > 0 {}
        }
    }
    Ok(())
}
