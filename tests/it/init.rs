//! `init`, `mode`, `config check`, and the shell's and `man`'s pages.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::certificate::{Certificate, Issuer};
use crate::support::dovecot::{Dovecot, PASSWORD};
use crate::support::mail::Mail;
use crate::support::oauth::{self, Provider, SignInService};
use crate::support::postroom::Postroom;
use crate::support::process::{Home, run};
use crate::support::receiver::Receiver;
use crate::support::terminal::Terminal;
use crate::support::{OWNER, calendar, read_text};

fn written(postroom: &Postroom) -> Value {
    toml::from_str(&read_text(&postroom.path("postroom.toml"))).unwrap()
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[test]
fn a_newcomer_who_makes_mistakes_gets_from_init_to_an_archived_promotion_with_no_editor() {
    let (dovecot, channel, postroom) = (Dovecot::start(), Receiver::start(), Postroom::unconfigured());
    postroom.write("work.ics", calendar::calendar(&[]));
    let mut terminal = Terminal::start(&postroom, "init");
    terminal
        .answer("address: ", "sam")
        .answer("is not an address", OWNER)
        .answer("Number or name", "11")
        .answer("from 1 to 10", "Other")
        .answer("signs its replies", "Sam \"S\" Okafor")
        .answer("Time zone", "Atlantis")
        .answer("is not a time zone", "new york")
        .answer("IMAP server", &format!(" imap://127.0.0.1:{}/ ", dovecot.port.number))
        .answer("Number or name [starttls]", "none")
        .answer("Login", "")
        .answer("SMTP server", "")
        .answer_unseen("Password", "not-the-password")
        .answer("Number or name [none]", "file")
        .answer("The .ics file", "home.ics")
        .answer("no such file", "work.ics")
        .answer("Number or name [none]", "webhook")
        .answer_unseen("URL to post to", "example.com")
        .answer_unseen("begins with https://", &channel.url("/hook-8841"))
        .answer("answers again?", "");
    // The second time round, Enter keeps each answer.
    for question in ["address [sam@", "[Other]", "Okafor]", "[new york]", "IMAP server", "[none]", "Login", "SMTP"] {
        terminal.answer(question, "");
    }
    terminal.answer_unseen("Password (hidden; Enter", PASSWORD);
    terminal.answer("[file]", "").answer("[work.ics]", "").answer("[webhook]", "").answer_unseen("URL to post to", "");
    terminal.answer("Download the encoder", "n");
    let screen = terminal.answer("last 90 days", "n").exits(0);
    assert!(screen.contains("preflight_passed"));

    let text = read_text(&postroom.path("postroom.toml")) + &screen;
    assert!(["not-the-password", PASSWORD, "hook-8841"].iter().all(|secret| !text.contains(secret)), "{text}");
    assert_eq!(fs::metadata(postroom.path(".env")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(written(&postroom)["owner"]["timezone"], "America/New_York");

    postroom.once();
    dovecot.mailbox().deliver([&Mail::promotion("Early sale")]);
    postroom.once();
    postroom.run(&["status"]).exits(0).says("does not act");

    let before = read_text(&postroom.path("postroom.toml"));
    postroom.run(&["mode", "act"]).exits(0).says("restart");
    assert_eq!(read_text(&postroom.path("postroom.toml")), before.replace("mode = \"shadow\"", "mode = \"act\""));
    assert!(!postroom.run(&["status"]).text().contains("does not act"));
    dovecot.mailbox().deliver([&Mail::promotion("Sale"), &Mail::complaint("Broken")]);
    postroom.once();
    assert_eq!(dovecot.mailbox().subjects("Archive"), ["Sale"]);
    assert_eq!(channel.notifications("complaint").len(), 1);
    assert!(read_text(&postroom.path("postroom.toml")).contains("[digest]\nat = \"08:00\""));
}

#[test]
fn flags_do_the_same_and_nothing_is_overwritten_unasked() {
    let (dovecot, mut postroom) = (Dovecot::start(), Postroom::unconfigured());
    let line = format!("init --address {OWNER} --host 127.0.0.1 --port {} --tls none --start all", dovecot.port.number);
    let (init, forced) = (words(&line), [words(&line), vec!["--force"]].concat());
    postroom.write(".env", "# mine\nOTHER=1\nIMAP_PASSWORD=old\n");
    postroom.env("IMAP_PASSWORD", PASSWORD).run(&init).exits(2).says("another IMAP_PASSWORD");
    assert!(!postroom.path("postroom.toml").exists());
    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    postroom
        .json(&[&forced[..], &["--backtest"]].concat())
        .says("\"backtest\":{")
        .says("Sale")
        .ends(0, "preflight_passed");
    assert_eq!(dovecot.mailbox().subjects("INBOX"), ["Sale"]);
    assert_eq!(read_text(&postroom.path(".env")), format!("# mine\nOTHER=1\nIMAP_PASSWORD='{PASSWORD}'\n"));
    assert_eq!(written(&postroom)["mode"], "shadow");

    postroom.write("postroom.toml", "mine");
    postroom.run(&init).exits(2).says("--force");
    Terminal::start(&postroom, "init").answer("Replace it? [y/N]", "").exits(2);
    assert_eq!(read_text(&postroom.path("postroom.toml")), "mine");
    postroom.env("IMAP_PASSWORD", "wrong").json(&forced).ends(3, "blocked");
}

#[test]
fn a_wrong_or_missing_flag_is_named_and_nothing_is_written() {
    let postroom = Postroom::unconfigured();
    for (flags, advice) in [
        ("", "--address"),
        ("--address sam", "--address: `sam` is not"),
        ("--address sam@example.com", "--provider is needed"),
        ("--address sam@example.com --provider other", "--host is needed"),
        ("--address sam@example.com --provider microsoft", "--client-id is needed"),
        ("--address sam@example.com --provider proton", "--pinned-certificate is needed"),
        ("--address sam@example.com --provider qq --start 1/2/2027", "could be 2027-02-01 or 2027-01-02"),
        ("--address sam@example.com --host mail.example.com --tls none", "unencrypted"),
    ] {
        postroom.run(&words(&format!("init --offline {flags}"))).exits(2).says(advice);
    }
    assert_eq!(fs::read_dir(postroom.path("")).unwrap().count(), 0);
}

#[test]
fn each_provider_is_known_by_its_address_and_gets_a_valid_file() {
    let home = Home::new("bridge");
    let pinned = format!("--pinned-certificate {}", Certificate::issue(&home, Issuer::PrivateCa).pem.display());
    for (domain, flags, imap, smtp, calendar) in [
        ("GMail.com", "--channel slack --calendar feed", "imap.gmail.com", "smtp.gmail.com", "ics"),
        ("gmail.com", "--client-id 1 --to a@example.com", "imap.gmail.com", "smtp.gmail.com", "caldav"),
        (
            "example.com",
            "--provider microsoft --client-id 1 --host outlook.office365.com",
            "outlook.office365.com",
            "",
            "",
        ),
        ("hotmail.co.uk", "--client-id 1 --to a@example.com", "outlook.office365.com", "smtp-mail.outlook.com", ""),
        (
            "example.com",
            "--provider microsoft --client-id 1 --to a@example.com",
            "outlook.office365.com",
            "smtp.office365.com",
            "",
        ),
        ("me.com", "--to a@example.com", "imap.mail.me.com", "smtp.mail.me.com", "caldav"),
        ("fastmail.fm", "--chat-id -100", "imap.fastmail.com", "smtp.fastmail.com", "caldav"),
        ("yahoo.de", "--channel discord", "imap.mail.yahoo.com", "smtp.mail.yahoo.com", "caldav"),
        ("proton.me", pinned.as_str(), "127.0.0.1", "127.0.0.1", ""),
        ("126.com", "", "imap.126.com", "smtp.126.com", ""),
        ("163.com", "", "imap.163.com", "smtp.163.com", ""),
        ("foxmail.com", "", "imap.qq.com", "smtp.qq.com", ""),
        ("example.com", "--provider unipile --dsn api.example.com:13111", "", "", "unipile"),
    ] {
        let postroom = Postroom::unconfigured();
        postroom.json(&words(&format!("init --offline --address sam@{domain} {flags}"))).exits(0).says("written");
        let file = written(&postroom);
        let found = [&file["source"][0]["host"], &file["source"][0]["smtp"]["host"], &file["calendar"][0]["kind"]];
        assert_eq!(found.map(|it| it.as_str().unwrap_or_default()), [imap, smtp, calendar]);
        // Valid, and short of nothing but its secrets. Microsoft's has none.
        let needs_secrets = imap != "outlook.office365.com";
        postroom.run(&["config", "check"]).exits(if needs_secrets { 3 } else { 0 });
    }
}

#[test]
fn the_questions_lead_through_an_oauth_client_and_the_sign_in() {
    let (service, mut postroom) = (SignInService::start(Provider::Google), Postroom::unconfigured());
    let (dovecot, mirror) = (service.dovecot(), Receiver::start());
    mirror.answer(404, "");
    postroom.env("HF_ENDPOINT", &mirror.url("/"));
    let stand_ins =
        format!("--host 127.0.0.1:{} --tls none --smtp none --oauth-url {}", dovecot.port.number, service.url());
    let mut terminal = Terminal::start(&postroom, &format!("init --provider gmail --calendar none {stand_ins}"));
    terminal.answer("address", OWNER).answer("signs", "").answer("Time zone", "").answer("[password]", "2");
    terminal.expect("seven days");
    terminal.answer("Client id", oauth::CLIENT_ID).answer_unseen("Client secret", oauth::CLIENT_SECRET);
    let back = service.consent(&terminal.answer("[none]", "").expect("Paste that"));
    oauth::visit(&back);
    // Enter accepts the encoder. A download that fails leaves a file that works without it.
    terminal.answer("Download the encoder", "").expect("going on with the built-in model");
    assert!(mirror.requests().len() == 1 && written(&postroom)["triage"].is_null());
    assert!(terminal.answer("last 90 days", "no").exits(0).contains("logged in as sam@example.com"));
}

#[test]
fn for_microsofts_imap_it_asks_about_smtp_and_a_delegate_and_tells_of_invitations_as_links() {
    let postroom = Postroom::unconfigured();
    let mut terminal = Terminal::start(&postroom, "init --offline --provider microsoft --host outlook.office365.com");
    terminal.answer("address", OWNER).answer("signs", "").answer("Time zone", "").expect("smtp.office365.com:587");
    terminal.answer("that you approve", "").expect("iCalendar format");
    terminal
        .answer("only for a shared mailbox", "kim@example.com")
        .answer("Client id", "1")
        .answer("(tenant) id [", "");
    terminal.answer("[none]", "").answer("[none]", "").exits(0);

    let source = &written(&postroom)["source"][0];
    assert_eq!([&source["username"], &source["delegate"]], [OWNER, "kim@example.com"]);
    assert!(source["smtp"].is_null());
    postroom.run(&["config", "check"]).exits(0);
}

#[test]
fn for_icloud_it_asks_for_the_login() {
    let postroom = Postroom::unconfigured();
    let mut terminal = Terminal::start(&postroom, "init --offline --calendar account --channel none");
    terminal.answer("address", "alias@icloud.com").answer("signs", "").answer("Time zone", "");
    terminal.answer("Login [alias@icloud.com]", "sam@icloud.com").answer_unseen("Password (", PASSWORD).exits(0);
    let file = written(&postroom);
    assert_eq!([&file["source"][0]["username"], &file["calendar"][0]["username"]], ["sam@icloud.com"; 2]);
}

#[test]
fn mode_keeps_the_files_link_and_permissions() {
    let postroom = Postroom::unconfigured();
    postroom.run(&["mode", "act"]).exits(2).says("postroom init");
    let real = postroom.write("etc/real.toml", "[owner] # me\n");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&real, postroom.path("postroom.toml")).unwrap();
    for changed in [true, false] {
        assert_eq!(postroom.json(&["mode", "Shadow"]).exits(0).object()["changed"], changed);
    }
    assert_eq!(read_text(&real), "mode = \"shadow\"\n[owner] # me\n");
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(postroom.json(&["mode"]).object()["mode"], "shadow");
}

#[test]
fn config_check_names_each_missing_secret_and_runs_no_command() {
    let postroom = Postroom::unconfigured();
    let source = "[[source]]\nkind = 'imap'\nhost = 'mail.example.com'\nusername = 'sam'\npassword = { env = 'P' }\n";
    let channel = "[[notify]]\nkind = 'webhook'\nurl = { command = ['touch', 'ran'] }\nsecret = { file = 'key' }\n";
    postroom.write("postroom.toml", [source, channel].concat());
    let blocked = postroom.json(&["config", "check"]).exits(3).says("the variable P").object();
    assert_eq!(blocked["missing"].as_array().unwrap().len(), 2);

    postroom.write("key", "k");
    fs::set_permissions(postroom.write(".env", "P=p"), fs::Permissions::from_mode(0o644)).unwrap();
    let valid = postroom.json(&["config", "check"]).exits(0).says("every user may read").object();
    assert_eq!(valid["channels"], json!([{ "name": "webhook", "kind": "webhook" }]));
    assert!(!postroom.path("ran").exists() && !postroom.path("data").exists());
}

#[test]
fn bash_completes_commands_and_there_is_a_man_page_for_each_even_beside_a_broken_file() {
    let postroom = Postroom::unconfigured();
    postroom.write("postroom.toml", "broken");
    let script = postroom.write("postroom.bash", postroom.run(&["completions", "bash"]).exits(0).stdout);
    let tab =
        r#". "$0"; COMP_WORDS=(postroom mode sh); COMP_CWORD=2; _postroom postroom sh mode; echo "${COMPREPLY[@]}""#;
    assert_eq!(run(Command::new("bash").args(["-c", tab]).arg(script)), "shadow");
    postroom.run(&["completions", "zsh"]).exits(0).says("#compdef postroom");

    postroom.run(&["man"]).exits(0).says(".TH postroom 1").says("Exit status");
    postroom.run(&["man", "--dir", "man1"]).exits(0);
    assert!(read_text(&postroom.path("man1/postroom-bundle-verify.1")).contains("key"));
}
