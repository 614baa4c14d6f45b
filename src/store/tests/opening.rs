//! The lock, the keys and the schema's version.

use std::sync::Arc;

use super::{Fixture, at};
use crate::config::ConfigError;
use crate::domain::action::Mode;
use crate::evidence::keys::Keys;
use crate::store::Store;
use crate::store::sql::params;

on_both_databases!(a_reader_needs_no_lock, other_keys_are_refused, a_newer_releases_database_is_refused);

async fn a_reader_needs_no_lock(fixture: &Fixture) {
    fixture.take_in("a", &["one"]).await;
    assert!(fixture.database.try_lock().await.unwrap().is_none());
    let reader = Store::open(&fixture.database, fixture.store.keys().clone(), None).await.unwrap();
    assert_eq!(reader.messages_after(0, 10).await.unwrap().len(), 1);
}

async fn other_keys_are_refused(fixture: &Fixture) {
    let opened = Store::open(&fixture.database, Arc::new(Keys::ephemeral().unwrap()), None).await;
    assert!(opened.err().unwrap().is::<ConfigError>());
}

async fn a_newer_releases_database_is_refused(fixture: &Fixture) {
    let sql = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 9999, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    fixture.store.writer.fetch(sql, params![]).await.unwrap();
    for lock in [None, Some(&fixture.lock)] {
        let opened = Store::open(&fixture.database, fixture.store.keys().clone(), lock).await;
        assert!(opened.err().unwrap().to_string().contains("newer Postroom"));
    }
}

#[tokio::test]
async fn only_a_holder_of_the_lock_that_has_recorded_a_start_is_running() {
    let Fixture { store, database, lock, _folder } = Fixture::sqlite().await;
    store.record_start(Mode::Shadow, Some(&lock), at(0)).await.unwrap();
    assert!(database.try_lock().await.unwrap().is_none());
    assert_eq!(store.running_mode(&database).await.unwrap(), Some(Mode::Shadow));

    drop(lock);
    // A child that another test is spawning shares the lock until it executes.
    let _command = loop {
        if let Some(lock) = database.try_lock().await.unwrap() {
            break lock;
        }
    };
    assert_eq!(store.running_mode(&database).await.unwrap(), None);
}
