//! Intake and the FIFO.

use futures_util::FutureExt;
use serde_json::json;

use super::{Fixture, account, at, batch};
use crate::domain::action::Mode;
use crate::domain::case::Actor;
use crate::domain::message::{Defect, Unreadable};
use crate::store::sql::params;
use crate::store::{Advice, Batch, BatchSettings, Conclusion, LEASE, Lease, LeaseLost, Queued};

on_both_databases!(
    an_account_is_claimed_in_order_and_holds_up_no_other,
    a_backlog_comes_in_batches_without_a_gap,
    a_claim_can_follow_an_unfinished_one_but_takes_nothing_that_must_come_alone,
    no_claim_follows_another_while_a_retried_message_waits,
    a_repeat_is_stored_once_even_within_one_batch,
    concurrent_writers_store_each_message_once_on_one_chain,
    the_cursor_moves_only_with_its_messages,
    a_lease_that_was_taken_over_records_nothing,
    after_a_crash_each_claimed_message_comes_alone,
    a_shortened_claim_gives_back_the_rest_with_its_advice,
    tokens_add_up_by_the_day,
    a_quarantined_message_keeps_its_bytes_and_reason_and_can_be_retried,
    only_strikes_in_a_row_or_very_many_claims_condemn_a_message,
    deliveries_behind_a_stalled_database_are_refused_beyond_a_bound_and_the_rest_stored,
);

async fn claim(fixture: &Fixture, name: &str, seconds: i64) -> Option<Lease<Queued>> {
    fixture.store.claim_messages(&account(name), at(seconds)).await.unwrap()
}

fn texts(lease: &Lease<Queued>) -> Vec<&str> {
    lease.items.iter().map(|queued| str::from_utf8(&queued.raw).unwrap()).collect()
}

async fn quarantine(fixture: &Fixture, lease: Lease<Queued>) -> anyhow::Result<()> {
    let outcome = Err(Unreadable { defect: Defect::TooLarge, text: "too large".into() });
    let conclusion =
        Conclusion { sender: None, from: None, subject: Some("a NUL \0 in text".into()), details: None, outcome };
    let conclusions = vec![conclusion; lease.items.len()];
    fixture.store.finish_messages(lease, conclusions, BatchSettings { mode: Mode::Act, raise_at: at(0) }, at(0)).await
}

async fn a_shortened_claim_gives_back_the_rest_with_its_advice(fixture: &Fixture) {
    fixture.take_in("a", &["x", "y", "z"]).await;
    let (store, mut lease) = (&fixture.store, claim(fixture, "a", 0).await.unwrap());
    let advice = [Advice { question: "opinion".into(), answer: Ok(json!({ "time": "\0" })), receipts: Vec::new() }];
    for seq in [1, 2] {
        store.keep_advice(seq, &advice, at(0)).await.unwrap();
    }
    store.shorten_claim(&mut lease, 1, at(0)).await.unwrap();
    assert!(claim(fixture, "a", 0).await.is_none());
    quarantine(fixture, lease).await.unwrap();

    let rest = claim(fixture, "a", 0).await.unwrap();
    assert_eq!((texts(&rest), rest.items[0].unfinished), (vec!["y", "z"], 0));
    assert_eq!([store.advice(1).await.unwrap(), store.advice(2).await.unwrap()], [vec![], advice.to_vec()]);
}

async fn tokens_add_up_by_the_day(fixture: &Fixture) {
    let [today, tomorrow] = [0, 86_400].map(|seconds| at(seconds).date_naive());
    for tokens in [7, u32::MAX] {
        fixture.store.spend_tokens(today, tokens, at(0)).await.unwrap();
    }
    assert_eq!(fixture.store.tokens_spent(today).await.unwrap(), 7 + u64::from(u32::MAX));
    assert_eq!(fixture.store.tokens_spent(tomorrow).await.unwrap(), 0);
}

async fn an_account_is_claimed_in_order_and_holds_up_no_other(fixture: &Fixture) {
    fixture.take_in("a", &["z", "y"]).await;
    fixture.take_in("b", &["other"]).await;
    fixture.take_in("a", &["x"]).await;
    assert_eq!(fixture.store.waiting_accounts().await.unwrap().len(), 2);

    let first = claim(fixture, "a", 0).await.unwrap();
    assert_eq!(texts(&first), ["z", "y", "x"]);
    fixture.take_in("a", &["w"]).await;
    assert!(claim(fixture, "a", 1).await.is_none(), "a later message must not overtake a claimed one");
    assert_eq!(texts(&claim(fixture, "b", 1).await.unwrap()), ["other"]);
    quarantine(fixture, first).await.unwrap();
    assert_eq!(texts(&claim(fixture, "a", 1).await.unwrap()), ["w"]);
}

