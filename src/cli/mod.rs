//! The command line.

mod acceptance;
mod agent;
mod answering;
mod backtest;
mod bundle;
mod cases;
mod classify;
mod configure;
mod correct;
mod demo;
mod help;
mod hold;
mod init;
mod inspect;
mod logging;
mod login;
mod manual;
mod model;
mod moment;
mod notify;
mod operate;
mod output;
mod people;
mod reconcile;
mod run;
mod send;
mod timer;
mod tools;
mod upkeep;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::output::Output;
use crate::agent::local::confine;
use crate::config::{self, Config, ConfigError, Search};
use crate::connector::net::tls;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::scrub::scrub;
use crate::evidence::keys::SignerLost;
use crate::evidence::manifest::Status;
use crate::installation::descriptors;

/// Watches mailboxes: drafts replies to invitations, escalates complaints, archives marketing mail,
/// and proves what it did.
#[derive(Parser)]
#[command(name = "postroom", version, after_help = EXIT_STATUS)]
struct Cli {
    /// The configuration [default: $POSTROOM_CONFIG, else postroom.toml here or in ~/.config/postroom]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write only JSON to standard output
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    overrides: Overrides,
    /// How the log on standard error is written
    #[arg(long, global = true, value_enum, default_value_t, env = "POSTROOM_LOG_FORMAT")]
    log_format: logging::Format,
    #[command(flatten)]
    run: run::Args,
    #[command(subcommand)]
    command: Option<Command>,
}

/// Flags that beat the file, also after a reload.
#[derive(clap::Args)]
struct Overrides {
    #[command(flatten)]
    llm: config::llm::Choice,
    #[command(flatten)]
    mcp: config::mcp::Flags,
}

impl Overrides {
    fn apply(&self, config: &mut Config) -> Result<(), ConfigError> {
        config.llm = config.llm_table.resolve(&self.llm)?;
        config.mcp.apply(&self.mcp)
    }
}

const EXIT_STATUS: &str = "With no command, Postroom runs the daemon. To set it up: postroom init
To see it work with no account: postroom demo

Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 a credential is missing or refused.";

