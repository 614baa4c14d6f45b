//! Drafts that have no headers, and sending without an idempotency key.

use chrono::Weekday;
use serde_json::json;

use super::{SEND, both_answers};
use crate::limits::holds_up_to;
use crate::support::calendar::{Event, ORGANIZER, next};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::unipile::{Account, Email, Fault, Provider, Quirks, Unipile, V2};
use crate::support::wait_until;
use crate::unipile::replies::{Desk, INVITATION, REPLY, retries_after_a_kill_in_mid_send};

#[test]
fn an_approved_draft_is_sent_once_in_its_thread_and_then_removed() {
    for provider in [Provider::Gmail, Provider::Outlook, Provider::Imap] {
        for quirks in both_answers() {
            let desk = Desk::offering(provider, quirks);
            let draft = desk.unipile.own(|account| account.email(REPLY).clone());
            desk.approve().exits(0);
            desk.postroom.once();

            let [sent] = &desk.sent()[..] else { panic!("not one mail was sent") };
            assert!(sent.is_to(ORGANIZER));
            assert_eq!(
                (sent.subject.as_str(), &sent.html, &sent.attachments),
                (REPLY, &draft.html, &draft.attachments)
            );
            assert_eq!(sent.header("In-Reply-To"), Some(desk.invitation.header("Message-ID")));
            let [(kind, part)] = &sent.attachments[..] else { panic!("not one attachment") };
            assert_eq!(kind.contains("method=REPLY"), !quirks.v2.unwrap().bare_media_types);
            assert!(String::from_utf8_lossy(part).contains("METHOD:REPLY\r\n"));
            assert!(desk.postroom.logged(INVITATION).actions().contains(&"withdraw done".into()));
            assert!(desk.unipile.subjects("drafts").is_empty());
        }
    }
}

/// What the owner may do with a draft.
const BY_HAND: [fn(&mut Account); 6] = [
    |account| account.email(REPLY).html += "<p>On second thought, no.</p>",
    |account| account.email(REPLY).patch = json!({ "bcc": [{ "email": "lee@example.com" }] }),
    |account| account.email(REPLY).attachments.push(("application/pdf".into(), b"agenda".into())),
    |account| account.email(REPLY).folders = vec![account.folder("sent")],
    |account| account.email(REPLY).folders = vec![account.folder("trash")],
    |account| account.emails.retain(|email| email.subject != REPLY),
];

#[test]
fn a_draft_that_is_edited_sent_or_deleted_cancels_the_request_and_is_left_alone() {
    for by_hand in BY_HAND {
        let desk = Desk::new(Provider::Outlook, Quirks::v2_with(V2 { lingering_drafts: true, ..V2::default() }));
        let _daemon = desk.postroom.start();
        wait_until("the draft is offered", || desk.pending().len() == 1);
        desk.unipile.own(by_hand);
        wait_until("the request is cancelled", || desk.pending().is_empty());
        assert_eq!([SEND, "DELETE /drafts/{id}"].map(|route| desk.unipile.calls(route).len()), [0, 0]);
    }
}

#[test]
fn a_draft_that_a_kill_left_in_doubt_is_saved_once_and_offered_only_if_unedited() {
    let providers = [Provider::Outlook, Provider::Imap, Provider::Gmail, Provider::Imap];
    for (provider, edit) in providers.into_iter().zip([None, None, Some(BY_HAND[0]), Some(BY_HAND[1])]) {
        let desk = Desk::new(provider, Quirks { lag: 2, ..Quirks::v2() });
        desk.unipile.fail("POST /drafts", 1, Fault::Stall);
        let daemon = desk.postroom.start();
        wait_until("the draft is saved", || desk.unipile.subjects("drafts") == [REPLY]);
        daemon.kill();
        edit.into_iter().for_each(|edit| desk.unipile.own(edit));
        desk.postroom.once();
        desk.postroom.once();
        assert_eq!((desk.unipile.subjects("drafts").len(), desk.pending().len()), (1, usize::from(edit.is_none())));
    }
}

