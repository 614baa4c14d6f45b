//! `getUpdates`. A call destroys every update below its offset, so an offset is sent only once it is committed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use teloxide::payloads::GetUpdatesSetters;
use teloxide::prelude::Requester;
use teloxide::types::{AllowedUpdate, UserId};
use tokio::time::Instant;

use super::Telegram;
use super::api::{Refusal, Session};
use crate::config::value::Period;
use crate::connector::{Intake, Poller};
use crate::domain::failure::Failure;

/// Telegram holds a call for no longer.
const LONGEST_POLL_SECONDS: u64 = 50;
/// The least time between two polls that find nothing, for a server that does not hold them.
const PACE: Duration = Duration::from_secs(1);
/// Of two pollers the older call fails, so after a conflict only a call that lasts shows that the other has gone.
const PROBE: Duration = Duration::from_secs(3);
/// A program that is being replaced lets go soon, and a press waits only 150 s, so this many conflicts are retried apace.
const BRIEF_CONFLICTS: u32 = 20;
/// By now all that an offset could confirm has expired. Later on ids restart at random, maybe just below it.
const OFFSET_LIFE: TimeDelta = TimeDelta::days(2);

type Batch = Vec<Box<RawValue>>;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cursor {
    offset: Option<i32>,
    moved_at: DateTime<Utc>,
    /// From `start`: older messages are passed over.
    since: Option<DateTime<Utc>>,
}

impl Cursor {
    fn offset(&self, now: DateTime<Utc>) -> Option<i32> {
        self.offset.filter(|_| now - self.moved_at < OFFSET_LIFE)
    }
}

pub struct TelegramPoller {
    source: Arc<Telegram>,
    /// Where the last sync ended.
    rest: Option<(Session, Cursor)>,
    /// What the long poll brought, and for which bot.
    fetched: Option<(UserId, Result<Batch, Refusal>)>,
    conflicts: u32,
}

impl TelegramPoller {
    pub fn new(source: Arc<Telegram>) -> Self {
        Self { source, rest: None, fetched: None, conflicts: 0 }
    }

    fn failure(&mut self, refusal: Refusal) -> Failure {
        let Refusal::Conflict(failure) = refusal else { return refusal.into() };
        self.conflicts = self.conflicts.saturating_add(1);
        failure.retry_after((self.conflicts <= BRIEF_CONFLICTS).then(|| self.interval().min(PACE)))
    }
}

#[async_trait]
impl Poller for TelegramPoller {
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        let fetched = self.fetched.take();
        let session = self.source.api.session(&intake.receipts).await?;
        let account = self.source.account_of(session.id);
        let mut cursor = match intake.cursor(&account.id).await? {
            Some(cursor) => cursor,
            None => {
                let since = self.source.config.start.and_then(|start| intake.since(start));
                let cursor = Cursor { offset: None, moved_at: Utc::now(), since: since.map(|at| at.trunc_subsecs(0)) };
                intake.commit(&account.id, Vec::new(), &cursor, Vec::new()).await?;
                cursor
            }
        };
        let mut answer = match fetched {
            Some((bot, answer)) if bot == session.id => answer,
            _ if self.conflicts > 0 => fetch(&session, &cursor, self.interval().min(PROBE)).await,
            _ => fetch(&session, &cursor, Duration::ZERO).await,
        };
        loop {
            let batch = answer.map_err(|refusal| self.failure(refusal))?;
            if batch.is_empty() {
                break;
            }
            let updates = batch.iter().map(|update| update.get().as_bytes()).collect();
            let sorted = self.source.sort(session.id, updates, cursor.since, intake).await?;
            // Always from the latest batch, since ids can jump down.
            let offset = batch.iter().rev().find_map(|update| offset_after(update));
            let stuck = offset.is_none() || offset == cursor.offset(Utc::now());
            cursor = Cursor { offset, moved_at: Utc::now(), ..cursor };
            intake.commit(&account.id, sorted.arrivals, &cursor, sorted.item_states).await?;
            for _ in 0..sorted.ignored {
                intake.ignore().await?;
            }
            if stuck {
                return Err(Failure::transient("the server sends updates that cannot be confirmed; check `api_url`"));
            }
            answer = fetch(&session, &cursor, Duration::ZERO).await;
        }
        (self.rest, self.conflicts) = (Some((session, cursor)), 0);
        Ok(())
    }

    fn interval(&self) -> Duration {
        Period::or_seconds(self.source.config.poll, 30).min(Duration::from_secs(LONGEST_POLL_SECONDS))
    }

    /// The long poll. Dropping it loses nothing, since what it brings is not yet confirmed.
    async fn wait(&mut self) {
        let earliest = Instant::now() + self.interval().min(PACE);
        let Some((session, cursor)) = self.rest.take() else { return tokio::time::sleep_until(earliest).await };
        let answer = fetch(&session, &cursor, self.interval()).await;
        if answer.as_ref().is_ok_and(Vec::is_empty) {
            tokio::time::sleep_until(earliest).await;
        }
        self.fetched = Some((session.id, answer));
    }
}

async fn fetch(session: &Session, cursor: &Cursor, hold: Duration) -> Result<Batch, Refusal> {
    // Left out, the kinds would be those that some earlier program asked for.
    let kinds = [AllowedUpdate::Message, AllowedUpdate::ChannelPost, AllowedUpdate::CallbackQuery];
    let mut request = session.bot.get_updates().timeout(hold.as_secs_f64().ceil() as u32).allowed_updates(kinds);
    request.offset = cursor.offset(Utc::now());
    session.call(request).await
}

/// Never negative, which would discard all but the newest updates.
fn offset_after(update: &RawValue) -> Option<i32> {
    #[derive(Deserialize)]
    struct Numbered {
        update_id: u32,
    }
    i32::try_from(serde_json::from_str::<Numbered>(update.get()).ok()?.update_id).ok()?.checked_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_dropped_before_ids_can_restart_below_it() {
        let cursor = Cursor { offset: Some(500), moved_at: DateTime::UNIX_EPOCH, since: None };
        assert_eq!(cursor.offset(cursor.moved_at + TimeDelta::hours(24)), Some(500));
        assert_eq!(cursor.offset(cursor.moved_at + TimeDelta::days(6)), None);
    }

    #[test]
    fn no_id_makes_a_negative_offset() {
        let after = |id: i64| offset_after(&RawValue::from_string(format!(r#"{{"update_id":{id}}}"#)).unwrap());
        assert_eq!([after(7), after(-5), after(i32::MAX.into())], [Some(8), None, None]);
    }
}
