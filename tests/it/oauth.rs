//! `login`, and living on an OAuth grant: Dovecot's and Exim's XOAUTH2, and a stand-in for the sign-in service.

use std::fs;

use serde_json::json;

use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::oauth::{CLIENT_ID, CLIENT_SECRET, Provider, SignInService, visit};
use crate::support::postroom::Postroom;
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;
use crate::support::terminal::Terminal;
use crate::support::{OWNER, files_in, postgres, read_text, wait_until};

fn site(provider: Provider) -> (SignInService, Dovecot, Postroom) {
    let service = SignInService::start(provider);
    let dovecot = service.dovecot();
    let postroom = Postroom::watching(service.source(&dovecot));
    (service, dovecot, postroom)
}

/// Signs in with a browser on this machine, and returns the screen.
#[track_caller]
fn log_in(postroom: &Postroom, service: &SignInService, code: i32) -> String {
    let mut terminal = Terminal::start(postroom, "login support");
    let back = service.consent(&terminal.expect("Paste that"));
    assert_eq!(visit(&back).0, 200);
    terminal.exits(code)
}

#[test]
fn a_google_sign_in_archives_a_promotion_and_leaves_no_token_in_any_file() {
    let (service, dovecot, postroom) = site(Provider::Google);
    postroom.run(&["--preflight-only"]).exits(3).says("postroom login support");
    postroom.run(&["login", "--device"]).exits(2).says("Google's device flow");
    postroom.run(&["login", "other"]).exits(2).says("no IMAP source `other`");

    let screen = log_in(&postroom, &service, 0);
    assert!(screen.contains("seven days"));
    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    postroom.verify(&postroom.once());
    assert_eq!(dovecot.mailbox().subjects("Archive"), ["Sale"]);
    assert_eq!(service.state().refreshes, 0);

    // The server turns down a token that has not run out. Google sends no new refresh token, so the old one stays.
    for refreshes in 1..=2 {
        service.state().access.clear();
        postroom.once();
        assert_eq!(service.state().refreshes, refreshes);
    }
    let all: String = files_in(&postroom.path("data")).iter().map(|file| read_text(file)).chain([screen]).collect();
    assert!(!all.contains(CLIENT_SECRET) && service.state().issued.iter().all(|token| !all.contains(token)));
}

#[test]
fn only_this_sign_ins_answer_counts_and_it_may_be_pasted() {
    let (service, _dovecot, postroom) = site(Provider::Microsoft);
    let mut terminal = Terminal::start(&postroom, "login");
    let back = service.consent(&terminal.expect("Paste that"));
    let stale = back.as_str().replace("state=", "state=x");
    assert_eq!(visit(&stale.parse().unwrap()).0, 400);
    terminal.type_line(&stale);
    terminal.answer("not this sign-in's answer", &format!(" {back} ")).exits(0);
    postroom.once();
}

#[test]
fn a_refusal_or_another_account_leaves_the_working_grant_alone() {
    let (service, _dovecot, postroom) = site(Provider::Google);
    log_in(&postroom, &service, 0);

    let mut terminal = Terminal::start(&postroom, "login");
    let back = service.consent(&terminal.expect("Paste that"));
    terminal.type_line(&back.as_str().replace("code=", "error=access_denied&x="));
    assert!(terminal.exits(3).contains("allow the access"));

    service.state().account = "lee@example.com".into();
    assert!(log_in(&postroom, &service, 3).contains(&format!("as {OWNER}, and check")));
    service.state().unticked = "https://mail.google.com/";
    assert!(log_in(&postroom, &service, 3).contains("tick every box"));
    postroom.once();
}

#[test]
fn the_device_flow_waits_for_the_person() {
    let (service, _dovecot, postroom) = site(Provider::Microsoft);
    let mut terminal = Terminal::start(&postroom, "login --device");
    terminal.expect("https://example.com/device and type the code BKWQ-7731");
    wait_until("it has asked in vain", || service.state().device_polls > 0);
    service.state().device_allowed = true;
    terminal.exits(0);
    postroom.once();
}

