//! Each story uses only the real program and a `Service`.

use chrono::Weekday;
use serde_json::{Value, json};

use super::Folder::{self, Archive, Drafts, Inbox, Sent, Trash};
use super::Service;
use crate::rules::{letter_to, sale};
use crate::support::calendar::{Event, calendar, next};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::session::Session;

fn deliver<'a>(service: &impl Service, mails: impl IntoIterator<Item = &'a Mail>) {
    mails.into_iter().for_each(|mail| service.put(Inbox, mail));
}

fn holds(service: &impl Service, folder: Folder) -> Vec<String> {
    let mut subjects = service.holds(folder);
    subjects.sort();
    subjects
}

fn invitation(summary: &str, hour: u32) -> Mail {
    Mail::invitation(&Event::at(summary, next(Weekday::Tue, hour)))
}

fn answer_to(mail: &Mail) -> Mail {
    let answer = letter_to(mail.header("From")).with("Subject", &format!("Re: {}", mail.subject()));
    answer.with("In-Reply-To", mail.header("Message-ID"))
}

/// `listed`, `accounted`, `before_start` and `recovered`.
fn reconcile(postroom: &Postroom) -> [Value; 4] {
    let line = postroom.json(&["reconcile"]).exits(0).object();
    ["listed", "accounted", "before_start", "recovered"].map(|count| line[count].clone())
}

/// Puts the archives and drafts back in the queue, as a crash before its outcome was recorded leaves it.
fn requeue(postroom: &Postroom) {
    let mut database = Session::of(postroom);
    database.run("DELETE FROM approvals; DELETE FROM actions WHERE kind NOT IN ('archive', 'draft')");
    database.run("UPDATE actions SET state = 'ready', due_at = 0");
}

pub fn mail_from_before_the_start_is_left_alone_and_new_mail_is_taken_once(service: &mut impl Service) {
    deliver(service, &[Mail::promotion("Old sale"), Mail::complaint("Old grievance")]);
    let postroom = Postroom::watching(service.source().with("start", "now"));
    postroom.once();

    let photos = Mail::personal("Photos");
    deliver(service, [&photos, &Mail::promotion("New sale")]);
    postroom.once();
    deliver(service, [&photos]);
    postroom.once();

    assert_eq!(postroom.log().len(), 2);
    assert_eq!(holds(service, Archive), ["New sale"]);
    assert_eq!(reconcile(&postroom), [4, 2, 2, 0]);
    assert!(service.is_unread(Inbox, "Photos") && service.is_unread(Inbox, "Old sale"));
}

pub fn a_reconciliation_takes_in_what_the_store_lacks(service: &mut impl Service) {
    deliver(service, [&Mail::personal("Photos")]);
    let postroom = Postroom::watching(service.source());
    postroom.once();
    deliver(service, [&Mail::complaint("Broken")]);

    assert_eq!(reconcile(&postroom), [2, 1, 0, 1]);
    assert_eq!(reconcile(&postroom), [2, 2, 0, 0]);

    let bundle = postroom.once();
    postroom.verify(&bundle);
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
    let counts = bundle.entries().into_iter().filter(|entry| entry["fact"] == "reconciled");
    assert_eq!(counts.map(|entry| entry["recovered"].clone()).collect::<Vec<_>>(), [1, 0]);
}

pub fn an_archive_keeps_the_mail_unread_and_can_be_undone(service: &mut impl Service) {
    deliver(service, &["A", "B", "C"].map(Mail::promotion));
    let postroom = Postroom::watching(service.source());
    postroom.once();
    assert_eq!((holds(service, Archive).concat(), holds(service, Inbox).len()), ("ABC".into(), 0));
    assert!(service.is_unread(Archive, "B"));

    postroom.run(&["undo", &postroom.logged("B").id]).exits(0);
    postroom.verify(&postroom.once());

    assert_eq!([Inbox, Archive].map(|folder| holds(service, folder).concat()), ["B", "AC"]);
    assert_eq!(postroom.logged("B").actions(), ["archive undone", "restore done"]);
    assert!(service.is_unread(Inbox, "B"));
}

pub fn a_waiting_action_yields_to_what_the_owner_did_meanwhile(service: &mut impl Service) {
    let promotions = ["Flagged", "Binned", "Replaced", "Untouched"].map(Mail::promotion);
    deliver(service, promotions.iter().chain([&invitation("Binned", 10)]));
    let mut postroom = Postroom::watching(service.source());
    postroom.set("mode", "shadow").once();
    requeue(&postroom);

    service.flag("Flagged");
    service.drag("Binned", Inbox, Trash);
    service.drag("Invitation: Binned", Inbox, Trash);
    let namesake = Mail::personal("Namesake").with("Message-ID", promotions[2].header("Message-ID"));
    service.replace("Replaced", &namesake.with("Date", "1 Jan 2020 09:00 +0000"));
    postroom.set("mode", "act").once();

    assert_eq!(holds(service, Archive), ["Untouched"]);
    assert_eq!((holds(service, Inbox), holds(service, Drafts)), (vec!["Flagged".into(), "Namesake".into()], vec![]));
    let actions = ["Flagged", "Binned", "Replaced"].map(|subject| postroom.logged(subject).actions().concat());
    assert_eq!(actions, ["archive skipped"; 3]);
    assert_eq!(postroom.logged("Invitation: Binned").actions(), ["draft skipped"]);
}

