//! A database of its own for a test, on the PostgreSQL that `tests/run` starts.

use std::process::Command;

use url::Url;

use super::process::run;

/// Returns the URL of a new, empty database.
pub fn create_database() -> String {
    let server = std::env::var("POSTROOM_TEST_POSTGRES").expect("run this test through tests/run");
    let name = format!("it_{:x}", rand::random::<u64>());
    query(&server, &format!("CREATE DATABASE {name}"));
    let mut url = Url::parse(&server).unwrap();
    url.set_path(&name);
    url.into()
}

pub fn query(url: &str, sql: &str) -> String {
    run(Command::new("psql").args(["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, url]))
}