/// Each of `nodes` finds the access token dead at about the same time.
fn refresh_together(service: &SignInService, nodes: &[&Postroom]) {
    for round in 1..=3 {
        service.state().access.clear();
        std::thread::scope(|scope| {
            for node in nodes {
                scope.spawn(move || node.run(&["--preflight-only"]).exits(0));
            }
        });
        let state = service.state();
        assert_eq!((state.refreshes, state.refused_refreshes), (round, 0));
    }
}

#[test]
fn processes_that_share_a_rotating_grant_refresh_it_once() {
    let (service, _dovecot, postroom) = site(Provider::Microsoft);
    log_in(&postroom, &service, 0);
    refresh_together(&service, &[&postroom; 4]);
}

#[test]
fn nodes_that_share_a_rotating_grant_refresh_it_once() {
    let (service, dovecot, mut one) = site(Provider::Microsoft);
    let (mut other, database) = (Postroom::watching(service.source(&dovecot)), postgres::create_database());
    other.set("database", &database);
    log_in(one.set("database", &database), &service, 0);
    for key in ["data/hash.key", "data/signer.key", "data/signer.pub.pem"] {
        other.write(key, fs::read(one.path(key)).unwrap());
    }
    refresh_together(&service, &[&one, &other, &one, &other]);
}

#[test]
fn an_outage_of_the_sign_in_service_does_not_end_the_grant() {
    let (service, _dovecot, postroom) = site(Provider::Microsoft);
    service.state().expires_in = 0;
    log_in(&postroom, &service, 0);
    service.state().down = true;
    postroom.run(&["run", "--once"]).exits(1).says("503");
    service.state().down = false;
    postroom.once();
}

#[test]
fn a_dead_grant_raises_one_alert_that_names_the_fix_and_the_other_sources_go_on() {
    let (service, dovecot, mut postroom) = site(Provider::Google);
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    postroom.replace("source", service.source(&dovecot).with("poll", "200ms"));
    postroom.add("source", maildir.source().with("poll", "200ms")).add("notify", channel.channel());
    postroom.set("alert_after", "1h");
    service.state().expires_in = 1;
    log_in(&postroom, &service, 0);
    let healthy = |at: usize| postroom.status()["sources"][at]["healthy"] == true;

    // The IMAP connection stays open throughout, so only the refresh can tell.
    let daemon = postroom.start();
    wait_until("it has refreshed", || healthy(0) && service.state().refreshes > 1);
    service.revoke();
    wait_until("the alert arrives", || !channel.requests().is_empty());
    maildir.deliver([&Mail::promotion("Sale")]);
    postroom.wait_for("Sale", &["archive done"]);
    assert_eq!([healthy(0), healthy(1)], [false, true]);
    daemon.stop();
    postroom.json(&["run", "--once"]).ends(3, "blocked");

    let alerts = channel.notifications("alert");
    let summary = alerts[0]["summary"].as_str().unwrap();
    assert!(
        ["invalid_grant", "`postroom login support`", "seven days"].iter().all(|it| summary.contains(it)),
        "{summary}"
    );
    assert_eq!((alerts.len(), service.state().refused_refreshes), (1, 1));

    log_in(&postroom, &service, 0);
    postroom.once();
    assert_eq!(channel.notifications("alert")[1]["subject"], "Source support has recovered");
}

#[test]
fn smtp_and_the_email_channel_use_the_sources_grant() {
    let (service, dovecot, mut postroom) = site(Provider::Microsoft);
    // Exim turns the first access token down, and takes the second.
    let exim = Exim::with_tokens(&dovecot, "oncall@example.com", "access_token_2_");
    let mut smtp = exim.smtp();
    smtp.as_object_mut().unwrap().remove("password");
    postroom.replace("source", service.source(&dovecot).with("smtp", smtp));
    let channel = exim.channel("oncall@example.com").without("username").without("password");
    log_in(postroom.add("notify", channel.clone().with("login", "support")), &service, 0);
    postroom.run(&["--preflight-only"]).exits(0).says("the SMTP server accepts the login");

    let oncall = dovecot.mailbox_of("oncall@example.com");
    dovecot.mailbox().deliver([&Mail::complaint("Broken")]);
    postroom.once();
    wait_until("the escalation is delivered", || oncall.subjects("INBOX").iter().any(|it| it.contains("Broken")));

    postroom.replace("notify", channel.with("login", "sales"));
    postroom.run(&["config", "check"]).exits(2).says("must name an IMAP source");
}

