//! From the installation's configuration to the run's.

use crate::config::source::SourceConfig;
use crate::config::{Config, ConfigError, Named};

/// Unipile accounts that the command line names.
#[derive(Debug, Default, PartialEq)]
pub struct Accounts {
    pub listen: Option<String>,
    pub sender: Option<String>,
    pub calendar: Option<String>,
}

/// Leaves the source that listens and, after it, the one that sends, if that is another. Both start from now.
///
/// A configuration without sources stays so, and its run is blocked.
pub fn narrow(config: &mut Config, name: Option<&str>, accounts: Accounts) -> Result<(), ConfigError> {
    if config.sources.is_empty() && name.is_none() {
        return Ok(());
    }
    let mut source = choose(config, name)?.clone();
    match &mut source.config {
        SourceConfig::Imap(imap) if accounts == Accounts::default() => imap.start = crate::config::value::Start::Now,
        _ => return Err(ConfigError(format!("the account flags are for Unipile, which `{}` is not", source.name))),
    }
    config.sources = vec![source];
    Ok(())
}

fn choose<'a>(config: &'a Config, name: Option<&str>) -> Result<&'a Named<SourceConfig>, ConfigError> {
    let able: Vec<_> = config.sources.iter().filter(|source| can_send(&source.config)).collect();
    let names = able.iter().map(|source| source.name.as_str()).collect::<Vec<_>>().join(", ");
    let needs = "the acceptance run needs a Unipile source, or an IMAP source with `smtp`";
    let problem = match (name, able.as_slice()) {
        (None, [only]) => return Ok(only),
        (None, []) => needs.to_owned(),
        (None, _) => format!("choose a source with `--source`: {names}"),
        (Some(name), _) => match able.iter().find(|source| source.name == name) {
            Some(source) => return Ok(source),
            None if config.source_names().contains(&name) => format!("`{name}` cannot send; {needs}"),
            None if able.is_empty() => format!("no source is named `{name}`; {needs}"),
            None => format!("no source is named `{name}`; choose from: {names}"),
        },
    };
    Err(ConfigError(problem))
}

fn can_send(source: &SourceConfig) -> bool {
    match source {
        SourceConfig::Imap(imap) => imap.smtp().is_some(),
        _ => false,
    }
}

/// The hosts, logins, addresses and ids in a narrowed configuration.
pub(super) fn private_values(config: &Config) -> Vec<String> {
    let mut values = config.owner.addresses.clone();
    values.extend(config.owner.name.clone());
    for source in &config.sources {
        if let SourceConfig::Imap(imap) = &source.config {
            values.extend([imap.endpoint().host.0, imap.username.clone()]);
            values.extend(
                imap.smtp().into_iter().flat_map(|smtp| [Some(smtp.endpoint().host.0), smtp.username]).flatten(),
            );
        }
    }
    values
}
