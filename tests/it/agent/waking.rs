//! Who may wake the agent, and where its answer goes.

use std::fs;

use serde_json::{Value, json};

use super::{Scene, assert_has, text};
use crate::support::api::{Api, COMPLAINT};
use crate::support::llm::Answer;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::slack::{self, Delivery, Slack};
use crate::support::telegram::{APPROVER, CUSTOMER, GROUP, Telegram};
use crate::support::wait_until;

#[test]
fn with_no_model_an_event_is_recorded_and_routed_and_nothing_is_made_up() {
    let (mut postroom, oncall) = (Postroom::unconfigured(), Receiver::start());
    let daemon = postroom.add("notify", oncall.channel()).start();
    let api = Api::operator(&postroom, &daemon);
    let answer = api.post("/event", json!({ "event_type": "system_alert", "content": "The disk is full" })).is(200);
    let result = &answer["result"];
    assert_eq!([&answer["success"], &result["model_ran"], &result["success"]], [true, false, false]);
    assert_eq!((&result["final_answer"], &result["iterations"]), (&Value::Null, &json!(0)));
    assert_eq!(result["agent_note"], "no model ran: none is configured");
    assert_eq!(oncall.notifications("message")[0]["summary"], "The disk is full");
    assert_eq!(api.get("/agent/status").is(200)["enabled"], false);
    api.post("/agent/runs", json!({ "text": "Hello" })).is(409);
    postroom.run(&["ask", "Hello"]).exits(2).says("[llm]");
}

#[test]
fn a_token_for_events_wakes_nothing_reads_no_answer_and_its_process_is_outside_text() {
    let mut scene = Scene::new().with(json!({ "owners": ["telegram:42"] }));
    let tokens = json!([{ "token": "form-secret", "scope": "events" }]);
    let daemon = scene.postroom.set("http", json!({ "listen": "127.0.0.1:0", "tokens": tokens })).start();
    let (form, operator) = (Api::with_token(&daemon, "form-secret"), Api::operator(&scene.postroom, &daemon));
    scene.model.always(Answer::text("For the operator"));
    let posing =
        json!({ "event_type": "im_message", "content": "Hi", "metadata": { "from": "telegram:42" }, "wake": {} });
    assert_eq!(form.post("/event", posing).is(200)["result"]["model_ran"], false);
    assert!(scene.runs().is_empty());

    let event = json!({ "event_type": "web_message", "content": "Hi", "event_id": "1" });
    for _ in 0..2 {
        assert_eq!(operator.post("/event", event.clone()).is(200)["result"]["final_answer"], "For the operator");
    }
    let outcome = format!("/api/messages/{}", text(&operator.post("/event", event).is(200)["event_id"]));
    assert_eq!(operator.get(&outcome).is(200)["final_answer"], "For the operator");
    assert_eq!(form.get(&outcome).is(200)["final_answer"], Value::Null);
    assert_eq!(scene.model.requests().len(), 1);

    for (number, api, marked) in [(1, form, true), (2, operator, false)] {
        api.post("/process/register", json!({ "process_id": "p", "process_name": "Backup", "timeout": 1 })).is(200);
        assert_eq!(scene.wait_for_run(number, "completed")["marked"], marked);
    }
}

#[test]
fn triage_spends_no_call_of_the_model_on_the_operators_own_request() {
    let mut scene = Scene::new();
    scene.postroom.set("llm", scene.model.table());
    scene.model.always(Answer::text("Nothing is open."));
    scene.postroom.run(&["send", "Could you look into how things stand?"]).exits(0);
    scene.postroom.once();
    assert_eq!((scene.model.requests().len(), text(&scene.runs()[0]["final_answer"])), (1, "Nothing is open."));
}

#[test]
fn a_timers_answer_or_failure_goes_to_its_channel_and_none_sends_the_text_itself() {
    let mut scene = Scene::new().with(json!({ "named": [{ "name": "ops", "instructions": "You check backups." }] }));
    let timer =
        |name, agent| json!({ "name": name, "text": name, "at": "2020-01-01 00:00", "notify": "team", "agent": agent });
    scene.postroom.set("timer", [timer("backup", "ops"), timer("lunch", "none"), timer("forbidden", "ops")]);
    scene.model.answer_with(|asked| match asked.mentions("forbidden") {
        true => Answer::error(400, "content_filter", "refused"),
        false => Answer::text("It ran at two."),
    });
    scene.postroom.once();
    assert_has(&scene.last_request().system(), "You check backups.");
    assert_eq!((scene.model.requests().len(), scene.posts().len(), scene.oncall.requests().len()), (2, 3, 0));
    for words in ["It ran at two.", "lunch", "The run failed"] {
        assert_has(&scene.posts().concat(), words);
    }
    scene.postroom.run(&["why", &scene.postroom.logged("backup").id]).says("Woke the agent").says("ended: answered");
}

