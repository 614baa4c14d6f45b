//! Runs the real binary in a folder of its own, with nothing inherited from the environment.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::bundle::Bundle;
use super::process::{last_lines, memory, run, signal};
use super::{OWNER, PATIENCE, read_text, wait_until};

/// The program under test. `tests/run --full` names the release build in the variable.
pub fn program() -> PathBuf {
    std::env::var_os("POSTROOM_TEST_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_postroom").into()).into()
}

/// One `[[source]]`, `[[calendar]]` or `[[notify]]` table.
#[derive(Clone, Serialize)]
pub struct Entry(Value);

impl Entry {
    pub fn new(kind: &str) -> Self {
        Self(json!({ "kind": kind }))
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.0[key] = json!(value);
        self
    }

    #[cfg_attr(not(feature = "full-tests"), expect(dead_code))]
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0[key].as_str()
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.as_object_mut().unwrap().remove(key);
        self
    }
}

pub struct Postroom {
    folder: TempDir,
    config: Value,
    pub(super) environment: Vec<(String, String)>,
    /// How long one command may take.
    pub deadline: Duration,
    /// The most memory that one command may allocate, in bytes.
    pub memory: u64,
    pub program: PathBuf,
    /// What each command reads on standard input.
    pub input: String,
}

impl Postroom {
    /// An empty working folder, without a configuration.
    pub fn unconfigured() -> Self {
        let mut config = json!({
            "data_dir": "data",
            "owner": { "name": "Sam Okafor", "addresses": [OWNER], "timezone": "Europe/Berlin" },
            "http": { "listen": "127.0.0.1:0" },
        });
        // `tests/run --full` runs the main tests a second time with this.
        if std::env::var_os("POSTROOM_TEST_ON_POSTGRES").is_some() {
            config["database"] = super::postgres::create_database().into();
        }
        let folder = TempDir::with_prefix("postroom-").unwrap();
        Self {
            folder,
            config,
            program: program(),
            environment: Vec::new(),
            deadline: 2 * PATIENCE,
            memory: 2 << 30,
            input: String::new(),
        }
    }

    pub fn watching(source: Entry) -> Self {
        let mut postroom = Self::unconfigured();
        postroom.add("source", source);
        postroom
    }

    /// Sets a top-level key of the configuration.
    pub fn set(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        self.config[key] = json!(value);
        self.write("postroom.toml", toml::to_string(&self.config).unwrap());
        self
    }

    /// Of several mailboxes, those that do not say whose they are become shared ones.
    pub fn add(&mut self, table: &str, entry: Entry) -> &mut Self {
        let mut entries = self.config[table].as_array().cloned().unwrap_or_default();
        entries.push(entry.0);
        let is_mailbox =
            |entry: &&mut Value| ["imap", "maildir", "unipile", "graph"].iter().any(|kind| entry["kind"] == *kind);
        if let several @ [_, _, ..] = &mut entries.iter_mut().filter(is_mailbox).collect::<Vec<_>>()[..]
            && table == "source"
        {
            several
                .iter_mut()
                .filter(|it| it["owner"].is_null() && it["shared"].is_null())
                .for_each(|it| it["shared"] = true.into());
        }
        self.set(table, entries)
    }

    /// Makes this the only entry of its table.
    pub fn replace(&mut self, table: &str, entry: Entry) -> &mut Self {
        self.set(table, [entry.0])
    }

    pub fn calendar(&mut self, ics: &str) -> &mut Self {
        self.write("calendar.ics", ics);
        self.replace("calendar", Entry::new("ics").with("path", "calendar.ics"))
    }

    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Later commands see the clock moved by this much, such as `+90m`.
    pub fn shift_clock(&mut self, offset: &str) -> &mut Self {
        self.fake_clock().env("FAKETIME", offset)
    }

