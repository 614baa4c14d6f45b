//! An installation that the real program of release 0.1.0 has run carries on under this one.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{Utc, Weekday};
use serde_json::{Value, json};

use crate::cases::{about_order, answering};
use crate::rules::sale;
use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::imap::{INBOX, Mailbox};
use crate::support::mail::Mail;
use crate::support::postgres::create_database;
use crate::support::postroom::{Entry, Logged, Postroom};
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;
use crate::support::{OWNER, wait_until};

/// The senders of the mail that was corrected to marketing, of the archive that was undone, and of other promotions.
const UNWANTED: &str = "a@example.net";
const WANTED: &str = "b@example.net";
const SHOP: &str = "c@example.net";
const TIMER: &str = "Call the warehouse";
/// The actions of an invitation whose reply waits for approval.
const OFFERED: [&str; 3] = ["draft done", "send awaiting_approval", "notify done"];

#[test]
fn the_first_releases_installation_carries_on_with_sqlite() {
    carries_on(None);
}

#[test]
fn the_first_releases_installation_carries_on_with_postgres() {
    carries_on(Some(create_database()));
}

fn carries_on(database: Option<String>) {
    let old_program = PathBuf::from(
        std::env::var_os("POSTROOM_TEST_PROGRAM_0_1_0")
            .expect("POSTROOM_TEST_PROGRAM_0_1_0 must name the program of release 0.1.0: `tests/run --full` builds it"),
    );
    let mut desk = Desk::open(database);
    let new_program = std::mem::replace(&mut desk.postroom.program, old_program.clone());
    desk.finish_some_work();
    desk.leave_some_work_unfinished();
    let before = desk.remember();

    desk.postroom.program = new_program;
    desk.postroom.run(&["config", "check"]).exits(0);
    desk.the_unfinished_work_is_done_once(&before);
    desk.nothing_is_taken_in_again(&before);
    desk.the_approval_sends_one_reply(&before);
    desk.the_cases_go_on(&before);
    desk.the_corrections_hold_and_an_archive_can_be_undone();
    desk.the_bundles_are_one_series(&before);

    // There is no way back, and trying it does no harm.
    let log = desk.postroom.log();
    let new_program = std::mem::replace(&mut desk.postroom.program, old_program);
    for command in [&["run"][..], &["run", "--once"], &["log"]] {
        desk.postroom.run(command).exits(1).says("made by a newer Postroom");
    }
    desk.postroom.program = new_program;
    desk.postroom.once();
    assert_eq!(desk.postroom.log(), log);
}

/// One mailbox that can send, with a calendar and a channel. Its configuration is written once, for both releases.
struct Desk {
    postroom: Postroom,
    mailbox: Mailbox,
    channel: Receiver,
    feed: Receiver,
    proxy: Proxy,
    _exim: Exim,
    dovecot: Dovecot,
    /// The complaints whose cases are acknowledged, open, and not yet announced.
    complaints: [Mail; 3],
    /// The invitations whose replies are offered, half saved, and not yet written.
    invitations: [Mail; 3],
}

/// What the old release said last.
struct Before {
    log: Vec<Logged>,
    cases: Vec<Value>,
    approval: String,
    later_timer: Value,
    bundles: usize,
    /// How many requests the channel has had.
    requests: usize,
}

