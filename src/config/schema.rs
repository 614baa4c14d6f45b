//! The configuration's JSON Schema, for editors. It has each key and value in its documented spelling.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::digest::TimeOfDay;
use super::retention::Age;
use super::secret::Secret;
use super::server::Server;
use super::triage::EncoderChoice;
use super::value::{Address, Bytes, FilePath, Period, Start};
use super::{agent, digest, graph, mcp, retention, slack, source, telegram, triage, unipile, workspace};
use super::{calendar, files, github, heartbeat, http, llm, meetings, notify, person, policy, route, rule};
use crate::domain::action::Mode;

type Part = fn(&mut SchemaGenerator) -> Schema;

/// The keys and tables of the top level.
const KEYS: &[(&str, Part)] = &[
    ("data_dir", FilePath::json_schema),
    ("database", Secret::json_schema),
    ("mode", Mode::json_schema),
    ("max_message_size", Bytes::json_schema),
    ("seal_every", Period::json_schema),
    ("alert_after", Period::json_schema),
    ("process_timeout", Period::json_schema),
    ("heartbeat", heartbeat::HeartbeatConfig::json_schema),
    ("owner", person::PersonConfig::json_schema),
    ("http", http::HttpConfig::json_schema),
    ("triage", triage::TriageConfig::json_schema),
    ("llm", llm::LlmTable::json_schema),
    ("meetings", meetings::MeetingsConfig::json_schema),
    ("cases", route::CasesConfig::json_schema),
    ("saved_replies", std::collections::BTreeMap::<String, String>::json_schema),
    ("approvals", route::ApprovalsConfig::json_schema),
    ("digest", digest::DigestConfig::json_schema),
    ("retention", retention::RetentionConfig::json_schema),
    ("agent", agent::AgentConfig::json_schema),
    ("workspace", workspace::WorkspaceConfig::json_schema),
];

/// Each list, each `kind` of entry if it has kinds, and the structs that such an entry's keys are read into.
const ENTRIES: &[(&str, &str, &[Part])] = &[
    ("source", "imap", &[Name::json_schema, policy::PolicyConfig::json_schema, source::ImapConfig::json_schema]),
    ("source", "maildir", &[Name::json_schema, policy::PolicyConfig::json_schema, source::MaildirConfig::json_schema]),
    ("source", "unipile", &[Name::json_schema, policy::PolicyConfig::json_schema, unipile::UnipileConfig::json_schema]),
    ("source", "graph", &[Name::json_schema, policy::PolicyConfig::json_schema, graph::GraphConfig::json_schema]),
    ("source", "github", &[Name::json_schema, policy::PolicyConfig::json_schema, github::GitHubConfig::json_schema]),
    ("source", "slack", &[Name::json_schema, policy::PolicyConfig::json_schema, slack::SlackConfig::json_schema]),
    (
        "source",
        "telegram",
        &[
            Name::json_schema,
            policy::PolicyConfig::json_schema,
            telegram::BotConfig::json_schema,
            telegram::Reading::json_schema,
        ],
    ),
    ("source", "files", &[Name::json_schema, policy::PolicyConfig::json_schema, files::FilesConfig::json_schema]),
    ("calendar", "ics", &[calendar::Common::json_schema, calendar::IcsConfig::json_schema]),
    ("calendar", "caldav", &[calendar::Common::json_schema, calendar::CalDavConfig::json_schema]),
    ("calendar", "unipile", &[calendar::Common::json_schema, unipile::UnipileCalendarConfig::json_schema]),
    ("calendar", "graph", &[calendar::Common::json_schema, graph::GraphCalendarConfig::json_schema]),
    ("notify", "webhook", &[Name::json_schema, notify::WebhookConfig::json_schema]),
    ("notify", "discord", &[Name::json_schema, notify::DiscordConfig::json_schema]),
    ("notify", "slack", &[Name::json_schema, slack::SlackChannelConfig::json_schema]),
    ("notify", "telegram", &[Name::json_schema, telegram::BotConfig::json_schema, telegram::Chat::json_schema]),
    ("notify", "email", &[Name::json_schema, notify::Addressing::json_schema, notify::SmtpConfig::json_schema]),
    ("notify", "sendgrid", &[Name::json_schema, notify::Addressing::json_schema, notify::SendGridApi::json_schema]),
    ("person", "", &[person::PersonId::json_schema, person::PersonConfig::json_schema]),
    ("route", "", &[route::RouteConfig::json_schema]),
    ("rule", "", &[rule::RuleConfig::json_schema]),
    ("mcp", "", &[Name::json_schema, mcp::ServerConfig::json_schema]),
    ("timer", "", &[super::timer::Spec::json_schema]),
];

pub fn generate() -> Value {
    // The editors' TOML plug-ins know no later draft.
    let mut generator = SchemaSettings::draft07().into_generator();
    let mut properties = Map::new();
    for (key, part) in KEYS {
        properties.insert((*key).into(), part(&mut generator).to_value());
    }
    for (list, ..) in ENTRIES {
        let kinds = ENTRIES.iter().filter(|(other, ..)| other == list);
        let kinds: Vec<_> = kinds.map(|(_, kind, parts)| entry(kind, parts, &mut generator)).collect();
        properties.insert((*list).into(), json!({ "type": "array", "items": { "oneOf": kinds } }));
    }
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "postroom.toml",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
        "definitions": generator.take_definitions(true),
    })
}

