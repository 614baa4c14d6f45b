//! Claiming, retrying and doubting actions.

use std::time::Duration;

use super::{Fixture, account, at};
use crate::domain::action::{Action, ActionState, Destination, Effect, Intent, Letter};
use crate::domain::case::Actor;
use crate::domain::failure::Failure;
use crate::domain::id::{ActionId, NotificationId};
use crate::domain::message::Contact;
use crate::domain::notification::{Notification, NotificationKind};
use crate::store::{Claimed, Dispatched, Id, LEASE, Lease, LeaseLost, Scope, Undoer};

on_both_databases!(
    an_intent_that_is_planned_twice_is_stored_once,
    a_thread_keeps_its_order_and_holds_up_no_other,
    the_backoff_grows_and_never_gives_up,
    a_wait_that_the_service_asked_for_outlasts_a_restart,
    a_clock_that_is_set_back_by_over_a_minute_ends_a_backoff_but_no_lease,
    a_failed_action_holds_up_nothing_and_can_be_retried,
    a_notification_that_is_called_off_during_an_attempt_is_not_tried_again,
    a_lease_that_was_taken_over_records_nothing,
    an_action_that_was_not_tried_is_released_as_new,
    what_may_have_reached_a_correspondent_waits_for_a_person,
);

fn alert(cause: &str, thread: &str) -> Intent {
    let id = NotificationId::derive(&[cause]);
    let notification = Notification::new(id, NotificationKind::Alert, "source", cause.into(), String::new());
    Intent::new(cause, None, Destination::Log, thread, Action::Alert { notification })
}

async fn plan<const N: usize>(fixture: &Fixture, intents: [Intent; N]) -> [ActionId; N] {
    fixture.store.plan(intents.to_vec(), at(0)).await.unwrap();
    intents.map(|intent| intent.id)
}

async fn claim(fixture: &Fixture, seconds: i64) -> Option<Lease<Claimed>> {
    fixture.store.claim_actions(&Destination::Log, &Scope::All, 10, at(seconds)).await.unwrap()
}

fn ids(lease: &Lease<Claimed>) -> Vec<&ActionId> {
    lease.items.iter().map(|claimed| &claimed.id).collect()
}

async fn finish(
    fixture: &Fixture,
    lease: Lease<Claimed>,
    outcome: Result<Effect, Failure>,
    seconds: i64,
) -> anyhow::Result<()> {
    let outcomes = lease.items.iter().map(|claimed| (claimed.clone(), outcome.clone())).collect();
    fixture.store.finish_actions(lease, vec![Dispatched { outcomes, receipts: Vec::new() }], at(seconds)).await
}

async fn state(fixture: &Fixture, id: &ActionId) -> ActionState {
    fixture.store.actions(std::slice::from_ref(id)).await.unwrap()[0].state
}

async fn an_intent_that_is_planned_twice_is_stored_once(fixture: &Fixture) {
    plan(fixture, [alert("one", "t")]).await;
    finish(fixture, claim(fixture, 0).await.unwrap(), Ok(Effect::Delivered), 0).await.unwrap();
    plan(fixture, [alert("one", "t")]).await;
    assert!(claim(fixture, 1).await.is_none());
    assert_eq!(fixture.ledger().await.len(), 2);
}

async fn a_thread_keeps_its_order_and_holds_up_no_other(fixture: &Fixture) {
    let [first, second, other] = plan(fixture, [alert("1", "t"), alert("2", "t"), alert("3", "u")]).await;
    let lease = claim(fixture, 0).await.unwrap();
    assert_eq!(ids(&lease), [&first, &other]);
    finish(fixture, lease, Err(Failure::transient("down")), 0).await.unwrap();
    assert!(claim(fixture, 0).await.is_none(), "the second waits behind the first one's backoff");
    finish(fixture, claim(fixture, 2).await.unwrap(), Ok(Effect::Delivered), 2).await.unwrap();
    assert_eq!(ids(&claim(fixture, 2).await.unwrap()), [&second, &other], "only the first had tried the destination");
}

async fn the_backoff_grows_and_never_gives_up(fixture: &Fixture) {
    plan(fixture, [alert("one", "t")]).await;
    let mut now = 0;
    for attempt in 0..20 {
        let lease = claim(fixture, now).await.unwrap();
        assert_eq!(lease.items[0].again, attempt > 0);
        finish(fixture, lease, Err(Failure::transient("down")), now).await.unwrap();
        let wait = (1 << attempt).min(600);
        assert!(claim(fixture, now + wait - 1).await.is_none());
        now += wait + wait / 4 + 1;
    }
}

async fn a_wait_that_the_service_asked_for_outlasts_a_restart(fixture: &Fixture) {
    plan(fixture, [alert("one", "t")]).await;
    let failure = Failure::transient("slow down").retry_after(Some(Duration::from_secs(90)));
    finish(fixture, claim(fixture, 0).await.unwrap(), Err(failure), 0).await.unwrap();
    fixture.store.resume(&fixture.lock, at(1)).await.unwrap();
    assert!(claim(fixture, 89).await.is_none());
    assert!(claim(fixture, 90).await.is_some());
}

