//! `postroom.toml`: finding it, reading it, and refusing what is wrong in it.

pub mod agent;
pub mod calendar;
pub mod digest;
mod document;
pub mod dotenv;
pub mod edit;
mod environment;
pub mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod github;
pub mod graph;
pub mod heartbeat;
pub mod http;
mod lenient;
pub mod llm;
mod locate;
pub mod mcp;
mod meetings;
pub mod notify;
pub mod oauth;
mod person;
pub mod policy;
mod references;
pub mod retention;
mod route;
mod rule;
pub mod schema;
pub mod secret;
pub mod server;
pub mod slack;
pub mod source;
mod team;
pub mod telegram;
#[cfg(test)]
mod tests;
pub mod timer;
pub mod triage;
mod typing;
pub mod unipile;
pub mod unknown;
pub mod value;
pub mod workspace;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use self::agent::AgentConfig;
use self::calendar::CalendarEntry;
use self::document::Document;
pub use self::document::Named;
pub use self::environment::variable;
use self::heartbeat::HeartbeatConfig;
use self::http::HttpConfig;
use self::llm::{LlmConfig, LlmTable};
pub use self::locate::{FILE_NAME, Search, load, named, passed_over, read_text, reload};
use self::mcp::McpConfig;
use self::notify::ChannelConfig;
use self::policy::PolicyConfig;
use self::secret::Secret;
use self::source::SourceConfig;
use self::triage::TriageConfig;
use self::value::{Bytes, FilePath, Period};
use self::workspace::WorkspaceConfig;
use crate::domain::action::{Destination, Mode};
use crate::domain::person::{OWNER, Person};
use crate::domain::route::Route;
use crate::domain::rule::Rules;
use crate::domain::timer::Timer;

pub const NO_SOURCE: &str =
    "there is no source to watch; run `postroom init` to add a [[source]] to postroom.toml, or try `postroom demo`";

pub const NO_FILE: &str =
    "no postroom.toml was found; run this in its folder, name it with --config, or run `postroom init`";

const NO_MODE: &str = "the configuration has no `mode`, so Postroom acts: it archives, drafts and escalates. To only \
    watch, put `mode = \"shadow\"` at the top of postroom.toml; `mode = \"act\"` ends this warning";

/// A bad configuration or command line: exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

#[derive(Debug, Clone)]
pub struct Config {
    /// Absent when there is no file.
    pub file: Option<PathBuf>,
    pub data_dir: PathBuf,
    pub database: Option<Secret>,
    /// Every secret that the file names.
    pub secrets: Vec<Secret>,
    pub mode: Mode,
    pub mode_is_stated: bool,
    /// What is allowed and may not be meant. A start logs these, and `config check` prints them.
    pub warnings: Vec<String>,
    pub max_message_size: usize,
    pub seal_every: Duration,
    pub alert_after: Duration,
    pub process_timeout: Duration,
    pub heartbeat: Option<HeartbeatConfig>,
    pub digest: Option<digest::DigestConfig>,
    pub retention: retention::RetentionConfig,
    pub timers: Vec<Timer>,
    pub agent: AgentConfig,
    pub workspace: WorkspaceConfig,
    pub mcp: McpConfig,
    pub owner: Person,
    /// Each `[[person]]`.
    pub people: Vec<Person>,
    /// The addresses of all people and mailboxes. The first policy gathers them, once the sources are settled, and all
    /// policies share them: a list for each would make a start take the square of the team's size.
    pub team: OnceLock<Arc<HashSet<String>>>,
    /// By a person's id.
    pub tokens: HashMap<String, Secret>,
    pub http: HttpConfig,
    pub triage: TriageConfig,
    pub llm_table: LlmTable,
    /// `llm_table` with the flags and the environment applied. `demo` leaves it empty.
    pub llm: Option<LlmConfig>,
    pub sources: Vec<Named<SourceConfig>>,
    /// By a source's name.
    pub policies: HashMap<String, PolicyConfig>,
    pub calendars: Vec<CalendarEntry>,
    pub channels: Vec<Named<ChannelConfig>>,
    /// Channels that the environment implies only in part, each with what it lacks.
    pub incomplete_channels: Vec<Named<String>>,
    pub routes: Vec<Route>,
    pub rules: Rules,
    /// Working time after which a case that nobody has taken is raised again.
    pub raise_after: Duration,
    /// Working time after which a message that nobody has answered is overdue.
    pub answer_within: Duration,
    /// By name.
    pub saved_replies: BTreeMap<String, String>,
    pub approval_timeout: Duration,
    /// Where drafts are offered for sending. With none, they wait in the console and in `pending`.
    pub approvers: Vec<Destination>,
    /// False for the acceptance run, whose drafts must never be sent.
    pub offers_drafts: bool,
}

/// The file's keys, less its lists, whose entries are read by their `kind`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TopLevel {
    data_dir: Option<FilePath>,
    database: Option<Secret>,
    mode: Option<Mode>,
    #[serde(default, deserialize_with = "message_size")]
    max_message_size: Option<Bytes>,
    seal_every: Option<Period>,
    alert_after: Option<Period>,
    process_timeout: Option<Period>,
    #[serde(default, deserialize_with = "heartbeat::checked")]
    heartbeat: Option<HeartbeatConfig>,
    digest: Option<digest::DigestConfig>,
    #[serde(default)]
    retention: retention::RetentionConfig,
    #[serde(default, deserialize_with = "agent::checked")]
    agent: AgentConfig,
    #[serde(default)]
    workspace: WorkspaceConfig,
    #[serde(default)]
    owner: person::PersonConfig,
    #[serde(default)]
    meetings: meetings::MeetingsConfig,
    #[serde(default)]
    http: HttpConfig,
    #[serde(default)]
    triage: TriageConfig,
    #[serde(default)]
    llm: LlmTable,
    #[serde(default)]
    cases: route::CasesConfig,
    #[serde(default)]
    saved_replies: BTreeMap<String, String>,
    #[serde(default)]
    approvals: route::ApprovalsConfig,
}

