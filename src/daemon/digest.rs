//! The daily digest. Its action's id follows from the date, so each day has one, whoever plans it and however often.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Days, NaiveDate, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;

use crate::action::{Action, ActionKind, Destination, Intent, Mode, Notification, NotificationKind};
use crate::id::NotificationId;
use crate::installation::Postroom;
use crate::store::Overview;
use crate::text::{count, one_line};

const TICK: Duration = Duration::from_secs(20);
/// Three such lists fit into the shortest of the services' limits.
const LISTED: usize = 5;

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
    let notification =
        Notification::new(id, NotificationKind::Digest, "digest", subject, words(postroom, (since, until)).await?);
    let channels = match digest.notify.as_slice() {
        [] => config.notified(),
        names => names.iter().cloned().map(Destination::Channel).collect(),
    };
    // As an alert, since it is for the operator and so goes out in shadow mode too.
    let alert =
        |to| Intent::new(cause.as_str(), None, to, "digest", Action::Alert { notification: notification.clone() });
    store.plan_due(channels.into_iter().map(alert).collect(), until, now).await?;
    Ok(Some(day))
}

/// A time that the clocks skip comes an hour later.
fn moment(day: NaiveDate, time: NaiveTime, zone: Tz) -> DateTime<Utc> {
    let local = day.and_time(time);
    let found = [local, local + TimeDelta::hours(1)].into_iter().find_map(|at| at.and_local_timezone(zone).earliest());
    found.map_or(local.and_utc(), |at| at.to_utc())
}

async fn words(postroom: &Postroom, span: (DateTime<Utc>, DateTime<Utc>)) -> Result<String> {
    let Postroom { config, store, .. } = postroom;
    let tallies = store.tallies(span.0, span.1).await?;
    let sum = |name: &str| tallies.iter().filter(|tally| tally.name == name).map(|tally| tally.count).sum::<u64>();
    let mut lines = Vec::new();
    if config.mode == Mode::Shadow {
        lines.push("Shadow mode: Postroom is not acting. `postroom mode act` lets it.\n".to_owned());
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
            let [subject, from] =
                [(message.subject, 50), (message.from, 30)].map(|(text, n)| one_line(&text.unwrap_or_default(), n));
            lines.push(format!("  {}: {subject} ({from})", message.seq));
        }
    }

    let Overview { messages, actions, cases, approvals, sources } =
        store.overview(&config.source_names(), Utc::now()).await?;
    let waiting = [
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
