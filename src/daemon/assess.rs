//! Triage with its I/O: claim a batch, have it classified, ask the calendar, and store the plans.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use chrono::{DateTime, Utc};
use tokio_util::task::AbortOnDropHandle;

use super::classify::{Classified, Classifier};
use super::replies::{Deferred, Replier};
use super::sent;
use crate::agent::routed::Router;
use crate::agent::wake;
use crate::domain::action::Intent;
use crate::domain::alert::{Alert, hourly};
use crate::domain::id::AccountId;
use crate::domain::message::{Message, Unreadable};
use crate::domain::notification::Priority;
use crate::installation::Postroom;
use crate::meeting::consult::{self, Need};
use crate::store::{BatchSettings, Budget, Conclusion, Queued, Triaged};
use crate::triage::adviser;
use crate::triage::plan::Stored;

/// How soon an account whose next mail is large asks again for a share of the memory.
const NO_MEMORY_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);

/// Whether a batch may leave its replies for later, to spare other mail the wait for a calendar.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    MayWait,
    AtOnce,
}

/// Triages one batch of an account's messages, and goes on through a backlog for as long as nothing else waits.
/// Returns false when no message was ready.
pub async fn work(postroom: &Arc<Postroom>, account: &AccountId, replies: Replies) -> Result<bool> {
    let store = &postroom.store;
    let Some(share) = Budget::shared().try_share(store.size_of_next(account).await?) else {
        // Waiting here would keep a worker from the other accounts' mail.
        tokio::time::sleep(NO_MEMORY_PAUSE).await;
        return Ok(true);
    };
    let term = store.term();
    let Some(lease) = super::suspects::claim(postroom, account).await? else { return Ok(false) };
    let replier = Replier::new(postroom, account).await?;
    let batch = Classifier::new(postroom, &replier).classify(lease).await?;
    let (mut next, mut share) = (Some((replier, batch)), Some(share));
    while let Some((replier, batch)) = next.take() {
        // With an adviser, a part of this batch may go back to the queue, and the next batch must not overtake it.
        let Some(end) = batch.lease.end_if_large().filter(|_| postroom.adviser.is_none()) else {
            conclude(&replier, batch, replies).await?;
            break;
        };
        // Each batch gets a new replier, so that one failed lookup of the source affects only one batch.
        let next_replier = Replier::new(postroom, account).await?;
        let (term, classifying) = (term.clone(), classify_after(Classifier::new(postroom, &next_replier), end));
        let classifying = AbortOnDropHandle::new(tokio::spawn(async move { term.during(classifying).await }));
        let concluded = conclude(&replier, batch, replies).await;
        drop(share.take());
        // Awaited even after a failure, so that no claim is made once the lane's claims have been released.
        match classifying.await?.unwrap_or(Ok(None)) {
            Ok(Some(batch)) if concluded.is_ok() && !postroom.stop.is_cancelled() => next = Some((next_replier, batch)),
            Ok(Some(mut batch)) => concluded.and(store.shorten_claim(&mut batch.lease, 0, Utc::now()).await)?,
            nothing => concluded.and(nothing.map(drop))?,
        }
    }
    Ok(true)
}

/// Claims and classifies the messages after `end`, unless something else needs the worker or the cores.
async fn classify_after(classifier: Classifier, end: u64) -> Result<Option<Classified>> {
    let (Postroom { store, stop, .. }, account) = (&*classifier.postroom, &classifier.account);
    let others_wait = store.is_rushed(|_| true) || store.waiting_accounts().await?.iter().any(|it| it != account);
    if others_wait || stop.is_cancelled() {
        return Ok(None);
    }
    let Some(lease) = store.claim_messages_after(account, end, Utc::now()).await? else { return Ok(None) };
    classifier.classify(lease).await.map(Some)
}

