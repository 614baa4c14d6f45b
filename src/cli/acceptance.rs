//! `acceptance`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::Utc;
use serde::Serialize;

use super::output::{Output, bad, column, good};
use super::{Exit, run};
use crate::acceptance::setup::{self, Accounts};
use crate::acceptance::{self, CampaignId, Options};
use crate::config::Config;
use crate::config::value::Period;
use crate::domain::action::Mode;
use crate::evidence::gates::Gate;
use crate::evidence::manifest::Status;
use crate::evidence::review;

#[derive(clap::Args)]
pub struct Args {
    /// The source to test [default: the only one that can send]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Where to send the mails; they must reach the source's inbox [default: its own address]
    #[arg(long, value_name = "ADDRESS")]
    recipient: Option<lettre::Address>,
    /// Names the run and its bundle's folder [default: the time and a random part]
    #[arg(long, value_name = "ID")]
    campaign_id: Option<CampaignId>,
    /// The Unipile account whose inbox is watched [default: the source's]
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = account_id)]
    listen_account_id: Option<String>,
    /// The Unipile account that sends [default: the one that is watched]
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = account_id)]
    sender_account_id: Option<String>,
    /// The Unipile account whose calendars answer [default: the configured calendars, else the watched account's]
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = account_id)]
    calendar_account_id: Option<String>,
    /// How long to wait for the copies, and for each other step; a bare number is seconds
    #[arg(long, value_name = "TIME", default_value = "180s")]
    poll_timeout: Period,
    /// How often to look for the copies; a bare number is seconds
    #[arg(long, value_name = "TIME", default_value = "5s")]
    poll_interval: Period,
    /// The folder to put the bundle in [default: bundles in data_dir]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Check the credentials and capabilities that the run needs, and send nothing
    #[arg(long)]
    pub preflight_only: bool,
}

/// An id may begin with a hyphen, so a forgotten one must not swallow `--preflight-only`.
fn account_id(text: &str) -> Result<String, &'static str> {
    let is_flag = text.starts_with("--") && !text.contains(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit());
    if is_flag || text.trim().is_empty() { Err("expected an account's id") } else { Ok(text.trim().to_owned()) }
}

#[derive(Serialize)]
struct Report<'a> {
    status: Status,
    bundle: &'a Path,
    campaign_id: &'a CampaignId,
    gates: &'a [Gate],
    why: &'a [String],
}

pub async fn run(args: Args, mut config: Config, out: Output) -> Result<Exit> {
    let parent = std::path::absolute(args.out.unwrap_or_else(|| config.bundles_dir()))?;
    let accounts =
        Accounts { listen: args.listen_account_id, sender: args.sender_account_id, calendar: args.calendar_account_id };
    setup::narrow(&mut config, args.source.as_deref(), accounts)?;
    if args.preflight_only {
        return run::preflight(&config, &parent, out).await;
    }
    if config.mode == Mode::Shadow {
        tracing::warn!(
            "shadow mode does not apply to the acceptance run: it acts on its own three mails, and no other"
        );
    }
    setup::drop_policies(&mut config);
    let options = Options {
        campaign: args.campaign_id.unwrap_or_else(|| CampaignId::generate(Utc::now())),
        recipient: args.recipient.map(|address| address.to_string()),
        timeout: args.poll_timeout.0,
        interval: args.poll_interval.0,
    };
    options.recipient.iter().for_each(|recipient| config.owner.add_address(recipient));

    // A closed terminal must not cost the bundle.
    let say = |progress: &str| drop(out.say(progress));
    let bundle = acceptance::run(config, &options, &parent, &say).await?;
    let review = review::show(&bundle)?;
    let (status, gates) = (review.summary.status, &review.summary.gates);
    out.print(&Report { status, bundle: &bundle, campaign_id: &options.campaign, gates, why: &review.why }, text)?;
    Ok(status.into())
}

fn text(report: &Report<'_>) -> String {
    let gates = (1..).zip(report.gates).map(|(number, gate)| {
        let word = column(gate.word(), 5);
        format!("{} {number}. {}\n", if gate.held { good(word) } else { bad(word) }, gate.sentence())
    });
    let conclusion = run::conclusion(report.status, report.bundle);
    format!("\n{}\n{}\n{conclusion}", gates.collect::<String>(), report.why.join("\n"))
}
