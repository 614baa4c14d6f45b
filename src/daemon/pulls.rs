//! Pull requests beyond their messages: who is staff, which reviews are stale, and the digest's lists.

use anyhow::Result;
use chrono::{DateTime, Utc};

use crate::domain::message::{Message, Unreadable, Voice};
use crate::domain::pull::{Pull, PullList};
use crate::domain::text::one_line;
use crate::installation::Postroom;
use crate::store::{Queued, Store};

/// For each list, so that the digest fits into a chat message.
const LISTED: usize = 5;

/// GitHub shows a member whose membership is private as an outsider. This finds them among a batch's authors: they
/// are listed in `staff`, or have been seen to push.
pub async fn mark_staff(
    Postroom { config, store, .. }: &Postroom,
    claimed: &[Queued],
    messages: &mut [Result<Message, Unreadable>],
) -> Result<()> {
    let mut outsiders = Vec::new();
    for (queued, message) in claimed.iter().zip(messages) {
        if let Ok(Message { from: Some(from), pull_request: Some(pull), .. }) = message
            && let Some(login) = from.address.strip_prefix("github:").filter(|_| pull.voice == Voice::Outsider)
        {
            outsiders.push((queued.source.as_str(), login, pull));
        }
    }
    let people: Vec<_> = outsiders.iter().map(|(_, login, pull)| (pull.repository.as_str(), *login)).collect();
    let can_push = store.can_push(&people).await?;
    for ((source, login, pull), can_push) in outsiders.into_iter().zip(can_push) {
        if can_push || config.github_sources().any(|(name, github)| name == source && github.lists_as_staff(login)) {
            (pull.voice, pull.shop_talk) = (Voice::Staff, true);
        }
    }
    Ok(())
}

pub async fn remind(Postroom { config, store, .. }: &Postroom, now: DateTime<Utc>) -> Result<()> {
    for (source, github) in config.github_sources() {
        let is_stale = |since| config.person_of(source).after_working(since, github.stale_after()) <= now;
        if github.token.is_none() || store.has_polled(source, now).await? {
            while store.remind_of_reviews(source, is_stale, now).await? {}
        }
    }
    Ok(())
}

/// What waits for review, what is failing, and what was merged within `span`.
pub async fn digest(store: &Store, sources: &[&str], span: (DateTime<Utc>, DateTime<Utc>)) -> Result<Vec<String>> {
    let mut pulls = store.pulls(sources, span.0).await?;
    pulls.retain(|pull| pull.snapshot.closed_at.is_none_or(|at| at < span.1));
    let mut lines = Vec::new();
    for list in [PullList::Waiting, PullList::Failing, PullList::Merged] {
        let found = list.among(&pulls);
        let line = |pull: &&Pull| {
            let detail = list.detail(pull).map(|detail| format!(" ({})", one_line(&detail, 30)));
            format!(
                "  {}: {}{}",
                one_line(&pull.snapshot.name(), 60),
                one_line(&pull.snapshot.title, 50),
                detail.unwrap_or_default()
            )
        };
        lines.extend((!found.is_empty()).then(|| format!("{list}: {}", found.len())));
        lines.extend(found.iter().take(LISTED).map(line));
    }
    if let Some(first) = lines.first_mut() {
        first.insert(0, '\n');
    }
    Ok(lines)
}
