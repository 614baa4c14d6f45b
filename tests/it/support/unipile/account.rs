//! An account's folders and mail, and their JSON.

use chrono::{DateTime, SecondsFormat, SubsecRound, Utc};
use mail_parser::{Address, MessageParser, MimeHeaders};
use serde_json::{Value, json};

use super::{Quirks, random_id};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Gmail,
    Outlook,
    Imap,
}

impl Provider {
    fn kind(self) -> &'static str {
        match self {
            Self::Gmail => "GOOGLE_OAUTH",
            Self::Outlook => "OUTLOOK",
            Self::Imap => "MAIL",
        }
    }
}

#[derive(Clone)]
pub struct Folder {
    pub name: String,
    pub provider_id: String,
    pub role: &'static str,
}

#[derive(Clone, Default)]
pub struct Email {
    pub id: String,
    pub provider_id: String,
    pub thread_id: String,
    pub message_id: String,
    pub date: DateTime<Utc>,
    /// By name.
    pub folders: Vec<String>,
    pub from: Value,
    pub to: Value,
    pub subject: String,
    pub html: String,
    pub plain: String,
    pub headers: Vec<(String, String)>,
    /// Each with its media type.
    pub attachments: Vec<(String, Vec<u8>)>,
    /// Left out of every listing, as if not indexed yet.
    pub unlisted: bool,
    /// Replaces fields of the JSON.
    pub patch: Value,
    /// How many more reads get an earlier state, and that state.
    pub(super) stale: Option<(u32, Option<Box<Email>>)>,
}

impl Email {
    pub(super) fn parse(raw: &[u8], date: DateTime<Utc>) -> Self {
        let mail = MessageParser::default().parse(raw).unwrap();
        let people = |list: Option<&Address>| -> Value {
            let person = |one: &mail_parser::Addr| json!({ "display_name": one.name(), "identifier": one.address() });
            list.iter().flat_map(|list| list.iter()).map(person).collect()
        };
        let calendars = mail.parts.iter().filter(|part| part.is_content_type("text", "calendar"));
        Self {
            message_id: mail.message_id().map(|id| format!("<{id}>")).unwrap_or_default(),
            date,
            from: people(mail.from())[0].clone(),
            to: people(mail.to()),
            subject: mail.subject().unwrap_or_default().into(),
            html: mail.body_html(0).unwrap_or_default().into(),
            plain: mail.body_text(0).unwrap_or_default().into(),
            headers: mail.headers_raw().map(|(name, value)| (name.into(), value.trim().into())).collect(),
            attachments: calendars.map(|part| ("text/calendar".into(), part.contents().into())).collect(),
            ..Self::default()
        }
    }

