//! Several people and their mailboxes: each is answered for in their own name, and private mail stays private.

mod agent;

use chrono::Weekday;
use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::calendar::{Event, calendar, next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::session::Session;
use crate::support::slack::{APPROVER, MEMBER, Slack};
use crate::support::{OWNER, calendar::ORGANIZER, wait_until};

const KIM: &str = "kim@example.com";
const DESK: &str = "desk@example.com";
const MARKER: &str = "Zanzibarite";

/// Sam and Kim with a mailbox and a channel each, a shared mailbox with the team's channel, and Vic, who only looks.
struct Team {
    postroom: Postroom,
    channels: Receiver,
    _exim: Exim,
    dovecot: Dovecot,
}

impl Team {
    fn new() -> Self {
        let (dovecot, channels) = (Dovecot::start(), Receiver::start());
        let (exim, mut postroom) = (Exim::start(&dovecot, ORGANIZER), Postroom::unconfigured());
        let always = json!(["mon", "tue", "wed", "thu", "fri", "sat", "sun"]);
        postroom.set(
            "owner",
            json!({ "name": "Sam Okafor", "addresses": [OWNER], "timezone": "Europe/Berlin", "token": "sam-token",
                    "working_hours": "00:00-24:00", "working_days": always, "notify": "sam" }),
        );
        postroom.set(
            "person",
            json!([
                { "id": "kim", "name": "Kim Adeyemi", "addresses": [KIM], "token": "kim-token", "notify": "kim", "slack": MEMBER },
                { "id": "vic", "role": "viewer", "token": "vic-token" },
            ]),
        );
        let source = |name: &str, login: &str| dovecot.source().with("name", name).with("username", login);
        postroom.add("source", source("sam", OWNER).with("owner", "owner"));
        let mut smtp = exim.smtp();
        smtp["username"] = OWNER.into();
        postroom.add("source", source("kim", KIM).with("owner", "kim").with("smtp", smtp));
        postroom.add("source", source("desk", DESK).with("shared", true));
        for name in ["team", "sam", "kim"] {
            postroom
                .add("notify", Entry::new("webhook").with("name", name).with("url", channels.url(&format!("/{name}"))));
        }
        postroom.write("sam.ics", calendar(&[Event::at("Dentist", next(Weekday::Tue, 10))]));
        postroom.write("kim.ics", calendar(&[]));
        postroom.add("calendar", Entry::new("ics").with("path", "sam.ics"));
        postroom.add("calendar", Entry::new("ics").with("path", "kim.ics").with("owner", "kim"));
        Self { postroom, channels, _exim: exim, dovecot }
    }

    /// All that a channel has been told.
    fn told(&self, channel: &str) -> String {
        let requests = self.channels.requests();
        let posts = requests.iter().filter(|request| request.uri.path() == format!("/{channel}"));
        posts.map(|request| String::from_utf8_lossy(&request.body).into_owned()).collect()
    }

    /// A complaint and an invitation for Kim that hold the marker, and a complaint about the same order for the desk.
    fn plant(&self) {
        let complaint = Mail::complaint(&format!("{MARKER} vase")).with("To", KIM);
        self.dovecot.mailbox_of(KIM).deliver([&complaint, &invitation(&format!("{MARKER} talk"), 10, &[KIM])]);
        self.dovecot.mailbox_of(DESK).deliver([&Mail::complaint("Cracked lamp").with("To", DESK)]);
    }

    #[track_caller]
    fn assert_only_kim_heard(&self) {
        assert!(self.told("kim").contains(MARKER));
        for channel in ["team", "sam"] {
            assert!(!self.told(channel).contains(MARKER), "{channel} was told: {}", self.told(channel));
        }
    }
}

/// The owner is always invited too.
fn invitation(summary: &str, hour: u32, guests: &[&str]) -> Mail {
    let invite =
        |event: Event, guest: &&str| event.line(format!("ATTENDEE;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:mailto:{guest}"));
    let event = guests.iter().fold(Event::at(summary, next(Weekday::Tue, hour)), invite);
    Mail::invitation(&event).with("To", &[&[OWNER], guests].concat().join(", "))
}

fn call_tool(api: &Api, name: &str, arguments: Value) -> String {
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } });
    let api = api.header("Accept", "application/json, text/event-stream").header("Content-Type", "application/json");
    api.post("/mcp", call).is(200).to_string()
}

fn log_in(daemon: &Daemon, token: &str) -> Api {
    let answer = Api::anonymous(daemon).call("POST", "/console/login", &format!("token={token}"));
    let cookie = answer.head.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap();
    Api::anonymous(daemon).header("Cookie", cookie).header("Sec-Fetch-Site", "same-origin")
}