    /// Later commands get their wall clock from libfaketime, which other variables steer.
    pub fn fake_clock(&mut self) -> &mut Self {
        let folders = fs::read_dir("/usr/lib").unwrap().flatten();
        let library = folders.map(|entry| entry.path().join("faketime/libfaketimeMT.so.1")).find(|path| path.exists());
        let library = library.expect("libfaketime is missing: tests/run installs it");
        self.env("LD_PRELOAD", library.to_str().unwrap())
            .env("FAKETIME_DISABLE_SHM", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    }

    /// The URL of its PostgreSQL database, if it has one.
    pub fn database(&self) -> Option<&str> {
        self.config["database"].as_str()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn spawn(&self, arguments: &[&str]) -> Process {
        let [stdin, stdout, stderr] = [(); 3].map(|()| NamedTempFile::new().unwrap());
        fs::write(&stdin, &self.input).unwrap();
        let append = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        // The kernel ends the process with the test's thread, even if the test is killed.
        let child = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "prlimit", "--core=0", &format!("--data={}", self.memory)])
            // So that a limit on the size of files acts as a full disk does.
            .args(["env", "--ignore-signal=XFSZ"])
            .arg(&self.program)
            .args(arguments)
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.path("home"))
            .envs(self.environment.iter().cloned())
            .stdin(File::open(&stdin).unwrap())
            .stdout(append(&stdout))
            .stderr(append(&stderr))
            .spawn()
            .unwrap();
        Process { child, command: arguments.join(" "), folder: self.folder.path().to_owned(), stdout, stderr }
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.spawn(arguments).finish(self.deadline)
    }

    /// Runs a command, and presses Ctrl-C once the condition holds.
    pub fn interrupt(&self, arguments: &[&str], when: impl FnMut() -> bool) -> Output {
        self.run_and(arguments, |pid| {
            wait_until("it is time to interrupt", when);
            signal(pid, "INT");
        })
    }

    /// Runs a command, and `meanwhile` with its process id.
    pub fn run_and(&self, arguments: &[&str], meanwhile: impl FnOnce(u32)) -> Output {
        let process = self.spawn(arguments);
        meanwhile(process.child.id());
        process.finish(self.deadline)
    }

    /// Starts the daemon, and sends SIGKILL as soon as `wait` returns.
    pub fn kill_after(&self, wait: impl FnOnce()) {
        let mut process = self.spawn(&["run"]);
        wait();
        process.child.kill().unwrap();
        let output = process.finish(PATIENCE);
        assert_eq!(output.code, None, "the daemon had exited by itself:\n{}", last_lines(&output.stderr, 30));
    }

    /// Runs a command with `--json`.
    pub fn json(&self, arguments: &[&str]) -> Output {
        self.run(&[arguments, &["--json"]].concat())
    }

    /// A `run --once` that must complete.
    #[track_caller]
    pub fn once(&self) -> Bundle {
        self.json(&["run", "--once"]).ends(0, "completed")
    }

    /// A `run --once` that must fail.
    #[track_caller]
    pub fn once_failing(&self) -> Bundle {
        self.json(&["run", "--once"]).ends(1, "failed")
    }

    #[track_caller]
    pub fn verify(&self, bundle: &Bundle) {
        let key = self.path("data/signer.pub.pem");
        self.run(&["bundle", "verify", bundle.path(), "--key", key.to_str().unwrap()]).exits(0);
    }

    /// Every bundle in the data folder, in no particular order.
    pub fn bundles(&self) -> Vec<Bundle> {
        let folders = fs::read_dir(self.path("data/bundles")).into_iter().flatten().map(|entry| entry.unwrap().path());
        let hidden = |folder: &Path| folder.file_name().unwrap().to_str().unwrap().starts_with('.');
        folders.filter(|folder| !hidden(folder) && folder.join("manifest.sig").exists()).map(Bundle).collect()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.json(&["status"]).exits(0).object()
    }

    #[track_caller]
    pub fn log(&self) -> Vec<Logged> {
        self.json(&["log"]).exits(0).lines().into_iter().map(|line| serde_json::from_value(line).unwrap()).collect()
    }

    pub fn subjects(&self) -> Vec<String> {
        self.log().into_iter().map(|message| message.subject.unwrap_or_default()).collect()
    }

    /// The only message with this subject.
    #[track_caller]
    pub fn logged(&self, subject: &str) -> Logged {
        let mut found = self.log();
        found.retain(|message| message.subject.as_deref() == Some(subject));
        assert_eq!(found.len(), 1, "messages with the subject {subject:?}: {found:?}");
        found.remove(0)
    }

    /// Waits until a message's actions are these, as [`Logged::actions`] gives them.
    #[track_caller]
    pub fn wait_for(&self, subject: &str, actions: &[&str]) {
        wait_until(&format!("{subject:?} is done, with {actions:?}"), || {
            self.log().iter().any(|message| {
                message.subject.as_deref() == Some(subject) && message.state == "done" && message.actions() == actions
            })
        });
    }

    /// Starts the daemon, and returns once it listens.
    pub fn start(&self) -> Daemon {
        self.start_with(&["run"])
    }

    pub fn start_with(&self, arguments: &[&str]) -> Daemon {
        let mut process = self.spawn(arguments);
        let mut address = None;
        wait_until("the daemon listens", || {
            assert!(process.child.try_wait().unwrap().is_none(), "the daemon exited");
            let log = read_text(process.stderr.path());
            let rest = log.split_once("listening on http://").and_then(|(_, rest)| rest.split_once('\n'));
            address = rest.and_then(|(line, _)| line.split_whitespace().next()).map(str::to_owned);
            address.is_some()
        });
        Daemon { process, address: address.unwrap() }
    }
}

