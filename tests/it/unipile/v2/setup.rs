//! The variables, `init`, the two kinds of key, and the preflight.

use chrono::Weekday;
use serde_json::{Value, json};

use super::{LIST, READ, gmail};
use crate::support::calendar::{Event, next};
use crate::support::mail::Mail;
use crate::support::postroom::{Output, Postroom};
use crate::support::receiver::Receiver;
use crate::support::unipile::{Fault, Provider, Quirks, TOKEN, Unipile};
use crate::support::{OWNER, read_text};
use crate::unipile::answers_only_a_new_invitation;

fn preflight(postroom: &Postroom) -> Output {
    postroom.json(&["--preflight-only"])
}

#[test]
fn the_token_is_enough_and_the_preflight_only_reads() {
    let (unipile, mut postroom) = (gmail(), Postroom::unconfigured());
    postroom.env("UNIPILE_API_URL", &unipile.api_url()).env("UNIPILE_ACCESS_TOKEN", TOKEN);
    unipile.deliver([&Mail::promotion("Before the start")]);
    preflight(&postroom).says(OWNER).says("API v2").ends(0, "preflight_passed");
    postroom.once();
    assert!(unipile.state().calls.iter().all(|call| call.route.starts_with("GET ")));
    answers_only_a_new_invitation(&unipile, &postroom);
}

#[test]
fn init_chooses_api_v2_when_it_is_given_no_dsn() {
    let (unipile, mut postroom) = (gmail(), Postroom::unconfigured());
    postroom.env("UNIPILE_API_URL", &unipile.api_url()).env("UNIPILE_ACCESS_TOKEN", TOKEN);
    postroom.run(&["init", "--address", OWNER, "--provider", "unipile"]).exits(0).says("API v2");
    let file: Value = toml::from_str(&read_text(&postroom.path("postroom.toml"))).unwrap();
    assert_eq!([&file["source"][0]["dsn"], &file["source"][0]["api_url"]], [&Value::Null, &json!(unipile.api_url())]);
}

#[test]
fn a_key_of_the_other_version_is_told_from_a_wrong_one() {
    let (v1, v2) = (crate::unipile::gmail(), gmail());
    let refused = |source| preflight(&Postroom::watching(source)).exits(3);
    let with_dsn = v2.source().with("dsn", v2.dsn());
    refused(with_dsn.clone()).says("is a key for Unipile's API v2").says("remove `dsn`");
    refused(with_dsn.clone().with("token", "not-the-token")).says("in both versions");

    // Behind a DSN that is not Unipile's own, the token goes nowhere else unless `api_url` says where.
    let calls = v2.state().calls.len();
    refused(with_dsn.without("api_url")).says("If it is a v2 key");
    assert!(v2.state().calls[calls..].iter().all(|call| call.url.starts_with("/api/v1/")));

    let without_dsn = v1.source().without("dsn").with("api_url", v1.api_url());
    refused(without_dsn.clone()).says("if it is for API v1, set `dsn`");
    v1.fail("*", usize::MAX, Fault::Error(400, "api/invalid_auth_format"));
    refused(without_dsn.clone()).says("does not have the form of a v2 key");

    // Each address answers in its own version's form.
    refused(v1.source()).says("the DSN is the address of API v2");
    v1.heal();
    v1.fail("*", usize::MAX, Fault::Error(401, "missing_credentials"));
    refused(without_dsn).says("is an address of API v1");
}

#[test]
fn each_known_refusal_is_explained_and_quotes_nothing_private() {
    let unipile = gmail();
    let postroom = Postroom::watching(unipile.source());
    unipile.deliver([&Mail::personal("Photos")]);
    for (route, status, kind, exit, advice) in [
        ("GET /accounts/", 401, "api/expired_authorization", 3, "the key has expired"),
        ("GET /folders", 403, "api/inactive_subscription", 3, "renew the subscription"),
        ("GET /folders", 403, "api/insufficient_permissions", 3, "whose Scope holds this account"),
        (LIST, 401, "provider/invalid_authorization", 3, "reconnect it"),
        (READ, 403, "provider/insufficient_permissions", 3, "lacks a scope"),
        (READ, 404, "api/resource_not_found", 1, "check `account_id`"),
        (LIST, 429, "api/too_many_requests", 1, "a longer `poll`"),
        ("GET /drafts", 501, "api/not_implemented", 1, "for this kind of account"),
        ("GET /calendars/{id}/events", 403, "provider/insufficient_permissions", 0, "calendar scopes"),
    ] {
        unipile.fail(route, usize::MAX, Fault::Error(status, kind));
        let output = preflight(&postroom).exits(exit).says(advice).says(&format!("{status} ({kind}) to {route}"));
        assert!(!output.text().contains("imap.private"));
        unipile.heal();
    }
}

