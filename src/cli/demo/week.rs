//! A small team's last week, for `demo --serve`: its shared mailbox, its answers, and its work on the cases.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Days, TimeDelta, Utc};
use serde::Deserialize;

use crate::daemon::clocks;
use crate::domain::case::Actor;
use crate::domain::person::Person;
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;
use crate::store::CaseEdit;

pub const CONFIG: &str = include_str!("team.toml");
pub const FOLDER: &str = "Support";
const ADDRESS: &str = "support@example.com";

#[derive(Deserialize)]
struct Week {
    mail: Vec<Mail>,
}

#[derive(Deserialize)]
struct Mail {
    day: usize,
    minute: i64,
    from: String,
    subject: String,
    text: String,
    #[serde(default)]
    bulk: bool,
    answered: Option<u64>,
    case: Option<Work>,
}

#[derive(Deserialize)]
struct Work {
    taken_by: String,
    note: String,
    #[serde(default)]
    resolved: bool,
}

fn mails() -> Result<Vec<Mail>> {
    Ok(toml::from_str::<Week>(include_str!("week.toml"))?.mail)
}

/// Fills the shared Maildir and its Sent folder, with times in the last of `owner`'s working days.
pub fn write(dir: &Path, owner: &Person, now: DateTime<Utc>) -> Result<()> {
    let (inbox, sent) = (dir.join(FOLDER), dir.join(FOLDER).join(".Sent"));
    for part in ["new", "cur", "tmp"] {
        fs::create_dir_all(inbox.join(part))?;
        fs::create_dir_all(sent.join(part))?;
    }
    let days: Vec<_> = owner.shifts_from(now - Days::new(6)).take_while(|(_, end)| *end < now).collect();
    for (number, mail) in mails()?.iter().enumerate() {
        let Mail { day, minute, from, subject, text, bulk, .. } = mail;
        let at = match day.checked_sub(1) {
            Some(back) => days.iter().nth_back(back).context("the week is too short")?.0 + TimeDelta::minutes(*minute),
            None => now - TimeDelta::minutes(*minute),
        };
        let list = if *bulk { "List-Unsubscribe: <https://example.net/leave>\nPrecedence: bulk\n" } else { "" };
        let head = format!("From: {from}\nTo: {ADDRESS}\nSubject: {subject}\nMessage-ID: {}\n{list}", id(number));
        deliver(&inbox, number, at, &format!("{head}\n{text}\n"))?;
        // A complaint that has its answer when Postroom starts opens no case, so those answers come later.
        if mail.case.is_none() {
            answer(dir, owner, (number, mail), at)?;
        }
    }
    Ok(())
}

fn id(number: usize) -> String {
    format!("<week.{number}@example.net>")
}

/// Puts the answer to a mail that came `at` this time into Sent, if it has one.
fn answer(dir: &Path, owner: &Person, (number, mail): (usize, &Mail), at: DateTime<Utc>) -> Result<()> {
    let Mail { from, subject, answered: Some(minutes), .. } = mail else { return Ok(()) };
    let head = format!("From: {ADDRESS}\nTo: {from}\nSubject: Re: {subject}\nIn-Reply-To: {}", id(number));
    let at = owner.after_working(at, Duration::from_secs(60 * minutes));
    deliver(&dir.join(FOLDER).join(".Sent"), number, at, &format!("{head}\n\nThank you for writing.\n"))
}

fn deliver(folder: &Path, number: usize, at: DateTime<Utc>, mail: &str) -> Result<()> {
    let mut file = File::create(folder.join(format!("cur/{}.{number}.demo:2,S", at.timestamp())))?;
    write!(file, "Date: {}\n{mail}", at.to_rfc2822())?;
    Ok(file.set_modified(at.into())?)
}

/// Does to the cases what the team would have done, unless somebody has begun to work on them.
pub async fn work(dir: &Path, postroom: &Postroom) -> Result<()> {
    let Postroom { config, store, connectors, .. } = postroom;
    let cases = store.cases(None, 0, usize::MAX).await?;
    for (number, mail) in mails()?.iter().enumerate().filter(|_| cases.iter().all(|case| case.assignee.is_none())) {
        let case = cases.iter().find(|case| case.subject == mail.subject);
        let Some((case, Work { taken_by, note, resolved })) = case.zip(mail.case.as_ref()) else { continue };
        answer(dir, &config.owner, (number, mail), case.since)?;
        for source in &connectors.sources {
            clocks::look(postroom, &*source.connector, &Receipts::default()).await?;
        }
        let edits = [CaseEdit::Take, CaseEdit::Note { text: note.clone(), key: "demo".into() }];
        for edit in edits.into_iter().chain(resolved.then_some(CaseEdit::Resolve { seen: None })) {
            store.edit_case(&case.id, edit, &Actor::Person(taken_by.clone()), Utc::now()).await?;
        }
    }
    Ok(())
}
