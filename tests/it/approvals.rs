//! A meeting draft is sent only on an approver's word, and only as Postroom wrote it.

use chrono::{Datelike, TimeDelta, Utc, Weekday};
use serde_json::json;

use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::imap::{INBOX, Mailbox};
use crate::support::mail::{Mail, Stored};
use crate::support::postroom::Postroom;
use crate::support::slack::{APPROVER, MEMBER, Slack};
use crate::support::{OWNER, wait_until};

const SUBJECT: &str = "Invitation: Review";

fn always_at_work() -> serde_json::Value {
    let days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    json!({ "addresses": [OWNER], "timezone": "UTC", "working_hours": "00:00-24:00", "working_days": days })
}

/// An invitation in a mailbox that can send, with Slack to ask in.
struct Desk {
    postroom: Postroom,
    slack: Slack,
    mailbox: Mailbox,
    _exim: Exim,
    dovecot: Dovecot,
}

impl Desk {
    fn open() -> Self {
        let (dovecot, slack) = (Dovecot::start(), Slack::start());
        let (exim, mailbox) = (Exim::start(&dovecot, ORGANIZER), dovecot.mailbox());
        mailbox.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
        let mut postroom = Postroom::watching(dovecot.source().with("smtp", exim.smtp()));
        postroom.calendar(&calendar(&[])).add("source", slack.source()).add("notify", slack.channel());
        Self { postroom, slack, mailbox, _exim: exim, dovecot }
    }

    /// Drafts the reply, and returns the id of the request to send it.
    fn ask(&self) -> String {
        self.postroom.once();
        self.postroom.json(&["pending"]).exits(0).lines()[0]["id"].as_str().unwrap().to_owned()
    }

    fn received(&self) -> Vec<Stored> {
        self.dovecot.mailbox_of(ORGANIZER).list(INBOX)
    }

    fn drafts(&self) -> Vec<String> {
        self.mailbox.subjects(self.mailbox.drafts)
    }

    fn has(&self, action: &str) -> bool {
        self.postroom.logged(SUBJECT).actions().iter().any(|one| one == action)
    }
}

#[test]
fn an_approvers_send_transmits_the_draft_once_even_after_a_kill() {
    let desk = Desk::open();
    let daemon = desk.postroom.start();
    let post = desk.slack.wait_for_post(1);
    daemon.kill();
    let daemon = desk.postroom.start();

    desk.slack.click(&daemon, &post, "Send", MEMBER);
    assert!(desk.has("send awaiting_approval"));
    for button in ["Send", "Send", "Discard"] {
        desk.slack.click(&daemon, &post, button, APPROVER);
    }
    wait_until("the draft is sent and cleared away", || desk.has("withdraw done") && !desk.received().is_empty());
    daemon.stop();
    desk.postroom.verify(&desk.postroom.once());

    let [reply] = &desk.received()[..] else { panic!("{:?}", desk.received()) };
    assert_eq!(reply.answer().as_deref(), Some("ACCEPTED"));
    assert_eq!((desk.drafts().len(), desk.mailbox.list("Sent").len()), (0, 1));
}

#[test]
fn approve_works_without_the_daemon_and_only_once() {
    let desk = Desk::open();
    let id = desk.ask();
    desk.postroom.run(&["approve", &id]).exits(0);
    desk.postroom.run(&["approve", &id]).exits(1).says("already approved");
    wait_until("the reply arrives", || desk.received().len() == 1);
    assert!(desk.drafts().is_empty() && desk.postroom.json(&["pending"]).lines().is_empty());
}

#[test]
fn reject_discards_the_draft() {
    let desk = Desk::open();
    desk.postroom.run(&["reject", &desk.ask()]).exits(0);
    assert!(desk.has("send skipped") && desk.drafts().is_empty() && desk.received().is_empty());
}

#[test]
fn an_edited_draft_is_not_sent_though_it_was_approved() {
    let desk = Desk::open();
    let (id, subject) = (desk.ask(), desk.drafts().remove(0));
    desk.mailbox.delete(desk.mailbox.drafts, &subject);
    desk.mailbox.append(desk.mailbox.drafts, "\\Draft", Utc::now(), [Mail::personal(&subject).bytes()]);
    desk.postroom.run(&["approve", &id]).exits(1).says("edited");
    assert!(desk.has("send skipped") && desk.drafts() == [subject] && desk.received().is_empty());
}

#[test]
fn a_deleted_draft_cancels_the_request() {
    let desk = Desk::open();
    let id = desk.ask();
    desk.mailbox.delete(desk.mailbox.drafts, &desk.drafts()[0]);
    desk.postroom.once();
    desk.postroom.run(&["approve", &id]).exits(1).says("already cancelled");
}

#[test]
fn with_no_answer_by_the_deadline_nothing_is_sent_and_the_draft_stays() {
    let mut desk = Desk::open();
    desk.postroom.set("owner", always_at_work());
    let daemon = desk.postroom.set("approvals", json!({ "timeout": "1s" })).start();
    let post = desk.slack.wait_for_post(1);
    wait_until("the request expires", || desk.has("send skipped"));
    assert_eq!(desk.slack.click(&daemon, &post, "Send", APPROVER)["response_type"], "ephemeral");
    daemon.stop();
    assert!(desk.has("send skipped") && desk.drafts().len() == 1 && desk.received().is_empty());
}

#[test]
fn with_no_chat_a_request_waits_in_pending_and_its_hour_counts_only_while_somebody_works() {
    let (dovecot, opens) = (Dovecot::start(), Utc::now().date_naive() + TimeDelta::days(2));
    let exim = Exim::start(&dovecot, ORGANIZER);
    let event = Event::at("Review", next(Weekday::Tue, 10) + TimeDelta::days(7));
    dovecot.mailbox().deliver([&Mail::invitation(&event)]);
    let mut postroom = Postroom::watching(dovecot.source().with("smtp", exim.smtp()));
    let owner = json!({ "addresses": [OWNER], "timezone": "UTC", "working_days": [opens.weekday().to_string()] });
    postroom.set("owner", owner).calendar(&calendar(&[])).once();
    let deadline = postroom.json(&["pending"]).exits(0).object()["deadline"].to_string();
    assert!(deadline.contains(&format!("{opens}T10:0")), "{deadline}");
}
