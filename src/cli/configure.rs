//! `mode` and `config`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::json;

use super::Exit;
use super::output::{Output, bad, good, uncertain};
use crate::config::secret::Secret;
use crate::config::{Config, ConfigError, NO_SOURCE, dotenv, edit};
use crate::connector::Connectors;
use crate::domain::action::Mode;
use crate::evidence::keys::Keys;

#[derive(clap::Args)]
pub struct ModeArgs {
    /// Leave it out to see the mode
    #[arg(ignore_case = true)]
    mode: Option<Switch>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Switch {
    /// Archive, draft and escalate
    Act,
    /// Decide and record, and perform nothing
    Shadow,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Read the configuration and look for its secrets; contacts nothing and runs no command
    Check,
    /// Print the JSON Schema of postroom.toml, for an editor
    Schema,
}

pub fn mode(args: ModeArgs, config: Config, out: Output) -> Result<Exit> {
    let mode = match args.mode {
        Some(Switch::Act) => Mode::Act,
        Some(Switch::Shadow) => Mode::Shadow,
        None => config.mode,
    };
    let changed = mode != config.mode;
    match &config.file {
        Some(file) if changed || args.mode.is_some() && !config.mode_is_stated => edit::set_mode(file, mode)?,
        None if args.mode.is_some() => {
            bail!(ConfigError("there is no postroom.toml; `postroom init` writes one".into()))
        }
        _ => {}
    }
    out.print(&json!({ "mode": mode, "changed": changed, "file": config.file }), |_| describe(mode))?;
    exceptions(&config, mode).try_for_each(|exception| out.say(exception))?;
    if changed {
        out.say(format!(
            "If a daemon is running, it stays in {} mode until you restart it or send it SIGHUP (`systemctl reload postroom`).",
            config.mode
        ))?;
    }
    if changed && mode == Mode::Act {
        out.say("What shadow mode planned is not performed: only new mail is acted on.")?;
    }
    Ok(Exit::Done)
}

/// The sources whose own `mode` differs from the top level's.
fn exceptions(config: &Config, mode: Mode) -> impl Iterator<Item = String> {
    config.source_names().into_iter().filter_map(move |name| {
        let own = config.policies.get(name)?.mode.filter(|own| *own != mode)?;
        Some(format!("The source `{name}` is in {own} mode all the same, by a `mode` line of its own."))
    })
}

fn describe(mode: Mode) -> String {
    match mode {
        Mode::Act => format!("Mode      {}: Postroom archives, drafts and escalates", good(mode)),
        Mode::Shadow => format!("Mode      {}: Postroom decides and records, and does not act", uncertain(mode)),
    }
}

#[derive(Serialize)]
struct Checked {
    status: &'static str,
    file: Option<PathBuf>,
    mode: Mode,
    data_dir: PathBuf,
    sources: Vec<Entry>,
    calendars: Vec<Entry>,
    channels: Vec<Entry>,
    missing: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    kind: &'static str,
}

pub fn schema(out: Output) -> Result<Exit> {
    out.print(&crate::config::schema::generate(), |schema| format!("{schema:#}"))?;
    Ok(Exit::Done)
}

pub async fn check(config: Config, out: Output) -> Result<Exit> {
    // Some mistakes show only when the parts are put together.
    Connectors::new(&config, &Arc::new(Keys::ephemeral()?))?;
    let mut missing: Vec<_> = config.incomplete_channels.iter().map(|channel| channel.config.clone()).collect();
    for secret in config.secrets.iter().filter(|secret| !matches!(secret, Secret::Command { .. })) {
        missing.extend(secret.reveal().await.err().map(|failure| failure.text).filter(|text| !missing.contains(text)));
    }
    let entry = |name: &str, kind| Entry { name: name.into(), kind };
    let checked = Checked {
        status: if missing.is_empty() { "valid" } else { "blocked" },
        file: config.file.clone(),
        mode: config.mode,
        data_dir: config.data_dir.clone(),
        sources: config.sources.iter().map(|it| entry(&it.name, (&it.config).into())).collect(),
        calendars: config.calendars.iter().map(|it| entry(&it.name, (&it.config).into())).collect(),
        channels: config.channels.iter().map(|it| entry(&it.name, (&it.config).into())).collect(),
        missing,
        warnings: warnings(&config),
    };
    out.print(&checked, report)?;
    Ok(if checked.missing.is_empty() { Exit::Done } else { Exit::Blocked })
}

fn warnings(config: &Config) -> Vec<String> {
    let mut warnings = Vec::from_iter(config.sources.is_empty().then(|| NO_SOURCE.to_owned()));
    warnings.extend(config.warnings.iter().cloned());
    warnings.extend(config.idle_agents());
    warnings.extend(exceptions(config, config.mode));
    let has_literal = config.secrets.iter().any(|secret| matches!(secret, Secret::Literal(_)));
    let beside = config.file.as_ref().map(|file| file.with_file_name(dotenv::FILE_NAME));
    for file in config.file.iter().filter(|_| has_literal).chain(&beside) {
        if file.metadata().is_ok_and(|it| it.permissions().mode() & 0o004 != 0) {
            warnings.push(format!("every user may read the secrets in {}; run `chmod o-r` on it", file.display()));
        }
    }
    warnings
}

fn report(checked: &Checked) -> String {
    let file = checked.file.as_ref().map_or("none; only the environment".into(), |file| file.display().to_string());
    let mut lines =
        vec![format!("File      {file}"), describe(checked.mode), format!("Data      {}", checked.data_dir.display())];
    for (role, entries) in
        [("Source", &checked.sources), ("Calendar", &checked.calendars), ("Channel", &checked.channels)]
    {
        lines.extend(entries.iter().map(|entry| format!("{role:<10}{} ({})", entry.name, entry.kind)));
    }
    lines.extend(checked.warnings.iter().map(|warning| format!("{}   {warning}", uncertain("Warning"))));
    lines.extend(checked.missing.iter().map(|missing| format!("{}   {missing}", bad("Missing"))));
    if checked.missing.is_empty() {
        lines.push(format!("It is {}. `postroom --preflight-only` tries each credential.", good("valid")));
    }
    lines.join("\n")
}
