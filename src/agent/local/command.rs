//! `execute_command` and `code_interpreter`: a confined process, limited in time, memory, processes and output.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::{Workspace, usage};
use crate::agent::tool::{self, Permission, Spec, Tool, ToolError};
use crate::config::workspace::WorkspaceConfig;

const MAX_SCRIPT_BYTES: usize = 64 << 10;
/// The system's programs, and what they need of /etc. Not /proc, which shows other processes.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/passwd \
    /etc/group /etc/nsswitch.conf /etc/hosts /etc/resolv.conf /etc/ssl/certs /etc/ssl/openssl.cnf /etc/mime.types \
    /etc/os-release /etc/fonts /etc/gitconfig";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Shell {
    /// For /bin/sh.
    command: String,
    timeout_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Python {
    /// It must print what you want to see.
    code: String,
    timeout_seconds: Option<u64>,
}

#[derive(Clone)]
struct Runner {
    workspace: Arc<Workspace>,
    config: WorkspaceConfig,
}

pub(super) fn tools(workspace: &Arc<Workspace>, config: &WorkspaceConfig) -> [Arc<dyn Tool>; 2] {
    let shell = Runner { workspace: workspace.clone(), config: config.clone() };
    let (python, network) = (shell.clone(), if config.network { "" } else { ", and has no network" });
    let terms = format!("It may write only there and in $TMPDIR{network}. It ends after {:?}.", config.timeout());
    let command = Spec::new::<Shell>("execute_command", &format!("Run a shell command in the workspace. {terms}"));
    let code = Spec::new::<Python>("code_interpreter", &format!("Run a new Python program in the workspace. {terms}"));
    let off = |spec: Spec| spec.effect().outside().writes_for_all().permission(Permission::Deny);
    [
        tool::from_fn(off(command), move |asked: Shell, _| {
            shell.clone().run("/bin/sh".into(), asked.command, asked.timeout_seconds)
        }),
        tool::from_fn(off(code), move |asked: Python, _| {
            python.clone().run(python.config.python(), asked.code, asked.timeout_seconds)
        }),
    ]
}

/// Ends a process group when dropped.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

impl Runner {
    async fn run(self, program: PathBuf, script: String, seconds: Option<u64>) -> Result<String, ToolError> {
        if script.len() > MAX_SCRIPT_BYTES || script.contains('\0') {
            return Err(ToolError::Failed(format!("give at most {MAX_SCRIPT_BYTES} bytes of text, with no NUL")));
        }
        let Self { workspace, config } = self;
        let extra = config.readable.iter().map(|path| path.0.clone());
        let readable: Vec<_> = SYSTEM.split(' ').map(PathBuf::from).chain(extra).collect();
        let checking = workspace.blocking(move |workspace| {
            readable.iter().try_for_each(|folder| workspace.check_holds_nothing_private(folder))?;
            Ok((workspace.root()?, tempfile::tempdir().context("cannot make a temporary folder")?, readable))
        });
        let (root, scratch, readable) = checking.await?;

        // This name holds even after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg("confine").arg("--write").arg(&root).arg("--write").arg(scratch.path());
        for path in &readable {
            command.arg("--read").arg(path);
        }
        command.arg(format!("--max-memory={}", config.max_memory()));
        command.args(usage::max_threads(&config).map(|threads| format!("--max-threads={threads}")));
        command.args(config.network.then_some("--network")).arg("--").arg(program).arg("-c").arg(script);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LANG", "C.UTF-8");
        command.env("HOME", scratch.path()).env("TMPDIR", scratch.path()).env("PYTHONUNBUFFERED", "1");
        command.current_dir(&root).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot start the command")?;
        let group = Group(Pid::from_raw(child.id().context("the command has gone")? as i32));
        let (_lifeline, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());

        let limit = config.timeout().min(seconds.filter(|&asked| asked > 0).map_or(Duration::MAX, Duration::from_secs));
        let ending = async {
            let ended = tokio::select! {
                status = child.wait() => Ok(status),
                () = tokio::time::sleep(limit) => Err(format!("its deadline of {limit:?}")),
                exceeded = usage::exceeded(group.0, &config) => Err(exceeded),
            };
            drop(group);
            ended
        };
        let keep = config.max_output();
        let (ended, stdout, stderr) =
            tokio::join!(ending, start_of(stdout, keep, limit), start_of(stderr, keep, limit));
        let output = if stderr.is_empty() { stdout } else { format!("{stdout}\n[standard error]\n{stderr}") };
        match ended {
            Ok(Ok(status)) if status.success() && output.is_empty() => {
                Ok("[It succeeded, and printed nothing.]".into())
            }
            Ok(Ok(status)) if status.success() => Ok(output),
            Ok(Ok(status)) => Err(ToolError::Failed(format!("it failed with {status}\n{output}"))),
            Ok(Err(error)) => Err(ToolError::Unknown(format!("cannot tell how it ended: {error}\n{output}"))),
            Err(reached) => Err(ToolError::Unknown(format!(
                "it was ended at {reached}, and may have done part of its work\n{output}"
            ))),
        }
    }
}

/// Reads to the end, so that the writer never blocks, and keeps the first `keep` bytes.
async fn start_of(stream: Option<impl AsyncRead + Unpin>, keep: usize, limit: Duration) -> String {
    let Some(mut stream) = stream else { return String::new() };
    let (mut kept, mut left_out) = (Vec::new(), 0);
    let reading = async {
        (&mut stream).take(keep as u64).read_to_end(&mut kept).await?;
        left_out = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        std::io::Result::Ok(())
    };
    // A process that is stuck in the kernel keeps its pipe open even when killed.
    let _ = tokio::time::timeout(limit + Duration::from_secs(2), reading).await;
    let text = String::from_utf8_lossy(&kept);
    if left_out == 0 { text.into_owned() } else { format!("{text}\n[{left_out} more bytes are left out.]") }
}
