//! The MCP servers whose tools the agent gets: `[[mcp]]`, `--mcp`, and the JSON file that other clients share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::agent::Permission;
use super::document::{self, Document};
use super::environment::variable;
use super::secret::Secret;
use super::value::{FilePath, Period, check_secret_url};
use super::{ConfigError, Named, read_text};

const FILE_VARIABLE: &str = "MCP_CONFIG_PATH";

#[derive(Debug, Clone, Default)]
pub struct McpConfig {
    pub servers: Vec<Named<ServerConfig>>,
    /// Read again at each reload.
    pub file: Option<PathBuf>,
    pub off: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerConfig {
    /// The program of a server on standard input and output.
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
    pub working_dir: Option<FilePath>,
    /// The address of a server over HTTP.
    pub url: Option<Secret>,
    /// The default is to try both.
    pub transport: Option<Transport>,
    /// Sent as `Authorization: Bearer`.
    pub token: Option<Secret>,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    #[serde(default)]
    pub allow_plaintext: bool,
    enabled: Option<bool>,
    /// For one call.
    timeout: Option<Period>,
    start_timeout: Option<Period>,
    /// Only these: the server's own names, or patterns.
    pub tools: Option<Vec<String>>,
    #[serde(default)]
    pub exclude: Vec<String>,
    /// The tools that are no effects.
    #[serde(default)]
    pub read_only: Vec<String>,
    /// The permission of all the others.
    pub writes: Option<Permission>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
    #[serde(alias = "streamable-http", alias = "streamable_http", alias = "streamableHttp")]
    Http,
    Sse,
}

impl ServerConfig {
    pub fn timeout(&self) -> Duration {
        Period::or_seconds(self.timeout, 60)
    }

    pub fn start_timeout(&self) -> Duration {
        Period::or_seconds(self.start_timeout, 60)
    }

    fn is_enabled(&self) -> bool {
        self.enabled.unwrap_or(true)
    }

    fn check(&self) -> Result<(), String> {
        let over_http = matches!(self.transport, Some(Transport::Http | Transport::Sse));
        let for_url = over_http || self.token.is_some() || !self.headers.is_empty();
        let for_command = self.transport == Some(Transport::Stdio) || !self.args.is_empty() || !self.env.is_empty();
        match (&self.command, &self.url) {
            (Some(_), None) if for_url => Err("`token`, `headers` and this `transport` need a `url`".into()),
            (None, Some(_)) if for_command => Err("`args`, `env` and this `transport` need a `command`".into()),
            (Some(_), None) => Ok(()),
            (None, Some(url)) => check_secret_url(url, self.allow_plaintext),
            _ => Err("give an MCP server either `command` or `url`".into()),
        }
    }

    /// A command runs in the folder of the file that names it.
    fn placed(self, folder: &Path) -> Self {
        Self { working_dir: self.working_dir.or_else(|| Some(FilePath(folder.into()))), ..self }
    }

    fn from_json(entry: Value) -> Result<Self, String> {
        let config: Self = serde_path_to_error::deserialize(entry).map_err(|error| error.to_string())?;
        config.check().map(|()| config)
    }
}

#[derive(Debug, Default, clap::Args)]
pub struct Flags {
    /// Use this MCP server's tools too; may be repeated
    #[arg(long, global = true, value_name = "[NAME=]URL")]
    mcp: Vec<String>,
    /// Use no MCP server [also: ENABLE_MCP_TOOLS=false]
    #[arg(long, global = true)]
    no_mcp: bool,
}

impl McpConfig {
    pub(super) fn read(document: &mut Document<'_>, folder: &Path) -> Result<Self, ConfigError> {
        let read =
            document.named_list("mcp", |table| Ok(table.finish::<ServerConfig>(ServerConfig::check)?.placed(folder)));
        Ok(Self { servers: read?, ..Self::default() })
    }

    /// Adds what the flags and the environment say.
    pub fn apply(&mut self, flags: &Flags) -> Result<(), ConfigError> {
        let switched_off = match variable("ENABLE_MCP_TOOLS").map(|text| text.to_lowercase()).as_deref() {
            None | Some("true" | "1" | "yes" | "on") => false,
            Some("false" | "0" | "no" | "off") => true,
            Some(_) => return Err(ConfigError("ENABLE_MCP_TOOLS: expected true or false".into())),
        };
        self.off = flags.no_mcp || (switched_off && flags.mcp.is_empty());
        self.file = variable(FILE_VARIABLE).and_then(|path| std::path::absolute(path).ok());
        for (at, flag) in flags.mcp.iter().enumerate() {
            let (name, url) = match flag.split_once('=') {
                Some((name, url)) if !name.contains(':') => (name.to_owned(), url),
                _ if at == 0 => ("mcp".to_owned(), flag.as_str()),
                _ => (format!("mcp{}", at + 1), flag.as_str()),
            };
            let config = ServerConfig::from_json(json!({ "url": url }));
            let config = config.map_err(|problem| ConfigError(format!("--mcp: {problem}")))?;
            self.servers.retain(|server| server.name != name);
            self.servers.push(Named { name, config });
        }
        Ok(())
    }