#[test]
fn the_same_words_in_another_thread_do_not_pass_for_the_draft() {
    let desk = Desk::offering(Provider::Outlook, Quirks::v2());
    desk.unipile.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    desk.unipile.fail("POST /drafts", 1, Fault::Page(502));
    let daemon = desk.postroom.start();
    wait_until("both are offered", || desk.pending().len() == 2);
    daemon.stop();
    let drafts: Vec<_> = desk.unipile.own(|account| account.in_role("drafts").cloned().collect());
    assert_eq!((drafts.len(), &drafts[0].html), (2, &drafts[1].html));
}

#[test]
fn the_same_words_in_another_thread_do_not_pass_for_the_reply() {
    for quirks in [Quirks { opaque_drafts: true, ..Quirks::v2() }, Quirks { lag: 0, ..Quirks::awkward_v2() }] {
        let unipile = Unipile::start(Provider::Outlook, quirks);
        unipile.deliver(&["Photos"; 2].map(Mail::personal));
        let postroom = Postroom::watching(unipile.source());
        postroom.once();
        for message in postroom.log() {
            postroom.run(&["reply", &message.id, "Thank you."]).exits(0);
        }
        assert_eq!(unipile.subjects("sent"), ["Re: Photos"; 2]);
    }
}

#[test]
fn a_send_whose_answer_is_lost_is_found_in_sent_and_not_repeated() {
    let without_own_header = Quirks { opaque_drafts: true, ..Quirks::v2() };
    for quirks in [Quirks::v2(), without_own_header, Quirks::awkward_v2()] {
        let desk = Desk::offering(Provider::Outlook, quirks);
        // Where a media type may have no parameters, the first form is refused.
        desk.unipile.fail_after(SEND, usize::from(quirks.v2.unwrap().bare_media_types), 1, Fault::Unanswered);
        desk.approve().exits(0);
        assert_eq!((desk.send().1.as_str(), desk.sent().len()), ("done", 1));
    }
}

#[test]
fn a_send_that_sent_does_not_show_waits_for_a_person() {
    for fault in [Fault::Error(504, "provider/timeout"), Fault::Page(200)] {
        let desk = Desk::offering(Provider::Gmail, Quirks::v2());
        desk.unipile.fail(SEND, 1, fault);
        desk.approve().exits(1);
        assert_eq!((desk.send().1.as_str(), desk.unipile.calls(SEND).len()), ("unknown", 1));
        desk.postroom.run(&["retry", &desk.send().0]).exits(0);
        assert_eq!((desk.send().1.as_str(), desk.sent().len()), ("done", 1));
    }
}

#[test]
fn a_retry_after_a_kill_in_mid_send_finds_the_mail() {
    retries_after_a_kill_in_mid_send(Provider::Imap, Quirks::v2(), SEND);
}

#[test]
fn a_reply_goes_by_itself_when_the_mail_that_it_answers_has_gone() {
    let desk = Desk::offering(Provider::Gmail, Quirks::v2());
    desk.unipile.fail(SEND, 2, Fault::Error(404, "provider/resource_not_found"));
    desk.approve().exits(0);
    assert_eq!(desk.sent().iter().map(|sent| sent.header("In-Reply-To")).collect::<Vec<_>>(), [None]);
}

#[test]
fn an_approved_draft_is_looked_for_among_the_first_1000_that_are_listed() {
    holds_up_to(1000, |drafts| {
        let desk = Desk::offering(Provider::Outlook, Quirks::v2());
        desk.unipile.own(|account| {
            let folders = vec![account.folder("drafts")];
            let note = |n| Email::note(&format!("note-{n}"), folders.clone());
            account.emails.extend((1..drafts).map(note));
        });
        desk.approve();
        desk.sent().len() == 1
    });
}
