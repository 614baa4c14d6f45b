//! `postroom.toml`: finding it, reading it, and refusing what is wrong in it.

pub mod agent;
pub mod calendar;
pub mod digest;
mod document;
pub mod dotenv;
pub mod edit;
mod environment;
pub mod files;
pub mod github;
pub mod heartbeat;
pub mod http;
pub mod llm;
mod locate;
pub mod mcp;
mod meetings;
pub mod notify;
pub mod oauth;
mod owner;
mod people;
pub mod retention;
mod rule;
pub mod schema;
pub mod secret;
pub mod server;
pub mod slack;
pub mod source;
pub mod telegram;
#[cfg(test)]
mod tests;
pub mod timer;
pub mod triage;
mod typing;
pub mod unipile;
pub mod value;
pub mod workspace;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use self::agent::AgentConfig;
use self::calendar::CalendarConfig;
use self::document::Document;
pub use self::document::Named;
pub use self::environment::variable;
use self::heartbeat::HeartbeatConfig;
use self::http::HttpConfig;
use self::llm::{LlmConfig, LlmTable};
pub use self::locate::{FILE_NAME, Search, load, named, read_text, reload};
use self::mcp::McpConfig;
use self::notify::ChannelConfig;
use self::secret::Secret;
use self::source::SourceConfig;
use self::triage::TriageConfig;
use self::value::{Bytes, FilePath, Period};
use self::workspace::WorkspaceConfig;
use crate::action::{Destination, Mode};
use crate::owner::Owner;
use crate::route::Route;
use crate::rule::Rules;
use crate::timer::Timer;

pub const NO_SOURCE: &str =
    "there is no source to watch; run `postroom init` to add a [[source]] to postroom.toml, or try `postroom demo`";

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
    pub owner: Owner,
    pub http: HttpConfig,
    pub triage: TriageConfig,
    pub llm_table: LlmTable,
    /// `llm_table` with the flags and the environment applied. `demo` leaves it empty.
    pub llm: Option<LlmConfig>,
    pub sources: Vec<Named<SourceConfig>>,
    pub calendars: Vec<CalendarConfig>,
    pub channels: Vec<Named<ChannelConfig>>,
    /// Channels that the environment implies only in part, each with what it lacks.
    pub incomplete_channels: Vec<Named<String>>,
    pub routes: Vec<Route>,
    pub rules: Rules,
    /// Working time after which a case that nobody has taken is raised again.
    pub raise_after: Duration,
    pub approval_timeout: Duration,
    /// Where drafts are offered for sending. With none, they are not.
    pub approvers: Vec<Destination>,
}

/// The file's keys, less its lists, whose entries are read by their `kind`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TopLevel {
    data_dir: Option<FilePath>,
    database: Option<Secret>,
    #[serde(default)]
    mode: Mode,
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
    owner: owner::OwnerConfig,
    #[serde(default)]
    meetings: meetings::MeetingsConfig,
    #[serde(default)]
    http: HttpConfig,
    #[serde(default)]
    triage: TriageConfig,
    #[serde(default)]
    llm: LlmTable,
    #[serde(default)]
    cases: people::CasesConfig,
    #[serde(default)]
    approvals: people::ApprovalsConfig,
}

/// Whoever writes `50` means megabytes, and would have every mail quarantined.
fn message_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Bytes>, D::Error> {
    match Bytes::deserialize(deserializer)? {
        Bytes(few @ ..100) => {
            Err(D::Error::custom(format!("no mail fits into {few} bytes; give a unit, as in \"{few} MB\"")))
        }
        bytes => Ok(Some(bytes)),
    }
}

impl Config {
    /// Relative paths in `text` start at `folder`.
    pub fn parse(text: &str, file: Option<&Path>, folder: &Path) -> Result<Self, ConfigError> {
        Self::read(&typing::tidy(text), file, folder).and_then(oauth::link)
    }

    fn read(text: &str, file: Option<&Path>, folder: &Path) -> Result<Self, ConfigError> {
        let mut document = Document::parse(text, file, folder)?;
        let sources = document.named_list("source", SourceConfig::read)?;
        let channels = document.named_list("notify", ChannelConfig::read)?;
        let channel_names: Vec<_> = channels.iter().map(|channel| channel.name.as_str()).collect();
        let timers = timer::read(&mut document, &channel_names)?;
        let calendars = document.list("calendar", CalendarConfig::read)?;
        let routes = document.list("route", |table| people::read_route(table, &channels))?;
        let rules = document.list("rule", rule::read)?;
        let mcp = McpConfig::read(&mut document, folder)?;
        let top: TopLevel = document.finish()?;
        source::check_accounts_differ(&sources)?;
        slack::check_accounts_differ(&sources)?;
        files::check_notify(&sources, &channel_names)?;
        let digested = top.digest.as_ref().map_or(&[][..], |digest| &digest.notify);
        people::check_names(digested, &channels)
            .map_err(|problem| ConfigError(format!("under [digest]: {problem}")))?;
        let owner = top.owner.resolve(top.meetings, sources.iter().filter_map(|source| source.config.address()));
        Ok(Self {
            file: file.map(Path::to_owned),
            data_dir: top.data_dir.map_or_else(|| folder.join("data"), |path| path.0),
            database: top.database,
            secrets: document::secrets(),
            mode: top.mode,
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
            http: top.http,
            rules: Rules {
                rules,
                order_patterns: top.triage.order_patterns.clone(),
                authserv_ids: top.triage.authserv_ids.clone(),
            },
            triage: top.triage,
            llm_table: top.llm,
            llm: None,
            routes,
            raise_after: Period::or_seconds(top.cases.raise_after, 3600),
            approval_timeout: top.approvals.timeout()?,
            approvers: top.approvals.channels(&channels)?,
            sources,
            calendars,
            channels,
            incomplete_channels: Vec::new(),
        })
    }

    /// Where a notification goes: to every channel or, with none, to the log.
    pub fn notified(&self) -> Vec<Destination> {
        let channels: Vec<_> = self.channels.iter().map(|channel| Destination::Channel(channel.name.clone())).collect();
        if channels.is_empty() { vec![Destination::Log] } else { channels }
    }

    pub fn has_agent(&self) -> bool {
        self.llm.is_some() && self.agent.is_enabled()
    }

    /// Where a question goes.
    pub fn approval_channels(&self) -> Vec<Destination> {
        if self.approvers.is_empty() { self.notified() } else { self.approvers.clone() }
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
