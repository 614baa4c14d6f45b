//! Noticing that a channel, a calendar or a mailbox's actions fail, telling a person, and trying them again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::domain::action::{ActionKind, Destination, Intent};
use crate::domain::alert::{Alert, outage_summary};
use crate::domain::failure::FailureKind;
use crate::domain::notification::Priority;
use crate::domain::policy::Job;
use crate::evidence::entry::{Component, Fact, Role};
use crate::evidence::receipt::Receipts;
use crate::installation::{Postroom, calendars};
use crate::meeting::calendar::Span;
use crate::store::{Outage, Part};

const TICK: Duration = Duration::from_millis(250);
/// A calendar that works is read again after ten times `alert_after`, and at least this often.
const LONGEST_BETWEEN_CHECKS: Duration = Duration::from_secs(5 * 60);
const CHECKED_AHEAD: TimeDelta = TimeDelta::days(30);

/// A failing part, as people and the ledger know it.
struct Subject {
    /// An alert's subject when it stops, and when it recovers.
    headlines: [String; 2],
    name: String,
    component: Component,
    channels: Vec<Destination>,
    /// The source that it belongs to has stopped altogether, which has its own alert.
    is_covered: bool,
}

pub async fn for_ever(postroom: Arc<Postroom>) -> Result<()> {
    let following = async {
        loop {
            sleep(TICK).await;
            if let Err(error) = follow(&postroom).await {
                tracing::error!("cannot follow the health of channels, calendars and mailboxes: {error:#}");
                sleep(8 * TICK).await;
            }
        }
    };
    let checking = async {
        let mut all_at = Instant::now();
        loop {
            let all = all_at <= Instant::now();
            if all {
                all_at = Instant::now() + (10 * postroom.config.alert_after).min(LONGEST_BETWEEN_CHECKS);
            }
            if let Err(error) = check_calendars(&postroom, all).await {
                tracing::error!("cannot check the calendars: {error:#}");
            }
            sleep(2 * TICK).await;
        }
    };
    postroom.stop.run_until_cancelled(async { tokio::join!(following, checking) }).await;
    Ok(())
}

/// Reads each failing calendar that is due and, with `all`, each that works too, so that a dead one is noticed before
/// an invitation needs it.
pub async fn check_calendars(Postroom { config, store, connectors, .. }: &Postroom, all: bool) -> Result<()> {
    let now = Utc::now();
    let outages = store.outages(now).await?;
    let is_due = |name: &String| {
        let failing = outages.iter().find(|it| !it.recovered && it.part == Part::Calendar(name.clone()));
        failing.map(|outage| outage.is_due)
    };
    let listed = connectors.calendars.iter().filter(|it| is_due(&it.name).unwrap_or(all)).map(|it| {
        let person = it.owner.as_deref().and_then(|id| config.person(id)).unwrap_or(&config.owner);
        ((it.name.clone(), it.connector.clone(), true), person)
    });
    let relies_on_its_own = |source: &str| {
        config.policy(source).does(Job::Meetings) && connectors.calendars_of(config.person_of(source)).next().is_none()
    };
    let is_wanted = |source: &String| is_due(source).unwrap_or_else(|| all && relies_on_its_own(source));
    let own = connectors.sources.iter().filter(|it| is_wanted(&it.name)).filter_map(|it| {
        Some(((it.name.clone(), it.connector.clone().calendar()?, false), config.person_of(&it.name)))
    });
    let (due, receipts): (Vec<_>, _) = (listed.chain(own).collect(), Receipts::default());
    let window = Span { start: now, end: now + CHECKED_AHEAD };
    let mut readings = Vec::new();
    for (calendar, person) in due {
        readings.push(calendars::read(store, calendar, person, window, &receipts));
    }
    join_all(readings).await;
    Ok(())
}

/// Records and announces what has changed, and lets each failing destination be tried again when it is due.
pub async fn follow(postroom: &Postroom) -> Result<()> {
    announce(postroom).await?;
    let (store, now) = (&postroom.store, Utc::now());
    for outage in store.outages(now).await?.iter().filter(|outage| !outage.recovered) {
        // A channel stays unhealthy until it takes something, but a mailbox has only its actions to be judged by.
        if !store.probe(outage, now).await? && !matches!(outage.part, Part::Destination(Destination::Channel(_))) {
            let subject = subject(postroom, outage).await?;
            let alerts =
                subject.iter().filter(|_| outage.alerted).flat_map(|it| unproven(postroom, outage, it)).collect();
            let ended = subject.map(|it| Fact::HealthChanged { component: it.component, failure: None });
            store.forget_outage(outage, Vec::from_iter(ended), alerts, now).await?;
        }
    }
    Ok(())
}

