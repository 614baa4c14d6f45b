//! Whether costs stay flat as the history and the number of mailboxes grow.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};

use crate::load::Deliveries;
use crate::mail::real_mails;
use crate::measure::{drain, median, megabytes, processor_seconds, seconds, until};
use crate::support::dovecot::Dovecot;
use crate::support::github::hook_source;
use crate::support::imap::INBOX;
use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::receiver::Receiver;

const SAMPLE_DELIVERIES: usize = 5000;
const SAMPLE_MAILS: usize = 1000;
const MAILS_EACH: usize = 10;
/// Every mailbox is synced, and looked into for answers, once in this time.
const ROUND: Duration = Duration::from_secs(60);

/// An installation in which each mailbox is a person's own, and has all four jobs.
struct Team {
    postroom: Postroom,
    dovecot: Dovecot,
    _channel: Receiver,
}

impl Team {
    fn of(people: usize) -> Self {
        let (dovecot, channel, mut postroom) = (Dovecot::start(), Receiver::start(), Postroom::unconfigured());
        let person = |n| json!({ "id": format!("p{n}"), "name": format!("Person {n}"), "addresses": [address(n)] });
        let mailbox = |n| {
            let source = dovecot.source().with("name", format!("box{n}")).with("username", address(n));
            let source = source.with("owner", format!("p{n}")).with("notify", ["oncall"]).with("poll", "60s");
            source.with("jobs", ["meetings", "complaints", "archive", "unanswered"])
        };
        let sources: Vec<Entry> = (0..people).map(mailbox).chain([hook_source()]).collect();
        postroom.set("person", (0..people).map(person).collect::<Vec<Value>>()).set("source", sources);
        postroom.add("notify", channel.channel());
        Self { postroom, dovecot, _channel: channel }
    }

    fn deliver(&self, person: usize, mails: &[Vec<u8>]) {
        self.dovecot.mailbox_of(&address(person)).append(INBOX, "", Utc::now(), mails.to_vec());
    }

    fn wait_for(&self, messages: usize) {
        let done = || {
            let status = self.postroom.status();
            status["messages"]["done"] == messages && status["actions"]["ready"] == 0
        };
        until(done, Duration::from_millis(500));
    }

    /// Milliseconds, as the median of five.
    fn command(&self, arguments: &[&str]) -> f64 {
        1000.0 * median((0..5).map(|_| watch(&self.postroom, arguments).0).collect())
    }

    fn start_up(&self) -> f64 {
        1000.0 * median((0..3).map(|_| seconds(|| self.postroom.start())).collect())
    }
}

fn address(person: usize) -> String {
    format!("user{person}@client.example")
}

/// The daemon's processor time during `work`, in microseconds for each of `count`.
fn cost(daemon: &Daemon, count: usize, work: impl FnOnce()) -> f64 {
    let before = processor_seconds(daemon.pid());
    work();
    1e6 * (processor_seconds(daemon.pid()) - before) / count as f64
}

/// A command's seconds and its peak of memory in MB.
fn watch(postroom: &Postroom, arguments: &[&str]) -> (f64, f64) {
    let mut command = Command::new(&postroom.program);
    command.args(arguments).current_dir(postroom.path("")).stdout(Stdio::null()).stderr(Stdio::null());
    let mut peak = 0.0;
    let taken = seconds(|| {
        let mut child = command.spawn().unwrap();
        let ended = || {
            peak = megabytes(child.id(), "VmHWM").unwrap_or(peak);
            child.try_wait().unwrap().is_some()
        };
        until(ended, Duration::from_millis(1));
        assert!(child.wait().unwrap().success(), "{arguments:?}");
    });
    (taken, peak)
}

pub fn history() {
    const SIZES: [usize; 3] = [10_000, 100_000, 1_000_000];
    let (team, mut stored) = (Team::of(SIZES.len()), 0);
    let postroom = &team.postroom;
    println!(
        "| Stored | A delivery | A mail | Start | `status` | A page of `log` | `reconcile` | Seal | Export | Verify |"
    );
    for (step, size) in SIZES.into_iter().enumerate() {
        let (daemon, sample_from) = (postroom.start(), size - SAMPLE_DELIVERIES - SAMPLE_MAILS);
        Deliveries::small(stored + 1..sample_from + 1).send(&[&daemon.address]);
        drain(postroom);
        let sample = Deliveries::small(sample_from + 1..sample_from + SAMPLE_DELIVERIES + 1);
        let delivery = cost(&daemon, SAMPLE_DELIVERIES, || {
            sample.send(&[&daemon.address]);
            drain(postroom);
        });
        let mails = real_mails(size..size + SAMPLE_MAILS);
        let mail = cost(&daemon, SAMPLE_MAILS, || {
            team.deliver(step, &mails);
            team.wait_for(size);
        });
        daemon.kill();
        stored = size;

        let seal = watch(postroom, &["run", "--once"]);
        let (start, status) = (team.start_up(), team.command(&["status"]));
        let log = team.command(&["log", "--after", &(size / 2).to_string(), "--limit", "100"]);
        let reconcile = team.command(&["reconcile", "--source", &format!("box{step}")]);
        let out = format!("export-{size}");
        let export = watch(postroom, &["bundle", "export", "--out", &out]);
        let bundle = postroom.path(&out).read_dir().unwrap().next().unwrap().unwrap().path();
        let verify = watch(postroom, &["bundle", "verify", bundle.to_str().unwrap()]);
        let quick = [start, status, log, reconcile].map(|taken| format!("{taken:.0} ms")).join(" | ");
        let streams = [seal, export, verify].map(|(taken, peak)| format!("{taken:.1} s, {peak:.0} MB")).join(" | ");
        println!("| {size} | {delivery:.0} µs | {mail:.0} µs | {quick} | {streams} |");
    }
}

pub fn mailboxes() {
    println!(
        "| Mailboxes | Clocks running | First sync, each | At rest, each a minute | A new mail | `reconcile`, each | Memory | Start | `status` |"
    );
    for count in [100, 1000] {
        let team = Team::of(count);
        for (person, mails) in real_mails(0..count * MAILS_EACH).chunks(MAILS_EACH).enumerate() {
            team.deliver(person, mails);
        }
        let daemon = team.postroom.start();
        let first_sync = cost(&daemon, count, || team.wait_for(count * MAILS_EACH)) / 1000.0;
        let at_rest = cost(&daemon, count, || sleep(ROUND)) / 1000.0;
        let mails = real_mails(1_000_000..1_000_000 + SAMPLE_MAILS);
        let mail = cost(&daemon, SAMPLE_MAILS, || {
            mails.chunks(SAMPLE_MAILS / 10).enumerate().for_each(|(person, mails)| team.deliver(person, mails));
            team.wait_for(count * MAILS_EACH + SAMPLE_MAILS);
        });
        let (peak, status) = (megabytes(daemon.pid(), "VmHWM").unwrap(), team.command(&["status"]));
        let clocks = team.postroom.json(&["unanswered"]).lines().len();
        daemon.stop();
        let reconcile = 1000.0 * watch(&team.postroom, &["reconcile"]).0 / count as f64;
        let start = team.start_up();
        println!(
            "| {count} | {clocks} | {first_sync:.1} ms | {at_rest:.1} ms | {mail:.0} µs | {reconcile:.0} ms | {peak:.0} MB | \
            {start:.0} ms | {status:.0} ms |"
        );
    }
}
