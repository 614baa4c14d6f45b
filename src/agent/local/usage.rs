//! The limits on a command's memory and processes.
//!
//! The kernel's limits hold for one process or for one user, and root is exempt from the second. So they only stop the
//! worst at once, and Postroom watches what the command's process group uses in all.

use std::fs;
use std::time::Duration;

use nix::unistd::Pid;

use crate::config::workspace::WorkspaceConfig;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// The kernel counts threads where Postroom counts processes.
const THREADS_A_PROCESS: u64 = 8;

/// The most threads that Postroom's user may have while the command runs: those of the whole system, and its own.
pub fn max_threads(config: &WorkspaceConfig) -> Option<u64> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    let existing: u64 = load.split_once('/')?.1.split(' ').next()?.parse().ok()?;
    Some(existing.saturating_add(config.max_processes().saturating_mul(THREADS_A_PROCESS)))
}

/// Returns, with the limit's description, once the group that `leader` confines is over one.
pub async fn exceeded(leader: Pid, config: &WorkspaceConfig) -> String {
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let used = tokio::task::spawn_blocking(move || memory_by_process(leader)).await.unwrap_or_default();
        if used.len() as u64 > config.max_processes() {
            return format!("its limit of {} processes (`max_processes` under [workspace])", config.max_processes());
        }
        if used.iter().sum::<u64>() > config.max_memory() {
            return format!("its limit of {} bytes of memory (`max_memory` under [workspace])", config.max_memory());
        }
    }
}

/// In bytes, for each living process of the group but its leader, which is Postroom's own.
fn memory_by_process(leader: Pid) -> Vec<u64> {
    let group = leader.to_string();
    let memory = |entry: fs::DirEntry| {
        entry.file_name().to_str().filter(|name| name.starts_with(char::is_numeric) && *name != group)?;
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        // After the program's name come its state, its parent and its group.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        (fields.next()? != "Z" && fields.nth(1)? == group).then_some(())?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        // Pages of programs and libraries are shared and can be dropped, so they do not count.
        let kibibytes = status.lines().filter_map(|line| {
            let amount = line.strip_prefix("RssAnon:").or(line.strip_prefix("RssShmem:"))?;
            amount.split_whitespace().next()?.parse::<u64>().ok()
        });
        Some(kibibytes.sum::<u64>() << 10)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(memory).collect()
}
