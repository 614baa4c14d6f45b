//! The steps of a run: check, set the cursor, send, wait for the copies, triage, dispatch.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow};
use chrono::Utc;
use tokio::time::{Instant, sleep, sleep_until};

use super::letters::{INVITATION, Script};
use super::{Options, records};
use crate::connector::{self, Configured, Intake, Poller, Source, tag};
use crate::daemon::{assess, link_invitations, preflight};
use crate::domain::action::{Action, Destination, Intent};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::AccountId;
use crate::domain::message::guarded;
use crate::domain::text::count;
use crate::domain::verdict::Signal;
use crate::evidence::entry::{CheckOutcome, Ending};
use crate::evidence::gates::{MAILS, Trial};
use crate::evidence::receipt::Receipts;
use crate::installation::{GRACE, Postroom};
use crate::store::{Arrival, Scope, SyncReport};

/// How soon a retry that has come due is noticed.
const TICK: Duration = Duration::from_millis(100);

/// Why a run goes no further.
enum Halt {
    Ended(Ending),
    Broken(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(error)
    }
}

type Step<T = ()> = Result<T, Halt>;

pub struct Run<'a> {
    postroom: &'a Arc<Postroom>,
    options: &'a Options,
    id: String,
    order_id: String,
    say: &'a (dyn Fn(&str) + Sync),
    /// What the run has come to know that no bundle may hold.
    pub private: Vec<String>,
}

/// The listening source, being polled.
struct Listener<'a> {
    source: &'a Configured<dyn Source>,
    poller: Box<dyn Poller>,
    intake: Intake,
}

impl<'a> Run<'a> {
    pub fn new(
        postroom: &'a Arc<Postroom>,
        options: &'a Options,
        order_id: String,
        say: &'a (dyn Fn(&str) + Sync),
    ) -> Self {
        let id = tag::new_run(postroom.store.keys(), options.campaign.as_str());
        Self { postroom, options, private: vec![id.clone(), order_id.clone()], id, order_id, say }
    }

    pub async fn all(&mut self) -> Ending {
        match self.steps().await {
            Ok(()) => Ending::Finished,
            Err(Halt::Ended(ending)) => ending,
            Err(Halt::Broken(error)) => {
                tracing::error!("{error:#}");
                Ending::Stopped
            }
        }
    }

    async fn steps(&mut self) -> Step {
        let Postroom { config, store, connectors, .. } = &**self.postroom;
        self.check().await?;
        let source = connectors.sources.first().context("there is no source")?;
        let poller = source.connector.clone().poller().context("this source cannot be polled")?;
        let intake = Intake::new(store, &source.name, config).only(self.own_mails());
        let mut listener = Listener { source, poller, intake };

        // The cursor is set before anything is sent, so that no copy can come before the start.
        self.poll(&mut listener, 0).await?;
        self.send(source, connectors.sources.last().unwrap_or(source)).await?;
        (self.say)(&format!("Waiting up to {} for their copies", humantime::format_duration(self.options.timeout)));
        let waited = self.poll(&mut listener, MAILS).await;
        listener.poller.close().await;
        // The copies that did come are still handled, so that the bundle shows what works.
        if matches!(waited, Ok(()) | Err(Halt::Ended(Ending::TimedOut))) {
            self.handle().await?;
        }
        waited
    }

    /// Only a credential ends the run here. Any other fault may pass, and a gate shows it if it does not.
    async fn check(&self) -> Step {
        let Postroom { config, store, connectors, stop, .. } = &**self.postroom;
        (self.say)("Checking the credentials");
        let checked = stop.run_until_cancelled(preflight::examine(config, connectors)).await;
        let (checks, facts) = checked.ok_or(Halt::Ended(Ending::Interrupted))?;
        store.record(facts, Utc::now()).await?;
        for check in checks.iter().filter(|check| check.outcome != CheckOutcome::Ok) {
            tracing::warn!("{} {}: {}: {}", check.role, check.name, check.capability, check.detail);
        }
        self.unless_blocked().await
    }

