//! An operator's slip is refused with its cause and the way out, and the way out works.

use std::fs;

use serde_json::json;

use crate::support::dovecot::Dovecot;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postgres::{Postgres, create_database};
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::{OWNER, read_text, wait_until};

const DATABASE: &str = "data/postroom.db";
const COMMANDS: [&[&str]; 4] = [&["run"], &["run", "--once"], &["status"], &["send", "Hello"]];

#[test]
fn an_empty_file_at_a_reload_leaves_the_old_configuration_running() {
    let maildir = Maildir::create();
    let mut postroom = Postroom::watching(maildir.source());
    let daemon = postroom.start();
    for (before, text) in ["", "\u{feff}# Postroom's configuration\r\n\r\n"].into_iter().enumerate() {
        postroom.write("postroom.toml", text);
        daemon.signal("HUP");
        wait_until("it is refused", || daemon.logged().matches("postroom.toml is empty").count() > before);
    }
    postroom.set("mode", "act");
    maildir.deliver([&Mail::promotion("Sale")]);
    postroom.wait_for("Sale", &["archive done"]);
}

#[test]
fn sealed_bundles_beside_a_missing_or_empty_database_are_refused_until_it_is_back() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.once();
    let is_refused = |postroom: &Postroom, cause: &str| {
        for command in COMMANDS {
            postroom.run(command).exits(2).says(cause).says("sealed bundles").says("postroom restore");
        }
        postroom.run(&["--preflight-only"]).exits(1).says(cause);
    };

    fs::rename(postroom.path(DATABASE), postroom.path("kept.db")).unwrap();
    is_refused(&postroom, "postroom.db is missing or empty");
    assert!(!postroom.path(DATABASE).exists());
    postroom.write(DATABASE, "");
    is_refused(&postroom, "postroom.db is missing or empty");
    fs::rename(postroom.path("kept.db"), postroom.path(DATABASE)).unwrap();

    let (on_sqlite, url) = (read_text(&postroom.path("postroom.toml")), create_database());
    is_refused(postroom.set("database", &url), "postroom migrate");
    postroom.write("postroom.toml", on_sqlite);
    postroom.run(&["migrate", "--to", &url]).exits(0);
    postroom.set("database", &url).once();
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
}

#[test]
fn a_database_that_is_older_than_its_bundles_is_refused_until_it_is_taken_for_a_restored_one() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    let mut postroom = Postroom::watching(maildir.source());
    let first = postroom.add("notify", channel.channel()).once();
    let older = fs::read(postroom.path(DATABASE)).unwrap();
    maildir.deliver([&Mail::complaint("Broken")]);
    let second = postroom.once();

    postroom.write(DATABASE, older);
    for command in COMMANDS {
        postroom.run(command).exits(2).says("older than the bundles").says(second.path()).says("restore --in-place");
    }
    postroom.run(&["--preflight-only"]).exits(1).says("older than the bundles");

    let restored = postroom.json(&["restore", "--in-place"]).exits(0).object();
    let aside = postroom.path(restored["replaced"].as_str().unwrap()).join("bundles");
    assert!(aside.join(second.0.file_name().unwrap()).is_dir() && !second.0.exists() && first.0.exists());
    postroom.run(&["run", "--once"]);
    assert_eq!(postroom.logged("Broken").actions(), ["escalate unknown"]);
    assert_eq!(channel.notifications("complaint").len(), 1);
}

#[test]
fn restoring_in_place_speaks_of_no_backup_and_says_when_no_bundle_was_later() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    let bundle = postroom.once();
    let said = postroom.run(&["restore", "--in-place"]).exits(0).says("No bundle came after it").text();
    assert!(!said.contains("backup") && bundle.0.exists(), "{said}");
}

#[test]
fn with_no_mode_postroom_acts_and_says_so_until_the_mode_is_stated() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(maildir.source());
    let commands: [&[&str]; 2] = [&["config", "check"], &["run", "--once"]];
    for command in commands {
        postroom.run(command).exits(0).says("no `mode`").says("shadow");
    }
    assert_eq!(maildir.subjects(".Archive"), ["Sale"]);

    postroom.run(&["mode", "act"]).exits(0);
    for command in commands {
        assert!(!postroom.run(command).exits(0).text().contains("no `mode`"));
    }
}