async fn a_clock_that_is_set_back_by_over_a_minute_ends_a_backoff_but_no_lease(fixture: &Fixture) {
    let waiting = async |seconds| fixture.store.waiting_destinations(at(seconds)).await.unwrap();
    plan(fixture, [alert("one", "t")]).await;
    finish(fixture, claim(fixture, 1000).await.unwrap(), Err(Failure::transient("down")), 1000).await.unwrap();
    // Nodes' clocks may differ by this much.
    assert!(waiting(940).await.is_empty());
    assert!(claim(fixture, 940).await.is_none());

    assert_eq!(waiting(939).await, [Destination::Log]);
    assert!(claim(fixture, 939).await.is_some());

    assert!(waiting(0).await.is_empty());
    assert!(claim(fixture, 0).await.is_none());
}

async fn a_failed_action_holds_up_nothing_and_can_be_retried(fixture: &Fixture) {
    let [first, second] = plan(fixture, [alert("1", "t"), alert("2", "t")]).await;
    finish(fixture, claim(fixture, 0).await.unwrap(), Err(Failure::permanent("never")), 0).await.unwrap();
    assert_eq!(state(fixture, &first).await, ActionState::Failed);
    let lease = claim(fixture, 1000).await.unwrap();
    assert_eq!(ids(&lease), [&second]);
    finish(fixture, lease, Ok(Effect::Delivered), 1000).await.unwrap();

    fixture.store.retry(&Id { message: None, action: Some(first.clone()) }, &Actor::Operator, at(1000)).await.unwrap();
    assert_eq!(ids(&claim(fixture, 1000).await.unwrap()), [&first]);
}

async fn a_notification_that_is_called_off_during_an_attempt_is_not_tried_again(fixture: &Fixture) {
    let outcomes = [(Ok(Effect::Delivered), ActionState::Done), (Err(Failure::transient("503")), ActionState::Skipped)];
    for (outcome, expected) in outcomes {
        let [action] = plan(fixture, [alert(&expected.to_string(), "t")]).await;
        let lease = claim(fixture, 0).await.unwrap();
        let (id, by) = (Id { message: None, action: Some(action.clone()) }, Undoer::Program);
        assert_eq!(fixture.store.undo(&id, by, at(0)).await.unwrap(), std::slice::from_ref(&action));
        finish(fixture, lease, outcome, 0).await.unwrap();
        assert_eq!(state(fixture, &action).await, expected);
    }
}

async fn a_lease_that_was_taken_over_records_nothing(fixture: &Fixture) {
    let [id] = plan(fixture, [alert("one", "t")]).await;
    let (stale, later) = (claim(fixture, 0).await.unwrap(), LEASE.as_secs().cast_signed());
    assert!(claim(fixture, later - 1).await.is_none());
    let fresh = claim(fixture, later).await.unwrap();
    assert!(fresh.items[0].again, "the first attempt may have taken effect");
    assert!(finish(fixture, stale, Err(Failure::permanent("late")), later).await.unwrap_err().is::<LeaseLost>());
    finish(fixture, fresh, Ok(Effect::Delivered), later).await.unwrap();
    assert_eq!((state(fixture, &id).await, fixture.ledger().await.len()), (ActionState::Done, 2));
}

async fn an_action_that_was_not_tried_is_released_as_new(fixture: &Fixture) {
    plan(fixture, [alert("one", "t")]).await;
    fixture.store.finish_actions(claim(fixture, 0).await.unwrap(), Vec::new(), at(0)).await.unwrap();
    assert!(!claim(fixture, 0).await.unwrap().items[0].again);
}

async fn what_may_have_reached_a_correspondent_waits_for_a_person(fixture: &Fixture) {
    let (store, to) = (&fixture.store, Destination::Correspondent(account("a")));
    let letter = Letter {
        to: Contact { name: None, address: "lee@example.org".into() },
        subject: "Hello".into(),
        text: "Hello".into(),
        html: None,
        calendar: None,
        unsubscribe: None,
    };
    let send = |cause| Intent::new(cause, None, to.clone(), cause, Action::Letter { letter: letter.clone() });
    let [unanswered, cut_off] = plan(fixture, [send("1"), send("2")]).await;
    let claim = async |seconds| store.claim_actions(&to, &Scope::All, 1, at(seconds)).await.unwrap();

    finish(fixture, claim(0).await.unwrap(), Err(Failure::unknown("no answer")), 0).await.unwrap();
    claim(0).await.unwrap();
    store.resume(&fixture.lock, at(1)).await.unwrap();
    assert_eq!([state(fixture, &unanswered).await, state(fixture, &cut_off).await], [ActionState::Unknown; 2]);
    assert!(claim(1_000_000).await.is_none());
}
