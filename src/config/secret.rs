//! A secret, or where to get it. It is fetched when first needed, so that `log` runs no password manager.

use std::fmt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::{self, MapAccess, Visitor};
use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;

use super::environment::variable;
use super::value::FilePath;
use super::{document, locate};
use crate::domain::failure::Failure;
use crate::domain::scrub;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone)]
pub enum Secret {
    Literal(SecretString),
    Env(String),
    /// Read at each use, so that a replaced file takes effect without a restart.
    File(PathBuf),
    /// Run once, in the configuration's folder.
    Command {
        words: Vec<String>,
        folder: PathBuf,
        output: Arc<OnceCell<SecretString>>,
    },
}

impl Secret {
    pub async fn reveal(&self) -> Result<SecretString, Failure> {
        match self {
            Self::Literal(text) => accept(text.expose_secret(), "a secret in the configuration"),
            Self::Env(name) => match std::env::var(name) {
                Ok(text) => accept(&text, &format!("the variable {name}")),
                Err(_) => Err(Failure::blocked(format!("the variable {name} is not set; set it, or put it in .env"))),
            },
            Self::File(path) => match locate::read_small_text(path) {
                Ok(text) => accept(&text, &path.display().to_string()),
                Err(e) => Err(Failure::blocked(format!("cannot read the secret in {}: {e}", path.display()))),
            },
            Self::Command { words, folder, output } => output.get_or_try_init(|| run(words, folder)).await.cloned(),
        }
    }

    /// The value, where it can be had without reading a file or running a command.
    pub fn at_hand(&self) -> Option<SecretString> {
        match self {
            Self::Literal(text) => Some(text.expose_secret().trim().into()),
            Self::Env(name) => variable(name).map(|value| value.as_str().into()),
            Self::File(_) | Self::Command { .. } => None,
        }
    }
}

fn accept(text: &str, origin: &str) -> Result<SecretString, Failure> {
    let text = text.trim();
    if text.is_empty() {
        return Err(Failure::blocked(format!("{origin} is empty; put the credential there")));
    }
    scrub::register(text);
    Ok(text.into())
}

async fn run(words: &[String], folder: &PathBuf) -> Result<SecretString, Failure> {
    let (program, arguments) = words.split_first().ok_or_else(|| Failure::blocked("a secret's command is empty"))?;
    let output = async {
        let mut child = tokio::process::Command::new(program)
            .args(arguments)
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let mut text = String::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES + 1).read_to_string(&mut text).await?;
        }
        if text.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(std::io::Error::other(format!("it prints more than {} KiB", MAX_OUTPUT_BYTES >> 10)));
        }
        let status = child.wait().await?;
        if status.success() { Ok(text) } else { Err(std::io::Error::other(status.to_string())) }
    };
    match tokio::time::timeout(COMMAND_TIMEOUT, output).await.unwrap_or_else(|late| Err(late.into())) {
        Ok(text) => accept(&text, &format!("the output of `{program}`")),
        Err(e) => Err(Failure::blocked(format!("`{program}` gave no secret ({e}); run it by hand to see why"))),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reference {
    env: Option<String>,
    file: Option<FilePath>,
    command: Option<Vec<String>>,
}

const FORMS: &str =
    r#"a secret is "text", { env = "NAME" }, { file = "path" } or { command = ["program", "argument"] }"#;

struct SecretVisitor;

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_str<E>(self, text: &str) -> Result<Secret, E> {
        Ok(Secret::Literal(text.into()))
    }

    // The default errors for numbers would print the number, which is the secret without its quotes.
    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Secret, E> {
        Err(E::custom(FORMS))
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<Secret, E> {
        Err(E::custom(FORMS))
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Secret, E> {
        Err(E::custom(FORMS))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
        match Reference::deserialize(de::value::MapAccessDeserializer::new(map))? {
            Reference { env: Some(name), file: None, command: None } => Ok(Secret::Env(name.trim().into())),
            Reference { env: None, file: Some(path), command: None } => Ok(Secret::File(path.0)),
            Reference { env: None, file: None, command: Some(words) } if !words.is_empty() => {
                Ok(Secret::Command { words, folder: document::folder(), output: Arc::default() })
            }
            _ => Err(de::Error::custom(FORMS)),
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor).inspect(document::note_secret)
    }
}
