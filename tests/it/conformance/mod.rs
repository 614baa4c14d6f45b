//! The safety rules, as stories that every driver must pass. A new driver needs a `Service` and one line here.

mod graph;
pub mod services;
mod stories;

use crate::support::mail::Mail;
use crate::support::postroom::Entry;
use crate::support::unipile::Provider;

macro_rules! conforms {
    ($name:ident, $service:expr) => {
        conforms!(
            $name,
            $service,
            mail_from_before_the_start_is_left_alone_and_new_mail_is_taken_once,
            a_reconciliation_takes_in_what_the_store_lacks,
            an_archive_keeps_the_mail_unread_and_can_be_undone,
            a_waiting_action_yields_to_what_the_owner_did_meanwhile,
            what_was_done_before_a_crash_is_not_done_again,
            a_mail_that_is_dragged_back_is_noticed_and_a_second_delivery_is_not,
            only_an_unedited_draft_is_withdrawn,
            only_an_unedited_draft_is_sent_and_only_once,
            sent_protects_correspondents_and_shows_answers
        );
    };
    ($name:ident, $service:expr, $($story:ident),+) => {
        mod $name {
            use super::*;
            $(
                #[test]
                fn $story() {
                    stories::$story(&mut $service);
                }
            )+
        }
    };
}

conforms!(dovecot, services::dovecot(&[]));
conforms!(dovecot_without_move, services::dovecot(&["MOVE"]));
conforms!(cyrus, services::cyrus());
conforms!(maildir, crate::support::maildir::Maildir::create());
conforms!(microsoft_graph, graph::convenient());
conforms!(microsoft_graph_when_awkward, graph::awkward());
conforms!(unipile_on_gmail, services::unipile_on_gmail());
conforms!(unipile_on_outlook, services::unipile_on_outlook());
conforms!(unipile_v2_on_gmail, services::unipile_v2(Provider::Gmail));
conforms!(unipile_v2_on_outlook_when_awkward, services::unipile_v2(Provider::Outlook));
conforms!(unipile_v2_on_imap, services::unipile_v2(Provider::Imap));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Folder {
    Inbox,
    Archive,
    Drafts,
    Sent,
    Trash,
}

/// A mailbox service, as its owner's mail program sees it. A mail is named by its subject.
pub trait Service {
    /// A `[[source]]` that starts from the first message.
    fn source(&self) -> Entry;

    /// The same, able to send. `None` if this kind of mailbox cannot.
    fn sending_source(&mut self) -> Option<Entry>;

    fn deletes_drafts(&self) -> bool;

    /// Puts an unread mail in the inbox, or a mail in Sent.
    fn put(&self, folder: Folder, mail: &Mail);

    /// In any order.
    fn holds(&self, folder: Folder) -> Vec<String>;

    fn is_unread(&self, folder: Folder, subject: &str) -> bool;

    /// Flags a mail in the inbox.
    fn flag(&self, subject: &str);

    fn drag(&self, subject: &str, from: Folder, to: Folder);

    /// Puts another mail in the place of one in the inbox: under the same name, where the service can do that.
    fn replace(&self, subject: &str, with: &Mail);

    fn edit_draft(&self, subject: &str);
}
