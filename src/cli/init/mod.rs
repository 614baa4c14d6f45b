//! `init`: from an address to a configuration that works.
//!
//! The sign-in, the preflight and the backtest run as commands of their own. So they read the new files exactly as
//! the daemon will, and see a changed `.env` when the questions are answered again.

mod add;
mod ask;
mod draft;
mod encoder;
mod extras;
mod guide;
mod mailbox;
mod provider;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use self::add::{Added, Addition, Existing};
use self::ask::Asker;
use self::draft::Draft;
use self::extras::{Calendar, Channel};
use self::mailbox::{Encryption, Mailbox, SignIn};
use self::provider::Provider;
use super::Exit;
use super::output::Output;
use crate::config::{self, Config, ConfigError, dotenv, edit};

const SECRETS: &str = "With --address it asks nothing. No secret is a flag: it takes these variables, and saves \
them in .env: IMAP_PASSWORD, OAUTH_CLIENT_SECRET, UNIPILE_ACCESS_TOKEN, CALENDAR_URL, CALDAV_PASSWORD, \
SLACK_WEBHOOK_URL, DISCORD_WEBHOOK_URL, TELEGRAM_BOT_TOKEN, WEBHOOK_URL. With --add, each name begins with the \
new mailbox's or person's, as in KIM_IMAP_PASSWORD.";

/// A reload would not read the new secrets in `.env`.
const RESTART: &str = "If Postroom is running, stop it and start it again.";

#[derive(clap::Args)]
#[command(after_help = SECRETS)]
pub struct Args {
    /// The mailbox's address
    #[arg(long)]
    address: Option<String>,
    /// Who hosts it [default: known from the address, or `other` with --host]
    // It hides the global flag of this name, and clap wants both to have one type.
    #[arg(long, ignore_case = true, value_parser = Provider::names())]
    provider: Option<String>,
    /// The name that signs replies
    #[arg(long)]
    name: Option<String>,
    /// Such as Europe/Berlin [default: the system's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// A team answers this mailbox, and wants to hear of mail that nobody has answered
    #[arg(long, conflicts_with = "owner")]
    shared: bool,
    /// Which mail to begin with: now, all, or a date [default: now]
    #[arg(long, value_name = "WHEN")]
    start: Option<String>,
    /// Replace the configuration, and its secrets in .env
    #[arg(long)]
    force: bool,
    /// Write the files and contact nothing
    #[arg(long, conflicts_with = "backtest")]
    offline: bool,
    /// Also show what Postroom would have done with the last months' mail
    #[arg(long)]
    backtest: bool,
    /// Also download the encoder (480 MB), which labels mail better, and turn it on
    #[arg(long, conflicts_with_all = ["offline", "add"])]
    encoder: bool,

    /// Add a mailbox or a person to the file that is there
    #[arg(long, value_name = "WHAT", ignore_case = true, conflicts_with = "force", help_heading = "Adding")]
    add: Option<Option<Addition>>,
    /// The id of the person whose mailbox it is; with --name, a new person
    #[arg(long, value_name = "ID", requires = "add", help_heading = "Adding")]
    owner: Option<String>,
    /// Of meetings, complaints, archive and unanswered [default: the first three, or all with --shared]
    #[arg(long, value_name = "LIST", requires = "add", help_heading = "Adding")]
    jobs: Option<String>,
    /// The channels in the file that may see its mail, or `none`
    #[arg(long, value_name = "LIST", requires = "add", conflicts_with_all = ["channel", "to", "chat_id"], help_heading = "Adding")]
    notify: Option<String>,
    /// Whose the only mailbox so far is: a person's id, or `shared` [default: owner]
    #[arg(long, value_name = "ID", requires = "add", help_heading = "Adding")]
    first_owner: Option<String>,
    /// The id of a person who is added without a mailbox
    #[arg(long, requires = "add", conflicts_with_all = ["owner", "shared", "jobs", "notify"], help_heading = "Adding")]
    id: Option<String>,
    /// The new person may look, and change nothing
    #[arg(long, requires = "add", help_heading = "Adding")]
    viewer: bool,

