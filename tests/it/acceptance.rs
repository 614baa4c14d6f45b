//! The acceptance run on real Dovecot and Exim, and its command line.

use std::fs;

use chrono::Utc;
use serde_json::{Value, json};

use crate::support::bundle::Bundle;
use crate::support::calendar::calendar;
use crate::support::dovecot::{Dovecot, Options};
use crate::support::exim::Exim;
use crate::support::imap::INBOX;
use crate::support::mail::{Mail, Stored};
use crate::support::postroom::{Output, Postroom};
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;
use crate::support::{OWNER, files_in, read_text, wait_until};

pub const RUN: [&str; 3] = ["acceptance", "--poll-interval", "0.1"];
const ELSEWHERE: &str = "other@example.com";

pub fn accept(postroom: &Postroom, flags: &[&str]) -> Output {
    postroom.json(&[&RUN, flags].concat())
}

/// Checks the outcome and that its bundle verifies, and returns the bundle.
#[track_caller]
pub fn ends(postroom: &Postroom, output: Output, status: &str, false_gates: &[usize]) -> Bundle {
    let (gates, text) = (output.object()["gates"].clone(), output.text());
    let found: Vec<_> = (1..=8).filter(|number| gates[number - 1]["held"] != true).collect();
    assert_eq!(found, false_gates, "{text}");
    let code = match status {
        "rehearsed" => 0,
        "failed" => 1,
        _ => 3,
    };
    let bundle = output.ends(code, status);
    postroom.verify(&bundle);
    let summary: Value = serde_json::from_str(&read_text(&bundle.0.join("summary.json"))).unwrap();
    assert_eq!(summary["gates"], gates);
    let left = files_in(&postroom.path("data"));
    assert!(!left.iter().any(|file| file.to_str().unwrap().contains("/data/.")), "{left:?}");
    bundle
}

struct Site {
    postroom: Postroom,
    exim: Exim,
    dovecot: Dovecot,
}

impl Site {
    fn new() -> Self {
        Self::delivering(OWNER, "")
    }

    fn delivering(to: &str, transport: &str) -> Self {
        Self::on(Dovecot::start(), to, transport)
    }

    fn on(dovecot: Dovecot, to: &str, transport: &str) -> Self {
        let exim = Exim::with_transport(&dovecot, to, transport);
        let mut postroom = Postroom::watching(dovecot.source().with("smtp", exim.smtp()));
        postroom.calendar(&calendar(&[]));
        Self { postroom, exim, dovecot }
    }

    #[track_caller]
    fn ends(&self, flags: &[&str], status: &str, false_gates: &[usize]) -> Bundle {
        ends(&self.postroom, accept(&self.postroom, flags), status, false_gates)
    }

    fn behind_proxy(&mut self, fault: Fault) -> Proxy {
        let proxy = Proxy::start(&self.dovecot);
        proxy.inject(fault);
        self.postroom.replace("source", proxy.source().with("smtp", self.exim.smtp()));
        proxy
    }
}

#[test]
fn the_run_is_rehearsed_on_dovecot_and_exim_and_touches_no_other_mail() {
    let (mut site, channels) = (Site::new(), [Receiver::start(), Receiver::start()]);
    site.postroom.add("notify", channels[0].channel()).add("notify", channels[1].channel().with("name", "second"));
    let mailbox = site.dovecot.mailbox();
    mailbox.deliver([&Mail::promotion("Spring sale"), &Mail::complaint("Broken kettle")]);
    let others = mailbox.list(INBOX);

    let output = accept(&site.postroom, &["--campaign-id", "launch-check", "--out", "proof"]);
    assert_eq!(output.object()["campaign_id"], "launch-check");
    let bundle = ends(&site.postroom, output, "rehearsed", &[]);

    assert!(bundle.0.ends_with("proof/launch-check"));
    bundle.check_with_standard_tools();
    let inbox = mailbox.list(INBOX);
    assert_eq!((inbox.len(), &inbox[..2]), (4, &others[..]));
    let [archived] = &mailbox.subjects(mailbox.archive)[..] else { panic!("not one archived mail") };
    assert!(archived.starts_with("30% off"), "{archived}");
    let [draft] = &mailbox.list(mailbox.drafts)[..] else { panic!("not one draft") };
    assert_eq!(draft.answer().as_deref(), Some("ACCEPTED"));
    let text = bundle.text();
    for channel in &channels {
        let [complaint] = &channel.notifications("complaint")[..] else { panic!("{:?}", channel.requests()) };
        assert_eq!(complaint["priority"], "high");
        for private in [complaint["order_ids"][0].as_str().unwrap(), "launch-check", OWNER, "127.0.0.1"] {
            assert!(!text.contains(private), "{private}");
        }
    }
    assert_eq!(read_text(&bundle.0.join("protocol.json")), include_str!("../../protocol/acceptance.json"));
    assert!(read_text(&bundle.0.join("report.html")).contains("They were claimed in FIFO order"));
    site.postroom.run(&["bundle", "show", bundle.path()]).exits(0).says("2. They were claimed in FIFO order");
    assert!(!site.postroom.path("data/postroom.db").exists());
}

