//! `kind = "graph"`, as a source and as a calendar.

use std::sync::Arc;

use serde::Deserialize;
use url::Url;

use super::calendar::CalendarConfig;
use super::oauth::{Issuer, Login, OAuthConfig, Wanted};
use super::source::SourceConfig;
use super::value::{Period, Start, service_url};
use super::{Config, ConfigError};
use crate::domain::policy::Job;

const API_URL: &str = "https://graph.microsoft.com/v1.0";
const APPLICATION: &str = "https://graph.microsoft.com/.default";

/// A permission for the account's own mailbox, and the one for a mailbox that is shared with it.
type Permission = (&'static str, &'static str);
const READ: Permission = ("Mail.Read", "Mail.Read.Shared");
const WRITE: Permission = ("Mail.ReadWrite", "Mail.ReadWrite.Shared");
const SEND: Permission = ("Mail.Send", "Mail.Send.Shared");
const BUSY_TIMES: Permission = ("Calendars.Read", "Calendars.Read.Shared");
const RESPOND: Permission = ("Calendars.ReadWrite", "Calendars.ReadWrite.Shared");

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GraphConfig {
    /// The mailbox's own address, and not an alias.
    pub mailbox: String,
    oauth: OAuthConfig,
    /// The account that signs in, where the mailbox is shared with it.
    delegate: Option<String>,
    api_url: Option<String>,
    #[serde(default)]
    pub start: Start,
    pub poll: Option<Period>,
    pub timeout: Option<Period>,
    #[serde(skip)]
    pub oauth_login: Option<Arc<Login>>,
    #[serde(skip)]
    jobs: Vec<Job>,
    /// The mailboxes whose calendars are read with this sign-in.
    #[serde(skip)]
    calendars: Vec<String>,
}

impl GraphConfig {
    pub(super) fn with_jobs(self, jobs: Vec<Job>) -> Self {
        Self { jobs, ..self }
    }

    pub fn has_job(&self, job: Job) -> bool {
        self.jobs.contains(&job)
    }

    /// Every job but archiving can end in a reply.
    pub fn sends(&self) -> bool {
        self.jobs.iter().any(|job| *job != Job::Archive)
    }

    pub fn api_url(&self) -> Result<Url, String> {
        service_url(self.api_url.as_deref().unwrap_or(API_URL).trim_end_matches('/'), false)
            .map_err(|_| format!("`api_url` should look like {API_URL}"))
    }

    pub fn account(&self) -> String {
        format!("graph {}", self.mailbox.to_lowercase())
    }

    /// The least that the mailbox's jobs and its calendars need.
    pub fn permissions(&self) -> Vec<&'static str> {
        let signs_in = self.delegate.as_ref().unwrap_or(&self.mailbox);
        let at = |mailbox: &str, (own, shared): Permission| {
            if self.oauth.application || mailbox.eq_ignore_ascii_case(signs_in) { own } else { shared }
        };
        let meets = self.has_job(Job::Meetings);
        let mail = if meets || self.has_job(Job::Archive) { WRITE } else { READ };
        let wanted = [Some(mail), self.sends().then_some(SEND), meets.then_some(RESPOND)];
        let mut all: Vec<_> = wanted.into_iter().flatten().map(|permission| at(&self.mailbox, permission)).collect();
        for mailbox in &self.calendars {
            if !all.contains(&at(mailbox, RESPOND)) && !all.contains(&at(mailbox, BUSY_TIMES)) {
                all.push(at(mailbox, BUSY_TIMES));
            }
        }
        all
    }

    pub(super) fn wants_login(&mut self) -> Wanted<'_> {
        // Microsoft takes a scope that names no resource for one of Graph's.
        let scopes = if self.oauth.application {
            vec![APPLICATION]
        } else {
            self.permissions().into_iter().chain(["offline_access"]).collect()
        };
        Wanted {
            client: self.oauth.clone(),
            username: self.mailbox.clone(),
            delegate: self.delegate.clone(),
            scopes,
            login: &mut self.oauth_login,
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        check_address("mailbox", Some(&self.mailbox))?;
        check_address("delegate", self.delegate.as_ref())?;
        if self.oauth.provider != Issuer::Microsoft {
            return Err("a `graph` source signs in with `provider = \"microsoft\"`".into());
        }
        if self.oauth.application && self.delegate.is_some() {
            return Err("an application signs in as itself; remove `delegate`".into());
        }
        self.oauth.endpoints()?;
        self.api_url().map(drop)
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GraphCalendarConfig {
    /// The `graph` source whose sign-in to use. The default is the only one that fits.
    login: Option<String>,
    /// Whose calendar it is. The default is that source's mailbox.
    mailbox: Option<String>,
    /// The settings of that source, turned to the calendar's mailbox.
    #[serde(skip)]
    resolved: Option<Box<GraphConfig>>,
}

impl GraphCalendarConfig {
    pub(super) fn check(&self) -> Result<(), String> {
        check_address("mailbox", self.mailbox.as_ref())
    }

    pub fn resolve(&self) -> Result<&GraphConfig, ConfigError> {
        self.resolved.as_deref().ok_or_else(|| ConfigError(NEEDS_LOGIN.into()))
    }
}

const NEEDS_LOGIN: &str = "a `graph` calendar needs `login`, the name of the `graph` source whose sign-in it uses";

/// Settles which source each calendar signs in with, so that the source asks for the calendar's permission too.
pub(super) fn choose_logins(config: &mut Config) -> Result<(), ConfigError> {
    let graphs = config.sources.iter().filter(|source| matches!(source.config, SourceConfig::Graph(_)));
    let graphs: Vec<_> =
        graphs.map(|source| (source.name.clone(), config.person_of(&source.name).id.clone())).collect();
    for entry in &mut config.calendars {
        let CalendarConfig::Graph(calendar) = &mut entry.config else { continue };
        // With neither key, only a source of the same person can tell whose calendar is meant.
        let fits = |(name, person): &&(String, String)| match &calendar.login {
            Some(login) => login == name,
            None => calendar.mailbox.is_some() || *person == entry.owner,
        };
        let fitting: Vec<_> = graphs.iter().filter(fits).collect();
        let [(name, _)] = fitting.as_slice() else { return Err(ConfigError(NEEDS_LOGIN.into())) };
        calendar.login = Some(name.clone());
        for source in config.sources.iter_mut().filter(|source| source.name == *name) {
            if let SourceConfig::Graph(graph) = &mut source.config {
                let mailbox = calendar.mailbox.clone().unwrap_or_else(|| graph.mailbox.clone());
                graph.calendars.push(mailbox);
            }
        }
    }
    Ok(())
}

/// Gives each calendar its source's settings, once these hold the sign-in.
pub(super) fn lend_logins(config: &mut Config) {
    for entry in &mut config.calendars {
        let CalendarConfig::Graph(calendar) = &mut entry.config else { continue };
        let source = config.sources.iter().find(|source| Some(&source.name) == calendar.login.as_ref());
        if let Some(SourceConfig::Graph(source)) = source.map(|source| &source.config) {
            let mailbox = calendar.mailbox.clone().unwrap_or_else(|| source.mailbox.clone());
            calendar.resolved = Some(Box::new(GraphConfig { mailbox, ..(**source).clone() }));
        }
    }
}

fn check_address(key: &str, address: Option<&String>) -> Result<(), String> {
    match address.map(|address| address.parse::<lettre::Address>()) {
        Some(Err(_)) => Err(format!("`{key}` must be an address, such as support@example.com")),
        _ => Ok(()),
    }
}
