//! `--preflight-only` looks at everything and changes nothing.

use serde_json::json;

use crate::support::OWNER;
use crate::support::dovecot::{Dovecot, Folders, Options};
use crate::support::exim::Exim;
use crate::support::imap::INBOX;
use crate::support::mail::Morning;
use crate::support::postroom::{Entry, Postroom};
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;

#[test]
fn the_preflight_only_reads() {
    let dovecot = Dovecot::with(Options { folders: Folders::Bare, ..Options::default() });
    let (morning, channel, mailbox) = (Morning::new(), Receiver::start(), dovecot.mailbox());
    let exim = Exim::start(&dovecot, OWNER);
    mailbox.deliver(morning.mails());
    let before = (mailbox.list(INBOX), mailbox.folders());
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.calendar(&morning.calendar).add("notify", channel.channel()).add("notify", exim.channel(OWNER));

    for command in [&["--preflight-only"][..], &["run", "--preflight-only"]] {
        postroom.verify(&postroom.json(command).ends(0, "preflight_passed"));
    }
    postroom.run(&["--preflight-only"]).exits(0).says("support").says("calendar").says("oncall");

    assert_ne!(dovecot.count("EXAMINE"), 0);
    for verb in ["SELECT", "CREATE", "APPEND", "STORE", "COPY", "MOVE", "EXPUNGE", "SUBSCRIBE"] {
        assert_eq!(dovecot.count(verb), 0, "{verb}");
    }
    assert_eq!((mailbox.list(INBOX), mailbox.folders()), before);
    assert!(channel.requests().iter().all(|request| request.method.is_safe()));
    assert_eq!(postroom.log(), []);
}

#[test]
fn a_refused_password_is_blocked_with_the_receipt_in_a_bundle() {
    let dovecot = Dovecot::start();
    let postroom = Postroom::watching(dovecot.source().with("password", "not the password"));
    for command in [&["--preflight-only"][..], &["run", "--once"]] {
        let bundle = postroom.json(command).ends(3, "blocked");
        postroom.verify(&bundle);
        let entries = bundle.entries();
        let mut receipts = entries.iter().filter_map(|entry| entry["receipts"].as_array()).flatten();
        assert!(receipts.any(|receipt| receipt["outcome"] == "refused"), "{entries:#?}");
    }
    postroom.run(&["--preflight-only"]).exits(3).says("password");
}

#[test]
fn a_missing_secret_is_blocked_and_named() {
    let dovecot = Dovecot::start();
    let postroom = Postroom::watching(dovecot.source().with("password", json!({ "env": "IMAP_PASSWORD" })));
    for command in [&["--preflight-only"][..], &["run", "--once"]] {
        postroom.verify(&postroom.json(command).ends(3, "blocked"));
        postroom.run(command).exits(3).says("IMAP_PASSWORD");
    }
}

#[test]
fn a_refused_smtp_password_is_blocked() {
    let dovecot = Dovecot::start();
    let exim = Exim::start(&dovecot, OWNER);
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.add("notify", exim.channel(OWNER).with("password", "not the password"));
    postroom.json(&["--preflight-only"]).ends(3, "blocked");
}

#[test]
fn an_unreachable_server_or_calendar_fails_the_preflight() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::Down);
    let mut postroom = Postroom::watching(proxy.source());
    postroom.verify(&postroom.json(&["--preflight-only"]).ends(1, "failed"));

    proxy.heal();
    postroom.add("calendar", Entry::new("ics").with("path", "absent.ics"));
    postroom.run(&["--preflight-only"]).exits(1).says("absent.ics");
}

#[test]
fn the_preflight_does_not_fix_where_now_is() {
    let dovecot = Dovecot::start();
    let postroom = Postroom::watching(dovecot.source().with("start", "now"));
    postroom.run(&["--preflight-only"]).exits(0);
    dovecot.mailbox().deliver([&Morning::new().promotion]);
    postroom.once();
    assert_eq!(postroom.log(), []);
}
