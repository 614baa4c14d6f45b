//! The daemon stays up, and its disk, database, network or clock fails under it.

use std::fs;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::Rig;
use crate::support::postgres::create_database;
use crate::support::postroom::Daemon;
use crate::support::relay::{Break, Mishap, Moment};
use crate::support::{PATIENCE, wait_until};

/// For each desk, words in the commands that change the mailbox or fetch from it. The header is in a draft's middle.
pub const COMMANDS: [(usize, &str); 6] =
    [(0, "BODY.PEEK[]"), (0, "X-Postroom-Action"), (0, " MOVE "), (1, " COPY "), (1, " STORE "), (1, " EXPUNGE ")];

on_both_databases!(
    imap_connections_that_are_cut_cost_only_time,
    imap_connections_that_are_slow_or_mute_cost_only_time,
    a_restart_of_the_mail_server_costs_only_time,
    a_locked_database_acknowledges_nothing_and_loses_nothing,
    a_disk_that_takes_no_byte_loses_nothing,
    a_clock_that_jumps_loses_nothing_and_delays_no_retry,
);

impl Rig {
    /// The daemon, in the middle of a wave.
    pub fn start_under_load(&mut self) -> Daemon {
        let daemon = self.postroom.start();
        self.load.wave();
        wait_until("a delivery is acknowledged", || self.load.deliveries.acknowledged() > 0);
        daemon
    }

    pub fn break_imap(&mut self, (desk, words): (usize, &'static str), moment: Moment, how: Break) {
        self.load.desks[desk].line.inject(Mishap { words, after: 0, moment, how });
        self.load.wave();
        wait_until(&format!("{words:?} is sent"), || self.load.desks[desk].line.has_happened());
    }

    pub fn break_postgres(&mut self, words: &'static str, moment: Moment, how: Break) {
        self.line_to_postgres().inject(Mishap { words, after: 0, moment, how });
        self.load.wave();
        wait_until(&format!("{words:?} is sent"), || self.line_to_postgres().has_happened());
    }

    /// What has been performed now cannot be recorded: `harm` strikes while the receiver holds a notification.
    pub fn strike_before_recording<T>(&mut self, harm: impl FnOnce(&mut Self) -> T) -> T {
        self.channel.set_closed(true);
        self.load.wave();
        wait_until("a notification arrives", || self.channel.is_holding());
        let harmed = harm(self);
        self.channel.set_closed(false);
        self.load.wave();
        harmed
    }
}

fn imap_connections_that_are_cut_cost_only_time(mut rig: Rig) {
    let daemon = rig.start_under_load();
    for command in COMMANDS {
        rig.break_imap(command, Moment::InCommand, Break::Cut);
        rig.break_imap(command, Moment::InAnswer, Break::Cut);
    }
    rig.audit(daemon);
}

fn imap_connections_that_are_slow_or_mute_cost_only_time(mut rig: Rig) {
    rig.load.desks.iter().for_each(|desk| desk.line.set_slow(true));
    let daemon = rig.start_under_load();
    rig.break_imap((0, "X-Postroom-Action"), Moment::InAnswer, Break::Mute);
    rig.break_imap((1, " COPY "), Moment::InAnswer, Break::Mute);
    rig.audit(daemon);
}

fn a_restart_of_the_mail_server_costs_only_time(mut rig: Rig) {
    let daemon = rig.start_under_load();
    for desk in [0, 1, 0, 1] {
        rig.strike_before_recording(|rig| rig.load.desks[desk].dovecot.restart());
    }
    rig.audit(daemon);
}

fn a_locked_database_acknowledges_nothing_and_loses_nothing(mut rig: Rig) {
    let daemon = rig.start_under_load();
    let lock = rig.strike_before_recording(|rig| rig.lock_database());
    assert_ne!(rig.load.deliveries.send_one(Duration::from_secs(2)), Some(200));
    drop(lock);
    rig.audit(daemon);
}

/// Every write to a file fails, the log's too. On PostgreSQL that leaves the bundles and the log.
fn a_disk_that_takes_no_byte_loses_nothing(mut rig: Rig) {
    let daemon = rig.start_under_load();
    rig.strike_before_recording(|_| daemon.limit("--fsize=0:"));
    if rig.postgres.is_some() {
        assert!(rig.settle());
    } else {
        (0..20).for_each(|_| assert_eq!(rig.load.deliveries.send_one(PATIENCE), Some(503)));
        assert_eq!(daemon.get("/health").0, 503);
    }
    daemon.limit("--fsize=unlimited:");
    assert_eq!(rig.load.deliveries.send_one(PATIENCE), Some(200));
    assert_eq!(daemon.get("/health").0, 200);
    rig.audit(daemon);
}

fn a_clock_that_jumps_loses_nothing_and_delays_no_retry(mut rig: Rig) {
    let clock = rig.postroom.write("clock", "+0");
    rig.postroom.fake_clock().env("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap()).env("FAKETIME_NO_CACHE", "1");
    let jump = |rig: &mut Rig, offset| fs::rename(rig.postroom.write("clock.new", offset), &clock).unwrap();

    rig.channel.set_refusing(true);
    let daemon = rig.start_under_load();
    wait_until("a notification is in its backoff", || rig.channel.receiver.requests().len() > 2);
    jump(&mut rig, "-30d");
    rig.channel.set_refusing(false);
    rig.load.wave();
    assert!(rig.settle(), "a retry waits for the clock to catch up");
    // Far past the end of every lease that is out.
    rig.strike_before_recording(|rig| jump(rig, "+3d"));
    rig.strike_before_recording(|rig| jump(rig, "+0"));

    let ledger = rig.audit(daemon);
    let times = || ledger.iter().map(|entry| entry["at"].as_str().unwrap().parse::<DateTime<Utc>>().unwrap());
    assert!(times().max().unwrap() - times().min().unwrap() > TimeDelta::days(29), "the clock never jumped");
}

#[test]
fn a_postgres_that_is_slow_cut_off_or_away_costs_only_time() {
    let mut rig = Rig::postgres(&create_database());
    let daemon = rig.start_under_load();
    for moment in [Moment::InCommand, Moment::InAnswer, Moment::InAnswer, Moment::InAnswer] {
        rig.break_postgres("COMMIT", moment, Break::Cut);
    }
    rig.strike_before_recording(|rig| {
        rig.line_to_postgres().set_down(true);
        rig.line_to_postgres().break_all(Break::Cut);
    });
    assert_ne!(rig.load.deliveries.send_one(Duration::from_secs(2)), Some(200));
    rig.line_to_postgres().set_slow(true);
    rig.line_to_postgres().set_down(false);
    rig.audit(daemon);
}