/// A line of `log --json`.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Logged {
    pub seq: u64,
    pub id: String,
    pub source: String,
    pub event_type: String,
    pub subject: Option<String>,
    pub label: Option<String>,
    pub state: String,
    pub actions: Vec<LoggedAction>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct LoggedAction {
    pub id: String,
    pub kind: String,
    pub state: String,
}

impl Logged {
    /// Such as `["archive undone", "restore done"]`.
    pub fn actions(&self) -> Vec<String> {
        self.actions.iter().map(|action| format!("{} {}", action.kind, action.state)).collect()
    }
}

struct Process {
    child: Child,
    command: String,
    folder: PathBuf,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    fn finish(mut self, deadline: Duration) -> Output {
        let started = std::time::Instant::now();
        let status = loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                break status;
            }
            assert!(started.elapsed() < deadline, "`postroom {}` did not end", self.command);
            thread::sleep(Duration::from_millis(10));
        };
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|file| read_text(file.path()));
        assert!(!stderr.contains("panicked at"), "`postroom {}` panicked", self.command);
        Output { command: self.command.clone(), folder: self.folder.clone(), code: status.code(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- postroom {}\n{}", self.command, last_lines(&read_text(self.stderr.path()), 30));
        }
    }
}

pub struct Output {
    command: String,
    folder: PathBuf,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "`postroom {}` said:\n{}", self.command, last_lines(&self.text(), 40));
        self
    }

    /// Checks the exit status and the status in the JSON and the manifest, and returns the bundle.
    #[track_caller]
    pub fn ends(self, code: i32, status: &str) -> Bundle {
        let output = self.exits(code);
        let result = output.object();
        let bundle = Bundle(output.folder.join(result["bundle"].as_str().expect("no bundle is named")));
        assert_eq!([&result["status"], &bundle.manifest()["status"]], [status; 2], "{}", output.text());
        bundle
    }

    /// Checks that one of the two streams has these words, in any case.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let text = self.text();
        assert!(text.to_lowercase().contains(&words.to_lowercase()), "{words:?} is not in:\n{text}");
        self
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}, in:\n{}", self.stdout))
    }

    pub fn lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}, in: {line}"));
        self.stdout.lines().map(parse).collect()
    }
}

pub struct Daemon {
    process: Process,
    pub address: String,
}

impl Daemon {
    /// Returns the status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {}\r\n\r\n", self.address).as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    /// Its standard output so far.
    pub fn printed(&self) -> String {
        read_text(self.process.stdout.path())
    }

    /// Its standard error so far.
    pub fn logged(&self) -> String {
        read_text(self.process.stderr.path())
    }

    /// Sets a limit of `prlimit`'s, such as `--fsize=0:`.
    pub fn limit(&self, limit: &str) {
        run(Command::new("prlimit").args(["--pid", &self.process.child.id().to_string(), limit]));
    }

    pub fn memory(&self, field: &str) -> u64 {
        memory(self.pid(), field).expect("the daemon has ended")
    }

    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    pub fn signal(&self, name: &str) {
        signal(self.pid(), name);
    }

    /// Sends SIGTERM, on which the daemon must exit 0.
    #[track_caller]
    pub fn stop(self) -> Output {
        self.terminate().exits(0)
    }

    #[track_caller]
    pub fn terminate(self) -> Output {
        self.signal("TERM");
        self.process.finish(PATIENCE)
    }

    /// Sends SIGKILL.
    pub fn kill(mut self) {
        self.process.child.kill().unwrap();
        self.process.finish(PATIENCE);
    }
}
