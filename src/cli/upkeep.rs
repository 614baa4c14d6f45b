//! `backup`, `restore`, `key`, `migrate` and `erase`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use serde_json::{Value, json};

use super::output::Output;
use super::{Exit, inspect};
use crate::backup;
use crate::config::{Config, ConfigError};
use crate::connector;
use crate::domain::id::MessageId;
use crate::domain::message::{Contact, guarded};
use crate::domain::scrub;
use crate::domain::text::count;
use crate::evidence::keys::{PUBLIC_KEY_FILE, RETIRED_KEYS_FILE};
use crate::installation::{self, Postroom};
use crate::store::{SQLITE_FILE, Store};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The archive to write. It holds mail and keys, unencrypted
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// What `postroom backup` wrote
    #[arg(required_unless_present = "in_place")]
    file: Option<PathBuf>,
    /// You have put an older database back yourself: record that, and put the bundles that came after it aside
    #[arg(long, conflicts_with_all = ["file", "replace"])]
    in_place: bool,
    /// Put the database, keys and bundles that are there now aside
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Carry on with a new key for signing bundles, after signer.key was lost or seen by others
    Replace {
        /// Replace a key that still works
        #[arg(long)]
        force: bool,
    },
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
    if let Err(lost) = store.keys().require_signer() {
        tracing::warn!("the backup holds no signing key: {lost}");
    }
    let file = file.display().to_string();
    done(out, json!({ "file": file }), format!("Wrote {file}. It holds mail and keys, so keep it private."))
}

pub async fn restore(args: RestoreArgs, config: Config, out: Output) -> Result<Exit> {
    let database = installation::database(&config).await?;
    let restored = match &args.file {
        Some(file) => backup::restore(&database, file, args.replace).await?,
        None => backup::restore_in_place(&database).await?,
    };
    let replaced = restored.replaced.map(|folder| folder.display().to_string());
    let time = inspect::local(restored.backup_at, config.owner.timezone);
    let what = if args.in_place {
        let bundles = replaced.as_ref().map_or("No bundle came after it, so none was put aside.".into(), |folder| {
            format!("The bundles that came after it are in {folder}.")
        });
        format!("Postroom carries on with the database that is there, whose last entry is from {time}. {bundles}")
    } else {
        let before = replaced.as_ref().map(|folder| format!(" What was there before is in {folder}."));
        format!("Restored the backup of {time}.{}", before.unwrap_or_default())
    };
    let words = format!(
        "{what}\nWhat may have been sent since then is not sent again. After the first run, `postroom status` lists it.\n\
         Mail that was archived since then stays archived, and is not in `postroom log`."
    );
    done(out, json!({ "backup_at": restored.backup_at, "replaced": replaced }), words)
}

pub async fn key(KeyCommand::Replace { force }: KeyCommand, config: Config, out: Output) -> Result<Exit> {
    let Postroom { store, database, .. } = installed(&config).await?;
    if store.keys().require_signer().is_ok() && !force {
        bail!(ConfigError("signer.key is in order; add --force to replace it all the same".into()));
    }
    backup::replace_signer(&store, &database).await?;
    let [public, retired] = [PUBLIC_KEY_FILE, RETIRED_KEYS_FILE].map(|name| config.data_dir.join(name));
    let words = format!(
        "Made a new signing key, and recorded that in the ledger.\nGive your reviewers {}. Earlier bundles verify with \
         {}.\nMake a new backup. If you run several nodes, copy the three signer files to each.",
        public.display(),
        retired.display()
    );
    done(out, json!({ "public_key": public, "retired_keys": retired }), words)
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

async fn queued_from(store: &Store, person: &str) -> Result<Vec<MessageId>> {
    let mut found = Vec::new();
    for id in store.queued_messages().await? {
        let Some(original) = store.original(&id).await? else { continue };
        let is_theirs = match guarded(|| connector::normalise(original.format, &original.raw)) {
            Ok(message) => {
                let mut senders = message.from.iter().chain(message.correspondent());
                senders.any(|sender| sender.address.to_lowercase() == person.to_lowercase())
            }
            Err(_) => Store::mentions(&original.raw, person),
        };
        found.extend(is_theirs.then_some(id));
    }
    Ok(found)
}

pub async fn erase(EraseArgs { person, dry_run }: EraseArgs, config: Config, out: Output) -> Result<Exit> {
    let person = &Contact::from_text(&person).address;
    if !person.trim_matches(['@', ':']).contains(['@', ':']) {
        bail!(ConfigError("give a whole address, such as kim@example.net or github:kim".into()));
    }
    let Postroom { store, .. } = installed(&config).await?;
    // The queue first, so that a message which triage finishes meanwhile is found one way or the other.
    let mut messages = queued_from(&store, person).await?;
    messages.extend(store.messages_from(person).await?);
    messages.sort();
    messages.dedup();
    if !dry_run {
        store.erase(person, &messages, Utc::now()).await?;
    }
    let mut left = Vec::new();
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
