//! Moves: the thread rule, the read-back, and outcomes that are not known.

use super::{both_answers, gmail};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::unipile::{Fault, Provider, Quirks, Unipile};
use crate::support::wait_until;

const PUT: &str = "PUT /emails/{id}";

/// As the provider groups mail, whatever its headers say.
fn join_threads(unipile: &Unipile) {
    unipile.own(|account| account.emails.iter_mut().for_each(|email| email.thread_id = "one".into()));
}

#[test]
fn a_thread_that_holds_anything_else_worth_keeping_is_left_alone() {
    let company: [fn(&Unipile); 4] = [
        |unipile| unipile.deliver([&Mail::complaint("Teapot")]),
        |unipile| unipile.send_by_hand(&Mail::personal("Is it in stock?")),
        |unipile| {
            unipile.deliver([&Mail::promotion("Filed")]);
            unipile.own(|account| account.email("Filed").folders = vec!["Suppliers".into()]);
        },
        |unipile| {
            unipile.deliver([&Mail::promotion("Trashed")]);
            unipile.own(|account| account.email("Trashed").folders = vec![account.folder("trash")]);
        },
    ];
    for provider in [Provider::Gmail, Provider::Outlook] {
        for add_company in company {
            let unipile = Unipile::start(provider, Quirks::default());
            unipile.deliver([&Mail::promotion("Sale")]);
            add_company(&unipile);
            join_threads(&unipile);
            let postroom = Postroom::watching(unipile.source());
            postroom.once();
            assert_eq!(postroom.logged("Sale").actions(), ["archive skipped"]);
            postroom.run(&["why", &postroom.logged("Sale").id]).exits(0).says("the rest of its thread");
            assert!(unipile.calls(PUT).is_empty());
        }
    }
}

#[test]
fn a_thread_of_promotions_alone_is_archived() {
    for quirks in both_answers() {
        let unipile = Unipile::start(Provider::Outlook, quirks);
        let postroom = Postroom::watching(unipile.source());
        unipile.deliver([&Mail::promotion("Sale"), &Mail::promotion("Last day")]);
        join_threads(&unipile);
        postroom.once();
        unipile.deliver([&Mail::promotion("Extended")]);
        join_threads(&unipile);
        postroom.once();
        assert_eq!(unipile.subjects("archive"), ["Sale", "Last day", "Extended"]);
        assert_eq!(postroom.log().iter().flat_map(|mail| mail.actions()).collect::<Vec<_>>(), ["archive done"; 3]);
    }
}

#[test]
fn gmail_keeps_the_owners_labels_and_a_starred_mail_stays() {
    for quirks in both_answers() {
        let unipile = Unipile::start(Provider::Gmail, quirks);
        unipile.deliver([&Mail::promotion("Labelled"), &Mail::promotion("Starred")]);
        unipile.own(|account| account.email("Labelled").folders.push("Suppliers".into()));
        unipile.own(|account| account.email("Starred").folders.push("STARRED".into()));
        Postroom::watching(unipile.source()).once();
        let mut labels = unipile.own(|account| account.email("Labelled").folders.clone());
        labels.sort();
        assert_eq!(labels, ["Suppliers", "UNREAD"]);
        assert_eq!(unipile.subjects("inbox"), ["Starred"]);
    }
}

#[test]
fn on_gmail_no_mail_is_marked_read_by_a_slow_move_or_by_its_threads() {
    let unipile = Unipile::start(Provider::Gmail, Quirks { lag: 5, ..Quirks::default() });
    let (postroom, labels) =
        (Postroom::watching(unipile.source()), || unipile.own(|account| account.email("Sale").folders.clone()));
    unipile.deliver([&Mail::promotion("Sale")]);
    let _daemon = postroom.start();
    postroom.wait_for("Sale", &["archive done"]);
    assert!(labels().contains(&"UNREAD".into()), "{:?}", labels());

    let unipile = gmail();
    unipile.deliver([&Mail::promotion("Archived, unread"), &Mail::promotion("Read")]);
    unipile.own(|account| account.email("Archived, unread").folders = vec!["UNREAD".into()]);
    unipile.own(|account| account.email("Read").folders = vec!["INBOX".into()]);
    join_threads(&unipile);
    let postroom = Postroom::watching(unipile.source());
    postroom.once();
    assert_eq!((postroom.logged("Read").actions(), unipile.calls(PUT).len()), (vec!["archive skipped".into()], 0));
}

