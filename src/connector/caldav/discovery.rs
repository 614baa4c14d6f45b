//! From a server's address to the owner's calendars (RFC 6764 §6, RFC 4791 §6.2.1).

use url::Url;

use super::client::{Client, Listing};
use super::xml::Resource;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::text::one_line;

const MAX_HOMES: usize = 8;
const MAX_CALENDARS: usize = 50;
const MAX_NAME_CHARS: usize = 60;

#[derive(Debug, Clone)]
pub struct Collection {
    pub url: Url,
    pub name: String,
    transparent: bool,
}

/// The calendars that count: at least one.
pub async fn discover(client: &Client<'_>) -> Result<Vec<Collection>, Failure> {
    let all = match entry(client).await? {
        Entry::Calendar(calendar) => return Ok(vec![calendar]),
        Entry::Homes(homes) => {
            let mut all = Vec::new();
            for home in homes.iter().take(MAX_HOMES) {
                all.extend(calendars(client, &client.list(home).await?)?);
            }
            all
        }
    };
    let chosen = choose(all, &client.config.calendars)?;
    match chosen.len() {
        0 => Err(Failure::permanent("the CalDAV account has no calendar of events; create one, or check `username`")),
        1..=MAX_CALENDARS => Ok(chosen),
        _ => Err(Failure::permanent(format!(
            "the CalDAV account has over {MAX_CALENDARS} calendars; name those that count in `calendars`"
        ))),
    }
}

enum Entry {
    Calendar(Collection),
    Homes(Vec<Url>),
}

/// A bare host is often a web site, so its well-known path is tried first. A path is taken at its word.
async fn entry(client: &Client<'_>) -> Result<Entry, Failure> {
    if client.start.path() == "/" {
        match enter_at(client, &client.resolve(&client.start, "/.well-known/caldav")?).await {
            Err(failure) if failure.kind == FailureKind::Transient => {}
            result => return result,
        }
    }
    enter_at(client, &client.start).await
}

async fn enter_at(client: &Client<'_>, url: &Url) -> Result<Entry, Failure> {
    let mut listing = client.describe(url).await?;
    if let Some(calendar) = calendars(client, &listing)?.pop() {
        return Ok(Entry::Calendar(calendar));
    }
    if listing.resources.iter().all(|resource| resource.homes.is_empty())
        && let Some(principal) = listing.resources.iter().find_map(|resource| resource.principal.as_deref())
    {
        listing = client.describe(&client.resolve(&listing.url, principal)?).await?;
    }
    let homes = listing.resources.iter().flat_map(|resource| &resource.homes);
    let homes = homes.map(|home| client.resolve(&listing.url, home)).collect::<Result<Vec<_>, _>>()?;
    // A server without principals may still list calendars there.
    Ok(Entry::Homes(if homes.is_empty() { vec![listing.url] } else { homes }))
}

fn calendars(client: &Client<'_>, listing: &Listing) -> Result<Vec<Collection>, Failure> {
    let collection = |resource: &Resource| {
        let url = client.resolve(&listing.url, &resource.href)?;
        let name = one_line(resource.name.as_deref().unwrap_or(last_segment(url.path())), MAX_NAME_CHARS);
        Ok(Collection { url, name, transparent: resource.transparent })
    };
    listing.resources.iter().filter(|resource| resource.is_calendar).map(collection).collect()
}

fn choose(mut all: Vec<Collection>, wanted: &[String]) -> Result<Vec<Collection>, Failure> {
    let is = |calendar: &Collection, name: &String| {
        calendar.name.to_lowercase() == name.to_lowercase() || last_segment(calendar.url.path()) == name
    };
    if let Some(missing) = wanted.iter().find(|name| !all.iter().any(|calendar| is(calendar, name))) {
        return Err(Failure::permanent(format!(
            "no CalDAV calendar is named `{missing}`; correct `calendars` to some of: {}",
            names(&all)
        )));
    }
    all.retain(|calendar| match wanted {
        [] => !calendar.transparent,
        _ => wanted.iter().any(|name| is(calendar, name)),
    });
    Ok(all)
}

pub fn names(calendars: &[Collection]) -> String {
    let mut names: Vec<_> = calendars.iter().map(|calendar| calendar.name.as_str()).collect();
    names.sort_unstable();
    names.join(", ")
}

pub fn last_segment(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}
