//! Opening a connection, over whichever transport and revision of the protocol the server has.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::{ClientCapabilities, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientHandler, ClientLifecycleMode, RoleClient, ServiceError, serve_client_with_lifecycle};
use secrecy::ExposeSecret;
use tokio::sync::Notify;
use url::Url;

use super::lock;
use super::process::Process;
use super::server::Server;
use super::sse::{self, Sse};
use crate::config::mcp::{ServerConfig, Transport};
use crate::config::secret::Secret;
use crate::config::value::service_url;
use crate::connector::net::http;
use crate::domain::scrub;
use crate::domain::text;

const WAIT_TO_CLOSE: Duration = Duration::from_secs(1);
const REFUSED: &str = "it refuses the credential; check `token` and `headers`";
/// Parts of the name of a variable or header whose value is a secret.
const TELLTALES: [&str; 8] = ["token", "key", "secret", "pass", "auth", "cookie", "credential", "header"];

type Client = RunningService<RoleClient, Listener>;

pub struct Connection {
    pub client: Client,
    process: Option<Arc<Process>>,
}

/// Offers a server nothing: no sampling, no roots and no questions to the user.
pub struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let info = ClientConfig::new(ClientCapabilities::default(), super::postroom());
        info.with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

impl Connection {
    pub async fn open(server: &Server) -> Result<Self, String> {
        let Some(url) = &server.config.url else {
            // Some older servers exit when the first request is not `initialize`.
            return match Self::spawn(server, either_era()).await {
                Ok(connection) => Ok(connection),
                Err(_) => Self::spawn(server, ClientLifecycleMode::Initialize).await,
            };
        };
        let url = url.reveal().await.map_err(|failure| failure.text)?;
        let url = service_url(url.expose_secret(), server.config.allow_plaintext)?;
        scrub::register(url.as_str());
        let headers = headers(&server.config).await?;
        let (first, second) = match server.config.transport {
            Some(transport) => (transport, None),
            None if url.path().trim_end_matches('/').ends_with("/sse") => (Transport::Sse, Some(Transport::Http)),
            None => (Transport::Http, Some(Transport::Sse)),
        };
        let client = match (reach(server, first, &url, &headers).await, second) {
            (Err(error), Some(second)) => reach(server, second, &url, &headers).await.map_err(|_| error),
            (reached, _) => reached,
        };
        Ok(Self { client: client?, process: None })
    }

    async fn spawn(server: &Server, lifecycle: ClientLifecycleMode) -> Result<Self, String> {
        let mut variables = Vec::new();
        for (name, value) in &server.config.env {
            variables.push((name.clone(), reveal(name, value).await?));
        }
        let (process, pipes) = Process::start(&server.name, &server.config, variables)?;
        *lock(&server.process) = Arc::downgrade(&process);
        match greet(server, pipes, lifecycle).await {
            Ok(client) => Ok(Self { client, process: Some(process) }),
            Err(error) => {
                process.wait().await;
                Err(process.with_last_words(&error))
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_transport_closed()
    }

    pub fn with_last_words(&self, why: &str) -> String {
        self.process.as_ref().map_or_else(|| why.to_owned(), |process| process.with_last_words(why))
    }

    /// A connection over HTTP goes on for the other calls in hand.
    pub async fn kill(&self) {
        if let Some(process) = &self.process {
            process.kill();
            process.wait().await;
        }
    }

    pub async fn close(mut self) {
        let _ = self.client.close_with_timeout(WAIT_TO_CLOSE).await;
        if let Some(process) = &self.process {
            process.stop().await;
        }
    }
}

fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None }
}

async fn reach(server: &Server, transport: Transport, url: &Url, headers: &HeaderMap) -> Result<Client, String> {
    let client = http::client(url).map_err(|failure| failure.text)?;
    if transport == Transport::Sse {
        let stream = Sse::open(client, url, headers.clone()).await.map_err(|error| cause(&error))?;
        return greet(server, stream, ClientLifecycleMode::Initialize).await;
    }
    let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    greet(server, StreamableHttpClientTransport::with_client(client, config), either_era()).await
}

async fn greet<T, E, A>(server: &Server, transport: T, lifecycle: ClientLifecycleMode) -> Result<Client, String>
where
    T: IntoTransport<RoleClient, E, A>,
    E: Error + Send + Sync + 'static,
{
    let greeted = serve_client_with_lifecycle(Listener(server.changed.clone()), transport, lifecycle).await;
    greeted.map_err(|error| describe_start(&error))
}

async fn headers(config: &ServerConfig) -> Result<HeaderMap, String> {
    let mut pairs = Vec::new();
    for (name, value) in &config.headers {
        pairs.push((name.as_str(), reveal(name, value).await?));
    }
    if let Some(token) = &config.token {
        pairs.push(("authorization", format!("Bearer {}", reveal("token", token).await?)));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            return Err(format!("the header `{name}` has a character that HTTP does not allow"));
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

/// A plain setting, such as `LOG = "error"`, must not be blanked out of every text as a secret is.
async fn reveal(name: &str, value: &Secret) -> Result<String, String> {
    let value = match value {
        Secret::Literal(text) if !TELLTALES.iter().any(|part| name.to_lowercase().contains(part)) => {
            return Ok(text.expose_secret().to_owned());
        }
        Secret::Literal(text) if text.expose_secret().is_empty() => return Ok(String::new()),
        secret => secret.reveal().await.map_err(|failure| failure.text)?,
    };
    scrub::register(value.expose_secret().trim_start_matches("Bearer "));
    Ok(value.expose_secret().to_owned())
}

fn describe_start(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => describe_start(fallback),
        ClientInitializeError::TransportError { error, .. } => describe_transport(error),
        ClientInitializeError::ConnectionClosed(_) => "it ended before it answered".into(),
        other => tidy(&other.to_string()),
    }
}

pub fn describe(error: &ServiceError) -> String {
    match error {
        ServiceError::TransportSend(error) => describe_transport(error),
        ServiceError::TransportClosed => "it ended before it answered".into(),
        other => tidy(&other.to_string()),
    }
}

type HttpError = StreamableHttpError<reqwest::Error>;

fn describe_transport(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<HttpError>() {
        Some(HttpError::AuthRequired(_) | HttpError::InsufficientScope(_)) => REFUSED.into(),
        Some(HttpError::Client(error)) => cause(error),
        _ => cause(&*error.error),
    }
}

/// Whether the server certainly did not act on the request.
pub fn never_arrived(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(error) = error else { return false };
    match (error.error.downcast_ref::<HttpError>(), error.error.downcast_ref::<sse::Error>()) {
        (Some(HttpError::Client(error)), _) | (_, Some(sse::Error::Http(error))) => error.is_connect(),
        (Some(HttpError::AuthRequired(_) | HttpError::InsufficientScope(_) | HttpError::SessionExpired), _) => true,
        (_, Some(sse::Error::Status(status))) => status.is_client_error(),
        _ => false,
    }
}

/// The outer errors name the URL and hide the reason.
fn cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| tidy(&error.to_string()), cause)
}

fn tidy(text: &str) -> String {
    text::one_line(&scrub::scrub(text), 400)
}
