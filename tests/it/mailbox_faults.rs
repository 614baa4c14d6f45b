//! Damaged mails, doubled sources, heavy loads, and IMAP as providers really speak it.

use chrono::{TimeDelta, Utc, Weekday};
use serde_json::json;

use crate::rules::letter_to;
use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;
use crate::support::session::Session;
use crate::support::unipile::{self, Provider, Quirks, Unipile};
use crate::support::{OWNER, wait_until};

fn answer_to(mail: &Mail) -> Mail {
    letter_to(mail.header("From")).with("In-Reply-To", mail.header("Message-ID"))
}

fn case_state(postroom: &Postroom) -> String {
    postroom.json(&["case", "list"]).exits(0).object()["state"].as_str().unwrap().into()
}

#[test]
fn one_unreadable_mail_in_sent_hides_no_answer_and_stops_no_archive() {
    for hangs_up in [false, true] {
        let (dovecot, complaint) = (Dovecot::start(), Mail::complaint("Broken"));
        let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
        proxy.inject(Fault::Damaged { words: "Damaged", hangs_up });
        mailbox.append("Sent", "", Utc::now(), [Mail::personal("Damaged").bytes()]);
        mailbox.deliver([&complaint, &Mail::promotion("Sale")]);
        let postroom = Postroom::watching(proxy.source());
        postroom.once();
        assert_eq!(mailbox.subjects(mailbox.archive), ["Sale"]);

        mailbox.append("Sent", "", Utc::now(), [Mail::personal("Damaged too").bytes(), answer_to(&complaint).bytes()]);
        postroom.once();

        assert_eq!(case_state(&postroom), "acknowledged");
    }
}

#[test]
fn one_sent_mail_that_unipile_cannot_read_hides_no_answer() {
    for fault in [unipile::Fault::Error(500, "provider_error"), unipile::Fault::Unanswered] {
        let (unipile, complaint) = (Unipile::start(Provider::Outlook, Quirks::default()), Mail::complaint("Broken"));
        unipile.deliver([&complaint]);
        let postroom = Postroom::watching(unipile.source());
        postroom.once();
        [answer_to(&complaint), Mail::personal("Damaged")].into_iter().for_each(|mail| unipile.send_by_hand(&mail));
        unipile.fail(&unipile.own(|account| account.email("Damaged").id.clone()), usize::MAX, fault);

        postroom.once();

        assert_eq!(case_state(&postroom), "acknowledged");
    }
}

#[test]
fn one_unreadable_mail_in_the_inbox_hides_neither_an_answer_nor_a_refused_password() {
    let (dovecot, channel, complaint) = (Dovecot::start(), Receiver::start(), Mail::complaint("Broken"));
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    proxy.inject(Fault::WithholdBody { uid: 1, status: "NO" });
    mailbox.deliver([&Mail::personal("Damaged"), &complaint]);
    let mut postroom = Postroom::watching(proxy.source());
    postroom.add("notify", channel.channel()).set("alert_after", "1ms").once_failing();
    mailbox.append("Sent", "", Utc::now(), [answer_to(&complaint).bytes()]);
    postroom.once_failing();
    assert_eq!((case_state(&postroom), channel.notifications("alert").len()), ("acknowledged".into(), 1));

    postroom.replace("source", proxy.source().with("password", "changed"));
    for _ in 0..2 {
        postroom.json(&["run", "--once"]).ends(3, "blocked");
    }

    let alerts = channel.notifications("alert");
    assert!(matches!(&alerts[..], [_, last] if last["summary"].as_str().unwrap().contains("password")), "{alerts:?}");
}

