//! `hold`: the times that replies have promised.

use anyhow::{Context, Result};
use chrono::Utc;

use super::output::{Output, column};
use super::{Exit, inspect};
use crate::config::Config;
use crate::domain::case::Actor;
use crate::domain::text::{count, one_line};
use crate::store::{HoldView, Searched};

const PAGE: usize = 500;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the times that an approved or sent reply has accepted
    List,
    /// Free the times that the reply to a request holds
    Release {
        /// The request's id or seq, as `postroom hold list` shows it
        id: String,
    },
}

pub async fn run(command: Command, config: Config, out: Output) -> Result<Exit> {
    if let Command::Release { id } = command {
        let (postroom, id) = inspect::find(&config, &id).await?;
        let none = "this message holds no time; `postroom hold list` shows those that do";
        postroom.dispatcher().find_sent_acceptances(Searched::All).await?;
        let released = postroom.store.release_hold(&id.message.context(none)?, &Actor::Operator, Utc::now()).await?;
        out.print(&released.context(none)?, |hold| {
            let subject = one_line(hold.subject.as_deref().unwrap_or_default(), 120);
            format!("\"{subject}\" no longer holds its time. Its sender has not been told.")
        })?;
        return Ok(Exit::Done);
    }
    let line = |hold: &HoldView| {
        let local = |time| inspect::local(time, config.owner.timezone);
        let first = hold.times.first().map(|time| format!("{} to {}", local(time.start), local(time.end)));
        let more = (hold.times.len() > 1).then(|| format!("  and {}", count(hold.times.len() - 1, "later date")));
        let [from, subject] = [&hold.from, &hold.subject].map(|text| column(text.as_deref().unwrap_or_default(), 28));
        format!("{:>5}  {from}  {subject}  {}{}", hold.seq, first.unwrap_or_default(), more.unwrap_or_default())
    };
    let mut after = 0;
    if let Some(postroom) = inspect::open(&config).await? {
        postroom.dispatcher().find_sent_acceptances(Searched::All).await?;
        while let page @ [.., last] = postroom.store.holds(after, PAGE, Utc::now()).await?.as_slice() {
            page.iter().try_for_each(|hold| out.print(hold, line))?;
            after = last.seq;
        }
    }
    if after == 0 {
        inspect::say_empty("No time is held.", &config, out)?;
    }
    Ok(Exit::Done)
}
