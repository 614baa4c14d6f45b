//! The run's search of its own entries for the private values that only it knows.

use std::collections::BTreeSet;

use serde_json::Value;

/// A shorter value, such as a host named `imap`, may well be one of the ledger's own words.
const SHORTEST: usize = 8;

#[derive(Debug)]
pub struct Search {
    sought: BTreeSet<String>,
    found: BTreeSet<String>,
}

impl Search {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let telling = |value: &String| value.len() >= SHORTEST || value.contains(['@', '.']);
        let sought = values.into_iter().filter(telling).map(|value| value.to_lowercase()).collect();
        Self { sought, found: BTreeSet::new() }
    }

    pub fn look_through(&mut self, entry: &Value) {
        match entry {
            Value::Object(fields) => fields.values().for_each(|field| self.look_through(field)),
            Value::Array(items) => items.iter().for_each(|item| self.look_through(item)),
            Value::String(text) => {
                let text = text.to_lowercase();
                self.found.extend(self.sought.iter().filter(|value| text.contains(*value)).cloned());
            }
            _ => {}
        }
    }

    /// How many values were sought, and how many of them found.
    pub fn counts(&self) -> (usize, usize) {
        (self.sought.len(), self.found.len())
    }
}