    /// Admits the first copy of each of this run's mails.
    fn own_mails(&self) -> impl Fn(&Arrival) -> bool + Send + Sync + use<> {
        let (keys, run, firsts) = (self.postroom.store.keys().clone(), self.id.clone(), Mutex::new(HashMap::new()));
        move |arrival| {
            let Some(tag) = tag::of(&keys, arrival).filter(|tag| tag.run == run) else { return false };
            if let Some(note) = what_changed(&tag, arrival) {
                tracing::warn!("{note}");
            }
            let mut firsts = firsts.lock().unwrap_or_else(PoisonError::into_inner);
            tag.genuine && *firsts.entry(tag.role).or_insert_with(|| arrival.id.clone()) == arrival.id
        }
    }

    /// Syncs until a sync completes with `wanted` mails in the store.
    async fn poll(&self, listener: &mut Listener<'_>, wanted: usize) -> Step {
        let (store, deadline, mut came) = (&self.postroom.store, self.deadline(), 0);
        loop {
            let Listener { source, poller, intake } = listener;
            let synced = self.bounded(deadline, poller.sync(intake)).await;
            let failure = match &synced {
                Ok(synced) => synced.clone().err(),
                Err(_) => Some(Failure::transient("the sync was cut short")),
            };
            let report = SyncReport {
                source: source.name.clone(),
                component: source.component.clone(),
                failure: failure.clone(),
                reached: failure.is_none(),
                receipts: intake.receipts.take(),
                notable: intake.was_active() || wanted == 0 || Instant::now() >= deadline,
                fresh_until: Utc::now(),
            };
            store.record_sync(report, Duration::ZERO, |_| Vec::new(), Utc::now()).await?;
            synced.map(drop)?;

            let stored = store.messages_after(0, MAILS).await?.len();
            if stored > std::mem::replace(&mut came, stored) {
                (self.say)(&format!("  {came} of {MAILS} came"));
            }
            failure.iter().for_each(|failure| tracing::warn!(source = source.name, "{failure}"));
            match &failure {
                None if came >= wanted => return Ok(()),
                Some(Failure { kind: FailureKind::Blocked | FailureKind::Permanent, .. }) => {
                    return Err(Halt::Ended(Ending::Stopped));
                }
                _ => {}
            }
            let asked = failure.and_then(|failure| failure.retry_after).unwrap_or_default();
            self.pause(self.options.interval.max(asked), deadline).await?;
        }
    }

    async fn send(&mut self, listener: &Configured<dyn Source>, sender: &Configured<dyn Source>) -> Step {
        let Postroom { config, store, .. } = &**self.postroom;
        let (account, from) = self.identify(sender).await?;
        let to = match &self.options.recipient {
            Some(recipient) => recipient.clone(),
            None => self.identify(listener).await?.1,
        };
        (self.say)(&format!("Sending an invitation, a complaint and a promotion from {from} to {to}"));
        let (run, order_id, owner) = (self.id.as_str(), self.order_id.as_str(), &config.owner);
        let script = Script { run, order_id, sender: &from, recipient: &to, owner, now: Utc::now() };
        // They share a thread, so they go out in order.
        let intents = script.letters(store.keys()).map(|letter| {
            let (cause, destination) = (letter.subject.clone(), Destination::Correspondent(account.clone()));
            Intent::new(&cause, None, destination, run, Action::Letter { letter })
        });
        self.private.extend([from, to]);
        store.plan(intents.into(), Utc::now()).await?;
        self.dispatch().await?;
        match store.overview(&[], Utc::now()).await?.actions.failed {
            0 => Ok(()),
            refused => Err(anyhow!("the provider refused {}", count(refused, "mail")).into()),
        }
    }

    /// A source's account and address.
    async fn identify(&self, source: &Configured<dyn Source>) -> Step<(AccountId, String)> {
        let (deadline, receipts) = (self.deadline(), Receipts::default());
        let account = loop {
            match self.bounded(deadline, source.connector.account(&receipts)).await? {
                Ok(account) => break account,
                Err(Failure { kind: FailureKind::Transient, .. }) => {
                    self.pause(self.options.interval, deadline).await?
                }
                Err(failure) => return Err(Halt::Broken(failure.into())),
            }
        };
        let address = source.connector.address(&receipts).await;
        let address = address.or_else(|| self.postroom.config.owner.addresses.first().cloned());
        let unknown = || format!("source `{}` does not tell its address; add `addresses` under [owner]", source.name);
        Ok((account, address.with_context(unknown)?))
    }

