//! The configuration that the services' usual variables imply, when there is no file.

mod channels;

use toml::{Table, Value, toml};

pub use self::channels::channels;

/// The text of that configuration. It names the variables that hold secrets, and never their values.
pub fn implied() -> String {
    let mut root = Table::new();
    root.insert("source".into(), Value::Array(unipile().into_iter().chain(github()).map(Value::Table).collect()));
    root.to_string()
}

/// The token alone means API v2. A DSN alone adds a source of API v1, which is then blocked for want of the token.
fn unipile() -> Option<Table> {
    variable("UNIPILE_DSN").or_else(|| variable("UNIPILE_ACCESS_TOKEN"))?;
    let mut source = toml! {
        kind = "unipile"
        token = { env = "UNIPILE_ACCESS_TOKEN" }
    };
    source.extend(secret("UNIPILE_DSN").map(|dsn| ("dsn".into(), dsn)));
    source.extend(variable("UNIPILE_API_URL").map(|url| ("api_url".into(), url.into())));
    source.extend(variable("UNIPILE_ACCOUNT_ID").map(|id| ("account_id".into(), id.into())));
    source.extend(secret("UNIPILE_WEBHOOK_SECRET").map(|secret| ("webhook_secret".into(), secret)));
    Some(source)
}

fn github() -> Option<Table> {
    let secret = secret("GITHUB_WEBHOOK_SECRET")?;
    Some(Table::from_iter([("kind".into(), "github".into()), ("webhook_secret".into(), secret)]))
}

/// A variable's value, trimmed, unless it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// `{ env = "NAME" }`, if that variable is set.
fn secret(name: &str) -> Option<Value> {
    variable(name).map(|_| Value::Table(Table::from_iter([("env".into(), name.into())])))
}
