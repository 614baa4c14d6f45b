//! A person's own reply to a mail.

use serde_json::json;

use crate::support::api::Api;
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::imap::INBOX;
use crate::support::mail::{CUSTOMER, Mail, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::Daemon;
use crate::support::relay::{Break, Mishap, Moment, Relay};
use crate::support::{OWNER, wait_until};
use crate::unanswered::{question, team, waiting};

const KIMS_TOKEN: &str = "kims-own-secret-token";

fn people() -> serde_json::Value {
    json!([
        { "id": "kim", "name": "Kim Adeyemi", "addresses": ["kim@example.com"], "token": KIMS_TOKEN },
        { "id": "vic", "role": "viewer", "token": "vics-own-secret-token" },
    ])
}

#[test]
fn a_reply_is_threaded_sent_once_to_its_author_filed_in_sent_and_signed_in_the_ledger() {
    let dovecot = Dovecot::start();
    let (exim, mailbox, complaint) = (Exim::start(&dovecot, CUSTOMER), dovecot.mailbox(), Mail::complaint("Broken"));
    let mut postroom = team(dovecot.source().with("smtp", exim.smtp()), "8h");
    let stranger = Mail::complaint("Me too").with("From", "stranger@example.org");
    mailbox.deliver([&complaint.clone().with("Cc", "friend@example.org"), &stranger]);
    postroom.set("person", people()).once();
    let (daemon, id) = (postroom.start(), postroom.logged("Broken").id);

    let (path, text) = (format!("/api/messages/{id}/reply"), "Bcc: x@example.org\n\n<b>Sorry</b>, Grüße\n.\nKim");
    assert_eq!(Api::with_token(&daemon, "vics-own-secret-token").post(&path, json!({ "text": text })).status, 403);
    let kim = Api::with_token(&daemon, KIMS_TOKEN).header("Idempotency-Key", "one");
    for _ in 0..2 {
        assert_eq!(kim.post(&path, json!({ "text": text })).is(200)["actions"][0]["state"], "done");
    }
    wait_until("it arrives", || !dovecot.mailbox_of(CUSTOMER).list(INBOX).is_empty());
    daemon.stop();
    postroom.verify(&postroom.once());

    let [reply] = &dovecot.mailbox_of(CUSTOMER).list(INBOX)[..] else { panic!("it is sent once") };
    assert_eq!(reply.text().replace('\r', "").trim_end(), text);
    assert_eq!([reply.header("In-Reply-To"), reply.subject()], [complaint.header("Message-ID"), "Re: Broken"]);
    assert_eq!(reply.header("From").replace('"', ""), format!("Kim Adeyemi <{OWNER}>"));
    assert!(reply.header("Message-ID").ends_with("@example.com>") && reply.header("Cc").is_empty());
    assert_eq!(mailbox.subjects("Sent"), ["Re: Broken"]);
    assert_eq!(waiting(&postroom), ["Me too"], "the stranger who named the order got nothing");
    assert_eq!(postroom.json(&["case", "list"]).object()["state"], "acknowledged");
    postroom.run(&["why", &id]).exits(0).says("written by a person of the team (kim");
}

#[test]
fn a_reply_answers_no_later_mail_and_no_other_visitor_and_counts_again_for_a_reopened_case() {
    let dovecot = Dovecot::start();
    let (exim, mailbox) = (Exim::start(&dovecot, CUSTOMER), dovecot.mailbox());
    let postroom = team(dovecot.source().with("smtp", exim.smtp()), "8h");
    let form = |name: &str| {
        Mail::new(CUSTOMER, name, &format!("Name: {name}\nEmail: {name}@example.net\nMessage: Is it in stock?"))
    };
    mailbox.deliver(&[question(CUSTOMER, "Height"), Mail::complaint("Broken"), form("ada"), form("bo")]);
    postroom.once();
    let reply = |seq, text| drop(postroom.run(&["reply", seq, text]).exits(0));
    let case = || postroom.json(&["case", "list"]).object()["state"].clone();

    reply("1", "40 cm.");
    reply("4", "It is.");
    assert_eq!((waiting(&postroom), case()), (vec!["Broken".into(), "ada".into()], json!("open")));

    reply("2", "We are looking into it.");
    postroom.run(&["case", "reopen", "1"]).exits(0);
    postroom.once();
    assert_eq!(case(), "open");
    reply("2", "A new one is on its way.");
    assert_eq!(case(), "acknowledged");

    postroom.run(&["case", "reopen", "1"]).exits(0);
    // A server keeps whole seconds.
    let later = chrono::Utc::now() + chrono::TimeDelta::seconds(1);
    wait_until("a second has passed", || chrono::Utc::now() > later);
    let by_hand = Mail::new(OWNER, "Your lamp", "It has left the workshop.").with("To", CUSTOMER);
    mailbox.append("Sent", "\\Seen", later, [by_hand.bytes()]);
    postroom.once();
    assert_eq!(case(), "acknowledged");
}

#[test]
fn a_shared_mailbox_whose_login_is_no_address_answers_from_the_one_that_it_is_given() {
    let maildir = Maildir::create();
    maildir.deliver([&question(CUSTOMER, "Height").with("To", "desk@example.com")]);
    let postroom = team(maildir.source().with("address", "desk@example.com"), "8h");
    postroom.once();
    postroom.run(&["reply", "1", "--draft", "40 cm."]).exits(0);
    assert!(maildir.list(".Drafts")[0].header("From").ends_with("<desk@example.com>"));
}

#[test]
fn a_saved_reply_becomes_a_draft_where_the_mailbox_cannot_send() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint("Broken")]);
    let mut postroom = team(maildir.source(), "8h");
    postroom.set("saved_replies", json!({ "sorry": "Dear {name},\n\nOrder {order} will be replaced.\n\n{me}" })).once();
    postroom.run(&["reply", "1", "Sorry."]).exits(1).says("cannot send");
    postroom.run(&["reply", "1", "--draft", &"x".repeat(16_385)]).exits(2).says("16384 bytes");
    postroom.run(&["reply", "1", "--saved", "sory"]).exits(2).says("has sorry");
    postroom.run(&["reply", "1", "--saved", "sorry", "--draft"]).exits(0);

    let text = maildir.list(".Drafts")[0].text().replace('\r', "");
    assert_eq!(
        text.trim_end(),
        format!("Dear Thaddeus Brightwater,\n\nOrder {ORDER_ID} will be replaced.\n\nSam Okafor")
    );
    assert_eq!(waiting(&postroom), ["Broken"], "a draft is no answer");
}

