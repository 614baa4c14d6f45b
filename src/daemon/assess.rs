//! Triage with its I/O: claim a batch, read each message, ask the calendar, and store the plans.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use chrono::Utc;
use tokio::task::block_in_place;

pub use super::meetings::consult_calendar;
use super::{meetings, sent};
use crate::action::Mode;
use crate::adviser::{self, Matter};
use crate::agent::wake;
use crate::case::Offer;
use crate::connector;
use crate::encoder;
use crate::evidence::receipt::Receipts;
use crate::id::{AccountId, ActionId};
use crate::installation::Postroom;
use crate::message::{Defect, Message, Unreadable, guarded};
use crate::rule::Standing;
use crate::store::{Conclusion, Queued, Setting, Triaged};
use crate::triage::meeting::Response;
use crate::triage::plan::{self, Policy, Stored};
use crate::triage::{self, Context};

/// Triages one batch of an account's messages. Returns false when none was ready.
pub async fn work(postroom: &Postroom, account: &AccountId) -> Result<bool> {
    let Postroom { config, store, connectors, .. } = postroom;
    let Some(mut lease) = super::suspects::claim(postroom, account).await? else { return Ok(false) };
    let messages: Vec<_> = block_in_place(|| lease.items.iter().map(read).collect());
    let claims: Vec<_> = messages.iter().flatten().filter_map(claimed_action).collect();
    let own_actions = store.known_actions(&claims).await?;

    let receipts = Receipts::default();
    let source = connectors.source_of(account, &receipts).await.ok();
    let mut owner = config.owner.clone();
    if let Some(source) = source
        && let Some(address) = source.connector.address(&receipts).await
    {
        owner.add_address(&address);
    }

    // Shadow mode never comes to the archive, before which Sent is read.
    if let Some(source) = source.filter(|_| config.mode == Mode::Shadow) {
        postroom.stop.run_until_cancelled(sent::read(postroom, source)).await;
    }
    let readable: Vec<_> = messages.iter().map(|message| message.as_ref().ok()).collect();
    let standings = store.standings(&readable).await?;
    let corrected: Vec<_> = standings.iter().map(|standing| standing.correction.is_some()).collect();
    let vectors = block_in_place(|| encoder::vectors(postroom.encoder.as_ref(), &readable, &owner));

    let classify =
        |queued: &Queued, message: &Result<Message, Unreadable>, standing: Standing, vector: Option<&[f32]>| {
            if let Some(size) = queued.oversize {
                return Err(Unreadable::too_large(size));
            }
            let message = message.as_ref().map_err(Clone::clone)?;
            let own_mail = claimed_action(message).is_some_and(|action| own_actions.contains(action));
            let context =
                Context { owner: &owner, rules: &config.rules, standing, flagged: queued.flagged, own_mail, vector };
            guarded(|| Ok(triage::classify(message, &context)))
        };
    let verdicts: Vec<_> = block_in_place(|| {
        let inputs = lease.items.iter().zip(&messages).zip(standings.into_iter().zip(&vectors));
        inputs
            .map(|((queued, message), (standing, vector))| classify(queued, message, standing, vector.as_deref()))
            .collect()
    });

    let (channels, mut conclusions) = (config.notified(), Vec::new());
    let can_send = source.filter(|source| source.connector.mailbox().is_some_and(|mailbox| mailbox.can_send()));
    let offer = can_send.filter(|_| !config.approvers.is_empty()).map(|source| Offer {
        channels: config.approvers.clone(),
        timeout: config.approval_timeout,
        source: source.name.clone(),
    });
    let policy = Policy {
        owner: &owner,
        routes: &config.routes,
        channels: &channels,
        offer: offer.as_ref(),
        approvers: &config.approval_channels(),
        approval_timeout: config.approval_timeout,
    };
    let (adviser, began) = (postroom.adviser.as_ref(), Instant::now());
    for (((queued, message), verdict), corrected) in lease.items.iter().zip(&messages).zip(verdicts).zip(corrected) {
        if adviser.is_some() && !conclusions.is_empty() && began.elapsed() > adviser::TURN {
            break;
        }
        let message = message.as_ref().ok();
        let outcome = match (message, verdict) {
            (Some(message), Ok(mut verdict)) => {
                let matter = Matter { message, config, stored: Some((store, queued.seq)), receipts: &receipts };
                let run = wake::woken(postroom, queued, message);
                // The operator's own request is the agent's to read, and not worth a second call of the model.
                if let Some(adviser) = adviser.filter(|_| run.as_ref().is_none_or(|run| run.brief.rights.marked)) {
                    let advised = postroom.stop.run_until_cancelled(adviser.advise(matter, &mut verdict, corrected));
                    let Some(()) = advised.await.transpose()? else { break };
                }
                let stored =
                    Stored { id: &queued.id, account, source: &queued.source, place: queued.place.as_ref(), message };
                let mut meeting =
                    meetings::complete_verdict(postroom, source, &stored, &mut verdict, &owner, &receipts).await?;
                if let (Some(adviser), Some(Response::Draft(reply))) = (adviser, &mut meeting.response) {
                    postroom.stop.run_until_cancelled(adviser.word(matter, reply, &mut verdict)).await.transpose()?;
                }
                Ok(Triaged {
                    plan: wake::plan_run(plan::plan(&stored, &verdict, meeting, &policy), run),
                    verdict,
                    receipts: receipts.take(),
                })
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
    let setting = Setting { mode: config.mode, raise_at: owner.after_working(now, config.raise_after) };
    store.shorten_claim(&mut lease, conclusions.len(), now).await?;
    let labels = tally(&conclusions);
    store.finish_messages(lease, conclusions, setting, now).await?;
    if !labels.is_empty() {
        tracing::info!(mode = %config.mode, "triaged {labels}");
    }
    Ok(true)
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
