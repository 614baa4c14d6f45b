//! The REST API through octocrab, over Postroom's own HTTP: that gives each call its deadline, size limit and receipt,
//! and leaves retrying to the supervisor.

use std::time::Duration;

use axum::http;
use chrono::{DateTime, SecondsFormat, Utc};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use octocrab::{AuthState, FromResponse, GitHubError, OctoBody, Octocrab, OctocrabBuilder};
use reqwest::StatusCode;
use reqwest::header::{self, HeaderMap};
use serde_json::Value;
use url::{Position, Url};

use super::SERVICE;
use super::checks::Kind;
use crate::config::github::GitHubConfig;
use crate::config::value::Period;
use crate::connector::net::{self, http::Http};
use crate::domain::failure::Failure;
use crate::evidence::receipt::Receipts;

pub const PAGE_SIZE: u8 = 100;
const MAX_PAGE_BYTES: usize = 32 << 20;
/// Ends a chain of `next` links that never does.
const MAX_PAGES: usize = 2000;
const MAX_REDIRECTS: usize = 3;
const API_VERSION: &str = "2022-11-28";
/// What GitHub asks for when it names a limit and no time.
pub const SHORTEST_LIMIT: Duration = Duration::from_secs(60);

pub struct Api {
    crab: Octocrab,
    base: Url,
}

/// A route's template, which travels with its request to the receipt, and the field that holds its list if the answer is
/// an object.
#[derive(Clone, Copy)]
struct Route(&'static str, Option<&'static str>);

type Response = http::Response<http_body_util::combinators::BoxBody<Bytes, octocrab::Error>>;

pub struct Page {
    pub rows: Vec<Value>,
    /// Exactly as it came.
    pub etag: Option<String>,
    /// GitHub's clock, which is the one that its rows go by.
    pub now: DateTime<Utc>,
    next: Option<Url>,
    route: Route,
    number: usize,
}

/// The lists that belong to one pull request.
#[derive(Clone, Copy)]
pub enum List {
    Events,
    Reviews,
    Comments,
    ReviewComments,
}

pub struct Refusal {
    pub failure: Failure,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Missing,
    /// A rate limit with no time given.
    LimitedForAWhile,
    /// Another repository may still work.
    Repository,
    Everything,
}

impl Refusal {
    /// Whether further calls would only fail, or break a rate limit.
    pub fn ends_all(&self) -> bool {
        matches!(self.reason, Reason::LimitedForAWhile | Reason::Everything)
    }

    fn of_repository(failure: Failure) -> Self {
        Self { failure, reason: Reason::Repository }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, reason: Reason::Everything }
    }
}

impl Api {
    pub async fn new(config: &GitHubConfig, receipts: &Receipts) -> Result<Self, Failure> {
        let token = config.token.as_ref().ok_or_else(|| Failure::blocked("polling needs `token`"))?;
        let token = net::credential(token, SERVICE, receipts).await?;
        let base = config.api_url().map_err(Failure::permanent)?;
        let timeout = Period::or_seconds(config.timeout, 30);
        let transport = Http { service: SERVICE, timeout, max_response_bytes: MAX_PAGE_BYTES };
        let (origin, receipts) = (base.origin().ascii_serialization(), receipts.clone());
        let service = tower::service_fn(move |request| send(transport, origin.clone(), request, receipts.clone()));
        let Ok(crab) =
            OctocrabBuilder::new_empty().with_service(service).with_auth(AuthState::AccessToken { token }).build();
        Ok(Self { crab, base })
    }

    /// The most recently updated pull requests, or `None` if they are as they were at `etag`.
    pub async fn pulls(&self, repository: &str, count: u8, etag: Option<&str>) -> Result<Option<Page>, Refusal> {
        // By default closed ones are left out, and this order is ascending.
        let query = format!("state=all&sort=updated&direction=desc&per_page={count}");
        let url = self.url(&format!("{repository}/pulls"), &query);
        let page = self.get(Route("GET /repos/{repo}/pulls", None), url, etag).await;
        page.map_err(|mut refusal| {
            refusal.failure.text = format!("{repository}: {}", refusal.failure.text);
            refusal
        })
    }

    pub async fn open_pulls(&self, repository: &str) -> Result<Option<Page>, Refusal> {
        let url = self.url(&format!("{repository}/pulls"), &format!("state=open&per_page={PAGE_SIZE}"));
        self.get(Route("GET /repos/{repo}/pulls", None), url, None).await
    }

