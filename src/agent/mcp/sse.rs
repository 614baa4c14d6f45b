//! The HTTP+SSE transport of revision 2024-11-05, which rmcp lacks: answers come on one long GET, whose first event
//! says where to POST.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, HeaderMap};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use sse_stream::SseStream;
use url::Url;

/// As rmcp has it for the other transports.
const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no answer")]
    Http(#[source] reqwest::Error),
    #[error("it answered {0}; check `url`, `token` and `headers`")]
    Status(StatusCode),
    #[error("it does not speak MCP at this `url`")]
    NoEndpoint,
    #[error("it names an endpoint on another host, which must not get the credential")]
    ForeignEndpoint,
}

pub struct Sse {
    client: Client,
    headers: HeaderMap,
    endpoint: Url,
    events: BoxStream<'static, Result<sse_stream::Sse, sse_stream::Error>>,
}

impl Sse {
    pub async fn open(client: Client, url: &Url, headers: HeaderMap) -> Result<Self, Error> {
        let request = client.get(url.clone()).headers(headers.clone()).header(ACCEPT, "text/event-stream");
        let mut events = events(send(request).await?);
        let endpoint = loop {
            let Some(Ok(event)) = events.next().await else { return Err(Error::NoEndpoint) };
            if event.event.as_deref() == Some("endpoint") {
                break url.join(event.data.unwrap_or_default().trim()).map_err(|_| Error::NoEndpoint)?;
            }
        };
        if endpoint.origin() != url.origin() {
            return Err(Error::ForeignEndpoint);
        }
        Ok(Self { client, headers, endpoint, events })
    }
}

impl Transport<RoleClient> for Sse {
    type Error = Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Error>> + Send + 'static {
        let request = self.client.post(self.endpoint.clone()).headers(self.headers.clone()).json(&message);
        async move { send(request).await.map(drop) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let (None | Some("message"), Some(data)) = (event.event.as_deref(), &event.data)
                && let Ok(message) = serde_json::from_str(data)
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Error> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Error> {
    let response = request.send().await.map_err(|error| Error::Http(error.without_url()))?;
    if response.status().is_success() { Ok(response) } else { Err(Error::Status(response.status())) }
}

fn events(response: Response) -> BoxStream<'static, Result<sse_stream::Sse, sse_stream::Error>> {
    let since_event = Arc::new(AtomicUsize::new(0));
    let counted = since_event.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        let fits = counted.fetch_add(chunk.len(), Ordering::Relaxed) <= MAX_EVENT_BYTES;
        if fits { Ok(chunk) } else { Err(io::Error::other("an event is too large")) }
    });
    SseStream::from_bytes_stream(chunks).inspect_ok(move |_| since_event.store(0, Ordering::Relaxed)).boxed()
}
