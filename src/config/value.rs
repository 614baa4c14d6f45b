//! The kinds of value that several keys share.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Utc};
use chrono_tz::Tz;
use secrecy::ExposeSecret;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::document;
use super::secret::Secret;

/// A value as it was typed, whether TOML took it for text, a number or a date.
fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => Ok(text.trim().to_owned()),
        toml::Value::Integer(number) => Ok(number.to_string()),
        toml::Value::Float(number) => Ok(number.to_string()),
        toml::Value::Datetime(date) => Ok(date.to_string()),
        other => Err(D::Error::custom(format!("expected one value, not this {}", other.type_str()))),
    }
}

pub fn optional_scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Scalar(#[serde(deserialize_with = "scalar")] String);

    Ok(Option::<Scalar>::deserialize(deserializer)?.map(|scalar| scalar.0))
}

macro_rules! deserialize_by_parsing {
    ($($name:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::config::value::parsed(deserializer)
            }
        }
    )+};
}
pub(super) use deserialize_by_parsing;

pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(deserializer: D) -> Result<T, D::Error> {
    scalar(deserializer)?.parse().map_err(D::Error::custom)
}

deserialize_by_parsing!(FilePath, Period, Bytes, Start, Host, Address);

/// A path from the file's folder, or from home after `~/`.
#[derive(Debug, Clone)]
pub struct FilePath(pub PathBuf);

impl FromStr for FilePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.strip_prefix("~/"), dirs::home_dir()) {
            _ if text.is_empty() => Err("the path is empty".into()),
            (Some(rest), Some(home)) => Ok(Self(home.join(rest))),
            _ => Ok(Self(document::folder().join(text))),
        }
    }
}

/// `30s`, `2 minutes`, or a bare number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period(pub Duration);

impl Period {
    /// Keeps all arithmetic on times far from overflow.
    const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);
    /// humantime panics on a sum of exactly 2^64 seconds, which no unit reaches with these few.
    const MAX_DIGITS: usize = 11;

    pub fn or_seconds(period: Option<Self>, default: u64) -> Duration {
        period.map_or(Duration::from_secs(default), |period| period.0)
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) if text.chars().filter(char::is_ascii_digit).count() > Self::MAX_DIGITS => None,
            Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
        };
        match duration {
            Some(duration) if (Duration::from_millis(1)..=Self::LONGEST).contains(&duration) => Ok(Self(duration)),
            _ => Err(format!("`{text}` is not a time span from 1ms to 10 years, such as 30s, 5m or 1h")),
        }
    }
}

/// `50MB`, `512 KiB`, or a bare number of bytes.
#[derive(Debug, Clone, Copy)]
pub struct Bytes(pub usize);

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let digits = lower.trim_end_matches(char::is_alphabetic);
        let unit = match lower.strip_prefix(digits) {
            Some("" | "b") => 1,
            Some("k" | "kb") => 1_000,
            Some("m" | "mb") => 1_000_000,
            Some("g" | "gb") => 1_000_000_000,
            Some("kib") => 1 << 10,
            Some("mib") => 1 << 20,
            Some("gib") => 1 << 30,
            _ => 0,
        };
        match digits.trim().parse::<usize>().ok().and_then(|n| n.checked_mul(unit)) {
            Some(bytes) if (1..=1_000_000_000_000).contains(&(bytes as u64)) => Ok(Self(bytes)),
            _ => Err(format!("`{text}` is not a size up to 1000GB, such as 50MB")),
        }
    }
}

/// Where a poller begins on its first run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Now,
    All,
    Day(NaiveDate),
    Instant(DateTime<Utc>),
}

impl Start {
    /// The earliest arrival to take. A day begins in the owner's `zone`.
    pub fn since(self, now: DateTime<Utc>, zone: Tz) -> Option<DateTime<Utc>> {
        match self {
            Self::Now => Some(now),
            Self::All => None,
            Self::Day(day) => {
                let midnight = day.and_time(NaiveTime::MIN);
                Some(midnight.and_local_timezone(zone).earliest().map_or(midnight.and_utc(), |time| time.to_utc()))
            }
            Self::Instant(time) => Some(time),
        }
    }
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "now" => Ok(Self::Now),
            "all" => Ok(Self::All),
            _ => (text.parse().map(Self::Day))
                .or_else(|_| text.parse().map(Self::Instant))
                .or_else(|_| written_day(text).map(Self::Day)),
        }
    }
}

