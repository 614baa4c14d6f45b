//! The servers and stand-ins, each as a `Service`.

use std::any::Any;
use std::fs;
use std::path::PathBuf;

use chrono::Utc;

use super::{Folder, Service};
use crate::support::calendar::ORGANIZER;
use crate::support::cyrus::Cyrus;
use crate::support::dovecot::{Dovecot, Options};
use crate::support::exim::Exim;
use crate::support::imap::{INBOX, Mailbox};
use crate::support::mail::{Mail, Stored};
use crate::support::maildir::Maildir;
use crate::support::postroom::Entry;
use crate::support::unipile::{Provider, Quirks, Unipile};
use crate::support::wait_until;

pub struct Imap {
    source: Entry,
    mailbox: Mailbox,
    servers: Vec<Box<dyn Any>>,
}

pub fn dovecot(hidden: &'static [&'static str]) -> Imap {
    let dovecot = Dovecot::with(Options { hidden, ..Options::default() });
    let mailbox = dovecot.mailbox();
    mailbox.command("CREATE Trash");
    Imap { source: dovecot.source(), mailbox, servers: vec![Box::new(dovecot)] }
}

pub fn cyrus() -> Imap {
    let cyrus = Cyrus::start();
    Imap { source: cyrus.source(), mailbox: cyrus.mailbox(), servers: vec![Box::new(cyrus)] }
}

fn imap_name(folder: Folder) -> String {
    if folder == Folder::Inbox { INBOX.into() } else { format!("{folder:?}") }
}

impl Service for Imap {
    fn source(&self) -> Entry {
        self.source.clone()
    }

    fn sending_source(&mut self) -> Option<Entry> {
        let organisers_server = Dovecot::start();
        let exim = Exim::start(&organisers_server, ORGANIZER);
        let source = self.source().with("smtp", exim.smtp());
        self.servers.push(Box::new((exim, organisers_server)));
        Some(source)
    }

    fn deletes_drafts(&self) -> bool {
        true
    }

    fn put(&self, folder: Folder, mail: &Mail) {
        self.mailbox.append(&imap_name(folder), "", Utc::now(), [mail.bytes()]);
    }

    fn holds(&self, folder: Folder) -> Vec<String> {
        self.mailbox.subjects(&imap_name(folder))
    }

    fn is_unread(&self, folder: Folder, subject: &str) -> bool {
        self.mailbox.list(&imap_name(folder)).iter().any(|mail| mail.subject() == subject && mail.flags.is_empty())
    }

    fn flag(&self, subject: &str) {
        self.mailbox.flag(INBOX, subject, "\\Flagged");
    }

    fn drag(&self, subject: &str, from: Folder, to: Folder) {
        self.mailbox.drag(&imap_name(from), subject, &imap_name(to));
    }

    /// A sound server never gives a UID out twice. `resets` has one that does.
    fn replace(&self, subject: &str, with: &Mail) {
        self.mailbox.delete(INBOX, subject);
        self.put(Folder::Inbox, with);
    }

    fn edit_draft(&self, subject: &str) {
        let draft = self.mailbox.list("Drafts").into_iter().find(|draft| draft.subject() == subject).unwrap();
        self.mailbox.delete("Drafts", subject);
        self.mailbox.append("Drafts", "\\Draft", Utc::now(), [edited(&draft.bytes)]);
    }
}

fn edited(draft: &[u8]) -> Vec<u8> {
    [b"Cc: lee@example.org\r\n", draft].concat()
}

fn maildir_name(folder: Folder) -> String {
    if folder == Folder::Inbox { String::new() } else { format!(".{folder:?}") }
}

fn file_of(maildir: &Maildir, folder: Folder, subject: &str) -> PathBuf {
    let has_subject =
        |file: &PathBuf| Stored { flags: Vec::new(), bytes: fs::read(file).unwrap() }.subject() == subject;
    maildir.files(&maildir_name(folder)).into_iter().find(has_subject).unwrap()
}