#[test]
fn one_invitation_is_answered_from_each_mailbox_in_its_persons_name_and_by_their_calendar() {
    let team = Team::new();
    let (clashing, free) = (invitation("Budget", 10, &[KIM]), invitation("Roadmap", 14, &[DESK]));
    team.dovecot.mailbox_of(OWNER).deliver([&clashing]);
    team.dovecot.mailbox_of(KIM).deliver([&clashing]);
    team.dovecot.mailbox_of(DESK).deliver([&free]);
    team.postroom.verify(&team.postroom.once());

    for (address, name, answer) in
        [(OWNER, "Sam Okafor", "DECLINED"), (KIM, "Kim Adeyemi", "ACCEPTED"), (DESK, "Sam Okafor", "ACCEPTED")]
    {
        let mailbox = team.dovecot.mailbox_of(address);
        let [draft] = &mailbox.list(mailbox.drafts)[..] else { panic!("{address} has not one draft") };
        let from = draft.header("From");
        assert!(
            from.contains(address) && from.contains(name) && draft.text().contains(name),
            "{from}: {}",
            draft.text()
        );
        assert_eq!(draft.answer().as_deref(), Some(answer), "{address}");
        let attendees: Vec<_> = draft.itip_reply().into_iter().filter(|line| line.starts_with("ATTENDEE")).collect();
        assert!(matches!(&attendees[..], [only] if only.ends_with(address)), "{attendees:?}");
    }
}

#[test]
fn a_colleagues_answer_to_an_invitation_does_not_stand_for_ones_own() {
    let (team, both) = (Team::new(), invitation("Budget", 14, &[KIM]));
    let (sams, kims) = (team.dovecot.mailbox_of(OWNER), team.dovecot.mailbox_of(KIM));
    let answer = Mail::new(OWNER, "Re: Budget", "I will be there.")
        .with("To", ORGANIZER)
        .with("In-Reply-To", both.header("Message-ID"));
    sams.deliver([&both]);
    sams.append("Sent", "", chrono::Utc::now(), [answer.bytes()]);
    team.postroom.once();
    kims.deliver([&both]);
    team.postroom.once();
    assert_eq!([&sams, &kims].map(|mailbox| mailbox.list(mailbox.drafts).len()), [0, 1]);
}