fn written_day(text: &str) -> Result<NaiveDate, String> {
    let formats = ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y"];
    let days = formats.into_iter().filter_map(|format| NaiveDate::parse_from_str(text, format).ok());
    // A year of two digits would be taken at its word.
    let mut days: Vec<_> = days.filter(|day| day.year() >= 1970).collect();
    days.dedup();
    match days.as_slice() {
        [day] => Ok(*day),
        [one, other, ..] => Err(format!("`{text}` could be {one} or {other}; write one of those")),
        [] => Err(format!("`{text}` is not now, all, or a date such as 2027-01-31")),
    }
}

/// A mail address, with no name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address(pub String);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = text.trim().parse::<lettre::Address>();
        address.map(|it| Self(it.to_string())).map_err(|_| "give only the address, such as support@example.com".into())
    }
}

/// A host name or an IP address, in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host(pub String);

impl Host {
    pub fn is_loopback(&self) -> bool {
        self.0 == "localhost" || self.0.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }

    pub fn of(url: &Url) -> Self {
        Self(url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned())
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim_matches(['[', ']']);
        match (bare.parse::<IpAddr>(), url::Host::parse(text)) {
            (Ok(ip), _) => Ok(Self(ip.to_string())),
            (_, Ok(host)) => Ok(Self(host.to_string())),
            _ => Err("a host is a name such as mail.example.com, with no scheme; the port has its own key".into()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tls {
    #[serde(alias = "ssl", alias = "ssl/tls")]
    Implicit,
    Starttls,
    None,
}

/// How to reach an IMAP or SMTP server.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
    pub tls: Tls,
    pub ca_file: Option<FilePath>,
    pub pinned_certificate: Option<FilePath>,
}

impl Endpoint {
    pub fn check(&self, sends_credentials: bool, allow_plaintext: bool) -> Result<(), String> {
        if self.ca_file.is_some() && self.pinned_certificate.is_some() {
            return Err("give `ca_file` or `pinned_certificate`, not both".into());
        }
        if self.tls == Tls::None && sends_credentials && !self.host.is_loopback() && !allow_plaintext {
            return Err(format!("`tls = \"none\"` would send the password unencrypted; {PLAINTEXT_ADVICE}"));
        }
        Ok(())
    }
}

const PLAINTEXT_ADVICE: &str = "use TLS, or set `allow_plaintext = true`";

/// Parses a service's URL. The error does not quote it, since a URL may be a secret.
pub fn service_url(text: &str, allow_plaintext: bool) -> Result<Url, String> {
    let text = text.trim().strip_prefix("webcal://").map_or_else(|| text.to_owned(), |rest| format!("https://{rest}"));
    match Url::parse(&text) {
        Ok(url) if url.scheme() == "https" => Ok(url),
        Ok(url) if url.scheme() == "http" && (allow_plaintext || Host::of(&url).is_loopback()) => Ok(url),
        Ok(url) if url.scheme() == "http" => Err(format!("an http:// URL is not encrypted; {PLAINTEXT_ADVICE}")),
        _ => Err("the URL is not valid; it must begin with https://".into()),
    }
}

/// Checks a secret URL now if its value is at hand. Otherwise it is checked when it is used.
pub fn check_secret_url(url: &Secret, allow_plaintext: bool) -> Result<(), String> {
    url.at_hand().map_or(Ok(()), |url| service_url(url.expose_secret(), allow_plaintext).map(drop))
}

pub fn listen_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = scalar(deserializer)?.to_lowercase().replace("localhost", "127.0.0.1");
    text.trim_start_matches("http://")
        .trim_end_matches('/')
        .parse()
        .map_err(|_| D::Error::custom("expected an IP address and a port, such as 127.0.0.1:8000"))
}

/// One value or a list of them.
pub fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(values) => values.into_iter().map(scalar).collect(),
        value => scalar(value).map(|one| vec![one]),
    }
    .map_err(|e: toml::de::Error| D::Error::custom(e.message()))
}
