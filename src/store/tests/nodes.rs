//! Terms, duties and writers side by side, which only PostgreSQL has.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::{Fixture, account, at, batch};
use crate::domain::action::Destination;
use crate::store::sql::params;
use crate::store::{Batch, Database, Node, Store, source_duty};

struct Member {
    store: Store,
    node: Node,
    _folder: TempDir,
}

async fn cluster() -> (Database, [Member; 2]) {
    let Fixture { store, database, lock, .. } = Fixture::postgres().await;
    drop(lock);
    let join = async || {
        let folder = TempDir::new().unwrap();
        let database = Database { data_dir: folder.path().into(), ..database.clone() };
        let store = Store::open(&database, store.keys().clone(), None).await.unwrap();
        let mut node = Node::new(&store, &database).unwrap();
        // The server frees the lock a moment after its session has closed.
        while !node.renew().await.unwrap() {}
        Member { store, node, _folder: folder }
    };
    let members = [join().await, join().await];
    (database, members)
}

#[tokio::test]
async fn duties_spread_and_no_command_gets_the_lock_meanwhile() {
    let (database, [a, b]) = cluster().await;
    let duties = ["1", "2", "3", "4"].map(String::from);
    for duty in &duties {
        assert!(a.store.take_duty(duty).await.unwrap());
    }
    assert!(b.store.share_duties(&duties).await.unwrap().is_empty());
    let shares = [a.store.share_duties(&duties).await.unwrap(), b.store.share_duties(&duties).await.unwrap()];
    assert_eq!(shares.each_ref().map(HashSet::len), [2, 2]);
    assert!(shares[0].is_disjoint(&shares[1]) && database.try_lock().await.unwrap().is_none());

    a.node.leave().await.unwrap();
    b.store.bury_dead_nodes(false, at(0)).await.unwrap();
    assert_eq!(b.store.share_duties(&duties).await.unwrap().len(), 4);
}

#[tokio::test]
async fn a_node_that_was_taken_for_dead_can_neither_claim_nor_move_a_cursor() {
    let (_, [mut a, b]) = cluster().await;
    let polled = |cursor| Batch { cursor: Some(json!(cursor)), ..batch("mail", &["one"]) };
    assert!(a.store.take_duty(&source_duty("mail")).await.unwrap());
    a.store.take_in(polled(1), at(0)).await.unwrap();
    a.store.claim_messages(&account("mail"), at(0)).await.unwrap().unwrap();
    assert!(b.store.claim_messages(&account("mail"), at(0)).await.unwrap().is_none());

    let term = a.store.term();
    b.store.writer.fetch("UPDATE nodes SET seen_at = 0 WHERE term = $1", params![term.id.as_str()]).await.unwrap();
    b.store.bury_dead_nodes(false, at(1)).await.unwrap();
    assert!(a.store.take_in(polled(2), at(1)).await.is_err());
    assert!(a.store.claim_messages(&account("mail"), at(1)).await.is_err());
    assert_eq!(a.store.take_in(batch("hook", &["pushed"]), at(1)).await.unwrap(), 1);
    assert_eq!(b.store.cursor::<u64>(&account("mail")).await.unwrap(), Some(1));
    assert!(b.store.claim_messages(&account("mail"), at(1)).await.unwrap().is_some());

    assert!(a.node.renew().await.unwrap() && a.store.term().holds());
    assert_eq!(term.during(async {}).await, None);
}

#[tokio::test]
async fn a_question_does_not_deadlock_with_a_batch_of_triage() {
    let fixture = Fixture::postgres().await;
    let (store, channels) = (&fixture.store, [Destination::Log]);
    let mut triage = store.begin(at(0)).await.unwrap();
    triage.reserve("actions", 0).await.unwrap();
    let proposing = async {
        let blocked = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        while store.read(blocked, params![]).await?.is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        triage.reserve("approvals", 0).await?;
        triage.commit().await
    };
    tokio::try_join!(store.ask("Refund?", false, at(60), &channels, at(0)), proposing).unwrap();
}
