//! `backtest`: what Postroom would have done with the last months' mail.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use chrono::{TimeDelta, Utc};
use chrono_tz::Tz;

use super::moment::moment;
use super::output::{self, Output, bad, column, doubtful, good};
use super::{Exit, inspect};
use crate::backtest::{self, Judged, Options, Report};
use crate::config::{Config, ConfigError};
use crate::connector::Connectors;
use crate::evidence::keys::Keys;
use crate::rule::Correction;
use crate::text::count;

const DAYS: i64 = 90;
const LIMIT: usize = 10_000;
const SHOWN: usize = 10;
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
    let mailboxes = connectors.sources.iter().filter(|source| source.connector.history().is_some());
    let sources: Vec<_> = mailboxes.filter(|it| args.source.as_ref().is_none_or(|name| *name == it.name)).collect();
    if sources.is_empty() {
        bail!(ConfigError(match args.source {
            Some(name) => format!("no IMAP, Maildir or Unipile source is named `{name}`"),
            None => "there is no mailbox to read; add an IMAP, Maildir or Unipile [[source]]".into(),
        }));
    }
    let corrections = match inspect::open(config).await? {
        Some(postroom) => postroom.store.corrections(0, usize::MAX).await?,
        None => Vec::new(),
    };
    let options = Options {
        since: since.unwrap_or_else(|| Utc::now() - TimeDelta::days(DAYS)),
        limit: args.limit.unwrap_or(LIMIT),
        corrections: corrections
            .into_iter()
            .map(|it| (it.sender, Correction { was: it.was, label: it.label }))
            .collect(),
    };
    backtest::run(config, &sources, &options, &output::progress_bar("connecting")).await
}

fn describe(report: &Report, zone: Tz) -> String {
    let Report { messages, archive, escalate, mistakes, answered, flagged, .. } = report;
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
    lines.push(format!("\nIt would have archived {}.", count(archive.len(), "mail")));
    lines.extend(senders.iter().take(SHOWN).map(|(sender, mails)| format!("  {mails:>5}  {}", column(sender, 60))));
    lines.extend(more(senders.len(), SHOWN).map(|line| line.replace("more", "more senders")));

    lines.push(format!("\nIt would have escalated {}.", count(escalate.len(), "mail")));
    lines.extend(escalate.iter().take(SHOWN).map(row).chain(more(escalate.len(), SHOWN)));

    if answered + flagged == 0 {
        lines.push(format!("\n{}", doubtful("None of this mail is answered or flagged, so judge the lists yourself.")));
    } else if mistakes.is_empty() {
        lines.push(format!("\n{}", good("It would have archived nothing that you answered or flagged.")));
    } else {
        let heading = format!("It would have archived {} that you answered or flagged:", count(mistakes.len(), "mail"));
        lines.push(format!("\n{}", bad(heading)));
        let deed = |mail: &Judged| format!("{}  {}", row(mail), if mail.answered { "answered" } else { "flagged" });
        lines.extend(mistakes.iter().take(MISTAKES_SHOWN).map(deed).chain(more(mistakes.len(), MISTAKES_SHOWN)));
        lines.push("A sender whom you answered is safe from then on. To keep another's mail, add:".into());
        lines.push("  [[rule]]\n  sender = \"ADDRESS\"\n  keep = true".into());
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}
