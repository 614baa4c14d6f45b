//! The console's guards and pages, over plain HTTP. `full/console.rs` drives it in a browser.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::api::Api;
use crate::support::bundle::Bundle;
use crate::support::llm::{Answer, Model};
use crate::support::mail::{Mail, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Daemon, Postroom};
use crate::support::process::run;
use crate::support::receiver::Receiver;
use crate::support::wait_until;

const TOKEN: &str = "operator-secret";

fn serving(mails: &[Mail]) -> (Maildir, Postroom, Daemon) {
    let maildir = Maildir::create();
    maildir.deliver(mails);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.env("POSTROOM_TOKEN", TOKEN).once();
    let daemon = postroom.start();
    (maildir, postroom, daemon)
}

fn logged_in(daemon: &Daemon) -> Api {
    let answer = Api::anonymous(daemon).call("POST", "/console/login", &format!("token={TOKEN}"));
    assert!(answer.head.contains("httponly; samesite=strict"), "{answer:?}");
    let cookie = answer.head.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap();
    Api::anonymous(daemon).header("Cookie", cookie)
}

#[test]
fn a_wrong_login_is_slowed_and_a_login_opens_only_the_console_until_the_token_changes() {
    let (_maildir, mut postroom, daemon) = serving(&[]);
    let browser = Api::anonymous(&daemon).header("Accept", "text/html");
    let form = browser.get("/console/messages");
    assert!(form.status == 401 && form.text.contains("type=\"password\""), "{form:?}");

    let started = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(browser.call("POST", "/console/login", "token=guess").status, 401));
        }
    });
    assert!(started.elapsed() >= Duration::from_secs(2), "guesses in parallel must wait for each other");
    assert_eq!(browser.header("Cookie", "postroom=99999999999.00").get("/").status, 401);

    let operator = logged_in(&daemon);
    let page = operator.get("/");
    assert!(page.status == 200 && page.head.contains("content-security-policy: default-src 'none'"), "{page:?}");
    assert_eq!(operator.get("/api/status").status, 401);
    let port = daemon.address.rsplit(':').next().unwrap().to_owned();
    daemon.stop();
    let _daemon = postroom.env("POSTROOM_TOKEN", "another-secret").start_with(&["run", "--port", &port]);
    assert_eq!(operator.get("/").status, 401);
}

#[test]
fn a_login_lasts_twelve_hours() {
    let (_maildir, mut postroom, daemon) = serving(&[]);
    let (operator, port) = (logged_in(&daemon), daemon.address.rsplit(':').next().unwrap().to_owned());
    daemon.stop();
    for (later, status) in [("+715m", 200), ("+721m", 401)] {
        let daemon = postroom.shift_clock(later).start_with(&["run", "--port", &port]);
        assert_eq!(operator.get("/").status, status, "{later}");
        daemon.kill();
    }
}

#[test]
fn a_form_from_another_site_changes_nothing() {
    let (maildir, postroom, daemon) = serving(&[Mail::promotion("Sale")]);
    let (operator, undo) = (logged_in(&daemon), format!("/console/undo/{}", postroom.logged("Sale").id));
    let foreign =
        [("Sec-Fetch-Site", "same-site"), ("Origin", "http://127.0.0.1:1"), ("Origin", "null"), ("X-None", "1")];
    for (header, value) in foreign {
        assert_eq!(operator.header(header, value).call("POST", &undo, "").status, 403, "{header}: {value}");
    }
    assert_eq!((operator.get(&undo).status, maildir.subjects(".Archive").len()), (405, 1));
    assert_eq!(operator.header("Origin", &format!("http://{}", daemon.address)).call("POST", &undo, "").status, 303);
    postroom.wait_for("Sale", &["archive undone", "restore done"]);
}

