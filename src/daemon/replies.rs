//! Answering requests to meet without holding up other mail.
//!
//! Triage reads the calendars once for a whole batch. If they fail in a way that may pass, or are slow while other
//! mail waits, it records the verdicts without an answer, and the replies are completed here, in order.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join, join_all, ready};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use super::sent;
use crate::connector::{self, Configured, Source};
use crate::domain::case::Offer;
use crate::domain::id::AccountId;
use crate::domain::message::guarded;
use crate::domain::policy::SourcePolicy;
use crate::domain::verdict::{Reason, Signal, Verdict};
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;
use crate::installation::calendars::Availability;
use crate::meeting::answer::{Outcome, Response};
use crate::meeting::calendar::Span;
use crate::meeting::consult::{self, Need};
use crate::store::{Queued, Searched, Triaged};
use crate::triage::adviser::Input;
use crate::triage::plan::{self, Plan, Policy, Stored};

/// How long a complaint, or any later mail, waits for a calendar or for Sent.
const PATIENCE: Duration = Duration::from_millis(1200);
/// After this the reply is drafted without the calendar, and promises nothing.
const LONGEST_DELAY: TimeDelta = TimeDelta::minutes(5);
const TICK: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// `run --once` tries this often, and leaves what still waits to the next run.
const TRIES_IN_ONE_RUN: u32 = 3;

/// How one account's messages are answered.
pub struct Replier<'a> {
    pub postroom: &'a Postroom,
    pub account: &'a AccountId,
    pub source: Option<&'a Configured<dyn Source>>,
    pub policy: SourcePolicy,
    pub receipts: Receipts,
}

impl<'a> Replier<'a> {
    pub async fn new(postroom: &'a Postroom, account: &'a AccountId) -> Result<Self> {
        let receipts = Receipts::default();
        let source = postroom.connectors.source_of(account, &receipts).await.ok();
        Ok(Self { postroom, account, source, policy: postroom.policy_of(account, source, &receipts).await?, receipts })
    }

    pub async fn read_calendars(&self, window: Option<Span>) -> Option<Availability> {
        Some(self.postroom.read_calendars(self.source, &self.policy.person, window?)?.await)
    }

    /// Reads what the replies of a batch need: the calendars, and Sent for the drafts that have gone out by hand. `last`
    /// is the batch's last message. Returns `Err(Deferred)` if the replies have to wait.
    pub async fn read_briefly(
        &self,
        needs: Vec<Need>,
        has_complaint: bool,
        last: &Queued,
    ) -> Result<Result<Option<Availability>, Deferred>> {
        let Self { postroom, account, source, policy, .. } = self;
        // An update or a cancellation must not overtake the request that it changes.
        if postroom.store.accounts_with_deferred_replies().await?.contains(account) {
            return Ok(Err(Deferred));
        }
        let (are_several, window) = (needs.len() > 1, consult::common_window(needs.into_iter()));
        let mut reading = window.and_then(|window| postroom.read_calendars(*source, &policy.person, window));
        let (dispatcher, mut known) = (postroom.dispatcher(), None);
        let both = join(dispatcher.find_sent_acceptances(Searched::Before(&last.id, account)), async {
            known = OptionFuture::from(reading.as_mut()).await;
        });
        let in_time = self.unless_mail_waits(both, has_complaint, last.seq).await?;
        if in_time.map(|(searched, ())| searched).transpose()?.is_none() {
            if let Some(begun) = known.map(|known| ready(known).boxed()).or(reading) {
                postroom.slow_readings.lock().await.insert((*account).clone(), begun);
            }
            return Ok(Err(Deferred));
        }
        Ok(match known {
            // After a refusal each request reads the calendars for itself.
            Some(read) if read.may_pass() || (read.is_refused() && are_several) => {
                self.receipts.extend(read.receipts.take());
                Err(Deferred)
            }
            known => Ok(known),
        })
    }

    /// `None` if the work is slow and holds up a complaint in its own batch, or any mail outside it.
    async fn unless_mail_waits<T>(
        &self,
        work: impl Future<Output = T>,
        has_complaint: bool,
        last: u64,
    ) -> Result<Option<T>> {
        let giving_way = async {
            loop {
                sleep(PATIENCE).await;
                if has_complaint || self.postroom.store.has_queued_besides(self.account, last).await? {
                    return Ok(None);
                }
            }
        };
        tokio::select! {
            done = work => Ok(Some(done)),
            gave_way = giving_way => gave_way,
        }
    }

    /// Completes a verdict, and plans all that follows from it.
    pub async fn plan(
        &self,
        stored: &Stored<'_>,
        seq: u64,
        verdict: &mut Verdict,
        known: Option<&Availability>,
    ) -> Result<Plan> {
        let Self { postroom, source, policy, receipts, .. } = self;
        let mut meeting =
            consult::complete_verdict(postroom, *source, stored, verdict, policy, (known, receipts)).await?;
        if let (Some(adviser), Some(Response::Draft(reply))) = (&postroom.adviser, &mut meeting.response) {
            postroom
                .stop
                .run_until_cancelled(adviser.word(self.input(stored, seq), reply, verdict))
                .await
                .transpose()?;
        }
        Ok(self.plan_with(stored, verdict, meeting))
    }

    /// Plans all but the reply.
    pub fn plan_without_reply(&self, stored: &Stored<'_>, verdict: &mut Verdict) -> Plan {
        verdict
            .reasons
            .push(Reason::new(Signal::CalendarAwaited, "The calendar has not answered yet, so the reply waits."));
        self.plan_with(stored, verdict, Default::default())
    }