#[test]
fn a_mail_in_the_trash_or_still_in_the_inbox_is_not_archived() {
    for (fault, state) in [(Fault::Trash, "archive failed"), (Fault::NoEffect, "archive ready")] {
        let unipile = Unipile::start(Provider::Imap, Quirks::default());
        unipile.deliver([&Mail::promotion("Sale")]);
        unipile.fail(PUT, usize::MAX, fault);
        let postroom = Postroom::watching(unipile.source());
        postroom.once_failing();
        assert_eq!(postroom.logged("Sale").actions(), [state]);
    }
}

#[test]
fn a_mail_that_is_gone_after_a_move_is_not_archived_though_another_has_its_message_id() {
    let (unipile, sale) = (gmail(), Mail::promotion("Sale"));
    unipile.deliver([&sale, &Mail::personal("Namesake").with("Message-ID", sale.header("Message-ID"))]);
    unipile.own(|account| account.email("Namesake").folders.clear());
    unipile.fail(PUT, 1, Fault::Stall);
    let postroom = Postroom::watching(unipile.source());
    let daemon = postroom.start();
    wait_until("the move is made", || !unipile.calls(PUT).is_empty());
    daemon.kill();
    unipile.own(|account| account.emails.retain(|email| email.subject != "Sale"));
    postroom.once();
    assert_eq!(postroom.logged("Sale").actions(), ["archive skipped"]);
}

#[test]
fn a_move_that_a_kill_left_in_doubt_is_looked_up_first() {
    for quirks in both_answers() {
        let unipile = Unipile::start(Provider::Outlook, quirks);
        unipile.deliver([&Mail::promotion("Sale")]);
        unipile.fail(PUT, 1, Fault::Stall);
        let postroom = Postroom::watching(unipile.source());
        let daemon = postroom.start();
        wait_until("the move is made", || !unipile.calls(PUT).is_empty());
        daemon.kill();
        let _daemon = postroom.start();
        postroom.wait_for("Sale", &["archive done"]);
        assert_eq!(unipile.subjects("archive"), ["Sale"]);
        // A look that still shows the old state leads to the same move again, which changes nothing.
        assert!(quirks.lag > 0 || unipile.calls(PUT).len() == 1);
    }
}

#[test]
fn a_move_is_tried_again_after_a_404_for_a_fresh_mail() {
    let unipile = gmail();
    unipile.deliver([&Mail::promotion("Sale")]);
    unipile.fail(PUT, 1, Fault::Error(404, "resource_not_found"));
    let postroom = Postroom::watching(unipile.source());
    let _daemon = postroom.start();
    postroom.wait_for("Sale", &["archive done"]);
    assert_eq!(unipile.subjects("archive"), ["Sale"]);
}

#[test]
fn a_mail_that_the_owner_drags_back_stays_in_the_inbox() {
    for quirks in both_answers() {
        let unipile = Unipile::start(Provider::Outlook, quirks);
        unipile.deliver([&Mail::promotion("Sale")]);
        let postroom = Postroom::watching(unipile.source());
        postroom.once();
        unipile.own(|account| {
            let id = account.email("Sale").id.clone();
            account.move_thread(&id, &[account.folder("inbox")], Quirks { lag: 0, ..quirks });
        });
        assert!(postroom.once().entries().iter().any(|entry| entry["fact"] == "returned"));
        assert_eq!((unipile.subjects("inbox").len(), postroom.log().len()), (1, 1));
    }
}

#[test]
fn without_an_archive_folder_mail_stays_until_one_is_named() {
    let unipile = Unipile::start(Provider::Imap, Quirks::default());
    unipile.own(|account| account.folders.retain(|folder| folder.role != "archive"));
    unipile.deliver([&Mail::promotion("Sale")]);
    let mut postroom = Postroom::watching(unipile.source());
    postroom.json(&["--preflight-only"]).says("archiving is off").ends(0, "preflight_passed");
    postroom.once();
    postroom.replace("source", unipile.source().with("archive_folder", "Trash"));
    postroom.json(&["--preflight-only"]).says("choose another").ends(1, "failed");

    unipile.deliver([&Mail::promotion("Last day")]);
    postroom.replace("source", unipile.source().with("archive_folder", "Offers")).once();
    assert_eq!(unipile.subjects("inbox"), ["Sale"]);
    assert!(unipile.own(|account| account.email("Last day").is_in("Offers")));
}
