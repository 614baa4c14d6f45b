//! `demo`: the real pipeline on invented mail, in a folder of its own.

mod week;

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use chrono::{Datelike, Days, Utc};

use super::output::{Output, good};
use super::{Exit, inspect, run};
use crate::config::secret::Secret;
use crate::config::{self, Config, ConfigError};
use crate::daemon::service;
use crate::evidence::keys::PUBLIC_KEY_FILE;
use crate::evidence::verify;
use crate::mail::samples;

const CONFIG: &str = include_str!("postroom.toml");
const CALENDAR: &str = include_str!("calendar.ics");
const MAIL: [&str; 6] = [
    samples::INVITATION_FREE,
    samples::INVITATION_CLASH,
    samples::COMPLAINT,
    samples::PROMOTION,
    samples::RECEIPT,
    samples::PERSONAL,
];

#[derive(clap::Args)]
pub struct Args {
    /// Where to put the sample mailbox and the results [default: a new temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Then keep running, with the console on a week of a small team's invented mail
    #[arg(long)]
    pub serve: bool,
    /// The console's port [default: 8000, or any that is free]
    #[arg(long, requires = "serve")]
    port: Option<u16>,
}

/// Lays out the samples. It reads no file of the operator's and no variable, so it can reach no real account.
pub fn prepare(args: &Args) -> Result<Config> {
    let dir = match &args.dir {
        Some(dir) => std::path::absolute(dir)?,
        None => tempfile::Builder::new().prefix("postroom-demo-").tempdir()?.keep(),
    };
    let file = dir.join("postroom.toml");
    let unwritable = || format!("cannot write the samples to {}", dir.display());
    let earlier = fs::read_to_string(&file).unwrap_or_default();
    if ![CONFIG, week::CONFIG].contains(&earlier.as_str()) {
        let names = ["postroom.toml", "calendar.ics", "Maildir", week::FOLDER, "data"];
        if let Some(name) = names.iter().find(|name| dir.join(name).exists()) {
            bail!(ConfigError(format!("{} already holds `{name}`; give the demo an empty folder", dir.display())));
        }
        write_samples(&dir).with_context(unwritable)?;
    }
    let has_week = earlier == week::CONFIG;
    let config = Config::parse(if has_week || args.serve { week::CONFIG } else { CONFIG }, Some(&file), &dir)?;
    if args.serve && !has_week {
        week::write(&dir, &config.owner, Utc::now()).with_context(unwritable)?;
        fs::write(&file, week::CONFIG).with_context(unwritable)?;
    }
    Ok(config)
}

fn write_samples(dir: &Path) -> Result<()> {
    let now = Utc::now();
    let next_tuesday = now + Days::new((8 - now.weekday().num_days_from_monday()).into());
    let fill = |sample: &str| {
        sample.replace("{now}", &now.to_rfc2822()).replace("{tuesday}", &next_tuesday.format("%Y%m%d").to_string())
    };
    for folder in ["new", "cur", "tmp"] {
        fs::create_dir_all(dir.join("Maildir").join(folder))?;
    }
    for (number, mail) in (1..).zip(MAIL) {
        fs::write(dir.join(format!("Maildir/new/{}.{number}.demo", now.timestamp())), fill(mail))?;
    }
    fs::write(dir.join("calendar.ics"), fill(CALENDAR))?;
    Ok(fs::write(dir.join("postroom.toml"), CONFIG)?)
}

pub async fn run(args: Args, config: Config, out: Output) -> Result<Exit> {
    let dir = config.data_dir.parent().unwrap_or(&config.data_dir).display().to_string();
    out.say(format!("Running Postroom on invented mail in {dir}\n"))?;
    let ended = run::once(config.clone(), out).await?;
    let trusted = verify::Trusted::parse(&config::read_text(&config.data_dir.join(PUBLIC_KEY_FILE))?)?;
    let verification = verify::verify(&ended.bundle, &trusted);
    if !verification.valid {
        bail!("the demo's bundle does not verify:\n{verification}");
    }
    if !out.json {
        out.say("")?;
        inspect::log(inspect::LogArgs::default(), config.clone(), out).await?;
        out.say(format!(
            "\nThe replies are in Maildir/.Drafts, and the promotion is in Maildir/.Archive.\nThe bundle {}.\n",
            good("verifies")
        ))?;
    }
    let (report, program) =
        (ended.bundle.join("report.html"), std::env::args().next().unwrap_or_else(|| "postroom".into()));
    let exit = ended.print(out)?;
    if args.serve {
        return serve(config, args.port, out).await;
    }
    out.say(format!(
        "\nNext:\n  open {}\n  {program} --config {dir}/postroom.toml why 2\n  {program} --config {dir}/postroom.toml undo 4\n  {program} demo --dir {dir} --serve",
        report.display()
    ))?;
    Ok(exit)
}

async fn serve(mut config: Config, port: Option<u16>, out: Output) -> Result<Exit> {
    if let Some(postroom) = inspect::open(&config).await? {
        week::work(config.data_dir.parent().unwrap_or(&config.data_dir), &postroom).await?;
        postroom.store.close().await;
    }
    let listen = &mut config.http.listen;
    listen.set_port(port.unwrap_or(listen.port()));
    let free = TcpListener::bind(*listen)
        .or_else(|busy| if port.is_none() { TcpListener::bind((listen.ip(), 0)) } else { Err(busy) });
    *listen =
        free.and_then(|free| free.local_addr()).context("cannot listen on that port; choose another with --port")?;
    // It opens only invented mail, and only until the demo ends.
    let token = crate::domain::id::random();
    out.say(format!("\nOpen http://{listen}/ and log in with the token {token}"))?;
    for person in config.everybody().map(|person| person.id.clone()).collect::<Vec<_>>() {
        let (token, name) = (crate::domain::id::random(), config.person(&person).and_then(|it| it.name.as_deref()));
        out.say(format!("To see it as {}, log in with {token}", name.unwrap_or(&person)))?;
        config.tokens.insert(person, Secret::Literal(token.into()));
    }
    out.say("Ctrl-C ends the demo.")?;
    config.http.token = Some(Secret::Literal(token.into()));
    service::run(config, || bail!("the demo has nothing to reload")).await.map(|()| Exit::Done)
}