fn alerts(channel: &Receiver) -> Vec<String> {
    channel.notifications("alert").iter().map(|alert| alert["subject"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn one_unreadable_mail_in_the_inbox_hides_neither_a_refused_move_nor_a_server_that_is_down() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::WithholdBody { uid: 1, status: "NO" });
    proxy.inject(Fault::Refuse("MOVE"));
    dovecot.mailbox().deliver([&Mail::personal("Damaged"), &Mail::promotion("Sale")]);
    let mut postroom = Postroom::watching(proxy.source());
    postroom.add("notify", channel.channel()).set("alert_after", "1ms").once_failing();
    postroom.once_failing();
    assert!(postroom.status()["sources"][0]["error"].as_str().unwrap().contains("cannot archive"));

    proxy.inject(Fault::Down);
    postroom.once_failing();

    let mut told = alerts(&channel);
    told.sort();
    assert_eq!(told, ["cannot archive", "has stopped", "works only in part"].map(|it| format!("Source support {it}")));
}

#[test]
fn a_sent_folder_that_cannot_be_read_is_announced_while_a_case_waits_for_its_answer() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let mailbox = dovecot.mailbox();
    mailbox.append("Sent", "", Utc::now(), [Mail::personal("Earlier").bytes()]);
    mailbox.deliver([&Mail::complaint("Broken")]);
    let sent = dovecot.maildir_of(crate::support::OWNER).join(".Sent/cur");
    let chmod = |mode| std::fs::set_permissions(&sent, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    chmod(0o000);
    let mut postroom = Postroom::watching(dovecot.source().with("poll", "200ms"));
    let _daemon = postroom.add("notify", channel.channel()).set("alert_after", "100ms").start();
    wait_until("it is announced", || alerts(&channel) == ["Source support works only in part"]);
    chmod(0o700);
    wait_until("it has recovered", || alerts(&channel)[1..] == ["Source support has recovered"]);
}

#[test]
fn an_accounts_own_calendar_is_checked_before_an_invitation_needs_it() {
    let (unipile, channel) = (Unipile::start(Provider::Outlook, Quirks::default()), Receiver::start());
    unipile.fail("GET /calendars", usize::MAX, unipile::Fault::Error(500, "provider_error"));
    let mut postroom = Postroom::watching(unipile.source());
    let _daemon = postroom.add("notify", channel.channel()).set("alert_after", "100ms").start();
    wait_until("it is announced", || alerts(&channel) == ["The calendar of source desk has stopped"]);
}

#[test]
fn two_sources_that_are_provably_one_mailbox_are_refused() {
    let (dovecot, other, maildir) = (Dovecot::start(), Dovecot::start(), Maildir::create());
    let unipile = Unipile::start(Provider::Gmail, Quirks::default());
    let both = |one, other: Entry| {
        let mut postroom = Postroom::watching(one);
        postroom.add("source", other.with("name", "second")).run(&["run", "--once"])
    };
    for (one, other) in [
        (dovecot.source(), dovecot.source().with("account", "another")),
        (dovecot.source(), dovecot.source().with("host", "localhost")),
        (maildir.source(), maildir.source().with("account", "another")),
        (unipile.source(), unipile.source().with("account_id", unipile.account_id())),
    ] {
        both(one, other).exits(2).says("`second` read the same mailbox");
    }

    // Two servers may hold the same mail under the same login.
    let mail = Mail::personal("Photos");
    [&dovecot, &other].into_iter().for_each(|server| server.mailbox().deliver([&mail]));
    both(dovecot.source(), other.source().with("account", "another")).exits(0);
}

#[test]
fn many_pending_approvals_take_one_pass_over_drafts() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let mailbox = dovecot.mailbox();
    let start = |n| next(Weekday::Tue, 10) + TimeDelta::weeks(n);
    mailbox
        .deliver(&(0..40).map(|n| Mail::invitation(&Event::at(&format!("Review {n}"), start(n)))).collect::<Vec<_>>());
    let smtp = json!({ "host": "127.0.0.1", "port": dovecot.port.number, "tls": "none" });
    let mut postroom = Postroom::watching(dovecot.source().with("smtp", smtp));
    postroom.calendar(&calendar(&[])).add("notify", channel.channel()).set("approvals", json!({ "notify": "oncall" }));
    postroom.once();
    mailbox.delete(mailbox.drafts, "Re: Invitation: Review 7");
    let before = dovecot.commands().len();

    postroom.once();

    assert_eq!(postroom.json(&["pending"]).exits(0).lines().len(), 39);
    assert!(dovecot.commands().len() - before < 20, "{}", dovecot.commands().len() - before);
}

