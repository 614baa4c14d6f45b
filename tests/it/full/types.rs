//! A package's TypeScript types, as JSON Schemas to check values against.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use jsonschema::Validator;
use serde_json::Value;

use crate::support::process::run;

pub struct Types {
    modules: PathBuf,
    file: &'static str,
    /// Each takes seconds to generate.
    known: HashMap<String, Validator>,
}

impl Types {
    /// `file` is a declaration file in one of the packages that `tests/run --full` installs.
    pub fn declared_in(file: &'static str) -> Self {
        let modules = PathBuf::from(std::env::var_os("POSTROOM_TEST_NODE_MODULES").expect("run `tests/run --full`"));
        Self { modules, file, known: HashMap::new() }
    }

    /// Each way in which `value` is not of the type `name`. A property that the type lacks is one.
    pub fn faults(&mut self, name: &str, value: &Value) -> Vec<String> {
        let validator = self.known.entry(name.into()).or_insert_with(|| {
            let mut generator = Command::new(self.modules.join(".bin/ts-json-schema-generator"));
            generator.args(["--no-type-check", "--type", name, "--path"]).arg(self.modules.join(self.file));
            jsonschema::validator_for(&serde_json::from_str(&run(&mut generator)).unwrap()).unwrap()
        });
        validator.iter_errors(value).map(|error| format!("{name}{}: {error}", error.instance_path())).collect()
    }

    #[track_caller]
    pub fn check(&mut self, name: &str, value: &Value) {
        assert_eq!(self.faults(name, value), [""; 0], "{value}");
    }
}
