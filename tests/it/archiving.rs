//! Archiving does no harm: it can be undone, it yields to the owner, and it is off where it is unsafe.

use crate::support::dovecot::{Dovecot, Folders, Options};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::proxy::{Fault, Proxy};

fn archived(dovecot: &Dovecot, mail: &Mail) -> Postroom {
    dovecot.mailbox().deliver([mail]);
    let postroom = Postroom::watching(dovecot.source());
    postroom.once();
    assert_eq!(postroom.logged(mail.subject()).actions(), ["archive done"]);
    postroom
}

fn undo_brings_it_back_for_good(hidden: &'static [&'static str], mail: &Mail) {
    let dovecot = Dovecot::with(Options { hidden, ..Options::default() });
    let (postroom, mailbox) = (archived(&dovecot, mail), dovecot.mailbox());
    let stored = mailbox.list(mailbox.archive);

    postroom.run(&["undo", &postroom.logged("Sale").actions[0].id]).exits(0);
    assert_eq!(mailbox.list(INBOX), stored);

    postroom.verify(&postroom.once());
    assert_eq!((mailbox.list(INBOX), mailbox.list(mailbox.archive)), (stored, vec![]));
    assert_eq!(postroom.logged("Sale").actions(), ["archive undone", "restore done"]);
}

#[test]
fn undo_finds_the_mail_under_its_new_uid() {
    undo_brings_it_back_for_good(&[], &Mail::promotion("Sale"));
}

#[test]
fn undo_works_without_move() {
    undo_brings_it_back_for_good(&["MOVE"], &Mail::promotion("Sale"));
}

#[test]
fn undo_works_without_uidplus_or_a_message_id() {
    undo_brings_it_back_for_good(&["UIDPLUS"], &Mail::promotion("Sale").without("Message-ID"));
}

#[test]
fn a_mail_that_the_owner_drags_back_stays() {
    let dovecot = Dovecot::start();
    let (postroom, mailbox) = (archived(&dovecot, &Mail::promotion("Sale")), dovecot.mailbox());

    mailbox.drag(mailbox.archive, "Sale", INBOX);
    postroom.verify(&postroom.once());

    assert_eq!(mailbox.subjects(INBOX), ["Sale"]);
    assert_eq!(postroom.logged("Sale").actions(), ["archive undone"]);
}

#[test]
fn a_fresh_delivery_of_an_archived_mail_is_no_correction() {
    let (dovecot, promotion) = (Dovecot::start(), Mail::promotion("Sale"));
    let (postroom, mailbox) = (archived(&dovecot, &promotion), dovecot.mailbox());

    mailbox.deliver([&promotion]);
    postroom.once();

    assert_eq!(postroom.logged("Sale").actions(), ["archive done"]);
    assert_eq!(mailbox.subjects(mailbox.archive), ["Sale"]);
}

#[test]
fn a_flagged_promotion_stays() {
    let dovecot = Dovecot::start();
    let mailbox = dovecot.mailbox();
    mailbox.deliver(&["Flagged sale", "Other sale"].map(Mail::promotion));
    mailbox.flag(INBOX, "Flagged sale", "\\Flagged");
    Postroom::watching(dovecot.source()).once();
    assert_eq!(mailbox.subjects(INBOX), ["Flagged sale"]);
}

#[test]
fn a_plan_is_dropped_when_the_owner_got_there_first() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    proxy.inject(Fault::Refuse("MOVE"));
    mailbox.deliver(&["Flagged", "Moved", "Left alone"].map(Mail::promotion));
    let postroom = Postroom::watching(proxy.source());
    postroom.once_failing();

    mailbox.flag(INBOX, "Flagged", "\\Flagged");
    mailbox.drag(INBOX, "Moved", "Sent");
    proxy.heal();
    postroom.verify(&postroom.once());

    let actions: Vec<_> = postroom.log().iter().flat_map(|message| message.actions()).collect();
    assert_eq!(actions, ["archive skipped", "archive skipped", "archive done"]);
    assert_eq!(mailbox.subjects(mailbox.archive), ["Left alone"]);
}

#[test]
fn a_plan_never_moves_the_mail_that_inherited_its_uid() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::Refuse("MOVE"));
    dovecot.mailbox().deliver(&[Mail::personal("Gone"), Mail::promotion("Sale"), Mail::personal("Photos")]);
    let postroom = Postroom::watching(proxy.source());
    postroom.once_failing();

    dovecot.mailbox().delete(INBOX, "Gone");
    dovecot.renumber();
    proxy.heal();
    postroom.once();

    assert_eq!(dovecot.mailbox().subjects(INBOX), ["Photos"]);
}

fn archiving_is_off(options: Options) {
    let dovecot = Dovecot::with(options);
    let mailbox = dovecot.mailbox();
    mailbox.deliver([&Mail::promotion("Sale")]);
    let before = (mailbox.list(INBOX), mailbox.folders());
    let postroom = Postroom::watching(dovecot.source());

    postroom.run(&["--preflight-only"]).exits(0).says("archiving is off");
    postroom.verify(&postroom.once());

    assert_eq!((mailbox.list(INBOX), mailbox.folders()), before);
    assert_eq!(postroom.logged("Sale").actions(), ["archive skipped"]);
}

#[test]
fn archiving_is_off_with_neither_move_nor_uidplus() {
    archiving_is_off(Options { hidden: &["MOVE", "UIDPLUS"], ..Options::default() });
}

#[test]
fn archiving_is_off_when_gmail_hides_all_mail() {
    archiving_is_off(Options { folders: Folders::GmailWithoutAllMail, ..Options::default() });
}
