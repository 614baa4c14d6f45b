//! The Unipile source against a stand-in: the main job, undo and setting up. Outside `v2`, it speaks API v1.

mod archiving;
mod calendar;
mod hook;
mod polling;
mod replies;
pub mod v2;

use chrono::{TimeDelta, Weekday};
use serde_json::json;

use crate::support::calendar::{Event, ORGANIZER, next};
use crate::support::mail::{Mail, Morning, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::unipile::{Fault, Provider, Quirks, TOKEN, Unipile, event};
use crate::support::{OWNER, wait_until};

pub fn gmail() -> Unipile {
    Unipile::start(Provider::Gmail, Quirks::default())
}

/// The convenient answer to each unconfirmed point, and the other.
fn both_answers() -> [Quirks; 2] {
    [Quirks::default(), Quirks::awkward()]
}

fn does_the_main_job_and_undoes_it(provider: Provider, quirks: Quirks) {
    let (unipile, receiver, morning) = (Unipile::start(provider, quirks), Receiver::start(), Morning::new());
    let mut postroom = Postroom::watching(unipile.source());
    postroom.add("notify", receiver.channel());
    if provider == Provider::Imap {
        postroom.calendar(&morning.calendar);
    }
    unipile.own(|account| account.events.push(event(next(Weekday::Tue, 10), TimeDelta::hours(1), json!({}))));
    unipile.deliver(morning.mails());
    let bundle = postroom.once();

    for (invitation, answer) in [(&morning.clashing, "DECLINED"), (&morning.free, "ACCEPTED")] {
        assert_eq!(postroom.logged(invitation.subject()).actions(), ["draft done", "send awaiting_approval"]);
        let draft = unipile.own(|account| account.email(&format!("Re: {}", invitation.subject())).clone());
        assert_eq!(draft.to[0]["identifier"], ORGANIZER);
        assert_eq!(draft.header("In-Reply-To"), Some(invitation.header("Message-ID")));
        assert!(!draft.html.contains(Morning::APPOINTMENT));
        if !quirks.drafts_take_json_only {
            assert!(String::from_utf8_lossy(&draft.attachments[0].1).replace("\r\n ", "").contains(answer));
        }
    }
    assert_eq!(receiver.notifications("complaint")[0]["order_ids"], json!([ORDER_ID]));
    let promotion = morning.promotion.subject();
    assert_eq!(unipile.subjects("archive"), [promotion]);
    assert_eq!(unipile.subjects("inbox").len(), 4);

    postroom.verify(&bundle);
    assert_eq!(bundle.manifest()["provenance"], "local");
    let ids = unipile.own(|account| account.emails.iter().map(|email| email.id.clone()).collect::<Vec<_>>());
    for private in ids.into_iter().chain([TOKEN, OWNER, "127.0.0.1"].map(String::from)).chain([unipile.account_id()]) {
        assert!(!bundle.text().contains(&private), "the bundle holds {private}");
    }

    postroom.run(&["undo", &postroom.logged(promotion).id]).exits(0);
    postroom.once();
    assert_eq!(postroom.logged(promotion).actions(), ["archive undone", "restore done"]);
    assert_eq!((postroom.log().len(), unipile.subjects("inbox").len(), unipile.subjects("drafts").len()), (5, 5, 2));
    if provider == Provider::Gmail {
        let mut labels = unipile.own(|account| account.email(promotion).folders.clone());
        labels.sort();
        assert_eq!(labels, ["INBOX", "UNREAD"]);
    }
    assert_eq!(receiver.notifications("complaint").len(), 1);
    assert!(unipile.subjects("sent").is_empty());
}

#[test]
fn the_main_job_and_undo_work_on_gmail() {
    does_the_main_job_and_undoes_it(Provider::Gmail, Quirks::default());
    does_the_main_job_and_undoes_it(Provider::Gmail, Quirks::awkward());
}

#[test]
fn the_main_job_and_undo_work_on_outlook() {
    does_the_main_job_and_undoes_it(Provider::Outlook, Quirks::default());
    does_the_main_job_and_undoes_it(Provider::Outlook, Quirks::awkward());
}

#[test]
fn the_main_job_and_undo_work_on_imap() {
    does_the_main_job_and_undoes_it(Provider::Imap, Quirks::default());
    does_the_main_job_and_undoes_it(Provider::Imap, Quirks::awkward());
}

#[test]
fn two_variables_are_enough_and_the_preflight_only_reads() {
    let (unipile, mut postroom) = (gmail(), Postroom::unconfigured());
    postroom.env("UNIPILE_DSN", &format!("{}/api/v1?port=13111", unipile.dsn())).env("UNIPILE_ACCESS_TOKEN", TOKEN);
    unipile.deliver([&Mail::promotion("Before the start")]);
    postroom.json(&["--preflight-only"]).says(OWNER).ends(0, "preflight_passed");
    postroom.once();
    assert!(unipile.state().calls.iter().all(|call| call.route.starts_with("GET ") && call.query["port"] == "13111"));
    answers_only_a_new_invitation(&unipile, &postroom);
}

fn answers_only_a_new_invitation(unipile: &Unipile, postroom: &Postroom) {
    unipile.deliver([&Mail::invitation(&Event::at("After", next(Weekday::Tue, 10)))]);
    postroom.once();
    assert_eq!(postroom.subjects(), ["Invitation: After"]);
    assert_eq!(unipile.subjects("drafts"), ["Re: Invitation: After"]);
}

#[test]
fn the_dsn_alone_is_blocked_and_names_the_token() {
    let (unipile, mut postroom) = (gmail(), Postroom::unconfigured());
    postroom.env("UNIPILE_DSN", &unipile.dsn());
    postroom.json(&["--preflight-only"]).says("UNIPILE_ACCESS_TOKEN").ends(3, "blocked");
    postroom.json(&["run", "--once"]).says("UNIPILE_ACCESS_TOKEN").ends(3, "blocked");
}

#[test]
fn a_refused_token_is_blocked_with_its_receipt_and_a_word_on_v2() {
    let unipile = gmail();
    let postroom = Postroom::watching(unipile.source().with("token", "not-the-token"));
    let output = postroom.json(&["--preflight-only"]).says("v2");
    assert!(!output.text().contains("imap.private") && !output.text().contains("not-the-token"));
    let text = output.ends(3, "blocked").text();
    assert!(text.contains(r#""status":401,"code":"missing_credentials""#) && !text.contains("imap.private"), "{text}");
}

#[test]
fn several_mailboxes_are_listed_until_one_is_chosen() {
    let unipile = gmail();
    let other = unipile.add_account(Provider::Outlook, "billing@example.com");
    let mut postroom = Postroom::watching(unipile.source());
    postroom.json(&["--preflight-only"]).says(&other).says(&unipile.account_id()).ends(3, "blocked");
    postroom.replace("source", unipile.source().with("account_id", "mistyped"));
    postroom.json(&["--preflight-only"]).says(&other).ends(3, "blocked");
    postroom.replace("source", unipile.source().with("account_id", &other));
    postroom.json(&["--preflight-only"]).says("billing@example.com").ends(0, "preflight_passed");
}

#[test]
fn the_token_follows_no_redirect() {
    let (unipile, elsewhere) = (gmail(), Receiver::start());
    unipile.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    let postroom = Postroom::watching(unipile.source());
    for route in ["GET /accounts", "GET /emails", "GET /emails/{id}/attachments/{id}", "POST /drafts"] {
        unipile.fail(route, usize::MAX, Fault::Redirect(elsewhere.url("/api/v1/accounts")));
        postroom.json(&["run", "--once"]).says("redirect").ends(1, "failed");
        unipile.heal();
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_silent_unipile_stops_no_other_source() {
    let (unipile, maildir) = (gmail(), Maildir::create());
    unipile.fail("*", usize::MAX, Fault::Hang);
    let mut postroom = Postroom::watching(unipile.source().with("timeout", "1h"));
    postroom.add("source", maildir.source());
    maildir.deliver([&Mail::promotion("Sale")]);
    let _daemon = postroom.start();
    wait_until("the Maildir's promotion is archived", || maildir.subjects(".Archive") == ["Sale"]);
}

#[test]
fn a_calendar_without_a_source_to_inherit_from_is_a_configuration_error() {
    let maildir = Maildir::create();
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("calendar", Entry::new("unipile")).run(&["run", "--once"]).exits(2).says("`dsn` and `token`");
}
