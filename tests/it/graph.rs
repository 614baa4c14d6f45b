//! The Microsoft Graph source and calendar, against a stand-in.

use std::time::Duration;

use chrono::{NaiveTime, TimeDelta, Weekday};
use serde_json::{Value, json};

use crate::acceptance::{accept, ends};
use crate::rules::letter_to;
use crate::support::calendar::{Event, ORGANIZER, calendar, next, weeks_after_next};
use crate::support::graph::{self, Fault, Graph, Quirks, ReplyInDraft};
use crate::support::mail::{Mail, Morning, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::terminal::Terminal;
use crate::support::{OWNER, oauth, read_text, wait_until};

const HOUR: TimeDelta = TimeDelta::hours(1);
const DELTA: &str = "GET /mailFolders/{id}/messages/delta";
const MIME: &str = "GET /messages/{id}/$value";

/// The convenient answer to each unconfirmed point, and the other.
fn both_answers() -> [Graph; 2] {
    [Quirks::default(), Quirks::awkward()].map(Graph::start)
}

/// An installation that asks for approvals, and the channel that it asks in.
pub fn approving(graph: &Graph) -> (Postroom, Receiver) {
    let (channel, mut postroom) = (Receiver::start(), Postroom::watching(graph.source()));
    postroom.add("notify", channel.channel()).set("approvals", json!({ "notify": "oncall" }));
    (postroom, channel)
}

fn approve_the_only_request(postroom: &Postroom) {
    let request = postroom.json(&["pending"]).exits(0).object();
    postroom.run(&["approve", request["id"].as_str().unwrap()]).exits(0);
}

/// Makes an event a series of four on its own weekday. `kind` is the type of its pattern.
pub fn weekly(event: &mut graph::Event, kind: &str) {
    let weekday = event.start.format("%A").to_string().to_lowercase();
    event.fields["type"] = json!("seriesMaster");
    event.fields["recurrence"] = json!({
        "pattern": { "type": kind, "interval": 1, "daysOfWeek": [weekday], "firstDayOfWeek": "monday" },
        "range": { "type": "numbered", "numberOfOccurrences": 4, "recurrenceTimeZone": "W. Europe Standard Time" },
    });
}

/// The answer to each of these invitations, which have just come.
pub fn answers(postroom: &Postroom, invitations: &[Event]) -> Vec<String> {
    let mut triaged = postroom.once().entries();
    triaged.retain(|entry| entry["fact"] == "triaged");
    // Equal dates may come in any order.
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
        // Where reading marks a mail as read, Postroom undoes that.
        let quirks = graph.state().quirks;
        let is_harmless =
            |route: &str| route.starts_with("GET ") || quirks.reading_marks_read && route.starts_with("PATCH");
        assert!(graph.state().calls.iter().all(|call| is_harmless(&call.0)));
        assert!(graph.state().messages.iter().all(|mail| !mail.is_read));

        let bundle = postroom.once();
        let has_calendar = quirks.reply_in_draft != ReplyInDraft::Refused;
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
        weekly(event, kind);
    }
    graph.book(weeks_after_next(2, Weekday::Tue, 9), HOUR, json!({}));
    assert_eq!(answers(&Postroom::watching(graph.source()), &invitations), ["decline", "accept", "unknown"]);
}

