//! `ask`, `chat` and `runs`.

use std::io::{BufRead, IsTerminal, Read};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use console::style;
use serde::Serialize;
use tokio::sync::{Mutex, mpsc};

use super::output::{Output, column};
use super::{Exit, inspect};
use crate::agent::event::Event;
use crate::agent::follow::{Follower, Halt};
use crate::agent::task::{MAX_TASK_BYTES, session_conversation};
use crate::agent::toolbox::Toolbox;
use crate::agent::{self, NO_MODEL};
use crate::config::{Config, ConfigError};
use crate::domain::case::{Actor, ApprovalState};
use crate::domain::id::{self, RunId};
use crate::domain::run::{NewRun, Run, RunEnding, RunState, Trajectory};
use crate::domain::text::{count, lines, one_line};
use crate::installation::{self, Postroom};
use crate::store::{ApprovalView, RunStats};

const UNTAKEN_AFTER: Duration = Duration::from_secs(10);
const LISTED: usize = 50;

#[derive(clap::Args)]
pub struct AskArgs {
    /// What the agent is to do
    text: String,
    #[command(flatten)]
    talk: TalkArgs,
}

#[derive(Default, clap::Args)]
pub struct TalkArgs {
    /// The conversation to go on with; it is the API's `session_id`
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// A named agent or a workflow
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Without a terminal, wait for an approval instead of leaving the run stored
    #[arg(long)]
    wait: bool,
    /// Do not show the run's events
    #[arg(long, short)]
    quiet: bool,
}

#[derive(clap::Subcommand)]
pub enum RunsCommand {
    /// List the latest 50 runs
    List,
    /// Show every step of a run
    Show { id: RunId },
    /// Follow a run to its end, and work it if no daemon does
    Resume { id: RunId },
    /// End a run, and those that it has started
    Cancel { id: RunId },
}

#[derive(Serialize)]
struct Answered<'a> {
    success: bool,
    #[serde(flatten)]
    run: &'a Run,
}

struct Terminal {
    postroom: Arc<Postroom>,
    /// Made only when this process has to do the work, since it starts the MCP servers.
    toolbox: OnceLock<Arc<Toolbox>>,
    args: TalkArgs,
    out: Output,
}

pub async fn ask(args: AskArgs, config: Config, out: Output) -> Result<Exit> {
    if args.text.trim().is_empty() {
        bail!(ConfigError("TEXT is empty; say what the agent is to do".into()));
    }
    Terminal::open(config, args.talk, out).await?.ask(args.text).await
}

pub async fn chat(mut args: TalkArgs, config: Config, out: Output) -> Result<Exit> {
    let session = args.session.get_or_insert_with(id::random).clone();
    let terminal = Terminal::open(config, args, out).await?;
    let store = &terminal.postroom.store;
    let conversation = session_conversation(store.keys(), &session);
    if is_interactive() {
        eprintln!("Say what the agent is to do, or: stats, reset, quit");
    }
    while let Some(line) = read_line("> ").await {
        match line.trim().trim_start_matches('/').to_lowercase().as_str() {
            "" => {}
            "quit" | "exit" => break,
            "stats" => out.print(&store.run_stats(Some(&conversation)).await?, describe_stats)?,
            "reset" => {
                store.reset_conversations(Some(&conversation), Utc::now()).await?;
                out.say("The conversation begins anew.")?;
            }
            _ => drop(terminal.ask(line.trim().into()).await?),
        }
    }
    Ok(Exit::Done)
}

fn describe_stats(stats: &RunStats) -> String {
    let used = stats.metrics;
    let counts =
        [count(stats.runs, "run"), count(used.iterations, "iteration"), count(used.tool_calls_count, "tool call")];
    let tokens = count(stats.total_tokens, "token");
    format!("{}, {tokens} ({} in, {} out)", counts.join(", "), used.input_tokens, used.output_tokens)
}

pub async fn runs(command: Option<RunsCommand>, config: Config, out: Output) -> Result<Exit> {
    let postroom = inspect::open(&config).await?;
    let Some(RunsCommand::Show { id } | RunsCommand::Resume { id } | RunsCommand::Cancel { id }) = &command else {
        let runs = match &postroom {
            Some(postroom) => postroom.store.runs_before(u64::MAX, LISTED).await?,
            None => Vec::new(),
        };
        runs.iter().rev().try_for_each(|run| out.print(run, run_line))?;
        return if runs.is_empty() { inspect::say_empty("No runs.", &config, out) } else { Ok(()) }
            .map(|()| Exit::Done);
    };
    let unknown = || format!("there is no run {id}; `postroom runs` lists them");
    let store = postroom.with_context(unknown)?.store;
    if let Some(RunsCommand::Cancel { .. }) = command {
        store.cancel_run(id, Actor::Operator, Utc::now()).await?;
    }
    let run = store.run(id).await?.with_context(unknown)?;
    match &command {
        Some(RunsCommand::Resume { .. }) => {
            return Terminal::open(config, TalkArgs::default(), out).await?.follow(run).await;
        }
        Some(RunsCommand::Cancel { .. }) => out.print(&run, run_line)?,
        _ => {
            let steps = store.steps(id).await?;
            out.print(&Trajectory::new(run, &steps), |Trajectory { run, .. }| {
                let events: String = steps.iter().flat_map(Event::of).map(|event| format!("  {event}\n")).collect();
                let handoff =
                    run.handoff.as_ref().map(|handoff| format!(", a hand-off of {}", count(handoff.tokens, "token")));
                format!(
                    "Task{}:\n{}\n\n{events}\n{}",
                    handoff.unwrap_or_default(),
                    lines(&run.task),
                    lines(&run.result())
                )
            })?;
        }
    }
    Ok(Exit::Done)
}