impl Desk {
    fn open(database: Option<String>) -> Self {
        let (dovecot, channel, feed) = (Dovecot::start(), Receiver::start(), Receiver::start());
        let (proxy, exim, mailbox) = (Proxy::start(&dovecot), Exim::start(&dovecot, ORGANIZER), dovecot.mailbox());
        feed.answer(200, &calendar(&[]));
        let mut postroom = Postroom::watching(proxy.source().with("start", "now").with("smtp", exim.smtp()));
        postroom
            .add("calendar", Entry::new("ics").with("url", feed.url("/calendar.ics")).with("timeout", "10m"))
            .add("notify", channel.channel())
            // 0.1.0 offers to send a draft only if it has a channel to ask in.
            .set("approvals", json!({ "notify": ["oncall"] }));
        if let Some(url) = database {
            postroom.set("database", url);
        }
        let invitations = [("Review", Weekday::Tue), ("Budget", Weekday::Wed), ("Roadmap", Weekday::Thu)]
            .map(|(summary, day)| Mail::invitation(&Event::at(summary, next(day, 10))));
        let complaints = [1, 2, 3].map(about_order);
        Self { postroom, mailbox, channel, feed, proxy, _exim: exim, dovecot, complaints, invitations }
    }

    #[track_caller]
    fn list(&self, command: &[&str]) -> Vec<Value> {
        self.postroom.json(command).exits(0).lines()
    }

    /// Each case's id, its state and the number of its messages.
    fn cases(&self) -> Vec<Value> {
        self.list(&["case", "list"]).iter().map(|case| json!([case["id"], case["state"], case["messages"]])).collect()
    }

    fn archived(&self) -> Vec<String> {
        sorted(self.mailbox.subjects(self.mailbox.archive))
    }

    /// For each invitation, the number of drafts that answer it.
    fn drafts(&self) -> [usize; 3] {
        let drafts = self.mailbox.list(self.mailbox.drafts);
        self.invitations.each_ref().map(|invitation| {
            drafts.iter().filter(|draft| draft.header("In-Reply-To") == invitation.header("Message-ID")).count()
        })
    }

    fn finish_some_work(&self) {
        let Self { postroom, mailbox, complaints, invitations, .. } = self;
        mailbox.deliver([&sale("Before the start", SHOP)]);
        postroom.once();
        let diary = Mail::personal("Diary 1").with("From", UNWANTED);
        mailbox.deliver([&complaints[0], &complaints[1], &invitations[0], &diary]);
        mailbox.deliver([&sale("Wanted 1", WANTED), &sale("Archived", SHOP)]);
        postroom.once();

        postroom.run(&["case", "ack", self.cases()[0][0].as_str().unwrap()]).exits(0);
        postroom.run(&["correct", &postroom.logged("Diary 1").id, "marketing"]).exits(0);
        postroom.run(&["undo", &postroom.logged("Wanted 1").id]).exits(0);
        assert_eq!(self.archived(), ["Archived"]);
        assert_eq!(postroom.logged(invitations[0].subject()).actions(), OFFERED);
    }

    fn leave_some_work_unfinished(&self) {
        let Self { postroom, mailbox, channel, feed, proxy, complaints, invitations, .. } = self;
        channel.answer(503, "");
        proxy.inject(Fault::Refuse("MOVE"));
        mailbox.deliver([&complaints[2], &sale("Waiting", SHOP)]);
        postroom.once_failing();

        // The server saves this draft, and the daemon never hears that it has.
        proxy.inject(Fault::MuteAfter("APPEND"));
        let daemon = postroom.start();
        mailbox.deliver([&invitations[1]]);
        wait_until("the server has the second draft", || self.drafts() == [1, 1, 0]);

        // Triage waits for the calendar, so these two stay in the queue.
        let stored = postroom.log().len();
        feed.delay(Duration::from_secs(600));
        mailbox.deliver([&invitations[2], &sale("Queued", SHOP)]);
        wait_until("both mails are stored", || postroom.log().len() == stored + 2);
        daemon.kill();

        assert_eq!(postroom.log().iter().filter(|message| message.state == "queued").count(), 2);
        assert_eq!(postroom.logged("Broken 3").actions(), ["escalate ready"]);
        assert_eq!(postroom.logged("Waiting").actions(), ["archive ready"]);
        assert_eq!(postroom.logged(invitations[1].subject()).actions(), ["draft ready"]);
        postroom.run(&["timer", "add", "--in", "1ms", "--notify", "oncall", TIMER]).exits(0);
    }

