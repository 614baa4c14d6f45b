//! `[[rule]]`, and the owner's patterns for order ids.

use regex::{Regex, RegexBuilder};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::ConfigError;
use super::document::Table;
use super::value::one_or_more;
use crate::domain::rule::Rule;
use crate::domain::verdict::Label;

const MAX_COMPILED_BYTES: usize = 1 << 20;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleConfig {
    /// Only the mail of these sources.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    source: Vec<String>,
    #[serde(default, deserialize_with = "lower_case")]
    #[schemars(with = "super::schema::OneOrMore")]
    sender: Vec<String>,
    #[serde(default, deserialize_with = "lower_case")]
    #[schemars(with = "super::schema::OneOrMore")]
    domain: Vec<String>,
    #[serde(default, deserialize_with = "lower_case")]
    #[schemars(with = "super::schema::OneOrMore")]
    list: Vec<String>,
    #[serde(default, deserialize_with = "lower_case")]
    #[schemars(with = "super::schema::OneOrMore")]
    subject: Vec<String>,
    #[serde(default)]
    keep: bool,
    label: Option<Label>,
}

impl RuleConfig {
    fn check(&self) -> Result<(), String> {
        let is_domain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let is_address = |text: &str| !text.contains('*') && text.parse::<lettre::Address>().is_ok();
        if [&self.source, &self.sender, &self.domain, &self.list, &self.subject].iter().all(|values| values.is_empty())
        {
            Err("a rule needs `sender`, `domain`, `list`, `subject` or `source`".into())
        } else if !self.keep && self.label.is_none() {
            Err("a rule needs `keep = true` or a `label`".into())
        } else if let Some(bad) = self.sender.iter().find(|sender| !is_address(sender)) {
            Err(format!("`{bad}` is not a bare address such as sam@example.com; for a whole domain, use `domain`"))
        } else if let Some(bad) = self.domain.iter().find(|domain| !is_domain(domain) || domain.starts_with('.')) {
            Err(format!("`{bad}` is not a domain such as example.com, which covers its subdomains too"))
        } else if let Some(bad) = self.list.iter().find(|list| list.contains(['<', '>', ' '])) {
            Err(format!("`{bad}` is not a list's id: give what stands between the angle brackets of List-Id"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn read(table: Table<'_>) -> Result<Rule, ConfigError> {
    let RuleConfig { source, sender, domain, list, subject, keep, label } = table.finish(RuleConfig::check)?;
    Ok(Rule { sources: source, senders: sender, domains: domain, lists: list, subjects: subject, keep, label })
}

/// An empty condition would match every mail.
pub(super) fn lower_case<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let values = one_or_more(deserializer)?;
    if values.is_empty() || values.iter().any(String::is_empty) {
        return Err(D::Error::custom("this is empty; give a value, or leave the key out"));
    }
    Ok(values.iter().map(|value| value.to_lowercase()).collect())
}

pub(super) fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Regex>, D::Error> {
    let compile = |pattern: &String| match RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build() {
        Ok(regex) if regex.is_match("") => Err(format!("the pattern `{pattern}` matches empty text")),
        Ok(regex) => Ok(regex),
        Err(error) => {
            let error = error.to_string();
            let problem = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Err(format!("`{pattern}` is not a usable regular expression: {problem}"))
        }
    };
    one_or_more(deserializer)?.iter().map(compile).collect::<Result<_, _>>().map_err(D::Error::custom)
}
