//! Finding the archive and the drafts, whose names depend on the server and its language.

use std::fmt;

use async_imap::imap_proto::{MailboxDatum, NameAttribute, Response};

use super::session::Session;
use super::wire::{self, quote};
use crate::config::source::ImapConfig;
use crate::domain::failure::Failure;

const MAX_FOLDERS: usize = 100_000;

/// For servers that mark no special use (RFC 6154). The first is the name of a folder that Postroom creates.
const ARCHIVE_NAMES: [&str; 7] = ["Archive", "Archives", "Archiv", "Archivo", "Archivio", "归档", "存档"];
const DRAFTS_NAMES: [&str; 7] = ["Drafts", "Draft", "Entwürfe", "Brouillons", "Borradores", "草稿箱", "草稿"];
const SENT_NAMES: [&str; 19] = [
    "Sent",
    "Sent Items",
    "Sent Messages",
    "Sent Mail",
    "Gesendet",
    "Gesendete Elemente",
    "Gesendete Objekte",
    "Envoyés",
    "Éléments envoyés",
    "Enviados",
    "Elementos enviados",
    "Itens Enviados",
    "Inviata",
    "Posta inviata",
    "Verzonden",
    "Verzonden items",
    "已发送",
    "已发送邮件",
    "送信済みアイテム",
];

/// Names are as the server spells them.
#[derive(Debug)]
pub struct Folders {
    pub inbox: String,
    /// Absent on Gmail when the owner hides All Mail.
    pub archive: Option<Folder>,
    pub drafts: Folder,
    pub sent: Folder,
    /// Gmail: folders are labels, and the archive is All Mail, which holds the inbox's mail too.
    pub labels: bool,
    /// The personal namespace on servers that keep every folder under the inbox.
    inbox_prefix: String,
    names: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Folder {
    pub name: String,
    pub exists: bool,
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", wire::readable(&self.name), if self.exists { "" } else { ", which will be created" })
    }
}

struct Listed {
    name: String,
    uses: Vec<NameAttribute<'static>>,
}

pub fn inbox_name(config: &ImapConfig) -> String {
    config.folder.as_deref().map_or("INBOX".into(), wire::encode_name)
}

impl Folders {
    /// The namespace is read off LIST, because the IMAP parser fails on an answer to NAMESPACE.
    pub async fn discover(session: &mut Session, config: &ImapConfig) -> Result<Self, Failure> {
        let (mut listed, mut inbox_prefix) = (Vec::new(), String::new());
        let special_use = session.can("SPECIAL-USE") && session.can("LIST-EXTENDED");
        let arguments = if special_use { r#""" "*" RETURN (SPECIAL-USE)"# } else { r#""" "*""# };
        let answer = session.command("LIST", arguments, |response| {
            let Response::MailboxData(MailboxDatum::List(folder)) = response else { return };
            if folder.name.eq_ignore_ascii_case("INBOX") {
                inbox_prefix = format!("INBOX{}", folder.delimiter.as_deref().unwrap_or("."));
            } else if !folder.name_attributes.contains(&NameAttribute::NoSelect) && listed.len() < MAX_FOLDERS {
                let uses = folder.name_attributes.iter().cloned().map(NameAttribute::into_owned).collect();
                // The parser leaves a quoted string's escapes in.
                listed.push(Listed { name: folder.name.replace("\\\"", "\"").replace("\\\\", "\\"), uses });
            }
        });
        answer.await?;
        // Other people's shared folders can be marked too, and lie deeper than the owner's own.
        listed.sort_by_key(|folder| folder.name.len());

        let existing = |folder: &Listed| Folder { name: folder.name.clone(), exists: true };
        let marked = |special| listed.iter().find(|folder| folder.uses.contains(&special)).map(existing);
        let under_inbox = !listed.is_empty() && listed.iter().all(|folder| folder.name.starts_with(&inbox_prefix));
        let named = |names: &[&str]| {
            let is = |folder: &Listed, name: &str| {
                let bare = folder.name.strip_prefix(&inbox_prefix).unwrap_or(&folder.name);
                [bare, &folder.name].iter().any(|spelling| spelling.eq_ignore_ascii_case(name))
            };
            let mut encoded = names.iter().map(|name| wire::encode_name(name));
            encoded.find_map(|name| listed.iter().find(|folder| is(folder, &name))).map_or_else(
                || {
                    let name = wire::encode_name(names.first().unwrap_or(&""));
                    let prefix =
                        if under_inbox && !name.starts_with(&inbox_prefix) { inbox_prefix.as_str() } else { "" };
                    Folder { name: format!("{prefix}{name}"), exists: false }
                },
                existing,
            )
        };

        // Elsewhere \All is a virtual folder, which nothing can be moved to.
        let gmail = session.can("X-GM-EXT-1")
            || listed
                .iter()
                .any(|folder| folder.name.starts_with("[Gmail]") && folder.uses.contains(&NameAttribute::All));
        let archive = match &config.archive_folder {
            Some(name) => Some(named(&[name])),
            None if gmail => marked(NameAttribute::All),
            None => marked(NameAttribute::Archive).or_else(|| Some(named(&ARCHIVE_NAMES))),
        };
        let labels = gmail
            && marked(NameAttribute::All).zip(archive.as_ref()).is_some_and(|(all, archive)| all.name == archive.name);
        let drafts = match &config.drafts_folder {
            Some(name) => named(&[name]),
            None => marked(NameAttribute::Drafts).unwrap_or_else(|| named(&DRAFTS_NAMES)),
        };
        let sent = match &config.sent_folder {
            Some(name) => named(&[name]),
            None => marked(NameAttribute::Sent).unwrap_or_else(|| named(&SENT_NAMES)),
        };
        let names = listed.into_iter().map(|folder| folder.name).collect();
        Ok(Self { inbox: inbox_name(config), archive, drafts, sent, labels, inbox_prefix, names })
    }

    pub fn exists(&self, name: &str) -> bool {
        let is_archive = self.archive.as_ref().is_some_and(|archive| archive.exists && archive.name == name);
        is_archive || self.names.iter().any(|listed| listed == name)
    }

    pub async fn ensure_archive(&mut self, session: &mut Session) -> Result<Option<String>, Failure> {
        match &mut self.archive {
            Some(archive) => archive.ensure(session, &self.inbox_prefix).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn ensure_drafts(&mut self, session: &mut Session) -> Result<String, Failure> {
        self.drafts.ensure(session, &self.inbox_prefix).await
    }
}

impl Folder {
    async fn ensure(&mut self, session: &mut Session, inbox_prefix: &str) -> Result<String, Failure> {
        if !self.exists {
            let created = session.command("CREATE", &quote(&self.name), |_| {}).await;
            if let Err(refused) = session.tolerate(created)? {
                // A mailbox with no folder yet does not show its namespace.
                let nested = format!("{inbox_prefix}{}", self.name);
                session.command("CREATE", &quote(&nested), |_| {}).await.map_err(|_| refused)?;
                self.name = nested;
            }
            // Many mail programs show only subscribed folders.
            let subscribed = session.command("SUBSCRIBE", &quote(&self.name), |_| {}).await;
            drop(session.tolerate(subscribed)?);
            self.exists = true;
        }
        Ok(self.name.clone())
    }
}
