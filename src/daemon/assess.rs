//! Triage with its I/O: claim a batch, read each message, ask the calendar, and store the plans.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use chrono::{DateTime, Utc};
use rayon::prelude::*;
use tokio::task::block_in_place;

use super::replies::{Deferred, Replier};
use super::sent;
use crate::agent::routed::Router;
use crate::agent::wake;
use crate::connector;
use crate::domain::action::{Intent, Mode};
use crate::domain::alert::{Alert, hourly};
use crate::domain::id::{AccountId, ActionId};
use crate::domain::message::{Defect, Message, Unreadable, guarded};
use crate::domain::notification::Priority;
use crate::domain::rule::SenderHistory;
use crate::domain::verdict::Verdict;
use crate::installation::Postroom;
use crate::meeting::consult::{self, Need};
use crate::store::{BatchSettings, Budget, Conclusion, Queued, Triaged};
use crate::triage::adviser;
use crate::triage::encoder;
use crate::triage::plan::Stored;
use crate::triage::{self, Context};

/// How soon an account whose next mail is large asks again for a share of the memory.
const NO_MEMORY_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);

/// Whether a batch may leave its replies for later, to spare other mail the wait for a calendar.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    MayWait,
    AtOnce,
}

/// Triages one batch of an account's messages. Returns false when none was ready.
pub async fn work(postroom: &Postroom, account: &AccountId, replies: Replies) -> Result<bool> {
    let Postroom { config, store, .. } = postroom;
    let Some(_share) = Budget::shared().try_share(store.size_of_next(account).await?) else {
        // Waiting here would keep a worker from the other accounts' mail.
        tokio::time::sleep(NO_MEMORY_PAUSE).await;
        return Ok(true);
    };
    let Some(mut lease) = super::suspects::claim(postroom, account).await? else { return Ok(false) };
    let mut messages: Vec<_> = block_in_place(|| lease.items.par_iter().map(read).collect());
    super::pulls::mark_staff(postroom, &lease.items, &mut messages).await?;
    let claims: Vec<_> = messages.iter().flatten().filter_map(claimed_action).collect();
    let own_actions = store.known_actions(&claims).await?;

    let replier = Replier::new(postroom, account).await?;
    let Replier { source, policy, receipts, .. } = &replier;
    let (owner, rules) = (&policy.person, config.rules.for_source(source.map_or("", |source| &source.name)));

    // Shadow mode never comes to the archive, before which Sent is read.
    if let Some(source) = source.filter(|_| policy.mode == Mode::Shadow) {
        postroom.stop.run_until_cancelled(sent::read(postroom, source)).await;
    }
    let readable: Vec<_> = messages.iter().map(|message| message.as_ref().ok()).collect();
    let sender_histories = store.sender_histories(account, &readable).await?;
    let personal = postroom.personal_model(account).await?;
    let mut spare = postroom.spare_vectors.lock().await.remove(account).unwrap_or_default();
    let unread: Vec<_> = lease
        .items
        .iter()
        .zip(&readable)
        .map(|(queued, message)| message.filter(|_| !spare.contains_key(&queued.id)))
        .collect();
    let vectors = block_in_place(|| encoder::vectors(postroom.encoder.as_ref(), &unread, owner));
    let vectors: Vec<_> =
        lease.items.iter().zip(vectors).map(|(queued, vector)| vector.or(spare.remove(&queued.id))).collect();

    let classify = |queued: &Queued,
                    message: &Result<Message, Unreadable>,
                    sender_history: SenderHistory,
                    vector: Option<&[f32]>| {
        if let Some(size) = queued.oversize {
            return Err(Unreadable::too_large(size));
        }
        let message = message.as_ref().map_err(Clone::clone)?;
        let own_mail = claimed_action(message).is_some_and(|action| own_actions.contains(action));
        let (flagged, personal) = (queued.flagged, personal.as_ref());
        let context = Context { owner, rules: &rules, sender_history, flagged, own_mail, vector, personal };
        guarded(|| Ok(triage::classify(message, &context)))
    };
    let verdicts: Vec<_> = block_in_place(|| {
        let inputs = lease.items.par_iter().zip(&messages).zip(sender_histories.into_par_iter().zip(&vectors));
        inputs
            .map(|((queued, message), (sender_history, vector))| {
                classify(queued, message, sender_history, vector.as_deref())
            })
            .collect()
    });

    let now = Utc::now();
    let needs: Vec<_> = block_in_place(|| {
        let judged = lease.items.par_iter().zip(&messages).zip(&verdicts);
        let need = |((queued, message), verdict): ((&Queued, &Result<Message, _>), &Result<Verdict, _>)| {
            Some(consult::need(message.as_ref().ok()?, &queued.id, verdict.as_ref().ok()?, policy, now))
        };
        judged.filter_map(need).filter(|need| !matches!(need, Need::Nothing)).collect()
    });
    let has_complaint = verdicts.iter().flatten().any(|verdict| verdict.escalate);
    let calendars = match (replies, lease.items.last()) {
        (Replies::MayWait, Some(last)) if !needs.is_empty() => replier.read_briefly(needs, has_complaint, last).await?,
        _ => Ok(replier.read_calendars(consult::common_window(needs.into_iter())).await),
    };

    let mut answers = sent::Answers::new(&replier);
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
                        super::link_invitations::plan(&replier, &stored, &mut verdict).await?
                    }
                    (None, Err(Deferred))
                        if !matches!(consult::need(message, &queued.id, &verdict, policy, now), Need::Nothing) =>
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
    let setting = BatchSettings { mode: policy.mode, raise_at: owner.after_working(now, config.raise_after) };
    let left = lease.items.iter().zip(vectors).skip(conclusions.len());
    spare.extend(left.filter_map(|(queued, vector)| Some((queued.id.clone(), vector?))));
    if !spare.is_empty() {
        postroom.spare_vectors.lock().await.insert(account.clone(), spare);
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
    Ok(true)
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

fn read(queued: &Queued) -> Result<Message, Unreadable> {
    if queued.crashes {
        return Err(Unreadable::crashed());
    }
    if queued.damaged {
        let text = "its stored copy is damaged; deal with it by hand, and check the database's disk".into();
        return Err(Unreadable { defect: Defect::Malformed, text });
    }
    guarded(|| connector::normalise(queued.format, &queued.raw))
}

fn claimed_action(message: &Message) -> Option<&ActionId> {
    message.mail.as_ref()?.claimed_action.as_ref()
}
