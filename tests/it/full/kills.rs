//! A run of kills for a mailbox that is reached over HTTP. A new service needs a `Service` and one test here.
//!
//! Postroom reaches the stand-in through a relay, which holds back half of a request or of its answer. The process is
//! killed while it waits, so each write is cut off both before and after it takes effect.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::Duration;

use chrono::{TimeDelta, Weekday};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use url::Url;

use crate::conformance::{Folder, Service};
use crate::support::calendar::{Event, calendar, next};
use crate::support::graph::{Graph, Quirks};
use crate::support::mail::Mail;
use crate::support::postroom::{Logged, Postroom};
use crate::support::process::{memory, signal};
use crate::support::receiver::Receiver;
use crate::support::relay::{Break, Mishap, Moment, Relay};
use crate::support::unipile::{self, Provider, Unipile};
use crate::support::{seed, wait_until};

const GRAPH_WRITES: [&str; 5] = ["/move ", "/createReply ", "/accept ", "/sendMail ", "DELETE /"];
const UNIPILE_WRITES: [&str; 4] = ["/modify ", "/drafts HTTP", "/emails/send ", "DELETE /"];

#[test]
fn microsoft_graph() {
    survive(Graph::start(Quirks::default()), &GRAPH_WRITES);
}

#[test]
fn microsoft_graph_when_awkward() {
    // No client could keep a mail unread if it were killed between a read that marks it and the call that undoes that.
    survive(Graph::start(Quirks { reading_marks_read: false, ..Quirks::awkward() }), &GRAPH_WRITES);
}

#[test]
fn unipile_v2_on_gmail() {
    survive(Unipile::start(Provider::Gmail, unipile::Quirks::v2()), &UNIPILE_WRITES);
}

#[test]
fn unipile_v2_on_outlook_when_awkward() {
    survive(Unipile::start(Provider::Outlook, unipile::Quirks::awkward_v2()), &UNIPILE_WRITES);
}

