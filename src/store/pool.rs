//! The connections that a store keeps open. sqlx's own pool pings one that comes back, and without a deadline, so
//! there a connection that has gone mute keeps its place for ever.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deadpool::managed::{self, Metrics, Object, PoolError, RecycleError, RecycleResult, Status};
use scopeguard::ScopeGuard;
use secrecy::{ExposeSecret, SecretString};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::damage::explain;
use super::sql::{self, Row, Value};

pub const WAIT_FOR_DATABASE: Duration = Duration::from_secs(30);
/// For a ping or a rollback, after which the connection is replaced.
const SHORT_DEADLINE: Duration = Duration::from_secs(5);
/// After a switchover the old server may still answer, and take no writes.
const MAX_AGE: Duration = Duration::from_secs(30 * 60);
const PAUSE: Duration = Duration::from_millis(100);
const SQLITE_BUSY: [&str; 3] = ["5", "261", "517"];

#[derive(Clone)]
pub struct Pool {
    connections: managed::Pool<Opener>,
    closing: Arc<AtomicBool>,
}

pub struct Opener {
    pub url: SecretString,
    /// Run on each new connection.
    pub setup: String,
    /// Whether there is a network between, so that a connection can fail while it is idle.
    pub is_remote: bool,
}

pub struct Pooled {
    connection: AnyConnection,
    /// From before BEGIN is sent until its end is answered.
    in_transaction: bool,
}

/// A connection on loan. Dropping it rolls back what it has not committed.
pub struct Session(ScopeGuard<Object<Opener>, fn(Object<Opener>)>);

impl managed::Manager for Opener {
    type Type = Pooled;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<Pooled> {
        let mut connection = AnyConnection::connect(self.url.expose_secret()).await?;
        connection.execute(AssertSqlSafe(self.setup.as_str())).await?;
        Ok(Pooled { connection, in_transaction: false })
    }

    async fn recycle(&self, pooled: &mut Pooled, metrics: &Metrics) -> RecycleResult<sqlx::Error> {
        if pooled.in_transaction || metrics.age() > MAX_AGE {
            return Err(RecycleError::message("it is old, or its rollback never ran"));
        } else if self.is_remote {
            let pinged = timeout(SHORT_DEADLINE, pooled.connection.ping()).await;
            pinged.map_err(|late| sqlx::Error::from(io::Error::from(late)))??;
        }
        Ok(())
    }
}

impl Pool {
    pub async fn open(opener: Opener, size: usize) -> Result<Self> {
        let pool =
            Self { connections: managed::Pool::builder(opener).max_size(size).build()?, closing: Arc::default() };
        pool.session().await.context("cannot open the database")?;
        Ok(pool)
    }

    /// Waits for a free connection, and for a database that is starting.
    pub async fn session(&self) -> Result<Session> {
        let deadline = Instant::now() + WAIT_FOR_DATABASE;
        loop {
            ensure!(!self.closing.load(Ordering::SeqCst), "the database has been closed");
            let lent = timeout_at(deadline, self.connections.get()).await;
            match lent.context("the database is busy or does not answer")? {
                Ok(object) => return Ok(Session(scopeguard::guard(object, give_back))),
                Err(PoolError::Backend(error)) if will_pass(&error) && Instant::now() + 5 * PAUSE < deadline => {
                    sleep(PAUSE).await;
                }
                Err(PoolError::Backend(error)) => {
                    let advice = super::postgres_url::advice(&error);
                    return Err(explain(error, advice));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub async fn fetch(&self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        sql::fetch(self.session().await?.connection(), sql, params).await
    }

    /// Waits for the connections that are on loan, too.
    pub async fn close(&self) {
        self.closing.store(true, Ordering::SeqCst);
        while !matches!(self.connections.status(), Status { size: 0, waiting: 0, .. }) {
            let idle = self.connections.retain(|_, _| false).removed;
            if idle.is_empty() {
                sleep(PAUSE / 10).await;
            }
            for pooled in idle {
                let _ = pooled.connection.close().await;
            }
        }
    }
}

fn will_pass(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(error) => error.kind() == ErrorKind::ConnectionRefused,
        sqlx::Error::Database(error) => {
            error.is_transient_in_connect_phase() || error.code().is_some_and(|code| SQLITE_BUSY.contains(&&*code))
        }
        _ => false,
    }
}

impl Session {
    pub fn connection(&mut self) -> &mut AnyConnection {
        &mut self.0.connection
    }

    pub async fn begin(mut self, statement: &'static str) -> Result<Self> {
        self.0.in_transaction = true;
        sql::answer(self.connection().execute(statement), "the database could not begin a transaction").await?;
        Ok(self)
    }

    pub async fn commit(mut self) -> Result<()> {
        sql::answer(self.connection().execute("COMMIT"), "the database could not commit").await?;
        self.0.in_transaction = false;
        Ok(())
    }
}

fn give_back(mut object: Object<Opener>) {
    if let (true, Ok(runtime)) = (object.in_transaction, tokio::runtime::Handle::try_current()) {
        runtime.spawn(async move {
            match timeout(SHORT_DEADLINE, object.connection.execute("ROLLBACK")).await {
                Ok(Ok(_)) => object.in_transaction = false,
                // SQLite's answer when BEGIN failed, or a full disk has ended the transaction already.
                Ok(Err(error)) if error.to_string().contains("no transaction is active") => {
                    object.in_transaction = false;
                }
                // Hanging up ends the transaction too, and frees its locks.
                _ => drop(Object::take(object)),
            }
        });
    }
}
