//! A database that is damaged, or from a newer release, is refused and left as it is.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;

use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postgres::{create_database, query};
use crate::support::postroom::Postroom;
use crate::support::process::run;
use crate::support::session::Session;

const FILE: &str = "data/postroom.db";
const PAGE: usize = 4096;
const LATER_MIGRATION: &str = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
    SELECT 9999, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
const COMMANDS: [&[&str]; 4] = [&["run"], &["run", "--once"], &["undo", "1"], &["send", "Hello"]];

/// It has handled some mail, and more is waiting.
fn in_use(database: Option<&str>) -> (Postroom, Maildir) {
    let maildir = Maildir::create();
    maildir.deliver(&Vec::from_iter((0..40).map(|n| Mail::promotion(&format!("Sale {n}")))));
    let mut postroom = Postroom::watching(maildir.source());
    database.into_iter().for_each(|url| _ = postroom.set("database", url));
    postroom.once();
    maildir.deliver([&Mail::promotion("Waiting")]);
    (postroom, maildir)
}

#[test]
fn a_damaged_file_is_refused_and_not_written_to() {
    let (postroom, maildir) = in_use(None);
    let sound = fs::read(postroom.path(FILE)).unwrap();
    let damages: [fn(&mut Vec<u8>); 4] = [
        |file| file[..PAGE].fill(b'x'),
        |file| file.truncate(file.len() / 2),
        |file| file[100..PAGE].fill(0xff),
        |file| file.rchunks_mut(PAGE).skip(2).take(4).for_each(|page| page.fill(0)),
    ];
    for damage in damages {
        let mut damaged = sound.clone();
        damage(&mut damaged);
        postroom.write(FILE, &damaged);
        for command in COMMANDS.into_iter().chain([&["--preflight-only"][..]]) {
            postroom.run(command).exits(1).says("damaged").says("backup");
            assert!(fs::read(postroom.path(FILE)).unwrap() == damaged, "{command:?} changed the file");
        }
    }
    assert_eq!(maildir.subjects(""), ["Waiting"]);

    postroom.write(FILE, sound);
    postroom.once();
    assert_eq!(postroom.logged("Waiting").actions(), ["archive done"]);
}

/// Over the size that each start checks whole, by a table that no query reads.
fn large() -> (Postroom, Maildir) {
    let (postroom, maildir) = in_use(None);
    Session::sqlite(&postroom).run("CREATE TABLE ballast AS SELECT zeroblob(9 << 20)");
    (postroom, maildir)
}

/// In place, as a failing disk or a stray `dd` would.
fn zero_page(postroom: &Postroom, page: u64) {
    let file = fs::File::options().write(true).open(postroom.path(FILE)).unwrap();
    file.write_all_at(&[0; PAGE], page * PAGE as u64).unwrap();
}

fn zero_some_ballast(postroom: &Postroom) {
    zero_page(postroom, (8 << 20) / PAGE as u64);
}

#[test]
fn a_large_file_that_was_damaged_after_an_orderly_stop_is_refused_and_not_written_to() {
    let (postroom, maildir) = large();
    postroom.once();
    maildir.deliver([&Mail::promotion("Later")]);
    zero_some_ballast(&postroom);
    let damaged = fs::read(postroom.path(FILE)).unwrap();
    for command in COMMANDS {
        postroom.run(command).exits(1).says("damaged").says("backup");
        assert!(fs::read(postroom.path(FILE)).unwrap() == damaged, "{command:?} changed the file");
    }
    assert_eq!(maildir.subjects(""), ["Later"]);
}

#[test]
fn a_start_after_a_kill_does_not_read_a_large_file_whole_until_the_preflight_has_found_damage() {
    let (postroom, _maildir) = large();
    postroom.start().kill();
    zero_some_ballast(&postroom);
    postroom.once();
    postroom.once();

    postroom.run(&["--preflight-only"]).exits(1).says("damaged");
    postroom.run(&["run", "--once"]).exits(1).says("left as it is");
}

#[test]
fn once_a_query_has_met_damage_in_a_large_file_no_start_writes_to_it() {
    let (postroom, _maildir) = large();
    postroom.start().kill();
    let root = Session::sqlite(&postroom).number("SELECT rootpage FROM sqlite_schema WHERE name = 'messages'");
    zero_page(&postroom, root - 1);
    postroom.run(&["log"]).exits(1).says("damaged");

    let damaged = fs::read(postroom.path(FILE)).unwrap();
    postroom.run(&["run", "--once"]).exits(1).says("left as it is");
    assert!(fs::read(postroom.path(FILE)).unwrap() == damaged);
}

#[test]
fn a_newer_releases_file_is_refused_and_not_written_to() {
    let (postroom, _maildir) = in_use(None);
    Session::sqlite(&postroom).run(LATER_MIGRATION);
    let before = fs::read(postroom.path(FILE)).unwrap();
    for command in COMMANDS.into_iter().chain([&["log"][..], &["--preflight-only"]]) {
        postroom.run(command).exits(1).says("newer Postroom");
    }
    // Closing a session folds the write-ahead log into the file, so a write would show.
    drop(Session::sqlite(&postroom));
    assert!(fs::read(postroom.path(FILE)).unwrap() == before);
}

#[test]
fn a_newer_releases_postgres_is_refused_and_not_written_to() {
    let url = create_database();
    let (postroom, _maildir) = in_use(Some(&url));
    query(&url, LATER_MIGRATION);
    // The lines with a backslash hold a key that is new each time.
    let dump = || {
        let dump = run(Command::new("pg_dump").arg(&url));
        dump.lines().filter(|line| !line.starts_with('\\')).collect::<String>()
    };
    let before = dump();
    for command in COMMANDS.into_iter().chain([&["log"][..], &["--preflight-only"]]) {
        postroom.run(command).exits(1).says("newer Postroom");
    }
    assert!(dump() == before);
}

#[test]
fn a_stored_copy_that_has_rotted_is_quarantined_and_its_batch_mates_are_not() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("mode", "act").memory = 256 << 20;
    for text in ["One", "Two", "Three"] {
        postroom.run(&["send", text]).exits(0);
    }
    // The first four bytes say how much room it needs.
    Session::sqlite(&postroom).run("UPDATE bodies SET lz4 = x'ffffffff00' WHERE seq = 2");

    postroom.once();

    assert_eq!(Vec::from_iter(postroom.log().into_iter().map(|m| m.state)), ["done", "quarantined", "done"]);
    postroom.run(&["why", "2"]).exits(0).says("damaged");
}
