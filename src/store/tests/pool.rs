//! A session that is dropped at any point leaves nothing behind.

use futures_util::FutureExt;

use super::{Fixture, at};
use crate::store::sql::{self, params};

on_both_databases!(a_transaction_that_is_dropped_at_any_await_is_whole_or_absent, closing_waits_for_a_rollback);

async fn a_transaction_that_is_dropped_at_any_await_is_whole_or_absent(fixture: &Fixture) {
    let store = &fixture.store;
    for polls in 0.. {
        let name = format!("dropped {polls}");
        let mut write = Box::pin(async {
            let mut tx = store.begin(at(0)).await?;
            for half in ["a", "b"] {
                tx.run("INSERT INTO settings VALUES ($1, $2)", params![format!("{name} {half}"), name.as_str()])
                    .await?;
            }
            tx.commit().await
        });
        let mut left: i32 = polls;
        let ended = std::future::poll_fn(|context| match write.poll_unpin(context) {
            std::task::Poll::Pending if left == 0 => None.into(),
            polled => {
                left -= 1;
                polled.map(Some)
            }
        });
        let ended = ended.await.transpose().unwrap().is_some();
        drop(write);
        // More than the pool has connections, so that a transaction which was left open would be committed here.
        for _ in 0..5 {
            store.begin(at(0)).await.unwrap().commit().await.unwrap();
        }
        let halves = store.read("SELECT name FROM settings WHERE value = $1", params![name]).await.unwrap().len();
        assert!(halves == 2 || halves == 0 && !ended, "{halves} of two rows after {polls} polls");
        if ended && polls > 10 {
            return;
        }
    }
}

async fn closing_waits_for_a_rollback(fixture: &Fixture) {
    let mut tx = fixture.store.begin(at(0)).await.unwrap();
    tx.run("INSERT INTO settings VALUES ('dropped', '')", params![]).await.unwrap();
    drop(tx);
    fixture.store.close().await;
    assert!(!fixture.database.data_dir.join("postroom.db-wal").exists());
    let mut session = fixture.database.connect().await.unwrap();
    sql::fetch(&mut session, "INSERT INTO settings VALUES ('dropped', '')", params![]).await.unwrap();
}
