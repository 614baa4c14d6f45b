//! The owner's rules, and the people whom the owner has written to.

use chrono::Utc;
use serde_json::json;

use crate::support::OWNER;
use crate::support::dovecot::Dovecot;
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::proxy::{Fault, Proxy};
use crate::support::unipile::{Provider, Quirks, Unipile};

pub const SHOP: &str = "offers@shop.example.net";

pub fn letter_to(address: &str) -> Mail {
    Mail::new(OWNER, &format!("For {address}"), "Do you ship to Norway?").with("To", address)
}

pub fn sale(subject: &str, from: &str) -> Mail {
    Mail::promotion(subject).with("From", from)
}

pub fn file_as_sent(maildir: &Maildir, mail: &Mail) {
    let (delivered, folder) = (maildir.deliver_bytes(&mail.bytes()), maildir.path().join(".Sent/cur"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::rename(&delivered, folder.join(delivered.file_name().unwrap())).unwrap();
}

pub fn send_through(unipile: &Unipile, mail: &Mail) {
    unipile.deliver([mail]);
    unipile.own(|account| account.email(mail.subject()).folders = vec![account.folder("sent")]);
}

/// The answer names no earlier mail and reads as a promotion, so only the owner's letter can save it.
fn the_answer_stays(postroom: &Postroom, deliver: impl Fn(&Mail), send: impl Fn(&Mail)) {
    send(&letter_to("marisol@example.org"));
    deliver(&sale("Before", SHOP));
    postroom.once();
    assert_eq!(postroom.logged("Before").actions(), ["archive done"]);

    send(&letter_to("Offers@Shop.example.net"));
    deliver(&sale("Answer", SHOP));
    deliver(&sale("Same domain", "deals@shop.example.net"));
    postroom.verify(&postroom.once());
    assert_eq!(postroom.logged("Answer").actions(), ["archive skipped"]);
    assert_eq!(postroom.logged("Same domain").actions(), ["archive done"]);
    postroom.run(&["why", &postroom.logged("Answer").id]).says("has written to the sender");

    deliver(&sale("Later", SHOP));
    postroom.once();
    assert_eq!(postroom.logged("Later").actions(), [""; 0]);
    postroom.run(&["why", &postroom.logged("Later").id]).says("You have written to its sender");
}

#[test]
fn a_marketing_sender_whom_the_owner_writes_to_is_no_longer_archived_on_imap() {
    let dovecot = Dovecot::start();
    let (postroom, mailbox) = (Postroom::watching(dovecot.source()), dovecot.mailbox());
    let send = |mail: &Mail| mailbox.append("Sent", "", Utc::now(), [mail.bytes()]);
    the_answer_stays(&postroom, |mail| mailbox.deliver([mail]), send);

    assert_eq!(mailbox.subjects(INBOX), ["Answer", "Later"]);
    assert!(mailbox.list("Sent").iter().all(|sent| sent.flags.is_empty()));
    let readings = dovecot.commands().into_iter().filter(|line| line.contains("HEADER.FIELDS (DATE FROM TO"));
    let uids: Vec<_> = readings.map(|line| line.split(' ').nth(2).unwrap().to_owned()).collect();
    assert!(uids == ["1", "2"] || uids == ["2", "1"], "each sent mail is read once: {uids:?}");
    let database = crate::support::read_text(&postroom.path("data/postroom.db"));
    assert!(!database.contains("marisol@example.org"));
}

#[test]
fn a_marketing_sender_whom_the_owner_writes_to_is_no_longer_archived_in_a_maildir() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    the_answer_stays(&postroom, |mail| maildir.deliver([mail]), |mail| file_as_sent(&maildir, mail));
    assert_eq!(maildir.subjects(""), ["Answer", "Later"]);
}

#[test]
fn a_marketing_sender_whom_the_owner_writes_to_is_no_longer_archived_on_unipile() {
    for (provider, quirks) in [(Provider::Outlook, Quirks::default()), (Provider::Gmail, Quirks::awkward())] {
        let unipile = Unipile::start(provider, quirks);
        let postroom = Postroom::watching(unipile.source());
        the_answer_stays(&postroom, |mail| unipile.deliver([mail]), |mail| send_through(&unipile, mail));
        assert_eq!(unipile.subjects("inbox"), ["Answer", "Later"]);
    }
}

#[test]
fn a_long_sent_folder_is_read_in_pages_and_not_before_an_archive_needs_it() {
    let dovecot = Dovecot::start();
    let (postroom, mailbox) = (Postroom::watching(dovecot.source()), dovecot.mailbox());
    mailbox.append("Sent", "", Utc::now(), (0..600).map(|n| letter_to(&format!("shop{n}@example.net")).bytes()));
    mailbox.deliver([&Mail::personal("Photos")]);
    postroom.once();
    assert!(!dovecot.commands().iter().any(|line| line.contains("EXAMINE \"SENT\"")));

    mailbox.deliver(&[0, 599, 600].map(|n| sale(&format!("Sale {n}"), &format!("shop{n}@example.net"))));
    postroom.once();
    assert_eq!(mailbox.subjects(mailbox.archive), ["Sale 600"]);
}

#[test]
fn a_retried_archive_yields_to_a_letter_sent_meanwhile() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    proxy.inject(Fault::Refuse("MOVE"));
    mailbox.deliver([&sale("Sale", SHOP)]);
    let postroom = Postroom::watching(proxy.source());
    postroom.once_failing();

    mailbox.append("Sent", "", Utc::now(), [letter_to("kim@example.org").with("Bcc", SHOP).bytes()]);
    proxy.heal();
    postroom.once();
    assert_eq!(mailbox.subjects(INBOX), ["Sale"]);
}

