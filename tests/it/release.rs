//! What a release has promised: its stored data, commands, JSON and routes. See `tests/releases/README.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use chrono::{TimeDelta, Weekday};
use regex::Regex;
use serde_json::{Value, json};

use crate::acceptance::accept;
use crate::meeting_changes::invite;
use crate::support::api::COMPLAINT;
use crate::support::calendar::next;
use crate::support::llm::{Answer, Model};
use crate::support::mail::{Mail, Morning};
use crate::support::postgres::create_database;
use crate::support::postroom::{Entry, Postroom};
use crate::support::process::run;
use crate::support::receiver::Receiver;
use crate::support::session::Session;
use crate::support::{files_in, read_text};
use crate::unipile::gmail;

/// The commands whose JSON is kept, in order, and their exit status. `{id}` is the `id` that was last printed, and
/// [`printed_shapes`] fills in the other braces.
const PRINTING: &[(&str, i32)] = &[
    ("retry {refused}", 0),
    ("run --once", 0),
    ("--preflight-only", 0),
    ("config check", 0),
    ("status", 0),
    ("log", 0),
    ("why {sale}", 0),
    ("why 1", 0),
    ("classify --config postroom.toml Maildir", 0),
    ("backtest", 0),
    ("case list", 0),
    ("case ack {id}", 0),
    ("case note {id} text", 0),
    ("case show {id}", 0),
    ("case resolve {id}", 0),
    ("reconcile", 0),
    ("report", 0),
    ("bundle list", 0),
    ("bundle show {bundle}", 0),
    ("bundle verify {bundle}", 0),
    ("bundle export", 0),
    ("timer add --after 1h text", 0),
    ("timer list", 0),
    ("timer cancel {id}", 0),
    ("undo {sale}", 0),
    ("correct {sale} marketing", 0),
    ("correction list", 0),
    ("correction withdraw {sale}", 0),
    ("notify oncall text", 0),
    // The repeat prints what came of the event.
    ("send --event-id 1 {complaint}", 0),
    ("run --once", 0),
    ("send --event-id 1 {complaint}", 0),
    ("tools list", 0),
    ("tools call current_time", 0),
    ("tools call calculator", 1),
    ("chat", 0),
    ("ask Inquire", 1),
    ("pending", 0),
    ("approve {id} Blue", 0),
    ("runs", 0),
    ("runs resume {id}", 0),
    ("runs show {id}", 0),
    ("ask Inquire", 1),
    ("pending", 0),
    ("reject {id}", 0),
    ("runs", 0),
    ("runs cancel {id}", 0),
    ("ask Hello", 0),
    ("backup backup.tar", 0),
    ("restore backup.tar --replace", 0),
    ("erase thaddeus.brightwater@example.net", 0),
    ("migrate --to {database}", 0),
    ("mode", 0),
    ("mode shadow", 0),
    ("demo --dir demo", 0),
    ("init --offline --config new/postroom.toml --address sam@example.com --host 127.0.0.1", 0),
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

fn after_a_morning() -> Postroom {
    let (postroom, morning) = (installation(), Morning::new());
    postroom.write("calendar.ics", &morning.calendar);
    for (number, mail) in morning.mails().iter().enumerate() {
        postroom.write(&format!("Maildir/new/{number}.release"), mail.bytes());
    }
    postroom.once();
    postroom
}

fn record(release: &Path) {
    let postroom = after_a_morning();
    fs::create_dir(release).expect("a release is recorded once");
    let stored = ["data", "Maildir", "calendar.ics"];
    run(Command::new("tar")
        .arg("-czf")
        .arg(release.join("installation.tar.gz"))
        .args(stored)
        .current_dir(postroom.path("")));
    postroom.run(&["backup", release.join("backup.tar").to_str().unwrap()]).exits(0);
    fs::write(release.join("log.jsonl"), postroom.json(&["log"]).stdout).unwrap();
    fs::write(release.join("help.txt"), help(&postroom, &[])).unwrap();
    fs::write(release.join("json.txt"), Vec::from_iter(printed_shapes()).join("\n") + "\n").unwrap();
    fs::copy(project("protocol/openapi.json"), release.join("openapi.json")).unwrap();
    fs::copy(project("protocol/schemas/config.schema.json"), release.join("config.schema.json")).unwrap();
}

fn unpacked(release: &Path) -> Postroom {
    let postroom = installation();
    let archive = release.join("installation.tar.gz");
    run(Command::new("tar").args(["--no-same-owner", "-xzf"]).arg(archive).current_dir(postroom.path("")));
    postroom
}

#[test]
fn the_first_releases_corrections_say_only_whose_promotions_are_wanted() {
    let postroom = unpacked(&project("tests/releases/0.1.0"));
    Session::sqlite(&postroom).run(
        "INSERT INTO corrections SELECT from_address, seq, id, 'marketing', 'other', 'undo', 0 FROM messages WHERE seq = 4;
        INSERT INTO corrections SELECT from_address, seq, id, 'complaint', 'other', 'command', 0 FROM messages WHERE seq = 3",
    );
    postroom.write("Maildir/new/8.release", Mail::promotion("Wanted").bytes());
    postroom.write("Maildir/new/9.release", Mail::complaint("Real").bytes());
    postroom.once();
    assert_eq!(postroom.logged("Wanted").actions(), [""; 0]);
    assert_eq!(postroom.logged("Real").actions(), ["escalate done"]);
    assert_eq!(postroom.json(&["correction", "list"]).lines().len(), 2);
    assert_eq!(Session::sqlite(&postroom).number("SELECT count(chances) FROM examples"), 2);
}

/// 0.1.0 held the time of every draft that accepted a meeting.
#[test]
fn the_upgrade_keeps_only_the_holds_whose_reply_was_approved() {
    let holds_after = |approval: Option<&str>| {
        let (postroom, start) = (unpacked(&project("tests/releases/0.1.0")), next(Weekday::Tue, 10));
        let end = start + TimeDelta::hours(1);
        // The recorded meeting has passed by now.
        Session::sqlite(&postroom).run(&format!(
            "UPDATE meetings SET holds = '{}', holds_from = {}, holds_until = {until}, keep_until = {until}
            WHERE holds_until IS NOT NULL",
            json!([{ "start": start, "end": end }]),
            start.timestamp_millis(),
            until = end.timestamp_millis(),
        ));
        if let Some(state) = approval {
            Session::sqlite(&postroom).run(&format!(
                "INSERT INTO approvals (seq, id, state, question, message, action, asked_at, deadline)
                SELECT 1, 'apr_0123456789abcdef01234567', '{state}', 'Send it?', a.message, a.id, 0, 0
                FROM actions a JOIN meetings m ON m.message = a.message WHERE m.holds_until IS NOT NULL"
            ));
        }
        postroom.write("Maildir/new/8.release", invite("Rival", start).bytes());
        postroom.once();
        let mut drafts = files_in(&postroom.path("Maildir/.Drafts")).into_iter().map(|file| read_text(&file));
        let draft = drafts.find(|draft| draft.contains("Re: Rival")).unwrap();
        (postroom.json(&["hold", "list"]).exits(0).lines().len(), draft.contains("I will be there"))
    };
    assert_eq!([None, Some("rejected"), Some("approved")].map(holds_after), [(0, true), (0, true), (1, false)]);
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

/// On today's mail, since what is printed about a release's own changes as its meetings pass.
fn printed_shapes() -> BTreeSet<String> {
    let (mut postroom, channel, model) = (after_a_morning(), Receiver::start(), Model::start("kimi"));
    let (bundle, mut llm) = (postroom.bundles().remove(0), model.table());
    llm["triage"] = false.into();
    postroom.set("llm", llm).add("notify", channel.channel());
    model.answer_with(|asked| {
        if asked.mentions("Inquire") && asked.tool_results().is_empty() {
            Answer::call("request_admin_input", json!({ "question": "Which colour?" }))
        } else {
            Answer::text("Done.")
        }
    });
    postroom.input = "Hello\nstats\n".into();

    // Something for `retry`, and a mistake for `backtest`.
    postroom.write("Maildir/new/5.release", Mail::complaint("Refused").bytes());
    channel.answer(400, "");
    postroom.once_failing();
    channel.answer(200, "");
    postroom.write("Maildir/cur/6.release:2,RS", Mail::promotion("Answered").bytes());

    let sale = postroom.log().into_iter().find(|message| message.label.as_deref() == Some("marketing")).unwrap().id;
    let (refused, database) = (postroom.logged("Refused").id, create_database());
    let (mut id, mut found) = (String::new(), BTreeSet::new());
    for &(command, exit) in PRINTING {
        let words = command.split(' ').map(|word| match word {
            "{id}" => id.as_str(),
            "{sale}" => sale.as_str(),
            "{refused}" => refused.as_str(),
            "{bundle}" => bundle.path(),
            "{database}" => database.as_str(),
            "{complaint}" => COMPLAINT,
            word => word,
        });
        let printed = postroom.json(&words.collect::<Vec<_>>()).exits(exit).lines();
        assert!(!printed.is_empty(), "`{command}` printed nothing");
        for value in printed {
            shapes(&format!("{command}: "), &value, &mut found);
            if let Some(last) = value["id"].as_str() {
                last.clone_into(&mut id);
            }
        }
    }
    let unipile = gmail();
    shapes("acceptance: ", &accept(&Postroom::watching(unipile.source()), &[]).exits(0).object(), &mut found);
    // A tool's schema is written for the model, and may be reworded.
    found.retain(|shape| !shape.starts_with("tools list: .parameters."));
    found
}

/// The routes, fields and keys that a document names, without its prose.
fn names(document: &Path) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    shapes("", &serde_json::from_str(&read_text(document)).unwrap(), &mut found);
    found
        .retain(|path| ![".description", ".summary", ".example", ".required"].iter().any(|prose| path.contains(prose)));
    // A parameter may come to take more, as a case's id also takes its number, and its schema is then spelt otherwise.
    found.retain(|path| !path.contains(".parameters[].schema.$ref"));
    // JSON Schema writes one type as a word, and several as a list.
    found.iter().map(|path| path.replace(".type[]: ", ".type: ")).collect()
}

#[track_caller]
fn assert_kept(then: BTreeSet<String>, now: &BTreeSet<String>) {
    let lost: Vec<_> = then.difference(now).collect();
    assert!(then.len() > 50 && lost.is_empty(), "a release has promised these: {lost:#?}");
}

fn assert_whole_and_nothing_done_again(postroom: &Postroom, release: &Path) {
    let then: Vec<_> =
        read_text(&release.join("log.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (sealed, mail) = (postroom.bundles().remove(0), files_in(&postroom.path("Maildir")));
    postroom.verify(&sealed);
    // Its open case would rightly be raised, if this test ran in working hours.
    postroom.run(&["case", "ack", "1"]).exits(0);
    assert_eq!(postroom.once().manifest()["previous"], sealed.digest());
    assert_eq!((postroom.log(), files_in(&postroom.path("Maildir"))), (then, mail));
    assert_eq!(postroom.json(&["case", "list"]).object()["message_ids"][0], postroom.logged("Shattered teapot").id);
    postroom.verify(&postroom.json(&["bundle", "export"]).ends(0, "completed"));
}

#[test]
fn what_a_release_stored_opens_whole_and_nothing_is_done_again() {
    for release in releases() {
        assert_whole_and_nothing_done_again(&unpacked(&release), &release);
    }
}

#[test]
fn a_releases_backup_is_restored_whole_and_nothing_is_done_again() {
    for release in releases() {
        let postroom = unpacked(&release);
        fs::remove_dir_all(postroom.path("data")).unwrap();
        postroom.run(&["restore", release.join("backup.tar").to_str().unwrap()]).exits(0);
        assert_whole_and_nothing_done_again(&postroom, &release);
    }
}

#[test]
fn every_command_flag_json_field_route_and_key_of_a_release_is_still_there() {
    let (help, printed) = (flags(&help(&Postroom::unconfigured(), &[])), printed_shapes());
    for release in releases() {
        assert_kept(flags(&read_text(&release.join("help.txt"))), &help);
        assert_kept(read_text(&release.join("json.txt")).lines().map(str::to_owned).collect(), &printed);
        assert_kept(names(&release.join("openapi.json")), &names(&project("protocol/openapi.json")));
        assert_kept(
            names(&release.join("config.schema.json")),
            &names(&project("protocol/schemas/config.schema.json")),
        );
    }
}
