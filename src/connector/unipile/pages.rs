//! Reading a list to its end.
//!
//! API v1 lists accounts and mail as `{items, cursor}`. Its calendars, and all of API v2, come as `{data, next_cursor}`.

use std::collections::HashSet;

use serde_json::Value;

use super::api::{Client, Query, Route};
use super::json::Lenient;
use super::refusal::lacks;
use crate::config::unipile::Version;
use crate::connector::net::refusal::Refusal;
use crate::domain::failure::Failure;

const PAGE_ITEMS: usize = 100;
/// The largest `limit` depends on the provider, so these are tried in turn, and then none at all.
const PAGE_SIZES: [usize; 2] = [PAGE_ITEMS, 25];
const MAX_PAGES: usize = 5000;

/// How to ask for a page of a `{data, next_cursor}` list.
enum Next {
    First,
    Cursor(String),
    Offset(usize),
}

impl Client<'_> {
    /// Hands over the items of a list until `take` returns false, and returns the number of pages that held any.
    pub async fn each(
        self,
        route: Route<'_>,
        query: &Query<'_>,
        take: impl FnMut(Value) -> bool + Send,
    ) -> Result<usize, Refusal> {
        match self.api.version {
            Version::V1 => self.each_of_items(route, query, take).await,
            Version::V2 => self.each_of_data(route, query, take).await,
        }
    }

    /// The first `most` items of a list.
    pub async fn first(self, most: usize, route: Route<'_>, query: &Query<'_>) -> Result<Vec<Value>, Refusal> {
        let mut items = Vec::new();
        let take = |item| {
            items.push(item);
            items.len() < most
        };
        self.each(route, query, take).await?;
        Ok(items)
    }

    async fn each_of_items(
        self,
        route: Route<'_>,
        query: &Query<'_>,
        mut take: impl FnMut(Value) -> bool + Send,
    ) -> Result<usize, Refusal> {
        let (limit, mut cursor, mut cursors) = (PAGE_ITEMS.to_string(), None::<String>, HashSet::new());
        for pages in 1..=MAX_PAGES {
            let mut query = query.to_vec();
            query.push(("limit", &limit));
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let mut page = self.get(route, &query).await?;
            let goes_on = page.take_list("items").ok_or_else(|| lacks(route, "items"))?.into_iter().all(&mut take);
            match page.text("cursor").filter(|_| goes_on) {
                None => return Ok(pages),
                Some(next) if cursors.insert(next.to_owned()) => cursor = Some(next.to_owned()),
                Some(_) => break,
            }
        }
        Err(endless(route))
    }

    /// Some providers page by cursor and others by offset, and a short page is not the end. So where no cursor comes,
    /// this goes on by offset until a page adds nothing. No item is handed over twice.
    pub async fn each_of_data(
        self,
        route: Route<'_>,
        query: &Query<'_>,
        mut take: impl FnMut(Value) -> bool + Send,
    ) -> Result<usize, Refusal> {
        let mut refused_sizes = self.api.learned().get(route.0).map_or(0, |route| route.refused_sizes);
        let (mut known, mut cursors) = (HashSet::new(), HashSet::new());
        let (mut next, mut offset, mut pages) = (Next::First, 0, 0);
        for _ in 0..MAX_PAGES {
            let size = PAGE_SIZES.get(refused_sizes).copied();
            let mut page = match (self.page(route, query, size, &next).await, &next) {
                (Err(refusal), Next::First) if refusal.is_bad_request() && size.is_some() => {
                    refused_sizes += 1;
                    continue;
                }
                // A provider that takes no offset pages by cursor, and it gave none.
                (Err(refusal), Next::Offset(_)) if refusal.is_bad_request() && pages == 1 => return Ok(pages),
                (page, _) => page?,
            };
            self.api.learned().entry(route.0).or_default().refused_sizes = refused_sizes;
            let mut data = page.take_list("data").ok_or_else(|| lacks(route, "data"))?;
            let length = data.len();
            data.retain(|item| known.insert(identity(item)));
            let has_news = !data.is_empty();
            (offset, pages) = (offset + length, pages + usize::from(has_news));
            if !data.into_iter().all(&mut take) || page.flag("has_more") == Some(false) {
                return Ok(pages);
            }
            next = match (page.text("next_cursor"), next) {
                (Some(cursor), _) if cursors.insert(cursor.to_owned()) => Next::Cursor(cursor.to_owned()),
                (Some(_), _) => break,
                (None, Next::Cursor(_)) => return Ok(pages),
                (None, _) if has_news => Next::Offset(offset),
                // The offset was ignored. Only API v2 promises a cursor then, so on v1 a full page may hide more.
                (None, _) if self.api.version == Version::V1 && length >= size.unwrap_or(PAGE_ITEMS) => break,
                (None, _) => return Ok(pages),
            };
        }
        Err(endless(route))
    }

    async fn page(
        self,
        route: Route<'_>,
        query: &Query<'_>,
        size: Option<usize>,
        next: &Next,
    ) -> Result<Value, Refusal> {
        let position = match next {
            Next::First => None,
            Next::Cursor(cursor) => Some(("cursor", cursor.clone())),
            Next::Offset(offset) => Some(("offset", offset.to_string())),
        };
        let paging: Vec<_> = size.map(|size| ("limit", size.to_string())).into_iter().chain(position).collect();
        self.object(route, |request| request.query(query).query(&paging)).await
    }
}

/// What stays the same when an item is listed again. The occurrences of a repeating event may share an id.
fn identity(item: &Value) -> String {
    match item.get("id").filter(|id| !id.is_null()) {
        Some(id) => format!("{id} {}", item.get("start").unwrap_or(&Value::Null)),
        None => item.to_string(),
    }
}

fn endless(Route(template, _): Route<'_>) -> Refusal {
    Failure::transient(format!("Unipile's pages for {template} repeat, or number over {MAX_PAGES}")).into()
}
