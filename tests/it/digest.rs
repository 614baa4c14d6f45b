//! The daily digest.

use chrono::{Days, Utc};
use serde_json::json;

use crate::support::api::Api;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postgres;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::{OWNER, wait_until};

fn digest_of_yesterday(mode: &str) -> String {
    let (maildir, channel, database) = (Maildir::create(), Receiver::start(), postgres::create_database());
    maildir.deliver([&Mail::complaint("Broken"), &Mail::promotion("Sale"), &Mail::personal("Photos")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("owner", json!({ "addresses": [OWNER], "timezone": "UTC" })).set("mode", mode);
    postroom.set("database", &database).add("notify", channel.channel()).once();
    let day = 86_400_000;
    postgres::query(
        &database,
        &format!("UPDATE tallies SET at = at - {day}; UPDATE actions SET updated_at = updated_at - {day}"),
    );

    let today = Utc::now().date_naive();
    postroom.set("digest", json!({ "at": "00:00" })).once();
    postroom.once();
    let digests = channel.notifications("digest");
    assert!(digests.len() == 1 || Utc::now().date_naive() == today + Days::new(1), "one a day: {digests:?}");
    digests[0]["summary"].as_str().unwrap().to_owned()
}

#[test]
fn the_digest_says_once_what_was_done_and_what_waits() {
    let digest = digest_of_yesterday("act");
    for words in ["1 archived", "Sale", "0 drafted", "1 escalated", "Broken", "Still waiting: 1 open case"] {
        assert!(digest.contains(words), "{words:?} is not in:\n{digest}");
    }
    assert!(!digest.contains("Photos") && !digest.contains("Shadow"));
}

#[test]
fn in_shadow_mode_it_still_goes_out_and_says_that_nothing_was_done() {
    let digest = digest_of_yesterday("shadow");
    assert!(digest.contains("is not acting") && digest.contains("1 would have been archived"), "{digest}");
}

#[test]
fn an_unknown_action_is_not_called_failed() {
    let (maildir, channel, database) = (Maildir::create(), Receiver::start(), postgres::create_database());
    maildir.deliver([&Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("database", &database).add("notify", channel.channel()).once();
    postgres::query(&database, "UPDATE actions SET state = 'unknown'");
    postroom.set("digest", json!({ "at": "00:00" })).once();
    let digest = channel.notifications("digest").remove(0).to_string();
    assert!(digest.contains("1 unknown action") && !digest.contains("failed"), "{digest}");
}

#[test]
fn a_channel_that_refuses_its_escalations_shows_in_the_digest_and_on_the_first_page() {
    let (maildir, dead, team) = (Maildir::create(), Receiver::start(), Receiver::start());
    dead.answer(401, "");
    maildir.deliver([&Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", dead.channel().with("name", "dead")).add("notify", team.channel().with("name", "team"));
    postroom.run(&["run", "--once"]).exits(3);
    assert_eq!(postroom.status()["actions"]["retrying"], 1);

    let daemon = postroom.set("digest", json!({ "at": "00:00", "notify": "team" })).start();
    wait_until("the digest has come", || !team.notifications("digest").is_empty());
    let digest = team.notifications("digest").remove(0).to_string();
    assert!(digest.contains("1 retrying action"), "{digest}");
    // The alert that the channel is failing waits for it too, so the count may be more than one.
    let page = Api::operator(&postroom, &daemon).get("/").text;
    assert!(page.contains("the escalation to dead") && !page.contains("<b>0</b>Actions in trouble"), "{page}");
}
