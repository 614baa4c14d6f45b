//! An account's folders, and which of them hold a mail.

use serde_json::Value;

use super::api::{Client, Route};
use super::json::Lenient;
use super::refusal::lacks;
use crate::config::unipile::Version;
use crate::domain::failure::Failure;

pub const UNREAD: &str = "UNREAD";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(ascii_case_insensitive, serialize_all = "lowercase")]
pub enum Role {
    Inbox,
    Sent,
    Archive,
    #[strum(serialize = "drafts", serialize = "draft")]
    Drafts,
    Trash,
    #[strum(serialize = "spam", serialize = "junk")]
    Spam,
    Starred,
    All,
}

#[derive(Debug, Clone)]
pub struct Folder {
    pub name: String,
    /// The id by which a listing names it.
    pub provider_id: String,
    pub role: Option<Role>,
}

impl Folder {
    /// One of the labels that Gmail sets itself.
    pub fn is_system(&self) -> bool {
        let id = self.provider_id.as_str();
        self.role.is_some() || id.starts_with("CATEGORY_") || matches!(id, UNREAD | "IMPORTANT" | "CHAT")
    }
}

pub struct Folders {
    all: Vec<Folder>,
    pub inbox: Folder,
}

impl Folders {
    pub async fn read(client: Client<'_>) -> Result<Self, Failure> {
        let route = Route("GET /folders", &[]);
        let (items, id) = match client.api.version {
            Version::V1 => {
                (client.get(route, &[]).await?.take_list("items").ok_or_else(|| lacks(route, "items"))?, "provider_id")
            }
            Version::V2 => (client.first(usize::MAX, route, &[]).await?, "id"),
        };
        let folder = |item: &Value| {
            let name = item.text("name").or(item.text(id))?;
            let provider_id = item.text(id).unwrap_or(name);
            // Gmail's system labels, and IMAP's INBOX, have their role for an id.
            let role = item.text("role").and_then(|role| role.parse().ok()).or_else(|| system_role(provider_id));
            Some(Folder { name: name.into(), provider_id: provider_id.into(), role })
        };
        let all: Vec<_> = items.iter().filter_map(folder).collect();
        let inbox = all.iter().find(|folder| folder.role == Some(Role::Inbox)).cloned();
        let inbox = inbox.ok_or_else(|| {
            Failure::transient(
                "no folder in Unipile's answer to GET /folders has the `role` of an inbox; is the account a mailbox?",
            )
        })?;
        Ok(Self { all, inbox })
    }

    pub fn with_role(&self, role: Role) -> Option<&Folder> {
        self.all.iter().find(|folder| folder.role == Some(role))
    }

    /// What narrows a listing of API v1 to this role. `role` itself is missing from Unipile's schema, so it is the last resort.
    pub fn filter(&self, role: Role) -> (&'static str, &str) {
        self.with_role(role).map_or(("role", role.into()), |folder| ("folder", &folder.provider_id))
    }

    pub fn named(&self, name: &str) -> Option<&Folder> {
        self.all.iter().find(|folder| folder.name.eq_ignore_ascii_case(name))
    }

    /// The folders that hold `mail`, or `None` if it does not say. Its `role` alone misleads: in Gmail's inbox it is `all`.
    pub fn of(&self, mail: &Value) -> Option<Vec<Folder>> {
        ["folders", "folderIds"].iter().find(|key| mail.get(key).is_some_and(Value::is_array))?;
        let by_id = |id: &str| self.all.iter().find(|folder| folder.provider_id == id);
        let ids = mail.texts("folderIds");
        let mut found: Vec<_> = ids.iter().filter_map(|id| by_id(id)).cloned().collect();
        // Two folders can share a name, so names only stand in for ids that are missing or unknown.
        if found.len() < ids.len().max(mail.texts("folders").len()) {
            let names = Some(mail.texts("folders")).filter(|names| !names.is_empty()).unwrap_or(ids);
            for name in names {
                let unlisted = || Folder { name: name.into(), provider_id: name.into(), role: system_role(name) };
                let folder = by_id(name).or_else(|| self.named(name)).cloned().unwrap_or_else(unlisted);
                if !found.iter().any(|known| known.name == folder.name) {
                    found.push(folder);
                }
            }
        }
        Some(found)
    }

    pub fn holds(&self, role: Role, mail: &Value) -> bool {
        self.of(mail).is_some_and(|folders| folders.iter().any(|folder| folder.role == Some(role)))
    }

    pub fn is_discarded(&self, mail: &Value) -> bool {
        matches!(mail.text("role"), Some("trash" | "spam"))
            || self.holds(Role::Trash, mail)
            || self.holds(Role::Spam, mail)
    }

    pub fn in_inbox(&self, mail: &Value) -> bool {
        self.holds(Role::Inbox, mail) && !self.is_discarded(mail)
    }

    pub fn is_starred(&self, mail: &Value) -> bool {
        mail.text("role") == Some("starred") || self.holds(Role::Starred, mail)
    }
}

fn system_role(id: &str) -> Option<Role> {
    id.parse().ok().filter(|_| matches!(id, "INBOX" | "SENT" | "DRAFT" | "TRASH" | "SPAM" | "STARRED"))
}