async fn a_backlog_comes_in_batches_without_a_gap(fixture: &Fixture) {
    let names: Vec<_> = (0..1100).map(|n| n.to_string()).collect();
    assert_eq!(fixture.take_in("a", &names.iter().map(String::as_str).collect::<Vec<_>>()).await, 1100);
    let mut claimed = Vec::new();
    while let Some(lease) = claim(fixture, "a", 0).await {
        assert!(lease.items.len() < names.len());
        claimed.extend(texts(&lease).into_iter().map(str::to_owned));
        quarantine(fixture, lease).await.unwrap();
    }
    assert_eq!(claimed, names);
    assert_eq!(fixture.ledger().await.len(), 2200);
}

async fn a_claim_can_follow_an_unfinished_one_but_takes_nothing_that_must_come_alone(fixture: &Fixture) {
    let after = async |end, seconds| fixture.store.claim_messages_after(&account("a"), end, at(seconds)).await.unwrap();
    let (half, large) = ("h".repeat(3 << 19), "l".repeat(3 << 20));
    fixture.take_in("a", &[&half]).await;
    let first = claim(fixture, "a", 0).await.unwrap();
    assert_eq!(first.end_if_large(), Some(1));
    fixture.take_in("a", &["x", "y", &large]).await;

    let second = after(1, 0).await.unwrap();
    assert_eq!((texts(&second), second.end_if_large()), (vec!["x", "y"], None));
    assert!(after(1, 0).await.is_none(), "they are claimed");
    assert!(after(3, 0).await.is_none(), "a large mail needs its share of the memory");

    let expired = LEASE.as_secs().cast_signed();
    assert!(after(1, expired).await.is_none(), "they are suspects now");
    let suspect = claim(fixture, "a", expired).await.unwrap();
    assert_eq!((suspect.items[0].seq, suspect.end_if_large()), (1, None));
    assert!(quarantine(fixture, first).await.unwrap_err().is::<LeaseLost>());
}

async fn no_claim_follows_another_while_a_retried_message_waits(fixture: &Fixture) {
    let store = &fixture.store;
    fixture.take_in("a", &["retried"]).await;
    quarantine(fixture, claim(fixture, "a", 0).await.unwrap()).await.unwrap();
    fixture.take_in("a", &["claimed"]).await;
    let claimed = claim(fixture, "a", 0).await.unwrap();
    fixture.take_in("a", &["later"]).await;
    store.retry(&store.resolve("1").await.unwrap().unwrap(), &Actor::Operator, at(0)).await.unwrap();

    assert!(store.claim_messages_after(&account("a"), 2, at(0)).await.unwrap().is_none());

    quarantine(fixture, claimed).await.unwrap();
    assert_eq!(texts(&claim(fixture, "a", 0).await.unwrap()), ["retried", "later"]);
}

async fn a_repeat_is_stored_once_even_within_one_batch(fixture: &Fixture) {
    assert_eq!(fixture.take_in("a", &["one", "one", "two"]).await, 2);
    assert_eq!(fixture.take_in("a", &["two", "three"]).await, 1);
    let seqs: Vec<_> = claim(fixture, "a", 0).await.unwrap().items.iter().map(|queued| queued.seq).collect();
    assert_eq!(seqs, [1, 2, 3]);
    assert_eq!(fixture.ledger().await.iter().filter(|entry| entry.contains("repeated")).count(), 2);
}

async fn concurrent_writers_store_each_message_once_on_one_chain(fixture: &Fixture) {
    let writers = (0..16).map(async |n| fixture.take_in("a", &["shared", &n.to_string()]).await);
    assert_eq!(futures_util::future::join_all(writers).await.into_iter().sum::<usize>(), 17);
    assert_eq!(fixture.ledger().await.len(), 32);
}

