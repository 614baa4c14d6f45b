//! Ports, folders and processes for private servers.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use tempfile::TempDir;

use super::{read_text, wait_until};

/// Below the range from which kernels pick ports by themselves.
const PORTS: Range<u16> = 10_000..15_000;
const NOBODY: u32 = 65_534;

/// A TCP port that no other test takes, in this process or another, even while nothing listens on it.
pub struct Port {
    pub number: u16,
    /// The UDP port of the same number serves as the lock.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        std::iter::repeat_with(|| rand::random_range(PORTS))
            .take(PORTS.len())
            .find_map(|number| {
                let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                Some(Self { number, _lock: lock })
            })
            .expect("no port is free")
    }
}

/// A server's temporary folder, and the user who owns it: mail servers will not deliver as root.
pub struct Home {
    folder: TempDir,
    pub uid: u32,
    pub gid: u32,
}

impl Home {
    pub fn new(server: &str) -> Self {
        // Not under TMPDIR, which may be private, or too long for a socket's path.
        let folder = TempDir::with_prefix_in(format!("postroom-{server}-"), "/tmp").unwrap();
        let ours = folder.path().metadata().unwrap();
        let (uid, gid) = if ours.uid() == 0 { (NOBODY, NOBODY) } else { (ours.uid(), ours.gid()) };
        chown(folder.path(), Some(uid), Some(gid)).unwrap();
        Self { folder, uid, gid }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn create_dir(&self, name: &str) {
        fs::create_dir(self.path().join(name)).unwrap();
        chown(self.path().join(name), Some(self.uid), Some(self.gid)).unwrap();
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(self.uid), Some(self.gid)).unwrap();
        path
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.uid(self.uid).gid(self.gid).current_dir(self.path());
        command
    }
}

/// A server that ends with its test, even if the test's process is killed.
pub struct Server {
    shell: Child,
    log: PathBuf,
}

impl Server {
    /// Returns once the port accepts connections. The server's own output goes to `log`.
    pub fn start(home: &Home, command: &[&str], port: &Port, log: &str) -> Self {
        assert!(Path::new(command[0]).exists(), "{} is missing: tests/run installs it", command[0]);
        let log = home.write(log, "");
        let output = File::options().append(true).open(&log).unwrap();
        let shell = home
            .command("sh")
            // The shell's input closes when this process ends, however it ends.
            .args(["-c", r#""$@" & read -r _; kill $!; wait"#, "sh"])
            .args(command)
            .stdin(Stdio::piped())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap();
        let server = Self { shell, log };
        wait_until("the server listens", || TcpStream::connect((Ipv4Addr::LOCALHOST, port.number)).is_ok());
        server
    }

    pub fn stop(&mut self) {
        self.shell.wait().unwrap();
    }

    pub fn log(&self) -> String {
        read_text(&self.log)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the shell's input first.
        let _ = self.shell.wait();
        if thread::panicking() {
            eprintln!("--- {}\n{}", self.log.display(), last_lines(&self.log(), 10));
        }
    }
}

/// Runs a tool that must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    stdout.trim().to_owned()
}

/// Sends a signal, such as `STOP`.
pub fn signal(pid: u32, name: &str) {
    run(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]));
}

/// A size in `/proc/PID/status`, in bytes: `VmRSS` for now, or `VmHWM` for the peak. None once the process has ended.
pub fn memory(pid: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: u64 =
        status.lines().find(|line| line.starts_with(field))?.split_whitespace().nth(1)?.parse().ok()?;
    Some(kibibytes << 10)
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
