//! The daemon's HTTP server.

mod health;
mod hooks;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::connector::Connectors;
use crate::store::Store;

/// Further clients wait in the system's backlog. It leaves half of the usual 1,024 descriptors for the rest.
const MAX_CONNECTIONS: usize = 512;
/// This also ends a connection that is kept alive and says nothing.
const HEADER_DEADLINE: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
const GRACE: Duration = Duration::from_secs(5);

pub struct Server {
    listener: TcpListener,
    router: Router,
}

impl Server {
    pub async fn bind(config: &Config, store: &Store, connectors: &Connectors) -> Result<Self> {
        for source in &connectors.sources {
            if let Some(hook) = source.connector.hook() {
                hook.ready().await.with_context(|| format!("the hook of source `{}` cannot start", source.name))?;
            }
        }
        let router = health::router(config, store).merge(hooks::router(config, store, connectors));
        let address = config.http.listen;
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {address}; set another `listen` under [http]"))?;
        tracing::info!("listening on http://{}", listener.local_addr()?);
        Ok(Self { listener, router })
    }

    /// `axum::serve` would do, but it has no deadline for headers and no limit on connections.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let (slots, connections) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), GracefulShutdown::new());
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(MAX_HEADER_BYTES);
        let accept = async || (slots.clone().acquire_owned().await, self.listener.accept().await);
        while let Some((slot, accepted)) = stop.run_until_cancelled(accept()).await {
            let Ok((stream, _)) = accepted.inspect_err(|e| tracing::warn!("cannot accept a connection: {e}")) else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            // Without it the connection is only slower.
            let _ = stream.set_nodelay(true);
            let service = TowerToHyperService::new(self.router.clone());
            let connection = connections.watch(http.serve_connection(TokioIo::new(stream), service));
            tokio::spawn(async move {
                if let Err(error) = connection.await {
                    tracing::debug!("a connection failed: {error}");
                }
                drop(slot);
            });
        }
        drop(self.listener);
        // A request that is cut off was not acknowledged, so its sender still has it.
        let _ = tokio::time::timeout(GRACE, connections.shutdown()).await;
        Ok(())
    }
}
