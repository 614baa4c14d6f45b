//! What the personal models learn from.

use super::senders::{correct, promotions};
use super::{Fixture, account, at};
use crate::domain::case::Actor;
use crate::domain::person::Person;
use crate::domain::verdict::Label;
use crate::store::{Ownership, Store, StoredModel};
use crate::triage::personal::{Inputs, Lesson, Personal};
use crate::{mail, triage};

on_both_databases!(
    a_withdrawn_correction_and_an_erased_person_leave_no_trace,
    a_model_belongs_to_the_mailboxes_of_one_owner,
    only_the_newest_examples_are_kept,
);

async fn fitted(store: &Store, name: &str) -> Option<Personal> {
    let revision = match store.personal_model(&account(name)).await.unwrap() {
        StoredModel::Current(model) => return model,
        StoredModel::Outdated(revision) => revision,
    };
    let mut read = Vec::new();
    for id in store.unread_examples(&account(name), at(50)).await.unwrap() {
        let message = mail::parse(format!("Subject: About\n\n{id}").as_bytes()).unwrap();
        let (features, built_in) = triage::features(&message, &Person::sample()).unwrap();
        read.push((id, Some((Inputs::of(&features), built_in.chances))));
    }
    store.complete_examples(read, at(50)).await.unwrap();
    let model = Personal::fit(&store.examples(&account(name)).await.unwrap());
    store.keep_personal_model(&account(name), (model.as_ref(), revision), at(50)).await.unwrap();
    assert!(matches!(store.personal_model(&account(name)).await.unwrap(), StoredModel::Current(it) if it == model));
    model
}

async fn a_withdrawn_correction_and_an_erased_person_leave_no_trace(fixture: &Fixture) {
    let (store, ids) = (&fixture.store, promotions(fixture, &["a@example.net", "b@example.net"]).await);
    assert_eq!(fitted(store, "desk").await, None);
    correct(store, &ids[0], Label::Other).await;
    let first = fitted(store, "desk").await;
    correct(store, &ids[1], Label::Complaint).await;
    let StoredModel::Outdated(revision) = store.personal_model(&account("desk")).await.unwrap() else { panic!() };
    let both = fitted(store, "desk").await;
    assert!(first.is_some() && both != first);

    store.withdraw_correction("2", &Actor::Operator, at(60)).await.unwrap().unwrap();
    // A fit that began before the withdrawal ends after it.
    store.keep_personal_model(&account("desk"), (both.as_ref(), revision), at(60)).await.unwrap();
    assert_eq!(fitted(store, "desk").await, first);
    store.erase("a@example.net", &ids[..1], at(70)).await.unwrap();
    assert_eq!(fitted(store, "desk").await, None);
}

async fn a_model_belongs_to_the_mailboxes_of_one_owner(fixture: &Fixture) {
    let (store, ids) = (&fixture.store, promotions(fixture, &["a@example.net"]).await);
    let of = |name, owner: &str| (account(name), Ownership { owner: Some(owner.into()), ..Ownership::default() });
    store.record_ownerships(&[of("desk", ""), of("sales", ""), of("kim", "kim")], at(20)).await.unwrap();
    correct(store, &ids[0], Label::Other).await;
    let taught = async || [fitted(store, "sales").await.is_some(), fitted(store, "kim").await.is_some()];
    assert_eq!(taught().await, [true, false]);
    store.record_ownerships(&[of("desk", "kim")], at(60)).await.unwrap();
    assert_eq!(taught().await, [false, true]);
}

async fn only_the_newest_examples_are_kept(fixture: &Fixture) {
    let senders: Vec<_> = (0..202).map(|number| format!("{number}@example.net")).collect();
    let (store, ids) = (&fixture.store, promotions(fixture, &Vec::from_iter(senders.iter().map(String::as_str))).await);
    correct(store, &ids[0], Label::Other).await;
    let lessons: Vec<_> = ids.iter().map(|id| (id.clone(), Lesson::NotMarketing)).collect();
    store.note_lessons(&lessons, at(30)).await.unwrap();
    let kept = store.unread_examples(&account("desk"), at(40)).await.unwrap();
    assert!(kept.len() == 201 && kept.contains(&ids[0]) && !kept.contains(&ids[1]));
}
