//! The calendars of a CalDAV account (RFC 4791). It only reads.

mod client;
mod discovery;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod xml;

use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::client::Client;
use self::discovery::{Collection, discover, last_segment, names};
use super::net::http::Http;
use super::net::silence::Silence;
use super::{Calendar, Checks};
use crate::config::calendar::CalDavConfig;
use crate::config::value::Period;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::person::Person;
use crate::domain::text;
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::{self, Busy, CalendarError, Span};

const MAX_BYTES: usize = 32 << 20;
/// A new calendar counts after this long at most.
const REDISCOVER_AFTER: Duration = Duration::from_secs(5 * 60);
/// Discovery and all queries together may take this many times `timeout`.
const TIMEOUTS_A_READ: u32 = 4;
/// The server places whole days and floating times in a zone of its own choice.
const ZONE_DOUBT: TimeDelta = TimeDelta::days(2);

pub struct CalDav {
    config: CalDavConfig,
    http: Http,
    known: Mutex<Option<(Instant, Vec<Collection>)>>,
    silence: Silence,
}

/// The events of all calendars as one file, so that they share one limit on work.
#[derive(Default)]
struct Events {
    ics: String,
    /// The line at which each resource ends, and what to call it.
    ends: Vec<(usize, String)>,
}

impl CalDav {
    pub fn new(config: &CalDavConfig) -> Self {
        let timeout = Period::or_seconds(config.timeout, 15);
        let http = Http { service: "caldav", timeout, max_response_bytes: MAX_BYTES };
        Self { config: config.clone(), http, known: Mutex::new(None), silence: Silence::default() }
    }

    async fn client<'a>(&'a self, receipts: &'a Receipts) -> Result<Client<'a>, Failure> {
        let start = self.http.secret_url(&self.config.url, self.config.allow_plaintext, receipts).await?;
        Ok(Client { config: &self.config, http: self.http, start, receipts })
    }

    async fn read(&self, window: Span, receipts: &Receipts) -> Result<Events, Failure> {
        let client = self.client(receipts).await?;
        let query = xml::query(Span { start: window.start - ZONE_DOUBT, end: window.end + ZONE_DOUBT });
        let mut known = self.known.lock().await;
        // After a failure it discovers again, since a calendar may have been moved or deleted.
        if let Some((since, calendars)) = known.take().filter(|(since, _)| since.elapsed() < REDISCOVER_AFTER) {
            match events(&client, &calendars, &query).await {
                Ok(events) => {
                    *known = Some((since, calendars));
                    return Ok(events);
                }
                Err(failure) if failure.kind == FailureKind::Blocked => return Err(failure),
                Err(_) => {}
            }
        }
        let calendars = discover(&client).await?;
        let events = events(&client, &calendars, &query).await?;
        *known = Some((Instant::now(), calendars));
        Ok(events)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let late =
            |_| Err(Failure::transient("the CalDAV server is too slow; raise `timeout`, or name fewer `calendars`"));
        tokio::time::timeout(self.http.timeout * TIMEOUTS_A_READ, work).await.unwrap_or_else(late)
    }
}

async fn events(client: &Client<'_>, calendars: &[Collection], query: &str) -> Result<Events, Failure> {
    let (mut events, mut lines) = (Events::default(), 0);
    for Collection { url, name, .. } in calendars {
        let listing = client.report(url, query).await?;
        for resource in listing.resources {
            let is_calendar = listing.url.join(&resource.href).is_ok_and(|own| is_same_path(&own, &listing.url));
            let data = match (resource.data, resource.status) {
                (Some(data), _) => data,
                // iCloud lists the calendar among its events. An event may be deleted while the server answers.
                (None, None) if is_calendar => continue,
                (None, Some(404)) if !is_calendar => continue,
                (None, _) => {
                    return Err(Failure::transient(format!(
                        "the CalDAV server left out some events of `{name}`; check that the account may read them"
                    )));
                }
            };
            lines += data.lines().count();
            events.ics.extend([&data, "\n"]);
            events.ends.push((lines, format!("`{}` in `{name}`", text::one_line(last_segment(&resource.href), 100))));
            if events.ics.len() > MAX_BYTES {
                return Err(too_large());
            }
        }
    }
    Ok(events)
}

fn is_same_path(one: &url::Url, other: &url::Url) -> bool {
    one.path().trim_end_matches('/') == other.path().trim_end_matches('/')
}

fn too_large() -> Failure {
    Failure::permanent(format!("the CalDAV events are over {} MiB; name fewer `calendars`", MAX_BYTES >> 20))
}

impl Events {
    fn busy(&self, window: Span, owner: &Person) -> Result<Vec<Busy>, Failure> {
        if self.ends.is_empty() {
            return Ok(Vec::new());
        }
        let event = |line| self.ends.iter().find(|(end, _)| line <= *end).map_or("", |(_, name)| name);
        calendar::busy(self.ics.as_bytes(), window, owner).map_err(|error| match error {
            CalendarError::Event { line, problem } => {
                Failure::transient(format!("the event {} {problem}; correct or delete it", event(line)))
            }
            CalendarError::TooLarge => too_large(),
            _ => Failure::transient("the CalDAV server sent an event that is cut off or is not iCalendar"),
        })
    }
}

#[async_trait]
impl Calendar for CalDav {
    async fn busy(&self, window: Span, owner: &Person, receipts: &Receipts) -> Result<Vec<Busy>, Failure> {
        let events = self.silence.unless_silent(self.http.timeout, self.in_time(self.read(window, receipts))).await?;
        let owner = owner.clone();
        let busy = tokio::task::spawn_blocking(move || events.busy(window, &owner)).await;
        busy.unwrap_or_else(|_| Err(Failure::transient("the CalDAV server's events could not be parsed")))
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("discover");
        let receipts = checks.receipts();
        let calendars = self.in_time(async { discover(&self.client(&receipts).await?).await }).await?;
        checks.pass(format!("{}: {}", text::count(calendars.len(), "calendar"), names(&calendars)));
        *self.known.lock().await = Some((Instant::now(), calendars));
        Ok(())
    }
}
