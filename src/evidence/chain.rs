//! The hash chain: a link is SHA-256(previous link ‖ SHA-256(the entry's stored bytes)).

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, SubsecRound, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::entry::{Entry, Fact};

/// A plain SHA-256, shown in lower-case hex. Only what is already redacted may be hashed this way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = "^[0-9a-f]{64}$"))]
pub struct Sha(pub [u8; 32]);

impl Sha {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for Sha {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl TryFrom<String> for Sha {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Sha> for String {
    fn from(sha: Sha) -> Self {
        sha.to_string()
    }
}

/// The end of a chain. An empty chain has `n` 0 and a link of zeros.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Head {
    pub n: u64,
    pub link: Sha,
}

impl Head {
    /// Moves past an entry whose bytes have this digest.
    pub fn advance(&mut self, digest: Sha) {
        self.n += 1;
        self.link = Sha(Sha256::new().chain_update(self.link.0).chain_update(digest.0).finalize().into());
    }

    /// Serialises `fact`, for the only time, as the next entry.
    pub fn append(&mut self, at: DateTime<Utc>, fact: Fact) -> serde_json::Result<Record> {
        let entry = serde_json::to_string(&Entry { n: self.n + 1, at: at.trunc_subsecs(3), fact })?;
        self.advance(Sha::of(&entry));
        Ok(Record { n: self.n, link: self.link, entry })
    }
}

/// An entry as it is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub n: u64,
    pub link: Sha,
    /// JSON on one line.
    pub entry: String,
}