#[test]
fn without_the_signing_key_one_can_back_up_erase_restore_and_carry_on_with_a_new_key() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint("Broken").with("From", "kim@example.net"), &Mail::personal("Photos")]);
    let postroom = Postroom::watching(maildir.source());
    let before = postroom.once();
    postroom.run(&["key", "replace"]).exits(2).says("--force");

    fs::remove_file(postroom.path("data/signer.key")).unwrap();
    for command in [&["run"][..], &["run", "--once"], &["--preflight-only"], &["bundle", "export"]] {
        postroom.run(command).exits(2).says("signer.key").says("postroom key replace");
    }
    assert!(!postroom.path("data/signer.key").exists());
    postroom.run(&["erase", "kim@example.net"]).exits(0).says("Erased 1 message");
    postroom.run(&["backup", "backup.tar"]).exits(0).says("holds no signing key");
    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);

    // As if the first attempt had been killed before its last step.
    let old_key = read_text(&postroom.path("data/signer.pub.pem"));
    postroom.run(&["key", "replace"]).exits(0);
    postroom.write("data/signer.pub.pem", &old_key);
    postroom.run(&["run", "--once"]).exits(2).says("postroom key replace");
    postroom.run(&["key", "replace"]).exits(0);

    let after = postroom.once();
    postroom.verify(&after);
    assert_eq!(after.manifest()["previous"], before.digest());
    assert!(after.entries().iter().any(|entry| entry["fact"] == "signer_replaced"));
    assert_ne!(read_text(&after.0.join("signer.pub.pem")), old_key);
    assert_eq!(read_text(&postroom.path("data/signer.retired.pem")), old_key);
    postroom.run(&["bundle", "verify", before.path(), "--key", "data/signer.retired.pem"]).exits(0);
    assert_eq!(postroom.subjects(), ["", "Photos"], "no mail has become new");
}

#[test]
fn postgresql_must_prove_its_name_beyond_loopback_and_pgsslmode_is_honoured() {
    let server = Postgres::start();
    let status = |url: &str, variables: &[(&str, &str)]| {
        let mut postroom = Postroom::unconfigured();
        variables.iter().for_each(|(name, value)| _ = postroom.env(name, value));
        postroom.set("database", url).set("source", [json!({ "kind": "github", "webhook_secret": "hush" })]);
        postroom.run(&["--preflight-only"])
    };
    // The name is another machine's, and `hostaddr` keeps the connection on this one.
    let named = format!("{}?hostaddr=127.0.0.1", server.url().replace("127.0.0.1", "db.example.com"));
    status(&named, &[]).exits(1).says("does not support TLS").says("sslmode");

    let authority = server.offer_tls().ca;
    let root = ("PGSSLROOTCERT", authority.to_str().unwrap());
    status(&named, &[]).exits(1).says("certificate").says("sslrootcert");
    status(&named, &[root]).exits(1).says("not valid for name");
    status(&named, &[("PGSSLMODE", "require")]).exits(0);
    status(&server.url(), &[]).exits(0);
    status(&server.url(), &[("PGSSLMODE", "verify-full")]).exits(1).says("certificate");
    status(&server.url(), &[("PGSSLMODE", "verify-full"), root]).exits(0);
}

#[test]
fn the_limit_on_open_files_is_raised_and_one_that_stays_too_low_is_named() {
    let maildir = Maildir::create();
    let mut postroom = Postroom::watching(maildir.source());
    let program = std::mem::replace(&mut postroom.program, "prlimit".into());
    let program = program.to_str().unwrap();

    let daemon = postroom.start_with(&["--nofile=256:1000", program, "run"]);
    let limits = read_text(format!("/proc/{}/limits", daemon.pid()).as_ref());
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(open_files.split_whitespace().next(), Some("1000"));
    assert!(!daemon.stop().text().contains("open files"));

    postroom.run(&["--nofile=256:256", program, "config", "check"]).exits(0).says("allows 256 open files");
}

#[test]
fn a_mailbox_under_another_host_name_is_announced_and_its_old_account_finds_the_mail_between() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let source = dovecot.source().with("start", "now");
    let mut postroom = Postroom::watching(source.clone());
    postroom.add("notify", channel.channel()).once();
    dovecot.mailbox().deliver([&Mail::complaint("Broken")]);

    let renamed = source.with("host", "localhost");
    postroom.replace("source", renamed.clone()).once();
    postroom.once();
    let [alert] = &channel.notifications("alert")[..] else { panic!("not one alert") };
    assert!(alert["subject"] == "Source support now reads another mailbox" && postroom.log().is_empty(), "{alert}");
    assert!(alert["summary"].as_str().unwrap().contains("After a change of `folder`"), "{alert}");

    postroom.replace("source", renamed.with("account", format!("127.0.0.1/{OWNER}"))).once();
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
    assert_eq!(channel.notifications("alert").len(), 1);
}