#[test]
fn a_personal_mailbox_reaches_only_its_persons_channel_whatever_the_routes_say() {
    let mut team = Team::new();
    team.plant();
    team.postroom.set("route", json!([{ "notify": "team" }])).set("approvals", json!({ "notify": "team" }));
    let daemon = team.postroom.set("cases", json!({ "raise_after": "100ms" })).start();
    let cases = || team.postroom.json(&["case", "list"]).lines();
    wait_until("both cases have been raised past every channel", || {
        cases().iter().filter(|case| case["raised"].as_u64() > Some(4)).count() == 2
    });
    wait_until("Kim is asked", || team.told("kim").contains(r#""kind":"approval""#));
    daemon.stop();
    assert!(cases().iter().all(|case| case["messages"] == 1), "one order does not join two audiences");

    let day = 86_400_000;
    Session::of(&team.postroom)
        .run(&format!("UPDATE tallies SET at = at - {day}; UPDATE actions SET updated_at = updated_at - {day}"));
    team.postroom.set("digest", json!({ "at": "00:00" })).once();
    let digests = team.channels.notifications("digest");
    let naming =
        |words: &str| digests.iter().filter(|digest| digest["summary"].as_str().unwrap().contains(words)).count();
    assert_eq!((digests.len(), naming(MARKER), naming("Cracked lamp")), (3, 1, 1), "{digests:?}");
    team.assert_only_kim_heard();
    assert!(!team.told("kim").contains("Cracked lamp") && team.told("team").contains("Cracked lamp"));
}

#[test]
fn a_token_shows_its_persons_mailboxes_and_the_shared_ones_and_the_ledger_says_who_acted() {
    let mut team = Team::new();
    team.plant();
    let tokens = json!([{ "token": "mcp-token", "scope": "mcp_approver" }]);
    team.postroom.set("http", json!({ "listen": "127.0.0.1:0", "tokens": tokens }));
    team.postroom.set("approvals", json!({ "notify": "team" })).once();
    let (postroom, daemon) = (&team.postroom, team.postroom.start());
    let [kim, sam, vic, client] =
        ["kim", "sam", "vic", "mcp"].map(|id| Api::with_token(&daemon, &format!("{id}-token")));
    let (private, shared) = (postroom.logged(&format!("{MARKER} vase")), postroom.logged("Cracked lamp"));
    let invitation = postroom.logged(&format!("Invitation: {MARKER} talk"));
    let cases = postroom.json(&["case", "list"]).lines();
    let case_of = |source: &str| cases.iter().find(|case| case["source"] == source).unwrap()["id"].as_str().unwrap();
    let approval = postroom.json(&["pending"]).lines()[0]["id"].as_str().unwrap().to_owned();
    kim.post(&format!("/api/messages/{}/correct", private.id), json!({ "label": "complaint" })).is(200);

    let pages = ["/api/messages", "/api/cases", "/api/approvals", "/console/messages", "/console/waiting"];
    for page in pages.into_iter().chain([format!("/console/messages?q={}", MARKER.to_lowercase()).as_str()]) {
        let shows = |api: &Api| api.get(page).text.contains(MARKER);
        let seen = [&kim, &log_in(&daemon, "kim-token"), &Api::operator(postroom, &daemon), &sam, &vic].map(shows);
        assert_eq!(seen, [true, page.starts_with("/console"), true, false, false], "{page}");
    }
    assert!(!log_in(&daemon, "sam-token").get("/console/messages").text.contains(MARKER));
    assert_eq!(sam.get("/api/corrections").is(200)["items"], json!([]));
    assert_eq!([&sam, &kim].map(|api| api.get("/api/status").is(200)["approvals"]["pending"].clone()), [0, 1]);
    for (api, sees) in [(&kim, true), (&sam, false), (&client, false)] {
        for (tool, arguments) in [
            ("search_messages", json!({})),
            ("read_message", json!({ "id": private.id })),
            ("explain_message", json!({ "id": private.seq })),
            ("list_cases", json!({})),
            ("list_pending_requests", json!({})),
        ] {
            assert_eq!(call_tool(api, tool, arguments).contains(MARKER), sees, "{tool}");
        }
    }
    assert!(
        call_tool(&client, "respond_to_request", json!({ "id": approval, "approve": true }))
            .contains("no such request")
    );

    sam.get(&format!("/api/messages/{}", private.id)).is(404);
    assert_eq!(sam.get(&format!("/console/messages/{}", private.id)).status, 404);
    for path in [
        format!("/api/cases/{}/ack", case_of("kim")),
        format!("/api/approvals/{approval}/approve"),
        format!("/api/messages/{}/undo", invitation.id),
        format!("/api/actions/{}/retry", invitation.actions[0].id),
    ] {
        sam.post(&path, json!({})).is(404);
    }
    for path in ["/agent/runs", "/api/timers", "/metrics"] {
        kim.get(path).is(403);
    }

    let take = format!("/api/cases/{}/ack", case_of("desk"));
    vic.get(&format!("/api/messages/{}", shared.id)).is(200);
    vic.post(&take, json!({})).is(403);
    sam.post(&take, json!({})).is(200);
    kim.post(&format!("/api/approvals/{approval}/approve"), json!({})).is(200);
    wait_until("the reply arrives", || team.dovecot.mailbox_of(ORGANIZER).list(INBOX).len() == 1);
    postroom.run(&["why", &shared.id]).says("acknowledged by a person of the team (owner,");
    postroom.run(&["why", &invitation.id]).says("approved by a person of the team (kim,");
    postroom.run(&["why", &private.id]).says("correction was made by a person of the team (kim,");
    daemon.stop();
    assert!(postroom.bundles().iter().all(|bundle| !bundle.text().contains("kim")));
}

#[test]
fn in_a_chat_only_its_own_person_can_send_from_a_personal_mailbox() {
    let (mut team, slack) = (Team::new(), Slack::start());
    team.postroom.add("source", slack.source()).add("notify", slack.channel().with("name", "chat"));
    let kim = json!({ "id": "kim", "addresses": [KIM], "notify": "chat", "slack": MEMBER });
    team.postroom.set("person", [kim]);
    team.dovecot.mailbox_of(KIM).deliver([&invitation("Review", 14, &[KIM])]);
    let daemon = team.postroom.start();
    let post = slack.wait_for_post(1);
    let has = |action: &str| team.postroom.logged("Invitation: Review").actions().iter().any(|one| one == action);

    slack.click(&daemon, &post, "Send", APPROVER);
    assert!(has("send awaiting_approval"), "an approver of the team's has no say here");
    slack.click(&daemon, &post, "Send", MEMBER);
    wait_until("it is sent", || has("send done"));
}

#[test]
fn a_colleagues_mail_to_the_same_person_does_not_acknowledge_a_personal_case() {
    let team = Team::new();
    let complaint = Mail::complaint("Vase").with("To", KIM);
    team.dovecot.mailbox_of(KIM).deliver([&complaint]);
    team.postroom.once();
    let later = chrono::Utc::now() + chrono::TimeDelta::seconds(1);
    wait_until("a second has passed", || chrono::Utc::now() > later);
    let golf = Mail::new(OWNER, "Golf", "Saturday?").with("To", complaint.header("From"));
    team.dovecot.mailbox().append("Sent", "", later, [golf.bytes()]);
    team.postroom.once();
    assert_eq!(team.postroom.json(&["case", "list"]).object()["state"], "open");
}

/// Maildirs named `a` and `b`, with these keys, and Kim as a second person.
fn two_maildirs(keys: [Value; 2]) -> (Postroom, [Maildir; 2]) {
    let (mut postroom, maildirs) = (Postroom::unconfigured(), [Maildir::create(), Maildir::create()]);
    postroom.set("person", json!([{ "id": "kim", "addresses": [KIM], "token": "kim-token" }]));
    for ((name, maildir), keys) in ["a", "b"].into_iter().zip(&maildirs).zip(keys) {
        let add = |source: Entry, (key, value): (&String, &Value)| source.with(key, value);
        postroom.add("source", keys.as_object().unwrap().iter().fold(maildir.source().with("name", name), add));
    }
    (postroom, maildirs)
}

fn actions_by_source(postroom: &Postroom, subject: &str) -> Vec<String> {
    let log = postroom.log();
    let about = log.iter().filter(|message| message.subject.as_deref() == Some(subject));
    let mut lines: Vec<_> =
        about.map(|it| format!("{} {}: {}", it.source, it.label.as_ref().unwrap(), it.actions().join(", "))).collect();
    lines.sort();
    lines
}

#[test]
fn each_source_has_its_own_jobs_and_mode() {
    let (mut postroom, maildirs) =
        two_maildirs([json!({ "shared": true, "jobs": "complaints", "mode": "act" }), json!({ "owner": "kim" })]);
    let meeting = Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)));
    for maildir in &maildirs {
        maildir.deliver([&Mail::complaint("Broken"), &Mail::promotion("Sale")]);
    }
    maildirs[0].deliver([&meeting]);
    postroom.set("mode", "shadow").once();
    assert_eq!(actions_by_source(&postroom, "Broken"), ["a complaint: escalate done", "b complaint: escalate shadow"]);
    assert_eq!(actions_by_source(&postroom, "Sale"), ["a marketing: ", "b marketing: archive shadow"]);
    assert_eq!(actions_by_source(&postroom, "Invitation: Review"), ["a meeting: "]);
}

