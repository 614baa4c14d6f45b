//! Postroom's own tools, on a real mailbox.

use chrono::{TimeDelta, Weekday};
use chrono_tz::Europe::Berlin;
use serde_json::{Value, json};

use super::{Scene, assert_has, call, returned};
use crate::support::calendar::{self, Event};
use crate::support::llm::Answer;
use crate::support::mail::{Mail, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postgres;

impl Scene {
    /// What the model is shown when it makes this call.
    #[track_caller]
    fn shown(&self, tool: &str, arguments: Value) -> String {
        self.model.queue([call(tool, arguments), Answer::text("Done.")]);
        self.ask("Call it", 0);
        self.results().remove(0)
    }

    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        returned(&self.shown(tool, arguments))
    }
}

fn with_mail(database: Option<String>) -> (Scene, Maildir) {
    let (mut scene, maildir) = (Scene::new(), Maildir::create());
    maildir.deliver([&Mail::personal("Photos, 100% lake"), &Mail::complaint("Broken vase")]);
    if let Some(url) = database {
        scene.postroom.set("database", url);
    }
    scene.postroom.add("source", maildir.source()).once();
    (scene, maildir)
}

#[test]
fn messages_are_found_by_subject_sender_order_and_label() {
    for database in [None, Some(postgres::create_database())] {
        let (scene, _maildir) = with_mail(database);
        for (query, found) in [
            (json!({}), vec![2, 1]),
            (json!({ "query": "PHOTOS marisol", "hours": 1, "source": "local" }), vec![1]),
            (json!({ "query": format!("#{ORDER_ID}") }), vec![2]),
            (json!({ "query": "%" }), vec![1]),
            (json!({ "label": "complaint" }), vec![2]),
            (json!({ "label": "complaint", "before_seq": 2 }), vec![]),
        ] {
            let messages = scene.call("search_messages", query.clone());
            let seqs: Vec<_> =
                messages.as_array().unwrap().iter().map(|message| message["seq"].as_u64().unwrap()).collect();
            assert_eq!(seqs, found, "{query}");
        }
    }
}

#[test]
fn it_reads_explains_settles_drafts_archives_undoes_and_verifies() {
    let (scene, maildir) = with_mail(None);
    assert_has(&scene.shown("read_message", json!({ "id": "2" })), "I want a refund");
    assert_has(&scene.shown("explain_message", json!({ "id": 2 })), "Opened a case");
    let case = scene.call("list_cases", json!({ "state": "open" }))[0]["id"].take();
    assert_has(&scene.shown("settle_case", json!({ "id": case, "state": "resolved" })), "The case is resolved");
    scene.postroom.run(&["why", "2"]).says("resolved by an agent");

    assert_eq!(scene.call("draft_reply", json!({ "id": 1, "text": "Lovely, thank you." }))[0]["state"], "done");
    let draft = maildir.list(".Drafts").remove(0);
    assert_eq!((draft.subject().as_str(), draft.text().trim()), ("Re: Photos, 100% lake", "Lovely, thank you."));
    assert_has(&draft.header("To"), "marisol.quennell@example.org");
    for _ in 0..2 {
        assert_eq!(scene.call("archive_message", json!({ "id": 1 }))[0]["state"], "done");
        assert_eq!(maildir.subjects(".Archive"), ["Photos, 100% lake"]);
    }
    scene.call("undo_action", json!({ "id": 1 }));
    assert_eq!(["", ".Archive", ".Drafts"].map(|folder| maildir.files(folder).len()), [2, 0, 0]);

    assert_eq!(scene.call("verify_bundle", json!({}))["valid"], true);
    std::fs::write(scene.postroom.bundles()[0].0.join("report.html"), "changed").unwrap();
    assert_eq!(scene.call("verify_bundle", json!({}))["valid"], false);
    assert_has(&scene.shown("verify_bundle", json!({ "id": ".." })), "no such bundle");
}

#[test]
fn free_times_are_the_working_hours_less_the_calendar_and_never_a_guess() {
    let mut scene = Scene::new();
    assert_has(&scene.shown("free_times", json!({})), "no calendar is configured");
    let eleven = calendar::next(Weekday::Tue, 11);
    scene.postroom.calendar(&calendar::calendar(&[Event::at("Review", eleven)]));
    let at = |hours| (eleven + TimeDelta::hours(hours)).with_timezone(&Berlin).to_rfc3339();
    let free = scene.call("free_times", json!({ "from": eleven.date_naive(), "days": 1 }));
    assert_eq!(free, json!([{ "start": at(-2), "end": at(0) }, { "start": at(1), "end": at(6) }]));
}

#[test]
fn a_recurring_timer_is_set_looked_up_and_cancelled() {
    let scene = Scene::new();
    let timer =
        scene.call("set_recurring_timer", json!({ "name": "backup", "text": "Check it", "every": 3600, "count": 3 }));
    assert_eq!(scene.call("get_timer_status", json!({ "id": timer["id"] }))["schedule"], "every 1h, 3 times");
    assert_eq!(scene.call("cancel_timer", json!({ "id": "backup" }))["state"], "cancelled");
    assert_eq!(scene.call("list_timers", json!({})), json!([]));
}
