//! `[[calendar]]`.

use serde::Deserialize;

use super::ConfigError;
use super::document::Table;
use super::secret::Secret;
use super::unipile::UnipileCalendarConfig;
use super::value::{FilePath, Period, check_secret_url};

#[derive(Debug, Clone, strum::EnumDiscriminants, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[strum_discriminants(name(Kind), derive(strum::EnumString, strum::VariantNames), strum(serialize_all = "lowercase"))]
pub enum CalendarConfig {
    Ics(IcsConfig),
    Unipile(UnipileCalendarConfig),
}

impl CalendarConfig {
    pub(super) fn read(mut table: Table<'_>) -> Result<Self, ConfigError> {
        // Sources and channels have names, so people give calendars one too.
        table.part::<serde::de::IgnoredAny>(&["name"], |_| Ok(()))?;
        Ok(match table.kind()? {
            Kind::Ics => Self::Ics(table.finish(IcsConfig::check)?),
            Kind::Unipile => Self::Unipile(table.finish(UnipileCalendarConfig::check)?),
        })
    }
}

#[derive(Debug, Clone, Deserialize)]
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