#[test]
fn what_is_learned_and_a_rule_stay_with_their_mailbox() {
    let (mut postroom, maildirs) = two_maildirs([json!({ "shared": true }), json!({ "owner": "kim" })]);
    maildirs[1].deliver([&Mail::promotion("First")]);
    postroom.once();
    postroom.run(&["undo", &postroom.logged("First").id]).exits(0);
    postroom.set("rule", json!([{ "source": "a", "subject": "third", "keep": true }]));
    for maildir in &maildirs {
        maildir.deliver([&Mail::promotion("Second"), &Mail::promotion("Third").with("From", "deals@other.example")]);
    }
    postroom.once();
    let archived =
        |subject| actions_by_source(&postroom, subject).iter().map(|line| line.contains("archive")).collect::<Vec<_>>();
    assert_eq!([archived("Second"), archived("Third")], [[true, false], [false, true]]);
}

#[test]
fn a_mailbox_stays_private_when_its_source_is_removed_and_its_name_is_used_again() {
    let (mut postroom, maildirs) = two_maildirs([json!({ "shared": true }), json!({ "owner": "owner" })]);
    maildirs[1].deliver([&Mail::complaint(MARKER)]);
    postroom.once();
    let daemon = postroom.replace("source", maildirs[0].source().with("name", "b")).start();
    let kim = Api::with_token(&daemon, "kim-token");
    assert!(["/api/messages", "/api/cases"].iter().all(|path| kim.get(path).is(200)["items"] == json!([])));
}