#[test]
fn a_reply_from_the_console_survives_a_kill_at_each_step_without_being_sent_twice() {
    let dovecot = Dovecot::start();
    let (exim, mailbox) = (Exim::start(&dovecot, CUSTOMER), dovecot.mailbox());
    let mut server = exim.smtp();
    let (smtp, imap) = (Relay::start(server["port"].as_u64().unwrap() as u16), Relay::start(dovecot.port.number));
    server["port"] = smtp.port.into();
    let mut postroom = team(dovecot.source().with("port", imap.port).with("smtp", server), "8h");
    let steps = ["Stored", "Connected", "Accepted", "Done"];
    mailbox.deliver(&steps.map(|step| question(CUSTOMER, step)));
    postroom.set("person", people()).once();

    let submit = |daemon: &Daemon, path: &str, form: &str| {
        assert_eq!(Api::with_token(daemon, KIMS_TOKEN).call("POST", path, form).status, 303);
    };
    let reply = |daemon: &Daemon, step: &str| {
        submit(daemon, &format!("/console/messages/{}/reply", postroom.logged(step).id), "key=form&text=40+cm");
    };
    let received =
        |step: &str| dovecot.mailbox_of(CUSTOMER).subjects(INBOX).iter().filter(|it| it.ends_with(step)).count();
    let mute =
        |relay: &Relay, words| relay.inject(Mishap { words, after: 0, moment: Moment::InCommand, how: Break::Mute });

    let mut daemon = postroom.start();
    for (step, state) in steps.into_iter().zip(["reply done", "reply unknown", "reply unknown", "reply done"]) {
        match step {
            "Stored" => smtp.set_down(true),
            "Connected" => mute(&smtp, "STARTTLS"),
            "Accepted" => mute(&imap, "APPEND"),
            _ => {}
        }
        reply(&daemon, step);
        wait_until("the step is reached", || match step {
            "Connected" => smtp.has_happened(),
            "Accepted" => imap.has_happened(),
            _ => true,
        });
        daemon.kill();
        smtp.set_down(false);
        daemon = postroom.start();
        // The browser sends the form again.
        reply(&daemon, step);
        postroom.wait_for(step, &[state]);
    }

    let doubtful = format!("/console/retry/{}", postroom.logged("Connected").actions[0].id);
    submit(&daemon, &doubtful, "");
    assert_eq!(postroom.logged("Connected").actions(), ["reply unknown"], "the first press only warns");
    for _ in 0..2 {
        submit(&daemon, &doubtful, "after_attempts=1");
    }
    wait_until("each has arrived", || steps.iter().all(|step| received(step) > 0));
    submit(&daemon, &format!("/console/undo/{}", postroom.logged("Accepted").actions[0].id), "");
    daemon.stop();
    postroom.once();
    assert_eq!(steps.map(received), [1; 4]);
}