#[test]
fn a_server_that_throttles_is_left_alone_for_as_long_as_it_asks() {
    let dovecot = Dovecot::start();
    dovecot.mailbox().deliver(&["1", "2", "3"].map(Mail::personal));
    for (throttled, fetches) in [("FETCH", 1), ("LOGIN", 0)] {
        let proxy = Proxy::start(&dovecot);
        proxy.inject(Fault::Answer(throttled, "BAD Request is throttled. Suggested Backoff Time: 299961 milliseconds"));
        let postroom = Postroom::watching(proxy.source().with("poll", "100ms"));

        let daemon = postroom.start();
        wait_until("the status tells why", || postroom.status().to_string().contains("throttling this mailbox"));
        daemon.stop();

        assert_eq!(["LOGIN", "FETCH"].map(|verb| proxy.count(verb)), [1, fetches]);
    }
}

#[test]
fn the_looks_for_an_answer_share_one_login_and_outlast_its_end() {
    let (dovecot, complaint) = (Dovecot::start(), Mail::complaint("Broken"));
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    mailbox.deliver([&complaint]);
    let postroom = Postroom::watching(proxy.source().with("poll", "100ms"));
    postroom.once();
    let (logins, lists, daemon) = (proxy.count("LOGIN"), proxy.count("LIST"), postroom.start());

    wait_until("it has looked five times", || proxy.count("LIST") >= lists + 5);
    assert_eq!(proxy.count("LOGIN") - logins, 2, "one for the poller, and one for the looks");

    proxy.hang_up("* BYE Session invalidated - AccessTokenExpired\r\n");
    mailbox.append("Sent", "", Utc::now(), [answer_to(&complaint).bytes()]);
    wait_until("the answer is found", || case_state(&postroom) == "acknowledged");
    postroom.run(&["case", "resolve", "1"]).exits(0);
    wait_until("only the poller is connected", || proxy.open_connections() == 1);
    daemon.stop();
}

#[test]
fn a_sign_in_that_opens_no_mailbox_is_blocked_with_its_causes() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    ["LIST", "EXAMINE"]
        .into_iter()
        .for_each(|verb| proxy.inject(Fault::Answer(verb, "BAD User is authenticated but not connected.")));
    let postroom = Postroom::watching(proxy.source());

    postroom.run(&["--preflight-only"]).exits(3).says("no alias");
    let _daemon = postroom.start();
    wait_until("the status tells why", || postroom.status().to_string().contains("IMAP is on"));

    proxy.heal();
    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    postroom.wait_for("Sale", &["archive done"]);
}

#[test]
fn a_draft_that_keeps_only_its_message_id_as_at_proton_is_not_written_again() {
    let dovecot = Dovecot::start();
    let (mailbox, postroom) = (dovecot.mailbox(), Postroom::watching(dovecot.source()));
    mailbox.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    postroom.once();
    let draft = mailbox.list(mailbox.drafts).remove(0);
    let bare = Mail::new(OWNER, &draft.subject(), &draft.text()).with("Message-ID", &draft.header("Message-ID"));
    mailbox.delete(mailbox.drafts, &draft.subject());
    mailbox.append(mailbox.drafts, "\\Draft", Utc::now(), [bare.bytes()]);

    // This is how a crash before the outcome was recorded leaves the action.
    Session::sqlite(&postroom).run("UPDATE actions SET state = 'ready', due_at = 0");
    postroom.once();

    assert_eq!(postroom.logged("Invitation: Review").actions(), ["draft done"]);
    assert_eq!(mailbox.list(mailbox.drafts).len(), 1);
}

#[test]
fn lines_that_break_the_grammar_stop_nothing() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    proxy.inject(Fault::ExchangeGrammar);
    mailbox.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(proxy.source());

    postroom.once();
    postroom.run(&["undo", "1"]).exits(0);

    assert_eq!(postroom.logged("Sale").actions(), ["archive undone", "restore done"]);
    assert_eq!(mailbox.subjects(INBOX), ["Sale"]);
}