    /// A commit's checks of one kind and their ETag, or `None` if they are as they were at `etag`.
    pub async fn checks(
        &self,
        kind: Kind,
        repository: &str,
        hash: &str,
        etag: Option<&str>,
    ) -> Result<Option<(Vec<Value>, Option<String>)>, Refusal> {
        let (template, field, path, filter) = match kind {
            Kind::CheckRun | Kind::CheckSuite => {
                let path = format!("commits/{hash}/check-runs");
                ("GET /repos/{repo}/commits/{sha}/check-runs", "check_runs", path, String::new())
            }
            Kind::WorkflowRun => {
                ("GET /repos/{repo}/actions/runs", "workflow_runs", "actions/runs".into(), format!("&head_sha={hash}"))
            }
            Kind::Status => {
                ("GET /repos/{repo}/commits/{sha}/status", "statuses", format!("commits/{hash}/status"), String::new())
            }
        };
        let url = self.url(&format!("{repository}/{path}"), &format!("per_page={PAGE_SIZE}{filter}"));
        let Some(first) = self.get(Route(template, Some(field)), url, etag).await? else { return Ok(None) };
        // An ETag stands only for its own page.
        let etag = first.etag.clone().filter(|_| first.next.is_none());
        Ok(Some((self.rows(Some(first)).await?, etag)))
    }

    pub async fn next(&self, page: &Page) -> Result<Option<Page>, Refusal> {
        let Some(url) = page.next.clone() else { return Ok(None) };
        if page.number >= MAX_PAGES {
            let text = format!("a list of GitHub's has over {MAX_PAGES} pages; set a later `start`");
            return Err(Refusal::of_repository(Failure::permanent(text)));
        }
        Ok(self.get(page.route, url, None).await?.map(|next| Page { number: page.number + 1, ..next }))
    }

    /// All of a list, though the comments only from `since`. A pull request that has just been deleted has none.
    pub async fn list(
        &self,
        list: List,
        repository: &str,
        number: u64,
        since: Option<DateTime<Utc>>,
    ) -> Result<Vec<Value>, Refusal> {
        let (route, kind, name, since) = match list {
            List::Events => ("GET /repos/{repo}/issues/{number}/events", "issues", "events", None),
            List::Reviews => ("GET /repos/{repo}/pulls/{number}/reviews", "pulls", "reviews", None),
            List::Comments => ("GET /repos/{repo}/issues/{number}/comments", "issues", "comments", since),
            List::ReviewComments => ("GET /repos/{repo}/pulls/{number}/comments", "pulls", "comments", since),
        };
        // GitHub documents `since` as "after", so ask from a second earlier.
        let since = since.map(|time| (time - Duration::from_secs(1)).to_rfc3339_opts(SecondsFormat::Secs, true));
        let query = format!("per_page={PAGE_SIZE}{}", since.map(|time| format!("&since={time}")).unwrap_or_default());
        let url = self.url(&format!("{repository}/{kind}/{number}/{name}"), &query);
        match self.get(Route(route, None), url, None).await {
            Err(Refusal { reason: Reason::Missing, .. }) => Ok(Vec::new()),
            first => self.rows(first?).await,
        }
    }

    /// The rows of this page and of all that follow.
    async fn rows(&self, mut next: Option<Page>) -> Result<Vec<Value>, Refusal> {
        let mut rows = Vec::new();
        while let Some(mut page) = next {
            rows.append(&mut page.rows);
            next = self.next(&page).await?;
        }
        Ok(rows)
    }

    /// An Enterprise Server's base has a path, which must stay.
    fn url(&self, path: &str, query: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/repos/{path}", self.base.path().trim_end_matches('/')));
        url.set_query(Some(query));
        url
    }

    async fn get(&self, route: Route, mut url: Url, etag: Option<&str>) -> Result<Option<Page>, Refusal> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.call(route, &url, etag).await?;
            let location = text(response.headers(), "location").and_then(|location| url.join(location).ok());
            match (response.status(), location) {
                (StatusCode::NOT_MODIFIED, _) if etag.is_some() => return Ok(None),
                // A repository that was renamed or transferred.
                (status, Some(location)) if status.is_redirection() => url = location,
                _ => {
                    let response = octocrab::map_github_error(response).await.map_err(refusal)?;
                    let etag = text(response.headers(), "etag").map(str::to_owned);
                    let now = clock(response.headers());
                    let response = unwrapped(response, route.1).await?;
                    let page = octocrab::Page::<Value>::from_response(response).await.map_err(refusal)?;
                    let next = page.next.map(|next| url.join(&next.to_string())).transpose();
                    let next = next.map_err(|_| Failure::transient("GitHub named a next page that is no URL"))?;
                    return Ok(Some(Page { rows: page.items, etag, now, next, route, number: 1 }));
                }
            }
        }
        Err(Refusal::of_repository(Failure::transient("GitHub redirects in a circle; check `api_url`")))
    }

    async fn call(&self, route: Route, url: &Url, etag: Option<&str>) -> Result<Response, Refusal> {
        if url.origin() != self.base.origin() {
            let text = "GitHub pointed to another host, to which the token is not sent; check `api_url`";
            return Err(Refusal::of_repository(Failure::permanent(text)));
        }
        let mut request = http::Request::get(&url[Position::BeforePath..Position::AfterQuery])
            .header(header::ACCEPT, "application/vnd.github+json")
            .header("x-github-api-version", API_VERSION)
            .extension(route);
        if let Some(etag) = etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        let request =
            request.body(OctoBody::empty()).map_err(|e| Failure::permanent(format!("cannot ask GitHub: {e}")))?;
        self.crab.execute(request).await.map_err(refusal)
    }
}