#[derive(Subcommand)]
enum Command {
    /// Set Postroom up for a mailbox, or add a mailbox or a person
    Init(Box<init::Args>),
    /// Sign a Gmail or Microsoft 365 source in by OAuth
    Login(login::Args),
    /// Show the mode, or switch between acting and only watching
    Mode(configure::ModeArgs),
    /// Check the configuration, or print its schema
    #[command(subcommand)]
    Config(configure::Command),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Print the man page
    Man(manual::ManArgs),
    /// Run the daemon
    Run(run::Args),
    /// Run the real pipeline on a sample Maildir and calendar; needs no account or network
    Demo(demo::Args),
    /// Send three mails to your own inbox, handle them, and write a bundle that proves it
    Acceptance(acceptance::Args),
    /// Give a verdict on .eml files, folders, Maildirs and mbox files; changes nothing
    Classify(classify::Args),
    /// Download the optional encoder
    #[command(subcommand)]
    Model(model::Command),
    /// Show what Postroom would have done with your last months' mail; changes nothing
    Backtest(backtest::Args),
    /// Send an event, and print what came of it
    Send(send::Args),
    /// Give the agent a task, and print its answer
    Ask(agent::AskArgs),
    /// Talk with the agent
    Chat(agent::TalkArgs),
    /// List, show, resume and cancel the agent's runs
    Runs {
        #[command(subcommand)]
        command: Option<agent::RunsCommand>,
    },
    /// List the agent's tools, or call one; needs no model
    #[command(subcommand)]
    Tools(tools::Command),
    /// Offer Postroom's tools to an MCP client, on standard input and output
    Mcp(tools::McpArgs),
    #[command(hide = true)]
    Confine(confine::Args),
    /// List the messages in the order they came
    Log(inspect::LogArgs),
    /// Explain what was decided and done
    Why(inspect::IdArg),
    /// Bring an archived mail back, remove an unedited draft, or dismiss what is quarantined, failed or unknown
    Undo(operate::UndoArgs),
    /// Give a mail its right label, and act on that
    Correct(correct::Args),
    /// List and withdraw corrections
    #[command(subcommand, alias = "corrections")]
    Correction(correct::Command),
    /// Queue a quarantined message or a failed action again
    Retry(inspect::IdArg),
    /// Show each source's health and what is waiting
    Status,
    /// Compare each inbox with the store, and take in what is missing
    Reconcile(reconcile::Args),
    /// Send a text through one channel, once
    Notify(notify::Args),
    /// Add, list and cancel timers
    #[command(subcommand)]
    Timer(timer::Command),
    /// List complaints, and take, assign, snooze or resolve one
    #[command(subcommand)]
    Case(cases::Command),
    /// List the messages that wait for an answer
    Unanswered(answering::UnansweredArgs),
    /// Show how quickly the last week's messages were answered
    Report(answering::ReportArgs),
    /// List the approvals and questions that wait for an answer
    Pending,
    /// Answer yes: a draft is then sent
    Approve(people::DecideArgs),
    /// Answer no: a draft is then discarded
    Reject(people::DecideArgs),
    /// List and release the times that accepted meetings hold
    #[command(subcommand, alias = "holds")]
    Hold(hold::Command),
    /// Answer a mail or a chat message
    Reply(answering::ReplyArgs),
    /// List, read, export and verify evidence
    #[command(subcommand)]
    Bundle(bundle::Command),
    /// Write the database, keys and bundles to one file, also while the daemon runs
    Backup(upkeep::BackupArgs),
    /// Check a backup and put it in place
    Restore(upkeep::RestoreArgs),
    /// Replace a signing key that is lost
    #[command(subcommand)]
    Key(upkeep::KeyCommand),
    /// Move a SQLite installation to PostgreSQL
    Migrate(upkeep::MigrateArgs),
    /// Remove all that is stored of one person
    Erase(upkeep::EraseArgs),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Blocked = 3,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed | Status::PreflightPassed | Status::Passed | Status::Rehearsed => Self::Done,
            Status::Failed => Self::Failed,
            Status::Blocked => Self::Blocked,
        }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&help::grouped(Cli::command()).get_matches()).unwrap_or_else(|usage| usage.exit());
    let exit = start(cli).unwrap_or_else(|error| {
        // Whoever reads the output, such as `head`, has had enough.
        if error.is::<output::Closed>() {
            return Exit::Done;
        }
        eprintln!("postroom: {}", scrub(&format!("{error:#}")));
        match error.downcast_ref::<Failure>() {
            Some(failure) if failure.kind == FailureKind::Blocked => Exit::Blocked,
            _ if error.is::<ConfigError>() || error.is::<SignerLost>() => Exit::Usage,
            _ => Exit::Failed,
        }
    });
    ExitCode::from(exit as u8)
}

