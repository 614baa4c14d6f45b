//! Drafts, their approval and sending, and colleagues' answers.

use chrono::{TimeDelta, Utc, Weekday};
use serde_json::{Value, json};

use super::{both_answers, gmail};
use crate::limits::holds_up_to;
use crate::support::api::{Api, at};
use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::mail::{CUSTOMER, Mail};
use crate::support::postroom::{Output, Postroom};
use crate::support::receiver::Receiver;
use crate::support::unipile::{Account, Email, Fault, Provider, Quirks, Unipile};
use crate::support::{OWNER, wait_until};

pub const INVITATION: &str = "Invitation: Review";
pub const REPLY: &str = "Re: Invitation: Review";
const SEND: &str = "POST /emails";

/// A mailbox with one invitation, and a channel that is asked for approvals.
pub struct Desk {
    pub postroom: Postroom,
    pub unipile: Unipile,
    pub invitation: Mail,
    _channel: Receiver,
}

impl Desk {
    pub fn new(provider: Provider, quirks: Quirks) -> Self {
        let (unipile, channel) = (Unipile::start(provider, quirks), Receiver::start());
        let mut postroom = Postroom::watching(unipile.source());
        postroom.add("notify", channel.channel()).set("approvals", json!({ "notify": "oncall" }));
        postroom.calendar(&calendar(&[]));
        let invitation = Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)));
        unipile.deliver([&invitation]);
        Self { postroom, unipile, invitation, _channel: channel }
    }

    pub fn offering(provider: Provider, quirks: Quirks) -> Self {
        let desk = Self::new(provider, quirks);
        desk.postroom.once();
        assert_eq!(desk.pending().len(), 1);
        desk
    }

    pub fn pending(&self) -> Vec<Value> {
        self.postroom.json(&["pending"]).exits(0).lines()
    }

    pub fn approve(&self) -> Output {
        self.postroom.run(&["approve", self.pending()[0]["id"].as_str().unwrap()])
    }

    /// The id and the state of the action that sends.
    pub fn send(&self) -> (String, String) {
        let send = self.postroom.logged(INVITATION).actions.into_iter().find(|action| action.kind == "send").unwrap();
        (send.id, send.state)
    }

    pub fn sent(&self) -> Vec<Email> {
        self.unipile.own(|account| account.in_role("sent").cloned().collect())
    }
}

#[test]
fn an_approved_draft_is_sent_once_in_its_thread_with_its_calendar_part() {
    for provider in [Provider::Gmail, Provider::Outlook, Provider::Imap] {
        for quirks in both_answers() {
            let desk = Desk::offering(provider, quirks);
            let request = desk.pending()[0]["id"].as_str().unwrap().to_owned();
            desk.postroom.once();
            assert!(desk.unipile.calls(SEND).is_empty());
            desk.approve().exits(0);
            desk.postroom.run(&["approve", &request]).exits(1).says("already approved");
            desk.postroom.once();

            let ([sent], draft) = (&desk.sent()[..], desk.unipile.own(|account| account.email(REPLY).clone())) else {
                panic!("not one mail was sent")
            };
            assert!(sent.is_to(ORGANIZER));
            assert_eq!((sent.subject.as_str(), &sent.html), (REPLY, &draft.html));
            assert_eq!(sent.header("In-Reply-To"), Some(desk.invitation.header("Message-ID")));
            let [(kind, part)] = &sent.attachments[..] else { panic!("not one attachment") };
            assert!(kind.to_lowercase().starts_with("text/calendar; method=reply"), "{kind}");
            let part = String::from_utf8_lossy(part).replace("\r\n ", "");
            assert!(part.contains("METHOD:REPLY\r\n") && part.contains("PARTSTAT=ACCEPTED"), "{part}");
            assert!(quirks.drafts_take_json_only || sent.attachments == draft.attachments);
        }
    }
}

