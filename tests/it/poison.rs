//! A message that crashes the process is quarantined. One that was merely in hand when the process was killed is not.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};

use chrono::Weekday;

use crate::support::calendar::{Event, calendar, next};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postgres::create_database;
use crate::support::postroom::{Entry, Postroom};
use crate::support::wait_until;

fn invitation(summary: &str) -> Event {
    Event::at(summary, next(Weekday::Mon, 11))
}

/// The crash is real: memory is capped, and this mail takes some hundred times its size to triage.
fn a_message_that_crashes_the_process_is_quarantined_alone(database: Option<String>) {
    let (ours, theirs) = (Maildir::create(), Maildir::create());
    let mut postroom = Postroom::watching(ours.source());
    postroom.add("source", theirs.source().with("name", "other")).calendar(&calendar(&[]));
    database.into_iter().for_each(|url| _ = postroom.set("database", url));
    // One arena and a fixed number of workers keep the need for memory the same from run to run.
    postroom.env("MALLOC_ARENA_MAX", "1").env("TOKIO_WORKER_THREADS", "2");
    ours.deliver([&Mail::invitation(&invitation("Ordinary"))]);
    let daemon = postroom.start();
    postroom.wait_for("Invitation: Ordinary", &["draft done"]);
    postroom.memory = daemon.memory("VmData") + (40 << 20);
    daemon.stop();

    let greedy = Mail::invitation(&invitation("Greedy").line("X:1\n".repeat(250_000)));
    ours.deliver([&Mail::promotion("Before"), &greedy, &Mail::promotion("After")]);
    let mut crashes = 0;
    loop {
        // Innocent mail is in hand at each crash, in another account too.
        theirs.deliver([&Mail::invitation(&invitation(&format!("Bystander {crashes}")))]);
        let run = postroom.run(&["run", "--once"]);
        if run.code.is_some() {
            break drop(run.exits(0));
        }
        run.says("memory");
        crashes += 1;
        assert!(crashes < 10, "it crashes for ever");
    }

    assert!(crashes >= 2, "it crashed {crashes} times");
    let (quarantined, others): (Vec<_>, Vec<_>) = postroom.log().into_iter().partition(|m| m.state == "quarantined");
    assert_eq!((quarantined.len(), others.len()), (1, 4 + crashes), "{quarantined:#?}");
    // The invitations are all for one time, which a notification points out.
    let handled = [&["archive done"][..], &["draft done"], &["draft done", "notify done"]];
    assert!(others.iter().all(|m| handled.iter().any(|actions| m.actions() == *actions)), "{others:#?}");
    postroom.run(&["why", &quarantined[0].id]).exits(0).says("crashes");
    assert!(ours.subjects("").contains(&"Invitation: Greedy".into()));

    postroom.memory = 2 << 30;
    postroom.run(&["retry", &quarantined[0].id]).exits(0);
    postroom.verify(&postroom.once());
    assert_eq!(postroom.logged("Invitation: Greedy").actions()[0], "draft done");
}

#[test]
fn a_message_that_crashes_the_process_is_quarantined_alone_on_sqlite() {
    a_message_that_crashes_the_process_is_quarantined_alone(None);
}

#[test]
fn a_message_that_crashes_the_process_is_quarantined_alone_on_postgres() {
    a_message_that_crashes_the_process_is_quarantined_alone(Some(create_database()));
}

#[test]
fn ten_kills_while_one_invitation_waits_for_the_calendar_quarantine_nothing() {
    let (maildir, mute) = (Maildir::create(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    mute.set_nonblocking(true).unwrap();
    maildir.deliver([&Mail::invitation(&invitation("Review")), &Mail::promotion("Sale")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("calendar", Entry::new("ics").with("url", format!("http://{}/", mute.local_addr().unwrap())));
    for _ in 0..10 {
        let mut asking = None;
        postroom.kill_after(|| {
            wait_until("the calendar is asked", || {
                asking = mute.accept().ok();
                asking.is_some()
            });
            asking.as_mut().unwrap().0.read_exact(&mut [0; 3]).unwrap();
        });
    }

    postroom.calendar(&calendar(&[])).once();

    assert_eq!(postroom.logged("Invitation: Review").actions(), ["draft done"]);
    assert_eq!(postroom.logged("Sale").actions(), ["archive done"]);
}