fn start(cli: Cli) -> Result<Exit> {
    let command = match cli.command {
        None => Command::Run(cli.run),
        Some(command) if cli.run == run::Args::default() => command,
        Some(Command::Acceptance(mut args)) if cli.run.is_only_preflight() => {
            args.preflight_only = true;
            Command::Acceptance(args)
        }
        Some(_) => bail!(ConfigError("put a command's flags after the command, as in `postroom run --once`".into())),
    };
    let mut config = match &command {
        Command::Confine(args) => confine::run(args),
        // These need no configuration, and must work beside a broken one.
        Command::Init(args) => return init::run(args, cli.config.as_deref(), Output { json: cli.json }),
        Command::Config(configure::Command::Schema) => return configure::schema(Output { json: cli.json }),
        Command::Completions(args) => return manual::completions(args),
        Command::Man(args) => return manual::man(args),
        Command::Demo(args) => demo::prepare(args)?,
        Command::Classify(_) => config::load(cli.config.as_deref(), Search::NotWorkingFolder)?,
        Command::Bundle(command) => config::load(cli.config.as_deref(), command.search())?,
        _ => config::load(cli.config.as_deref(), Search::Everywhere)?,
    };
    if (matches!(command, Command::Classify(_)) || matches!(&command, Command::Bundle(it) if it.misses_configuration()))
        && let unread @ [_, ..] = config::passed_over(&config).as_slice()
    {
        eprintln!(
            "Note: this command does not read {} in the working folder, which may be a stranger's. To use your own \
             configuration, name it with --config.",
            unread.join(" or ")
        );
    }
    if !matches!(command, Command::Demo(_)) {
        cli.overrides.apply(&mut config)?;
    }
    let serves = matches!(&command, Command::Demo(args) if args.serve);
    logging::install(serves || matches!(&command, Command::Run(args) if args.is_daemon()), cli.log_format);
    config.warnings.extend(descriptors::raise_limit(config.sources.len()));
    tls::install_provider();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let exit = runtime.block_on(execute(command, &cli.overrides, config, Output { json: cli.json }));
    // A read that hangs on a dead network file system must not keep the process from ending.
    runtime.shutdown_background();
    exit
}

async fn execute(command: Command, overrides: &Overrides, config: Config, out: Output) -> Result<Exit> {
    match command {
        Command::Init(_) | Command::Completions(_) | Command::Man(_) | Command::Confine(_) => {
            bail!("this command takes no configuration")
        }
        Command::Login(args) => login::run(args, config, out).await,
        Command::Mode(args) => configure::mode(args, config, out),
        Command::Config(_) => configure::check(config, out).await,
        Command::Run(args) => run::run(args, overrides, config, out).await,
        Command::Demo(args) => demo::run(args, config, out).await,
        Command::Acceptance(args) => acceptance::run(args, config, out).await,
        Command::Classify(args) => classify::run(args, config, out).await,
        Command::Model(command) => model::run(command, config, out).await,
        Command::Send(args) => send::run(args, config, out).await,
        Command::Ask(args) => agent::ask(args, config, out).await,
        Command::Chat(args) => agent::chat(args, config, out).await,
        Command::Runs { command } => agent::runs(command, config, out).await,
        Command::Tools(command) => tools::run(command, config, out).await,
        Command::Mcp(args) => tools::serve(args, config).await,
        Command::Log(args) => inspect::log(args, config, out).await,
        Command::Why(args) => inspect::why(&args.id, config, out).await,
        Command::Undo(args) => operate::undo(args, config, out).await,
        Command::Correct(args) => correct::correct(args, config, out).await,
        Command::Correction(command) => correct::run(command, config, out).await,
        Command::Backtest(args) => backtest::run(args, config, out).await,
        Command::Retry(args) => operate::retry(&args.id, config, out).await,
        Command::Status => inspect::status(config, out).await,
        Command::Reconcile(args) => reconcile::run(args, config, out).await,
        Command::Notify(args) => notify::run(args, config, out).await,
        Command::Timer(command) => timer::run(command, config, out).await,
        Command::Case(command) => cases::run(command, config, out).await,
        Command::Unanswered(args) => answering::unanswered(args, config, out).await,
        Command::Report(args) => answering::report(args, config, out).await,
        Command::Backup(args) => upkeep::backup(args, config, out).await,
        Command::Restore(args) => upkeep::restore(args, config, out).await,
        Command::Key(command) => upkeep::key(command, config, out).await,
        Command::Migrate(args) => upkeep::migrate(args, config, out).await,
        Command::Erase(args) => upkeep::erase(args, config, out).await,
        Command::Hold(command) => hold::run(command, config, out).await,
        Command::Pending => people::pending(config, out).await,
        Command::Approve(args) => people::decide(args, true, config, out).await,
        Command::Reject(args) => people::decide(args, false, config, out).await,
        Command::Reply(args) => answering::reply(args, config, out).await,
        Command::Bundle(command) => bundle::run(command, config, out).await,
    }
}
