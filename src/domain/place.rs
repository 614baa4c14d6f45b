//! Where a mail lies.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::domain::failure::Failure;

/// Where a mail lies. This changes with each move, while its identity does not. Only its driver can read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    #[serde(rename = "in")]
    driver: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

/// A driver's own form of a place: a struct, which is stored, and so must go on reading what it once wrote.
pub trait DriverPlace: Serialize + DeserializeOwned {
    const DRIVER: &str;

    fn to_place(&self) -> Place {
        let fields = match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        };
        Place { driver: Self::DRIVER.into(), fields }
    }

    fn of(place: &Place) -> Result<Self, Failure> {
        let own = (place.driver == Self::DRIVER).then(|| Self::deserialize(&place.fields).ok()).flatten();
        own.ok_or_else(|| Failure::permanent(format!("the mail is not in a mailbox of the kind {}", Self::DRIVER)))
    }
}
