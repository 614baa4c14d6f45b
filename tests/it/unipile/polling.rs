//! Every mail once, whatever the listing does.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::{both_answers, gmail};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::unipile::{Fault, Provider, Unipile};
use crate::support::wait_until;

/// Their subjects sort in the order of delivery.
pub fn burst(count: usize) -> (Vec<Mail>, Vec<String>) {
    (0..count).map(|n| format!("Photo {n:03}")).map(|subject| (Mail::personal(&subject), subject)).unzip()
}

pub fn sorted(postroom: &Postroom) -> Vec<String> {
    let mut subjects = postroom.subjects();
    subjects.sort();
    subjects
}

#[test]
fn a_burst_of_several_pages_with_equal_dates_gives_every_mail_once() {
    for quirks in both_answers() {
        let (unipile, (mails, subjects)) = (Unipile::start(Provider::Gmail, quirks), burst(230));
        let (postroom, second) = (Postroom::watching(unipile.source()), Utc::now());
        unipile.deliver_at(second, &mails[..210]);
        postroom.once();
        unipile.deliver_at(second, &mails[210..]);
        postroom.once();
        postroom.once();
        assert_eq!(if quirks.shuffled_ties { sorted(&postroom) } else { postroom.subjects() }, subjects);
        assert_eq!(unipile.calls("GET /emails/{id}").len(), 230);
    }
}

#[test]
fn mail_enters_the_queue_oldest_first() {
    let (unipile, (mails, subjects)) = (gmail(), burst(20));
    for n in (0..20).map(|n| n * 7 % 20) {
        unipile.deliver_at(Utc::now() - TimeDelta::minutes(20 - n as i64), [&mails[n]]);
    }
    let postroom = Postroom::watching(unipile.source());
    postroom.once();
    assert_eq!(postroom.subjects(), subjects);
}

#[test]
fn a_mail_that_slips_between_two_pages_is_not_left_behind_the_watermark() {
    let (unipile, (mails, subjects)) = (gmail(), burst(110));
    unipile.deliver_at(Utc::now() - TimeDelta::days(30), &mails[..108]);
    unipile.deliver(&mails[108..]);
    unipile.fail_after("GET /emails", 1, 1, Fault::Shift);
    let postroom = Postroom::watching(unipile.source());
    postroom.once();
    assert_eq!(postroom.log().len(), 108);
    postroom.once();
    assert_eq!(sorted(&postroom), subjects[..109]);
}

#[test]
fn a_mail_that_is_indexed_late_is_still_taken_once() {
    for quirks in both_answers() {
        let (unipile, (mails, subjects)) = (Unipile::start(Provider::Gmail, quirks), burst(3));
        let postroom = Postroom::watching(unipile.source());
        unipile.deliver(&mails[..1]);
        postroom.once();
        unipile.deliver_at(Utc::now() - TimeDelta::days(6), &mails[1..2]);
        unipile.deliver_at(Utc::now() - TimeDelta::seconds(5), &mails[2..]);
        postroom.once();
        postroom.once();
        assert_eq!(postroom.subjects(), subjects);
    }
}

#[test]
fn starting_from_now_takes_no_earlier_mail_of_the_day_and_misses_no_later_one() {
    for quirks in both_answers() {
        let (unipile, (mails, subjects)) = (Unipile::start(Provider::Gmail, quirks), burst(3));
        let postroom = Postroom::watching(unipile.source().with("start", "now"));
        unipile.deliver_at(Utc::now() - TimeDelta::minutes(1), &mails[..1]);
        unipile.deliver(&mails[1..2]);
        postroom.once();
        unipile.deliver(&mails[2..]);
        postroom.once();
        assert_eq!(postroom.subjects(), subjects[2..]);
    }
}

#[test]
fn a_kill_between_two_pages_or_in_mid_page_gives_every_mail_once() {
    for (route, answered) in [("GET /emails", 1), ("GET /emails/{id}", 43)] {
        let (unipile, (mails, subjects)) = (gmail(), burst(120));
        unipile.deliver_at(Utc::now() - TimeDelta::days(30), &mails[..119]);
        unipile.deliver(&mails[119..]);
        unipile.fail_after(route, answered, usize::MAX, Fault::Hang);
        let postroom = Postroom::watching(unipile.source());
        let daemon = postroom.start();
        wait_until("a call hangs", || unipile.calls(route).len() > answered);
        daemon.kill();
        assert!(postroom.log().len() <= answered);
        unipile.heal();
        postroom.once();
        assert_eq!(postroom.subjects(), subjects);
    }
}

#[test]
fn throttling_server_errors_and_pages_that_are_not_json_lose_no_mail() {
    let faults = [
        Fault::Error(429, "too_many_requests"),
        Fault::Throttled(1),
        Fault::Error(500, "provider_error"),
        Fault::Error(503, "a_type_from_the_future"),
        Fault::Page(502),
        Fault::Page(404),
        Fault::Page(200),
        Fault::Unanswered,
    ];
    let routes = ["GET /emails", "GET /emails/{id}", "GET /folders", "GET /accounts/{id}"];
    loses_no_mail_to_faults(&gmail(), &faults, &routes);
}