fn entry(kind: &str, parts: &[Part], generator: &mut SchemaGenerator) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    if !kind.is_empty() {
        properties.insert("kind".into(), json!({ "const": kind }));
        required.push(json!("kind"));
    }
    for part in parts {
        let part = part(generator);
        properties.extend(part.get("properties").and_then(Value::as_object).cloned().unwrap_or_default());
        required.extend(part.get("required").and_then(Value::as_array).cloned().unwrap_or_default());
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// What `value::one_or_more` reads.
pub enum OneOrMore {}
/// What `value::optional_scalar` reads.
pub enum Scalar {}
enum Name {}

macro_rules! described {
    ($($name:ident => $schema:tt),+ $(,)?) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

described! {
    Name => { "properties": { "name": { "type": "string", "description": "The default is its kind." } } },
    OneOrMore => { "type": ["string", "integer", "array"], "items": { "type": ["string", "integer"] } },
    Address => { "type": "string", "description": "A mail address, such as support@example.com." },
    Scalar => { "type": ["string", "number"] },
    FilePath => { "type": "string", "description": "A path from this file's folder, or from home after ~/." },
    Period => { "type": ["string", "number"], "description": "Such as \"30s\" or \"2 hours\", or a number of seconds." },
    Age => { "type": "string", "description": "Such as \"90 days\"." },
    Bytes => { "type": ["string", "integer"], "description": "Such as \"50MB\", or a number of bytes." },
    Start => { "type": "string", "description": "Where the first run begins: now, all, or a date." },
    TimeOfDay => { "type": "string", "description": "Such as \"08:00\"." },
    Server => { "type": "string", "description": "A host's name, perhaps with a scheme and a port." },
    EncoderChoice => { "type": ["boolean", "string"], "description": "Whether to use the encoder, or its folder." },
    Secret => {
        "description": "The secret itself, or the variable, file or command that gives it.",
        "type": ["string", "object"],
        "properties": {
            "env": { "type": "string" },
            "file": { "type": "string" },
            "command": { "type": "array", "items": { "type": "string" }, "minItems": 1 }
        },
        "additionalProperties": false,
        "minProperties": 1,
        "maxProperties": 1
    },
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::{Path, PathBuf};

    use regex::Regex;
    use strum::VariantNames;

    use super::*;
    use crate::config::{Config, TopLevel};

    fn project(path: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
    }

    /// The first group of each match in the files of `folder`.
    fn found_in(folder: &str, pattern: &str) -> Vec<String> {
        let files = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
        let text: String = files.filter_map(|file| fs::read_to_string(file).ok()).collect();
        Regex::new(pattern).unwrap().captures_iter(&text).map(|found| found[1].to_owned()).collect()
    }

    #[test]
    fn the_committed_schemas_include_the_configuration() {
        let (file, text) = (project("protocol/schemas/config.schema.json"), format!("{:#}\n", generate()));
        if std::env::var("UPDATE_PROTOCOL").is_ok_and(|value| value == "1") {
            fs::write(&file, &text).unwrap();
        }
        let fresh = fs::read_to_string(file).unwrap() == text;
        assert!(fresh, "config.schema.json is stale; run `UPDATE_PROTOCOL=1 cargo test --lib committed_schemas`");
    }

    #[test]
    fn every_table_and_kind_that_is_read_has_a_schema() {
        const ADVICE: &str = "KEYS and ENTRIES in src/config/schema.rs must have what the configuration has";
        let Err(refusal) = serde_json::from_value::<TopLevel>(json!({ "?": 1 })) else { panic!("any key is taken") };
        let refusal = refusal.to_string();
        let keys: BTreeSet<&str> = refusal.split('`').skip(3).step_by(2).collect();
        assert_eq!(keys, KEYS.iter().map(|(key, _)| *key).collect::<BTreeSet<_>>(), "{ADVICE}");

        let lists = BTreeSet::from_iter(found_in("src/config", r#"document\s*\.\w*list\(\s*"(\w+)""#));
        assert_eq!(lists, ENTRIES.iter().map(|(list, ..)| (*list).to_owned()).collect::<BTreeSet<_>>(), "{ADVICE}");
        for (list, kinds) in [
            ("source", source::Kind::VARIANTS),
            ("calendar", calendar::Kind::VARIANTS),
            ("notify", notify::Kind::VARIANTS),
        ] {
            let described: BTreeSet<&str> = ENTRIES.iter().filter(|it| it.0 == list).map(|it| it.1).collect();
            assert_eq!(described, kinds.iter().copied().collect::<BTreeSet<_>>(), "{ADVICE}");
        }
    }

    #[test]
    fn the_manuals_examples_fit_the_schema_and_mistakes_do_not() {
        let schema = jsonschema::validator_for(&generate()).unwrap();
        let fits = |text: &str| schema.is_valid(&toml::from_str::<Value>(text).unwrap());
        let mut examples = found_in("docs", r"(?s)```toml\n(.*?)```");
        examples.retain(|text| Config::parse(text, None, Path::new("/")).is_ok());
        assert!(examples.len() >= 10);
        examples.retain(|text| !fits(text));
        assert!(examples.is_empty(), "{}", examples.join("\n---\n"));
        for mistake in
            ["mode = 'on'", "[owner]\nnmae = 'a'", "[[source]]\nkind = 'maildir'", "database = { evn = 'A' }"]
        {
            assert!(!fits(mistake), "{mistake}");
        }
    }
}
