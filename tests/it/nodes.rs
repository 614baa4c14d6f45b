//! Three nodes on one PostgreSQL, under mail and webhook load.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use chrono::Weekday;
use serde_json::json;

use crate::support::calendar::{Event, calendar, weeks_after_next};
use crate::support::dovecot::Dovecot;
use crate::support::github::{hook_source, sign};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::postgres::{self, Postgres};
use crate::support::postroom::{Daemon, Postroom};
use crate::support::receiver::Receiver;
use crate::support::wait_until;

const USERS: [&str; 3] = ["ada@example.com", "ben@example.com", "cy@example.com"];

/// Whether a pull request of this number was acknowledged.
fn deliver(address: &str, number: usize) -> bool {
    let pull = json!({ "number": number, "title": "Load", "created_at": "2026-01-01T00:00:00Z" });
    let body = json!({ "action": "opened", "repository": { "full_name": "a/b" }, "pull_request": pull }).to_string();
    let (signature, length, mut status) = (sign(body.as_bytes()), body.len(), [0; 12]);
    let request = format!(
        "POST /hooks/github HTTP/1.0\r\nX-Hub-Signature-256: {signature}\r\nContent-Length: {length}\r\n\r\n{body}"
    );
    let sent = TcpStream::connect(address).and_then(|mut stream| {
        stream.set_read_timeout(Some(Duration::from_secs(1)))?;
        stream.write_all(request.as_bytes())?;
        stream.read_exact(&mut status)
    });
    sent.is_ok() && status.ends_with(b"200")
}

/// Ends the load, also when the test fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// `fault` is given the nodes, the database, and a function that returns once a round of new mail is handled.
fn survives(fault: impl FnOnce(&mut Vec<Daemon>, &Postgres, &dyn Fn())) {
    let (database, dovecot, channel) = (Postgres::start(), Dovecot::start(), Receiver::start());
    let mut postroom = Postroom::watching(hook_source());
    for (name, user) in ["a", "b", "c"].into_iter().zip(USERS) {
        postroom.add("source", dovecot.source().with("name", name).with("username", user));
    }
    postroom.set("database", database.url()).calendar(&calendar(&[])).add("notify", channel.channel());
    let mut nodes: Vec<_> = (0..3).map(|_| postroom.start()).collect();
    let holders = "SELECT count(DISTINCT term) > 1 AND count(*) = 4 FROM duties WHERE name LIKE 'source %'";
    wait_until("the sources have spread", || postgres::query(&database.url(), holders) == "t");

    let (mailboxes, rounds) = (USERS.map(|user| dovecot.mailbox_of(user)), AtomicUsize::new(0));
    let send_round = || {
        let round = rounds.fetch_add(1, Ordering::Relaxed);
        for (at, mailbox) in mailboxes.iter().enumerate() {
            let name = format!("{round}-{at}");
            let event = Event::at(&name, weeks_after_next(round as u64, Weekday::Tue, 9 + 2 * at as u32));
            let mails =
                [Mail::invitation(&event), Mail::complaint(&name), Mail::promotion(&name), Mail::personal(&name)];
            mailbox.deliver(&mails);
        }
        round + 1
    };
    let handled = |rounds: usize| {
        let done = |folder| mailboxes.iter().all(|mailbox| mailbox.status(folder, "MESSAGES") as usize >= rounds);
        done("Archive") && done("Drafts")
    };
    let handle_round = || {
        let rounds = send_round();
        wait_until("the mail is handled", || handled(rounds));
    };

    let (ended, numbers, acknowledged) = (AtomicBool::new(false), AtomicUsize::new(1), Mutex::new(HashSet::new()));
    let addresses: Vec<_> = nodes.iter().map(|node| node.address.clone()).collect();
    thread::scope(|scope| {
        let _ending = Ending(&ended);
        for address in &addresses {
            scope.spawn(|| {
                while !ended.load(Ordering::Relaxed) {
                    let number = numbers.fetch_add(1, Ordering::Relaxed);
                    if deliver(address, number) {
                        acknowledged.lock().unwrap().insert(number);
                    }
                    // A steady load, which leaves the other tests some of the machine.
                    thread::sleep(Duration::from_millis(100));
                }
            });
        }
        handle_round();
        send_round();
        fault(&mut nodes, &database, &handle_round);
        handle_round();
    });
    wait_until("all is done", || {
        let status = postroom.status();
        status["messages"]["queued"] == 0 && status["actions"]["ready"] == 0
    });
    nodes.into_iter().for_each(|node| drop(node.stop()));

    let (log, rounds) = (postroom.log(), rounds.into_inner());
    assert!(log.iter().all(|message| message.state == "done"));
    let (hooks, mails): (Vec<_>, Vec<_>) = log.iter().partition(|message| message.source == "github");
    let stored: HashSet<_> = hooks.iter().map(|message| message.subject.clone().unwrap()).collect();
    let acknowledged = acknowledged.into_inner().unwrap();
    assert!(!acknowledged.is_empty() && stored.len() == hooks.len());
    assert!(acknowledged.iter().all(|number| stored.contains(&format!("a/b#{number} opened: Load"))));
    assert_eq!(mails.len(), rounds * 3 * 4);
    for mailbox in &mailboxes {
        assert_eq!([INBOX, "Archive", "Drafts"].map(|folder| mailbox.list(folder).len()), [3 * rounds, rounds, rounds]);
    }
    let ids: HashSet<_> = channel.notifications("complaint").iter().map(|one| one["id"].to_string()).collect();
    assert_eq!(ids.len(), rounds * 3);
    postroom.bundles().iter().for_each(|bundle| postroom.verify(bundle));
    postroom.verify(&postroom.json(&["bundle", "export"]).ends(0, "completed"));
}

#[test]
fn a_killed_nodes_sources_and_work_pass_to_the_others() {
    survives(|nodes, _, _| nodes.remove(0).kill());
}

#[test]
fn a_node_that_is_frozen_past_its_term_and_woken_doubles_nothing() {
    survives(|nodes, database, handle_round| {
        let members = |count| postgres::query(&database.url(), "SELECT count(*) FROM nodes") == count;
        nodes[0].signal("STOP");
        wait_until("it is taken for dead", || members("2"));
        handle_round();
        nodes[0].signal("CONT");
        wait_until("it has joined again", || members("3"));
    });
}

#[test]
fn a_restart_of_postgresql_costs_only_time() {
    survives(|_, database, _| database.restart());
}

#[test]
fn a_single_run_is_refused_beside_a_node_and_follows_a_killed_one_at_once() {
    let mut postroom = Postroom::watching(hook_source());
    let daemon = postroom.set("database", postgres::create_database()).start();
    postroom.run(&["run", "--once"]).exits(1).says("already running");
    daemon.kill();
    postroom.once();
}