pub fn loses_no_mail_to_faults(unipile: &Unipile, faults: &[Fault], routes: &[&'static str]) {
    let (mails, subjects) = burst(faults.len());
    let postroom = Postroom::watching(unipile.source());
    for (n, fault) in faults.iter().enumerate() {
        unipile.deliver([&mails[n]]);
        for &route in routes {
            unipile.fail(route, 1, fault.clone());
            postroom.once_failing();
        }
        postroom.once();
        assert_eq!(postroom.subjects(), subjects[..=n]);
    }
}

#[test]
fn the_daemon_rides_out_an_outage_in_order() {
    let (unipile, (mails, subjects)) = (gmail(), burst(12));
    unipile.deliver(&mails);
    unipile.fail("GET /emails", 1, Fault::Throttled(1));
    unipile.fail_after("GET /emails/{id}", 3, 2, Fault::Page(503));
    let postroom = Postroom::watching(unipile.source());
    let _daemon = postroom.start();
    postroom.wait_for(&subjects[11], &[]);
    assert_eq!(postroom.subjects(), subjects);
}

#[test]
fn absent_null_and_mistyped_fields_lose_no_mail() {
    let patches = [
        json!({ "from_attendee": null, "to_attendees": null, "attachments": null, "headers": null }),
        json!({ "message_id": "", "thread_id": null, "body": null, "body_plain": null }),
        json!({ "date": null, "folders": null, "folderIds": null, "role": null }),
        json!({ "kind": "3_richer", "role": "focused", "to_attendees": "sam", "headers": [7], "attachments": [{}] }),
    ];
    loses_no_mail_to_odd_fields(&gmail(), patches);
}

/// Each patch is laid over one mail.
pub fn loses_no_mail_to_odd_fields(unipile: &Unipile, patches: [Value; 4]) {
    let (mails, subjects) = burst(patches.len());
    unipile.deliver(&mails);
    unipile.own(|account| account.emails.iter_mut().zip(patches).for_each(|(email, patch)| email.patch = patch));
    let postroom = Postroom::watching(unipile.source());
    postroom.once();
    postroom.once();
    assert_eq!(sorted(&postroom), subjects);
    assert!(postroom.log().iter().all(|message| message.state == "done"));
}

#[test]
fn a_mail_that_unipile_has_not_finished_fetching_waits_and_holds_up_no_other() {
    for patch in [json!({ "kind": "1_meta", "body": "" }), json!({ "is_complete": false, "body": "" })] {
        let unipile = Unipile::start(Provider::Outlook, Default::default());
        unipile.deliver([&Mail::complaint("Teapot"), &Mail::personal("Photos")]);
        unipile.own(|account| account.email("Teapot").patch = patch);
        let postroom = Postroom::watching(unipile.source());
        postroom.once_failing();
        assert_eq!(postroom.subjects(), ["Photos"]);
        unipile.own(|account| account.email("Teapot").patch = json!({}));
        postroom.once();
        assert_eq!(postroom.logged("Teapot").actions(), ["escalate done"]);
    }
}

#[test]
fn a_disconnected_mailbox_raises_one_alert_and_holds_the_watermark() {
    let (unipile, receiver, (mails, subjects)) = (gmail(), Receiver::start(), burst(3));
    let mut postroom = Postroom::watching(unipile.source());
    postroom.add("notify", receiver.channel());
    unipile.deliver_at(Utc::now() - TimeDelta::days(30), &mails[..1]);
    postroom.once();

    // Reads still succeed. Had they moved the watermark to today, the older mail would be out of reach.
    unipile.own(|account| account.status = "CREDENTIALS");
    unipile.deliver(&mails[2..]);
    let output = postroom.json(&["run", "--once"]).says("the token is good").says("reconnect");
    assert!(!output.text().contains("v2"));
    output.ends(3, "blocked");
    let (_daemon, before) = (postroom.start(), unipile.calls("GET /accounts/{id}").len());
    wait_until("the status is read again and again", || unipile.calls("GET /accounts/{id}").len() > before + 4);
    assert_eq!((postroom.log().len(), &postroom.status()["sources"][0]["healthy"]), (1, &json!(false)));

    unipile.deliver_at(Utc::now() - TimeDelta::days(20), &mails[1..2]);
    unipile.own(|account| account.status = "OK");
    wait_until("the recovery is told", || receiver.notifications("alert").len() > 1);
    let alerts: Vec<_> = receiver.notifications("alert").iter().map(|alert| alert["subject"].clone()).collect();
    assert_eq!(alerts, ["Source desk has stopped", "Source desk has recovered"]);
    wait_until("the mail is triaged", || postroom.subjects() == subjects);
}

#[test]
fn a_mail_over_the_size_limit_is_quarantined_and_holds_up_no_other() {
    let (unipile, (mails, _)) = (gmail(), burst(3));
    unipile.deliver(&mails);
    unipile.own(|account| account.emails[0].html = "x".repeat(33 << 20));
    unipile.own(|account| account.emails[1].html = "x".repeat(200_000));
    let mut postroom = Postroom::watching(unipile.source());
    postroom.set("max_message_size", 100_000).once();
    let states: Vec<_> = postroom.log().into_iter().map(|message| message.state).collect();
    assert_eq!(states, ["quarantined", "quarantined", "done"]);
}

#[test]
fn a_listed_mail_that_never_comes_is_reported_and_holds_up_no_other() {
    for fault in [Fault::Hang, Fault::Error(404, "resource_not_found")] {
        let unipile = gmail();
        unipile.deliver_at(Utc::now() - TimeDelta::hours(1), [&Mail::personal("Stuck")]);
        unipile.deliver([&Mail::personal("Behind")]);
        unipile.fail(&unipile.own(|account| account.email("Stuck").id.clone()), usize::MAX, fault);
        let postroom = Postroom::watching(unipile.source().with("timeout", "2s"));
        let daemon = postroom.start();

        postroom.wait_for("Behind", &[]);
        wait_until("it is reported", || {
            daemon.logged().contains("a mail cannot be read") && postroom.status()["sources"][0]["healthy"] == false
        });
        unipile.heal();
        postroom.wait_for("Stuck", &[]);
    }
}
