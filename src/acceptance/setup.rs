//! From the installation's configuration to the run's.

use chrono::{TimeDelta, Utc};

use crate::config::calendar::{CalendarConfig, CalendarEntry};
use crate::config::policy::PolicyConfig;
use crate::config::source::SourceConfig;
use crate::config::unipile::{UnipileCalendarConfig, UnipileConfig};
use crate::config::value::Start;
use crate::config::{Config, ConfigError, Named};
use crate::domain::action::Mode;
use crate::domain::policy::Job;

/// Unipile and Graph list mail by the provider's clock, which may be behind ours.
const CLOCK_SLACK: TimeDelta = TimeDelta::minutes(2);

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
    keep_calendars(config, &source.name)?;
    // The owner's word is about real mail, and would keep the run's promotion from the archive.
    config.rules.rules.clear();
    config.triage.read_sent = false;
    // The run mails itself, and a colleague's mail is never archived.
    config.rules.no_colleagues = true;
    let mut sender = None;
    match &mut source.config {
        SourceConfig::Imap(imap) if accounts == Accounts::default() => imap.start = Start::Now,
        SourceConfig::Graph(graph) if accounts == Accounts::default() => {
            graph.start = Start::Instant(Utc::now() - CLOCK_SLACK);
        }
        SourceConfig::Unipile(unipile) => {
            unipile.start = Start::Instant(Utc::now() - CLOCK_SLACK);
            unipile.webhook_secret = None;
            unipile.jobs = Job::defaults(false);
            unipile.account_id = accounts.listen.or(unipile.account_id.take());
            sender = accounts.sender.filter(|id| Some(id.as_str()) != unipile.account_id()).map(|id| {
                // It only sends, as a mailbox does that answers complaints.
                let jobs = vec![Job::Complaints];
                let config = UnipileConfig { account_id: Some(id), archive_folder: None, jobs, ..(**unipile).clone() };
                Named { name: format!("{} (sender)", source.name), config: SourceConfig::Unipile(Box::new(config)) }
            });
            if let Some(id) = accounts.calendar {
                let calendar = UnipileCalendarConfig { account_id: Some(id), ..UnipileCalendarConfig::default() };
                let owner = config.person_of(&source.name).id.clone();
                config.calendars =
                    vec![CalendarEntry { name: "unipile".into(), owner, config: CalendarConfig::Unipile(calendar) }];
            }
        }
        _ => return Err(ConfigError(format!("the account flags are for Unipile, which `{}` is not", source.name))),
    }
    config.sources = std::iter::once(source).chain(sender).collect();
    Ok(())
}

/// The gates ask the same of every installation: one draft, one notification on each channel, and one archive.
pub fn drop_policies(config: &mut Config) {
    config.mode = Mode::Act;
    if let Some(source) = config.sources.first() {
        config.owner = config.policy(&source.name).person;
    }
    // The run's own mails are nobody's secret, and every channel must show that it works.
    let everywhere = PolicyConfig {
        notify: Some(config.channel_names().into_iter().map(String::from).collect()),
        ..PolicyConfig::default()
    };
    config.policies.values_mut().for_each(|policy| *policy = everywhere.clone());
    config.offers_drafts = false;
    config.routes.clear();
    config.timers.clear();
}

/// A `unipile` calendar borrows from the first Unipile source, which may be about to be left out.
fn keep_calendars(config: &mut Config, kept: &str) -> Result<(), ConfigError> {
    let lender = config.sources.iter().find(|source| matches!(source.config, SourceConfig::Unipile(_)));
    if lender.is_none_or(|lender| lender.name == kept) {
        return Ok(());
    }
    for calendar in &mut config.calendars {
        if let CalendarConfig::Unipile(own) = &mut calendar.config {
            *own = own.standalone(&config.sources)?;
        }
    }
    Ok(())
}

fn choose<'a>(config: &'a Config, name: Option<&str>) -> Result<&'a Named<SourceConfig>, ConfigError> {
    let able: Vec<_> = config.sources.iter().filter(|source| can_send(&source.config)).collect();
    let names = able.iter().map(|source| source.name.as_str()).collect::<Vec<_>>().join(", ");
    let needs = "the acceptance run needs a Graph or Unipile source, or an IMAP source with `smtp`";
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
        SourceConfig::Graph(graph) => graph.sends(),
        SourceConfig::Unipile(_) => true,
        _ => false,
    }
}
