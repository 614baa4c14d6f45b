//! Another program's session on Postroom's database, which holds its locks until it is dropped.

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use tokio::runtime::{Builder, Runtime};

use super::postroom::Postroom;

pub struct Session {
    connection: Option<AnyConnection>,
    runtime: Runtime,
}

impl Session {
    pub fn open(url: &str) -> Self {
        sqlx::any::install_default_drivers();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { connection: Some(runtime.block_on(AnyConnection::connect(url)).unwrap()), runtime }
    }

    /// On whichever database is configured.
    pub fn of(postroom: &Postroom) -> Self {
        postroom.database().map_or_else(|| Self::sqlite(postroom), Self::open)
    }

    pub fn sqlite(postroom: &Postroom) -> Self {
        let mut session = Self::open(&format!("sqlite://{}", postroom.path("data/postroom.db").display()));
        session.run("PRAGMA busy_timeout = 60000");
        session
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.runtime.block_on(self.connection.as_mut().unwrap().execute(AssertSqlSafe(sql))).unwrap();
    }

    pub fn number(&mut self, sql: &str) -> u64 {
        let query = sqlx::query_scalar::<_, i64>(AssertSqlSafe(sql)).fetch_one(self.connection.as_mut().unwrap());
        self.runtime.block_on(query).unwrap().try_into().unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(self.connection.take().unwrap().close());
    }
}
