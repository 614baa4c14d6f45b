//! A server's process: it gets only the variables that are named for it, and ends with all that it has started.

use std::collections::VecDeque;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio_util::sync::CancellationToken;

use super::lock;
use crate::config::mcp::ServerConfig;
use crate::domain::scrub::scrub;
use crate::domain::text;

const INHERITED: [&str; 9] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR"];
const PATIENCE: Duration = Duration::from_secs(1);
const LAST_LINES: usize = 5;
const MAX_LINE_BYTES: u64 = 64 << 10;

pub struct Process {
    /// Never waited for before it is killed, so its id cannot pass to another process.
    child: Mutex<Option<Child>>,
    last_words: Arc<Mutex<VecDeque<String>>>,
    /// Its standard error has closed.
    ended: CancellationToken,
}

impl Process {
    pub fn start(
        name: &str,
        config: &ServerConfig,
        variables: Vec<(String, String)>,
    ) -> Result<(Arc<Self>, (ChildStdout, ChildStdin)), String> {
        let program = config.command.as_deref().unwrap_or_default();
        let folder = config.working_dir.as_ref().map_or(Path::new("."), |path| path.0.as_path());
        let mut command = Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.args(&config.args).current_dir(folder).env_clear().envs(inherited).envs(variables);
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = (command.spawn())
            .map_err(|error| format!("cannot start `{program}`: {error}; check `command` and `working_dir`"))?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("it has no pipes".into());
        };
        let process = Self { child: Mutex::new(Some(child)), last_words: Arc::default(), ended: Default::default() };
        tokio::spawn(listen(name.to_owned(), stderr, process.last_words.clone(), process.ended.clone()));
        Ok((Arc::new(process), (stdout, stdin)))
    }

    pub fn with_last_words(&self, why: &str) -> String {
        let words = Vec::from(lock(&self.last_words).clone()).join(" | ");
        if words.is_empty() { why.to_owned() } else { format!("{why}; it last said: {words}") }
    }

    /// For a moment at most. Returns whether it has ended.
    pub async fn wait(&self) -> bool {
        tokio::time::timeout(PATIENCE, self.ended.cancelled()).await.is_ok()
    }

    /// For once its input is closed.
    pub async fn stop(&self) {
        if !self.wait().await {
            let id = lock(&self.child).as_ref().and_then(id_of);
            let _ = id.map(|id| killpg(id, Signal::SIGTERM));
            self.wait().await;
        }
        self.kill();
    }

    pub fn kill(&self) {
        let child = lock(&self.child).take();
        let Some(id) = child.as_ref().and_then(id_of) else { return };
        // A browser, for one, makes a group of its own.
        for member in family(id) {
            let _ = (killpg(member, Signal::SIGKILL), kill(member, Signal::SIGKILL));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn id_of(child: &Child) -> Option<Pid> {
    child.id().map(|id| Pid::from_raw(id as i32))
}

/// The process and its descendants.
fn family(head: Pid) -> Vec<Pid> {
    let with_parent = |entry: std::fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        Some((id, Pid::from_raw(stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?)))
    };
    let mut others: Vec<(Pid, Pid)> =
        std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent).collect();
    let mut family = vec![head];
    while let Some(at) = others.iter().position(|(_, parent)| family.contains(parent)) {
        family.push(others.swap_remove(at).0);
    }
    family
}

async fn listen(name: String, stderr: ChildStderr, last_words: Arc<Mutex<VecDeque<String>>>, ended: CancellationToken) {
    let (mut stderr, mut bytes) = (BufReader::new(stderr), Vec::new());
    while (&mut stderr).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await.is_ok_and(|read| read > 0) {
        let line = text::one_line(&scrub(&String::from_utf8_lossy(&bytes)), 200);
        bytes.clear();
        if !line.is_empty() {
            tracing::debug!("MCP server `{name}` says: {line}");
            let mut words = lock(&last_words);
            if words.len() == LAST_LINES {
                words.pop_front();
            }
            words.push_back(line);
        }
    }
    ended.cancel();
}