    /// The IMAP server, as host or host:port [default: the provider's, but Graph for Microsoft]
    #[arg(long, help_heading = "IMAP")]
    host: Option<String>,
    /// Its port
    #[arg(long, help_heading = "IMAP")]
    port: Option<u16>,
    /// [default: implicit on port 993, else starttls]
    #[arg(long, ignore_case = true, help_heading = "IMAP")]
    tls: Option<Encryption>,
    /// The login [default: the address]
    #[arg(long, help_heading = "IMAP")]
    username: Option<String>,
    /// The SMTP server as host:port, or `none` [default: the provider's, but none for Microsoft]
    #[arg(long, value_name = "HOST", help_heading = "IMAP")]
    smtp: Option<String>,
    /// Trust this private certificate authority
    #[arg(long, value_name = "PEM", help_heading = "IMAP")]
    ca_file: Option<String>,
    /// Trust exactly this certificate, such as Proton Bridge's
    #[arg(long, value_name = "PEM", conflicts_with = "ca_file", help_heading = "IMAP")]
    pinned_certificate: Option<String>,

    /// [default: oauth for Microsoft or with --client-id, else password]
    #[arg(long, value_name = "WAY", ignore_case = true, help_heading = "OAuth")]
    sign_in: Option<SignIn>,
    /// Your OAuth client's id
    #[arg(long, value_name = "ID", help_heading = "OAuth")]
    client_id: Option<String>,
    /// For a shared Microsoft mailbox, the person who signs in for it
    #[arg(long, value_name = "ADDRESS", help_heading = "OAuth")]
    delegate: Option<String>,
    /// Microsoft's directory id [default: common]
    #[arg(long, value_name = "ID", help_heading = "OAuth")]
    tenant: Option<String>,
    /// The sign-in service, where it is not the provider's usual one
    #[arg(long, value_name = "URL", help_heading = "OAuth")]
    oauth_url: Option<String>,

    /// For API v1, such as api1.unipile.com:13111 [default: $UNIPILE_DSN, else API v2]
    #[arg(long, help_heading = "Unipile")]
    dsn: Option<String>,
    /// The account, if there are several
    #[arg(long, value_name = "ID", help_heading = "Unipile")]
    account_id: Option<String>,

    /// [default: account where there is one, else none]
    #[arg(long, value_name = "KIND", ignore_case = true, help_heading = "Calendar")]
    calendar: Option<Calendar>,
    /// An .ics file
    #[arg(long, value_name = "FILE", help_heading = "Calendar")]
    calendar_file: Option<String>,
    /// A CalDAV server
    #[arg(long, value_name = "URL", conflicts_with = "calendar_file", help_heading = "Calendar")]
    caldav_url: Option<String>,
    /// Its login [default: the mailbox's]
    #[arg(long, value_name = "NAME", help_heading = "Calendar")]
    caldav_username: Option<String>,

    /// Where complaints and alerts go [default: none]
    #[arg(long, value_name = "KIND", ignore_case = true, help_heading = "Channel")]
    channel: Option<Channel>,
    /// Whom the email channel tells
    #[arg(long, value_name = "ADDRESS", help_heading = "Channel")]
    to: Option<String>,
    /// The Telegram channel's chat
    #[arg(long, value_name = "ID", allow_hyphen_values = true, help_heading = "Channel")]
    chat_id: Option<String>,
}

impl Args {
    fn names_a_calendar(&self) -> bool {
        self.calendar.is_some() || self.calendar_file.is_some() || self.caldav_url.is_some()
    }

    fn names_the_email_channel(&self) -> bool {
        self.to.is_some() || self.channel == Some(Channel::Email)
    }

    fn names_a_channel(&self) -> bool {
        self.channel.is_some() || self.to.is_some() || self.chat_id.is_some()
    }
}

struct Setup<'a> {
    args: &'a Args,
    /// With `--add`.
    existing: Option<Existing>,
    asker: Asker,
    file: PathBuf,
    folder: PathBuf,
    out: Output,
}