    fn remember(&self) -> Before {
        let postroom = &self.postroom;
        fs::copy(postroom.path("data/signer.pub.pem"), postroom.path("old.pub.pem")).unwrap();
        let [approval] = &self.list(&["pending"])[..] else { panic!("not one request waits") };
        Before {
            log: postroom.log(),
            cases: self.cases(),
            approval: approval["id"].as_str().unwrap().to_owned(),
            later_timer: postroom.json(&["timer", "add", "--in", "1d", "Renew the lease"]).exits(0).object(),
            bundles: postroom.bundles().len(),
            requests: self.channel.requests().len(),
        }
    }

    fn the_unfinished_work_is_done_once(&self, before: &Before) {
        let Self { postroom, mailbox, channel, feed, proxy, invitations, .. } = self;
        // This comes while neither release runs.
        mailbox.deliver([&about_order(4)]);
        channel.answer(200, "");
        feed.delay(Duration::ZERO);
        proxy.heal();

        let daemon = postroom.start();
        for subject in ["Broken 3", "Broken 4"] {
            postroom.wait_for(subject, &["escalate done"]);
        }
        for subject in ["Waiting", "Queued"] {
            postroom.wait_for(subject, &["archive done"]);
        }
        for invitation in invitations {
            postroom.wait_for(invitation.subject(), &OFFERED);
        }
        postroom.wait_for(TIMER, &["notify done"]);
        daemon.stop();
        postroom.once();

        assert_eq!(self.archived(), ["Archived", "Queued", "Waiting"]);
        assert_eq!((self.drafts(), mailbox.list(mailbox.drafts).len()), ([1; 3], 3));
        assert_eq!(self.list(&["pending"]).len(), 3);
        assert_eq!(json!(self.list(&["timer", "list"])), json!([before.later_timer]));

        let notified: Vec<_> = channel.requests().iter().skip(before.requests).map(|request| request.json()).collect();
        let subjects = |kind: &str| {
            let of_the_kind = notified.iter().filter(|notification| notification["kind"] == kind);
            sorted(of_the_kind.map(|notification| notification["subject"].as_str().unwrap().to_owned()).collect())
        };
        assert_eq!(subjects("complaint"), ["Broken 3", "Broken 4"]);
        assert_eq!(subjects("message"), [TIMER]);
        assert_eq!((subjects("approval").len(), notified.len()), (2, 5), "{notified:#?}");
    }

    fn nothing_is_taken_in_again(&self, before: &Before) {
        let postroom = &self.postroom;
        let counts = postroom.json(&["reconcile"]).exits(0).object();
        let in_the_inbox = self.mailbox.list(INBOX).len();
        assert_eq!([&counts["listed"], &counts["before_start"], &counts["recovered"]], [in_the_inbox, 1, 0]);
        postroom.once();

        let log = postroom.log();
        let added = log.iter().skip(before.log.len()).map(|message| message.subject.clone().unwrap());
        assert_eq!(sorted(added.collect()), ["Broken 4", TIMER]);
        for (then, now) in before.log.iter().zip(&log) {
            assert_eq!((now.seq, &now.id, now.state.as_str()), (then.seq, &then.id, "done"));
            if then.state == "queued" {
                continue;
            }
            assert_eq!((&now.subject, &now.label), (&then.subject, &then.label));
            if then.actions.iter().any(|action| action.state == "ready") {
                assert_eq!(now.actions[0].id, then.actions[0].id);
            } else {
                assert_eq!(now.actions, then.actions);
            }
        }
    }