#[test]
fn what_waits_for_a_channel_that_is_renamed_goes_to_the_audience_once() {
    let (maildir, dead, team) = (Maildir::create(), Receiver::start(), Receiver::start());
    dead.answer(503, "");
    maildir.deliver([&Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", dead.channel().with("name", "old")).add("notify", team.channel().with("name", "team"));
    postroom.run(&["run", "--once"]).exits(1);

    let renamed = Receiver::start();
    postroom
        .replace("notify", renamed.channel().with("name", "new"))
        .add("notify", team.channel().with("name", "team"));
    postroom.run(&["run", "--once"]);
    assert_eq!([&renamed, &team].map(|channel| channel.notifications("complaint").len()), [1, 1]);
    assert_eq!(postroom.logged("Broken").actions(), ["escalate skipped", "escalate done", "escalate done"]);
}

#[test]
fn what_a_channel_refused_goes_to_the_new_audience_and_never_to_the_old_one() {
    let (maildir, team, phone) = (Maildir::create(), Receiver::start(), Receiver::start());
    team.answer(410, "");
    let other = "My order #AB-100777 arrived broken. This is unacceptable, and I want a refund.";
    maildir.deliver([&Mail::complaint("Broken"), &Mail::new("other@example.net", "Settled", other)]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", team.channel().with("name", "team"));
    postroom.run(&["run", "--once"]).exits(1);
    let cases = postroom.json(&["case", "list"]).lines();
    let settled = cases.iter().find(|case| case["subject"] == "Settled").unwrap();
    postroom.run(&["case", "resolve", settled["id"].as_str().unwrap()]).exits(0);

    let refused = team.notifications("complaint").len();
    team.answer(200, "");
    postroom.set("person", json!([{ "id": "kim", "addresses": [KIM], "notify": "phone" }]));
    postroom.replace("source", maildir.source().with("owner", "kim"));
    postroom.add("notify", phone.channel().with("name", "phone")).run(&["run", "--once"]);
    let heard: Vec<_> = phone.notifications("complaint").iter().map(|it| it["subject"].clone()).collect();
    assert_eq!((heard, team.notifications("complaint").len()), (vec![json!("Broken")], refused));
}

#[test]
fn a_file_that_leaves_it_open_whose_something_is_is_refused_with_the_line_to_add() {
    let (shared, hook) =
        (json!({ "shared": true }), Entry::new("webhook").with("name", "team").with("url", "https://example.com/"));
    for (keys, words) in [
        (json!({ "shared": false }), "shared = true"),
        (json!({ "owner": "kin", "notify": [] }), "the nearest is `kim`"),
        (json!({ "owner": "kim" }), r#"notify = ["team"]"#),
        (json!({ "owner": "kim", "notify": "teem" }), "the nearest is `team`"),
        (json!({ "shared": true, "jobs": ["meeting"] }), "meetings"),
    ] {
        two_maildirs([shared.clone(), keys]).0.add("notify", hook.clone()).run(&["status"]).exits(2).says(words);
    }
    let (mut postroom, _maildirs) = two_maildirs([shared.clone(), json!({ "owner": "kim", "notify": [] })]);
    postroom.add("notify", hook).run(&["status"]).exits(0);
    // A Maildir has no login that would tell whose it is, but its name does.
    let named = json!({ "name": "kim", "shared": false });
    two_maildirs([shared, named]).0.run(&["status"]).exits(2).says(r#"owner = "kim""#);

    for (key, value) in [
        ("addresses", json!("Lee@example.com")),
        ("token", json!("one-for-all")),
        ("slack", json!("U01")),
        ("telegram", json!(7)),
    ] {
        let people = json!([{ "id": "kim", key: value }, { "id": "lee", key: value }]);
        let said = postroom.set("person", people).run(&["status"]).exits(2).says("only one person's").text();
        assert!(!said.contains("one-for-all"));
    }
}

#[test]
fn a_row_that_cannot_be_read_is_set_aside_and_blocks_nothing() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    channel.answer(503, "");
    let about = |order| {
        Mail::new(
            "buyer@example.net",
            order,
            &format!("My order #{order} arrived broken. This is unacceptable, I want a refund."),
        )
    };
    maildir.deliver(&["AB-10001", "AB-10002", "AB-10003"].map(about));
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel.channel()).run(&["run", "--once"]).exits(1);
    Session::sqlite(&postroom).run(
        "UPDATE actions SET action = '{' WHERE seq = 1; UPDATE actions SET destination = '?' WHERE seq = 2;
         UPDATE messages SET verdict = '{' WHERE seq = 1; UPDATE cases SET notification = '' WHERE seq = 1;
         UPDATE messages SET state = 'queued', place = '[', due_at = 0 WHERE seq = 2",
    );
    channel.answer(200, "");
    postroom.run(&["run", "--once"]).exits(1);

    let states: Vec<_> =
        postroom.log().iter().map(|message| format!("{} {}", message.state, message.actions()[0])).collect();
    assert_eq!(states, ["done escalate failed", "quarantined escalate failed", "done escalate done"]);
    assert_eq!(postroom.json(&["case", "list"]).exits(0).lines().len(), 3);
}