pub fn run(args: &Args, named: Option<&Path>, out: Output) -> Result<Exit> {
    let named = config::named(named);
    let file = std::path::absolute(named.as_deref().unwrap_or(Path::new(config::FILE_NAME)))?;
    let folder = file.parent().filter(|_| !file.is_dir()).map(Path::to_owned);
    let folder = folder.ok_or_else(|| ConfigError(format!("{} is a folder; name a file in it", file.display())))?;
    let existing = args.add.map(|_| Existing::read(&file, &folder)).transpose()?;
    let asker = Asker::new(args.address.is_none() && args.id.is_none());
    let mut setup = Setup { args, existing, asker, file, folder, out };
    if setup.existing.is_some() {
        setup.asker.explain("Enter takes what is in [brackets].");
    } else {
        setup.begin_anew()?;
    }

    let mut source = None;
    let (exit, mut result, to_sign_in) = loop {
        let Some(mailbox) = setup.write()? else {
            out.print(&json!({ "status": "written", "file": setup.file }), |_| RESTART)?;
            return Ok(Exit::Done);
        };
        let source = source.insert(mailbox.source);
        // Signing in needs a person, so flags alone stop short of it.
        let to_sign_in = mailbox.needs_login.then(|| source.clone()).filter(|_| args.offline || !setup.asker.asks);
        if args.offline || to_sign_in.is_some() {
            break (Exit::Done, json!({ "status": "written" }), to_sign_in);
        }
        let (exit, result) = match mailbox.needs_login.then(|| setup.step(&["login", source])).transpose()? {
            Some((exit, _)) if exit != Exit::Done => (exit, json!({ "status": "blocked" })),
            _ => {
                out.say("\nTrying each credential…")?;
                setup.step(&["--preflight-only"])?
            }
        };
        if exit == Exit::Done || !setup.asker.confirm("\nThat did not work. Go through the answers again?", true)? {
            break (exit, result, None);
        }
    };
    if exit == Exit::Done && !args.offline && setup.existing.is_none() {
        encoder::offer(&setup)?;
    }
    let offer = "\nSee what Postroom would have done with the last 90 days of mail? It only reads.";
    let tried = exit == Exit::Done && !args.offline && to_sign_in.is_none();
    let backtest = match tried && (args.backtest || setup.asker.confirm(offer, true)?) {
        true => Some(setup.step(&["backtest", "--source", source.as_deref().unwrap_or_default()])?),
        false => None,
    };
    if let Some(fields) = result.as_object_mut() {
        fields.insert("file".into(), json!(setup.file));
        fields.extend(backtest.as_ref().map(|(_, report)| ("backtest".into(), report.clone())));
    }
    out.print(&result, |_| next_steps(&setup, exit, to_sign_in, named.as_deref(), tried))?;
    Ok(backtest.filter(|_| args.backtest).map_or(exit, |(exit, _)| exit))
}