    fn the_approval_sends_one_reply(&self, before: &Before) {
        let postroom = &self.postroom;
        let received = || self.dovecot.mailbox_of(ORGANIZER).list(INBOX);
        postroom.run(&["approve", &before.approval]).exits(0);
        postroom.run(&["approve", &before.approval]).exits(1).says("already approved");
        postroom.once();
        wait_until("the reply arrives", || !received().is_empty());

        let [reply] = &received()[..] else { panic!("{:?}", received()) };
        assert_eq!(reply.header("In-Reply-To"), self.invitations[0].header("Message-ID"));
        assert_eq!(reply.answer().as_deref(), Some("ACCEPTED"));
        assert_eq!((self.drafts(), self.mailbox.list("Sent").len()), ([0, 1, 1], 1));
        assert_eq!(self.list(&["hold", "list"]).len(), 1);
    }

    fn the_cases_go_on(&self, before: &Before) {
        let Self { postroom, mailbox, complaints: [acknowledged, open, _], .. } = self;
        let mut cases = self.cases();
        assert_eq!(cases.iter().map(|case| &case[1]).collect::<Vec<_>>(), ["acknowledged", "open", "open", "open"]);
        assert_eq!(cases[..3], before.cases[..]);

        let follow_up = answering(acknowledged, acknowledged.header("From"), "Is there any news?");
        mailbox.deliver([&follow_up]);
        mailbox.append("Sent", "\\Seen", Utc::now(), [answering(open, OWNER, "A new one is on its way.").bytes()]);
        postroom.once();

        cases[0] = json!([cases[0][0], "open", 2]);
        cases[1] = json!([cases[1][0], "acknowledged", 1]);
        assert_eq!(self.cases(), cases);
        let ids = [acknowledged, &follow_up].map(|mail| postroom.logged(mail.subject()).id);
        assert_eq!(self.list(&["case", "list"])[0]["message_ids"], json!(ids));
        assert_eq!(postroom.logged(follow_up.subject()).actions(), ["escalate done"]);
    }

    fn the_corrections_hold_and_an_archive_can_be_undone(&self) {
        let Self { postroom, mailbox, .. } = self;
        let corrections = self.list(&["correction", "list"]);
        let corrections: Vec<_> = corrections.iter().map(|it| json!([it["sender"], it["promotions_wanted"]])).collect();
        assert_eq!(corrections, [json!([UNWANTED, false]), json!([WANTED, true])]);

        mailbox.deliver([&Mail::personal("Diary 2").with("From", UNWANTED), &sale("Wanted 2", WANTED)]);
        postroom.once();
        postroom.run(&["undo", &postroom.logged("Archived").id]).exits(0);
        postroom.once();

        assert_eq!(self.archived(), ["Diary 2", "Queued", "Waiting"]);
        assert_eq!(postroom.logged("Wanted 2").actions(), [""; 0]);
        assert_eq!(postroom.logged("Archived").actions(), ["archive undone", "restore done"]);
        assert_eq!(mailbox.subjects(INBOX).iter().filter(|subject| *subject == "Archived").count(), 1);
    }

    fn the_bundles_are_one_series(&self, before: &Before) {
        let postroom = &self.postroom;
        let bundles = postroom.bundles();
        let old = bundles.iter().filter(|bundle| bundle.manifest()["format"] == 1).count();
        assert!(0 < old && old == before.bundles && old < bundles.len(), "{old} of {} are old", bundles.len());
        let verdict = postroom.json(&["bundle", "verify", "data/bundles", "--key", "old.pub.pem"]).exits(0).object();
        assert_eq!(
            json!([verdict["valid"], verdict["bundles"], verdict["problems"]]),
            json!([true, bundles.len(), []])
        );

        let [exported, other] = ["Broken 1", "Archived"].map(|subject| postroom.logged(subject).id);
        let export = postroom.json(&["bundle", "export", "--message", &exported]).ends(0, "completed");
        postroom.run(&["bundle", "verify", export.path(), "--key", "old.pub.pem"]).exits(0);
        let text = export.text();
        assert!(text.contains(&exported) && text.contains("case_opened") && !text.contains(&other), "{text}");
    }
}

fn sorted(mut subjects: Vec<String>) -> Vec<String> {
    subjects.sort();
    subjects
}
