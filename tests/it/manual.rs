//! The manual's commands and links.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use chrono::{TimeDelta, Utc};
use regex::Regex;
use serde_json::json;

use crate::channels::sendgrid;
use crate::llm::opinion;
use crate::support::bundle::Bundle;
use crate::support::dovecot::{Dovecot, PASSWORD};
use crate::support::llm::Model;
use crate::support::mail::Mail;
use crate::support::postgres::create_database;
use crate::support::postroom::{Entry, Postroom};
use crate::support::process::run;
use crate::support::receiver::Receiver;
use crate::support::unipile::TOKEN;
use crate::support::{OWNER, files_in, read_text};
use crate::tools::{STAND_IN, stand_in};
use crate::unipile::{gmail, v2};

/// The commands that cannot succeed here, with their exit status and what they say. Every other must exit 0.
const CANNOT_SUCCEED: [(&str, i32, &str); 2] = [
    // No stand-in can give the encoder, whose 480 MB are pinned by their hashes.
    ("postroom model fetch --dir target/encoder", 1, "answered 404"),
    // This installation has accepted no meeting. `holds.rs` releases a real hold.
    ("postroom hold release 12", 1, "no message or action has the id"),
];

/// The pages whose reader has Unipile's variables, and no file.
const ON_UNIPILE: [&str; 2] = ["docs/acceptance.md", "docs/unipile.md"];

/// `first_hour.rs` runs this page's commands, and checks their output too.
pub const FIRST_HOUR: &str = "docs/first-hour.md";

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages =
        [files_in(&root.join("docs")), files_in(&root.join("validation")), vec![root.join("README.md")]].concat();
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages
}

fn is_on_unipile(page: &Path) -> bool {
    ON_UNIPILE.iter().any(|name| page.ends_with(name))
}

/// The lines that run `postroom` or prepare for it, block by block and without their comments.
fn examples(page: &Path) -> Vec<Vec<String>> {
    let command =
        Regex::new(r"(?m)^ *(?:\$ )?((?:export|mkdir|(?:[^`\n]* )?postroom) (?:.*\\\n)*.*?)(?: +#.*)?$").unwrap();
    let text = read_text(page);
    let blocks = text.split("\n\n").map(|block| command.captures_iter(block).map(|found| found[1].to_owned()));
    blocks.map(Vec::from_iter).filter(|lines| !lines.is_empty()).collect()
}

/// An empty folder whose program is a shell that finds `postroom`.
pub fn shell() -> Postroom {
    let mut shell = Postroom::unconfigured();
    let (program, bin) = (std::mem::replace(&mut shell.program, "/bin/bash".into()), shell.path("bin"));
    fs::create_dir(&bin).unwrap();
    symlink(program, bin.join("postroom")).unwrap();
    let folder = shell.path("");
    shell.env("PATH", &format!("{}:/usr/bin:/bin", bin.display()));
    shell.env("TMPDIR", folder.to_str().unwrap()).env("AGENT_PORT", "0");
    shell
}

#[track_caller]
fn perform(shell: &Postroom, line: &str, exit: i32, words: &str) {
    let harmless = Regex::new(r"^(mkdir -p ~/|(env -C \. )?(\w+=\S+ )*postroom )").unwrap();
    let local = line.split(' ').all(|word| !word.contains("://") || word.contains("127.0.0.1:"));
    assert!(harmless.is_match(line) && local && !line.contains('…'), "this needs a stand-in: {line}");
    if line == "postroom run" || line.contains(" --serve") {
        shell.start_with(&["-c", &format!("exec {line}")]).stop();
    } else {
        shell.run(&["-o", "pipefail", "-c", line]).exits(exit).says(words);
    }
}

/// An installation with the mail, channels, tools and files that the examples name.
fn installation(model: &Model, channel: &Receiver, mailer: Entry) -> Postroom {
    let source = Entry::new("maildir").with("path", "Maildir").with("account", "manual").with("start", "all");
    let (mut postroom, mut llm) = (Postroom::watching(source), model.table());
    llm["triage"] = false.into();
    let documents = stand_in("documents", json!({ "args": [STAND_IN, "--files"], "read_only": ["list_*"] }));
    postroom.set("llm", llm).set("mcp", [documents]).add("notify", mailer.with("name", "mail"));
    postroom.add("notify", channel.channel()).add("notify", channel.channel().with("name", "team"));

    for folder in ["new", "cur", "tmp"] {
        fs::create_dir_all(postroom.path("Maildir").join(folder)).unwrap();
    }
    postroom.write("Maildir/new/1.manual", Mail::complaint("Broken").with("From", "kim@example.net").bytes());
    postroom.write("Maildir/new/2.manual", Mail::promotion("Sale").bytes());
    postroom.once();
    postroom.run(&["correct", &postroom.logged("Sale").id, "marketing"]).exits(0);

    postroom.write("mail.eml", Mail::personal("Photos").bytes());
    postroom.write("report.html", "<p>Report</p>");
    postroom.write("report.pdf", "%PDF-1.7");
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("validation/acceptance");
    fs::copy(kept.join("signer.pub.pem"), postroom.path("signer.pub.pem")).unwrap();
    fs::copy(postroom.path("data/signer.pub.pem"), postroom.path("operator.pub.pem")).unwrap();
    symlink("data/bundles", postroom.path("bundles")).unwrap();
    for name in ["DIR", "rehearsed"] {
        Bundle(kept.join("rehearsed")).copy_to(postroom.path(name));
    }
    postroom
}

