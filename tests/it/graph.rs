//! The Microsoft Graph source and calendar, against a stand-in.

use std::time::Duration;

use chrono::{NaiveTime, TimeDelta, Weekday};
use serde_json::{Value, json};

use crate::acceptance::{accept, ends};
use crate::support::calendar::{Event, ORGANIZER, next, weeks_after_next};
use crate::support::graph::{Fault, Graph, Quirks};
use crate::support::mail::{Mail, Morning, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::{OWNER, read_text, wait_until};

const HOUR: TimeDelta = TimeDelta::hours(1);
const DELTA: &str = "GET /mailFolders/{id}/messages/delta";
const MIME: &str = "GET /messages/{id}/$value";

/// The convenient answer to each unconfirmed point, and the other.
fn both_answers() -> [Graph; 2] {
    [Quirks::default(), Quirks::awkward()].map(Graph::start)
}

/// The answer to each of these invitations, which have just come.
fn answers(postroom: &Postroom, invitations: &[Event]) -> Vec<String> {
    let mut triaged = postroom.once().entries();
    triaged.retain(|entry| entry["fact"] == "triaged");
    let answer = |invitation: &Event| {
        let seq = postroom.logged(&format!("Invitation: {}", invitation.summary)).seq;
        triaged.iter().find(|entry| entry["seq"] == seq).unwrap()["answer"].as_str().unwrap().to_owned()
    };
    invitations.iter().map(answer).collect()
}

#[test]
fn the_whole_job_is_done_and_leaves_nothing_private_in_the_bundle() {
    for graph in both_answers() {
        let (receiver, morning) = (Receiver::start(), Morning::new());
        let mut postroom = Postroom::watching(graph.source());
        postroom.add("notify", receiver.channel());
        graph.book(next(Weekday::Tue, 10), HOUR, json!({ "subject": Morning::APPOINTMENT }));
        graph.deliver(morning.mails());
        postroom.json(&["--preflight-only"]).says("Calendars.ReadWrite").ends(0, "preflight_passed");
        postroom.run(&["backtest"]).exits(0);
        assert!(graph.state().calls.iter().all(|call| call.0.starts_with("GET ")));

        let bundle = postroom.once();
        let has_calendar = !graph.state().quirks.refuses_calendar_in_draft;
        for (invitation, answer) in [(&morning.clashing, "DECLINED"), (&morning.free, "ACCEPTED")] {
            assert_eq!(postroom.logged(invitation.subject()).actions()[0], "draft done");
            let draft = graph.with_mail("drafts", &format!("Re: {}", invitation.subject()), |it| it.mime.clone());
            assert_eq!(draft.header("In-Reply-To"), invitation.header("Message-ID"));
            assert_eq!(draft.answer().as_deref(), has_calendar.then_some(answer));
        }
        assert_eq!(receiver.notifications("complaint")[0]["order_ids"], json!([ORDER_ID]));
        assert_eq!(graph.subjects("archive"), [morning.promotion.subject()]);
        assert!(graph.state().outgoing.is_empty());
        postroom.verify(&bundle);
        assert_eq!(bundle.manifest()["provenance"], "local");
        assert!(["AAk/", "access_token_", OWNER, "127.0.0.1"].iter().all(|private| !bundle.text().contains(private)));
    }
}

#[test]
fn neither_an_expired_delta_token_nor_a_change_reads_a_mail_again_or_loses_one() {
    for graph in both_answers() {
        let postroom = Postroom::watching(graph.source());
        graph.deliver([&Mail::personal("First")]);
        postroom.once();
        graph.with_mail("inbox", "First", |mail| mail.is_read = true);
        postroom.once();
        graph.deliver([&Mail::personal("Second")]);
        graph.expire_delta_tokens();
        postroom.once();
        assert_eq!((postroom.log().len(), graph.calls(MIME).len()), (2, 2));
    }
}

#[test]
fn an_invitation_is_judged_with_or_without_its_calendar_part_and_its_own_copy_is_no_clash() {
    let (monday, friday) = (|hour| next(Weekday::Mon, hour), next(Weekday::Fri, 10));
    let cases = [
        (Event::at("Busy", monday(9)), "decline"),
        (Event::at("Only its own copy", monday(10)), "accept"),
        (Event::at("Shown as free", monday(11)), "accept"),
        (Event::at("Declined", monday(12)), "accept"),
        (Event::at("Cancelled", monday(13)), "accept"),
        (Event::at("Tentative", monday(14)), "decline"),
        (Event::at("All day", friday), "decline"),
    ];
    let (invitations, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for graph in both_answers() {
        graph.book(monday(9), HOUR, json!({}));
        graph.book(monday(11), HOUR, json!({ "showAs": "free" }));
        graph.book(monday(12), HOUR, json!({ "responseStatus": { "response": "declined" } }));
        graph.book(monday(13), HOUR, json!({ "isCancelled": true }));
        graph.book(monday(14), HOUR, json!({ "showAs": "tentative" }));
        graph.book(friday.date_naive().and_time(NaiveTime::MIN).and_utc(), HOUR * 24, json!({ "isAllDay": true }));
        graph.deliver(&invitations.iter().map(Mail::invitation).collect::<Vec<_>>());
        assert_eq!(answers(&Postroom::watching(graph.source()), &invitations), expected);
    }
}

#[test]
fn a_series_without_its_calendar_part_is_checked_on_each_date_and_a_strange_one_is_not_guessed() {
    let graph = Graph::start(Quirks::awkward());
    let invitations =
        [("Clashing", 9), ("Free", 12), ("Strange", 15)].map(|(it, at)| Event::at(it, next(Weekday::Tue, at)));
    graph.deliver(&invitations.iter().map(Mail::invitation).collect::<Vec<_>>());
    for (event, kind) in graph.state().events.iter_mut().zip(["weekly", "weekly", "lunar"]) {
        event.fields["type"] = json!("seriesMaster");
        event.fields["recurrence"] = json!({
            "pattern": { "type": kind, "interval": 1, "daysOfWeek": ["tuesday"], "firstDayOfWeek": "monday" },
            "range": { "type": "numbered", "numberOfOccurrences": 4, "recurrenceTimeZone": "W. Europe Standard Time" },
        });
    }
    graph.book(weeks_after_next(2, Weekday::Tue, 9), HOUR, json!({}));
    assert_eq!(answers(&Postroom::watching(graph.source()), &invitations), ["decline", "accept", "unknown"]);
}

#[test]
fn an_approved_answer_reaches_the_organiser_once_and_sets_the_response() {
    for graph in both_answers() {
        let (channel, mut postroom) = (Receiver::start(), Postroom::watching(graph.source()));
        postroom.add("notify", channel.channel()).set("approvals", json!({ "notify": "oncall" }));
        let invitations = [("Free", 10), ("Clashing", 14)].map(|(it, at)| Event::at(it, next(Weekday::Tue, at)));
        graph.deliver(&invitations.iter().map(Mail::invitation).collect::<Vec<_>>());
        graph.book(next(Weekday::Tue, 14), HOUR, json!({}));
        let responses = || -> Vec<_> {
            graph.state().events.iter().map(|event| event.fields["responseStatus"]["response"].clone()).collect()
        };
        postroom.once();
        assert_eq!(responses(), ["notResponded", "notResponded", "organizer"]);

        // The first mail goes, and Graph's answer is lost.
        graph.fail("POST /sendMail", 1, Fault::Unanswered);
        for request in postroom.json(&["pending"]).exits(0).lines() {
            assert!(request["question"].as_str().unwrap().contains("sets the response in the calendar"));
            postroom.run(&["approve", request["id"].as_str().unwrap()]).exits(0);
        }
        postroom.verify(&postroom.once());
        assert_eq!(responses(), ["accepted", "organizer"]);
        let outgoing = graph.state().outgoing.clone();
        assert_eq!((outgoing.len(), graph.subjects("drafts").len()), (2, 0));
        for (invitation, answer) in invitations.iter().zip(["ACCEPTED", "DECLINED"]) {
            let sent = outgoing.iter().find(|mail| mail.subject().ends_with(&invitation.summary)).unwrap();
            assert!(sent.header("To").contains(ORGANIZER));
            assert!(sent.itip_reply().contains(&format!("UID:{}", invitation.uid)));
            assert_eq!(sent.answer().as_deref(), Some(answer));
        }
    }
}

#[test]
fn a_429_is_waited_out() {
    let graph = Graph::start(Quirks::default());
    graph.server.add_header("retry-after", "2.128");
    graph.fail(DELTA, 1, Fault::Error(429, "ApplicationThrottled"));
    graph.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(graph.source());
    let _daemon = postroom.start();
    wait_until("the promotion is archived", || graph.subjects("archive") == ["Sale"]);
    let calls = graph.calls(DELTA);
    assert!(calls[1] - calls[0] >= Duration::from_millis(2128));
}

#[test]
fn an_error_page_loses_no_mail_and_one_bad_mail_holds_up_no_other() {
    let graph = Graph::start(Quirks::default());
    let postroom = Postroom::watching(graph.source());
    graph.deliver(&["Bad", "Good"].map(Mail::personal));
    for (route, status) in [(DELTA, 502), (DELTA, 200), ("GET /messages/{id}", 404), (MIME, 503)] {
        graph.fail(route, usize::MAX, Fault::Page(status));
        postroom.json(&["run", "--once"]).says("Microsoft Graph").ends(1, "failed");
        graph.heal();
    }
    graph.fail(&graph.with_mail("inbox", "Bad", |mail| mail.id.clone()), usize::MAX, Fault::Error(500, "Unknown"));
    assert!(!postroom.json(&["run", "--once"]).exits(1).text().contains("private.person"));
    assert_eq!(postroom.subjects(), ["Good"]);
    graph.heal();
    postroom.once();
    assert_eq!(postroom.log().len(), 2);
}

#[test]
fn the_token_follows_no_link_or_redirect_to_another_origin() {
    let (graph, elsewhere) = (Graph::start(Quirks::awkward()), Receiver::start());
    let postroom = Postroom::watching(graph.source());
    graph.state().link_base = elsewhere.url("");
    postroom.json(&["run", "--once"]).says("another origin").ends(1, "failed");
    graph.deliver(&["A", "B", "C"].map(Mail::personal));
    postroom.json(&["run", "--once"]).says("another origin").ends(1, "failed");
    graph.server.add_header("location", &elsewhere.url("/v1.0"));
    graph.fail(DELTA, usize::MAX, Fault::Page(307));
    postroom.json(&["run", "--once"]).says("redirect").ends(1, "failed");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_person_signs_in_with_the_least_scopes_and_a_wrong_account_is_refused() {
    let graph = Graph::start(Quirks::default());
    let mut postroom = Postroom::watching(graph.delegated_source().with("jobs", ["archive"]));
    postroom.run(&["--preflight-only"]).exits(3).says("postroom login desk");
    graph.sign_in.state().device_allowed = true;
    graph.sign_in.state().account = "kim@example.com".into();
    let refused = postroom.run(&["login", "--device"]).says("must have access to");
    assert_ne!(refused.code, Some(0));
    assert_eq!(graph.sign_in.state().scope, "Mail.ReadWrite offline_access");

    postroom.replace("source", graph.delegated_source().with("delegate", "kim@example.com"));
    postroom.run(&["login", "--device"]).exits(0);
    let shared = "Mail.ReadWrite.Shared Mail.Send.Shared Calendars.ReadWrite.Shared offline_access";
    assert_eq!(graph.sign_in.state().scope, shared);
    graph.sign_in.state().access.clear();
    graph.deliver([&Mail::promotion("Sale")]);
    postroom.once();
    assert_eq!(graph.subjects("archive"), ["Sale"]);
}

#[test]
fn the_preflight_explains_what_is_missing() {
    let graph = Graph::start(Quirks::default());
    let mut postroom = Postroom::watching(graph.source());
    graph.state().has_no_archive = true;
    graph.fail("GET /calendar/calendarView", 1, Fault::Error(403, "ErrorAccessDenied"));
    postroom.run(&["--preflight-only"]).exits(0).says("archiving is off").says("an administrator must give");
    postroom.replace("source", graph.source().with("mailbox", "alias@example.com"));
    postroom.run(&["--preflight-only"]).exits(3).says("not an alias");
}

#[test]
fn a_graph_calendar_answers_for_another_source_and_needs_a_sign_in() {
    let (graph, maildir, start) = (Graph::start(Quirks::default()), Maildir::create(), next(Weekday::Tue, 10));
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("calendar", Entry::new("graph")).run(&["run", "--once"]).exits(2).says("needs `login`");
    postroom.add("source", graph.source());
    graph.book(start, HOUR, json!({}));
    let invitations = [Event::at("Busy", start), Event::at("Free", start + HOUR * 3)];
    maildir.deliver(&invitations.iter().map(Mail::invitation).collect::<Vec<_>>());
    assert_eq!(answers(&postroom, &invitations), ["decline", "accept"]);
}

#[test]
fn the_acceptance_run_is_rehearsed() {
    for graph in both_answers() {
        let postroom = Postroom::watching(graph.source());
        let bundle = ends(&postroom, accept(&postroom, &[]), "rehearsed", &[]);
        assert_eq!(["sentitems", "archive", "drafts"].map(|folder| graph.subjects(folder).len()), [3, 1, 1]);
        assert!(!bundle.text().contains(OWNER));
    }
}

#[test]
fn init_chooses_graph_for_an_organisations_mailbox() {
    let postroom = Postroom::unconfigured();
    postroom.run(&["init", "--offline", "--address", OWNER, "--provider", "microsoft", "--client-id", "1"]).exits(0);
    let file: Value = toml::from_str(&read_text(&postroom.path("postroom.toml"))).unwrap();
    assert_eq!([&file["source"][0]["kind"], &file["source"][0]["mailbox"]], ["graph", OWNER]);
    postroom.run(&["config", "check"]).exits(0);
}