pub fn what_was_done_before_a_crash_is_not_done_again(service: &mut impl Service) {
    deliver(service, &[Mail::promotion("Sale"), invitation("Review", 10)]);
    let postroom = Postroom::watching(service.source());
    postroom.once();

    requeue(&postroom);
    postroom.once();

    // Where the mailbox can send, the draft also waits for approval.
    let actions = ["Sale", "Invitation: Review"]
        .map(|subject| postroom.logged(subject).actions().concat().replace("send awaiting_approval", ""));
    assert_eq!(actions, ["archive done", "draft done"]);
    assert_eq!([Archive, Drafts].map(|folder| holds(service, folder)), [["Sale"], ["Re: Invitation: Review"]]);
}

pub fn a_mail_that_is_dragged_back_is_noticed_and_a_second_delivery_is_not(service: &mut impl Service) {
    let (wanted, repeated) = (sale("Wanted", "club@example.net"), sale("Repeated", "junk@example.net"));
    deliver(service, [&wanted, &repeated]);
    let postroom = Postroom::watching(service.source());
    postroom.once();

    service.drag("Wanted", Archive, Inbox);
    deliver(service, [&repeated]);
    postroom.once();

    let actions = ["Wanted", "Repeated"].map(|subject| postroom.logged(subject).actions().concat());
    assert_eq!(actions, ["archive undone", "archive done"]);
    assert_eq!(holds(service, Archive), ["Repeated"]);
}

pub fn only_an_unedited_draft_is_withdrawn(service: &mut impl Service) {
    deliver(service, &[invitation("Edited", 10), invitation("Untouched", 14)]);
    let postroom = Postroom::watching(service.source());
    postroom.once();
    service.edit_draft("Re: Invitation: Edited");

    postroom.run(&["undo", &postroom.logged("Invitation: Edited").id]).exits(1);
    postroom.run(&["undo", &postroom.logged("Invitation: Untouched").id]).exits(i32::from(!service.deletes_drafts()));

    let drafts = holds(service, Drafts);
    assert_eq!(
        (drafts[0].as_str(), drafts.len()),
        ("Re: Invitation: Edited", if service.deletes_drafts() { 1 } else { 2 })
    );
}

pub fn only_an_unedited_draft_is_sent_and_only_once(service: &mut impl Service) {
    let (sending, channel) = (service.sending_source(), Receiver::start());
    deliver(service, &[invitation("Edited", 10), invitation("Late edit", 12), invitation("Untouched", 14)]);
    let mut postroom = Postroom::watching(sending.clone().unwrap_or_else(|| service.source()));
    postroom.calendar(&calendar(&[])).add("notify", channel.channel()).set("approvals", json!({ "notify": "oncall" }));
    postroom.once();
    let pending = || postroom.json(&["pending"]).exits(0).lines();
    assert_eq!(pending().len(), if sending.is_some() { 3 } else { 0 });
    if sending.is_none() {
        return;
    }

    service.edit_draft("Re: Invitation: Edited");
    postroom.once();
    assert_eq!(pending().len(), 2);
    service.edit_draft("Re: Invitation: Late edit");
    for request in pending() {
        let is_edited = request["question"].as_str().unwrap().contains("Late edit");
        postroom.run(&["approve", request["id"].as_str().unwrap()]).exits(i32::from(is_edited));
    }
    postroom.verify(&postroom.once());

    assert_eq!(holds(service, Sent), ["Re: Invitation: Untouched"]);
}

pub fn sent_protects_correspondents_and_shows_answers(service: &mut impl Service) {
    let grievance = |subject, from| Mail::complaint(subject).with("From", from);
    let (early, review) = (grievance("Answered early", "lee@example.net"), invitation("Review", 10));
    let (later, channel) = (grievance("Answered later", "kit@example.net"), Receiver::start());
    deliver(service, [&early, &review, &later, &sale("Known", "club@example.net"), &sale("Junk", "junk@example.net")]);
    for mail in [answer_to(&early), answer_to(&review), letter_to("club@example.net")] {
        service.put(Sent, &mail);
    }
    // An absence notice is no answer.
    service.put(Sent, &answer_to(&later).with("Auto-Submitted", "auto-replied"));
    let mut postroom = Postroom::watching(service.source());
    postroom.add("notify", channel.channel()).once();

    let state = || postroom.json(&["case", "list"]).exits(0).object()["state"].clone();
    let told: Vec<_> = channel.notifications("complaint").iter().map(|it| it["subject"].clone()).collect();
    assert_eq!((told, state()), (vec![json!("Answered later")], json!("open")));
    assert_eq!((holds(service, Drafts), holds(service, Archive)), (vec![], vec!["Junk".into()]));
    postroom.run(&["why", &postroom.logged("Answered early").id]).exits(0).says("has answered it");

    service.put(Sent, &answer_to(&later));
    postroom.once();
    assert_eq!(state(), "acknowledged");
}