/// What the owner may do with a draft.
const BY_HAND: [fn(&mut Account); 6] = [
    |account| account.email(REPLY).html += "<p>On second thought, no.</p>",
    |account| account.email(REPLY).patch = json!({ "bcc_attendees": [{ "identifier": "lee@example.com" }] }),
    |account| account.email(REPLY).attachments.push(("application/pdf".into(), b"agenda".into())),
    |account| account.email(REPLY).folders = vec![account.folder("sent")],
    |account| account.email(REPLY).folders = vec![account.folder("trash")],
    |account| account.emails.retain(|email| email.subject != REPLY),
];

#[test]
fn a_draft_that_is_edited_sent_or_deleted_cancels_the_request() {
    for (by_hand, quirks) in BY_HAND.into_iter().zip(both_answers().into_iter().cycle()) {
        let desk = Desk::new(Provider::Gmail, quirks);
        let _daemon = desk.postroom.start();
        wait_until("the draft is offered", || desk.pending().len() == 1);
        let before = desk.unipile.calls("GET /folders").len();
        wait_until("it has been looked at again", || desk.unipile.calls("GET /folders").len() > before + 4);
        assert_eq!(desk.pending().len(), 1);
        desk.unipile.own(by_hand);
        wait_until("the request is cancelled", || desk.pending().is_empty());
        assert_eq!((desk.send().1.as_str(), desk.unipile.calls(SEND).len()), ("skipped", 0));
    }
}

#[test]
fn an_approval_that_comes_after_the_change_sends_nothing() {
    for by_hand in BY_HAND {
        let desk = Desk::offering(Provider::Outlook, Quirks::default());
        desk.unipile.own(by_hand);
        desk.approve().exits(1).says("edited, sent or deleted");
        assert!(desk.unipile.calls(SEND).is_empty());
    }
}

#[test]
fn a_send_whose_answer_is_lost_is_found_in_sent_and_not_repeated() {
    for quirks in both_answers() {
        let desk = Desk::offering(Provider::Gmail, quirks);
        // With the other id for its parent, the first form is refused.
        desk.unipile.fail_after(SEND, usize::from(quirks.parent_by_own_id), 1, Fault::Unanswered);
        desk.approve().exits(0);
        assert_eq!((desk.send().1.as_str(), desk.sent().len()), ("done", 1));
    }
}

#[test]
fn a_send_that_sent_does_not_show_waits_for_a_person() {
    let desk = Desk::offering(Provider::Gmail, Quirks::default());
    desk.unipile.fail(SEND, 1, Fault::Page(504));
    desk.approve().exits(1);
    desk.postroom.once_failing();
    assert_eq!((desk.send().1.as_str(), desk.unipile.calls(SEND).len()), ("unknown", 1));
    desk.postroom.run(&["retry", &desk.send().0]).exits(0);
    assert_eq!((desk.send().1.as_str(), desk.sent().len()), ("done", 1));
}

#[test]
fn a_retry_after_a_kill_in_mid_send_finds_the_mail_though_unipile_forgot_its_key() {
    retries_after_a_kill_in_mid_send(Provider::Gmail, Quirks { forgets_keys: true, ..Quirks::default() }, SEND);
}

/// `route` is the one that sends.
pub fn retries_after_a_kill_in_mid_send(provider: Provider, quirks: Quirks, route: &'static str) {
    let desk = Desk::offering(provider, quirks);
    desk.unipile.fail(route, 1, Fault::Stall);
    let daemon = desk.postroom.start();
    let api = Api::operator(&desk.postroom, &daemon);
    api.post(&at("/api/approvals/{id}/approve", &desk.pending()[0]["id"]), json!({})).is(200);
    wait_until("the mail has gone", || desk.sent().len() == 1);
    daemon.kill();
    desk.postroom.run(&["run", "--once"]);
    assert_eq!(desk.send().1, "unknown");
    desk.postroom.run(&["retry", &desk.send().0]).exits(0);
    assert_eq!((desk.send().1.as_str(), desk.unipile.calls(route).len()), ("done", 1));
}