fn move_file(maildir: &Maildir, file: PathBuf, to: Folder, flags: &str) {
    let folder = maildir.path().join(maildir_name(to)).join("cur");
    fs::create_dir_all(&folder).unwrap();
    fs::rename(&file, folder.join(format!("{}{flags}", file.file_name().unwrap().display()))).unwrap();
}

impl Service for Maildir {
    fn source(&self) -> Entry {
        Maildir::source(self)
    }

    fn sending_source(&mut self) -> Option<Entry> {
        None
    }

    fn deletes_drafts(&self) -> bool {
        true
    }

    fn put(&self, folder: Folder, mail: &Mail) {
        let file = self.deliver_bytes(&mail.bytes());
        if folder != Folder::Inbox {
            move_file(self, file, folder, "");
        }
    }

    fn holds(&self, folder: Folder) -> Vec<String> {
        self.subjects(&maildir_name(folder))
    }

    fn is_unread(&self, folder: Folder, subject: &str) -> bool {
        file_of(self, folder, subject).parent().unwrap().ends_with("new")
    }

    fn flag(&self, subject: &str) {
        move_file(self, file_of(self, Folder::Inbox, subject), Folder::Inbox, ":2,F");
    }

    fn drag(&self, subject: &str, from: Folder, to: Folder) {
        move_file(self, file_of(self, from, subject), to, "");
    }

    fn replace(&self, subject: &str, with: &Mail) {
        fs::write(file_of(self, Folder::Inbox, subject), with.bytes()).unwrap();
    }

    fn edit_draft(&self, subject: &str) {
        let file = file_of(self, Folder::Drafts, subject);
        fs::write(&file, edited(&fs::read(&file).unwrap())).unwrap();
    }
}

pub fn unipile_on_gmail() -> Unipile {
    Unipile::start(Provider::Gmail, Quirks::default())
}

/// With the awkward answer to each point that Unipile leaves open.
pub fn unipile_on_outlook() -> Unipile {
    Unipile::start(Provider::Outlook, Quirks::awkward())
}

pub fn unipile_v2(provider: Provider) -> Unipile {
    Unipile::start(provider, if provider == Provider::Outlook { Quirks::awkward_v2() } else { Quirks::v2() })
}

fn role(folder: Folder) -> String {
    format!("{folder:?}").to_lowercase()
}

impl Service for Unipile {
    fn source(&self) -> Entry {
        Unipile::source(self)
    }

    fn sending_source(&mut self) -> Option<Entry> {
        Some(Unipile::source(self))
    }

    fn deletes_drafts(&self) -> bool {
        self.is_v2()
    }

    fn put(&self, folder: Folder, mail: &Mail) {
        if folder == Folder::Inbox { self.deliver([mail]) } else { self.send_by_hand(mail) }
    }

    fn holds(&self, folder: Folder) -> Vec<String> {
        self.subjects(&role(folder))
    }

    /// The stand-in keeps this state only for Gmail.
    fn is_unread(&self, _: Folder, subject: &str) -> bool {
        self.own(|account| account.provider != Provider::Gmail || account.email(subject).is_in("UNREAD"))
    }

    fn flag(&self, subject: &str) {
        self.own(|account| account.email(subject).folders.push("STARRED".into()));
    }

    fn drag(&self, subject: &str, _: Folder, to: Folder) {
        let quirks = Quirks { lag: 0, ..self.state().quirks };
        self.own(|account| {
            let id = account.email(subject).id.clone();
            account.move_thread(&id, &[account.folder(&role(to))], quirks);
        });
    }

    /// Unipile gives the time of arrival in whole seconds, and no server is restored within the second of a delivery.
    fn replace(&self, subject: &str, with: &Mail) {
        let arrived = self.own(|account| account.email(subject).date);
        wait_until("the next second has begun", || Utc::now().timestamp() > arrived.timestamp());
        self.deliver([with]);
        self.own(|account| {
            account.email(with.subject()).id = account.email(subject).id.clone();
            account.emails.retain(|email| email.subject != subject);
        });
    }

    fn edit_draft(&self, subject: &str) {
        self.own(|account| account.email(subject).html += "<p>On second thought, no.</p>");
    }
}
