//! The runs that a route starts on other people's messages, and their daily budget.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, NaiveTime, Utc};

use super::prompt::quote;
use crate::config::Config;
use crate::domain::action::Destination;
use crate::domain::alert::Alert;
use crate::domain::id::RunId;
use crate::domain::local_time::to_utc;
use crate::domain::notification::Priority;
use crate::domain::policy::SourcePolicy;
use crate::domain::rights::{Rights, View};
use crate::domain::route::Route;
use crate::domain::run::{Brief, NewRun};
use crate::domain::text;
use crate::domain::verdict::{Signal, Verdict};
use crate::installation::Postroom;
use crate::store::Spending;
use crate::triage::plan::{Plan, Stored};

/// The agent can read on with `read_message`.
const MAX_TEXT_BYTES: usize = 12_000;

/// Adds the routes' runs to the plans of one batch.
pub struct Router<'a> {
    postroom: &'a Postroom,
    policy: &'a SourcePolicy,
    /// Read when the batch first needs it.
    spent: Option<Spending>,
    has_alerted: bool,
}

impl<'a> Router<'a> {
    pub fn new(postroom: &'a Postroom, policy: &'a SourcePolicy) -> Self {
        Self { postroom, policy, spent: None, has_alerted: false }
    }

    /// Each agent that a matching route names gets one run. Without a model or a budget, the plan stays as it is, and
    /// so passes the message itself on.
    pub async fn add_runs(&mut self, stored: &Stored<'_>, verdict: &Verdict, plan: &mut Plan) -> Result<()> {
        let (config, message) = (&self.postroom.config, stored.message);
        // An answer that is mailed to a watched mailbox must not wake the agent again.
        if !config.has_agent() || !message.event_type.is_correspondence() || verdict.has(Signal::OwnMail) {
            return Ok(());
        }
        let routes = config.routes.iter().filter(|route| route.matches(stored.source, message, verdict.label));
        let (with_agent, plain): (Vec<_>, Vec<_>) = routes.partition(|route| route.agent.is_some());
        if let Some(run) = &mut plan.run {
            // The operator's own event has its run already, for which the route only chooses the agent.
            let chosen =
                with_agent.first().filter(|_| !run.brief.answers_in_chat).and_then(|route| route.agent.clone());
            run.brief.agent = run.brief.agent.take().or(chosen);
            return Ok(());
        }
        for (agent, channels) in self.channels_by_agent(&with_agent) {
            if !self.take_from_budget().await? {
                break;
            }
            let is_wanted_plain = |to: &Destination| plain.iter().any(|route| names(route, to));
            plan.passed_on.retain(|it| !channels.contains(&it.destination) || is_wanted_plain(&it.destination));
            let rights = Rights { marked: true, view: self.view(), ..Rights::default() };
            let brief = Brief { agent: Some(agent.into()), rights, channels, routed: true, ..Brief::default() };
            // The id differs from that of an event's own run, whose answer the event's sender may be shown.
            let id = RunId::derive(&[stored.id.as_str(), "route", agent]);
            plan.routed.push(NewRun { message: Some(stored.id.clone()), ..NewRun::new(id, task(stored), brief) });
        }
        Ok(())
    }

    /// A route whose channels all lie outside the audience is not meant for this source.
    fn channels_by_agent<'r>(&self, routes: &[&'r Route]) -> BTreeMap<&'r str, Vec<Destination>> {
        let heard = |agent: &str, to: &Destination| {
            routes.iter().any(|route| route.agent.as_deref() == Some(agent) && names(route, to))
        };
        let with_channels = |route: &&'r Route| {
            let agent = route.agent.as_deref()?;
            let channels: Vec<_> = self.policy.audience.iter().filter(|to| heard(agent, to)).cloned().collect();
            (route.channels.is_empty() || !channels.is_empty()).then_some((agent, channels))
        };
        routes.iter().filter_map(with_channels).collect()
    }

    fn view(&self) -> View {
        match self.policy.audience.as_slice() {
            // The log may hear of every source, so it sets no bound.
            [Destination::Log] if self.policy.personal => View::Person(self.policy.person.id.clone()),
            [Destination::Log] => View::Shared,
            channels if self.policy.personal => View::Channels(channels.to_vec()),
            channels => View::Group(channels.to_vec()),
        }
    }

    async fn take_from_budget(&mut self) -> Result<bool> {
        let Postroom { config, store, .. } = self.postroom;
        let spent = match &mut self.spent {
            Some(spent) => spent,
            unread => unread.insert(store.routed_spending(midnight(config, Utc::now()), u64::MAX).await?),
        };
        let Some(why) = exhausted(config, spent) else {
            spent.runs += 1;
            return Ok(true);
        };
        if !std::mem::replace(&mut self.has_alerted, true) {
            // The day is in the alert's id, so each day has one.
            let cause = store.keys().hash("alert", format!("routed runs {}", midnight(config, Utc::now())));
            let subject = "The agent is over its daily budget".into();
            let summary = format!("Until midnight, routes pass their messages on without it. The cause: {why}.");
            let alert = Alert { cause: cause.as_str(), about: "agent", priority: Priority::Normal, subject, summary };
            store.plan(alert.to(config.team_channels()), Utc::now()).await?;
        }
        Ok(false)
    }
}

fn names(route: &Route, channel: &Destination) -> bool {
    matches!(channel, Destination::Channel(name) if route.channels.contains(name))
}

/// The owner's last midnight before `time`.
pub fn midnight(config: &Config, time: DateTime<Utc>) -> DateTime<Utc> {
    let zone = config.owner.timezone;
    let start = time.with_timezone(&zone).date_naive().and_time(NaiveTime::MIN);
    to_utc(start, zone).unwrap_or(start.and_utc())
}

/// Why no more runs may start today.
pub fn exhausted(config: &Config, spent: &Spending) -> Option<String> {
    let (runs, tokens) = config.agent.daily_budget();
    let (amount, key) = match spent {
        _ if spent.runs >= runs => (text::count(runs, "run"), "daily_runs"),
        _ if spent.tokens >= tokens => (text::count(tokens, "token"), "daily_tokens"),
        _ => return None,
    };
    Some(format!("routes have used today's budget of {amount}; to allow more, raise `{key}` under [agent]"))
}

/// If the run fails, this is what its channels get, so it has to read well by itself.
fn task(Stored { id, source, message, .. }: &Stored<'_>) -> String {
    let from = message.correspondent().map(|from| format!("From: {from}\n")).unwrap_or_default();
    let link = message.link.as_ref().map(|link| format!("Link: {link}\n")).unwrap_or_default();
    let words = format!("{from}Subject: {}\n{link}\n{}", message.subject, text::cut(&message.text, MAX_TEXT_BYTES));
    format!("The message {id} has come in from `{source}`:\n{}", quote("sender", &words))
}
