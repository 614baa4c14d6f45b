//! Keeping a source's text within its audience. Every intent passes through here on its way into the outbox.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::{json, params, quoted};
use super::{Store, Transaction};
use crate::domain::action::{Action, ActionKind, ActionState, Destination, Intent, Skip};
use crate::domain::id::{AccountId, MessageId};
use crate::domain::notification::NotificationKind;

impl Transaction<'_> {
    /// Drops each notification to a channel that may not hear of it. A complaint or a request for approval that would
    /// then reach nobody goes to the audience instead.
    pub(super) async fn confine(&mut self, intents: Vec<Intent>) -> Result<Vec<Intent>> {
        let audiences = self.audiences_of(&intents).await?;
        let (mut kept, mut strays, mut heard) = (Vec::new(), Vec::new(), HashSet::new());
        for (intent, audience) in intents.into_iter().zip(audiences) {
            match (&intent.destination, audience) {
                (Destination::Channel(name), Some(audience)) if !audience.contains(name) => {
                    strays.push((intent, audience))
                }
                _ => {
                    heard.extend(intent.action.notification().map(|notification| notification.id.clone()));
                    kept.push(intent);
                }
            }
        }
        for (intent, audience) in strays {
            let Some(notification) = intent.action.notification() else { continue };
            let waits = matches!(notification.kind, NotificationKind::Complaint | NotificationKind::Approval);
            if waits && heard.insert(notification.id.clone()) {
                kept.extend(readdress(&intent, audience));
            }
        }
        Ok(kept)
    }

    /// For each intent, the channels that may get it, or None if it quotes no account.
    async fn audiences_of(&mut self, intents: &[Intent]) -> Result<Vec<Option<Vec<String>>>> {
        fn messages(intent: &Intent) -> impl Iterator<Item = &MessageId> {
            intent.action.notification().into_iter().flat_map(|about| intent.message.iter().chain(&about.message))
        }
        let ids = intents.iter().flat_map(messages).collect::<HashSet<_>>().into_iter().map(|id| params![id]).collect();
        let rows = self.run_rows("SELECT id, account FROM messages WHERE id IN (VALUES {rows})", ids).await?;
        let accounts: HashMap<MessageId, AccountId> =
            rows.iter().map(|row| Ok((row.parse("id")?, row.parse("account")?))).collect::<Result<_>>()?;
        let quoted_by = |intent: &Intent| -> Vec<AccountId> {
            let named = intent.action.notification().into_iter().flat_map(|about| &about.quotes);
            messages(intent).filter_map(|id| accounts.get(id)).chain(named).cloned().collect()
        };
        let quotes: Vec<_> = intents.iter().map(quoted_by).collect();
        let audiences = self.audiences(quotes.iter().flatten()).await?;
        let common = |accounts: &Vec<AccountId>| {
            let each = accounts.iter().filter_map(|account| audiences.get(account)).cloned();
            each.reduce(|all, next| all.into_iter().filter(|channel| next.contains(channel)).collect())
        };
        Ok(quotes.iter().map(common).collect())
    }

    pub(super) async fn audiences(
        &mut self,
        accounts: impl Iterator<Item = &AccountId> + Send,
    ) -> Result<HashMap<AccountId, Vec<String>>> {
        let rows = accounts.collect::<HashSet<_>>().into_iter().map(|account| params![account]).collect();
        let sql = "SELECT c.account, u.channel FROM accounts c LEFT JOIN audiences u ON u.account = c.account
            WHERE c.account IN (VALUES {rows}) ORDER BY u.channel";
        let mut audiences = HashMap::<_, Vec<_>>::new();
        for row in self.run_rows(sql, rows).await? {
            audiences.entry(row.parse("account")?).or_default().extend(row.get::<Option<String>>("channel")?);
        }
        Ok(audiences)
    }

    /// Whether this notification has been planned for its channel before, for whatever cause.
    async fn is_known_there(&mut self, intent: &Intent) -> Result<bool> {
        let (which, key) = match &intent.message {
            Some(message) => ("message = $1", message.as_str()),
            None => ("message IS NULL AND thread = $1", intent.thread.as_str()),
        };
        let sql = format!("SELECT action FROM actions WHERE {which} AND destination = $2");
        let rows = self.run(&sql, params![key, json(&intent.destination)?]).await?;
        let id = |action: &Action| action.notification().map(|notification| notification.id.clone());
        Ok(rows
            .iter()
            .filter_map(|row| row.json::<Action>("action").ok())
            .any(|known| id(&known) == id(&intent.action)))
    }
}

/// The same notification for each of these channels or, with none, for the log.
fn readdress(intent: &Intent, channels: Vec<String>) -> Vec<Intent> {
    let Some(notification) = intent.action.notification() else { return Vec::new() };
    let to =
        |to| Intent::new(notification.id.as_str(), intent.message.as_ref(), to, &intent.thread, intent.action.clone());
    destinations(channels).into_iter().map(to).collect()
}

/// These channels or, with none, the log.
pub(super) fn destinations(channels: Vec<String>) -> Vec<Destination> {
    let log = channels.is_empty().then_some(Destination::Log);
    channels.into_iter().map(Destination::Channel).chain(log).collect()
}

impl Store {
    /// After a change to the configuration, hands to its source's audience each notification that waits for a channel
    /// which is gone, or may no longer hear of it. A health alert goes to the `team`.
    ///
    /// What is `failed` or `unknown` waits too, since a recovery or a `retry` would queue that again.
    pub async fn redirect_notifications(
        &self,
        channels: &[&str],
        team: &[Destination],
        now: DateTime<Utc>,
    ) -> Result<()> {
        let sql = format!(
            "SELECT id, message, destination, thread, action FROM actions
            WHERE seq IN (SELECT seq FROM actions WHERE state = 'ready'
                UNION ALL SELECT seq FROM actions WHERE state IN ('failed', 'unknown'))
            AND lease IS NULL AND kind IN ({}) ORDER BY seq",
            quoted([ActionKind::Escalate, ActionKind::Alert, ActionKind::Notify])
        );
        let mut tx = self.begin(now).await?;
        tx.reserve("actions", 0).await?;
        let read = |row: &super::sql::Row| -> Result<Intent> {
            let (id, message, destination) = (row.parse("id")?, row.maybe_parse("message")?, row.json("destination")?);
            Ok(Intent { id, message, destination, thread: row.get("thread")?, action: row.json("action")? })
        };
        // One that cannot be read is set aside when it is claimed.
        let waiting: Vec<_> = tx.lock(&sql, params![]).await?.iter().filter_map(|row| read(row).ok()).collect();
        for (intent, audience) in waiting.iter().zip(tx.audiences_of(&waiting).await?) {
            let Destination::Channel(name) = &intent.destination else { continue };
            let is_alert = intent.action.notification().is_some_and(|about| about.kind == NotificationKind::Alert);
            let instead = match audience {
                Some(audience) if !audience.contains(name) => audience,
                None if is_alert && !channels.contains(&name.as_str()) => super::owners::channel_names(team),
                _ => continue,
            };
            tx.skip(intent.id.clone(), intent.action.kind(), intent.message.clone(), Skip::Redirected).await?;
            if tx.is_overtaken(&intent.action, true).await? {
                continue;
            }
            for intent in readdress(intent, instead) {
                if !tx.is_known_there(&intent).await? {
                    tx.plan(vec![intent], ActionState::Ready).await?;
                }
            }
        }
        tx.commit().await
    }
}
