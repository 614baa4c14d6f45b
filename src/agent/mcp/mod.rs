//! MCP both ways: other servers' tools for the agent, and Postroom's tools for other clients.

mod connection;
mod process;
mod remote;
pub mod serve;
mod server;
mod sse;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rmcp::model::Implementation;
use serde::Serialize;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use utoipa::ToSchema;

use self::server::Server;
use super::local::Workspace;
use super::tool::Tool;
use crate::config::Config;
use crate::config::mcp::McpConfig;
use crate::domain::scrub::scrub;

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LAST_RETRY: Duration = Duration::from_secs(600);
/// Keeps a server that announces change after change from being listed without end.
const BETWEEN_LISTINGS: Duration = Duration::from_secs(1);

/// The configured servers. With none, it has no task and no connection.
pub struct Servers {
    config: McpConfig,
    workspace: Arc<Workspace>,
    /// Only the servers that this tool could be of.
    for_tool: Option<String>,
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    slots: Vec<Slot>,
    /// Of the JSON file.
    errors: BTreeMap<String, String>,
}

/// Dropping it ends the server at once.
struct Slot {
    server: Arc<Server>,
    /// None until the first attempt has ended.
    listing: watch::Receiver<Option<Listing>>,
    task: AbortHandle,
}

type Listing = Result<Vec<Arc<dyn Tool>>, String>;

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = McpStatus)]
pub struct Status {
    /// False after `--no-mcp`.
    pub enabled: bool,
    /// Every server has loaded or failed.
    pub loaded: bool,
    pub tools: Vec<String>,
    pub tools_by_server: BTreeMap<String, Vec<String>>,
    pub tools_count: usize,
    /// By server.
    pub errors: BTreeMap<String, String>,
}

impl Servers {
    /// Returns at once, and loads in the background.
    pub fn start(config: &Config, for_tool: Option<&str>) -> Self {
        let (workspace, for_tool) = (Arc::new(Workspace::new(config)), for_tool.map(String::from));
        let servers = Self { config: config.mcp.clone(), workspace, for_tool, current: Mutex::default() };
        servers.reload();
        servers
    }

    /// Reads the JSON file again, stops every server and starts it anew. `loaded` waits for that.
    pub fn reload(&self) {
        let (mut servers, errors) = self.config.current();
        servers.retain(|server| self.for_tool.iter().all(|tool| tool.starts_with(&remote::prefix(&server.name))));
        for (name, error) in &errors {
            tracing::warn!("MCP server `{name}`: {error}");
        }
        let mut current = lock(&self.current);
        // The old one goes first, since it may hold what the new one needs, such as a browser's profile.
        let closed = close(std::mem::take(&mut current.slots)).boxed().shared();
        current.errors = errors;
        for named in servers {
            let (server, closed) = (Arc::new(Server::new(named)), closed.clone());
            let (publish, listing) = watch::channel(None);
            let listed = keep_listed(server.clone(), self.workspace.clone(), publish);
            let task = tokio::spawn(closed.then(|()| listed)).abort_handle();
            current.slots.push(Slot { server, listing, task });
        }
    }

    /// Returns once each server has loaded or failed.
    pub async fn loaded(&self) {
        let listings: Vec<_> = lock(&self.current).slots.iter().map(|slot| slot.listing.clone()).collect();
        for mut listing in listings {
            let _ = listing.wait_for(Option::is_some).await.is_ok();
        }
    }

    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        lock(&self.current).slots.iter().filter_map(|slot| slot.listing.borrow().clone()?.ok()).flatten().collect()
    }

    pub fn status(&self) -> Status {
        let current = lock(&self.current);
        let mut status = Status { enabled: !self.config.off, loaded: true, ..Status::default() };
        status.errors.clone_from(&current.errors);
        for Slot { server, listing, .. } in &current.slots {
            let listing = listing.borrow().clone();
            status.loaded &= listing.is_some();
            let (tools, error) = match listing {
                Some(Ok(tools)) => (tools, server.trouble()),
                Some(Err(error)) => (Vec::new(), Some(error)),
                None => (Vec::new(), None),
            };
            let names: Vec<_> = tools.iter().map(|tool| tool.spec().name.clone()).collect();
            status.tools.extend(names.iter().cloned());
            status.tools_by_server.insert(server.name.clone(), names);
            status.errors.extend(error.map(|error| (server.name.clone(), error)));
        }
        status.errors.values_mut().for_each(|error| *error = scrub(error).into_owned());
        Status { tools_count: status.tools.len(), ..status }
    }

    /// Gives each server a moment to end by itself.
    pub async fn close(&self) {
        let slots = std::mem::take(&mut lock(&self.current).slots);
        close(slots).await;
    }
}

async fn close(slots: Vec<Slot>) {
    let closing = |slot: Slot| async move {
        slot.task.abort();
        slot.server.close().await;
        drop(slot);
    };
    join_all(slots.into_iter().map(closing).collect::<Vec<_>>()).await;
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.task.abort();
        self.server.kill();
    }
}

/// Lists a server's tools, again when it says that they have changed, and after a failure ever more rarely.
async fn keep_listed(server: Arc<Server>, workspace: Arc<Workspace>, publish: watch::Sender<Option<Listing>>) {
    let (name, mut pause) = (&server.name, FIRST_RETRY);
    loop {
        match server.list().await {
            Ok(listed) => {
                let tools = remote::tools(&server, &workspace, listed);
                tracing::info!("MCP server `{name}` has {}", crate::domain::text::count(tools.len(), "tool"));
                publish.send_replace(Some(Ok(tools)));
                pause = FIRST_RETRY;
                tokio::time::sleep(BETWEEN_LISTINGS).await;
                server.changed.notified().await;
            }
            Err(error) => {
                if pause == FIRST_RETRY {
                    tracing::warn!("MCP server `{name}`: {error}");
                }
                publish.send_replace(Some(Err(error)));
                tokio::time::sleep(pause).await;
                pause = LAST_RETRY.min(2 * pause);
            }
        }
    }
}

fn postroom() -> Implementation {
    Implementation::new("postroom", env!("CARGO_PKG_VERSION"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