#[test]
fn nothing_is_archived_while_sent_cannot_be_read_unless_that_is_switched_off() {
    let maildir = Maildir::create();
    maildir.deliver([&sale("Sale", SHOP)]);
    std::fs::create_dir(maildir.path().join(".Sent")).unwrap();
    std::fs::write(maildir.path().join(".Sent/cur"), "not a folder").unwrap();
    let mut postroom = Postroom::watching(maildir.source());
    postroom.once_failing();
    postroom.run(&["status"]).says("cannot read Sent");
    assert_eq!(maildir.subjects(""), ["Sale"]);

    postroom.set("triage", json!({ "read_sent": false })).once();
    assert_eq!(maildir.subjects(".Archive"), ["Sale"]);
}

#[test]
fn shadow_mode_knows_whom_the_owner_wrote_to_but_not_from_absence_replies_or_notes_to_self() {
    let maildir = Maildir::create();
    file_as_sent(&maildir, &letter_to(SHOP));
    file_as_sent(&maildir, &letter_to("junk@example.net").with("Auto-Submitted", "auto-replied"));
    file_as_sent(&maildir, &letter_to(OWNER).with("From", "alias@example.com"));
    maildir.deliver(&[sale("Known", SHOP), sale("Junk", "junk@example.net"), sale("Posing", OWNER)]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("mode", "shadow").once();
    let actions = ["Known", "Junk", "Posing"].map(|subject| postroom.logged(subject).actions().concat());
    assert_eq!(actions, ["", "archive shadow", ""]);
    let why = postroom.run(&["why", &postroom.logged("Posing").id]).says("your own address").text();
    assert!(!why.contains("You have written"), "{why}");
}

#[test]
fn a_trusted_address_that_fails_dmarc_at_the_owners_server_is_not_trusted() {
    let maildir = Maildir::create();
    file_as_sent(&maildir, &letter_to(SHOP));
    for (name, from) in [("written to", SHOP), ("kept", "club@example.org")] {
        for (result, results) in [
            ("passed", "mx.example.com; dmarc=pass"),
            ("failed", "mx.example.com; dmarc=fail (p=none)"),
            ("failed elsewhere", "relay.example.org; dmarc=fail"),
        ] {
            maildir.deliver([&sale(&format!("{name}, {result}"), from).with("Authentication-Results", results)]);
        }
    }
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("rule", json!([{ "domain": "example.org", "keep": true }])).once();

    let mut archived = maildir.subjects(".Archive");
    archived.sort();
    assert_eq!(archived, ["kept, failed", "written to, failed"]);
    postroom.run(&["why", &postroom.logged("kept, failed").id]).says("dmarc=fail");
}

#[test]
fn rules_keep_archive_and_escalate_and_classify_agrees() {
    let maildir = Maildir::create();
    let dispute = Mail::new("no-reply@bank.example.org", "Chargeback CB/27/114", "A payment is disputed.");
    maildir.deliver(&[Mail::promotion("Sale"), Mail::personal("Weekly digest"), Mail::personal("Photos"), dispute]);
    let rules = json!([
        { "list": "news.shop.example.net", "keep": true },
        { "sender": "marisol.quennell@example.org", "subject": "digest", "label": "marketing" },
        { "subject": ["chargeback", "dispute"], "label": "complaint" },
    ]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("rule", rules).set("triage", json!({ "order_patterns": [r"CB/\d+/\d+"] }));

    let classified =
        postroom.json(&["classify", "--config", "postroom.toml", maildir.path().to_str().unwrap()]).lines();
    let deeds: Vec<_> = classified.iter().map(|line| (line["archive"] == true, line["escalate"] == true)).collect();
    assert_eq!(deeds, [(false, false), (true, false), (false, false), (false, true)]);
    assert_eq!(classified[3]["order_ids"], json!(["CB/27/114"]));

    postroom.once();
    let actions: Vec<_> = postroom.log().iter().map(|message| message.actions().concat()).collect();
    assert_eq!(actions, ["", "archive done", "", "escalate done"]);
    postroom.run(&["why", "2"]).says("the owner's rule or correction").says("Your rule 2");
}