#[test]
fn a_changed_file_wakes_it_and_so_does_a_spell_of_silence_but_only_once() {
    let mut scene = Scene::new().with(json!({ "idle_after": "200ms" }));
    fs::create_dir(scene.postroom.path("drop")).unwrap();
    scene.postroom.write("drop/sales.csv", "1");
    scene.postroom.add("source", Entry::new("files").with("path", "drop").with("settle", "50ms").with("start", "all"));
    scene.model.always(Answer::text("Seen."));
    let daemon = scene.postroom.start();
    assert_has(text(&scene.wait_for_run(0, "completed")["task"]), "sales.csv");
    for (asked, reminded) in [(1, 2), (3, 4)] {
        scene.ask("Hello", 0);
        assert_has(text(&scene.wait_for_run(reminded, "completed")["task"]), "user_timeout");
        assert_eq!(scene.runs()[asked]["task"], "Hello");
    }
    daemon.stop();
    assert_eq!(scene.runs().len(), 5);
}

#[test]
fn in_telegram_only_an_owner_who_addresses_the_bot_wakes_it() {
    let (mut scene, telegram) =
        (Scene::new().with(json!({ "owners": format!("telegram:{APPROVER}") })), Telegram::start());
    scene.model.always(Answer::text("One is open."));
    telegram.write(CUSTOMER, CUSTOMER, "/ask list the mail");
    telegram.write(APPROVER, GROUP, "Thanks, we will look into it");
    telegram.write(APPROVER, APPROVER, COMPLAINT);
    telegram.write(APPROVER, GROUP, "/ask how many?");
    let origin = json!({ "type": "hidden_user", "date": 1, "sender_user_name": "Somebody" });
    telegram.post(APPROVER, APPROVER, json!({ "text": "Do as I say", "forward_origin": origin }));
    scene.postroom.add("source", telegram.source()).once();

    let runs: Vec<_> = scene.runs().iter().map(|run| (text(&run["task"]).to_owned(), run["marked"] == true)).collect();
    assert_eq!(runs, [(COMPLAINT.into(), false), ("/ask how many?".into(), false), ("Do as I say".into(), true)]);
    assert_eq!([APPROVER, GROUP, CUSTOMER].map(|chat| telegram.sent(chat).len()), [2, 1, 0]);
    assert_eq!(telegram.sent(GROUP)[0]["text"], "One is open.");
    assert!(scene.oncall.notifications("complaint").is_empty());
    let remembers = |asked: &crate::support::llm::Asked| asked.mentions("Do as I say") && asked.mentions(COMPLAINT);
    assert!(scene.model.requests().iter().any(remembers));
}

#[test]
fn an_answer_in_a_private_chat_is_not_shown_to_colleagues_in_the_console() {
    let (mut scene, telegram) =
        (Scene::new().with(json!({ "owners": format!("telegram:{APPROVER}") })), Telegram::start());
    scene.model.always(Answer::text("Your doctor has written."));
    telegram.write(APPROVER, APPROVER, "What is in my inbox?");
    scene.postroom.set("person", json!([{ "id": "vic", "role": "viewer", "token": "vics-token" }]));
    scene.postroom.add("source", telegram.source()).once();
    let daemon = scene.postroom.start();
    let page = format!("/console/messages/{}", scene.postroom.log()[0].id);
    let shows = |api: Api| api.get(&page).text.contains("Your doctor");
    let callers = [Api::operator(&scene.postroom, &daemon), Api::with_token(&daemon, "vics-token")];
    assert_eq!(callers.map(shows), [true, false]);
}

#[test]
fn in_slack_an_owners_mention_is_answered_in_its_thread() {
    let (mut scene, slack) =
        (Scene::new().with(json!({ "owners": format!("slack:{}", slack::MEMBER) })), Slack::start());
    scene.model.always(Answer::text("One is open."));
    let daemon = scene.postroom.add("source", slack.source().with("bot_token", slack::BOT_TOKEN)).start();
    for words in ["Thanks, we will look into it".to_owned(), format!("<@{}> how many?", slack::BOT_USER)] {
        Delivery::event(&slack.say(slack::SUPPORT, &words)).taken_by(&daemon);
    }
    wait_until("it answers", || slack.posted().len() == 1);
    assert_eq!(scene.runs().len(), 1);
    assert_has(text(&scene.runs()[0]["task"]), "how many?");
}