pub async fn announce(postroom: &Postroom) -> Result<()> {
    let (Postroom { config, store, .. }, now) = (postroom, Utc::now());
    for outage in store.outages(now).await? {
        let is_overdue = outage.failure.kind == FailureKind::Blocked || outage.since + config.alert_after <= now;
        let wants_alert = if outage.recovered { outage.alerted } else { is_overdue && !outage.alerted };
        if outage.recorded && !outage.recovered && !wants_alert {
            continue;
        }
        let Some(subject) = subject(postroom, &outage).await? else {
            store.forget_outage(&outage, Vec::new(), Vec::new(), now).await?;
            continue;
        };
        let wants_alert = wants_alert && (outage.recovered || !subject.is_covered);
        let failure = (!outage.recovered).then_some(outage.failure.kind);
        // The ledger must have an outage's end if it has its beginning, and otherwise needs only one that still lasts.
        let fact = (outage.recovered == outage.recorded)
            .then(|| Fact::HealthChanged { component: subject.component.clone(), failure });
        let alerts = if wants_alert { alerts(postroom, &outage, &subject) } else { Vec::new() };
        if outage.recovered || fact.is_some() || wants_alert {
            store.announce_outage(&outage, Vec::from_iter(fact), alerts, now).await?;
        }
    }
    Ok(())
}

/// None for a part that is no longer configured.
async fn subject(Postroom { config, store, connectors, .. }: &Postroom, outage: &Outage) -> Result<Option<Subject>> {
    let plain = |what: &str, name: &str, component: &Component, channels| Subject {
        headlines: ["has stopped", "has recovered"].map(|change| format!("{what} {name} {change}")),
        name: name.into(),
        component: component.clone(),
        channels,
        is_covered: false,
    };
    let source = |name: &str| connectors.sources.iter().find(|source| source.name == name);
    Ok(match &outage.part {
        Part::Destination(Destination::Channel(name)) => {
            let channel = connectors.channels.iter().find(|channel| channel.name == *name);
            // Any other may be the only one that works. The failing one gets it too, as something to be tried with.
            let mut channels = config.all_channels();
            channels.extend((channels.len() == 1).then_some(Destination::Log));
            channel.map(|channel| plain("Channel", name, &channel.component, channels))
        }
        Part::Calendar(name) => match connectors.calendars.iter().find(|calendar| calendar.name == *name) {
            Some(calendar) => {
                let theirs =
                    calendar.owner.iter().filter_map(|id| config.person(id)).flat_map(|person| &person.channels);
                let mut channels = config.team_channels();
                let more: Vec<_> =
                    theirs.cloned().map(Destination::Channel).filter(|to| !channels.contains(to)).collect();
                channels.extend(more);
                Some(plain("Calendar", name, &calendar.component, channels))
            }
            None => source(name).map(|source| {
                let component = Component { role: Role::Calendar, ..source.component.clone() };
                plain("The calendar of source", name, &component, config.alert_channels(name))
            }),
        },
        Part::Destination(Destination::Mailbox(account) | Destination::Correspondent(account)) => {
            let name = store.ownerships(Some(account)).await?.pop().map(|(_, ownership)| ownership.source);
            let Some(source) = name.as_deref().and_then(source) else { return Ok(None) };
            let (name, what) = (&source.name, outage.kind.unwrap_or(ActionKind::Send));
            Some(Subject {
                headlines: [
                    format!("Source {name} cannot {what}"),
                    format!("Source {name} has recovered, and can {what} again"),
                ],
                name: name.clone(),
                component: Component { role: Role::Mailbox, ..source.component.clone() },
                channels: config.alert_channels(name),
                is_covered: store.has_stopped(name).await?,
            })
        }
        Part::Destination(Destination::Log) => None,
    })
}

fn alerts(postroom: &Postroom, outage: &Outage, subject: &Subject) -> Vec<Intent> {
    let [stopped, recovered] = &subject.headlines;
    let (headline, priority, advice) = match outage.recovered {
        true => (recovered, Priority::Normal, "what was waiting for it now goes ahead"),
        false => (stopped, Priority::High, outage.failure.text.as_str()),
    };
    alert(postroom, outage, subject, (headline.clone(), priority), advice)
}

/// Closes an announced outage that has no action left to be tried with.
fn unproven(postroom: &Postroom, outage: &Outage, subject: &Subject) -> Vec<Intent> {
    let what = outage.kind.unwrap_or(ActionKind::Send);
    let headline = format!("Source {} has nothing left to {what}", subject.name);
    let advice =
        "nothing waits for it now, so Postroom cannot tell whether it works. `postroom --preflight-only` checks it.";
    alert(postroom, outage, subject, (headline, Priority::Normal), advice)
}

fn alert(
    postroom: &Postroom,
    outage: &Outage,
    part: &Subject,
    (subject, priority): (String, Priority),
    advice: &str,
) -> Vec<Intent> {
    let cause = postroom.store.keys().hash("alert", format!("{subject} {}", outage.since));
    let summary = outage_summary(outage.since, postroom.config.owner.timezone, advice);
    Alert { cause: cause.as_str(), about: &part.name, priority, subject, summary }.to(part.channels.clone())
}
