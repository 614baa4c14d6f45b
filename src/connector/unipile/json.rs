//! Reading Unipile's JSON, in which a field that is absent, null, empty or of another type is simply not there.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::Value;

pub trait Lenient {
    fn text(&self, key: &str) -> Option<&str>;
    fn flag(&self, key: &str) -> Option<bool>;
    fn list(&self, key: &str) -> &[Value];
    fn take_list(&mut self, key: &str) -> Option<Vec<Value>>;

    fn texts(&self, key: &str) -> Vec<&str> {
        self.list(key).iter().filter_map(Value::as_str).collect()
    }

    /// Some fields have one name in API v1 and another in v2.
    fn text_by(&self, keys: [&str; 2]) -> Option<&str> {
        keys.into_iter().find_map(|key| self.text(key))
    }

    fn time(&self, key: &str) -> Option<DateTime<Utc>> {
        DateTime::parse_from_rfc3339(self.text(key)?).ok().map(|time| time.to_utc())
    }
}

impl Lenient for Value {
    fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.as_bool()
    }

    fn list(&self, key: &str) -> &[Value] {
        self.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn take_list(&mut self, key: &str) -> Option<Vec<Value>> {
        self.get_mut(key)?.as_array_mut().map(std::mem::take)
    }
}

/// The only form that the mail routes accept: three decimals and a `Z`.
pub fn timestamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}
