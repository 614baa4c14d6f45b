//! `/mcp`, where Postroom is the server, and `/mcp/…`, about the servers that it uses.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::Semaphore;
use utoipa_axum::routes;

use crate::agent::mcp::Status;
use crate::agent::mcp::serve::Offer;
use crate::config::http::TokenScope;
use crate::http::access::Caller;
use crate::http::error::Result;
use crate::http::{App, Routes, body};

const MAX_BODY_BYTES: usize = 1 << 20;
const WAIT_FOR_RELOAD: Duration = Duration::from_secs(90);

pub fn routes() -> Routes {
    Routes::default().routes(routes!(mcp_status)).routes(routes!(reload_mcp)).route("/mcp", post(serve))
}

/// List the MCP servers' tools and errors
#[utoipa::path(get, path = "/mcp/status", tag = "agent",
    responses((status = 200, description = "The status", body = Status)),
)]
async fn mcp_status(State(app): State<Arc<App>>) -> Json<Status> {
    Json(app.toolbox.servers.status())
}

/// Start the MCP servers again, and wait until they have loaded
#[utoipa::path(post, path = "/mcp/reload", tag = "agent",
    responses((status = 200, description = "The new status", body = Status)),
)]
async fn reload_mcp(State(app): State<Arc<App>>) -> Json<Status> {
    let servers = &app.toolbox.servers;
    servers.reload();
    let _ = tokio::time::timeout(WAIT_FOR_RELOAD, app.stopping.run_until_cancelled(servers.loaded())).await;
    Json(servers.status())
}

/// MCP's own specification describes this route, so the OpenAPI document does not.
async fn serve(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response> {
    static BUDGET: Semaphore = Semaphore::const_new(32 * MAX_BODY_BYTES);
    let (head, body) = request.into_parts();
    let (bytes, _held) = body::read(body, MAX_BODY_BYTES, &BUDGET).await?;
    // There is no session, so what the client has read, perhaps from another node, is unknown: it counts as marked.
    let approver = caller == Caller::Scoped(TokenScope::McpApprover);
    let offer = Offer::new(app.toolbox.clone(), approver, true).seeing(app.principal.view.clone());
    // The token does the work of a list of hosts, and no web page has any business here.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().enforce_origin_validation();
    let config = config.with_legacy_session_mode(false).with_json_response(true);
    let service =
        StreamableHttpService::new(move || Ok(offer.clone()), Arc::new(NeverSessionManager::default()), config);
    Ok(service.handle(Request::from_parts(head, Body::from(bytes))).await.map(Body::new))
}
