//! The real binary in a real pseudo-terminal, which util-linux's `script` provides.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::postroom::Postroom;
use super::process::run;
use super::{read_text, wait_until};

pub struct Terminal {
    child: Child,
    folder: TempDir,
    /// How much of the screen has been answered.
    seen: usize,
}

impl Terminal {
    pub fn start(postroom: &Postroom, arguments: &str) -> Self {
        let folder = TempDir::with_prefix("postroom-terminal-").unwrap();
        let (device, binary) = (folder.path().join("device"), postroom.program.display());
        let child = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "script", "--quiet", "--return", "--flush", "/dev/null", "--command"])
            .arg(format!("tty >'{}'; exec '{binary}' {arguments}", device.display()))
            .current_dir(postroom.path(""))
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("TERM", "xterm"), ("NO_COLOR", "1")])
            .env("HOME", postroom.path("home"))
            .envs(postroom.environment.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(File::create(folder.path().join("screen")).unwrap())
            .spawn()
            .unwrap();
        Self { child, folder, seen: 0 }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn screen(&self) -> String {
        read_text(&self.path("screen"))
    }

    /// Waits for these words, and returns what has appeared since the last were seen.
    #[track_caller]
    pub fn expect(&mut self, words: &str) -> String {
        let mut new = String::new();
        wait_until(&format!("the screen shows {words:?}"), || {
            let ended = self.child.try_wait().unwrap().is_some();
            new = self.screen().split_off(self.seen);
            assert!(!ended || new.contains(words), "it ended without {words:?}");
            new.contains(words)
        });
        self.seen += new.find(words).unwrap() + words.len();
        new
    }

    pub fn type_line(&mut self, line: &str) {
        self.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn answer(&mut self, question: &str, line: &str) -> &mut Self {
        self.expect(question);
        self.type_line(line);
        self
    }

    /// Types only once the echo is off, since what comes sooner is thrown away.
    #[track_caller]
    pub fn answer_unseen(&mut self, question: &str, line: &str) -> &mut Self {
        self.expect(question);
        let device = read_text(&self.path("device"));
        wait_until("the echo is off", || {
            run(Command::new("stty").args(["-F", device.trim()])).split_whitespace().any(|flag| flag == "-echo")
        });
        self.type_line(line);
        self
    }

    /// Returns the whole screen.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> String {
        wait_until("the command ends", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
        self.screen()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the terminal\n{}", self.screen());
        }
    }
}
