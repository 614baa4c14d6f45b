//! Identifiers and hashes that reveal nothing, so that they may stand in a bundle.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// Hex digits in an id: 96 bits, which is short to type and never collides.
const ID_DIGITS: usize = 24;

/// An HMAC under the installation's key, in hex. Only `Keys::hash` makes one.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct KeyedHash(#[schemars(regex(pattern = "^[0-9a-f]{64}$"))] String);

impl KeyedHash {
    pub fn from_mac(mac: [u8; 32]) -> Self {
        Self(hex::encode(mac))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for KeyedHash {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self::from_mac)
    }
}

macro_rules! prefixed_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $pattern:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, utoipa::ToSchema)]
        #[serde(transparent)]
        #[schema(pattern = $pattern)]
        pub struct $name(#[schemars(regex(pattern = $pattern))] String);

        impl $name {
            /// The same parts always give the same id. One part must be unguessable.
            pub fn derive(parts: &[&str]) -> Self {
                Self(derive($prefix, parts))
            }

            pub fn parse(text: &str) -> Option<Self> {
                is_id($prefix, text).then(|| Self(text.to_owned()))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                Self::parse(text).ok_or_else(|| format!("expected an id that begins with {}", $prefix))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

prefixed_id!(
    /// A message's identity: its account and the keyed hash of its content.
    MessageId, "msg_", "^msg_[0-9a-f]{24}$"
);
prefixed_id!(
    /// An action, derived from its message, kind and destination, so that planning twice plans once.
    ActionId, "act_", "^act_[0-9a-f]{24}$"
);
prefixed_id!(
    /// A case, derived from the complaint that opened it.
    CaseId, "case_", "^case_[0-9a-f]{24}$"
);
prefixed_id!(
    /// An approval or a question.
    ApprovalId, "apr_", "^apr_[0-9a-f]{24}$"
);
prefixed_id!(
    /// A notification. It is the same on every channel and at every repeat.
    NotificationId, "ntf_", "^ntf_[0-9a-f]{24}$"
);
prefixed_id!(
    /// The mailbox or service account behind a source, whatever the source is named.
    AccountId, "acct_", "^acct_[0-9a-f]{24}$"
);
prefixed_id!(
    /// A timer.
    TimerId, "tmr_", "^tmr_[0-9a-f]{24}$"
);
prefixed_id!(
    /// One run of the agent.
    RunId, "run_", "^run_[0-9a-f]{24}$"
);
prefixed_id!(
    /// One call of a tool.
    CallId, "call_", "^call_[0-9a-f]{24}$"
);
prefixed_id!(
    /// A random stand-in for a person. Only a row in the store links the two.
    Pseudonym, "person_", "^person_[0-9a-f]{24}$"
);

fn derive(prefix: &str, parts: &[&str]) -> String {
    let mut hash = Sha256::new_with_prefix(prefix);
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let mut digits = hex::encode(hash.finalize());
    digits.truncate(ID_DIGITS);
    format!("{prefix}{digits}")
}

fn is_id(prefix: &str, text: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|digits| {
        digits.len() == ID_DIGITS && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    })
}

/// 128 random bits in hex.
pub fn random() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

/// Words from Postroom's own source code: a service's name, a route template, a capability.
///
/// It is made only from a `&'static str`, so nothing read at run time can become one.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Literal(Cow<'static, str>);

impl Literal {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&'static str> for Literal {
    fn from(words: &'static str) -> Self {
        Self(Cow::Borrowed(words))
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