#[test]
fn a_draft_that_a_kill_left_in_doubt_is_saved_once_and_offered_only_if_unedited() {
    for (quirks, edited) in both_answers().into_iter().flat_map(|quirks| [(quirks, false), (quirks, true)]) {
        let desk = Desk::new(Provider::Outlook, quirks);
        desk.unipile.fail("POST /drafts", usize::MAX, Fault::Stall);
        desk.unipile.state().quirks = Quirks { drafts_take_json_only: false, parent_by_own_id: false, ..quirks };
        let daemon = desk.postroom.start();
        wait_until("the draft is saved", || desk.unipile.subjects("drafts") == [REPLY]);
        daemon.kill();
        desk.unipile.heal();
        if edited {
            desk.unipile.own(BY_HAND[0]);
        }
        desk.postroom.once();
        desk.postroom.once();
        assert_eq!((desk.unipile.subjects("drafts").len(), desk.pending().len()), (1, usize::from(!edited)));
    }
}

#[test]
fn an_invitation_whose_calendar_part_is_not_listed_stays_in_the_inbox() {
    let desk = Desk::new(Provider::Outlook, Quirks::default());
    desk.unipile.own(|account| account.email(INVITATION).attachments.clear());
    desk.postroom.once();
    assert_eq!(desk.postroom.logged(INVITATION).state, "done");
    assert_eq!(desk.unipile.subjects("inbox"), [INVITATION]);
}

fn answer_to(mail: &Mail) -> Mail {
    let answer = Mail::new(OWNER, &format!("Re: {}", mail.subject()), "We are sorry. A new one is on its way.");
    answer.with("To", CUSTOMER).with("In-Reply-To", mail.header("Message-ID"))
}

fn case_state(postroom: &Postroom) -> Value {
    postroom.json(&["case", "list"]).exits(0).lines().first().map_or(Value::Null, |case| case["state"].clone())
}

#[test]
fn a_colleagues_answer_in_sent_acknowledges_the_case_and_an_automatic_one_does_not() {
    for quirks in both_answers() {
        let (unipile, complaint) = (Unipile::start(Provider::Outlook, quirks), Mail::complaint("Teapot"));
        let postroom = Postroom::watching(unipile.source());
        unipile.deliver([&complaint]);
        postroom.once();
        unipile.send_by_hand(&answer_to(&complaint).with("Auto-Submitted", "auto-replied"));
        unipile.send_by_hand(&answer_to(&Mail::personal("Something else")));
        postroom.once();
        assert_eq!(case_state(&postroom), "open");
        unipile.send_by_hand(&answer_to(&complaint));
        postroom.once();
        assert_eq!(case_state(&postroom), "acknowledged");
    }
}

#[test]
fn the_daemon_reads_each_sent_mail_once_while_a_case_is_open() {
    let (unipile, complaint) = (gmail(), Mail::complaint("Teapot"));
    unipile.send_by_hand(&Mail::personal("Photos"));
    unipile.deliver([&complaint]);
    let postroom = Postroom::watching(unipile.source());
    let _daemon = postroom.start();
    let looks = || unipile.calls("GET /emails").iter().filter(|call| call.query["folder"] == "SENT").count();
    wait_until("Sent has been looked at again and again", || looks() > 3);
    unipile.send_by_hand(&answer_to(&complaint));
    wait_until("the case is acknowledged", || case_state(&postroom) == "acknowledged");
    assert_eq!(unipile.calls("GET /emails/{id}").len(), 3);
}

#[test]
fn an_approved_draft_is_looked_for_among_the_newest_200() {
    holds_up_to(200, |drafts| {
        let desk = Desk::offering(Provider::Outlook, Quirks::default());
        for n in 1..drafts {
            let note = Mail::personal(&format!("Note {n}"));
            desk.unipile.deliver_at(Utc::now() + TimeDelta::seconds(2), [&note]);
            desk.unipile.own(|account| account.email(note.subject()).folders = vec![account.folder("drafts")]);
        }
        desk.approve();
        desk.sent().len() == 1
    });
}
