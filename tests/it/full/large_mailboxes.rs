//! Inboxes with very many mails, and with very large ones.

use std::time::Instant;

use crate::support::dovecot::{Dovecot, Options};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::{PATIENCE, wait_until};

#[test]
fn reconciling_200_000_known_mails_reads_none_of_them() {
    let dovecot = Dovecot::with(Options { mdbox: true, ..Options::default() });
    let mailbox = dovecot.mailbox();
    mailbox.deliver(&(0..3125).map(|n| Mail::personal(&format!("Photos {n}"))).collect::<Vec<_>>());
    mailbox.command("SELECT INBOX");
    for _ in 0..6 {
        ["COPY 1:* INBOX", "NOOP"].into_iter().for_each(|command| drop(mailbox.command(command)));
    }
    let mut postroom = Postroom::watching(dovecot.source().with("start", "now"));
    postroom.deadline = 10 * PATIENCE;
    let mut commands = Vec::new();

    for round in ["first", "second"] {
        let (before, began) = (dovecot.commands().len(), Instant::now());
        assert_eq!(postroom.json(&["reconcile"]).exits(0).object()["before_start"], 200_000);
        commands.push(dovecot.commands().len() - before);
        println!("the {round} reconciliation took {:?}, with {commands:?} commands", began.elapsed());
    }

    assert!(commands[0] < 250 && commands[1] < 10, "{commands:?}");
    assert!(!dovecot.commands().iter().any(|line| line.contains("BODY.PEEK[]")));
}

#[test]
fn a_mail_of_40_mb_in_each_of_20_mailboxes_takes_under_400_mb() {
    let (dovecot, mut postroom) = (Dovecot::start(), Postroom::unconfigured());
    let line = |_| format!("{:032x}{:032x}\r\n", rand::random::<u128>(), rand::random::<u128>());
    let scan = "Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n".to_owned()
        + &(0..40_000_000 / 66).map(line).collect::<String>();
    let mail = Mail::personal("Scan").parts("multipart/mixed", &["Content-Type: text/plain\r\n\r\nThe scan.", &scan]);
    for n in 0..20 {
        let address = format!("desk{n}@example.com");
        dovecot.mailbox_of(&address).deliver([&mail]);
        postroom.add("source", dovecot.source().with("name", format!("desk{n}")).with("username", address));
    }

    let daemon = postroom.start();
    for done in 1..=20 {
        let stored = || postroom.log().len();
        wait_until("another mail is stored", || stored() >= done);
    }
    for done in 1..=20 {
        wait_until("another mail is triaged", || postroom.status()["messages"]["done"].as_u64() >= Some(done));
    }

    let peak = daemon.memory("VmHWM");
    println!("the peak was {} MB", peak / 1_000_000);
    assert!(peak < 400_000_000, "{peak}");
}