/// Plans a batch in order, since each reply depends on those before it, and stores the plans.
async fn conclude(replier: &Replier<'_>, batch: Classified, replies: Replies) -> Result<()> {
    let Classified { mut lease, messages, verdicts, mut vectors, needs, at } = batch;
    let &Replier { postroom, account, ref policy, ref receipts, .. } = replier;
    let Postroom { config, store, .. } = postroom;
    let has_complaint = verdicts.iter().flatten().any(|verdict| verdict.escalate);
    let calendars = match (replies, lease.items.last()) {
        (Replies::MayWait, Some(last)) if !needs.is_empty() => replier.read_briefly(needs, has_complaint, last).await?,
        _ => Ok(replier.read_calendars(consult::common_window(needs.into_iter())).await),
    };

    let mut answers = sent::Answers::new(replier);
    let mut router = Router::new(postroom, policy);
    let (adviser, began, mut conclusions) = (postroom.adviser.as_ref(), Instant::now(), Vec::new());
    for ((queued, message), verdict) in lease.items.iter().zip(&messages).zip(verdicts) {
        if adviser.is_some() && !conclusions.is_empty() && began.elapsed() > adviser::TURN {
            break;
        }
        let message = message.as_ref().ok();
        let outcome = match (message, verdict) {
            (Some(message), Ok(mut verdict)) => {
                let stored =
                    Stored { id: &queued.id, account, source: &queued.source, place: queued.place.as_ref(), message };
                let input = replier.input(&stored, queued.seq);
                let run = wake::woken(postroom, queued, message);
                // The operator's own request is the agent's to read, and not worth a second call of the model.
                if let Some(adviser) = adviser.filter(|_| run.as_ref().is_none_or(|run| run.brief.rights.marked)) {
                    let advised = postroom.stop.run_until_cancelled(adviser.advise(input, &mut verdict));
                    let Some(()) = advised.await.transpose()? else { break };
                }
                policy.limit(&mut verdict);
                policy.chat.limit(message, &mut verdict);
                // New mail never waits for Sent.
                let answered = if queued.late {
                    answers.plan_if_answered(&stored, queued.window.received_at, &mut verdict).await?
                } else {
                    None
                };
                let plan = match (answered, &calendars) {
                    (Some(plan), _) => plan,
                    _ if super::link_invitations::is_one(message) => {
                        super::link_invitations::plan(replier, &stored, &mut verdict).await?
                    }
                    (None, Err(Deferred))
                        if !matches!(consult::need(message, &queued.id, &verdict, policy, at), Need::Nothing) =>
                    {
                        store.defer_reply(queued, Utc::now()).await?;
                        replier.plan_without_reply(&stored, &mut verdict)
                    }
                    (None, known) => {
                        replier
                            .plan(&stored, queued.seq, &mut verdict, known.as_ref().ok().and_then(Option::as_ref))
                            .await?
                    }
                };
                let mut plan = wake::plan_run(plan, run);
                router.add_runs(&stored, &verdict, &mut plan).await?;
                let plan = plan.with_enquiry(&stored, &verdict, (policy, &config.routes), queued.window);
                Ok(Triaged { plan, verdict, receipts: receipts.take() })
            }
            (_, verdict) => {
                let unreadable = verdict.err().unwrap_or_else(Unreadable::crashed);
                tracing::warn!(id = %queued.id, "quarantined: {unreadable}");
                Err(unreadable)
            }
        };
        let sender = message.and_then(Message::correspondent).map(|person| person.address.clone());
        let subject = message.map(|message| message.subject.clone());
        let from = message.and_then(Message::mail_from);
        conclusions.push(Conclusion { sender, from, subject, details: message.and_then(Message::details), outcome });
    }
    let now = Utc::now();
    let setting = BatchSettings { mode: policy.mode, raise_at: policy.person.after_working(now, config.raise_after) };
    lease.items.iter().take(conclusions.len()).for_each(|queued| drop(vectors.remove(&queued.id)));
    if !vectors.is_empty() {
        postroom.spare_vectors.lock().await.insert(account.clone(), vectors);
    }
    store.shorten_claim(&mut lease, conclusions.len(), now).await?;
    let labels = tally(&conclusions);
    if let Some((queued, _)) = lease.items.iter().zip(&conclusions).find(|(_, it)| it.outcome.is_err()) {
        store.plan(quarantine_alerts(postroom, queued, now), now).await?;
    }
    store.finish_messages(lease, conclusions, setting, now).await?;
    if !labels.is_empty() {
        tracing::info!(mode = %policy.mode, "triaged {labels}");
    }
    Ok(())
}

/// A quarantined message may be a complaint, and nothing else tells of it.
fn quarantine_alerts(postroom: &Postroom, Queued { source, seq, .. }: &Queued, now: DateTime<Utc>) -> Vec<Intent> {
    let cause = postroom.store.keys().hash("alert", hourly(&format!("quarantine {source}"), now));
    let subject = format!("Source {source} has a message that Postroom cannot read");
    let summary = format!(
        "It is quarantined, and nothing was done with it, so please read it yourself. `postroom why {seq}` gives the \
        reason. The console and `postroom status` list any others."
    );
    Alert { cause: cause.as_str(), about: source, priority: Priority::Normal, subject, summary }
        .to(postroom.config.alert_channels(source))
}

/// "2 marketing, 1 other".
fn tally(conclusions: &[Conclusion]) -> String {
    let mut labels = BTreeMap::<_, usize>::new();
    for triaged in conclusions.iter().flat_map(|conclusion| &conclusion.outcome) {
        *labels.entry(triaged.verdict.label).or_default() += 1;
    }
    labels.iter().map(|(label, messages)| format!("{messages} {label}")).collect::<Vec<_>>().join(", ")
}