    async fn handle(&self) -> Step {
        let store = &self.postroom.store;
        for account in store.waiting_accounts().await? {
            while self
                .bounded(self.deadline(), assess::work(self.postroom, &account, assess::Replies::AtOnce))
                .await??
            {}
        }
        let dispatched = self.dispatch().await;
        for message in store.messages_after(0, MAILS).await? {
            let label = message.label.map_or_else(|| message.state.to_string(), |label| label.to_string());
            let actions = message.actions.iter().map(|action| {
                let to = action.channel.as_ref().map(|channel| format!(" to {channel}")).unwrap_or_default();
                let note = action.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
                format!(", {}{to} {}{note}", action.kind, action.state)
            });
            (self.say)(&format!("Mail {}: {label}{}", message.seq, actions.collect::<String>()));
            let reasons = message.verdict.iter().flat_map(|verdict| &verdict.reasons);
            reasons
                .filter(|reason| reason.signal == Signal::CalendarUnknown)
                .for_each(|r| tracing::warn!("{}", r.text));
        }
        dispatched
    }

    /// Dispatches until no action is waiting. The outbox says when one that failed is tried again.
    async fn dispatch(&self) -> Step {
        let (Postroom { store, stop, .. }, deadline) = (&**self.postroom, self.deadline());
        let dispatcher = self.postroom.dispatcher();
        loop {
            for destination in store.waiting_destinations(Utc::now()).await? {
                let work = || self.bounded(deadline, dispatcher.work(&destination, &Scope::All));
                while !stop.is_cancelled() && work().await?? {}
            }
            self.unless_blocked().await?;
            if store.overview(&[], Utc::now()).await?.actions.ready == 0 {
                return Ok(());
            }
            self.pause(TICK, deadline).await?;
        }
    }

    async fn unless_blocked(&self) -> Step {
        let mut trial = Trial::default();
        for record in records(&self.postroom.store).await? {
            trial.add(&serde_json::from_str(&record.entry).context("the scratch ledger is damaged")?);
        }
        if trial.is_blocked() { Err(Halt::Ended(Ending::Stopped)) } else { Ok(()) }
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.options.timeout
    }

    /// The last pause ends at the deadline, so that one more try is made there.
    async fn pause(&self, length: Duration, deadline: Instant) -> Step {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(Halt::Ended(Ending::TimedOut))?;
        let paused = self.postroom.stop.run_until_cancelled(sleep(length.min(left))).await;
        paused.ok_or(Halt::Ended(Ending::Interrupted))
    }

    /// After a signal or the deadline, a call in hand has a little longer, so that its outcome is recorded.
    async fn bounded<T>(&self, deadline: Instant, work: impl Future<Output = T>) -> Step<T> {
        let interrupted = async {
            self.postroom.stop.cancelled().await;
            sleep(GRACE).await;
        };
        tokio::select! {
            done = work => Ok(done),
            () = sleep_until(deadline + GRACE) => Err(Halt::Ended(Ending::TimedOut)),
            () = interrupted => Err(Halt::Ended(Ending::Interrupted)),
        }
    }
}

/// What the provider has done to one of the run's mails, and what to do about that.
fn what_changed(tag: &tag::Tag, copy: &Arrival) -> Option<String> {
    let message = guarded(|| connector::normalise(copy.format, &copy.raw)).ok()?;
    let has_calendar = message.mail.as_ref().is_some_and(|mail| !mail.calendars.is_empty());
    if link_invitations::is_one(&message) {
        Some(format!("the invitation came back without its calendar part. {}", link_invitations::REMEDY))
    } else if !tag.genuine {
        let advice = "if the mail system adds a banner or footer, exempt this sender from it";
        Some(format!("a mail has this run's tag on other words, and is left alone; {advice}"))
    } else {
        let note = "the invitation came back without its calendar part. Postroom can answer such a mail only in words, \
            and may take the calendar's own copy of it for a clash. For a Microsoft mailbox, use a `graph` source";
        (tag.role == INVITATION && !has_calendar).then(|| note.into())
    }
}
