//! Meetings with their I/O: ask the calendars, then settle the answer against the earlier ones in the store.

use anyhow::Result;
use chrono::{DateTime, Utc};

use crate::calendar::Busy;
use crate::connector::{Configured, Connectors, Source};
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::installation::Postroom;
use crate::meeting::Request;
use crate::meeting::hold::{Current, Relevance};
use crate::message::Message;
use crate::owner::Owner;
use crate::store::Claimant;
use crate::triage::meeting::{self, Outcome};
use crate::triage::plan::Stored;
use crate::verdict::Verdict;

/// Completes the verdict on a request or a cancellation, and records what it promises and replaces.
pub async fn complete_verdict(
    postroom: &Postroom,
    source: Option<&Configured<dyn Source>>,
    stored: &Stored<'_>,
    verdict: &mut Verdict,
    owner: &Owner,
    receipts: &Receipts,
) -> Result<Outcome> {
    let (Postroom { config, store, connectors, .. }, now) = (postroom, Utc::now());
    let claimant =
        || Claimant { message: stored.id, account: stored.account, mode: config.mode, channels: config.notified() };
    let mut outcome = if let Some(asked) = meeting::read(stored.message, verdict, owner, now) {
        let busy = busy(connectors, source, &asked.request, owner, receipts, now).await;
        let answer = |relevance: &Relevance| asked.answer(&busy, relevance, owner, now);
        store.claim_meeting(claimant(), &asked.claim(stored.id, now), answer, now).await?
    } else if let Some(claim) = meeting::cancellation(stored.message, stored.id, verdict, owner) {
        store.claim_meeting(claimant(), &claim, meeting::replacing, now).await?
    } else {
        return Ok(Outcome::default());
    };
    outcome.explain(verdict);
    Ok(outcome)
}

/// Puts the time asked for and the calendar's answer into the verdict. It stores nothing, and knows no earlier request.
pub async fn consult_calendar(
    connectors: &Connectors,
    source: Option<&Configured<dyn Source>>,
    message: &Message,
    verdict: &mut Verdict,
    owner: &Owner,
    receipts: &Receipts,
) {
    let now = Utc::now();
    if let Some(asked) = meeting::read(message, verdict, owner, now) {
        let busy = busy(connectors, source, &asked.request, owner, receipts, now).await;
        asked.answer(&busy, &Relevance::Current(Current::default()), owner, now).explain(verdict);
    }
}

async fn busy(
    connectors: &Connectors,
    source: Option<&Configured<dyn Source>>,
    request: &Request,
    owner: &Owner,
    receipts: &Receipts,
    now: DateTime<Utc>,
) -> Result<Vec<Busy>, Failure> {
    match request.window(now) {
        Some(window) => connectors.busy(source, window, owner, receipts).await,
        None => Err(Failure::permanent("the meeting's time or zone could not be worked out")),
    }
}