/// `writes` has, for each request that changes the mailbox, words that only that request holds.
fn survive(service: impl Service, writes: &[&'static str]) {
    let kills = std::env::var("POSTROOM_TEST_KILLS").map_or(40, |kills| kills.parse().expect("kills are a number"));
    let cuts = writes.iter().chain(&["GET /"; 2]).flat_map(|words| {
        [Moment::InCommand, Moment::InAnswer].map(|moment| Some(Mishap { words, after: 0, moment, how: Break::Mute }))
    });
    // `None` is a kill at a random moment.
    let mut windows: Vec<_> = cuts.chain([None; 4]).collect();
    let mut run = Run::new(service);
    for kill in 0..kills {
        if kill % windows.len() == 0 {
            windows.shuffle(&mut run.random);
        }
        match windows[kill % windows.len()] {
            Some(mishap) => run.kill_in(mishap),
            None => run.kill_at_random(),
        }
    }
    let in_doubt = run.finish();
    run.audit();
    println!("{kills} kills, {} mails, {in_doubt} replies in doubt and retried", run.mails());
}

struct Run<S> {
    service: S,
    postroom: Postroom,
    line: Relay,
    channel: Receiver,
    random: StdRng,
    waves: usize,
    invitations: usize,
}

impl<S: Service> Run<S> {
    fn new(mut service: S) -> Self {
        let source = service.sending_source().expect("the service can send");
        let (key, url) = ["api_url", "dsn"].into_iter().find_map(|key| Some((key, source.text(key)?))).unwrap();
        let mut url = Url::parse(url).unwrap();
        let (line, channel) = (Relay::start(url.port().unwrap()), Receiver::start());
        url.set_port(Some(line.port)).unwrap();
        let mut postroom = Postroom::watching(source.with(key, url.as_str()));
        postroom
            .calendar(&calendar(&[]))
            .add("notify", channel.channel())
            .set("approvals", json!({ "notify": "oncall" }))
            .set("seal_every", "500ms")
            // A case that is raised has a second notification by right.
            .set("cases", json!({ "raise_after": "1000h" }));
        Self { service, postroom, line, channel, random: StdRng::seed_from_u64(seed()), waves: 0, invitations: 0 }
    }

    /// One mail of each kind. No two invitations clash, and no two complaints share a case.
    fn wave(&mut self) {
        let (number, order) = (self.waves, 7_000_000 + self.waves);
        let grievance = format!("My order #{order} arrived broken. This is unacceptable, and I want a refund.");
        let mut mails = vec![
            Mail::promotion(&format!("Sale {number}")),
            Mail::new(&format!("customer{order}@example.net"), &format!("Broken {number}"), &grievance),
            Mail::personal(&format!("Photos {number}")),
        ];
        // After a kill each draft that was in hand is looked for during some seconds, so they must not pile up.
        let log = self.postroom.json(&["log"]).lines();
        let drafted = log.iter().filter(|message| message["actions"].to_string().contains(r#""send""#)).count();
        if self.invitations < drafted + 2 {
            let start = next(Weekday::Tue, 10) + TimeDelta::weeks(self.invitations as i64);
            mails.push(Mail::invitation(&Event::at(&format!("Review {}", self.invitations), start)));
            self.invitations += 1;
        }
        mails.shuffle(&mut self.random);
        mails.iter().for_each(|mail| self.service.put(Folder::Inbox, mail));
        self.waves += 1;
    }

    fn mails(&self) -> usize {
        3 * self.waves + self.invitations
    }

    fn pending(&self) -> Vec<String> {
        let requests = self.postroom.json(&["pending"]).lines();
        requests.iter().filter_map(|request| request["id"].as_str().map(str::to_owned)).collect()
    }

    fn kill_at_random(&mut self) {
        self.wave();
        let life = Duration::from_millis(self.random.random_range(0..800));
        self.postroom.kill_after(|| sleep(life));
    }

    /// Kills whichever process makes the request: the daemon, or the `approve` that sends a reply.
    fn kill_in(&mut self, mishap: Mishap) {
        let after = if mishap.words == "GET /" { self.random.random_range(0..30) } else { 0 };
        self.line.inject(Mishap { after, ..mishap });
        for _ in 0..10 {
            self.wave();
            for id in self.pending() {
                self.postroom.run_and(&["approve", &id], |pid| {
                    wait_until("the reply is sent", || self.line.has_happened() || memory(pid, "VmRSS").is_none());
                    signal(pid, "KILL");
                });
                if self.line.has_happened() {
                    return;
                }
            }
            let is_over = || self.line.has_happened() || !self.pending().is_empty();
            self.postroom.kill_after(|| wait_until("the request is made, or a reply awaits approval", is_over));
            if self.line.has_happened() {
                return;
            }
        }
        panic!("no request holds {:?}", mishap.words);
    }

    /// Does what an operator would: approves each reply, and retries those that a kill left in doubt. Returns how many
    /// those were.
    fn finish(&self) -> usize {
        let daemon = self.postroom.start();
        let settle = || {
            wait_until("the work has come to an end", || {
                let log = self.postroom.log();
                let is_busy = |it: &Logged| it.state == "queued" || it.actions.iter().any(|it| it.state == "ready");
                log.len() >= self.mails() && !log.iter().any(is_busy)
            });
        };
        settle();
        for id in self.pending() {
            self.postroom.run(&["approve", &id]).exits(0);
        }
        let actions = self.postroom.log().into_iter().flat_map(|message| message.actions);
        let in_doubt: Vec<_> = actions.filter(|action| action.state == "unknown").collect();
        for action in &in_doubt {
            assert_eq!(action.kind, "send");
            self.postroom.run(&["retry", &action.id]).exits(0);
        }
        settle();
        daemon.stop();
        in_doubt.len()
    }

    fn audit(&self) {
        let each = |kinds: &[&str]| {
            let count = |kind: &str| if kind.ends_with("Review") { self.invitations } else { self.waves };
            sorted(kinds.iter().flat_map(|kind| (0..count(kind)).map(move |n| format!("{kind} {n}"))).collect())
        };
        let holds = |folder| sorted(self.service.holds(folder));
        let log = self.postroom.log();
        assert_eq!(sorted(self.postroom.subjects()), each(&["Invitation: Review", "Sale", "Broken", "Photos"]));
        for message in &log {
            let expected: &[&str] = match message.subject.as_deref().unwrap().split(' ').next().unwrap() {
                "Invitation:" => &["draft done", "send done"],
                "Sale" => &["archive done"],
                "Broken" => &["escalate done"],
                _ => &[],
            };
            // A sent reply's draft is withdrawn, and then counts as undone. The mailbox shows below whether it has gone.
            let mut actions = message.actions();
            actions.retain(|action| !action.starts_with("withdraw") && action != "notify done");
            let actions: Vec<_> = actions.iter().map(|action| action.replace("draft undone", "draft done")).collect();
            assert_eq!(actions, expected, "{message:?}");
        }

        assert_eq!(holds(Folder::Archive), each(&["Sale"]));
        assert_eq!(holds(Folder::Sent), each(&["Re: Invitation: Review"]));
        let kept = if self.service.deletes_drafts() { Vec::new() } else { each(&["Re: Invitation: Review"]) };
        assert_eq!(holds(Folder::Drafts), kept);
        // A service may file an invitation away once it is answered.
        let mut others = holds(Folder::Inbox);
        others.retain(|subject| !subject.starts_with("Invitation"));
        assert_eq!(others, each(&["Broken", "Photos"]));
        assert!(others.iter().all(|subject| self.service.is_unread(Folder::Inbox, subject)));

        // A notification may be repeated, but only under the same id.
        let mut ids = BTreeMap::<_, BTreeSet<_>>::new();
        for told in self.channel.notifications("complaint") {
            ids.entry(told["subject"].as_str().unwrap().to_owned()).or_default().insert(told["id"].to_string());
        }
        assert!(ids.keys().eq(&each(&["Broken"])) && ids.values().all(|ids| ids.len() == 1), "{ids:?}");
        self.postroom.run(&["bundle", "verify", "data/bundles", "--key", "data/signer.pub.pem"]).exits(0);
    }
}

fn sorted(mut subjects: Vec<String>) -> Vec<String> {
    subjects.sort();
    subjects
}
