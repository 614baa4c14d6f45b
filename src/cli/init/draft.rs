//! The file that `init` is about to write, and the secrets that stay out of it.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::Result;

use super::ask::Asker;
use crate::config::{self, ConfigError};

pub const HEAD: &str = r#"# Postroom's configuration. Its secrets are in .env beside it. After an edit, run `postroom config check`.

# "shadow" decides and records, and changes nothing; "act" does the work. `postroom mode` switches.
mode = "shadow"
"#;

pub struct Draft {
    pub text: String,
    /// By variable: what `.env` holds, and what has been typed since.
    pub secrets: BTreeMap<String, String>,
    /// The variables that the text names.
    pub used: Vec<String>,
    /// What the names of the variables begin with from here on.
    pub prefix: String,
    /// What to say once the file is written.
    pub notes: Vec<String>,
}

impl Draft {
    pub fn new(secrets: BTreeMap<String, String>) -> Self {
        Self { text: String::new(), secrets, used: Vec::new(), prefix: String::new(), notes: Vec::new() }
    }

    pub fn table(&mut self, comment: &str, header: &str) {
        self.text += &format!("\n# {comment}\n{header}\n");
    }

    /// Explains what the operator must know even if no question is asked.
    pub fn tell(&mut self, asker: &Asker, text: &str) {
        if asker.asks { asker.explain(text) } else { self.notes.push(text.into()) }
    }

    /// `value` is TOML.
    pub fn set(&mut self, key: &str, value: impl Display) {
        self.text += &format!("{key} = {value}\n");
    }

    pub fn set_text(&mut self, key: &str, text: &str) {
        self.set(key, quoted(text));
    }

    /// Takes the secret from its variable, or else asks for it.
    pub fn set_secret(
        &mut self,
        asker: &Asker,
        (key, variable, question): (&str, &str, &str),
        check: impl Fn(&str) -> Result<(), String>,
    ) -> Result<()> {
        let variable = &self.refer(key, variable);
        let given = match config::variable(variable) {
            Some(value) => {
                asker.explain(&format!("Using {variable} from the environment."));
                check(&value).map_err(|problem| ConfigError(format!("{variable}: {problem}")))?;
                Some(value)
            }
            None if asker.asks => asker.secret(question, self.secrets.contains_key(variable), check)?,
            None => None,
        };
        self.secrets.extend(given.map(|value| (variable.into(), value)));
        Ok(())
    }

    /// Returns the variable's whole name.
    pub fn refer(&mut self, key: &str, variable: &str) -> String {
        let variable = format!("{}{variable}", self.prefix);
        self.set(key, format!("{{ env = \"{variable}\" }}"));
        if !self.used.contains(&variable) {
            self.used.push(variable.clone());
        }
        variable
    }
}

pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}
