//! Finding and reading the configuration and its secrets.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::dovecot::{Dovecot, PASSWORD};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::read_text;

/// Each mistake is on line 4.
#[test]
fn a_mistake_exits_2_and_names_its_line_and_the_nearest_valid_word() {
    let line_4 = regex::Regex::new(r"line 4\b|postroom\.toml:4\b").unwrap();
    for (config, advice) in [
        ("\n\n\ndata_dri = 'data'\n", "data_dir"),
        ("\n[owner]\nname = 'Sam'\ntimzone = 'UTC'\n", "timezone"),
        ("[[source]]\nname = 'local'\nkind = 'maildir'\npaht = 'Maildir'\n", "path"),
        ("\n\n\nmode = 'shadwo'\n", "shadow"),
        ("\n\n\nmode = 'act\n", "postroom.toml"),
    ] {
        let postroom = Postroom::unconfigured();
        postroom.write("postroom.toml", config);
        let output = postroom.json(&["run", "--once"]).exits(2).says(advice);
        assert!(line_4.is_match(&output.text()), "{}", output.text());
    }
}

#[test]
fn a_file_with_a_bom_and_crlf_works() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::personal("Photos")]);
    let postroom = Postroom::watching(maildir.source());
    let config = read_text(&postroom.path("postroom.toml"));
    postroom.write("postroom.toml", format!("\u{feff}{}", config.replace('\n', "\r\n")));
    postroom.once();
    assert_eq!(postroom.subjects(), ["Photos"]);
}

#[test]
fn a_secret_may_come_from_anywhere_and_end_in_white_space() {
    let dovecot = Dovecot::start();
    for secret in [
        json!({ "file": "password" }),
        json!({ "command": ["echo", PASSWORD] }),
        json!({ "env": "IN_THE_ENVIRONMENT" }),
        json!({ "env": "IN_DOTENV" }),
    ] {
        let mut postroom = Postroom::watching(dovecot.source().with("password", secret));
        postroom.write("password", format!("{PASSWORD} \r\n"));
        postroom.write(".env", format!("IN_DOTENV={PASSWORD}\n"));
        postroom.env("IN_THE_ENVIRONMENT", &format!("{PASSWORD}\n")).once();
    }
    assert_eq!(dovecot.logins_over_tls().len(), 4);
}

#[test]
fn the_flag_beats_the_environment_and_paths_start_at_the_file() {
    let maildir = Maildir::create();
    let mut postroom = Postroom::watching(maildir.source());
    let config = read_text(&postroom.path("postroom.toml"));
    postroom.write("flag/postroom.toml", &config);
    postroom.write("variable/postroom.toml", &config);
    postroom.env("POSTROOM_CONFIG", "variable/postroom.toml");
    let used = || ["flag/data", "variable/data", "data"].map(|folder| postroom.path(folder).exists());

    postroom.run(&["run", "--once", "--config", "flag/postroom.toml"]).exits(0);
    assert_eq!(used(), [true, false, false]);
    postroom.once();
    assert_eq!(used(), [true, true, false]);
}

#[test]
fn only_its_user_can_open_the_data_folder() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    assert_eq!(fs::metadata(postroom.path("data")).unwrap().permissions().mode() & 0o777, 0o700);
}