async fn the_cursor_moves_only_with_its_messages(fixture: &Fixture) {
    let store = &fixture.store;
    let passing = |name, cursor| Batch { cursor: Some(json!(cursor)), ..batch("a", &[name]) };
    store.take_in(passing("one", 1), at(0)).await.unwrap();
    store.writer.fetch("ALTER TABLE ledger RENAME TO away", params![]).await.unwrap();
    assert!(store.take_in(passing("two", 2), at(0)).await.is_err());
    assert_eq!(store.cursor::<u64>(&account("a")).await.unwrap(), Some(1));
    assert_eq!(store.messages_after(0, 10).await.unwrap().len(), 1);
}

async fn a_lease_that_was_taken_over_records_nothing(fixture: &Fixture) {
    fixture.take_in("a", &["one"]).await;
    let stale = claim(fixture, "a", 0).await.unwrap();
    let fresh = claim(fixture, "a", LEASE.as_secs().cast_signed()).await.unwrap();
    assert!(quarantine(fixture, stale).await.unwrap_err().is::<LeaseLost>());
    assert_eq!(fixture.ledger().await.len(), 1);
    quarantine(fixture, fresh).await.unwrap();
    assert_eq!(fixture.ledger().await.len(), 2);
}

async fn after_a_crash_each_claimed_message_comes_alone(fixture: &Fixture) {
    fixture.take_in("a", &["one", "two"]).await;
    claim(fixture, "a", 0).await.unwrap();
    fixture.store.resume(&fixture.lock, at(1)).await.unwrap();
    for name in ["one", "two"] {
        let lease = claim(fixture, "a", 1).await.unwrap();
        assert_eq!((texts(&lease), lease.items[0].unfinished), (vec![name], 1));
        quarantine(fixture, lease).await.unwrap();
    }
}

async fn a_quarantined_message_keeps_its_bytes_and_reason_and_can_be_retried(fixture: &Fixture) {
    let store = &fixture.store;
    fixture.take_in("a", &["one"]).await;
    quarantine(fixture, claim(fixture, "a", 0).await.unwrap()).await.unwrap();
    assert_eq!(store.messages_after(0, 10).await.unwrap()[0].error.as_deref(), Some("too large"));
    assert_eq!(store.overview(&[], at(0)).await.unwrap().messages.quarantined, 1);
    assert!(claim(fixture, "a", 1_000_000).await.is_none());

    assert!(store.retry(&store.resolve("1").await.unwrap().unwrap(), &Actor::Operator, at(1)).await.unwrap().0);
    let lease = claim(fixture, "a", 1).await.unwrap();
    assert_eq!((texts(&lease), lease.items[0].unfinished), (vec!["one"], 0));
}

async fn only_strikes_in_a_row_or_very_many_claims_condemn_a_message(fixture: &Fixture) {
    for (name, outlived, claims) in [("crashing", false, 7), ("killed", true, 50)] {
        fixture.take_in(name, &["one"]).await;
        for number in 1..=claims + 1 {
            let queued = claim(fixture, name, 0).await.unwrap().items.remove(0);
            assert_eq!((queued.crashes, queued.raw.is_empty()), (number > claims, number > claims), "{name} {number}");
            if outlived {
                fixture.store.withdraw_strikes(&queued, at(0)).await.unwrap();
            }
            fixture.store.resume(&fixture.lock, at(0)).await.unwrap();
        }
    }
}

async fn deliveries_behind_a_stalled_database_are_refused_beyond_a_bound_and_the_rest_stored(fixture: &Fixture) {
    let mut stall = fixture.store.begin(at(0)).await.unwrap();
    stall.reserve("messages", 0).await.unwrap();
    // Each sender hangs up at once.
    let noise: Vec<u8> = std::iter::repeat_with(rand::random).take(128 << 10).collect();
    let deliver = |n: usize| {
        let mut batch = batch("a", &[&n.to_string()]);
        batch.arrivals[0].raw = noise.clone();
        fixture.store.take_in(batch, at(0)).now_or_never()
    };
    let taken = (0..900).take_while(|&n| deliver(n).is_none()).count();
    // Beside those that wait, one commit's worth may be in hand.
    assert!((400..=512 + 256).contains(&taken), "{taken} deliveries of 128 KiB were let wait");
    stall.commit().await.unwrap();

    let polled = Batch { cursor: Some(json!(1)), ..batch("b", &["mail"]) };
    fixture.store.take_in(polled, at(0)).await.unwrap();
    assert_eq!(fixture.take_in("a", &["later"]).await, 1);
    assert_eq!(fixture.store.overview(&[], at(0)).await.unwrap().messages.queued, taken as u64 + 2);
}
