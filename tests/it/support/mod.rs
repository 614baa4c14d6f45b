//! Real servers, stand-ins and sample mail, and a runner for the real binary.
//!
//! Nothing here uses Postroom's own code, so a fault in the product cannot hide itself.

pub mod api;
pub mod bundle;
pub mod calendar;
pub mod certificate;
pub mod cyrus;
pub mod dovecot;
pub mod exim;
pub mod github;
pub mod graph;
pub mod imap;
pub mod llm;
pub mod mail;
pub mod maildir;
pub mod oauth;
pub mod postgres;
pub mod postroom;
pub mod process;
pub mod proxy;
pub mod radicale;
pub mod receiver;
pub mod relay;
pub mod session;
pub mod slack;
pub mod telegram;
pub mod terminal;
#[allow(unused_imports, reason = "the benchmarks include this, and use a part")]
pub mod unipile;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The owner of the mailbox in every test.
pub const OWNER: &str = "sam@example.com";

/// How long anything may take. It ends a test that hangs, and measures nothing.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// For the tests that generate their input. A failing test shows it.
pub fn seed() -> u64 {
    let seed = std::env::var("POSTROOM_TEST_SEED").map_or(1, |seed| seed.parse().expect("a seed is a number"));
    println!("POSTROOM_TEST_SEED={seed}");
    seed
}

/// Polls until the condition holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(10);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// Every file below a folder, sorted. A missing folder has none.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        if path.is_dir() { files.extend(files_in(&path)) } else { files.push(path) }
    }
    files.sort();
    files
}

pub fn read_text(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    String::from_utf8_lossy(&bytes).into_owned()
}
