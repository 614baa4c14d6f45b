use anyhow::Result;

use super::{Fixture, at};
use crate::store::sql::{Value, params};

on_both_databases!(a_write_that_is_kept_back_comes_before_every_later_statement, a_write_that_fails_late_undoes_all);

const INSERT: &str = "INSERT INTO cursors VALUES {rows}";

fn rows(numbers: std::ops::Range<usize>) -> Vec<Vec<Value>> {
    numbers.map(|number| params![number.to_string(), "x"]).collect()
}

async fn a_write_that_is_kept_back_comes_before_every_later_statement(fixture: &Fixture) {
    let mut tx = fixture.store.begin(at(0)).await.unwrap();
    tx.write_rows(INSERT, rows(0..1)).await.unwrap();
    assert_eq!(tx.run("SELECT account FROM cursors", params![]).await.unwrap().len(), 1);
    tx.write_rows(INSERT, rows(1..3)).await.unwrap();
    assert_eq!(tx.run("SELECT account FROM cursors WHERE position = $1", params!["x"]).await.unwrap().len(), 3);
    tx.write_rows(INSERT, rows(3..4)).await.unwrap();
    let sql = "SELECT account FROM cursors WHERE account IN (VALUES {rows})";
    assert_eq!(tx.run_rows(sql, vec![params!["3"], params!["4"]]).await.unwrap().len(), 1);
    for numbers in [4..5, 5..200, 200..201] {
        tx.write_rows(INSERT, rows(numbers)).await.unwrap();
    }
    tx.commit().await.unwrap();

    assert_eq!(fixture.store.read("SELECT account FROM cursors", params![]).await.unwrap().len(), 201);
}

async fn a_write_that_fails_late_undoes_all(fixture: &Fixture) {
    let twice = async || -> Result<()> {
        let mut tx = fixture.store.begin(at(0)).await?;
        tx.write_rows(INSERT, rows(0..2)).await?;
        tx.write_rows(INSERT, rows(1..2)).await?;
        tx.commit().await
    };

    assert!(twice().await.is_err());

    assert!(fixture.store.writer.fetch("SELECT account FROM cursors", params![]).await.unwrap().is_empty());
}