#[test]
fn a_failed_action_is_dismissed_by_its_button_or_by_undo_with_its_id() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    maildir.deliver([&Mail::complaint("Broken")]);
    channel.answer_with(|request| (if request.json()["kind"] == "complaint" { 400 } else { 200 }, String::new()));
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel.channel()).add("notify", channel.channel().with("name", "backup"));
    let daemon = postroom.set("alert_after", "100ms").env("POSTROOM_TOKEN", TOKEN).start();
    postroom.wait_for("Broken", &["escalate failed"; 2]);
    // Until an alert has shown that a channel works, what it refused is tried again.
    wait_until("both channels work and still refuse the complaint", || {
        let status = postroom.status();
        status["channels"].as_array().unwrap().iter().all(|channel| channel["healthy"] == true)
            && status["actions"]["failed"] == 2
    });
    let tries = channel.notifications("complaint").len();
    let (operator, message) = (logged_in(&daemon).header("Sec-Fetch-Site", "same-origin"), postroom.logged("Broken"));
    // Postroom tries a refusing channel again now and then, and an action cannot be dismissed during its attempt.
    wait_until("both can be dismissed", || operator.get("/console/waiting").text.matches(">Dismiss<").count() == 2);
    postroom.run(&["undo", &message.id]).exits(1);
    wait_until("the command dismisses one", || postroom.run(&["undo", &message.actions[0].id]).code == Some(0));
    wait_until("the button dismisses the other", || {
        assert_eq!(operator.call("POST", &format!("/console/undo/{}", message.actions[1].id), "").status, 303);
        postroom.logged("Broken").actions() == ["escalate skipped"; 2]
    });
    assert_eq!(postroom.status()["troubles"], json!([]));
    assert_eq!(channel.notifications("complaint").len(), tries);
}

#[test]
fn a_blank_task_is_refused() {
    let (_maildir, _postroom, daemon) = serving(&[]);
    let answer = logged_in(&daemon).header("Sec-Fetch-Site", "same-origin").call("POST", "/console/agent", "text=+");
    assert_eq!(answer.status, 400, "{answer:?}");
}

#[test]
fn search_filters_and_pages_find_each_message_once() {
    let mut mails: Vec<_> = (0..60).map(|number| Mail::personal(&format!("Photos {number:02}"))).collect();
    mails.extend([Mail::complaint("100%_Broken"), Mail::promotion("Sale")]);
    let (_maildir, _postroom, daemon) = serving(&mails);
    let operator = logged_in(&daemon);
    let page = |query: &str| operator.get(&format!("/console/messages?{query}")).text;
    let found = |query: &str| page(query).matches("/console/messages/msg_").count();
    let queries =
        ["q=%25_b", &format!("q={ORDER_ID}"), "label=marketing&state=&source=", "q=MARISOL", "state=quarantined"];
    assert_eq!(queries.map(found), [1, 1, 1, 50, 0]);
    assert!(page("").contains("before=13") && found("before=13") == 12 && !page("before=13").contains("Older"));
    assert!(operator.get("/").text.contains("1 complaint, 0 meeting, 1 marketing, 60 other"));
}

#[test]
fn each_mail_of_a_sender_shows_the_correction_and_can_withdraw_it() {
    let (_maildir, postroom, daemon) = serving(&["One", "Two"].map(Mail::personal));
    let operator = logged_in(&daemon).header("Sec-Fetch-Site", "same-origin");
    let [one, two] = ["One", "Two"].map(|subject| format!("/console/messages/{}", postroom.logged(subject).id));
    assert_eq!(operator.call("POST", &format!("{one}/correct"), "label=marketing").status, 303);
    let page = operator.get(&two).text;
    assert!(
        page.contains("this sender was corrected to marketing") && page.contains("<option selected>other"),
        "{page}"
    );

    assert!(page.contains(&format!("{two}/withdraw")));
    assert_eq!(operator.call("POST", &format!("{two}/withdraw"), "label=marketing").status, 303);
    assert!(!operator.get(&one).text.contains("Withdraw the correction"));
    assert_eq!(postroom.json(&["correction", "list"]).exits(0).stdout, "");
}

#[test]
fn search_ignores_case_beyond_ascii() {
    let (_maildir, _postroom, daemon) =
        serving(&["Müller", "MÜLLER", "Привет", "ПРИВЕТ", "Mueller"].map(Mail::personal));
    let operator = logged_in(&daemon);
    for word in ["müller", "MÜLLER", "привет", "Привет"] {
        let query = serde_urlencoded::to_string([("q", word)]).unwrap();
        let page = operator.get(&format!("/console/messages?{query}")).text;
        assert_eq!(page.matches("/console/messages/msg_").count(), 2, "{word}");
    }
}

#[test]
fn a_downloaded_bundle_verifies_and_a_changed_one_is_shown_as_damaged() {
    let (_maildir, postroom, daemon) = serving(&[Mail::promotion("Sale")]);
    let (operator, bundle) = (logged_in(&daemon), postroom.bundles().remove(0));
    let id = bundle.manifest()["id"].as_str().unwrap().to_owned();
    let path = |verb| format!("/console/bundles/{id}/{verb}");
    let script =
        format!("curl -sf -H 'Authorization: Bearer {TOKEN}' http://{}{} | tar -x", daemon.address, path("download"));
    run(Command::new("sh")
        .args(["-c", &script])
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .current_dir(postroom.path("")));
    postroom.verify(&Bundle(postroom.path(&id)));
    assert!(operator.get(&path("verify")).text.contains("It verifies"));

    std::fs::write(bundle.0.join("report.html"), "<script>alert(1)</script>").unwrap();
    assert!(operator.get(&path("verify")).text.contains("It does not verify"));
    assert_eq!(operator.get(&path("report")).status, 409);
    assert_eq!(operator.get("/console/bundles/..%2F..%2Fdata/download").status, 404);
}

