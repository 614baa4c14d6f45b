//! Fuzz targets for the configuration file, single settings, `.env` and the JSON file of MCP servers.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::dotenv::{self, Variable};
use super::edit::{Editor, Entry};
use super::server::Server;
use super::timer::Spec;
use super::value::Start;
use super::{Config, document, mcp};
use crate::domain::action::Mode;
use crate::domain::language::ENGLISH;
use crate::domain::language::templates::Templates;
use crate::domain::route;
use crate::domain::verdict::Label;
use crate::fuzz::{Target, bytes, handle_in, now};
use crate::mail::{self, samples};
use crate::store;
use crate::triage::Context;

const FOLDER: &str = "/nonexistent";

pub const CONFIGURATIONS: Target = Target {
    name: "configurations",
    samples: configurations,
    words: "[[source]]\n|[[notify]]\n|[[route]]\n|[[mcp]]\n|[[calendar]]\n|[agent]\n|[llm]\n|[meetings]\n|[digest]\n|\
        [retention]\n|[source.oauth]\n|kind = |github|graph|unipile|slack|telegram|caldav|email|working_hours|\
        true|[]|{}|years|GB|ns|1.5|```|\"\"\"|#:schema|“",
    check: configuration,
};

fn configurations() -> Vec<Vec<u8>> {
    const DEMO: &str = include_str!("../cli/demo/postroom.toml");
    let mailbox = "max_message_size = \"2 MiB\"\nseal_every = \"1h 30m\"\n[owner]\ntimezone = \"Europe/Berlin\"\n\
        [http]\nlisten = \"127.0.0.1:8000\"\n[cases]\nraise_after = 90\n\
        [[source]]\nkind = \"imap\"\nhost = \"imap.example.com\"\nport = 993\nusername = \"sam\"\n\
        password = { env = \"A\" }\nstart = 2027-03-04\npoll = \"30s\"\n\
        [[timer]]\nname = \"a\"\ntext = \"b\"\nevery = \"2d\"\ncount = 3\n";
    let rules = format!(
        "{DEMO}\n[triage]\norder_patterns = ['KX-(\\d+)']\n\
        [[notify]]\nname = 'team'\nkind = 'webhook'\nurl = 'https://hooks.example.com/a'\n\
        [[route]]\nlabel = 'complaint'\nnotify = 'team'\n\
        [[rule]]\ndomain = ['example.org']\nkeep = true\n\
        [[rule]]\nsender = 'lee@example.net'\nsubject = ['dispute']\nlabel = 'complaint'\n"
    );
    bytes([mailbox, rules.as_str(), include_str!("../cli/demo/team.toml")])
}

fn configuration(raw: &[u8]) -> bool {
    let parse = |editor: &Editor| Config::parse(editor.text(), None, Path::new(FOLDER)).ok();
    let mut editor = Editor::new(raw);
    let config = parse(&editor);
    // A broken file may be refused, but `init` and `mode` still read it.
    for entry in [Entry::Table("owner"), Entry::InList("source", 0)] {
        _ = editor.clone().set(entry, "name", "'a'");
    }
    let is_edited = editor.set_mode(Mode::Shadow).is_ok();
    let Some(config) = config else { return false };
    assert!(is_edited && editor.set_mode(Mode::Shadow).is_ok(), "the edit has broken the file");
    assert!(parse(&editor).is_none_or(|edited| matches!(edited.mode, Mode::Shadow)), "Postroom would still act");

    let context = Context { rules: &config.rules, ..Context::plain(&config.owner) };
    for message in [samples::COMPLAINT, samples::INVITATION_FREE].into_iter().flat_map(|it| mail::parse(it.as_bytes()))
    {
        handle_in(&message, &context);
        route::channels(&config.routes, "demo", &message, Label::Complaint);
    }
    true
}

/// The settings that have a grammar of their own. Each input is tried as all of them.
pub const SETTINGS: Target = Target {
    name: "settings",
    samples: || {
        bytes([
            "imaps://Mail.example.com:993/",
            "[::1]:143",
            "4 March 2027",
            "2027-03-04T09:00:00+01:00",
            "*/5 9-17 1,15 * MON-FRI",
            "0 30 2 L 3 *",
            "2027-03-28 02:30",
            "1h 30m",
            "Hello,\n\n{text}\n\nBest regards,\n{name}",
            "postgres://sam@localhost:5432/a?host=db.example.com",
        ])
    },
    words: "://|smtp|xn--|%41|%2F|February|@daily|SUN|FEB|years|ms|{text}|{name}|{{|{}|&sslmode=|&hostaddr=",
    check: |raw| {
        let text = String::from_utf8_lossy(raw);
        [server(&text), start(&text), schedule(&text), template(&text), database(&text)].contains(&true)
    },
};