impl Setup<'_> {
    fn begin_anew(&self) -> Result<()> {
        let (file, is_there) = (self.file.display(), self.file.symlink_metadata().is_ok());
        let question = format!("{file} exists; `postroom init --add` adds to it. Replace it?");
        if is_there && !self.args.force && !self.asker.confirm(&question, false)? {
            bail!(ConfigError(format!(
                "{file} exists, and is left as it is; --add adds to it, and --force replaces it"
            )));
        }
        self.asker
            .explain("Postroom starts in shadow mode, where it changes nothing. Enter takes what is in [brackets].\n");
        Ok(())
    }

    fn first_file(&mut self, draft: &mut Draft) -> Result<Added> {
        let (args, asker) = (self.args, &mut self.asker);
        let mut mailbox = mailbox::identify(args, asker)?;
        mailbox::owner(args, &mailbox.address, asker, draft)?;
        let comment = "The mailbox to watch. `postroom init --add` adds another.";
        let keys = Vec::from_iter(args.shared.then(|| ("shared", "true".into())));
        mailbox::connect(args, &mut mailbox, (comment, keys), asker, draft)?;
        extras::calendar(args, &mailbox, None, asker, draft)?;
        extras::channel(args, &mailbox, asker, draft)?;
        let editor = edit::Editor::new(format!("{}{}", draft::HEAD, draft.text).as_bytes());
        Ok(Added { editor, mailbox: Some(mailbox), notes: Vec::new() })
    }

    /// Asks, and writes the two files. Returns the new mailbox, unless only a person was added.
    fn write(&mut self) -> Result<Option<Mailbox>> {
        let saved: BTreeMap<_, _> = dotenv::read(&self.folder)?.into_iter().map(|it| (it.name, it.value)).collect();
        let mut draft = Draft::new(saved.clone());
        let Added { editor, mailbox, notes } = match &self.existing {
            Some(existing) => existing.add(self.args, &mut self.asker, &mut draft)?,
            None => self.first_file(&mut draft)?,
        };
        let refused = |error: ConfigError| {
            let problem = error.0.strip_prefix("in the environment: ").unwrap_or(&error.0);
            ConfigError(format!("nothing was written: {problem}"))
        };
        Config::parse(editor.text(), None, &self.folder).map_err(refused)?;

        let new: Vec<_> = draft.secrets.into_iter().filter(|(name, value)| saved.get(name) != Some(value)).collect();
        let secrets = self.folder.join(dotenv::FILE_NAME);
        let from_environment = |name: &String| saved.contains_key(name) && std::env::var_os(name).is_some();
        for (name, _) in new.iter().filter(|(name, _)| from_environment(name) && !self.args.force) {
            if !self.asker.confirm(&format!("Replace {name} in {} by the environment's?", secrets.display()), false)? {
                bail!(ConfigError(format!("{} has another {name}; unset it, or use --force", secrets.display())));
            }
        }
        fs::create_dir_all(&self.folder).with_context(|| format!("cannot create {}", self.folder.display()))?;
        self.asker.explain("");
        if !new.is_empty() {
            if let Ok(old) = secrets.metadata() {
                fs::set_permissions(&secrets, fs::Permissions::from_mode(old.permissions().mode() & 0o770))?;
            }
            edit::replace(&secrets, dotenv::with(&self.folder, &new)?.as_bytes(), 0o600)?;
            let names: Vec<_> = new.iter().map(|(name, _)| name.as_str()).collect();
            self.out.say(format!("Saved {} in {}", names.join(", "), secrets.display()))?;
        }
        editor.save(&self.file)?;
        self.out.say(format!("Wrote {}", self.file.display()))?;
        notes.iter().chain(&draft.notes).try_for_each(|note| self.out.say(note))?;
        let known = |name: &str| saved.contains_key(name) || new.iter().any(|(it, _)| it == name);
        for name in draft.used.into_iter().filter(|name| !known(name)) {
            eprintln!("postroom: {name} is not set; set it, or put it in {}", secrets.display());
        }
        Ok(mailbox)
    }

    /// Runs one of Postroom's commands on the new file, and returns what it printed if that is JSON.
    fn step(&self, arguments: &[&str]) -> Result<(Exit, Value)> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments).arg("--config").arg(&self.file).current_dir(&self.folder);
        command.args(self.out.json.then_some("--json")).stdin(Stdio::inherit()).stderr(Stdio::inherit());
        let output = command.stdout(if self.out.json { Stdio::piped() } else { Stdio::inherit() }).output()?;
        let exit =
            [Exit::Done, Exit::Usage, Exit::Blocked].into_iter().find(|it| output.status.code() == Some(*it as i32));
        let printed = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| json!({ "status": "failed" }));
        Ok((exit.unwrap_or(Exit::Failed), printed))
    }
}

fn next_steps(setup: &Setup<'_>, exit: Exit, to_sign_in: Option<String>, named: Option<&Path>, tried: bool) -> String {
    let mut steps = Vec::from_iter(to_sign_in.map(|source| (format!("login {source}"), "sign in")));
    if !tried {
        steps.push(("--preflight-only".into(), if exit == Exit::Done { "try each credential" } else { "try again" }));
    }
    let is_own_mode = setup.existing.as_ref().is_some_and(Existing::acts);
    steps.push(match setup.existing {
        Some(_) => ("run".into(), "start again, to watch this mailbox too, in shadow mode"),
        None => ("run".into(), "watch new mail, in shadow mode"),
    });
    steps.push(("log".into(), "see what it would have done"));
    steps.extend((!is_own_mode).then(|| ("mode act".into(), "let it act; then stop `run` and start it again")));
    let last = if is_own_mode { "\nTo let it act, remove the `mode` line from its [[source]]." } else { "" };
    let lines: String = steps.iter().map(|(command, does)| format!("\n  postroom {command:<18} {does}")).collect();
    let place = named.map_or("in this folder".into(), |file| format!("with --config {}", file.display()));
    format!("\nNext, {place}:{lines}{last}")
}
