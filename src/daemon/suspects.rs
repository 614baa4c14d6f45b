//! Finding the message that crashes the process, without blaming one that was only in hand at a kill.
//!
//! A message whose claim was never finished is a suspect. Suspects are tried one at a time: the claim records a
//! strike, the message goes through all that its bytes can steer, and the strike is withdrawn. That takes a commit
//! and a turn at the writer, but no service, so kills seldom fall into it several times in a row. A crash always does.

use std::sync::Once;

use anyhow::Result;
use chrono::Utc;
use tokio::task::block_in_place;

use crate::config::Config;
use crate::connector;
use crate::domain::id::AccountId;
use crate::domain::message::{Unreadable, guarded};
use crate::installation::Postroom;
use crate::mail::{self, samples};
use crate::meeting::answer;
use crate::meeting::hold::Relevance;
use crate::store::{Lease, Queued};
use crate::triage::{self, Context};

static WARM: Once = Once::new();

/// Claims a batch. If that is a suspect, it has been tried.
pub async fn claim(postroom: &Postroom, account: &AccountId) -> Result<Option<Lease<Queued>>> {
    let _alone = postroom.trying_a_suspect.lock().await;
    WARM.call_once(|| block_in_place(|| warm_up(&postroom.config)));
    let Some(mut lease) = postroom.store.claim_messages(account, Utc::now()).await? else { return Ok(None) };
    if let [suspect @ Queued { unfinished: 1.., crashes: false, .. }] = lease.items.as_mut_slice() {
        suspect.crashes = block_in_place(|| guarded(|| rehearse(suspect, &postroom.config))).is_err();
        postroom.store.withdraw_strikes(suspect, Utc::now()).await?;
    }
    Ok(Some(lease))
}

fn rehearse(queued: &Queued, Config { owner, rules, .. }: &Config) -> Result<(), Unreadable> {
    if let Ok(message) = connector::normalise(queued.format, &queued.raw) {
        let context = Context { rules, flagged: queued.flagged, ..Context::plain(owner) };
        let (mut verdict, now) = (triage::classify(&message, &context), Utc::now());
        if let Some(asked) = answer::read(&message, &mut verdict, owner, now) {
            asked.answer(&Ok(Vec::new()), &Relevance::Current(Default::default()), owner, now);
        } else {
            answer::cancellation(&message, &queued.id, &verdict, owner);
        }
    }
    Ok(())
}

/// Triage builds its tables on first use. Inside a try, that would take long enough for kills to fall into it.
fn warm_up(Config { owner, rules, .. }: &Config) {
    let context = Context { rules, ..Context::plain(owner) };
    let mails = [samples::COMPLAINT, samples::PROMOTION, samples::INVITATION_FREE];
    for message in mails.into_iter().filter_map(|raw| mail::parse(raw.as_bytes()).ok()) {
        triage::classify(&message, &context);
    }
}
