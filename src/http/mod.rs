//! The daemon's HTTP server.

mod access;
mod api;
mod body;
mod console;
mod docs;
mod error;
mod extract;
mod health;
mod hooks;
mod metrics;
#[cfg(test)]
mod openapi;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::header::CONNECTION;
use axum::http::{HeaderMap, HeaderValue, Request};
use axum::{Router, middleware};
use futures_util::TryFutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;
use utoipa_axum::router::OpenApiRouter;

use self::access::{Caller, Tokens};
pub use self::api::event::{EventAnswer, NewEvent};
pub use self::api::status::DaemonStatus;
use self::error::Error;
pub use self::extract::Key;
use self::hooks::Hooks;
use crate::agent::toolbox::Toolbox;
use crate::config::Config;
use crate::config::http::TOKEN_FILE;
use crate::connector::Connectors;
use crate::domain::case::Actor;
use crate::domain::person::Person;
use crate::domain::rights::Principal;
use crate::installation::Postroom;
use crate::store::Store;

/// Further clients wait in the system's backlog. It leaves half of the usual 1,024 descriptors for the rest.
const MAX_CONNECTIONS: usize = 512;
const BACKLOG: u32 = 1024;
/// This also ends a connection that is kept alive and says nothing.
const HEADER_DEADLINE: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// After this a connection takes no new request.
const CONNECTION_AGE: Duration = Duration::from_secs(120);
/// Enough for the slowest body and the longest wait. It frees the place of a client that never reads its answer.
const LAST_REQUEST_DEADLINE: Duration = Duration::from_secs(120);
const FIRST_REQUEST: Duration = Duration::from_secs(2);
const GRACE: Duration = Duration::from_secs(5);

/// What the handlers work with. Each caller has their own, so that no handler can forget whose view it is in.
#[derive(Clone)]
struct App {
    config: Arc<Config>,
    principal: Principal,
    /// As the principal sees it.
    store: Store,
    hooks: Arc<Hooks>,
    tokens: Arc<Tokens>,
    toolbox: Arc<Toolbox>,
    /// Tells the requests that wait for an outcome to answer with what they have.
    stopping: CancellationToken,
}

impl App {
    fn actor(&self) -> Actor {
        self.principal.actor.clone()
    }

    /// Its store shows everything, so use it only for a message that `self.store` has found.
    fn postroom(&self) -> &Postroom {
        &self.toolbox.postroom
    }

    /// The caller's own settings, or the owner's for the operator.
    fn person(&self) -> &Person {
        let Actor::Person(id) = &self.principal.actor else { return &self.config.owner };
        self.config.person(id).unwrap_or(&self.config.owner)
    }

    /// The sources that are in the caller's view.
    fn source_names(&self) -> Vec<&str> {
        self.config.sources_in(&self.principal.view)
    }
}

/// A router for each caller, made at their first request.
struct Routers {
    operators: App,
    by_caller: HashMap<Caller, OnceLock<Router>>,
}

impl Routers {
    fn new(operators: App) -> Self {
        Self { by_caller: operators.tokens.all().map(|(_, caller)| (*caller, OnceLock::new())).collect(), operators }
    }

    /// A stranger gets the operator's, whose guard lets them reach only the open routes.
    fn of(&self, headers: &HeaderMap) -> Router {
        let caller = access::identify(&self.operators, headers).unwrap_or(Caller::Operator);
        let make = || {
            let principal = caller.principal(&self.operators.config);
            let store = self.operators.store.seen_by(principal.view.clone());
            let app = Arc::new(App { principal, store, ..self.operators.clone() });
            Router::from(routes())
                .merge(console::routes(app.clone()))
                .with_state(app.clone())
                .merge(docs::routes())
                .fallback(async || Error::NotFound("path"))
                .method_not_allowed_fallback(async || Error::WrongMethod)
                .layer(middleware::from_fn_with_state(app, access::guard))
                .layer(middleware::from_fn(console::errors_as_pages))
        };
        self.by_caller.get(&caller).map_or_else(make, |router| router.get_or_init(make).clone())
    }
}

