//! Every mail once, whatever the cache, the paging and the sender's clock do.

use chrono::{TimeDelta, Utc, Weekday};
use serde_json::json;

use super::{LIST, READ, both_answers, gmail};
use crate::support::calendar::{Event, next};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::unipile::{Fault, Provider, Quirks, Unipile, V2};
use crate::support::wait_until;
use crate::unipile::polling::{burst, loses_no_mail_to_faults, loses_no_mail_to_odd_fields, sorted};

fn dated(mail: Mail, age: TimeDelta) -> Mail {
    mail.with("Date", &(Utc::now() - age).to_rfc2822())
}

#[test]
fn a_burst_of_several_pages_gives_every_mail_once_however_the_provider_pages() {
    let refusing = Quirks::v2_with(V2 { refuses_offsets: true, ..V2::default() });
    for quirks in [Quirks::v2(), refusing, Quirks::awkward_v2()] {
        let (unipile, (mails, subjects)) = (Unipile::start(Provider::Outlook, quirks), burst(110));
        let postroom = Postroom::watching(unipile.source());
        // Exactly one full page, after which no cursor comes.
        unipile.deliver(&mails[..100]);
        postroom.once();
        unipile.deliver(&mails[100..]);
        postroom.once();
        assert_eq!(sorted(&postroom), subjects);
        assert_eq!(unipile.calls(READ).len(), 110);
    }
}

#[test]
fn an_answer_from_the_cache_is_never_believed() {
    let unipile = gmail();
    let postroom = Postroom::watching(unipile.source());
    postroom.once();
    unipile.deliver([&Mail::complaint("Teapot")]);
    unipile.state().loses_cache_control = true;
    postroom.json(&["run", "--once"]).says("from its cache").ends(1, "failed");
    unipile.state().loses_cache_control = false;
    postroom.once();
    assert_eq!(postroom.subjects(), ["Teapot"]);
}

#[test]
fn throttling_server_errors_and_pages_that_are_not_json_lose_no_mail() {
    let faults = [
        Fault::Error(429, "provider/too_many_requests"),
        Fault::Error(504, "api/proxy_timeout"),
        Fault::Error(404, "api/resource_not_found"),
        Fault::Error(500, "api/a_type_from_the_future"),
        Fault::Page(502),
        Fault::Page(200),
        Fault::Unanswered,
    ];
    loses_no_mail_to_faults(&gmail(), &faults, &[LIST, READ]);
}

#[test]
fn a_proxys_page_is_not_stored_for_an_invitation() {
    let unipile = gmail();
    unipile.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    unipile.fail("GET /emails/{id}/attachments/{id}", 1, Fault::Page(200));
    let postroom = Postroom::watching(unipile.source());
    postroom.once_failing();
    postroom.once();
    assert_eq!(unipile.subjects("drafts"), ["Re: Invitation: Review"]);
}

#[test]
fn a_throttled_route_is_left_alone_for_as_long_as_unipile_says() {
    let (unipile, (mails, subjects)) = (gmail(), burst(20));
    unipile.deliver(&mails);
    unipile.fail(READ, usize::MAX, Fault::Throttled(600));
    let postroom = Postroom::watching(unipile.source());
    postroom.once_failing();
    // Only those that were under way together.
    assert!(unipile.calls(READ).len() <= 4, "{}", unipile.calls(READ).len());

    unipile.heal();
    unipile.fail(READ, 1, Fault::Throttled(1));
    let _daemon = postroom.start();
    wait_until("the mail is triaged", || postroom.subjects() == subjects);
}

#[test]
fn absent_null_mistyped_and_unknown_fields_lose_no_mail() {
    let patches = [
        json!({ "from": null, "to": null, "attachments": null, "headers": null }),
        json!({ "message_id": "", "thread_id": null, "body": null, "body_plain": null }),
        json!({ "date": null, "folders": null, "is_unread": "yes" }),
        json!({ "from": {}, "to": "sam", "headers": [7], "attachments": [{}], "not_in_any_schema": [] }),
    ];
    loses_no_mail_to_odd_fields(&Unipile::start(Provider::Outlook, Quirks::v2()), patches);
}

