//! SIGKILL, at random moments and in each window between storing, performing and recording. Between the kills
//! the mail servers are restored and renumbered.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::desk::Desk;
use super::{Load, Rig};
use crate::support::PATIENCE;
use crate::support::postroom::Postroom;
use crate::support::proxy::Fault::{self, MuteAfter, MuteBefore};
use crate::support::relay::{Break, Mishap, Moment};

#[derive(Clone, Copy)]
enum Window {
    /// Making the keys, migrating, or voiding the leases.
    Starting,
    /// Some time into the work.
    Random,
    /// Right after a delivery's 200.
    Acknowledged,
    /// Claimed and not yet planned: triage waits for the calendar.
    Triaging,
    /// At this desk, at this command.
    Imap(usize, Fault),
    /// The receiver has the notification, and has not answered.
    Notified,
    /// This desk has just refused this command.
    MailboxRefuses(usize, &'static str),
    /// The receiver has just refused a notification.
    ChannelRefuses,
    /// A bundle is half written.
    Sealing,
    /// PostgreSQL has not heard of a commit, or Postroom has not heard that it is done.
    Committing(Moment),
}

const WINDOWS: [Window; 21] = [
    Window::Starting,
    Window::Random,
    Window::Random,
    Window::Random,
    Window::Random,
    Window::Acknowledged,
    Window::Imap(0, MuteAfter("FETCH")),
    Window::Triaging,
    Window::Imap(0, MuteBefore("APPEND")),
    Window::Imap(1, MuteAfter("APPEND")),
    Window::Imap(0, MuteBefore("MOVE")),
    Window::Imap(0, MuteAfter("MOVE")),
    Window::Imap(1, MuteAfter("COPY")),
    Window::Imap(1, MuteAfter("STORE")),
    Window::Imap(1, MuteAfter("EXPUNGE")),
    Window::Notified,
    Window::MailboxRefuses(0, "MOVE"),
    Window::MailboxRefuses(0, "APPEND"),
    Window::MailboxRefuses(1, "EXPUNGE"),
    Window::ChannelRefuses,
    Window::Sealing,
];

on_both_databases!(a_kill_in_each_window_loses_and_doubles_nothing);

fn a_kill_in_each_window_loses_and_doubles_nothing(rig: Rig) {
    let kills = rig.windows().len();
    survive(rig, kills);
}

/// Goes through all the windows, in a new order each time, until there have been this many kills.
pub fn survive(mut rig: Rig, kills: usize) {
    // Often enough that short lives see a seal.
    rig.postroom.set("seal_every", "500ms");
    let mut windows = rig.windows();
    // The very first kill stays one at the start, where it meets the database being made.
    windows[1..].shuffle(&mut rig.load.random);
    let mut mishaps = Vec::new();
    for kill in 0..kills {
        if kill > 0 && kill % windows.len() == 0 {
            // On a slow machine the backlog would grow until no window is reached in time.
            let daemon = rig.postroom.start();
            assert!(rig.settle(), "the work has stalled after {kill} kills");
            daemon.kill();
            windows.shuffle(&mut rig.load.random);
        }
        if kill % windows.len() == 0 {
            rig.load.desks.iter_mut().for_each(Desk::back_up);
            // A restore loses all since the backup, and so comes early, which leaves most mails to be audited in full.
            let random = &mut rig.load.random;
            let mut when = || (kill + random.random_range(2..7), kill + random.random_range(2..windows.len()));
            mishaps = vec![when(), when()];
        }
        for (desk, &(restore, renumbering)) in rig.load.desks.iter_mut().zip(&mishaps) {
            if kill == restore {
                desk.restore();
            }
            if kill == renumbering {
                desk.dovecot.renumber();
            }
        }
        rig.kill_in(windows[kill % windows.len()]);
    }
    rig.audit(rig.postroom.start());
}

impl Rig {
    fn windows(&self) -> Vec<Window> {
        let commits = [Moment::InCommand, Moment::InAnswer].map(Window::Committing);
        WINDOWS.into_iter().chain(commits.into_iter().filter(|_| self.postgres.is_some())).collect()
    }

    fn kill_in(&mut self, window: Window) {
        let Self { postroom, load, calendar, channel, postgres, .. } = self;
        let line = postgres.as_ref().map(|(_, line)| line);
        let (after, delay) = (load.random.random_range(0..10), load.random.random_range(0..400));
        match window {
            Window::Triaging => calendar.set_closed(true),
            Window::Notified => channel.set_closed(true),
            Window::Imap(desk, fault) => load.desks[desk].proxy.inject(fault),
            Window::MailboxRefuses(desk, verb) => load.desks[desk].proxy.inject(Fault::Refuse(verb)),
            Window::ChannelRefuses => channel.set_refusing(true),
            Window::Committing(moment) => {
                line.unwrap().inject(Mishap { words: "COMMIT", after, moment, how: Break::Mute })
            }
            _ => {}
        }
        let (acknowledged, left_behind) = (load.deliveries.acknowledged(), being_sealed(postroom));
        let attempts = |load: &Load| match window {
            Window::MailboxRefuses(desk, verb) => load.desks[desk].proxy.count(verb),
            _ => channel.receiver.requests().len(),
        };
        let before = attempts(load);
        load.wave();
        postroom.kill_after(|| match window {
            Window::Starting => sleep(Duration::from_millis(delay / 2)),
            Window::Random => {
                watch("a delivery is acknowledged", || load.deliveries.acknowledged() > acknowledged);
                load.wave();
                sleep(Duration::from_millis(delay));
            }
            Window::Acknowledged => {
                watch("a delivery is acknowledged", || load.deliveries.acknowledged() > acknowledged)
            }
            Window::Triaging => watch("the calendar is asked", || calendar.is_holding()),
            Window::Notified => watch("a notification arrives", || channel.is_holding()),
            Window::Imap(desk, _) => watch("the IMAP command is sent", || load.desks[desk].proxy.is_sound()),
            Window::MailboxRefuses(..) | Window::ChannelRefuses => {
                watch("an action is refused", || attempts(load) > before);
                sleep(Duration::from_millis(delay));
            }
            Window::Committing(_) => watch("a commit is sent", || line.unwrap().has_happened()),
            Window::Sealing => watch("a bundle is being sealed", || {
                // Without new entries there would be no further seal to catch.
                if load.deliveries.are_out() {
                    load.deliveries.send(1, &mut StdRng::seed_from_u64(delay));
                }
                !being_sealed(postroom).is_subset(&left_behind)
            }),
        });
        load.desks.iter().for_each(|desk| desk.proxy.heal());
        channel.set_refusing(false);
        for gate in [calendar, channel] {
            gate.set_closed(false);
            watch("the gate is open", || !gate.is_holding());
        }
    }
}

fn being_sealed(postroom: &Postroom) -> HashSet<OsString> {
    let names = fs::read_dir(postroom.path("data/bundles")).into_iter().flatten().flatten().map(|e| e.file_name());
    names.filter(|name| name.as_encoded_bytes().starts_with(b".")).collect()
}

/// As `wait_until`, but quick enough to hit a window of a few milliseconds.
#[track_caller]
fn watch(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < 3 * PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_micros(500));
    }
}