    pub fn plan_with(&self, stored: &Stored<'_>, verdict: &Verdict, meeting: Outcome) -> Plan {
        let config = &self.postroom.config;
        let can_send =
            self.source.filter(|source| source.connector.mailbox().is_some_and(|mailbox| mailbox.can_send()));
        let approval_timeout = self.policy.person.time_to_work(Utc::now(), config.approval_timeout);
        let offer = can_send.filter(|_| config.offers_drafts).map(|source| Offer {
            // With no chat to ask in, it waits in the console and in `pending`.
            channels: if config.approvers.is_empty() { Vec::new() } else { self.policy.approvers.clone() },
            timeout: approval_timeout,
            source: source.name.clone(),
            sets_response: source.connector.sets_responses(),
        });
        let policy = Policy { source: &self.policy, routes: &config.routes, offer: offer.as_ref(), approval_timeout };
        plan::plan(stored, verdict, meeting, &policy)
    }

    pub fn input<'s>(&'s self, stored: &Stored<'s>, seq: u64) -> Input<'s> {
        let Postroom { config, store, .. } = self.postroom;
        Input {
            message: stored.message,
            config,
            owner: &self.policy.person,
            stored: Some((store, seq)),
            receipts: &self.receipts,
        }
    }
}

pub struct Deferred;

/// Completes an account's oldest deferred replies. Returns false if they have to wait longer.
async fn complete(postroom: &Postroom, account: &AccountId) -> Result<bool> {
    let (store, now) = (&postroom.store, Utc::now());
    let deferred = store.deferred_replies(account).await?;
    let Some(&(_, oldest)) = deferred.first() else { return Ok(true) };
    let (replier, mut waiting) = (Replier::new(postroom, account).await?, Vec::new());
    for (id, _) in &deferred {
        let read = store.message(id).await?.zip(store.original(id).await?).and_then(|(view, original)| {
            let mut verdict = view.verdict?;
            verdict.reasons.retain(|reason| reason.signal != Signal::CalendarAwaited);
            let message = block_in_place(|| guarded(|| connector::normalise(original.format, &original.raw))).ok()?;
            Some((view.seq, view.source, original.place, message, verdict))
        });
        waiting.push((id, read));
    }
    let needs = waiting.iter().filter_map(|(id, read)| {
        read.as_ref().map(|(.., message, verdict)| consult::need(message, id, verdict, &replier.policy, now))
    });
    let window = consult::common_window(needs);
    let begun = postroom.slow_readings.lock().await.remove(account);
    let mut known = if let Some(reading) = begun { Some(reading.await) } else { None };
    if known.as_ref().zip(window).is_none_or(|(known, window)| {
        known.window.start > window.start || known.window.end + TimeDelta::hours(1) < window.end
    }) {
        known = replier.read_calendars(window).await;
    }
    // A clock that was set back must not make the wait endless.
    if known.as_ref().is_some_and(Availability::may_pass) && (now - oldest).abs() < LONGEST_DELAY {
        return Ok(false);
    }
    let mut answers = sent::Answers::new(&replier);
    for (id, read) in waiting {
        let mut answered = None;
        if let Some((seq, source, place, message, mut verdict)) = read {
            let stored = Stored { id, account, source: &source, place: place.as_ref(), message: &message };
            let plan = match answers.plan_if_answered(&stored, now, &mut verdict).await? {
                Some(plan) => plan,
                None => replier.plan(&stored, seq, &mut verdict, known.as_ref()).await?,
            };
            answered = Some(Triaged { verdict, plan, receipts: replier.receipts.take() });
        }
        store.finish_deferred_reply(id, answered, replier.policy.mode, Utc::now()).await?;
    }
    Ok(true)
}

fn pause(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.min(16)).min(LONGEST_PAUSE)
}

pub async fn for_ever(postroom: Arc<Postroom>) -> Result<()> {
    let mut paused = HashMap::<AccountId, (u32, Instant)>::new();
    let working = async {
        loop {
            sleep(TICK).await;
            let mut due = postroom.store.accounts_with_deferred_replies().await.unwrap_or_default();
            due.retain(|account| paused.get(account).is_none_or(|(_, until)| *until <= Instant::now()));
            let completed = join_all(due.iter().map(|account| complete(&postroom, account))).await;
            for (account, completed) in due.into_iter().zip(completed) {
                let failures = paused.remove(&account).map_or(0, |(failures, _)| failures);
                if !completed
                    .inspect_err(|error| tracing::error!("cannot complete a reply: {error:#}"))
                    .unwrap_or(false)
                {
                    paused.insert(account, (failures + 1, Instant::now() + pause(failures)));
                }
            }
        }
    };
    postroom.stop.run_until_cancelled(working).await.unwrap_or(Ok(()))
}

/// For `run --once`.
pub async fn until_done(postroom: &Postroom) -> Result<()> {
    let mut failures = 0;
    while failures < TRIES_IN_ONE_RUN && !postroom.stop.is_cancelled() {
        let mut all_done = true;
        let accounts = postroom.store.accounts_with_deferred_replies().await?;
        for account in &accounts {
            all_done &=
                !postroom.store.deferred_replies(account).await?.is_empty() && complete(postroom, account).await?;
        }
        if accounts.is_empty() {
            break;
        }
        if !all_done {
            failures += 1;
            if failures < TRIES_IN_ONE_RUN {
                postroom.stop.run_until_cancelled(sleep(pause(failures - 1))).await;
            }
        }
    }
    Ok(())
}
