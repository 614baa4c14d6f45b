//! `case`: listing complaints, and working on one.

use anyhow::{Context, Result};
use chrono::Utc;
use chrono_tz::Tz;
use serde::Serialize;

use super::output::{Output, bad, column, good, uncertain};
use super::{Exit, inspect};
use crate::config::{Config, ConfigError};
use crate::domain::case::{Actor, CaseState};
use crate::domain::id;
use crate::domain::text::{self, one_line};
use crate::installation::cases;
use crate::store::{CaseEdit, CaseNote, CaseView, MessageView};

const PAGE: usize = 500;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the cases, oldest first
    List {
        /// Only those that are open, acknowledged or resolved
        #[arg(long)]
        state: Option<CaseState>,
    },
    /// Show a case with its messages and notes
    Show(Which),
    /// Take a case, so that it is not raised again
    Ack(Which),
    /// Close a case; a follow-up opens it again
    Resolve(Which),
    /// Hand a case to a person
    Assign {
        #[command(flatten)]
        case: Which,
        /// A person's id, or `nobody`
        person: String,
    },
    /// Let a case rest, and have it raised again later
    Snooze {
        #[command(flatten)]
        case: Which,
        /// A span such as 2h or 3d, tomorrow, a day such as 2027-03-04, or a time such as "2027-03-04 09:00"
        until: String,
    },
    /// Open a case again
    Reopen(Which),
    /// Add a note for the team, which the customer never sees
    Note {
        #[command(flatten)]
        case: Which,
        text: String,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// The case's number or id
    id: String,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    case: CaseView,
    conversation: Vec<MessageView>,
    notes: Vec<CaseNote>,
}

pub async fn run(command: Command, config: Config, out: Output) -> Result<Exit> {
    let (postroom, zone, now) = (inspect::open(&config).await?, config.owner.timezone, Utc::now());
    let Which { id } = match &command {
        Command::Show(case) | Command::Ack(case) | Command::Resolve(case) | Command::Reopen(case) => case,
        Command::Assign { case, .. } | Command::Snooze { case, .. } | Command::Note { case, .. } => case,
        Command::List { state } => {
            let mut after = 0;
            while let Some(postroom) = &postroom
                && let page @ [.., last] = postroom.store.cases(*state, after, PAGE).await?.as_slice()
            {
                page.iter().try_for_each(|case| out.print(case, |case| line(case, zone)))?;
                after = last.seq;
            }
            return if after == 0 { inspect::say_empty("No cases.", &config, out) } else { Ok(()) }
                .map(|()| Exit::Done);
        }
    };
    let unknown = || format!("there is no case {}; `postroom case list` shows them", one_line(id, 60));
    let store = &postroom.with_context(unknown)?.store;
    let case = store.case(id).await?.with_context(unknown)?;
    let edit = match &command {
        Command::Ack(_) => Ok(CaseEdit::Take),
        Command::Resolve(_) => Ok(CaseEdit::Resolve { seen: None }),
        Command::Assign { person, .. } => cases::assign(&config, &case, person),
        Command::Snooze { .. } if case.state == CaseState::Resolved => {
            anyhow::bail!("the case is resolved; `postroom case reopen {}` opens it again", case.seq)
        }
        Command::Snooze { until, .. } => cases::snooze(until, &config.owner, now),
        Command::Reopen(_) => Ok(cases::reopen(&config, &case, now)),
        Command::Note { text, .. } => cases::note(text, id::random()),
        Command::List { .. } | Command::Show(_) => {
            let (conversation, notes) = (store.messages_of(&case, usize::MAX).await?, store.notes_of(&case).await?);
            out.print(&Shown { case, conversation, notes }, |shown| in_full(shown, zone))?;
            return Ok(Exit::Done);
        }
    };
    let edited = store.edit_case(&case.id, edit.map_err(ConfigError)?, &Actor::Operator, now).await?;
    out.print(&edited.with_context(unknown)?.1, |case| line(case, zone))?;
    Ok(Exit::Done)
}

fn line(case: &CaseView, zone: Tz) -> String {
    let state = column(&case.state.to_string(), 12);
    let state = match case.state {
        CaseState::Open => bad(state),
        CaseState::Acknowledged => uncertain(state),
        CaseState::Resolved => good(state),
    };
    let assignee = column(case.assignee.as_deref().unwrap_or("-"), 8);
    let (from, subject) = (column(case.from.as_deref().unwrap_or_default(), 24), column(&case.subject, 36));
    let snooze = case.snoozed_until.map(|until| format!("  snoozed until {}", inspect::local(until, zone)));
    let (orders, snooze) = (one_line(&case.order_ids.join(", "), 60), snooze.unwrap_or_default());
    format!("{:>4}  {state}  {assignee}  {from}  {subject}  {orders}{snooze}", case.seq).trim_end().to_owned()
}

fn in_full(Shown { case, conversation, notes }: &Shown, zone: Tz) -> String {
    let messages = conversation.iter().map(|message| {
        let [from, subject] =
            [&message.from, &message.subject].map(|it| one_line(it.as_deref().unwrap_or_default(), 80));
        (message.received_at, format!("Message {} from {from}: {subject}", message.seq))
    });
    let notes = notes.iter().map(|CaseNote { at, author, text }| {
        (*at, format!("Note by {}: {}", author.as_deref().unwrap_or("the operator"), text::lines(text)))
    });
    let mut story: Vec<_> = messages.chain(notes).collect();
    story.sort_by_key(|(at, _)| *at);
    let story = story.into_iter().map(|(at, what)| format!("\n{}  {what}", inspect::local(at, zone)));
    format!("{}\n{}", line(case, zone), story.collect::<String>())
}