#[test]
fn the_preflight_asks_only_for_the_scopes_that_the_jobs_need() {
    for (provider, read_only, to_write, to_send) in [
        (Provider::Gmail, "https://www.googleapis.com/auth/gmail.readonly", "gmail.modify", "gmail.send"),
        (Provider::Outlook, "User.Read,Mail.Read", "Mail.ReadWrite", "Mail.Send"),
    ] {
        let unipile = Unipile::start(provider, Quirks::v2());
        unipile.own(|account| account.patch = json!({ "oauth_scope": read_only }));
        let with_jobs = |jobs: &[&str]| preflight(&Postroom::watching(unipile.source().with("jobs", jobs)));
        with_jobs(&["archive"]).exits(3).says(to_write);
        with_jobs(&["meetings"]).exits(3).says(to_write);
        with_jobs(&["complaints"]).exits(0).says(to_send);
    }
}

#[test]
fn only_trouble_with_the_mail_stops_the_source() {
    let unipile = gmail();
    let postroom = Postroom::watching(unipile.source());
    let products = |gmail, calendar| json!({ "products_connection_status": { "gmail": gmail, "calendar": calendar } });
    for (patch, exit, words) in [
        (json!({ "status": "disconnected" }), 3, "reconnect"),
        (json!({ "status": "errored" }), 1, "outage"),
        (json!({ "is_locked": true }), 3, "locked"),
        (json!({ "status": "partial", "metadata": products("disconnected", "running") }), 3, "reconnect"),
        (json!({ "status": "degraded", "metadata": products("running", "errored") }), 0, "completed"),
        (json!({ "status": "a_status_from_the_future" }), 0, "completed"),
    ] {
        unipile.own(|account| account.patch = patch);
        postroom.json(&["run", "--once"]).exits(exit).says(words);
    }
}

#[test]
fn several_mailboxes_are_listed_and_a_migrated_one_is_named_by_its_old_id() {
    let unipile = Unipile::start(Provider::Gmail, Quirks::awkward_v2());
    let other = unipile.add_account(Provider::Imap, "billing@example.com");
    unipile.state().accounts[1].patch = json!({ "metadata": { "v1_account_id": "OldId" } });
    let mut postroom = Postroom::watching(unipile.source());
    preflight(&postroom).says(&other).says(&unipile.account_id()).ends(3, "blocked");
    postroom.replace("source", unipile.source().with("account_id", "OldId"));
    preflight(&postroom).says(&format!("{other} (billing@example.com, which was OldId")).ends(3, "blocked");
    postroom.replace("source", unipile.source().with("account_id", &other));
    preflight(&postroom).says("billing@example.com").ends(0, "preflight_passed");
}

#[test]
fn an_answer_of_an_unexpected_form_is_reported_by_route_and_field() {
    let unipile = gmail();
    unipile.deliver([&Mail::personal("Lakeside photos")]);
    let postroom = Postroom::watching(unipile.source());
    for (field, value) in [("id", json!(7)), ("folders", json!(["an-id-of-no-folder"]))] {
        unipile.own(|account| account.emails[0].patch = json!({ field: value }));
        let output = preflight(&postroom).exits(1).says(&format!("{LIST} has no usable `{field}`"));
        assert!(!output.text().contains("Lakeside") && !output.text().contains("an-id-of-no-folder"));
    }
}

#[test]
fn the_token_follows_no_redirect_and_no_attachments_link() {
    let (unipile, elsewhere) = (gmail(), Receiver::start());
    unipile.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    let file = json!({ "id": "att/0#a+b=", "mimetype": "text/calendar", "url": elsewhere.url("/invite.ics") });
    unipile.own(|account| account.emails[0].patch = json!({ "attachments": [file] }));
    let postroom = Postroom::watching(unipile.source());
    for route in ["GET /accounts/", LIST, "GET /emails/{id}/attachments/{id}", "POST /drafts"] {
        unipile.fail(route, usize::MAX, Fault::Redirect(elsewhere.url("/v2/accounts/")));
        postroom.json(&["run", "--once"]).says("redirect").ends(1, "failed");
        unipile.heal();
    }
    assert!(elsewhere.requests().is_empty());
}