#[test]
fn the_terminal_shows_progress_and_gates_and_the_notification_goes_to_standard_error() {
    let site = Site::new();
    let output = site.postroom.run(&RUN).exits(0).says("3 of 3 came").says("held  8. No credential");
    assert!(output.stderr.contains("Complaint: My order ORD-"), "{}", output.stderr);
    assert!(read_text(&site.postroom.bundles()[0].0.join("report.html")).contains("went to standard error"));
}

#[test]
fn the_daemon_leaves_the_three_mails_alone_and_handles_their_tag_on_other_words() {
    let site = Site::new();
    let daemon = site.postroom.start();
    site.ends(&[], "rehearsed", &[]);
    let mailbox = site.dovecot.mailbox();
    let seen = mailbox.subjects(INBOX).into_iter().find(|subject| subject.starts_with("My order")).unwrap();
    mailbox.deliver([&Mail::complaint(&seen)]);
    site.postroom.wait_for(&seen, &["escalate done"]);
    daemon.stop();
    site.postroom.once();
    assert_eq!((site.postroom.log().len(), mailbox.list(mailbox.drafts).len()), (1, 1));
}

#[test]
fn mail_that_comes_while_the_run_waits_is_not_taken_in() {
    let site = Site::delivering(ELSEWHERE, "");
    let (mailbox, strays) =
        (site.dovecot.mailbox(), [Mail::promotion("Spring sale"), Mail::complaint("Broken kettle")]);
    let output = std::thread::scope(|scope| {
        let run = scope.spawn(|| accept(&site.postroom, &["--recipient", ELSEWHERE]));
        let sent = || files_in(&site.dovecot.maildir_of(ELSEWHERE).join("new"));
        wait_until("three mails are sent", || sent().len() == 3);
        mailbox.deliver(&strays);
        // Each copy comes twice, as from a forwarder that retries.
        let copies = sent().into_iter().flat_map(|file| vec![read_text(&file).replace('\n', "\r\n").into_bytes(); 2]);
        mailbox.append(INBOX, "", Utc::now(), copies);
        run.join().unwrap()
    });
    ends(&site.postroom, output, "rehearsed", &[]);
    assert_eq!(mailbox.subjects(INBOX)[..2], strays.each_ref().map(Mail::subject));
    assert_eq!(mailbox.list(mailbox.archive).len(), 1);
}

#[test]
fn copies_that_never_come_fail_gate_1_at_the_timeout() {
    let site = Site::delivering(ELSEWHERE, "");
    let bundle = site.ends(&["--recipient", ELSEWHERE, "--poll-timeout", "1"], "failed", &[1, 2, 3, 4, 5, 6, 7]);
    let entries = bundle.entries();
    assert_eq!(entries.iter().filter(|entry| entry["kind"] == "send" && entry["state"] == "done").count(), 3);
    assert_eq!(entries.last().unwrap()["ending"], "timed_out");
}

#[test]
fn an_invitation_that_comes_back_without_its_calendar_part_is_explained() {
    let links =
        "https://outlook.example.com/?path=/calendar/item https://outlook.example.com/?path=/options/popandimap";
    for (added, remedy) in [("", "use a `graph` source"), (links, "iCalendar format")] {
        let site = Site::delivering(ELSEWHERE, "");
        let sent = || files_in(&site.dovecot.maildir_of(ELSEWHERE).join("new"));
        let output =
            site.postroom.run_and(&[&RUN[..], &["--recipient", ELSEWHERE, "--poll-timeout", "3"]].concat(), |_| {
                wait_until("three mails are sent", || sent().len() == 3);
                for mail in sent().iter().map(|file| Stored { flags: Vec::new(), bytes: fs::read(file).unwrap() }) {
                    let added = if mail.subject().starts_with("Invitation") { added } else { "" };
                    let plain = Mail::new(OWNER, &mail.subject(), &(mail.text().replace('\r', "") + added));
                    site.dovecot.mailbox().deliver([&plain]);
                }
            });
        let output = output.says(remedy);
        assert_eq!(output.text().matches("came back without its calendar part").count(), 1);
        assert!(!output.text().contains("banner"));
    }
}

