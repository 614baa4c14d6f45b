//! What is known about senders.

use super::{Fixture, account, at};
use crate::domain::action::{Action, Destination, Intent, Mode};
use crate::domain::case::Actor;
use crate::domain::id::MessageId;
use crate::domain::person::Person;
use crate::domain::rule::{Promotions, SenderHistory};
use crate::domain::verdict::{Label, Verdict};
use crate::mail;
use crate::store::{Archived, BatchSettings, Conclusion, Relabelled, Store, Triaged};
use crate::triage::plan::Plan;
use crate::triage::{self, Context};

on_both_databases!(a_letter_or_a_correction_protects_a_senders_waiting_mail, an_undo_by_domain_teaches_each_sender);

fn plan(mailbox: Vec<Intent>) -> Plan {
    Plan {
        mailbox,
        case: None,
        enquiry: None,
        answers: None,
        passed_on: Vec::new(),
        proposal: None,
        replaces: Vec::new(),
        run: None,
        routed: Vec::new(),
        remark: None,
    }
}

/// A promotion from each sender, with its archive planned.
pub async fn promotions(fixture: &Fixture, senders: &[&str]) -> Vec<MessageId> {
    fixture.take_in("desk", senders).await;
    let lease = fixture.store.claim_messages(&account("desk"), at(0)).await.unwrap().unwrap();
    let ids: Vec<_> = lease.items.iter().map(|queued| queued.id.clone()).collect();
    let owner = Person::sample();
    let context = Context::plain(&owner);
    let verdict = triage::classify(&mail::parse(b"Subject: Sale\n\nSale").unwrap(), &context);
    let conclusion = |(id, &sender): (&MessageId, &&str)| {
        let archive = Action::Archive {
            place: serde_json::from_value(serde_json::json!({ "in": "maildir", "name": sender })).unwrap(),
        };
        let intent = Intent::new(id.as_str(), Some(id), Destination::Mailbox(account("desk")), sender, archive);
        let plan = plan(vec![intent]);
        let verdict = Verdict { label: Label::Marketing, ..verdict.clone() };
        let outcome = Ok(Triaged { verdict, plan, receipts: Vec::new() });
        Conclusion { sender: None, from: Some(sender.into()), subject: None, details: None, outcome }
    };
    let conclusions = ids.iter().zip(senders).map(conclusion).collect();
    let setting = BatchSettings { mode: Mode::Act, raise_at: at(0) };
    fixture.store.finish_messages(lease, conclusions, setting, at(10)).await.unwrap();
    ids
}

pub async fn correct(store: &Store, id: &MessageId, label: Label) {
    let verdict = triage::corrected(store.message(id).await.unwrap().unwrap().verdict.unwrap(), label);
    let plan = plan(Vec::new());
    let settings = BatchSettings { mode: Mode::Act, raise_at: at(0) };
    let relabelled = Relabelled { verdict, plan, needs_reply: false, settings };
    store.correct(id, relabelled, &Actor::Operator, at(20)).await.unwrap().unwrap();
}

async fn a_letter_or_a_correction_protects_a_senders_waiting_mail(fixture: &Fixture) {
    let (store, desk) = (&fixture.store, account("desk"));
    let ids = promotions(fixture, &["a@example.net", "b@example.net", "c@example.net"]).await;
    for position in ["1", "2"] {
        store.note_written_to(&desk, &["a@example.net", "a@example.net"], position, at(20)).await.unwrap();
    }
    assert_eq!(store.sent_position(&desk).await.unwrap().as_deref(), Some("2"));
    for (id, label) in [(&ids[1], Label::Marketing), (&ids[1], Label::Complaint), (&ids[2], Label::Marketing)] {
        correct(store, id, label).await;
    }
    let protected = store.protected(&ids.iter().collect::<Vec<_>>()).await.unwrap();
    assert_eq!(protected, ids[..2].iter().cloned().collect());

    let mail = mail::parse(b"From: B@example.net\nReply-To: A@example.net\n\nHello").unwrap();
    let promotions = Some(Promotions::Wanted);
    let sender_histories = store.sender_histories(&account("desk"), &[None, Some(&mail)]).await.unwrap();
    assert_eq!(sender_histories, [SenderHistory::default(), SenderHistory { written_to: true, promotions }]);

    for which in ["b@example.net", "3"] {
        assert!(store.withdraw_correction(which, &Actor::Operator, at(30)).await.unwrap().is_some());
    }
    assert!(store.corrections(0, usize::MAX).await.unwrap().is_empty());
}

async fn an_undo_by_domain_teaches_each_sender(fixture: &Fixture) {
    promotions(fixture, &["a@example.net", "b@mail.example.net", "c@example.org"]).await;
    let which = |since| Archived { sender: Some("example.net".into()), since: Some(at(since)), until: None };
    assert_eq!(fixture.store.undo_archives(&which(11), true, at(20)).await.unwrap().len(), 0);
    assert_eq!(fixture.store.undo_archives(&which(10), true, at(20)).await.unwrap().len(), 2);
    let corrections = fixture.store.corrections(0, 10).await.unwrap();
    assert_eq!(corrections.iter().map(|it| &*it.sender).collect::<Vec<_>>(), ["a@example.net", "b@mail.example.net"]);
}