/// Whoever writes `50` means megabytes, and would have every mail quarantined.
fn message_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Bytes>, D::Error> {
    match Bytes::deserialize(deserializer)? {
        Bytes(few @ ..100) => {
            Err(D::Error::custom(format!("no mail fits into {few} bytes; give a unit, as in \"{few} MB\"")))
        }
        // The IMAP client buffers at most 512 MiB.
        Bytes(500_000_001..) => Err(D::Error::custom("give a size up to 500MB, such as 50MB")),
        bytes => Ok(Some(bytes)),
    }
}

impl Config {
    /// Relative paths in `text` start at `folder`.
    pub fn parse(text: &str, file: Option<&Path>, folder: &Path) -> Result<Self, ConfigError> {
        Self::read(&typing::tidy(text), file, folder)
            .and_then(Self::link_team)
            .and_then(references::check)
            .and_then(oauth::link)
    }

    fn read(text: &str, file: Option<&Path>, folder: &Path) -> Result<Self, ConfigError> {
        let mut document = Document::parse(text, file, folder)?;
        let people = document.list("person", person::read)?;
        let (mut sources, mut policies) = (Vec::new(), HashMap::new());
        for Named { name, config: (config, policy) } in document.named_list("source", SourceConfig::read)? {
            policies.insert(name.clone(), policy);
            sources.push(Named { name, config });
        }
        let channels = document.named_list("notify", ChannelConfig::read)?;
        let channel_names: Vec<_> = channels.iter().map(|channel| channel.name.as_str()).collect();
        let timers = timer::read(&mut document, &channel_names)?;
        let calendars = calendar::read(&mut document)?;
        let routes = document.list("route", |table| route::read_route(table, &channels))?;
        let rules = document.list("rule", rule::read)?;
        let mcp = McpConfig::read(&mut document, folder)?;
        let top: TopLevel = document.finish()?;
        source::check_accounts_differ(&sources)?;
        slack::check_accounts_differ(&sources)?;

        let digested = top.digest.as_ref().map_or(&[][..], |digest| &digest.notify);
        route::check_names(digested, &channels).map_err(|problem| ConfigError(format!("under [digest]: {problem}")))?;
        let owner = top.owner.resolve(OWNER, &top.owner, &top.meetings);
        let everybody = people.iter().map(|(id, person)| (id.as_str(), person)).chain([(OWNER, &top.owner)]);
        let tokens = everybody.filter_map(|(id, person)| Some((id.to_owned(), person.token.clone()?))).collect();
        let people = people.iter().map(|(id, person)| person.resolve(id, &top.owner, &top.meetings)).collect();
        Ok(Self {
            file: file.map(Path::to_owned),
            data_dir: top.data_dir.map_or_else(|| folder.join("data"), |path| path.0),
            database: top.database,
            secrets: document::secrets(),
            mode: top.mode.unwrap_or_default(),
            mode_is_stated: top.mode.is_some(),
            warnings: Vec::from_iter(top.mode.is_none().then(|| NO_MODE.into())),
            max_message_size: top.max_message_size.map_or(50_000_000, |bytes| bytes.0),
            seal_every: Period::or_seconds(top.seal_every, 3600),
            alert_after: Period::or_seconds(top.alert_after, 30),
            process_timeout: Period::or_seconds(top.process_timeout, 3600),
            heartbeat: top.heartbeat,
            digest: top.digest,
            retention: top.retention,
            timers: timer::resolve(timers, owner.timezone, &channel_names, &top.agent)?,
            agent: top.agent,
            workspace: top.workspace,
            mcp,
            owner,
            people,
            team: OnceLock::new(),
            tokens,
            policies,
            http: top.http,
            rules: Rules {
                no_colleagues: false,
                rules,
                order_patterns: top.triage.order_patterns.clone(),
                authserv_ids: top.triage.authserv_ids.clone(),
                source: None,
            },
            triage: top.triage,
            llm_table: top.llm,
            llm: None,
            routes,
            raise_after: Period::or_seconds(top.cases.raise_after, 3600),
            answer_within: Period::or_seconds(top.cases.answer_within, 8 * 3600),
            saved_replies: top.saved_replies,
            approval_timeout: top.approvals.timeout()?,
            approvers: top.approvals.channels(&channels)?,
            offers_drafts: true,
            sources,
            calendars,
            channels,
            incomplete_channels: Vec::new(),
        })
    }

    /// Neither a file nor a variable names a source. Most often the command was run in the wrong folder.
    pub fn is_unconfigured(&self) -> bool {
        self.file.is_none() && self.sources.is_empty()
    }

    pub fn has_agent(&self) -> bool {
        self.llm.is_some() && self.agent.is_enabled()
    }

    /// Where a question goes that quotes no source.
    pub fn approval_channels(&self) -> Vec<Destination> {
        if self.approvers.is_empty() { self.team_channels() } else { self.approvers.clone() }
    }

    pub fn source_names(&self) -> Vec<&str> {
        self.sources.iter().map(|source| source.name.as_str()).collect()
    }

    pub fn channel_names(&self) -> Vec<&str> {
        self.channels.iter().map(|channel| channel.name.as_str()).collect()
    }

    pub fn bundles_dir(&self) -> PathBuf {
        self.data_dir.join("bundles")
    }
}
