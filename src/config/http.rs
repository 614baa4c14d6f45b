//! `[http]`: where the daemon listens, and who may call it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use serde::Deserialize;

use super::environment::variable;
use super::secret::Secret;
use super::{ConfigError, value};

/// In `data_dir`.
pub const TOKEN_FILE: &str = "token";
const TOKEN_VARIABLE: &str = "POSTROOM_TOKEN";

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HttpConfig {
    #[serde(deserialize_with = "value::listen_address")]
    #[schemars(with = "String")]
    pub listen: SocketAddr,
    pub token: Option<Secret>,
    pub tokens: Vec<ScopedToken>,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScopedToken {
    pub token: Secret,
    pub scope: TokenScope,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TokenScope {
    Events,
    Metrics,
    Mcp,
    /// As `mcp`, and it may answer requests for approval.
    McpApprover,
}

impl TokenScope {
    /// The scope whose routes it opens.
    pub fn of_routes(self) -> Self {
        if self == Self::McpApprover { Self::Mcp } else { self }
    }
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 8000).into(), token: None, tokens: Vec::new() }
    }
}

impl HttpConfig {
    /// The operator's token, unless it is left to the daemon to generate one.
    pub fn given_token(&self) -> Option<Secret> {
        self.token.clone().or_else(|| variable(TOKEN_VARIABLE).map(|_| Secret::Env(TOKEN_VARIABLE.into())))
    }

    /// None while the daemon has yet to generate it.
    pub fn operator_token(&self, data_dir: &Path) -> Option<Secret> {
        let generated = data_dir.join(TOKEN_FILE);
        self.given_token().or_else(|| generated.exists().then_some(Secret::File(generated)))
    }
}

// The variables are not clap's to read, since `.env` is loaded after the flags are parsed.
#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Address {
    /// The daemon's IP address [default: $AGENT_HOST, else `listen` under [http], else 127.0.0.1]
    #[arg(long, value_parser = host)]
    host: Option<IpAddr>,
    /// The daemon's port [default: $AGENT_PORT, else `listen` under [http], else 8000]
    #[arg(long)]
    port: Option<u16>,
}

impl Address {
    /// Puts the flags, or else the variables, over the file's address. Returns whether there were any.
    pub fn apply(&self, http: &mut HttpConfig) -> Result<bool, ConfigError> {
        let port = |text: &str| text.parse().map_err(|_| "expected a port from 0 to 65535");
        let (host, port) = (or_variable(self.host, "AGENT_HOST", host)?, or_variable(self.port, "AGENT_PORT", port)?);
        http.listen = SocketAddr::new(host.unwrap_or(http.listen.ip()), port.unwrap_or(http.listen.port()));
        Ok(host.is_some() || port.is_some())
    }
}

fn host(text: &str) -> Result<IpAddr, &'static str> {
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']']).parse().map_err(|_| "expected localhost or an IP address, such as 0.0.0.0")
}

fn or_variable<T>(
    flag: Option<T>,
    name: &str,
    parse: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<Option<T>, ConfigError> {
    match (flag, variable(name)) {
        (None, Some(text)) => parse(&text).map(Some).map_err(|problem| ConfigError(format!("{name}: {problem}"))),
        (flag, _) => Ok(flag),
    }
}
