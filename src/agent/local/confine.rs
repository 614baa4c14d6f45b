//! `postroom confine`: the process that shuts itself in, and then runs one command.
//!
//! It is a fresh process, because a confined command may trace whatever shares its confinement, and the daemon's memory
//! holds the secrets.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::getpid;
use rlimit::Resource;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule, TargetArch,
};

const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
/// As `env` and `timeout` say that they themselves failed.
const REFUSED: i32 = 125;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    read: Vec<PathBuf>,
    #[arg(long)]
    write: Vec<PathBuf>,
    #[arg(long)]
    network: bool,
    #[arg(long)]
    max_memory: u64,
    #[arg(long)]
    max_threads: Option<u64>,
    #[arg(last = true, required = true)]
    words: Vec<String>,
}

/// Call it before any thread starts, as the leader of a process group.
pub fn run(args: &Args) -> ! {
    std::process::exit(confined(args).unwrap_or_else(|error| {
        eprintln!("The command was not run: {error:#}");
        REFUSED
    }))
}

fn confined(args: &Args) -> Result<i32> {
    restrict_files(args).context("it cannot be confined here; that needs Linux 6.2 or later, with Landlock enabled")?;
    drop_capabilities().context("cannot drop its privileges")?;
    restrict_calls(args.network).context("it cannot be confined here; that needs seccomp")?;
    // Standard input closes when Postroom ends, however it ends.
    std::thread::spawn(|| {
        let _ = io::stdin().read_to_end(&mut Vec::new());
        let _ = killpg(getpid(), Signal::SIGKILL);
    });
    lower(Resource::DATA, args.max_memory).context("cannot limit its memory")?;
    lower(Resource::NPROC, args.max_threads.unwrap_or(rlimit::INFINITY)).context("cannot limit its processes")?;
    let (program, arguments) = args.words.split_first().context("there is none")?;
    let status = Command::new(program).args(arguments).stdin(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot start {program}"))?;
    Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// Lowers the hard limit too, so that the command cannot raise it again.
fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = limit.min(resource.get()?.0);
    resource.set(limit, limit)
}

fn restrict_files(args: &Args) -> Result<()> {
    // Before the third version, any file could be truncated.
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let status = (required.handle_access(AccessFs::from_all(ABI::V3))?.set_compatibility(CompatLevel::BestEffort))
        .scope(Scope::Signal | Scope::AbstractUnixSocket)?
        .create()?
        .add_rules(path_beneath_rules(&args.read, AccessFs::from_read(ABI::V3)))?
        .add_rules(path_beneath_rules(&args.write, AccessFs::from_all(ABI::V3)))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::from_file(ABI::V3)))?
        .restrict_self()?;
    ensure!(
        status.ruleset != RulesetStatus::NotEnforced && status.no_new_privs,
        "the kernel did not enforce the rules"
    );
    Ok(())
}

/// Root's capabilities reach past Landlock. Under `no_new_privs` no program gets them back.
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, none) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: the arrays have the layouts of capset(2)'s header and of its two sets of three masks, and outlive the
    // call. Neither nix nor the standard library wraps it.
    let result = unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), none.as_ptr()) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Closes what Landlock leaves open on most kernels: local sockets, such as a database's, UDP, and the key ring.
fn restrict_calls(network: bool) -> Result<()> {
    let when =
        |argument, test, value: i32| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64);
    let mut refused = BTreeMap::<i64, Vec<SeccompRule>>::new();
    // With no way to leave its process group, every child ends with the command.
    for call in [libc::SYS_setsid, libc::SYS_setpgid, libc::SYS_socket, libc::SYS_io_uring_setup] {
        refused.insert(call, Vec::new());
    }
    refused.extend([libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key].map(|call| (call, Vec::new())));
    if network {
        let local = vec![when(0, SeccompCmpOp::Ne, libc::AF_INET)?, when(0, SeccompCmpOp::Ne, libc::AF_INET6)?];
        refused.insert(libc::SYS_socket, vec![SeccompRule::new(local)?]);
    }
    // One of a pair of datagram sockets can send to any address.
    let datagrams = when(1, SeccompCmpOp::MaskedEq(libc::SOCK_DGRAM as u64), libc::SOCK_DGRAM)?;
    refused.insert(libc::SYS_socketpair, vec![SeccompRule::new(vec![datagrams])?]);
    if cfg!(target_arch = "x86_64") {
        // The same calls under their x32 numbers.
        refused.extend(refused.clone().into_keys().map(|call| (call | 0x4000_0000, Vec::new())));
    }
    let (refusal, arch) = (SeccompAction::Errno(libc::EPERM as u32), TargetArch::try_from(std::env::consts::ARCH)?);
    let program = BpfProgram::try_from(SeccompFilter::new(refused, SeccompAction::Allow, refusal, arch)?)?;
    Ok(seccompiler::apply_filter(&program)?)
}