fn server(text: &str) -> bool {
    let Ok(server) = text.parse::<Server>() else { return false };
    assert!(!server.host.0.contains(['/', '@']), "a host holds a path or a login");
    true
}

fn start(text: &str) -> bool {
    text.parse::<Start>().is_ok_and(|start| start.since(now(), chrono_tz::Pacific::Apia).is_some())
}

fn schedule(text: &str) -> bool {
    let text = Some(text.to_owned());
    let blank = Spec { text: "a".into(), ..Spec::default() };
    let specs = [
        Spec { cron: text.clone(), ..blank.clone() },
        Spec { at: text.clone(), ..blank.clone() },
        Spec { after: text.clone(), ..blank.clone() },
        Spec { every: text, ..blank },
    ];
    let timers: Vec<_> = specs.iter().filter_map(|spec| spec.check(chrono_tz::Europe::Berlin, &[]).ok()).collect();
    for timer in &timers {
        let Some(due) = timer.schedule.first(now()) else { continue };
        assert!(timer.schedule.next(due, 1, due).is_none_or(|next| next > due), "it would fire for ever");
    }
    !timers.is_empty()
}

fn template(text: &str) -> bool {
    let letter = BTreeMap::from([("letter".to_owned(), text.to_owned())]);
    let Ok(templates) = Templates::try_from(BTreeMap::from([(ENGLISH.to_owned(), letter)])) else { return false };
    let filled = templates.phrasebook(ENGLISH).fill("letter", &[("text", "Dear {name}."), ("name", "Sam")]);
    assert!(filled.contains("Dear {name}."), "the answer is lost, or was taken for a placeholder");
    true
}

fn database(text: &str) -> bool {
    // Each password would stay in the list of secrets for good.
    if Url::parse(text).is_ok_and(|url| url.password().is_some()) {
        return false;
    }
    let Ok(secured) = store::secured(&SecretString::from(text), |_| None) else { return false };
    let has_mode = |url: Url| url.query_pairs().any(|(key, _)| key == "sslmode" || key == "ssl-mode");
    assert!(Url::parse(secured.expose_secret()).ok().is_none_or(has_mode), "any server would get the password");
    true
}

/// Each input is tried as `.env`, as an MCP server's entry, and as a text in such an entry.
pub const VARIABLES: Target = Target {
    name: "variables",
    samples: || {
        bytes([
            "# note\nexport POSTROOM_A=a b # c\nP=\"${POSTROOM_A}\\n\\\"\nd\"\nQ='$e'\n",
            "a ${POSTROOM_UNSET:-b} $c ${env:POSTROOM_UNSET:-} {d}",
            r#"{"command": "server", "args": ["--port", 8000], "env": {"A": {"file": "a"}}, "cwd": "work"}"#,
            r#"{"type": "sse", "url": "https://mcp.example.com/sse", "headers": {"A": "b"}, "timeout": "30s"}"#,
        ])
    },
    words: "export |${|${POSTROOM_A}|:-|env:|```|“|null|true|\"disabled\"|\"token\"",
    check: |raw| {
        let text = String::from_utf8_lossy(raw);
        [env_file(&text), expansion(&text), mcp_server(&text)].contains(&true)
    },
};

fn env_file(text: &str) -> bool {
    let parse = |text: &str| dotenv::parse(text, Path::new(dotenv::FILE_NAME)).ok();
    let Some(variables) = parse(text) else { return false };
    for Variable { name, value, .. } in variables {
        let read_back = parse(&dotenv::line(&name, &value)).and_then(|mut all| all.pop());
        assert_eq!(read_back.map(|variable| variable.value), Some(value));
    }
    true
}

fn expansion(text: &str) -> bool {
    let mut value = Value::from(text);
    let is_expanded = mcp::expand(&mut value).is_ok();
    let (before, after) = (text.split("${").next().unwrap_or_default(), value.as_str().unwrap_or_default());
    assert!(after.starts_with(before), "what is no variable has been changed");
    is_expanded && after != text
}

fn mcp_server(text: &str) -> bool {
    // This also drops the secrets that the last input named.
    document::begin_in(Path::new(FOLDER));
    serde_json::from_str(text).is_ok_and(|entry: Value| matches!(mcp::shared_entry(entry), Ok(Some(_))))
}