#[test]
fn a_refused_recipient_fails_gate_1_without_a_wait() {
    let site = Site::new();
    let bundle = site.ends(&["--recipient", ELSEWHERE], "failed", &[1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(bundle.entries().last().unwrap()["ending"], "stopped");
}

#[test]
fn mails_that_arrive_marked_as_automatic_replies_fail_gate_3() {
    Site::delivering(OWNER, "headers_add = Auto-Submitted: auto-replied").ends(&[], "failed", &[3, 5, 6]);
}

#[test]
fn an_unreadable_calendar_fails_gate_4() {
    let site = Site::new();
    fs::remove_file(site.postroom.path("calendar.ics")).unwrap();
    site.ends(&[], "failed", &[4, 7]);
}

#[test]
fn one_channel_of_two_that_refuses_fails_gate_5() {
    let (mut site, good, bad) = (Site::new(), Receiver::start(), Receiver::start());
    bad.answer(400, "");
    site.postroom.add("notify", good.channel()).add("notify", bad.channel().with("name", "second"));
    site.ends(&[], "failed", &[5, 7]);
}

#[test]
fn a_server_that_cannot_move_safely_fails_gate_6() {
    let dovecot = Dovecot::with(Options { hidden: &["MOVE", "UIDPLUS"], ..Options::default() });
    Site::on(dovecot, OWNER, "").ends(&[], "failed", &[6, 7]);
}

#[test]
fn calls_that_fail_and_then_succeed_hold_gate_7() {
    let (mut site, channel) = (Site::new(), Receiver::start());
    let proxy = site.behind_proxy(Fault::CutAfter("APPEND"));
    let mut failed = false;
    channel.answer_with(move |request| {
        let first = request.method == "POST" && !std::mem::replace(&mut failed, true);
        (if first { 503 } else { 200 }, String::new())
    });
    site.postroom.add("notify", channel.channel());
    let bundle = site.ends(&[], "rehearsed", &[]);
    assert!(proxy.is_sound());
    assert_eq!(
        bundle.entries().iter().filter(|entry| entry["fact"] == "settled" && entry["state"] == "ready").count(),
        2
    );
}

#[test]
fn a_credential_that_stands_in_the_ledger_fails_gate_8() {
    let (mut site, channel) = (Site::new(), Receiver::start());
    site.postroom.add("notify", channel.channel().with("secret", "marketing"));
    site.ends(&[], "failed", &[8]);
}

#[test]
fn an_interrupted_run_writes_a_bundle() {
    let site = Site::delivering(ELSEWHERE, "");
    let delivered = || files_in(&site.dovecot.maildir_of(ELSEWHERE).join("new")).len() == 3;
    let output = site.postroom.interrupt(&[&RUN[..], &["--recipient", ELSEWHERE, "--json"]].concat(), delivered);
    let bundle = ends(&site.postroom, output, "failed", &[1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(bundle.entries().last().unwrap()["ending"], "interrupted");
}

#[test]
fn a_refused_or_missing_password_is_blocked_before_anything_is_sent() {
    let mut site = Site::new();
    for password in [json!("not-the-password"), json!({ "env": "UNSET" })] {
        site.postroom
            .replace("source", site.dovecot.source().with("smtp", site.exim.smtp()).with("password", password));
        let bundle = site.ends(&[], "blocked", &[1, 2, 3, 4, 5, 6, 7]);
        assert!(!bundle.entries().iter().any(|entry| entry["kind"] == "send"));
    }
}

#[test]
fn no_credentials_at_all_are_blocked_with_a_bundle() {
    let postroom = Postroom::unconfigured();
    ends(&postroom, accept(&postroom, &[]).says("no source"), "blocked", &[1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn nothing_is_sent_by_a_preflight_or_after_bad_usage() {
    let mut site = Site::new();
    site.postroom.json(&["--preflight-only", "acceptance"]).ends(0, "preflight_passed");
    let bundle = accept(&site.postroom, &["--preflight-only", "--out", "proof"]).ends(0, "preflight_passed");
    assert!(bundle.0.parent().unwrap().ends_with("proof"));

    let earlier = site.postroom.write("proof/monday/manifest.json", "earlier");
    accept(&site.postroom, &["--campaign-id", "monday", "--out", "proof"]).exits(2).says("already exists");
    assert_eq!(read_text(&earlier), "earlier");
    for id in ["../up", "a/b", "..", ".hidden", "", &"x".repeat(101)] {
        accept(&site.postroom, &["--campaign-id", id]).exits(2);
    }
    accept(&site.postroom, &["--out", "calendar.ics"]).exits(2).says("cannot write");
    accept(&site.postroom, &["--recipient", "a@example.com\r\nBcc: b@example.com"]).exits(2);
    accept(&site.postroom, &["--source", "desk"]).exits(2).says("support");
    accept(&site.postroom, &["--sender-account-id", "x"]).exits(2).says("Unipile");
    accept(&site.postroom, &["--sender-account-id", "--preflight-only"]).exits(2).says("expected an account's id");
    site.postroom.replace("source", site.dovecot.source());
    accept(&site.postroom, &[]).exits(2).says("`smtp`");
    assert_eq!(site.dovecot.mailbox().list(INBOX), []);
}
