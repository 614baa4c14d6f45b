//! `backup`, `restore`, `migrate` and `erase`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use serde_json::{Value, json};

use super::output::Output;
use super::{Exit, inspect};
use crate::config::{Config, ConfigError};
use crate::installation::{self, Postroom};
use crate::message::Person;
use crate::store::SQLITE_FILE;
use crate::text::count;
use crate::{backup, scrub};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The archive to write. It holds mail and keys, unencrypted
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    file: PathBuf,
    /// Put the database, keys and bundles that are there now aside
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Args)]
pub struct MigrateArgs {
    /// An empty PostgreSQL database. Give its password in PGPASSWORD, so that `ps` does not show it
    #[arg(long, value_name = "URL")]
    to: String,
}

#[derive(clap::Args)]
pub struct EraseArgs {
    /// A mail address, or a sender in a chat as `postroom why` shows it
    person: String,
    /// Only count the messages
    #[arg(long)]
    dry_run: bool,
}

async fn installed(config: &Config) -> Result<Postroom> {
    inspect::open(config).await?.with_context(|| format!("nothing is stored in {} yet", config.data_dir.display()))
}

fn done(out: Output, mut fields: Value, words: String) -> Result<Exit> {
    fields.as_object_mut().map(|fields| fields.insert("status".into(), "completed".into()));
    out.print(&fields, |_| words.clone()).map(|()| Exit::Done)
}

pub async fn backup(BackupArgs { file }: BackupArgs, config: Config, out: Output) -> Result<Exit> {
    let Postroom { store, database, .. } = installed(&config).await?;
    backup::write(&store, &database, &file).await?;
    let file = file.display().to_string();
    done(out, json!({ "file": file }), format!("Wrote {file}. It holds mail and keys, so keep it private."))
}

pub async fn restore(RestoreArgs { file, replace }: RestoreArgs, config: Config, out: Output) -> Result<Exit> {
    let restored = backup::restore(&installation::database(&config).await?, &file, replace).await?;
    let replaced = restored.replaced.map(|folder| folder.display().to_string());
    let words = format!(
        "Restored the backup of {}.{}\nWhat may have been sent since then is not sent again. After the first run, `postroom status` lists it.\nMail that was archived since then stays archived, and is not in `postroom log`.",
        inspect::local(restored.backup_at, config.owner.timezone),
        replaced.iter().map(|folder| format!(" What was there before is in {folder}.")).collect::<String>(),
    );
    done(out, json!({ "backup_at": restored.backup_at, "replaced": replaced }), words)
}

pub async fn migrate(MigrateArgs { to }: MigrateArgs, config: Config, out: Output) -> Result<Exit> {
    if config.database.is_some() {
        bail!(ConfigError("`migrate` moves a SQLite installation; set `database` only afterwards".into()));
    }
    scrub::register(&to);
    let Postroom { store, database, .. } = installed(&config).await?;
    let rows = backup::migrate(&store, &database, to.into()).await?;
    let old = config.data_dir.join(SQLITE_FILE);
    let words = format!(
        "Copied {rows} rows, and read each back.\nNow set `database` to that URL, start Postroom, and delete {}.",
        old.display()
    );
    done(out, json!({ "rows": rows }), words)
}

pub async fn erase(EraseArgs { person, dry_run }: EraseArgs, config: Config, out: Output) -> Result<Exit> {
    let person = &Person::from_text(&person).address;
    if !person.trim_matches(['@', ':']).contains(['@', ':']) {
        bail!(ConfigError("give a whole address, such as kim@example.net or github:kim".into()));
    }
    let Postroom { store, .. } = installed(&config).await?;
    let messages = store.messages_from(person).await?;
    if !dry_run {
        store.erase(person, &messages, Utc::now()).await?;
    }
    let mut left = Vec::new();
    if let queued @ 1.. = store.overview(&[], Utc::now()).await?.messages.queued {
        left.push(format!(
            "{} whose sender is not known yet; erase again once the queue is empty",
            count(queued, "queued message")
        ));
    }
    if let marked @ 1.. = store.timers(0, usize::MAX).await?.iter().filter(|timer| timer.marked).count() {
        let timers = count(marked, "timer");
        left.push(format!("{timers} that the agent set after reading outside text; see `postroom timer list`"));
    }
    if std::fs::read_dir(config.workspace_dir()).is_ok_and(|mut files| files.next().is_some()) {
        left.push(format!("the agent's files in {}; look through them", config.workspace_dir().display()));
    }
    for name in
        std::fs::read_dir(&config.data_dir)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned())
    {
        if name.starts_with(backup::REPLACED)
            || name.starts_with(".copy-")
            || (name == SQLITE_FILE && config.database.is_some())
        {
            left.push(format!("the older copy in {}; delete it", config.data_dir.join(name).display()));
        }
    }
    let verb = if dry_run { "Would erase" } else { "Erased" };
    let hint = if messages.is_empty() {
        "Give the sender as `postroom why` shows it."
    } else {
        "That includes their actions and cases."
    };
    let erased = count(messages.len(), "message");
    let words = format!("{verb} {erased}. {hint} The mailbox itself, and backups, are not touched.");
    let words = left.iter().fold(words, |words, left| format!("{words}\nLeft: {left}."));
    done(out, json!({ "messages": messages.len(), "dry_run": dry_run, "left": left }), words)
}
