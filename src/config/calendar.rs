//! `[[calendar]]`.

use std::sync::Arc;

use serde::Deserialize;

use super::ConfigError;
use super::document::{Document, Table};
use super::graph::GraphCalendarConfig;
use super::oauth::Login;
use super::secret::Secret;
use super::unipile::UnipileCalendarConfig;
use super::value::{FilePath, Period, check_secret_url, one_or_more};
use crate::domain::person::OWNER;
use crate::domain::text::one_line;

const MAX_NAME_CHARS: usize = 64;

#[derive(Debug, Clone, strum::EnumDiscriminants, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[strum_discriminants(name(Kind), derive(strum::EnumString, strum::VariantNames), strum(serialize_all = "lowercase"))]
pub enum CalendarConfig {
    Ics(IcsConfig),
    CalDav(CalDavConfig),
    Unipile(UnipileCalendarConfig),
    Graph(GraphCalendarConfig),
}

/// One `[[calendar]]`.
#[derive(Debug, Clone)]
pub struct CalendarEntry {
    pub name: String,
    /// The id of the person whose calendar it is.
    pub owner: String,
    pub config: CalendarConfig,
}

/// The keys that every kind of calendar has.
#[derive(Deserialize, schemars::JsonSchema)]
pub(super) struct Common {
    /// The default is its kind.
    name: Option<String>,
    /// The id of the person whose calendar it is. The default is `owner`.
    owner: Option<String>,
}

pub(super) fn read(document: &mut Document<'_>) -> Result<Vec<CalendarEntry>, ConfigError> {
    let mut names = Vec::new();
    document.list("calendar", |mut table| {
        let Common { name, owner } = table.part(&["name", "owner"], |_| Ok(()))?;
        let config = CalendarConfig::read(table)?;
        let wanted = name.map_or_else(|| <&str>::from(&config).into(), |name| one_line(&name, MAX_NAME_CHARS));
        // Health is kept by name, and a file may have several calendars of one kind with none.
        let numbered = (2..).map(|number| format!("{wanted} {number}"));
        let name =
            std::iter::once(wanted.clone()).chain(numbered).find(|name| !names.contains(name)).unwrap_or_default();
        names.push(name.clone());
        Ok(CalendarEntry { name, owner: owner.unwrap_or_else(|| OWNER.into()), config })
    })
}

impl CalendarConfig {
    fn read(mut table: Table<'_>) -> Result<Self, ConfigError> {
        Ok(match table.kind()? {
            Kind::Ics => Self::Ics(table.finish(IcsConfig::check)?),
            Kind::CalDav => Self::CalDav(table.finish(CalDavConfig::check)?),
            Kind::Graph => Self::Graph(table.finish(GraphCalendarConfig::check)?),
            Kind::Unipile => Self::Unipile(table.finish(UnipileCalendarConfig::check)?),
        })
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IcsConfig {
    pub path: Option<FilePath>,
    pub url: Option<Secret>,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

impl IcsConfig {
    fn check(&self) -> Result<(), String> {
        match (&self.path, &self.url) {
            (Some(_), None) => Ok(()),
            (None, Some(url)) => check_secret_url(url, self.allow_plaintext),
            _ => Err("an `ics` calendar needs either `path` or `url`".into()),
        }
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CalDavConfig {
    /// The server, the account or one calendar.
    pub url: Secret,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// In place of a password: the IMAP source whose OAuth sign-in to use.
    pub(super) login: Option<String>,
    #[serde(skip)]
    pub oauth_login: Option<Arc<Login>>,
    /// The names of those that count. With none, all do.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub calendars: Vec<String>,
    pub timeout: Option<Period>,
    #[serde(default)]
    pub allow_plaintext: bool,
}

impl CalDavConfig {
    fn check(&self) -> Result<(), String> {
        if self.password.is_some() && self.login.is_some() {
            return Err("give `password` or `login`, not both".into());
        }
        if self.password.is_some() && self.username.is_none() {
            return Err("a `caldav` calendar with a `password` needs a `username`".into());
        }
        check_secret_url(&self.url, self.allow_plaintext)
    }
}
