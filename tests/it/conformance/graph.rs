//! The stand-in for Microsoft Graph as a `Service`.

use super::{Folder, Service};
use crate::support::graph::{Graph, Quirks};
use crate::support::mail::Mail;
use crate::support::postroom::Entry;

pub fn convenient() -> Graph {
    Graph::start(Quirks::default())
}

/// With the other answer to each point that Microsoft leaves open.
pub fn awkward() -> Graph {
    Graph::start(Quirks::awkward())
}

fn name(folder: Folder) -> &'static str {
    match folder {
        Folder::Inbox => "inbox",
        Folder::Archive => "archive",
        Folder::Drafts => "drafts",
        Folder::Sent => "sentitems",
        Folder::Trash => "deleteditems",
    }
}

impl Service for Graph {
    fn source(&self) -> Entry {
        Graph::source(self)
    }

    fn sending_source(&mut self) -> Option<Entry> {
        Some(Graph::source(self))
    }

    fn deletes_drafts(&self) -> bool {
        true
    }

    fn put(&self, folder: Folder, mail: &Mail) {
        if folder == Folder::Inbox { self.deliver([mail]) } else { self.send_by_hand(mail) }
    }

    fn holds(&self, folder: Folder) -> Vec<String> {
        self.subjects(name(folder))
    }

    fn is_unread(&self, folder: Folder, subject: &str) -> bool {
        self.with_mail(name(folder), subject, |mail| !mail.is_read)
    }

    fn flag(&self, subject: &str) {
        self.with_mail("inbox", subject, |mail| mail.flagged = true);
    }

    fn drag(&self, subject: &str, from: Folder, to: Folder) {
        self.with_mail(name(from), subject, |mail| mail.folder = name(to));
    }

    /// An immutable id is never given to another mail.
    fn replace(&self, subject: &str, with: &Mail) {
        self.with_mail("inbox", subject, |mail| mail.folder = "purged");
        self.deliver([with]);
    }

    fn edit_draft(&self, subject: &str) {
        self.with_mail("drafts", subject, |mail| {
            mail.mime.bytes = [b"Cc: lee@example.org\r\n".as_slice(), &mail.mime.bytes].concat();
        });
    }
}