#[test]
fn the_list_of_bundles_marks_a_damaged_one_and_does_not_offer_it() {
    let (_maildir, postroom, daemon) = serving(&[Mail::promotion("Sale")]);
    let (operator, bundle) = (logged_in(&daemon), postroom.bundles().remove(0));
    let page = operator.get("/console/bundles").text;
    assert!(page.contains("1 message") && page.contains("/download") && !page.contains(">damaged<"), "{page}");
    let review = operator.get("/console/bundles/period").text;
    assert!(review.contains("Nothing is left unsettled") && review.contains("1 message came: 1 labelled"), "{review}");
    assert_eq!(operator.get("/console/bundles/period?from=2001-01-01&to=2001-01-31").status, 404);

    std::fs::write(bundle.0.join("ledger.jsonl"), "").unwrap();
    let page = operator.get("/console/bundles").text;
    assert!(page.contains(">damaged<") && page.contains("has been changed") && !page.contains("/download"), "{page}");
    let id = bundle.manifest()["id"].as_str().unwrap().to_owned();
    assert_eq!(operator.get(&format!("/console/bundles/{id}/download")).status, 409);
    assert!(operator.get("/console/bundles/period").text.contains("This series does not verify"));
}

#[test]
fn a_runs_page_follows_it_until_it_is_cancelled_or_has_answered() {
    let (model, mut postroom) = (Model::start("kimi"), Postroom::unconfigured());
    let calculate = Answer::call("calculator", json!({ "expression": "6 * 7" }));
    model.queue([Answer::text("Never given").held(), calculate, Answer::text("It is <i>42</i>").held()]);
    let daemon = postroom.set("llm", model.table()).env("POSTROOM_TOKEN", TOKEN).start();
    let operator = logged_in(&daemon).header("Origin", &format!("http://{}", daemon.address));
    let submit = |path: &str, form: &str| {
        let answer = operator.call("POST", path, form);
        assert_eq!(answer.status, 303, "{answer:?}");
        answer.head.split_once("location: ").unwrap().1.lines().next().unwrap().to_owned()
    };
    let shows = |path: &str, words: &[&str], is_live: bool| {
        let page = operator.get(path);
        assert!(words.iter().all(|words| page.text.contains(*words)), "{words:?} are not all in {page:?}");
        assert_eq!([page.head.contains("refresh: 2"), page.text.contains(">Cancel<")], [is_live; 2], "{page:?}");
    };

    let first = submit("/console/agent", "text=Think");
    wait_until("the model is asked", || model.requests().len() == 1);
    assert_eq!(submit(&format!("{first}/cancel"), ""), first);
    shows(&first, &["Think", ">cancelled<"], false);

    let second = submit("/console/agent", "text=%3Cb%3EMultiply");
    wait_until("the model has the result", || model.requests().len() == 3);
    shows(&second, &["&lt;b&gt;Multiply", ">running<", "1 tool call", "tool completed: calculator 42"], true);
    model.release();
    wait_until("the run has answered", || operator.get(&second).text.contains("<h2>Answer</h2>"));
    shows(&second, &[">completed<", ">It is &lt;i&gt;42&lt;/i&gt;</pre>"], false);

    shows("/console/agent", &[first.as_str(), second.as_str()], false);
    assert_eq!(operator.get(&format!("/console/runs/run_{}", "0".repeat(24))).status, 404);
}

#[test]
fn the_demo_can_be_served() {
    let postroom = Postroom::unconfigured();
    let daemon = postroom.start_with(&["demo", "--dir", "demo", "--serve", "--port", "0"]);
    let token = daemon.printed().split_once("the token ").unwrap().1.lines().next().unwrap().to_owned();
    assert!(Api::with_token(&daemon, &token).get("/console/messages").text.contains("arrived broken"));
    let cases = Api::with_token(&daemon, &token).get("/api/cases").is(200);
    let kims = cases["items"].as_array().unwrap().iter().filter(|case| case["assignee"] == "kim");
    assert_eq!(Vec::from_iter(kims.map(|case| case["state"].clone())), ["resolved", "acknowledged"]);
}