#[test]
fn an_invitation_that_comes_as_a_link_gets_no_draft_and_one_alert_with_the_remedy() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    let words = "Can we meet next Tuesday at 10:00?";
    let links = "https://outlook.example.com/owa/?itemid=AAMk&exvsurl=1&path=/calendar/item\n\n\
        To get invitations as attachments, go to https://outlook.example.com/owa/?path=/options/popandimap";
    let ask = |subject, text: &str| Mail::new("ingrid@example.org", subject, text);
    maildir.deliver(&["Review", "Planning"].map(|subject| ask(subject, &format!("{words}\n\n{links}"))));
    maildir.deliver([&ask("Meeting", words)]);
    let mut postroom = Postroom::watching(maildir.source());

    postroom.calendar(&calendar(&[])).add("notify", channel.channel()).once();

    assert_eq!(maildir.subjects(".Drafts"), ["Re: Meeting"]);
    let alerts = channel.notifications("alert");
    assert!(
        matches!(&alerts[..], [one] if one["summary"].as_str().unwrap().contains("iCalendar format")),
        "{alerts:?}"
    );
}

#[test]
fn an_outlook_feed_is_asked_as_a_browser_and_its_wrapped_copy_of_an_invitation_is_no_clash() {
    let event = Event::at("Review", next(Weekday::Tue, 10));
    let request = event.request().replace("\r\n ", "");
    let uid = request.lines().find_map(|line| line.strip_prefix("UID:")).unwrap();
    let feed = request.replace("METHOD:REQUEST", "METHOD:PUBLISH").replace(uid, &wrapped(uid));
    for refusal in [(500, "OwaBasicUnsupportedException"), (200, "<html>Something went wrong</html>")] {
        let (maildir, server, feed) = (Maildir::create(), Receiver::start(), feed.clone());
        server.answer_with(move |request| {
            let is_browser = request.header("user-agent").starts_with("Mozilla/5.0 (Linux) Chrome/139");
            if is_browser { (200, feed.clone()) } else { (refusal.0, refusal.1.into()) }
        });
        maildir.deliver([&Mail::invitation(&event)]);
        let mut postroom = Postroom::watching(maildir.source());

        postroom.add("calendar", Entry::new("ics").with("url", server.url("/calendar.ics"))).once();

        assert_eq!(maildir.list(".Drafts")[0].answer().as_deref(), Some("ACCEPTED"));
        let own = server.requests().into_iter().filter(|it| it.header("user-agent").starts_with("postroom/"));
        assert_eq!(own.count(), 1);
    }
}

#[test]
fn an_approved_acceptance_is_sent_though_a_feed_holds_its_wrapped_copy() {
    let (dovecot, channel, event) = (Dovecot::start(), Receiver::start(), Event::at("Review", next(Weekday::Tue, 10)));
    let (exim, mut copy) = (Exim::start(&dovecot, ORGANIZER), event.clone());
    copy.uid = wrapped(&event.uid);
    dovecot.mailbox().deliver([&Mail::invitation(&event)]);
    // The SMTP server of a Microsoft mailbox files the copy in Sent itself.
    let mut postroom = Postroom::watching(dovecot.source().with("smtp", exim.smtp()).with("sent_copy", false));
    postroom.calendar(&calendar(&[copy])).add("notify", channel.channel()).once();

    postroom.run(&["approve", postroom.json(&["pending"]).object()["id"].as_str().unwrap()]).exits(0);

    let organiser = dovecot.mailbox_of(ORGANIZER);
    wait_until("the answer arrives", || !organiser.list(INBOX).is_empty());
    assert_eq!(organiser.list(INBOX)[0].answer().as_deref(), Some("ACCEPTED"));
    assert!(dovecot.mailbox().list("Sent").is_empty());
}

/// An outside invitation's UID, as Exchange stores it.
fn wrapped(uid: &str) -> String {
    format!("040000008200E00074C5B7101A82E008{}", hex::encode_upper(format!("vCal-Uid\x01\0\0\0{uid}\0")))
}
