//! The console in Chromium.

use serde_json::json;

use super::browser::Browser;
use crate::support::api::Api;
use crate::support::llm::{Answer, Model};
use crate::support::mail::{Mail, Morning};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;

#[test]
fn an_operator_logs_in_undoes_corrects_approves_and_verifies() {
    let (maildir, morning, elsewhere) = (Maildir::create(), Morning::new(), Receiver::start());
    let markup = format!("<script>document.title='ran'</script><img src=\"{}\" onerror=alert(1)>", elsewhere.url("/x"));
    let hostile = Mail::personal(&format!("Markup {markup}"));
    let html =
        Mail::personal("In HTML").body("text/html", format!("<p>Plain words</p>{markup}<iframe src=/console/logout>"));
    maildir.deliver(morning.mails().into_iter().chain([&hostile.body("text/plain", markup.repeat(20)), &html]));
    let mut postroom = Postroom::watching(maildir.source());
    postroom.calendar(&morning.calendar).env("POSTROOM_TOKEN", "operator-secret").once();
    let model = Model::start("kimi");
    let mut llm = model.table();
    llm["triage"] = false.into();
    model.queue([Answer::call("calculator", json!({ "expression": "6 * 7" })), Answer::text("It is 42.")]);
    postroom.set("llm", llm).run(&["ask", "What is six times seven?"]).exits(0);
    let daemon = postroom.start();
    let api = Api::with_token(&daemon, "operator-secret");
    let question = api.post("/api/approvals", json!({ "question": "Refund the lamp in full?" })).is(201);

    let browser = Browser::start();
    let go = |link: &str, words: &str| {
        browser.click(link);
        browser.sees(words);
    };
    browser.open(&format!("http://{}/", daemon.address));
    browser.enter("token", "a guess");
    browser.sees("neither the operator's token");
    browser.look("login");
    browser.enter("token", "operator-secret");
    browser.sees("What needs you");
    browser.look("today");

    go("Messages", "Markup <script>");
    browser.look("messages");
    for (subject, words) in [("Markup", "History"), ("In HTML", "Plain words")] {
        go(subject, words);
        assert_eq!(browser.evaluate("document.querySelectorAll('script, img, iframe').length"), 0);
        browser.look(&subject.to_lowercase().replace(' ', "-"));
        go("Messages", "Search");
    }
    go(morning.promotion.subject(), "Read back as");
    browser.look("message");
    go("Undo", "undone");
    assert!(maildir.subjects(".Archive").is_empty());
    browser.click("meeting");
    go("Correct", "corrected it to meeting");
    assert_eq!(api.get("/api/corrections").is(200)["items"][0]["label"], "meeting");

    go("Waiting", "Refund the lamp");
    browser.look("waiting");
    go("Approve", "Nothing waits for an answer");
    assert_eq!(api.get(&format!("/api/approvals/{}", question["id"].as_str().unwrap())).is(200)["state"], "approved");
    go("Acknowledge", "No case is open");

    go("Agent", "MCP servers");
    browser.look("agent");
    go("six times seven", "It is 42.");
    browser.look("run");
    go("Agent", "MCP servers");
    go("calculator", "Its arguments");
    browser.evaluate("document.querySelector('[name=arguments]').value = ''");
    browser.enter("arguments", r#"{"expression": "6 * 7"}"#);
    browser.sees("42");
    browser.look("tool");

    go("Timers", "No timer is set");
    browser.enter("text", "Check the backups");
    browser.enter("when", "2 hours");
    browser.sees("Cancel");
    browser.look("timers");

    go("Bundles", "7 messages");
    browser.look("bundles");
    go("Verify", "It verifies");
    browser.look("verify");
    go("Bundles", "7 messages");
    browser.click_beside("7 messages", "Report");
    browser.sees("Completed");
    browser.look("report");
    assert!(elsewhere.requests().is_empty() && !browser.log().contains("Content Security Policy"));

    browser.open(&format!("http://{}/", daemon.address));
    go("Log out", "Log in");
}