    /// An empty mail, which is quick to make by the thousand.
    pub fn note(id: &str, folders: Vec<String>) -> Self {
        Self { id: id.into(), provider_id: id.into(), date: Utc::now(), folders, ..Self::default() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(header, _)| header.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn is_in(&self, folder: &str) -> bool {
        self.folders.iter().any(|name| name == folder)
    }

    pub fn is_to(&self, address: &str) -> bool {
        self.to.as_array().is_some_and(|to| to.iter().any(|person| person["identifier"] == address))
    }

    /// What a read sees of this mail.
    pub(super) fn shown(&self) -> Option<&Self> {
        self.stale.as_ref().map_or(Some(self), |(_, earlier)| earlier.as_deref())
    }
}

pub struct Account {
    pub id: String,
    pub provider: Provider,
    pub address: String,
    /// `OK`, `CREDENTIALS` and so on. While it is not `OK`, reads still succeed.
    pub status: &'static str,
    /// Replaces fields of its JSON in API v2, where `status` is among them.
    pub patch: Value,
    pub folders: Vec<Folder>,
    pub emails: Vec<Email>,
    /// The events of its own calendar.
    pub events: Vec<Value>,
}

impl Account {
    pub(super) fn new(provider: Provider, address: &str, quirks: Quirks) -> Self {
        let roles = ["inbox", "sent", "drafts", "trash", "spam", "archive", "starred", "unknown"];
        let names = match provider {
            Provider::Gmail => ["INBOX", "SENT", "DRAFT", "TRASH", "SPAM", "", "STARRED", "UNREAD"],
            Provider::Outlook => ["Posteingang", "Gesendet", "Entwürfe", "Gelöscht", "Junk-E-Mail", "Archiv", "", ""],
            Provider::Imap => ["INBOX", "Sent", "Drafts", "Trash", "Junk", "Old mail", "", ""],
        };
        let folder = |(name, role): (&str, _)| {
            let provider_id =
                if provider == Provider::Outlook { format!("AQ+{}/A==", random_id()) } else { name.into() };
            Folder { name: name.into(), provider_id, role }
        };
        let folders = names.into_iter().zip(roles).filter(|(name, _)| !name.is_empty()).map(folder).collect();
        let (emails, events) = (Vec::new(), Vec::new());
        let id = if quirks.v2.is_some() { format!("acc_{}", random_id()) } else { random_id() };
        Self { id, provider, address: address.into(), status: "OK", patch: Value::Null, folders, emails, events }
    }

    /// The name of the folder with this role.
    pub fn folder(&self, role: &str) -> String {
        self.folders.iter().find(|folder| folder.role == role).map(|folder| folder.name.clone()).unwrap_or_default()
    }

    pub fn add_folder(&mut self, name: &str) {
        let provider_id = format!("Label_{}", self.folders.len());
        self.folders.push(Folder { name: name.into(), provider_id, role: "unknown" });
    }

    /// On Gmail, the archive is what has no other role.
    pub fn in_role(&self, role: &str) -> impl Iterator<Item = &Email> {
        let others = ["inbox", "sent", "drafts", "trash", "spam"].map(|role| self.folder(role));
        let (name, unfiled) = (self.folder(role), role == "archive" && self.provider == Provider::Gmail);
        self.emails
            .iter()
            .filter(move |email| email.is_in(&name) || (unfiled && !others.iter().any(|f| email.is_in(f))))
    }

    /// The first mail with this subject.
    pub fn email(&mut self, subject: &str) -> &mut Email {
        self.emails.iter_mut().find(|email| email.subject == subject).unwrap()
    }

    pub(super) fn receive(&mut self, mut email: Email) {
        email.folders = vec![self.folder("inbox")];
        match self.provider {
            Provider::Gmail => email.folders.push("UNREAD".into()),
            Provider::Outlook => email.plain.clear(),
            Provider::Imap => {}
        }
        self.file(email);
    }

    pub(super) fn file(&mut self, mut email: Email) -> &mut Email {
        let parent = self.emails.iter().find(|other| email.header("In-Reply-To") == Some(&other.message_id));
        email.thread_id = parent.map_or_else(random_id, |parent| parent.thread_id.clone());
        (email.id, email.provider_id) = (random_id(), format!("{}+/=", random_id()));
        email.date = email.date.trunc_subsecs(0);
        self.emails.push(email);
        self.emails.last_mut().unwrap()
    }

    pub(super) fn json(&self) -> Value {
        let login = match self.provider {
            Provider::Imap => json!({ "imap_user": self.address, "imap_host": "imap.example.com" }),
            _ => json!({ "id": self.address, "username": self.address }),
        };
        json!({
            "object": "Account", "id": self.id, "type": self.provider.kind(), "name": self.address, "groups": [],
            "connection_params": { "mail": login },
            "sources": [{ "id": format!("{}_MAILS", self.id), "status": self.status }],
        })
    }

    /// `kind` is `0_ref`, `1_meta` or `2_full`.
    pub(super) fn email_json(&self, email: &Email, kind: &str, with_headers: bool) -> Value {
        let folders: Vec<_> = self.folders.iter().filter(|folder| email.is_in(&folder.name)).collect();
        let role = folders.first().map_or("unknown", |folder| folder.role);
        let role = if self.provider == Provider::Gmail && matches!(role, "inbox" | "unknown") { "all" } else { role };
        let mut mail = json!({
            "object": "Email", "kind": kind, "id": email.id, "account_id": self.id, "type": self.provider.kind(),
            "date": email.date.to_rfc3339_opts(SecondsFormat::Millis, true), "role": role, "folders": email.folders,
            "folderIds": folders.iter().rev().map(|folder| &folder.provider_id).collect::<Vec<_>>(),
            "read_date": null, "message_id": email.message_id, "provider_id": email.provider_id,
            "not_in_any_schema": { "since": 2026 },
        });
        let mut add = |more: Value| mail.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        if kind != "0_ref" {
            let attachment = |(index, (mime, bytes)): (usize, &(String, Vec<u8>))| json!({ "id": attachment_id(index), "name": "invite.ics", "size": bytes.len(), "mime": mime });
            add(json!({
                "thread_id": email.thread_id, "from_attendee": email.from, "to_attendees": email.to,
                "subject": email.subject, "body": "", "body_plain": "", "has_attachments": !email.attachments.is_empty(),
                "attachments": email.attachments.iter().enumerate().map(attachment).collect::<Value>(),
            }));
        }
        if kind == "2_full" {
            add(json!({ "body": email.html, "body_plain": email.plain }));
        }
        if with_headers {
            let headers = email.headers.iter().map(|(name, value)| json!({ "name": name, "value": value }));
            add(json!({ "headers": headers.collect::<Value>() }));
        }
        add(email.patch.clone());
        mail
    }
}

pub(super) fn attachment_id(index: usize) -> String {
    format!("att/{index}#a+b=")
}
