//! The schemas of the values that several keys share.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::secret::Secret;
use super::value::{Bytes, FilePath, Period};

macro_rules! described {
    ($($name:ident => $schema:tt),+ $(,)?) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

described! {
    FilePath => { "type": "string" },
    Period => { "type": ["string", "number"] },
    Bytes => { "type": ["string", "integer"] },
    Secret => { "type": ["string", "object"] },
}
