//! The identities of an account and of its messages.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::sql::params;
use super::{Arrival, Digest, Sighting, Store};
use crate::domain::id::{AccountId, KeyedHash, MessageId};
use crate::domain::message::{EventType, Format};
use crate::domain::place::Place;
use crate::evidence::keys::Keys;
use crate::mail::{self, Fingerprint, Heading};

/// An account, which gives its messages their identities.
#[derive(Debug, Clone)]
pub struct Account {
    pub id: AccountId,
    keys: Arc<Keys>,
}

impl Store {
    /// Where a folder lay when this installation first had it. It is known by its full `path`, and by its path `inside`
    /// the configuration's folder.
    pub async fn first_path(&self, path: &Path, inside: Option<&Path>) -> Result<String> {
        let (mut first, mut new_names) = (None, Vec::new());
        for name in inside.into_iter().chain([path]).map(|known| format!("first path of {}", known.display())) {
            match self.read("SELECT value FROM settings WHERE name = $1", params![name.as_str()]).await?.pop() {
                Some(row) => first = first.or(Some(row.get("value")?)),
                None => new_names.push(name),
            }
        }
        let first = first.unwrap_or_else(|| path.display().to_string());
        for name in new_names.into_iter().filter(|_| !self.is_damaged) {
            let sql = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING";
            self.writer.fetch(sql, params![name, first.as_str()]).await?;
        }
        Ok(first)
    }
}

impl Account {
    /// `name` must stay the same for as long as the account does, and differ between services.
    pub fn new(keys: &Arc<Keys>, name: &str) -> Self {
        Self { id: AccountId::derive(&[keys.hash("account", name).as_str()]), keys: keys.clone() }
    }

    /// `content` is whatever is equal for two sightings of one message, and differs for two messages.
    pub fn message_id(&self, content: impl AsRef<[u8]>) -> MessageId {
        MessageId::derive(&[self.id.as_str(), self.keys.hash("message", content).as_str()])
    }

    /// The identity that this mail has, or would have.
    pub fn identity(&self, raw: &[u8]) -> MessageId {
        self.message_id(mail::fingerprint(raw).content)
    }

    /// `header` may also be the whole mail, and `size` is the whole mail's.
    pub fn heading(&self, header: &[u8], size: u64) -> Option<Digest> {
        Heading::read(header, size).map(|heading| self.digest("heading", &heading.hash))
    }

    /// `key` is the mail's in its driver's listing.
    pub fn sighting(&self, key: &str, heading: Option<&Heading>) -> Sighting {
        let heading = heading.map(|heading| self.digest("heading", &heading.hash));
        Sighting { key: self.key(key), heading }
    }

    pub fn key(&self, key: &str) -> Digest {
        self.digest("inbox key", key.as_bytes())
    }

    fn digest(&self, purpose: &'static str, value: &[u8]) -> Digest {
        let hash = self.keys.hash(purpose, [self.id.as_str().as_bytes(), value].concat());
        u64::from_str_radix(hash.as_str().get(..16).unwrap_or_default(), 16).unwrap_or_default().cast_signed()
    }

    /// The hash by which a draft is known to be unedited.
    pub fn draft_content(&self, raw: &[u8]) -> KeyedHash {
        self.keys.hash("draft", mail::fingerprint(raw).content)
    }

    /// A mail, given where it lies by its Message-ID.
    pub fn mail(&self, raw: Vec<u8>, place: impl FnOnce(Option<String>) -> Place) -> Arrival {
        let Fingerprint { content, delivery, message_id } = mail::fingerprint(&raw);
        Arrival {
            place: Some(place(message_id)),
            delivery: Some(self.keys.hash("delivery", delivery)),
            ..Arrival::new(self.message_id(content), EventType::EmailReply, Format::Mime, raw)
        }
    }
}
