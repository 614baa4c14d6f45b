//! Meetings with their I/O: ask the calendars, then settle the answer against the earlier ones in the store.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use crate::connector::{Configured, Connectors, Source};
use crate::domain::failure::Failure;
use crate::domain::id::MessageId;
use crate::domain::message::Message;
use crate::domain::person::Person;
use crate::domain::policy::{Job, SourcePolicy};
use crate::domain::verdict::{Label, Verdict};
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;
use crate::installation::calendars::Availability;
use crate::meeting::Request;
use crate::meeting::answer::{self, Outcome};
use crate::meeting::calendar::{Busy, Span};
use crate::meeting::hold::{Current, Relevance};
use crate::store::{Claimant, Searched};
use crate::triage::plan::Stored;

/// What a message needs before it can be answered.
pub enum Need {
    Nothing,
    /// Only its place among the other messages about meetings.
    Turn,
    Calendar(Span),
}

pub fn need(message: &Message, id: &MessageId, verdict: &Verdict, policy: &SourcePolicy, now: DateTime<Utc>) -> Need {
    if !policy.does(Job::Meetings) {
        return Need::Nothing;
    }
    let asked =
        (verdict.label == Label::Meeting).then(|| answer::read(message, &mut verdict.clone(), &policy.person, now));
    match asked.flatten() {
        Some(asked) => asked.request.window(now).map_or(Need::Turn, Need::Calendar),
        None if answer::cancellation(message, id, verdict, &policy.person).is_some() => Need::Turn,
        None => Need::Nothing,
    }
}

/// The one window that serves all of these needs. A window can begin and end a little later by the time it is used.
pub fn common_window(needs: impl Iterator<Item = Need>) -> Option<Span> {
    let windows = needs.filter_map(|need| if let Need::Calendar(window) = need { Some(window) } else { None });
    let all = windows.reduce(|all, one| Span { start: all.start.min(one.start), end: all.end.max(one.end) })?;
    Some(Span { end: all.end + TimeDelta::hours(1), ..all })
}

/// Completes the verdict on a request or a cancellation, and records what it promises and replaces.
pub async fn complete_verdict(
    postroom: &Postroom,
    source: Option<&Configured<dyn Source>>,
    stored: &Stored<'_>,
    verdict: &mut Verdict,
    policy: &SourcePolicy,
    (known, receipts): (Option<&Availability>, &Receipts),
) -> Result<Outcome> {
    if !policy.does(Job::Meetings) {
        return Ok(Outcome::default());
    }
    let (Postroom { store, connectors, .. }, owner, now) = (postroom, &policy.person, Utc::now());
    let claimant = || Claimant {
        message: stored.id,
        account: stored.account,
        mode: policy.mode,
        channels: policy.audience.clone(),
    };
    let mut outcome = if let Some(asked) = answer::read(stored.message, verdict, owner, now) {
        receipts.extend(known.map(|known| known.receipts.take()).unwrap_or_default());
        let busy = match known.zip(asked.request.window(now)).and_then(|(known, window)| known.within(window)) {
            Some(busy) => busy,
            None => busy(connectors, source, &asked.request, owner, receipts, now).await,
        };
        postroom.dispatcher().find_sent_acceptances(Searched::Before(stored.id, stored.account)).await?;
        let respond = |relevance: &Relevance| asked.answer(&busy, relevance, owner, now);
        store.claim_meeting(claimant(), &asked.claim(stored.id, now), respond, now).await?
    } else if let Some(claim) = answer::cancellation(stored.message, stored.id, verdict, owner) {
        store.claim_meeting(claimant(), &claim, answer::replacing, now).await?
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
    owner: &Person,
    receipts: &Receipts,
) {
    let now = Utc::now();
    if let Some(asked) = answer::read(message, verdict, owner, now) {
        let busy = busy(connectors, source, &asked.request, owner, receipts, now).await;
        asked.answer(&busy, &Relevance::Current(Current::default()), owner, now).explain(verdict);
    }
}

async fn busy(
    connectors: &Connectors,
    source: Option<&Configured<dyn Source>>,
    request: &Request,
    owner: &Person,
    receipts: &Receipts,
    now: DateTime<Utc>,
) -> Result<Vec<Busy>, Failure> {
    match request.window(now) {
        Some(window) => connectors.busy(source, window, owner, receipts).await,
        None => Err(Failure::permanent("the meeting's time or zone could not be worked out")),
    }
}