    /// The servers to use now, and by name what is wrong in the JSON file.
    pub fn current(&self) -> (Vec<Named<ServerConfig>>, BTreeMap<String, String>) {
        let (mut servers, mut errors) = (self.servers.clone(), BTreeMap::new());
        if self.off {
            return (Vec::new(), errors);
        }
        if let Some(file) = &self.file {
            let folder = file.parent().unwrap_or(file);
            document::begin_in(folder);
            let entries = entries(file).unwrap_or_else(|problem| {
                errors.insert(FILE_VARIABLE.into(), problem);
                Map::new()
            });
            for (name, entry) in entries {
                if servers.iter().any(|server| server.name == name) {
                    continue;
                }
                match shared_entry(entry) {
                    Ok(Some(config)) => servers.push(Named { name, config: config.placed(folder) }),
                    Ok(None) => {}
                    Err(problem) => drop(errors.insert(name, format!("in {}: {problem}", file.display()))),
                }
            }
        }
        servers.retain(|server| server.config.is_enabled());
        (servers, errors)
    }

    /// The secrets' files that the JSON file names now, also for servers that are off or wrongly given.
    pub(super) fn secret_files(&self) -> Vec<PathBuf> {
        let Some(file) = &self.file else { return Vec::new() };
        document::begin_in(file.parent().unwrap_or(file));
        let path_of = |secret: &Value| -> Option<PathBuf> {
            let mut path = secret.get("file")?.clone();
            expand(&mut path).ok()?;
            Some(path.as_str()?.parse::<FilePath>().ok()?.0)
        };
        let (entries, mut paths) = (entries(file).unwrap_or_default(), Vec::new());
        for field in entries.values().filter_map(Value::as_object).flat_map(|entry| entry.values()) {
            // `env` and `headers` hold theirs one level down.
            let inner = field.as_object().into_iter().flat_map(|secrets| secrets.values());
            paths.extend(inner.chain([field]).filter_map(path_of));
        }
        paths
    }
}

fn entries(file: &Path) -> Result<Map<String, Value>, String> {
    let text = read_text(file).map_err(|error| error.0)?;
    let json: Value = serde_json::from_str(&text).map_err(|error| format!("{}: {error}", file.display()))?;
    let servers = ["mcpServers", "servers"].iter().find_map(|key| json.get(key)?.as_object().cloned());
    servers.ok_or_else(|| format!("{} has no object `mcpServers` or `servers`", file.display()))
}

/// Other clients read the file too, so a key that Postroom does not know is passed over.
pub(super) fn shared_entry(entry: Value) -> Result<Option<ServerConfig>, String> {
    let Value::Object(entry) = entry else { return Err("expected an object".into()) };
    if entry.get("enabled") == Some(&json!(false)) || entry.get("disabled") == Some(&json!(true)) {
        return Ok(None);
    }
    let (schema, mut ours) = (schemars::schema_for!(ServerConfig), Map::new());
    for (key, mut value) in entry {
        let key = match key.as_str() {
            "cwd" => "working_dir",
            "type" => "transport",
            other => other,
        };
        if !value.is_null() && schema.get("properties").is_some_and(|known| known.get(key).is_some()) {
            expand(&mut value)?;
            ours.insert(key.into(), value);
        }
    }
    ServerConfig::from_json(ours.into()).map(Some)
}

/// Replaces each `${NAME}` and `${NAME:-default}`, and makes text of numbers.
pub(super) fn expand(value: &mut Value) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(expand),
        Value::Object(fields) => fields.values_mut().try_for_each(expand),
        Value::Number(number) => {
            *value = number.to_string().into();
            Ok(())
        }
        Value::String(text) => {
            let (mut done, mut rest) = (String::new(), text.as_str());
            while let Some((before, (inner, after))) =
                rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
            {
                let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, or)| (name, Some(or)));
                let found = variable(name.trim_start_matches("env:")).or(default.map(String::from));
                done.push_str(before);
                done.push_str(
                    &found.ok_or_else(|| format!("the variable {name} is not set; set it, or put it in .env"))?,
                );
                rest = after;
            }
            done.push_str(rest);
            *text = done;
            Ok(())
        }
        _ => Ok(()),
    }
}
