//! Whether costs stay flat as the history and the number of mailboxes grow.

use std::process::{Command, Stdio};
use std::time::Duration;

use chrono::Utc;

use crate::load::Deliveries;
use crate::mail::real_mails;
use crate::measure::{drain, median, megabytes, processor_seconds, seconds, until};
use crate::support::dovecot::Dovecot;
use crate::support::github::hook_source;
use crate::support::imap::INBOX;
use crate::support::postroom::Postroom;

const SAMPLE: usize = 10_000;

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
    let (postroom, mut stored) = (Postroom::watching(hook_source()), 0);
    println!("| Stored | A message | Start | `status` | A page of `log` | Seal | Export | Verify |");
    for size in [10_000, 100_000, 1_000_000] {
        let daemon = postroom.start();
        Deliveries::small(stored + 1..size - SAMPLE + 1).send(&[&daemon.address]);
        drain(&postroom);
        let (sample, before) = (Deliveries::small(size - SAMPLE + 1..size + 1), processor_seconds(daemon.pid()));
        sample.send(&[&daemon.address]);
        drain(&postroom);
        let each = 1e6 * (processor_seconds(daemon.pid()) - before) / SAMPLE as f64;
        daemon.kill();
        stored = size;

        let seal = watch(&postroom, &["run", "--once"]);
        let quick = |arguments: &[&str]| 1000.0 * median((0..5).map(|_| watch(&postroom, arguments).0).collect());
        let start = 1000.0 * median((0..5).map(|_| seconds(|| postroom.start())).collect());
        let (status, log) = (quick(&["status"]), quick(&["log", "--after", &(size / 2).to_string(), "--limit", "100"]));
        let out = format!("export-{size}");
        let export = watch(&postroom, &["bundle", "export", "--out", &out]);
        let bundle = postroom.path(&out).read_dir().unwrap().next().unwrap().unwrap().path();
        let verify = watch(&postroom, &["bundle", "verify", bundle.to_str().unwrap()]);
        let streams = [seal, export, verify].map(|(taken, peak)| format!("{taken:.1} s, {peak:.0} MB")).join(" | ");
        println!("| {size} | {each:.0} µs | {start:.0} ms | {status:.0} ms | {log:.0} ms | {streams} |");
    }
}

pub fn mailboxes() {
    let mails = real_mails(SAMPLE / 2);
    for count in [1, 100] {
        let (dovecot, mut postroom) = (Dovecot::start(), Postroom::unconfigured());
        for (number, mails) in mails.chunks(mails.len() / count).enumerate() {
            let (user, name) = (format!("user{number}@client.example"), format!("box{number}"));
            let mailbox = dovecot.mailbox_of(&user);
            mails.chunks(500).for_each(|mails| mailbox.append(INBOX, "", Utc::now(), mails.to_vec()));
            postroom.add("source", dovecot.source().with("name", name).with("username", user));
        }
        let daemon = postroom.start();
        let done = || {
            let status = postroom.status();
            status["messages"]["done"] == mails.len() && status["actions"]["ready"] == 0
        };
        until(done, Duration::from_millis(500));
        let each = 1e6 * processor_seconds(daemon.pid()) / mails.len() as f64;
        let (peak, status) = (megabytes(daemon.pid(), "VmHWM").unwrap(), watch(&postroom, &["status"]).0 * 1000.0);
        daemon.stop();
        let start = 1000.0 * median((0..5).map(|_| seconds(|| postroom.start())).collect());
        println!(
            "{count} mailboxes: {each:.0} µs a mail, peak {peak:.0} MB, start {start:.0} ms, status {status:.0} ms"
        );
    }
}
