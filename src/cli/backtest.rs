//! `backtest`: what Postroom would have done with the last months' mail.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use chrono::{TimeDelta, Utc};
use chrono_tz::Tz;

use super::moment::moment;
use super::output::{self, Output, bad, column, good, uncertain};
use super::{Exit, inspect};
use crate::backtest::{self, Judged, Options, Report};
use crate::config::{Config, ConfigError};
use crate::connector::Connectors;
use crate::domain::text::count;
use crate::evidence::keys::Keys;

const DAYS: i64 = 90;
const LIMIT: usize = 10_000;
const SHOWN: usize = 20;
const SENDERS_SHOWN: usize = 5;
const MISTAKES_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// A date such as 2027-03-04, or a span such as 6months [default: 90d]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Read only this source
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Read at most this many of each folder's newest mails [default: 10000]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub async fn run(args: Args, config: Config, out: Output) -> Result<Exit> {
    out.print(&report(args, &config).await?, |report| describe(report, config.owner.timezone))?;
    Ok(Exit::Done)
}

/// It needs no data folder, and makes none.
async fn report(args: Args, config: &Config) -> Result<Report> {
    let since = moment("--since", args.since.as_deref(), config.owner.timezone)?;
    let connectors = Connectors::new(config, &Arc::new(Keys::ephemeral()?))?;
    let mailboxes = connectors.sources.iter().filter(|source| source.connector.mailbox().is_some());
    let sources: Vec<_> = mailboxes.filter(|it| args.source.as_ref().is_none_or(|name| *name == it.name)).collect();
    if sources.is_empty() {
        bail!(ConfigError(match args.source {
            Some(name) => format!("no mailbox is named `{name}`"),
            None => "there is no mailbox to read; add an IMAP, Graph, Maildir or Unipile [[source]]".into(),
        }));
    }
    let options = Options {
        since: since.unwrap_or_else(|| Utc::now() - TimeDelta::days(DAYS)),
        limit: args.limit.unwrap_or(LIMIT),
        installation: inspect::open(config).await?,
    };
    backtest::run(config, &sources, &options, &output::progress_bar("connecting")).await
}

fn describe(report: &Report, zone: Tz) -> String {
    let Report { messages, archive, escalate, near_misses, mistakes, answered, flagged, .. } = report;
    let since = report.since.with_timezone(&zone).format("%Y-%m-%d");
    let mut lines = vec![format!(
        "Read {} since {since}, and {}. Nothing was changed.",
        count(*messages, "received mail"),
        count(report.sent, "sent mail")
    )];
    if report.left_out > 0 {
        lines.push(format!("Left out: {}. A higher --limit reads them.", count(report.left_out, "older mail")));
    }
    if report.unreadable > 0 {
        lines.push(format!("Unreadable, and so left alone: {}.", count(report.unreadable, "mail")));
    }
    if *messages == 0 {
        return lines.join("\n") + "\nAn earlier --since looks further back.";
    }
    let labels: Vec<_> = report.labels.iter().map(|(label, mails)| format!("{mails} {label}")).collect();
    lines.push(format!("Labels: {}. You answered {answered} and flagged {flagged}.", labels.join(", ")));

    let row = |mail: &Judged| {
        let (day, from) = (mail.arrived.with_timezone(&zone).format("%Y-%m-%d"), mail.from.as_deref().unwrap_or("?"));
        format!("  {day}  {}  {}", column(from, 36), column(&mail.subject, 44))
    };
    let more =
        |all: usize, shown: usize| (all > shown).then(|| format!("  and {} more; --json lists all", all - shown));

    let mut senders = BTreeMap::<_, usize>::new();
    archive.iter().for_each(|mail| *senders.entry(mail.from.as_deref().unwrap_or("?")).or_default() += 1);
    let mut senders = Vec::from_iter(senders);
    senders.sort_by_key(|(_, mails)| std::cmp::Reverse(*mails));
    let with_chance = |mail: &Judged, chance: f64| format!("{}  {:>3.0}%", row(mail), 100.0 * chance);
    lines.push(format!("\nIt would have archived {}.", count(archive.len(), "mail")));
    if !archive.is_empty() {
        lines.push("The least certain first:".into());
        lines.extend(archive.iter().take(SHOWN).map(|mail| with_chance(mail, mail.confidence)));
    }
    if let Some(more) = more(archive.len(), SHOWN) {
        lines.extend([more, "Most came from:".into()]);
        let sender = |(sender, mails): &(&str, usize)| format!("  {mails:>5}  {}", column(sender, 60));
        lines.extend(senders.iter().take(SENDERS_SHOWN).map(sender));
    }

    lines.push(format!("\nIt would have escalated {}.", count(escalate.len(), "mail")));
    lines.extend(escalate.iter().take(SHOWN).map(row).chain(more(escalate.len(), SHOWN)));
    if !near_misses.is_empty() {
        lines.push(format!(
            "\nNear misses: {} with this chance of being a complaint.",
            count(near_misses.len(), "mail")
        ));
        lines.extend(near_misses.iter().take(SHOWN).map(|mail| with_chance(mail, mail.complaint_chance)));
        lines.extend(more(near_misses.len(), SHOWN));
    }

    if answered + flagged == 0 {
        lines
            .push(format!("\n{}", uncertain("None of this mail is answered or flagged, so judge the lists yourself.")));
    } else if mistakes.is_empty() {
        lines.push(format!("\n{}", good("It would have archived nothing that you answered or flagged.")));
    } else {
        let heading = format!("It would have archived {} that you answered or flagged:", count(mistakes.len(), "mail"));
        lines.push(format!("\n{}", bad(heading)));
        let line = |mail: &Judged| format!("{}  {}", row(mail), if mail.answered { "answered" } else { "flagged" });
        lines.extend(mistakes.iter().take(MISTAKES_SHOWN).map(line).chain(more(mistakes.len(), MISTAKES_SHOWN)));
        lines.push("A sender whom you answered is safe from then on. To keep another's mail, add:".into());
        lines.push("  [[rule]]\n  sender = \"ADDRESS\"\n  keep = true".into());
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}
