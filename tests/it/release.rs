//! What a release has promised: its stored data, commands, JSON and routes. See `tests/releases/README.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use serde_json::Value;

use crate::support::mail::Morning;
use crate::support::postroom::{Entry, Postroom};
use crate::support::process::run;
use crate::support::{files_in, read_text};

/// The commands whose JSON is kept. `{sale}` and `{bundle}` stand for a message and a bundle.
const PRINTING: [&str; 14] = [
    "run --once",
    "--preflight-only",
    "status",
    "log",
    "why {sale}",
    "why 1",
    "classify --config postroom.toml Maildir",
    "case list",
    "bundle list",
    "bundle show {bundle}",
    "bundle verify {bundle}",
    "bundle export",
    "timer add --after 1h text",
    "undo {sale}",
];

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn releases() -> Vec<PathBuf> {
    let new = project("tests/releases").join(env!("CARGO_PKG_VERSION"));
    static RECORDED: std::sync::Once = std::sync::Once::new();
    if std::env::var_os("RECORD_RELEASE").is_some() {
        RECORDED.call_once(|| record(&new));
    }
    let entries = fs::read_dir(project("tests/releases")).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    releases
}

fn installation() -> Postroom {
    let mut postroom = Postroom::unconfigured();
    for folder in ["new", "cur", "tmp"] {
        fs::create_dir_all(postroom.path("Maildir").join(folder)).unwrap();
    }
    let source = Entry::new("maildir").with("path", "Maildir").with("account", "release").with("start", "all");
    postroom.add("source", source).add("calendar", Entry::new("ics").with("path", "calendar.ics"));
    postroom
}

fn record(release: &Path) {
    let (postroom, morning) = (installation(), Morning::new());
    postroom.write("calendar.ics", &morning.calendar);
    for (number, mail) in morning.mails().iter().enumerate() {
        postroom.write(&format!("Maildir/new/{number}.release"), mail.bytes());
    }
    postroom.once();
    fs::create_dir(release).expect("a release is recorded once");
    let stored = ["data", "Maildir", "calendar.ics"];
    run(Command::new("tar")
        .arg("-czf")
        .arg(release.join("installation.tar.gz"))
        .args(stored)
        .current_dir(postroom.path("")));
    fs::write(release.join("log.jsonl"), postroom.json(&["log"]).stdout).unwrap();
    fs::write(release.join("help.txt"), help(&postroom, &[])).unwrap();
    fs::write(release.join("json.txt"), Vec::from_iter(printed_shapes(&postroom)).join("\n") + "\n").unwrap();
    fs::copy(project("protocol/openapi.json"), release.join("openapi.json")).unwrap();
    fs::copy(project("protocol/schemas/config.schema.json"), release.join("config.schema.json")).unwrap();
}

fn unpacked(release: &Path) -> Postroom {
    let postroom = installation();
    let archive = release.join("installation.tar.gz");
    run(Command::new("tar").args(["--no-same-owner", "-xzf"]).arg(archive).current_dir(postroom.path("")));
    postroom
}

/// The help of a command and of all below it, each under a line `$ postroom …`.
fn help(postroom: &Postroom, command: &[&str]) -> String {
    let text = postroom.run(&[command, &["--help"]].concat()).exits(0).stdout;
    let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let below: String = names.map(|name| help(postroom, &[command, &[name]].concat())).collect();
    format!("$ postroom {}\n{text}\n{below}", command.join(" "))
}

fn flags(help: &str) -> BTreeSet<String> {
    let flag = Regex::new(r"(?m)^ +(?:-\w, )?(--[\w-]+)").unwrap();
    let pages = help.split("$ postroom ").filter_map(|page| page.split_once('\n'));
    pages
        .flat_map(|(command, text)| flag.captures_iter(text).map(move |found| format!("{command} {}", &found[1])))
        .collect()
}

/// One line for each field that has a value, with its type.
fn shapes(path: &str, value: &Value, into: &mut BTreeSet<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(name, field)| shapes(&format!("{path}.{name}"), field, into)),
        Value::Array(items) => items.iter().for_each(|item| shapes(&format!("{path}[]"), item, into)),
        Value::Bool(_) => drop(into.insert(format!("{path}: boolean"))),
        Value::Number(_) => drop(into.insert(format!("{path}: number"))),
        Value::String(_) => drop(into.insert(format!("{path}: string"))),
    }
}

fn printed_shapes(postroom: &Postroom) -> BTreeSet<String> {
    let sale = postroom.log().into_iter().find(|message| message.label.as_deref() == Some("marketing")).unwrap().id;
    let (bundle, mut found) = (postroom.bundles().remove(0), BTreeSet::new());
    for command in PRINTING {
        let line = command.replace("{sale}", &sale).replace("{bundle}", bundle.path());
        for value in postroom.json(&line.split(' ').collect::<Vec<_>>()).exits(0).lines() {
            shapes(&format!("{command}: "), &value, &mut found);
        }
    }
    found
}

/// The routes, fields and keys that a document names, without its prose.
fn names(document: &Path) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    shapes("", &serde_json::from_str(&read_text(document)).unwrap(), &mut found);
    found
        .retain(|path| ![".description", ".summary", ".example", ".required"].iter().any(|prose| path.contains(prose)));
    found
}

#[track_caller]
fn assert_kept(then: BTreeSet<String>, now: &BTreeSet<String>) {
    let lost: Vec<_> = then.difference(now).collect();
    assert!(then.len() > 50 && lost.is_empty(), "a release has promised these: {lost:#?}");
}

#[test]
fn what_a_release_stored_opens_whole_and_nothing_is_done_again() {
    for release in releases() {
        let postroom = unpacked(&release);
        let then: Vec<_> =
            read_text(&release.join("log.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let (sealed, mail) = (postroom.bundles().remove(0), files_in(&postroom.path("Maildir")));
        postroom.verify(&sealed);
        assert_eq!(postroom.once().manifest()["previous"], sealed.digest());
        assert_eq!((postroom.log(), files_in(&postroom.path("Maildir"))), (then, mail));
        postroom.verify(&postroom.json(&["bundle", "export"]).ends(0, "completed"));
    }
}

#[test]
fn every_command_flag_json_field_route_and_key_of_a_release_is_still_there() {
    let help = flags(&help(&Postroom::unconfigured(), &[]));
    for release in releases() {
        assert_kept(flags(&read_text(&release.join("help.txt"))), &help);
        let printed = read_text(&release.join("json.txt")).lines().map(str::to_owned).collect();
        assert_kept(printed, &printed_shapes(&unpacked(&release)));
        assert_kept(names(&release.join("openapi.json")), &names(&project("protocol/openapi.json")));
        assert_kept(
            names(&release.join("config.schema.json")),
            &names(&project("protocol/schemas/config.schema.json")),
        );
    }
}
