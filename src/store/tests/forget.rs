//! Erasure and retention.

use super::{Fixture, at};
use crate::domain::action::{Action, ActionState, Destination, Effect, Intent};
use crate::domain::case::Actor;
use crate::domain::id::{MessageId, NotificationId, RunId};
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::rights::Wake;
use crate::domain::run::{Brief, NewRun};
use crate::domain::timer::{Schedule, Timer};
use crate::store::sql::params;
use crate::store::{Dispatched, Scope};

on_both_databases!(
    erase_knows_an_address_from_a_longer_one,
    a_sub_agent_is_pruned_only_with_its_parent,
    an_action_that_is_erased_in_hand_costs_its_batch_nothing
);

fn notice(text: &str, message: Option<&MessageId>) -> Intent {
    let id = NotificationId::derive(&[text]);
    let notification = Notification::new(id, NotificationKind::Message, "source", String::new(), text.into());
    Intent::new(text, message, Destination::Log, text, Action::Notify { notification })
}

async fn erase_knows_an_address_from_a_longer_one(fixture: &Fixture) {
    let store = &fixture.store;
    for (text, theirs) in [
        ("Ask Kim@example.net.", true),
        ("Ask\nkim@example.net", true),
        ("Ask\u{1b}kim@example.net", true),
        ("_github:kim_", true),
        ("Ask joakim@example.net", false),
        ("Ask jo.kim@example.net", false),
        ("Ask kim@example.net.au", false),
        ("Ask github:kimberly or github:kim-lee", false),
    ] {
        let (intent, run) = (notice(text, None), RunId::derive(&[text]));
        store.plan(vec![intent.clone()], at(0)).await.unwrap();
        store.start_runs(vec![NewRun::new(run.clone(), text.into(), Brief::default())], at(0)).await.unwrap();
        let approval = store.ask(text, false, at(60), &[], at(0)).await.unwrap().id;
        store.decide(&approval, true, None, Actor::Operator, at(0)).await.unwrap();
        let schedule = Schedule::At { time: at(60) };
        let timer = Timer { name: None, text: text.into(), schedule, notify: Vec::new(), wake: Wake::default() };
        let timer = store.add_timer(&timer, at(0)).await.unwrap().id;

        for person in ["kim@example.net", "github:kim"] {
            store.erase(person, &[], at(1)).await.unwrap();
        }
        let erased = [
            store.action(&intent.id).await.unwrap().unwrap() != intent.action,
            store.run(&run).await.unwrap().unwrap().task != text,
            store.approval(&approval).await.unwrap().unwrap().question != text,
            store.timer(timer.as_str()).await.unwrap().is_none(),
        ];
        assert_eq!(erased, [theirs; 4], "{text:?}");
    }
}

async fn a_sub_agent_is_pruned_only_with_its_parent(fixture: &Fixture) {
    let store = &fixture.store;
    let [parent, child] = ["parent", "child"].map(|name| RunId::derive(&[name]));
    let new = |id: &RunId| NewRun::new(id.clone(), "Task".into(), Brief::default());
    store.start_runs(vec![new(&parent), NewRun { parent: Some(parent.clone()), ..new(&child) }], at(0)).await.unwrap();
    store.cancel_run(&child, Actor::Operator, at(0)).await.unwrap();
    store.prune_runs(at(10), at(10)).await.unwrap();
    assert!(store.run(&child).await.unwrap().unwrap().error.is_some(), "its parent may yet ask how it ended");

    store.cancel_run(&parent, Actor::Operator, at(20)).await.unwrap();
    store.prune_runs(at(30), at(30)).await.unwrap();
    for (id, keeps_task) in [(&parent, true), (&child, false)] {
        let run = store.run(id).await.unwrap().unwrap();
        assert_eq!((run.error, run.task == "Task"), (None, keeps_task));
        assert!(store.steps(id).await.unwrap().is_empty());
    }
}

async fn an_action_that_is_erased_in_hand_costs_its_batch_nothing(fixture: &Fixture) {
    let store = &fixture.store;
    fixture.take_in("desk", &["theirs", "other"]).await;
    let [theirs, other] = ["theirs", "other"].map(|name| notice(name, Some(&MessageId::derive(&["desk", name]))));
    store.plan(vec![theirs.clone(), other.clone()], at(0)).await.unwrap();
    let lease = store.claim_actions(&Destination::Log, &Scope::All, 10, at(0)).await.unwrap().unwrap();
    store.erase("kim@example.net", theirs.message.as_slice(), at(1)).await.unwrap();

    let moved = Effect::Moved(serde_json::from_value(serde_json::json!({ "in": "maildir", "name": "file" })).unwrap());
    let outcomes = lease.items.iter().map(|claimed| (claimed.clone(), Ok(moved.clone()))).collect();
    store.finish_actions(lease, vec![Dispatched { outcomes, receipts: Vec::new() }], at(2)).await.unwrap();
    let left = store.actions(&[theirs.id, other.id]).await.unwrap();
    assert_eq!(left.iter().map(|action| action.state).collect::<Vec<_>>(), [ActionState::Done]);
    let placed = store.read("SELECT seq FROM messages WHERE place IS NOT NULL", params![]).await.unwrap();
    assert_eq!(placed.len(), 1, "the erased message gets no place again");
}
