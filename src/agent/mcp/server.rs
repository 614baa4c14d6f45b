//! One server, kept connected: each wait has a deadline, and a connection that fails is made anew at the next call.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult, Tool};
use tokio::sync::{Notify, RwLock};
use tokio::time::timeout;

use super::connection::{self, Connection};
use super::lock;
use super::process::Process;
use crate::agent::tool::ToolError;
use crate::config::Named;
use crate::config::mcp::ServerConfig;

/// How long the calls in hand may take when the server is stopped.
const WAIT_FOR_CALLS: Duration = Duration::from_secs(5);

pub struct Server {
    pub name: String,
    pub config: ServerConfig,
    /// Its tools may be others now.
    pub changed: Arc<Notify>,
    /// The latest, even while it is still starting.
    pub process: Mutex<Weak<Process>>,
    connection: Mutex<Option<Arc<Connection>>>,
    connecting: tokio::sync::Mutex<()>,
    calls: RwLock<()>,
    stopped: AtomicBool,
    trouble: Mutex<Option<String>>,
}

impl Server {
    pub fn new(Named { name, config }: Named<ServerConfig>) -> Self {
        Self {
            name,
            config,
            changed: Arc::default(),
            process: Mutex::default(),
            connection: Mutex::default(),
            connecting: Default::default(),
            calls: RwLock::default(),
            stopped: AtomicBool::default(),
            trouble: Mutex::default(),
        }
    }

    /// What has gone wrong since it last answered.
    pub fn trouble(&self) -> Option<String> {
        let closed = lock(&self.connection).clone().filter(|connection| connection.is_closed());
        let ended = closed.map(|connection| connection.with_last_words("it has ended; the next call connects again"));
        ended.or_else(|| lock(&self.trouble).clone())
    }

    async fn connected(&self) -> Result<Arc<Connection>, String> {
        let connecting = async {
            let _turn = self.connecting.lock().await;
            if self.stopped.load(Ordering::SeqCst) {
                return Err("it is being stopped or loaded again".to_owned());
            }
            let known = lock(&self.connection).clone();
            if let Some(connection) = known.filter(|connection| !connection.is_closed()) {
                return Ok(connection);
            }
            let connection = Arc::new(Connection::open(self).await?);
            *lock(&self.connection) = Some(connection.clone());
            Ok(connection)
        };
        let limit = self.config.start_timeout();
        let late = |_| Err(format!("it did not answer within {limit:?}; if it is only slow, raise `start_timeout`"));
        let connected = timeout(limit, connecting).await.unwrap_or_else(late);
        *lock(&self.trouble) = connected.as_ref().err().cloned();
        connected
    }

    /// Ends a connection that has failed, and returns `why` with what its process last said.
    async fn give_up(&self, connection: &Arc<Connection>, why: &str) -> String {
        lock(&self.connection).take_if(|current| Arc::ptr_eq(current, connection));
        connection.kill().await;
        let trouble = connection.with_last_words(why);
        *lock(&self.trouble) = Some(trouble.clone());
        trouble
    }

    pub async fn list(&self) -> Result<Vec<Tool>, String> {
        let (connection, limit) = (self.connected().await?, self.config.start_timeout());
        if connection.client.peer_info().is_some_and(|server| server.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        let why = match timeout(limit, connection.client.list_all_tools()).await {
            Ok(Ok(tools)) => return Ok(tools),
            Ok(Err(error)) => format!("cannot list its tools: {}", connection::describe(&error)),
            Err(_) => format!("it did not list its tools within {limit:?}"),
        };
        Err(self.give_up(&connection, &why).await)
    }

    /// Sends the call at most once.
    pub async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, ToolError> {
        let (_in_hand, name, limit) = (self.calls.read().await, &self.name, self.config.timeout());
        let not_made = |why: String| ToolError::Failed(format!("the MCP server `{name}` did not take the call: {why}"));
        let connection = self.connected().await.map_err(not_made)?;
        let why = match timeout(limit, connection.client.call_tool(request)).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(ServiceError::McpError(error))) => return Err(ToolError::Failed(error.message.into_owned())),
            Ok(Err(ServiceError::ResponseTooLarge { .. })) => {
                return Err(ToolError::Unknown(
                    "the call was made, but its result is over 16 MiB; ask for less".into(),
                ));
            }
            Ok(Err(error)) if connection::never_arrived(&error) => {
                return Err(not_made(self.give_up(&connection, &connection::describe(&error)).await));
            }
            Ok(Err(error)) => connection::describe(&error),
            Err(_) => format!("a call was ended at its deadline of {limit:?}"),
        };
        let why = self.give_up(&connection, &why).await;
        Err(ToolError::Unknown(format!("the MCP server `{name}` gave no result, so this may have taken effect: {why}")))
    }

    pub async fn close(&self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _alone = timeout(WAIT_FOR_CALLS, self.calls.write()).await;
        let connection = lock(&self.connection).take();
        if let Some(connection) = connection.and_then(Arc::into_inner) {
            connection.close().await;
        }
    }

    /// Leaves nothing to a task, which may never run again.
    pub fn kill(&self) {
        self.stopped.store(true, Ordering::SeqCst);
        let process = lock(&self.process).upgrade();
        process.iter().for_each(|process| process.kill());
    }
}
