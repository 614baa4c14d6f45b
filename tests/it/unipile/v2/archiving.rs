//! Moves: Gmail's labels, flags that only a listing shows, and outcomes that are not known.

use super::{LIST, MODIFY, both_answers, gmail};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::unipile::{EmptyList, Fault, Provider, Quirks, Unipile, V2};
use crate::support::wait_until;

fn labels(unipile: &Unipile, subject: &str) -> Vec<String> {
    let mut labels = unipile.own(|account| account.email(subject).folders.clone());
    labels.sort();
    labels
}

#[test]
fn a_promotion_leaves_its_thread_behind() {
    let unipile = gmail();
    unipile.deliver([&Mail::promotion("Sale"), &Mail::complaint("Teapot")]);
    unipile.own(|account| account.emails.iter_mut().for_each(|email| email.thread_id = "one".into()));
    Postroom::watching(unipile.source()).once();
    assert_eq!(["archive", "inbox"].map(|role| unipile.subjects(role)), [["Sale"], ["Teapot"]]);
}

#[test]
fn gmail_keeps_the_owners_labels_whatever_it_makes_of_an_empty_list() {
    for empty_list in [EmptyList::Heeded, EmptyList::Ignored, EmptyList::Refused] {
        let unipile = Unipile::start(Provider::Gmail, Quirks::v2_with(V2 { empty_list, ..V2::default() }));
        unipile.deliver(&["Bare", "Bare too", "Sorted"].map(Mail::promotion));
        unipile.own(|account| account.email("Sorted").folders.push("CATEGORY_PROMOTIONS".into()));
        let postroom = Postroom::watching(unipile.source());
        postroom.once();
        let marked = usize::from(empty_list != EmptyList::Heeded);
        assert_eq!((unipile.subjects("archive").len(), unipile.calls("POST /folders").len()), (3, marked));
        assert_eq!(labels(&unipile, "Bare"), ["Archive", "UNREAD"][1 - marked..]);
        assert_eq!(labels(&unipile, "Sorted"), ["CATEGORY_PROMOTIONS", "UNREAD"]);

        postroom.run(&["undo", &postroom.logged("Bare").id]).exits(0);
        assert_eq!(labels(&unipile, "Bare"), ["INBOX", "UNREAD"]);
    }
}

#[test]
fn a_system_label_that_is_refused_is_left_out_and_the_owners_own_is_kept() {
    let unipile = Unipile::start(Provider::Gmail, Quirks::awkward_v2());
    unipile.deliver([&Mail::promotion("Sale")]);
    unipile.own(|account| {
        account.add_folder("Suppliers");
        account.email("Sale").folders.extend(["CATEGORY_PROMOTIONS".into(), "Suppliers".into()]);
    });
    Postroom::watching(unipile.source()).once();
    assert_eq!(labels(&unipile, "Sale"), ["Suppliers", "UNREAD"]);
}

#[test]
fn the_flags_of_a_batch_take_a_listing_and_not_a_call_for_each_mail() {
    let unipile = Unipile::start(Provider::Imap, Quirks::v2());
    unipile.deliver(&(0..20).map(|n| Mail::promotion(&format!("Sale {n}"))).collect::<Vec<_>>());
    unipile.own(|account| account.email("Sale 7").folders.push("STARRED".into()));
    Postroom::watching(unipile.source()).once();
    assert_eq!(unipile.subjects("inbox"), ["Sale 7"]);
    assert!(unipile.calls(LIST).len() < 20, "{}", unipile.calls(LIST).len());
}

#[test]
fn a_mail_in_the_trash_or_still_in_the_inbox_is_not_recorded_as_archived() {
    for fault in [Fault::Trash, Fault::NoEffect] {
        let unipile = Unipile::start(Provider::Outlook, Quirks::v2());
        unipile.deliver([&Mail::promotion("Sale")]);
        unipile.fail(MODIFY, usize::MAX, fault);
        let postroom = Postroom::watching(unipile.source());
        postroom.run(&["run", "--once"]);
        assert_ne!(postroom.logged("Sale").actions(), ["archive done"]);
        assert!(!unipile.calls(MODIFY).is_empty());
    }
}

#[test]
fn a_move_whose_answer_is_lost_is_found_under_its_new_id() {
    for quirks in both_answers() {
        let unipile = Unipile::start(Provider::Imap, Quirks { lag: 0, ..quirks });
        unipile.deliver([&Mail::promotion("Sale")]);
        unipile.fail(MODIFY, 1, Fault::Stall);
        let postroom = Postroom::watching(unipile.source());
        let daemon = postroom.start();
        wait_until("the move is made", || !unipile.calls(MODIFY).is_empty());
        daemon.kill();
        postroom.once();
        assert_eq!((postroom.logged("Sale").actions(), unipile.calls(MODIFY).len()), (vec!["archive done".into()], 1));
        postroom.run(&["undo", &postroom.logged("Sale").id]).exits(0);
        assert_eq!(unipile.subjects("inbox"), ["Sale"]);
    }
}

#[test]
fn an_archive_folder_must_be_there() {
    let unipile = Unipile::start(Provider::Imap, Quirks::v2());
    unipile.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(unipile.source().with("archive_folder", "Offers"));
    postroom.json(&["--preflight-only"]).says("create it").ends(1, "failed");
    unipile.own(|account| account.add_folder("Offers"));
    postroom.once();
    assert_eq!(labels(&unipile, "Sale"), ["Offers"]);
}
