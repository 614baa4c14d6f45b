//! The daily digest, and the weekly report. A digest's action's id follows from the date, so each day has one, whoever plans it and however often.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveTime, Utc};
use chrono_tz::Tz;

use crate::config::Config;
use crate::domain::action::{Action, ActionKind, Destination, Intent, Mode};
use crate::domain::id::NotificationId;
use crate::domain::local_time::to_utc;
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::rights::View;
use crate::domain::text::count;
use crate::installation::Postroom;
use crate::installation::report::{Report, list_line};
use crate::store::{Overview, Store};

const TICK: Duration = Duration::from_secs(20);
/// All of its lists fit into the shortest of the services' limits.
const LISTED: usize = 5;
const LISTED_OVERDUE: usize = 10;

pub async fn daily(postroom: Arc<Postroom>) -> Result<()> {
    let mut planned = None;
    loop {
        match plan(&postroom, planned).await {
            Ok(day) => planned = day,
            Err(error) => tracing::error!("cannot write the digest: {error:#}"),
        }
        if postroom.stop.run_until_cancelled(tokio::time::sleep(TICK)).await.is_none() {
            return Ok(());
        }
    }
}

/// Plans today's digest once its time has come, and returns the last day that has one.
pub async fn plan(postroom: &Postroom, planned: Option<NaiveDate>) -> Result<Option<NaiveDate>> {
    let (Postroom { config, store, .. }, now) = (postroom, Utc::now());
    let (Some(digest), zone) = (&config.digest, config.owner.timezone) else { return Ok(None) };
    let day = now.with_timezone(&zone).date_naive();
    let [since, until] = [day - Days::new(1), day].map(|day| moment(day, digest.at.0, zone));
    if now < until || planned == Some(day) {
        return Ok(planned);
    }
    let cause = store.keys().hash("digest", day.to_string());
    let (id, subject) = (NotificationId::derive(&[cause.as_str()]), format!("Digest for {}", day.format("%-d %B %Y")));
    let channels = match digest.notify.as_slice() {
        [] => config.all_channels(),
        names => names.iter().cloned().map(Destination::Channel).collect(),
    };
    let (mut digests, mut reports) = (Vec::new(), Vec::new());
    for to in channels {
        // Each channel's digest covers the sources that it may hear of.
        let view = View::Channels(vec![to.clone()]);
        let (heard, store) = (config.sources_in(&view), store.seen_by(view));
        let words = words(config, &store, &heard, (since, until)).await?;
        let quotes: Vec<_> = store.ownerships(None).await?.into_iter().map(|(account, _)| account).collect();
        if digest.weekly.0 == Some(day.weekday()) {
            let (cause, week) =
                (format!("{} report", cause.as_str()), Report::of_week(config, &store, until, now).await?);
            let subject = format!("The week to {}", day.format("%-d %B %Y"));
            let (id, kind) = (NotificationId::derive(&[&cause]), NotificationKind::Report);
            let notification = Notification {
                quotes: quotes.clone(),
                ..Notification::new(id, kind, "digest", subject, week.to_string())
            };
            reports.push(Intent::new(&cause, None, to.clone(), "digest", Action::Alert { notification }));
        }
        let notification = Notification {
            quotes,
            ..Notification::new(id.clone(), NotificationKind::Digest, "digest", subject.clone(), words)
        };
        // As an alert, since it is for the operator and so goes out in shadow mode too.
        digests.push(Intent::new(cause.as_str(), None, to, "digest", Action::Alert { notification }));
    }
    store.plan_due([digests, reports].concat(), until, now).await?;
    Ok(Some(day))
}

fn moment(day: NaiveDate, time: NaiveTime, zone: Tz) -> DateTime<Utc> {
    let local = day.and_time(time);
    to_utc(local, zone).unwrap_or(local.and_utc())
}

async fn words(
    config: &Config,
    store: &Store,
    sources: &[&str],
    span: (DateTime<Utc>, DateTime<Utc>),
) -> Result<String> {
    let tallies = store.tallies(span.0, span.1).await?;
    let sum = |name: &str| tallies.iter().filter(|tally| tally.name == name).map(|tally| tally.count).sum::<u64>();
    let mut lines = Vec::new();
    let shadowed: Vec<_> = sources.iter().copied().filter(|name| config.mode_of(name) == Mode::Shadow).collect();
    if config.mode == Mode::Shadow && shadowed.len() == sources.len() {
        lines.push("Shadow mode: Postroom is not acting. `postroom mode act` lets it.\n".to_owned());
    } else if !shadowed.is_empty() {
        lines.push(format!("Shadow mode: Postroom is not acting on {}.\n", shadowed.join(", ")));
    }
    for (kind, done) in
        [(ActionKind::Archive, "archived"), (ActionKind::Draft, "drafted"), (ActionKind::Escalate, "escalated")]
    {
        lines.push(match (sum(&kind.to_string()), sum(&format!("shadow {kind}"))) {
            (real, 0) => format!("{real} {done}"),
            (0, planned) => format!("{planned} would have been {done}"),
            (real, planned) => format!("{real} {done}, and {planned} more would have been"),
        });
        for message in store.acted_on(kind, span, LISTED).await? {
            lines.push(list_line(message.seq, message.subject.as_deref(), 50, message.from.as_deref()));
        }
    }

    lines.extend(super::pulls::digest(store, sources, span).await?);

    let (unanswered, overdue) = store.count_unanswered(Utc::now()).await?;
    lines.extend((overdue > 0).then(|| format!("\n{} overdue for an answer", count(overdue, "message"))));
    for message in store.unanswered(Some(Utc::now()), 0, LISTED_OVERDUE).await? {
        lines.push(list_line(message.seq, message.subject.as_deref(), 40, message.from.as_deref()));
    }
    lines.extend((overdue > LISTED_OVERDUE as u64).then(|| "  `postroom unanswered --overdue` lists them all.".into()));

    let Overview { messages, actions, cases, approvals, sources, .. } = store.overview(sources, Utc::now()).await?;
    let waiting = [
        (unanswered, "unanswered message"),
        (cases.open, "open case"),
        (approvals.pending, "approval"),
        (actions.failed, "failed action"),
        (actions.unknown, "unknown action"),
        (actions.retrying, "retrying action"),
        (messages.quarantined, "quarantined message"),
        (sources.iter().filter(|source| source.error.is_some()).count() as u64, "stopped source"),
    ];
    let waiting: Vec<_> = waiting.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    lines.push(if waiting.is_empty() {
        "\nNothing waits.".into()
    } else {
        format!("\nStill waiting: {}.", waiting.join(", "))
    });
    Ok(lines.join("\n"))
}
