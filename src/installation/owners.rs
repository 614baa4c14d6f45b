//! Telling the store whose each account is, as the configuration has it.

use std::collections::HashMap;

use anyhow::Result;
use chrono::Utc;

use super::Postroom;
use crate::config::source::SourceConfig;
use crate::connector::{self, Configured, Source};
use crate::domain::action::Destination;
use crate::domain::alert::Alert;
use crate::domain::id::AccountId;
use crate::domain::message::{Format, guarded};
use crate::domain::notification::Priority;
use crate::domain::policy::{self, SourcePolicy};
use crate::domain::route::BUILT_IN_SOURCES;
use crate::evidence::receipt::Receipts;
use crate::store::{Account, Event, Ownership};

type Owners = HashMap<AccountId, Ownership>;

/// What to tell the operator when this source reads another account than before. None if it is no mailbox.
fn changed_mailbox(source: &SourceConfig) -> Option<String> {
    let by_hand = "Please look through the inbox for that mail.";
    let (changed, remedy) = match source {
        SourceConfig::Imap(_) => (
            "host, login or folder",
            "To carry on where it left off after a change of host or login, set the source's `account` to the old \
             \"HOST/USERNAME\", and restart. After a change of `folder`, put the old one back, or look through the new \
             one for that mail.",
        ),
        SourceConfig::Maildir(_) => {
            ("path", "To carry on where it left off, set the source's `account` to the old full path, and restart.")
        }
        SourceConfig::Graph(_) => ("`mailbox`", by_hand),
        SourceConfig::Unipile(_) => ("account at Unipile", by_hand),
        SourceConfig::GitHub(_) | SourceConfig::Files(_) | SourceConfig::Slack(_) | SourceConfig::Telegram(_) => {
            return None;
        }
    };
    Some(format!(
        "Its {changed} has changed, so Postroom takes it for a new mailbox and begins at its `start`. If it is the same \
         mailbox, the mail that came while Postroom was stopped has not been handled. {remedy}"
    ))
}

impl Postroom {
    /// Brings the store's record up to date at a start, and redirects the notifications that the change has stranded.
    pub async fn record_owners(&self) -> Result<()> {
        let Self { config, store, .. } = self;
        let stored: Owners = store.ownerships(None).await?.into_iter().collect();
        let mut current: Owners = self.event_accounts().collect();
        for source in &config.sources {
            let accounts = match source.config.account() {
                Some(name) => vec![Account::new(store.keys(), &name).id],
                // Only the service can tell its account, and until it has, the source's name must do.
                None => stored.iter().filter(|(_, it)| it.source == source.name).map(|(id, _)| id.clone()).collect(),
            };
            let ownership = Ownership::of(&source.name, &config.policy(&source.name));
            for account in accounts {
                current.entry(account).or_insert_with(|| ownership.clone());
            }
        }
        self.announce_changed_mailboxes(&stored, &current).await?;
        for (account, last) in &stored {
            current.entry(account.clone()).or_insert_with(|| self.without_source(last));
        }
        let changed: Vec<_> = current.into_iter().filter(|(account, now)| stored.get(account) != Some(now)).collect();
        store.record_ownerships(&changed, Utc::now()).await?;
        store.complete_earlier_cases(message_id, Utc::now()).await?;
        store.redirect_notifications(&config.channel_names(), &config.team_channels(), Utc::now()).await
    }

    /// A mailbox is known by its server and login, so after a change to either it starts anew and passes over the mail
    /// that came meanwhile. Only the operator knows whether that was meant.
    async fn announce_changed_mailboxes(&self, stored: &Owners, current: &Owners) -> Result<()> {
        let Self { config, store, .. } = self;
        for (account, Ownership { source, .. }) in current.iter().filter(|(account, _)| !stored.contains_key(account)) {
            let entry = config.sources.iter().find(|entry| entry.name == *source);
            let Some(advice) = entry.and_then(|entry| changed_mailbox(&entry.config)) else { continue };
            let is_left = |(id, last): &(&AccountId, &Ownership)| last.source == *source && !current.contains_key(id);
            for (earlier, _) in stored.iter().filter(is_left) {
                if store.cursor::<serde_json::Value>(earlier).await?.is_none() {
                    continue;
                }
                let (cause, subject) =
                    (format!("changed {account}"), format!("Source {source} now reads another mailbox"));
                tracing::warn!("{subject}. {advice}");
                let summary = advice.clone();
                let alert = Alert { cause: &cause, about: source, priority: Priority::High, subject, summary };
                store.plan(alert.to(config.alert_channels(source)), Utc::now()).await?;
            }
        }
        Ok(())
    }

