//! Correcting a mail: planning what follows from its new label, as triage would have.

use anyhow::Result;
use chrono::Utc;
use tokio::task::block_in_place;

use super::Postroom;
use crate::domain::case::Actor;
use crate::domain::enquiry::Window;
use crate::domain::id::{ActionId, MessageId};
use crate::domain::message::{Message, guarded};
use crate::domain::policy::Job;
use crate::domain::text::one_line;
use crate::domain::verdict::Label;
use crate::store::{BatchSettings, CorrectionView, MessageView, Relabelled, Store};
use crate::triage::plan::{self, Policy, Stored};
use crate::{connector, mail, triage};

impl Postroom {
    /// `store` is the store as `actor` sees it. Returns None when the message is not a triaged mail with a sender.
    pub async fn correct(
        &self,
        store: &Store,
        id: &MessageId,
        label: Label,
        actor: &Actor,
    ) -> Result<Option<(CorrectionView, Vec<ActionId>)>> {
        let Some(view) = store.message(id).await? else { return Ok(None) };
        let Some(verdict) = view.verdict.clone() else { return Ok(None) };
        let (config, policy, now) = (&self.config, self.policy_for(Some(&view.account)).await?, Utc::now());
        let mut verdict = triage::corrected(verdict, label);
        policy.limit(&mut verdict);

        let (original, place) = (store.original(id).await?, store.place(id).await?);
        let whole =
            original.and_then(|it| block_in_place(|| guarded(|| connector::normalise(it.format, &it.raw))).ok());
        let needs_reply = whole.is_some() && policy.does(Job::Meetings);
        let Some(message) = whole.or_else(|| without_body(&view)) else { return Ok(None) };

        let (account, source) = (&view.account, view.source.as_str());
        let stored = Stored { id, account, source, place: place.as_ref(), message: &message };
        let (routes, approval_timeout) = (&config.routes, config.approval_timeout);
        let window = Window { watched_at: Some(view.received_at), received_at: view.received_at };
        let rules = Policy { source: &policy, routes, offer: None, approval_timeout };
        let plan = plan::plan(&stored, &verdict, Default::default(), &rules);
        let plan = plan.with_enquiry(&stored, &verdict, (&policy, routes), window);
        let settings =
            BatchSettings { mode: policy.mode, raise_at: policy.person.after_working(now, config.raise_after) };
        store.correct(id, Relabelled { verdict, plan, needs_reply, settings }, actor, now).await
    }
}

/// What is left of a mail whose text retention has removed. It is enough to archive it, or to open a case.
fn without_body(view: &MessageView) -> Option<Message> {
    let from = one_line(view.from.as_deref()?, 320);
    let message = mail::parse(format!("From: {from}\n\nIts text is no longer kept.").as_bytes()).ok()?;
    Some(Message { subject: view.subject.clone()?, ..message })
}
