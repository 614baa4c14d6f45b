//! The channels that the usual variables imply.

use std::path::Path;

use toml::{Table, Value};

use super::{secret, variable};
use crate::config::document::Document;
use crate::config::notify::ChannelConfig;
use crate::config::value::Host;
use crate::config::{ConfigError, Named};

/// A `[[notify]]` entry, or what its variables lack.
type Entry = Result<Table, String>;

/// The text of the entries that work, and what is wrong with each of the others, which must not stop any command.
pub fn channels(folder: &Path) -> (String, Vec<Named<String>>) {
    let smtp =
        variable("SMTP_HOST").is_some() || (!any(&["SENDGRID_API_KEY"]) && any(&["SMTP_USERNAME", "SMTP_PASSWORD"]));
    let entries = [
        ("email", "the SMTP_ variables", smtp.then(email)),
        ("sendgrid", "SMTP_FROM_EMAIL", (!smtp && any(&["SENDGRID_API_KEY"])).then(sendgrid)),
        ("discord", "DISCORD_WEBHOOK_URL", webhook("DISCORD_WEBHOOK_URL")),
        ("slack", "SLACK_WEBHOOK_URL", webhook("SLACK_WEBHOOK_URL")),
        (
            "telegram",
            "the TELEGRAM_ variables",
            any(&["TELEGRAM_BOT_TOKEN", "TELEGRAM_DEFAULT_CHAT_ID"]).then(telegram),
        ),
    ];
    let (mut complete, mut kinds, mut incomplete) = (String::new(), Vec::new(), Vec::new());
    for (kind, variables, entry) in entries {
        let Some(entry) = entry else { continue };
        match entry.and_then(|entry| checked(kind, entry, folder).map_err(|e| format!("{e}; check {variables}"))) {
            Ok(text) => {
                complete += &text;
                kinds.push(kind);
            }
            Err(flaw) => {
                incomplete.push(Named { name: kind.into(), config: format!("the channel `{kind}` is off: {flaw}") })
            }
        }
    }
    // By default only the chats are asked for approval.
    if any(&["HITL_ADMIN_EMAIL"]) && kinds.iter().any(|kind| matches!(*kind, "email" | "sendgrid")) {
        kinds.retain(|kind| *kind != "discord");
        complete += &format!("[approvals]\nnotify = {}\n", Value::from(kinds));
    }
    (complete, incomplete)
}

fn checked(kind: &str, mut entry: Table, folder: &Path) -> Result<String, ConfigError> {
    entry.insert("kind".into(), kind.into());
    let text = Table::from_iter([("notify".into(), Value::Array(vec![entry.into()]))]).to_string();
    Document::parse(&text, None, folder)?.named_list("notify", ChannelConfig::read)?;
    Ok(text)
}

fn email() -> Entry {
    let host = required("SMTP_HOST")?;
    let mut entry = addressing(variable("SMTP_USERNAME"))?;
    let port = variable("SMTP_PORT").map(|port| port.parse::<u16>()).transpose();
    let port = port.map_err(|_| "SMTP_PORT is not a port, such as 587")?;
    entry.extend(port.map(|port| ("port".into(), i64::from(port).into())));
    // A relay on this machine seldom has a certificate that could be verified.
    if Host(host.to_ascii_lowercase()).is_loopback() && port != Some(465) {
        entry.insert("tls".into(), "none".into());
    }
    entry.insert("host".into(), host.into());
    if any(&["SMTP_USERNAME", "SMTP_PASSWORD"]) {
        entry.insert("username".into(), required("SMTP_USERNAME")?.into());
        entry.insert("password".into(), required_secret("SMTP_PASSWORD")?);
    }
    Ok(entry)
}

fn sendgrid() -> Entry {
    let mut entry = addressing(None)?;
    entry.insert("api_key".into(), required_secret("SENDGRID_API_KEY")?);
    Ok(entry)
}

fn addressing(login: Option<String>) -> Entry {
    let login = login.filter(|login| login.parse::<lettre::Address>().is_ok());
    let from = required("SMTP_FROM_EMAIL").or_else(|missing| login.ok_or(missing))?;
    let to = variable("HITL_ADMIN_EMAIL").unwrap_or_else(|| from.clone());
    Ok(Table::from_iter([("from".into(), from.into()), ("to".into(), to.into())]))
}

fn webhook(name: &str) -> Option<Entry> {
    secret(name).map(|url| Ok(Table::from_iter([("url".into(), url)])))
}

/// Never a source: polling would take the bot's updates away from whatever else uses it.
fn telegram() -> Entry {
    let (token, chat) = (required_secret("TELEGRAM_BOT_TOKEN")?, required("TELEGRAM_DEFAULT_CHAT_ID")?);
    let chat = chat.parse::<i64>().map_or_else(|_| chat.as_str().into(), Value::from);
    Ok(Table::from_iter([("token".into(), token), ("chat_id".into(), chat)]))
}

fn any(names: &[&str]) -> bool {
    names.iter().any(|name| variable(name).is_some())
}

fn required(name: &str) -> Result<String, String> {
    variable(name).ok_or_else(|| missing(name))
}

fn required_secret(name: &str) -> Result<Value, String> {
    secret(name).ok_or_else(|| missing(name))
}

fn missing(name: &str) -> String {
    format!("{name} is not set; set it, or put it in .env")
}