fn run_line(run: &Run) -> String {
    let line = format!("{}  {}  {}", run.id, column(&run.state.to_string(), 9), one_line(&run.task, 70));
    if run.parent.is_some() { style(line).dim().to_string() } else { line }
}

impl Terminal {
    async fn open(config: Config, args: TalkArgs, out: Output) -> Result<Self> {
        if !config.has_agent() {
            bail!(ConfigError(NO_MODEL.into()));
        }
        args.agent.iter().try_for_each(|name| config.agent.check_name(name)).map_err(ConfigError)?;
        let database = installation::database(&config).await?;
        let postroom = Arc::new(Postroom::open(config, database, None).await?);
        Ok(Self { postroom, toolbox: OnceLock::new(), args, out })
    }

    async fn ask(&self, text: String) -> Result<Exit> {
        if text.len() > MAX_TASK_BYTES {
            bail!(ConfigError(format!("the text is over {MAX_TASK_BYTES} bytes; put it in a file of the workspace")));
        }
        let (store, args) = (&self.postroom.store, &self.args);
        let new = NewRun::asked(store.keys(), &id::random(), text, args.session.as_deref(), args.agent.clone());
        self.follow(store.start_runs(vec![new], Utc::now()).await?.pop().context("the run is gone")?).await
    }

    /// Ctrl-C cancels the run.
    async fn follow(&self, run: Run) -> Result<Exit> {
        let (store, id) = (&self.postroom.store, run.id.clone());
        let untaken = async {
            tokio::time::sleep(UNTAKEN_AFTER).await;
            if store.run(&id).await?.is_some_and(|run| run.state == RunState::Queued) {
                eprintln!("The daemon has not begun the run yet. It may be busy, or have started without a model.");
            }
            std::future::pending().await
        };
        tokio::select! {
            followed = self.watch(run) => followed?,
            _ = tokio::signal::ctrl_c() => drop(store.cancel_run(&id, Actor::Operator, Utc::now()).await?),
            failed = untaken => return failed,
        }
        let run = store.run(&id).await?.context("the run is gone")?;
        let success = run.state == RunState::Completed;
        self.out.print(&Answered { success, run: &run }, |_| lines(&run.result()))?;
        Ok(match run.ending {
            Some(RunEnding::Answered) => Exit::Done,
            Some(RunEnding::Blocked) => Exit::Blocked,
            _ => Exit::Failed,
        })
    }

    async fn watch(&self, run: Run) -> Result<()> {
        let id = run.id.clone();
        let toolbox = || self.toolbox.get_or_init(|| agent::toolbox(&self.postroom)).clone();
        let mut show = |event: &Event| {
            let indent = if event.is_of(id.as_str()) { "" } else { "    " };
            if !self.args.quiet {
                eprintln!("{}", style(format!("{indent}· {event}")).for_stderr().dim());
            }
        };
        let mut follower = Follower::new(&self.postroom, run);
        while let Halt::Asks(request) = follower.next(&toolbox, &mut show).await? {
            eprintln!("\n{}", lines(&request.question));
            if is_interactive() {
                self.answer(&request).await?;
                continue;
            }
            eprintln!("To answer: postroom approve {0}, or postroom reject {0}", request.id);
            if !self.args.wait {
                eprintln!("The daemon then goes on with the run, and so does: postroom runs resume {id}");
                break;
            }
        }
        Ok(())
    }

    async fn answer(&self, request: &ApprovalView) -> Result<()> {
        let store = &self.postroom.store;
        let wants_words = store.wants_words(&request.id).await?;
        let settled_elsewhere = async {
            while store.approval(&request.id).await?.is_some_and(|it| it.at(Utc::now()).state == ApprovalState::Pending)
            {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            eprintln!("\nIt no longer waits for you.");
            anyhow::Ok(())
        };
        let line = tokio::select! {
            line = read_line(if wants_words { "Your answer (none to refuse): " } else { "Approve? [y/N] " }) => line,
            settled = settled_elsewhere => return settled,
        };
        let line = line.unwrap_or_default().trim().to_owned();
        let approve = if wants_words { !line.is_empty() } else { matches!(line.to_lowercase().as_str(), "y" | "yes") };
        let words = (wants_words && approve).then_some(line);
        if let Some((false, approval)) = store.decide(&request.id, approve, words, Actor::Operator, Utc::now()).await? {
            eprintln!("The request is already {}.", approval.state);
        }
        Ok(())
    }
}

fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// None at the end of the input, and on Ctrl-C.
async fn read_line(prompt: &str) -> Option<String> {
    // A read cannot be called off, so one thread does them all, and a prompt that is given up loses no line.
    static LINES: LazyLock<Mutex<mpsc::Receiver<String>>> = LazyLock::new(|| {
        let (sender, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while let Ok(1..) = std::io::stdin().lock().take(2 * MAX_TASK_BYTES as u64).read_until(b'\n', &mut line)
                && sender.blocking_send(String::from_utf8_lossy(&line).into_owned()).is_ok()
            {
                line.clear();
            }
        });
        Mutex::new(receiver)
    });
    if is_interactive() {
        eprint!("{prompt}");
    }
    let mut lines = LINES.lock().await;
    tokio::select! {
        line = lines.recv() => line,
        _ = tokio::signal::ctrl_c() => None,
    }
}