#[test]
fn googles_calendar_needs_its_own_scope_and_then_shares_the_grant() {
    let (service, _dovecot, mut postroom) = site(Provider::Google);
    log_in(&postroom, &service, 0);
    let (_server, calendar) = service.calendar();
    postroom.add("calendar", calendar).run(&["--preflight-only"]).exits(3).says("CalDAV API");
    log_in(&postroom, &service, 0);
    service.state().access.clear();
    postroom.run(&["--preflight-only"]).exits(0).says("0 busy times");
}

#[test]
fn an_application_needs_no_sign_in_and_shares_one_token() {
    let (service, dovecot, mut postroom) = site(Provider::Microsoft);
    let mut oauth =
        json!({ "provider": "microsoft", "client_id": CLIENT_ID, "base_url": service.url(), "application": true });
    postroom.replace("source", service.source(&dovecot).with("oauth", &oauth));
    postroom.run(&["config", "check"]).exits(2).says("needs `client_secret` and your own `tenant`");

    (oauth["client_secret"], oauth["tenant"]) = (json!(CLIENT_SECRET), json!("example.com"));
    postroom.replace("source", service.source(&dovecot).with("oauth", &oauth));
    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    postroom.once();

    assert_eq!((dovecot.mailbox().subjects("Archive").len(), service.state().issued.len()), (1, 1));
    postroom.run(&["login"]).exits(2).says("needs no login");
    oauth["client_secret"] = json!("expired");
    postroom.replace("source", service.source(&dovecot).with("oauth", &oauth));
    postroom.run(&["run", "--once"]).exits(3).says("`client_secret`");
}

#[test]
fn a_sign_in_that_exchange_accepts_without_opening_the_mailbox_replaces_no_grant() {
    let (service, dovecot, mut postroom) = site(Provider::Microsoft);
    let proxy = Proxy::start(&dovecot);
    postroom.replace("source", service.source(&dovecot).with("port", proxy.port));
    proxy.inject(Fault::Answer("EXAMINE", "BAD User is authenticated but not connected."));

    assert!(log_in(&postroom, &service, 3).contains("does not open the mailbox"));

    proxy.heal();
    postroom.run(&["run", "--once"]).exits(3).says("is not signed in");
}

#[test]
fn a_sign_in_that_cannot_be_tried_is_kept_only_where_it_replaces_none() {
    let (service, dovecot, mut postroom) = site(Provider::Microsoft);
    let proxy = Proxy::start(&dovecot);
    postroom.replace("source", service.source(&dovecot).with("port", proxy.port));
    proxy.inject(Fault::Down);
    assert!(log_in(&postroom, &service, 0).contains("could not be tried"));

    service.state().account = "lee@example.com".into();
    assert!(log_in(&postroom, &service, 1).contains("the earlier one is kept"));
    proxy.heal();
    postroom.once();
}

#[test]
fn a_delegate_signs_in_and_sends_for_a_shared_mailbox_and_a_refused_smtp_login_names_the_setting() {
    let (service, dovecot, mut postroom) = site(Provider::Microsoft);
    // It takes tokens only under the name of the owner.
    let exim = Exim::with_tokens(&dovecot, "oncall@example.com", "access_token_");
    let mut smtp = exim.smtp();
    smtp.as_object_mut().unwrap().remove("password");
    let source = service.source(&dovecot).with("smtp", smtp);
    postroom.replace("source", source.clone().with("delegate", "kim@example.com"));
    assert!(log_in(&postroom, &service, 0).contains("sign in as kim@example.com"));
    postroom.run(&["--preflight-only"]).exits(3).says("SmtpClientAuthenticationDisabled").says("Microsoft Graph");
    postroom.replace("source", source).run(&["--preflight-only"]).exits(0);
}