#[test]
fn each_command_in_the_manual_succeeds_or_is_known_not_to() {
    let (model, dovecot, (_sendgrid, mailer)) = (Model::start("ollama"), Dovecot::start(), sendgrid());
    let (channel, hub) = (Receiver::start(), Receiver::start());
    model.always(opinion("other"));
    hub.answer(404, "");
    let original = installation(&model, &channel, mailer);
    let imap = format!("127.0.0.1:{}", dovecot.port.number);
    let empty = || {
        let mut shell = shell();
        // The answers to `init`, where an empty one takes the default.
        shell.input = [OWNER, "other", "", "", &imap, "none", "", "", PASSWORD, "", "", "no", "no\n"].join("\n");
        shell.env("LLM_BASE_URL", &model.base_url()).env("HF_ENDPOINT", &hub.url("/"));
        shell
    };
    let installed = || {
        let mut shell = empty();
        run(Command::new("cp").arg("-a").arg(original.path(".")).arg(shell.path("")));
        shell.input = "Hello\nstats\nreset\nquit\n".into();
        shell
    };

    // What belongs to the reader's own machine, accounts and days.
    let day = |from_now| (Utc::now() + TimeDelta::days(from_now)).format("%Y-%m-%d").to_string();
    let stand_ins = [
        ("sudo -u postroom env -C /etc/postroom ", "env -C . ".to_owned()),
        ("IMAP_PASSWORD=…", format!("IMAP_PASSWORD={PASSWORD}")),
        ("SLACK_WEBHOOK_URL=…", format!("SLACK_WEBHOOK_URL={}", channel.url("/slack"))),
        (" --host imap.example.com", String::new()),
        (" --address ", format!(" --host {imap} --tls none --smtp none --calendar none --address ")),
        ("postgres://postroom@db.example.com/postroom", create_database()),
        ("postroom correct 12 ", "postroom correct 1 ".to_owned()),
        ("kettle.eml", "mail.eml".to_owned()),
        (" | jq -r '.reasons[]'", String::new()),
        (" --serve", " --serve --port 0".to_owned()),
        ("--since 2027-03-01 --until \"2027-03-04", format!("--since {} --until \"{}", day(-2), day(2))),
    ];

    let mut performed = BTreeSet::new();
    let is_for_this_installation = |page: &&PathBuf| !is_on_unipile(page) && !page.ends_with(FIRST_HOUR);
    for example in pages().iter().filter(is_for_this_installation).flat_map(|page| examples(page)) {
        let mut place = installed();
        for written in example {
            let line = stand_ins.iter().fold(written.clone(), |line, (theirs, ours)| line.replace(*theirs, ours));
            let known = CANNOT_SUCCEED.iter().find(|(command, ..)| *command == written);
            let (exit, words) = known.map_or((0, ""), |&(_, exit, words)| (exit, words));
            // Each `undo` needs a mail that is still archived.
            if line.starts_with("postroom undo") {
                place = installed();
            }
            if line.contains("postroom init") {
                let shell = empty();
                if line.contains(" --add ") {
                    perform(&shell, "postroom init", 0, "");
                }
                perform(&shell, &line, exit, words);
            } else {
                perform(&place, &line, exit, words);
            }
            performed.insert(written);
        }
    }
    assert!(performed.len() > 35, "{performed:#?}");
    assert!(CANNOT_SUCCEED.iter().all(|(command, ..)| performed.contains(*command)), "one is no longer in the manual");
}

#[test]
fn each_command_in_the_manual_for_unipile_succeeds_with_its_variables() {
    let mut performed = 0;
    for example in pages().iter().filter(|page| is_on_unipile(page)).flat_map(|page| examples(page)) {
        let is_v1 = example.iter().any(|line| line.contains("UNIPILE_DSN"));
        let (unipile, mut shell) = (if is_v1 { gmail() } else { v2::gmail() }, shell());
        let (variable, address) =
            if is_v1 { ("UNIPILE_DSN", unipile.dsn()) } else { ("UNIPILE_API_URL", unipile.api_url()) };
        shell.env(variable, &address).env("UNIPILE_ACCESS_TOKEN", TOKEN);
        for line in example {
            if let Some(variables) = line.strip_prefix("export ") {
                let names: Vec<_> = variables.split(' ').map(|it| it.split_once('=').unwrap().0).collect();
                assert_eq!(names, ["UNIPILE_DSN", "UNIPILE_ACCESS_TOKEN"][usize::from(!is_v1)..]);
            } else {
                perform(&shell, &line, 0, "");
                performed += 1;
            }
        }
    }
    assert!(performed >= 5, "{performed}");
}

#[test]
fn each_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |line: &str| {
        line.trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&read_text(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            let has = |heading: regex::Match| {
                read_text(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