#[test]
fn an_approved_answer_reaches_the_organiser_once_and_sets_the_response() {
    for graph in both_answers() {
        let (postroom, _channel) = approving(&graph);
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
    graph.state().link_base = Some(elsewhere.url(""));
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
fn a_draft_is_known_again_and_sent_once_whatever_exchange_makes_of_its_calendar_part() {
    for reply_in_draft in [ReplyInDraft::Attached, ReplyInDraft::MeetingResponse] {
        let graph = Graph::start(Quirks { reply_in_draft, ..Quirks::default() });
        let (postroom, _channel) = approving(&graph);
        graph.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
        graph.fail("POST /messages/{id}/createReply", 1, Fault::Unanswered);
        graph.fail("POST /sendMail", 1, Fault::Unanswered);
        let daemon = postroom.start();
        wait_until("approval is asked for", || !postroom.json(&["pending"]).lines().is_empty());
        assert_eq!(graph.subjects("drafts").len(), 1);

        approve_the_only_request(&postroom);
        wait_until("the draft is withdrawn", || graph.subjects("drafts").is_empty());
        daemon.stop();
        let answers: Vec<_> = graph.state().outgoing.iter().map(|mail| mail.answer().unwrap()).collect();
        assert_eq!(answers, ["ACCEPTED"]);
    }
}

#[test]
fn an_invitation_that_exchange_books_late_is_no_clash_with_itself() {
    // The second is booked only after Postroom has stopped waiting, so its UID is never known.
    for (unbooked, response) in [(2, "accepted"), (usize::MAX, "notResponded")] {
        let graph = Graph::start(Quirks { no_calendar_part: true, ..Quirks::default() });
        let ((postroom, _channel), review) = (approving(&graph), Event::at("Review", next(Weekday::Tue, 10)));
        graph.deliver([&Mail::invitation(&review)]);
        graph.state().unbooked = unbooked;
        if unbooked == usize::MAX {
            graph.with_mail("inbox", "Invitation: Review", |mail| mail.arrived -= HOUR);
        }
        assert_eq!(answers(&postroom, &[review]), ["accept"]);
        approve_the_only_request(&postroom);
        let state = graph.state();
        assert_eq!(
            (state.outgoing.len(), &state.events[0].fields["responseStatus"]["response"]),
            (1, &json!(response))
        );
    }
}

#[test]
fn an_invitation_whose_event_is_forbidden_is_not_declined_for_its_published_copy() {
    let graph = Graph::start(Quirks { no_calendar_part: true, ..Quirks::default() });
    let (mut postroom, review) = (Postroom::watching(graph.source()), Event::at("Review", next(Weekday::Tue, 10)));
    graph.state().hides_calendar = true;
    graph.deliver([&Mail::invitation(&review)]);
    graph.with_mail("inbox", "Invitation: Review", |mail| mail.arrived -= HOUR);
    let invitations = [review];
    assert_eq!(answers(postroom.calendar(&calendar(&invitations)), &invitations), ["unknown"]);
}

#[test]
fn declining_one_date_leaves_its_series_in_the_calendar() {
    let (graph, start) = (Graph::start(Quirks::default()), next(Weekday::Tue, 10));
    let (postroom, _channel) = approving(&graph);
    let one_date = Event::at("Review", start).line(format!("RECURRENCE-ID:{}", start.format("%Y%m%dT%H%M%SZ")));
    graph.deliver([&Mail::invitation(&one_date)]);
    weekly(&mut graph.state().events[0], "weekly");
    graph.book(start, HOUR, json!({}));
    postroom.once();
    approve_the_only_request(&postroom);
    let state = graph.state();
    assert_eq!((state.outgoing[0].answer().as_deref(), state.events.len()), (Some("DECLINED"), 2));
}

#[test]
fn a_reply_goes_though_an_earlier_answer_begins_alike_and_a_proxys_page_does_not_pass_for_sent() {
    let (graph, photos) = (Graph::start(Quirks::default()), Mail::personal("Photos"));
    let postroom = Postroom::watching(graph.source());
    graph.deliver([&photos]);
    postroom.once();
    let by_hand = letter_to(photos.header("From")).with("In-Reply-To", photos.header("Message-ID"));
    graph.send_by_hand(&by_hand.body("text/plain", "Thanks for these. More on Monday."));
    graph.fail("POST /sendMail", 1, Fault::Page(200));

    postroom.run(&["reply", "1", "Thanks"]).exits(1).says("web page");
    let reply = postroom.logged("Photos").actions.pop().unwrap();
    assert_eq!((reply.state.as_str(), graph.state().outgoing.len()), ("unknown", 0));
    postroom.run(&["retry", &reply.id]).exits(0);
    assert_eq!(graph.state().outgoing.len(), 1);
}

#[test]
fn all_of_a_mailboxs_work_together_makes_at_most_four_requests_at_once() {
    let graph = Graph::start(Quirks::default());
    graph.server.delay(Duration::from_millis(20));
    graph.deliver(Morning::new().mails());
    graph.deliver(&(0..24).map(|n| Mail::promotion(&format!("Sale {n}"))).collect::<Vec<_>>());
    let mut postroom = Postroom::watching(graph.source());
    let _daemon = postroom.add("calendar", Entry::new("graph")).start();
    wait_until("all is done", || (graph.subjects("archive").len(), graph.subjects("drafts").len()) == (25, 2));
    assert_eq!(graph.server.most_at_once(), 4);
}

#[test]
fn a_mail_that_alone_is_forbidden_or_unavailable_holds_up_no_other_but_many_are_an_outage() {
    for fault in [Fault::Error(403, "ErrorAccessDenied"), Fault::Page(503)] {
        let graph = Graph::start(Quirks::default());
        graph.deliver(&[Mail::personal("Private"), Mail::promotion("Sale")]);
        graph.send_by_hand(&Mail::personal("Private"));
        for folder in ["inbox", "sentitems"] {
            graph.fail(&graph.with_mail(folder, "Private", |mail| mail.id.clone()), usize::MAX, fault);
        }
        Postroom::watching(graph.source()).once_failing();
        assert_eq!(graph.subjects("archive"), ["Sale"]);
    }
    let graph = Graph::start(Quirks::default());
    graph.deliver(&(0..40).map(|n| Mail::personal(&n.to_string())).collect::<Vec<_>>());
    graph.fail(MIME, usize::MAX, Fault::Error(503, "ErrorServerBusy"));
    Postroom::watching(graph.source()).json(&["run", "--once"]).says("(ErrorServerBusy)").ends(1, "failed");
    assert_eq!(graph.calls(MIME).len(), 12);
}

#[test]
fn a_mail_from_before_the_start_is_looked_at_once_however_often_it_changes() {
    let graph = Graph::start(Quirks::awkward());
    graph.deliver([&Mail::personal("Old")]);
    graph.with_mail("inbox", "Old", |mail| mail.arrived -= HOUR);
    let postroom = Postroom::watching(graph.source().with("start", "now"));
    for is_read in [true, false, true] {
        graph.with_mail("inbox", "Old", |mail| mail.is_read = is_read);
        postroom.once();
    }
    assert_eq!((graph.calls("GET /messages/{id}").len(), postroom.log().len()), (1, 0));
}

#[test]
fn retry_fetches_the_whole_of_a_mail_that_was_too_large() {
    let graph = Graph::start(Quirks::awkward());
    let mut postroom = Postroom::watching(graph.source());
    let text = "Content-Type: text/plain\r\n\r\nHere are the photos of the lake.";
    let photo = format!(
        "Content-Type: image/jpeg\r\nContent-Transfer-Encoding: base64\r\n\r\n{}",
        "cGhvdG8gb2YgYSBsYWtl\r\n".repeat(60_000)
    );
    graph.deliver([&Mail::personal("Large").parts("multipart/mixed", &[text, &photo])]);
    postroom.set("max_message_size", 100_000).run(&["run", "--once"]);
    assert_eq!(postroom.logged("Large").state, "quarantined");

    postroom.set("max_message_size", 2_000_000).run(&["retry", "1"]).exits(0).says("The whole mail is fetched");
    postroom.once();
    let labels: Vec<_> = postroom.log().into_iter().map(|message| message.label).collect();
    assert_eq!(labels, [None, Some("other".into())]);
}

#[test]
fn the_preflight_names_a_permission_that_was_not_granted() {
    let graph = Graph::start(Quirks::default());
    let mut postroom = Postroom::watching(graph.source());
    graph.sign_in.state().roles = vec!["Mail.Read", "Calendars.ReadWrite"];
    postroom.run(&["--preflight-only"]).exits(0).says("lacks Mail.ReadWrite, Mail.Send, which");
    graph.sign_in.state().roles.clear();

    // A job is added after the sign-in.
    graph.sign_in.state().device_allowed = true;
    postroom.replace("source", graph.delegated_source().with("jobs", ["archive"]));
    postroom.run(&["login", "--device"]).exits(0);
    postroom.run(&["--preflight-only"]).exits(0).says("the sign-in has Mail.ReadWrite");
    postroom.replace("source", graph.delegated_source().with("jobs", ["archive", "complaints"]));
    postroom.run(&["--preflight-only"]).exits(3).says("lacks Mail.Send, which").says("postroom login desk");
}

#[test]
fn login_explains_a_mistake_in_the_app_registration() {
    let graph = Graph::start(Quirks::default());
    let postroom = Postroom::watching(graph.delegated_source());
    postroom.run(&["login", "other"]).exits(2).says("no Graph source `other`");
    for (complaint, advice) in [("AADSTS7000218: No.", "public client flows"), ("AADSTS65001: No.", "must consent")] {
        graph.sign_in.state().complaint = Some(complaint);
        postroom.run(&["login", "--device"]).exits(3).says(advice);
    }
}

fn written_source(postroom: &Postroom) -> Value {
    toml::from_str::<Value>(&read_text(&postroom.path("postroom.toml"))).unwrap()["source"][0].clone()
}

#[test]
fn init_chooses_graph_for_microsoft_and_asks_who_signs_in() {
    let postroom = Postroom::unconfigured();
    postroom.run(&["init", "--offline", "--address", "sam@hotmail.co.uk", "--client-id", "1"]).exits(0);
    assert_eq!(written_source(&postroom)["kind"], "graph");

    let mut terminal = Terminal::start(&postroom, "init --offline --force --provider microsoft");
    terminal.answer("address", OWNER).answer("signs", "").answer("Time zone", "").answer("[oauth]", "");
    terminal.answer("only for a shared mailbox", "kim@example.com").expect("Mail.Send.Shared");
    terminal.answer("Client id", "1").answer("(tenant) id [", "").answer("[account]", "").answer("[none]", "").exits(0);
    let source = written_source(&postroom);
    assert_eq!([&source["kind"], &source["mailbox"], &source["delegate"]], ["graph", OWNER, "kim@example.com"]);
    postroom.run(&["config", "check"]).exits(0);
}

#[test]
fn init_sets_up_an_application_and_says_how_to_limit_it() {
    let mut postroom = Postroom::unconfigured();
    let line = format!("init --offline --address {OWNER} --provider microsoft --sign-in application --client-id 1");
    let init: Vec<_> = line.split(' ').collect();
    postroom.env("OAUTH_CLIENT_SECRET", oauth::CLIENT_SECRET).run(&init).exits(2).says("--tenant is needed");
    let output = postroom.run(&[&init[..], &["--tenant", "example.com"]].concat()).exits(0).says("New-ManagementScope");
    assert!(!output.text().contains("postroom login"));
    assert_eq!(written_source(&postroom)["oauth"]["application"], true);
    postroom.run(&["config", "check"]).exits(0);
}
