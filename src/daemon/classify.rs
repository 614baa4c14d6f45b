//! The first stage of triage: reading and classifying a claimed batch, on all cores.
//!
//! Nothing here depends on what triage has planned for earlier mail, so it can run while the batch before is planned.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, Utc};
use rayon::prelude::*;
use tokio::task::block_in_place;

use super::replies::Replier;
use super::{pulls, sent};
use crate::connector;
use crate::domain::action::Mode;
use crate::domain::id::{AccountId, ActionId, MessageId};
use crate::domain::message::{Defect, Message, Unreadable, guarded};
use crate::domain::policy::SourcePolicy;
use crate::domain::rule::SenderHistory;
use crate::domain::verdict::Verdict;
use crate::installation::Postroom;
use crate::meeting::consult::{self, Need};
use crate::store::{Lease, Queued};
use crate::triage::{self, Context, encoder};

/// How one account's messages are classified.
pub struct Classifier {
    pub postroom: Arc<Postroom>,
    pub account: AccountId,
    /// The name of the source that reads the account, if any does.
    source: Option<String>,
    policy: SourcePolicy,
}

/// A claimed batch, with a message and a verdict for each of its items.
pub struct Classified {
    pub lease: Lease<Queued>,
    pub messages: Vec<Result<Message, Unreadable>>,
    pub verdicts: Vec<Result<Verdict, Unreadable>>,
    /// The encoder's, which are worth keeping for the messages that go back to the queue.
    pub vectors: HashMap<MessageId, Vec<f32>>,
    /// What its replies need, as of `at`.
    pub needs: Vec<Need>,
    pub at: DateTime<Utc>,
}

impl Classifier {
    pub fn new(postroom: &Arc<Postroom>, Replier { account, source, policy, .. }: &Replier<'_>) -> Self {
        let source = source.map(|source| source.name.clone());
        Self { postroom: postroom.clone(), account: (*account).clone(), source, policy: policy.clone() }
    }

    pub async fn classify(&self, lease: Lease<Queued>) -> Result<Classified> {
        let Self { postroom, account, policy, .. } = self;
        let Postroom { config, store, connectors, .. } = &**postroom;
        let mut messages: Vec<_> = block_in_place(|| lease.items.par_iter().map(read).collect());
        pulls::mark_staff(postroom, &lease.items, &mut messages).await?;
        let claims: Vec<_> = messages.iter().flatten().filter_map(claimed_action).collect();
        let own_actions = store.known_actions(&claims).await?;

        // Shadow mode never comes to the archive, before which Sent is read.
        if policy.mode == Mode::Shadow
            && let Some(source) = connectors.sources.iter().find(|it| Some(&it.name) == self.source.as_ref())
        {
            postroom.stop.run_until_cancelled(sent::read(postroom, source)).await;
        }
        let readable: Vec<_> = messages.iter().map(|message| message.as_ref().ok()).collect();
        let sender_histories = store.sender_histories(account, &readable).await?;
        let personal = postroom.personal_model(account).await?;
        let vectors = self.vectors(&lease.items, &readable).await;
        let (owner, rules) = (&policy.person, config.rules.for_source(self.source.as_deref().unwrap_or_default()));

        let at = Utc::now();
        let classify = |((queued, message), sender_history): ((&Queued, &Result<Message, _>), SenderHistory)| {
            if let Some(size) = queued.oversize {
                return Err(Unreadable::too_large(size));
            }
            let message = message.as_ref().map_err(Clone::clone)?;
            let own_mail = claimed_action(message).is_some_and(|action| own_actions.contains(action));
            let (flagged, personal) = (queued.flagged, personal.as_ref());
            let vector = vectors.get(&queued.id).map(Vec::as_slice);
            let context = Context { owner, rules: &rules, sender_history, flagged, own_mail, vector, personal };
            let verdict = guarded(|| Ok(triage::classify(message, &context)))?;
            Ok((consult::need(message, &queued.id, &verdict, policy, at), verdict))
        };
        let classified: Vec<_> =
            block_in_place(|| lease.items.par_iter().zip(&messages).zip(sender_histories).map(classify).collect());
        let mut needs = Vec::new();
        let mut set_need_aside = |(need, verdict)| {
            needs.extend(Some(need).filter(|need| !matches!(need, Need::Nothing)));
            verdict
        };
        let verdicts = classified.into_iter().map(|it| it.map(&mut set_need_aside)).collect();
        Ok(Classified { lease, messages, verdicts, vectors, needs, at })
    }

    async fn vectors(&self, claimed: &[Queued], messages: &[Option<&Message>]) -> HashMap<MessageId, Vec<f32>> {
        let mut vectors = self.postroom.spare_vectors.lock().await.remove(&self.account).unwrap_or_default();
        let unread =
            claimed.iter().zip(messages).map(|(it, message)| message.filter(|_| !vectors.contains_key(&it.id)));
        let unread: Vec<_> = unread.collect();
        let new = block_in_place(|| encoder::vectors(self.postroom.encoder.as_ref(), &unread, &self.policy.person));
        vectors.extend(claimed.iter().zip(new).filter_map(|(queued, vector)| Some((queued.id.clone(), vector?))));
        vectors
    }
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