type Routes = OpenApiRouter<Arc<App>>;

fn routes() -> Routes {
    health::routes().merge(hooks::routes()).merge(metrics::routes()).merge(api::routes())
}

pub struct Server {
    listener: TcpListener,
    routers: Arc<Routers>,
    stopping: CancellationToken,
}

pub fn listen(address: SocketAddr) -> Result<std::net::TcpListener> {
    let listening = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)?.into_std()
    };
    listening().with_context(|| format!("cannot listen on {address}; use --port, or set `listen` under [http]"))
}

/// Whether a server could start: its hooks' secrets and its tokens can be read.
pub async fn check(config: &Config, connectors: &Connectors) -> Result<()> {
    hooks::ready(connectors).await?;
    Tokens::load(config).await.map(drop)
}

impl Server {
    pub async fn new(
        listener: std::net::TcpListener,
        config: &Config,
        store: &Store,
        connectors: &Connectors,
        toolbox: Arc<Toolbox>,
    ) -> Result<Self> {
        hooks::ready(connectors).await?;
        let (hooks, stopping) = (Hooks::new(config, store, connectors), CancellationToken::new());
        let tokens = Tokens::load(config).await?;
        let routers = Arc::new(Routers::new(App {
            config: Arc::new(config.clone()),
            principal: Principal::OPERATOR,
            store: store.clone(),
            hooks: Arc::new(hooks),
            tokens: Arc::new(tokens),
            toolbox,
            stopping: stopping.clone(),
        }));
        let listener = TcpListener::from_std(listener)?;
        if config.http.given_token().is_none() {
            let file = config.data_dir.join(TOKEN_FILE);
            tracing::info!("the token for the console and the API is in {}", file.display());
        }
        tracing::info!("listening on http://{}", listener.local_addr()?);
        Ok(Self { listener, routers, stopping })
    }

    /// `axum::serve` would do, but it has no deadline for headers and no limit on connections.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let (slots, connections) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), TaskTracker::new());
        let accept = async || (slots.clone().acquire_owned().await, self.listener.accept().await);
        while let Some((slot, accepted)) = stop.run_until_cancelled(accept()).await {
            let Ok((stream, _)) = accepted.inspect_err(|e| tracing::warn!("cannot accept a connection: {e}")) else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let serving = serve(stream, self.routers.clone(), stop.clone());
            connections.spawn(async move {
                if let Err(error) = serving.await {
                    tracing::debug!("a connection failed: {error}");
                }
                drop(slot);
            });
        }
        drop(self.listener);
        self.stopping.cancel();
        connections.close();
        // A request that is cut off was not acknowledged, so its sender still has it.
        let _ = tokio::time::timeout(GRACE, connections.wait()).await;
        Ok(())
    }
}

async fn serve(stream: TcpStream, routers: Arc<Routers>, stop: CancellationToken) -> Result<()> {
    // Without it the connection is only slower.
    let _ = stream.set_nodelay(true);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(MAX_HEADER_BYTES);
    let retires = tokio::time::Instant::now() + CONNECTION_AGE;
    // The client is told in an answer, since closing between two requests could cut the second off.
    let answer = service_fn(move |request: Request<Incoming>| {
        routers.of(request.headers()).oneshot(request).map_ok(move |mut response| {
            if tokio::time::Instant::now() > retires {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), answer));
    // Shutting down closes a connection whose request has not come yet, so a new one is given time to send it.
    let ending = async { tokio::join!(stop.cancelled(), tokio::time::sleep(FIRST_REQUEST)) };
    tokio::select! {
        ended = connection.as_mut() => return Ok(ended?),
        _ = tokio::time::timeout_at(retires + 2 * HEADER_DEADLINE, ending) => connection.as_mut().graceful_shutdown(),
    }
    Ok(tokio::time::timeout(LAST_REQUEST_DEADLINE, connection).await??)
}
