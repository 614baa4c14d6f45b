//! Watched folders.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use crate::support::postroom::{Entry, Postroom};
use crate::support::wait_until;

fn folder() -> Entry {
    Entry::new("files").with("path", "drop").with("settle", "50ms")
}

fn sorted_subjects(postroom: &Postroom) -> Vec<String> {
    let mut subjects = postroom.subjects();
    subjects.sort();
    subjects
}

#[test]
fn what_changed_between_runs_is_reported_once() {
    let postroom = Postroom::watching(folder());
    for name in ["untouched.txt", "edited.txt", "deleted.txt"] {
        postroom.write(&format!("drop/{name}"), "old");
    }
    postroom.once();
    assert!(postroom.log().is_empty());

    postroom.write("drop/edited.txt", "newer");
    postroom.write("drop/invoice.txt", "new");
    postroom.write("drop/below/deep.txt", "new");
    fs::remove_file(postroom.path("drop/deleted.txt")).unwrap();
    assert!(!postroom.once().text().contains("invoice"));
    postroom.once();
    assert_eq!(sorted_subjects(&postroom), ["File changed: edited.txt", "File created: invoice.txt"]);
    assert_eq!(postroom.log()[0].event_type, "file_change");

    postroom.write("drop/deleted.txt", "old");
    postroom.once();
    postroom.logged("File created: deleted.txt");
}

#[test]
fn the_daemon_hears_of_a_file_without_polling_and_a_kill_doubles_nothing() {
    let postroom = Postroom::watching(folder().with("poll", "1h").with("recursive", true));
    fs::create_dir(postroom.path("drop")).unwrap();
    let daemon = postroom.start();
    wait_until("the first scan is done", || postroom.status()["sources"][0]["healthy"] == true);
    for (count, name) in [(1, "drop/new/a.txt"), (2, "drop/new/b.txt")] {
        fs::rename(postroom.write(&format!("{name}.part"), "whole"), postroom.path(name)).unwrap();
        wait_until("the file is reported", || postroom.log().len() == count);
    }
    postroom.write("drop/z.txt", "written as the daemon dies");
    daemon.kill();
    postroom.once();
    assert_eq!(postroom.subjects(), ["File created: new/a.txt", "File created: new/b.txt", "File created: z.txt"]);
}

#[test]
fn a_growing_file_waits_for_its_writer_and_holds_up_no_other() {
    let postroom = Postroom::watching(folder().with("settle", "2s").with("start", "all"));
    postroom.write("drop/whole.txt", "whole");
    let mut growing = File::create(postroom.path("drop/growing.txt")).unwrap();
    std::thread::scope(|scope| {
        let run = scope.spawn(|| postroom.once());
        wait_until("the run has ended", || growing.write_all(b"more").is_ok() && run.is_finished());
    });
    assert_eq!(postroom.subjects(), ["File created: whole.txt"]);
    postroom.once();
    assert_eq!(postroom.subjects(), ["File created: whole.txt", "File created: growing.txt"]);
}

#[test]
fn links_temporary_files_and_unwanted_names_are_passed_over() {
    let source = folder().with("start", "all").with("recursive", true);
    let postroom = Postroom::watching(source.with("patterns", "*.csv*").with("ignore", ["old"]));
    for name in ["a.CSV", "b.txt", ".a.csv.swp", "a.csv~", "~$a.csv", "c.csv.crdownload", "old/d.csv", "e.csv.part"] {
        postroom.write(&format!("drop/{name}"), "text");
    }
    postroom.write("drop/e.csv", "");
    fs::write(postroom.path("drop").join(OsStr::from_bytes(b"\xff\n.csv")), "text").unwrap();
    symlink(postroom.write("outside/f.csv", "text"), postroom.path("drop/link.csv")).unwrap();
    symlink(postroom.path("outside"), postroom.path("drop/linked")).unwrap();
    postroom.once();
    assert_eq!(sorted_subjects(&postroom), ["File created: a.CSV", "File created: \u{fffd} .csv"]);
}

#[test]
fn widening_a_watch_does_not_make_old_files_new() {
    let mut postroom = Postroom::watching(folder());
    postroom.write("drop/below/old.txt", "old");
    postroom.once();
    postroom.write("drop/new.txt", "new");
    postroom.replace("source", folder().with("recursive", true)).once();
    assert_eq!(postroom.subjects(), ["File created: new.txt"]);
}

#[test]
fn a_watch_that_covers_the_data_folder_does_not_feed_itself() {
    let mut postroom = Postroom::watching(folder().with("path", ".").with("recursive", true).with("start", "all"));
    postroom.once();
    postroom.once();
    assert_eq!(postroom.subjects(), ["File created: postroom.toml"]);
    for path in ["data", "data/bundles"] {
        postroom.replace("source", folder().with("path", path));
        postroom.run(&["run", "--once"]).exits(1).says("Postroom writes there itself");
    }
}

#[test]
fn a_missing_or_too_deep_folder_fails_the_run_and_loses_nothing() {
    let postroom = Postroom::watching(folder().with("recursive", true).with("start", "all"));
    postroom.json(&["--preflight-only"]).ends(1, "failed");
    postroom.once_failing();
    postroom.write("drop/near.txt", "text");
    postroom.json(&["--preflight-only"]).ends(0, "preflight_passed");
    postroom.write(&format!("drop/{}far.txt", "d/".repeat(33)), "text");
    postroom.run(&["run", "--once"]).exits(1).says("32 folders deep");
    assert_eq!(postroom.subjects(), ["File created: near.txt"]);
}