#[test]
fn only_a_mails_text_counts_against_the_size_limit() {
    let (unipile, (mails, _)) = (gmail(), burst(2));
    unipile.deliver(&mails);
    let file = json!({ "id": "scan", "mimetype": "application/pdf", "content": "A".repeat(200_000) });
    unipile.own(|account| account.emails[0].patch = json!({ "attachments": [file] }));
    unipile.own(|account| account.emails[1].html = "x".repeat(200_000));
    let mut postroom = Postroom::watching(unipile.source());
    postroom.set("max_message_size", 100_000).once();
    let log = postroom.log();
    assert_eq!([&log[0].state, &log[1].state], ["done", "quarantined"]);
}

#[test]
fn a_mail_without_an_id_is_reported_and_holds_up_no_other() {
    let (unipile, (mails, subjects)) = (gmail(), burst(2));
    unipile.deliver(&mails);
    unipile.own(|account| account.emails[0].patch = json!({ "id": null }));
    let postroom = Postroom::watching(unipile.source());
    postroom.json(&["run", "--once"]).says("has no usable `id`").ends(1, "failed");
    assert_eq!(postroom.subjects(), subjects[1..]);
}

#[test]
fn the_providers_clock_and_not_the_senders_says_whether_a_mail_came_after_the_start() {
    let unipile = Unipile::start(Provider::Imap, Quirks::v2_with(V2 { senders_dates: true, ..V2::default() }));
    let postroom = Postroom::watching(unipile.source().with("start", "now"));
    unipile.deliver_at(Utc::now() - TimeDelta::days(2), [&dated(Mail::promotion("Old"), -TimeDelta::days(400))]);
    postroom.once();
    unipile.deliver([&dated(Mail::complaint("Slow clock"), TimeDelta::hours(3))]);
    postroom.once();
    assert_eq!(postroom.subjects(), ["Slow clock"]);

    let later = Utc::now() + TimeDelta::seconds(1);
    unipile.deliver_at(later, [&dated(Mail::complaint("Backdated"), TimeDelta::days(400))]);
    assert_eq!(postroom.json(&["reconcile"]).exits(0).object()["recovered"], 1);
    postroom.once();
    assert_eq!(postroom.subjects(), ["Slow clock", "Backdated"]);
}

#[test]
fn with_only_the_senders_date_a_backdated_mail_is_recovered_or_a_person_is_told() {
    let (unipile, channel) = (Unipile::start(Provider::Imap, Quirks::awkward_v2()), Receiver::start());
    let mut postroom = Postroom::watching(unipile.source().with("start", "now"));
    unipile.deliver([&dated(Mail::promotion("Old"), TimeDelta::days(5))]);
    unipile.deliver([&dated(Mail::promotion("Old, and postdated"), -TimeDelta::days(400))]);
    postroom.add("notify", channel.channel()).once();

    // The server is renumbered too, and the old mail must still be known.
    unipile.own(|account| account.email("Old").id = "renumbered".into());
    unipile.deliver([&dated(Mail::personal("Backdated"), TimeDelta::days(10))]);
    unipile.deliver([&dated(Mail::personal("Far back"), TimeDelta::days(400))]);
    postroom.json(&["reconcile"]).exits(0);
    postroom.once();
    assert_eq!(postroom.subjects(), ["Backdated"]);
    assert_eq!(channel.notifications("alert")[0]["subject"], "Source desk has left 1 mail alone");
}

#[test]
fn a_poll_takes_a_new_mail_whose_senders_clock_is_hours_behind_and_no_old_one() {
    let unipile = Unipile::start(Provider::Imap, Quirks::awkward_v2());
    let postroom = Postroom::watching(unipile.source().with("start", "now"));
    unipile.deliver([&dated(Mail::promotion("Old"), TimeDelta::hours(2))]);
    postroom.once();
    unipile.deliver([&dated(Mail::personal("Behind"), TimeDelta::hours(3))]);
    postroom.once();
    let reads = unipile.calls(READ).len();
    postroom.once();
    assert_eq!((postroom.subjects(), unipile.calls(READ).len()), (vec!["Behind".into()], reads));
}

#[test]
fn a_mail_that_is_indexed_late_is_still_taken_once() {
    for quirks in both_answers() {
        let (unipile, (mails, subjects)) = (Unipile::start(Provider::Gmail, quirks), burst(2));
        let (postroom, age) = (Postroom::watching(unipile.source()), TimeDelta::days(6));
        unipile.deliver(&mails[..1]);
        postroom.once();
        unipile.deliver_at(Utc::now() - age, [&dated(mails[1].clone(), age)]);
        postroom.once();
        postroom.once();
        assert_eq!(postroom.subjects(), subjects);
    }
}