/// The answer with nothing in its body but the list, since octocrab does not know every field that can hold one.
async fn unwrapped(response: Response, field: Option<&str>) -> Result<Response, Refusal> {
    let Some(field) = field else { return Ok(response) };
    let (head, body) = response.into_parts();
    let answer: Value = serde_json::from_slice(&body.collect().await.map_err(refusal)?.to_bytes()).unwrap_or_default();
    let list = Full::from(answer.get(field).unwrap_or(&answer).to_string());
    Ok(http::Response::from_parts(head, list.map_err(|never| match never {}).boxed()))
}

/// octocrab hands over a path with the token. The only origin that it can reach is the configured one.
async fn send(
    transport: Http,
    origin: String,
    request: http::Request<OctoBody>,
    receipts: Receipts,
) -> Result<http::Response<Full<Bytes>>, Failure> {
    let (request, _) = request.into_parts();
    let route = request.extensions.get::<Route>().map_or("GET", |route| route.0);
    let path = request.uri.path_and_query().map_or("/", |path| path.as_str());
    let url = Url::parse(&format!("{origin}{path}")).map_err(|e| Failure::permanent(e.to_string()))?;
    let request = net::http::request(request.method, url)?.headers(request.headers);
    let answer = transport.send(route, request, &receipts).await?;
    let mut response = http::Response::new(Full::from(answer.body));
    (*response.status_mut(), *response.headers_mut()) = (answer.status, answer.headers);
    Ok(response)
}

/// octocrab's own text for an error holds a backtrace.
fn refusal(error: octocrab::Error) -> Refusal {
    match error {
        octocrab::Error::GitHub { source, .. } => classify(&source),
        octocrab::Error::Service { source, .. } => match source.downcast::<Failure>() {
            Ok(failure) => Refusal::from(*failure),
            Err(other) => Failure::transient(format!("cannot ask GitHub: {other}")).into(),
        },
        octocrab::Error::Http { .. } => Failure::blocked("`token` holds characters that no token has").into(),
        _ => Refusal::of_repository(Failure::transient("the answer is not a list of GitHub's; check `api_url`")),
    }
}

fn classify(error: &GitHubError) -> Refusal {
    let headers = error.headers.clone().unwrap_or_default();
    let answer =
        format!("GitHub answered {} ({})", error.status_code, crate::domain::text::one_line(&error.message, 120));
    let asked = text(&headers, "retry-after").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
    let limited =
        |wait| Failure::transient(format!("{answer}; Postroom waits for its rate limit")).retry_after(Some(wait));
    let spent = error.rate_limit_reset.filter(|_| text(&headers, "x-ratelimit-remaining") == Some("0"));
    let until_reset = spent.map(|reset| {
        Duration::from_secs(reset.saturating_sub(clock(&headers).timestamp().unsigned_abs()).saturating_add(1))
    });
    let names_a_limit = error.message.to_lowercase().contains("rate limit");
    // Both kinds of limit answer 403 or 429, so a 403 is not always about permissions.
    match (error.status_code.as_u16(), asked.or(until_reset)) {
        (403 | 429, Some(wait)) => limited(wait).into(),
        (status @ (403 | 429), None) if status == 429 || names_a_limit => {
            Refusal { failure: limited(SHORTEST_LIMIT), reason: Reason::LimitedForAWhile }
        }
        (401, _) => Failure::blocked(format!("{answer}; check `token`, which may have expired")).into(),
        (403, _) => {
            let needed = text(&headers, "x-accepted-github-permissions").unwrap_or("pull_requests=read");
            Refusal::of_repository(Failure::blocked(format!("{answer}; give the token the permission {needed}")))
        }
        // A commit that has gone gives 422.
        (404 | 410 | 422, _) => Refusal {
            failure: Failure::permanent(format!("{answer}: missing, or not visible to this token; check `repos`")),
            reason: Reason::Missing,
        },
        (500.., _) if asked.is_some() => Failure::transient(answer).retry_after(asked).into(),
        _ => Refusal::of_repository(Failure::transient(answer)),
    }
}

fn text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn clock(headers: &HeaderMap) -> DateTime<Utc> {
    let date = text(headers, "date").and_then(|date| DateTime::parse_from_rfc2822(date).ok());
    date.map_or_else(Utc::now, |date| date.to_utc())
}
