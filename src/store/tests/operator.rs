//! Dismissing what failed or is unknown.

use super::{Fixture, account, at};
use crate::domain::action::{Action, ActionState, Destination, Intent, Mode};
use crate::domain::failure::Failure;
use crate::domain::id::MessageId;
use crate::domain::message::Conversation;
use crate::meeting::answer::Outcome;
use crate::meeting::calendar::Span;
use crate::meeting::hold::{Claim, Relevance};
use crate::store::sql::params;
use crate::store::{Claimant, Dispatched, Id, Scope, Undoer};

on_both_databases!(a_dismissed_reply_is_closed_and_holds_its_time_only_if_it_may_have_arrived);

/// Accepts the same hour each time, and returns the messages that held it already.
async fn accept(fixture: &Fixture, message: &MessageId) -> Vec<MessageId> {
    let (desk, span) = (account("desk"), Span { start: at(3600), end: at(7200) });
    let claim = Claim {
        meeting: message.to_string(),
        person: message.to_string(),
        revision: None,
        start: Some(span.start),
        is_vague: false,
        window: Some(span),
        ends: Some(span.end),
    };
    let answer = |found: &Relevance| {
        let Relevance::Current(current) = found else { panic!("{found:?}") };
        let replaces = current.held.iter().map(|(holder, _)| holder.clone()).collect();
        Outcome { holds: vec![span], replaces, ..Outcome::default() }
    };
    let claimant = Claimant { message, account: &desk, mode: Mode::Act, channels: Vec::new() };
    fixture.store.claim_meeting(claimant, &claim, answer, at(0)).await.unwrap().replaces
}

async fn a_dismissed_reply_is_closed_and_holds_its_time_only_if_it_may_have_arrived(fixture: &Fixture) {
    let (store, to) = (&fixture.store, Destination::Correspondent(account("desk")));
    let operator = Undoer::Person { actor: crate::domain::case::Actor::Operator, teach: true };
    let [refused, unanswered, later] = ["refused", "unanswered", "later"].map(|name| MessageId::derive(&[name]));
    for (message, failure) in [(&refused, Failure::permanent("never")), (&unanswered, Failure::unknown("no answer"))] {
        accept(fixture, message).await;
        let conversation = Conversation { chat: "chat".into(), thread: None, topic: None };
        let reply = Action::ChatReply { conversation, text: "Yes".into() };
        let intent = Intent::new(message.as_str(), Some(message), to.clone(), "chat", reply);
        let whole = Id { message: Some(message.clone()), action: None };
        let one = Id { action: Some(intent.id.clone()), ..whole.clone() };
        // Only an approved reply holds its time.
        let mut tx = store.begin(at(0)).await.unwrap();
        tx.run("UPDATE meetings SET approved = $1 WHERE message = $2", params![&intent.id, message]).await.unwrap();
        tx.commit().await.unwrap();
        store.plan(vec![intent], at(0)).await.unwrap();
        let lease = store.claim_actions(&to, &Scope::All, 1, at(0)).await.unwrap().unwrap();
        let outcomes = vec![(lease.items[0].clone(), Err(failure))];
        store.finish_actions(lease, vec![Dispatched { outcomes, receipts: Vec::new() }], at(0)).await.unwrap();

        assert!(store.undo(&whole, operator.clone(), at(0)).await.unwrap().is_empty());
        assert!(store.undo(&one, Undoer::Program, at(0)).await.unwrap().is_empty());
        let dismissed = store.undo(&one, operator.clone(), at(0)).await.unwrap();
        assert_eq!(store.actions(&dismissed).await.unwrap()[0].state, ActionState::Skipped);
    }
    assert!(store.troubled_actions(10).await.unwrap().is_empty());
    assert_eq!(accept(fixture, &later).await, [unanswered]);
}
