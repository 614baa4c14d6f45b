//! The crash harness at length, and the faults that take minutes to end or need root.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::outages::COMMANDS;
use crate::harness::{Rig, kills, on_both_databases};
use crate::support::postgres::{Postgres, create_database};
use crate::support::process::{Home, run};
use crate::support::relay::{Break, Mishap, Moment};
use crate::support::{PATIENCE, wait_until};

on_both_databases!(
    two_hundred_kills_lose_and_double_nothing,
    an_imap_connection_may_go_mute_in_any_command,
    a_database_that_stays_locked_gives_503,
);

fn two_hundred_kills_lose_and_double_nothing(rig: Rig) {
    // `POSTROOM_TEST_KILLS` asks for another number.
    kills::survive(
        rig,
        std::env::var("POSTROOM_TEST_KILLS").map_or(200, |kills| kills.parse().expect("kills are a number")),
    );
}

fn an_imap_connection_may_go_mute_in_any_command(mut rig: Rig) {
    let daemon = rig.start_under_load();
    for command in COMMANDS {
        rig.break_imap(command, Moment::InCommand, Break::Mute);
        rig.break_imap(command, Moment::InAnswer, Break::Mute);
    }
    rig.audit(daemon);
}

fn a_database_that_stays_locked_gives_503(mut rig: Rig) {
    let daemon = rig.start_under_load();
    let lock = rig.strike_before_recording(|rig| rig.lock_database());
    assert_eq!(rig.load.deliveries.send_one(3 * PATIENCE), Some(503));
    drop(lock);
    rig.audit(daemon);
}

#[test]
fn connections_to_postgres_that_go_mute_are_given_up() {
    let mut rig = Rig::postgres(&create_database());
    rig.patience = 3 * PATIENCE;
    let daemon = rig.start_under_load();
    rig.break_postgres("COMMIT", Moment::InAnswer, Break::Mute);
    rig.line_to_postgres().break_all(Break::Mute);
    wait_until_stored(&mut rig);
    rig.audit(daemon);
}

/// More of them than the pools have places, so a place that is kept would stop the work.
#[test]
fn pings_to_postgres_that_go_unanswered_keep_no_place_in_a_pool() {
    const SYNC: &str = "S\0\0\0\x04";
    let mut rig = Rig::postgres(&create_database());
    let daemon = rig.start_under_load();
    assert!(rig.settle());
    for after in (0..3).cycle().take(12) {
        let line = rig.line_to_postgres();
        line.inject(Mishap { words: SYNC, after, moment: Moment::BareCommand, how: Break::Mute });
        wait_until("a connection is pinged", || line.has_happened());
    }
    rig.load.wave();
    rig.audit(daemon);
}

fn wait_until_stored(rig: &mut Rig) {
    assert!((0..20).any(|_| rig.load.deliveries.send_one(PATIENCE / 6) == Some(200)), "nothing is stored any more");
}

#[test]
fn a_full_disk_under_sqlite_loses_nothing_even_with_a_restart() {
    let mut rig = Rig::sqlite();
    let disk = Disk::mount(&rig.postroom.path("data"));
    let daemon = rig.start_under_load();
    rig.strike_before_recording(|_| disk.fill());
    wait_until("a delivery is refused", || rig.load.deliveries.send_one(PATIENCE) == Some(503));
    disk.clear();
    assert!(rig.settle());

    rig.strike_before_recording(|_| disk.fill());
    wait_until("a delivery is refused", || rig.load.deliveries.send_one(PATIENCE) == Some(503));
    daemon.kill();
    disk.fill();
    rig.postroom.run(&["run", "--once"]).exits(1).says("disk");
    disk.clear();
    rig.audit(rig.postroom.start());
}

#[test]
fn a_postgres_that_runs_out_of_disk_or_crashes_loses_nothing() {
    let home = Home::new("postgres");
    let disk = Disk::mount(home.path());
    let server = Postgres::start_in(home);
    let mut rig = Rig::postgres(&server.url());
    let daemon = rig.start_under_load();
    rig.strike_before_recording(|_| disk.fill());
    wait_until("a delivery is refused", || rig.load.deliveries.send_one(PATIENCE) == Some(503));
    disk.clear();
    for _ in 0..3 {
        server.restart();
        wait_until_stored(&mut rig);
        rig.strike_before_recording(|_| server.restart());
    }
    rig.audit(daemon);
}

/// A small file system in memory.
struct Disk(PathBuf);

impl Disk {
    fn mount(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        run(as_root("mount").args(["-t", "tmpfs", "-o", "size=128m", "tmpfs"]).arg(folder));
        Self(folder.into())
    }

    fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.0.join("ballast")).unwrap();
        while ballast.write_all(&[1; 4096]).is_ok() {}
    }

    fn clear(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = as_root("umount").arg("--lazy").arg(&self.0).status();
        let _ = fs::remove_dir(&self.0);
    }
}

fn as_root(program: &str) -> Command {
    let mut command = Command::new(if run(Command::new("id").arg("-u")) == "0" { "env" } else { "sudo" });
    command.arg(program);
    command
}