    /// The accounts of the operator's own events, which no source reads.
    fn event_accounts(&self) -> impl Iterator<Item = (AccountId, Ownership)> {
        BUILT_IN_SOURCES.into_iter().map(|origin| {
            let mut policy = self.config.policy("");
            // The operator writes a timer's text, and may send it to anybody's channel.
            if origin == "timer" {
                policy.audience = self.config.all_channels();
            }
            (Event::account(self.store.keys(), origin).id, Ownership::of(origin, &policy))
        })
    }

    /// An account that no source reads any more stays whose it was.
    fn without_source(&self, last: &Ownership) -> Ownership {
        let config = &self.config;
        if last.owner.is_none() && !config.policies.values().any(|keys| keys.is_personal()) {
            return Ownership::of(&last.source, &config.policy(""));
        }
        let mut audience = last.audience.clone();
        audience.retain(|name| config.channel_names().contains(&name.as_str()));
        Ownership { audience, mode: config.mode, ..last.clone() }
    }

    /// The policy for an account's new messages. `source` reads it, if any does.
    pub async fn policy_of(
        &self,
        account: &AccountId,
        source: Option<&Configured<dyn Source>>,
        receipts: &Receipts,
    ) -> Result<SourcePolicy> {
        let stored = self.store.ownerships(Some(account)).await?.pop().map(|(_, ownership)| ownership);
        let (policy, ownership) = match (source, &stored) {
            (Some(source), _) => {
                let policy = self.config.policy_at(&source.name, source.connector.address(receipts).await.as_deref());
                let ownership = Ownership::of(&source.name, &policy);
                (policy, ownership)
            }
            (None, Some(stored)) => return Ok(self.stored_policy(account, stored)),
            (None, None) => {
                let event = self.event_accounts().find(|(id, _)| id == account).map(|(_, ownership)| ownership);
                let ownership = event.unwrap_or_else(|| self.without_source(&Ownership::default()));
                (self.stored_policy(account, &ownership), ownership)
            }
        };
        if stored.as_ref() != Some(&ownership) {
            self.store.record_ownerships(&[(account.clone(), ownership)], Utc::now()).await?;
        }
        Ok(policy)
    }

    /// The policy for an account as the store has recorded it, which needs no call to its service.
    fn stored_policy(&self, account: &AccountId, stored: &Ownership) -> SourcePolicy {
        let config = &self.config;
        if self.event_accounts().any(|(id, _)| id == *account) {
            return config.policy("");
        }
        let named = config.policy(&stored.source);
        if Ownership::of(&stored.source, &named) == *stored {
            return named;
        }
        let mut audience = config.all_channels();
        audience.retain(|to| matches!(to, Destination::Channel(name) if stored.audience.contains(name)));
        if audience.is_empty() {
            audience.push(Destination::Log);
        }
        SourcePolicy {
            person: config.person(&stored.answers_for).unwrap_or(&config.owner).clone(),
            personal: !stored.is_shared(),
            approvers: policy::within(&audience, &config.approvers),
            audience,
            mode: stored.mode,
            ..config.policy("")
        }
    }

    /// As `stored_policy`, for an account that the store may not know.
    pub async fn policy_for(&self, account: Option<&AccountId>) -> Result<SourcePolicy> {
        let Some(account) = account else { return Ok(self.config.policy("")) };
        let stored = self.store.ownerships(Some(account)).await?.pop();
        Ok(stored.map_or_else(|| self.config.policy(""), |(_, stored)| self.stored_policy(account, &stored)))
    }
}

fn message_id(format: Format, raw: &[u8]) -> Option<String> {
    guarded(|| connector::normalise(format, raw)).ok()?.mail?.message_id
}
