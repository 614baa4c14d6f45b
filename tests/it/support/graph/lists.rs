//! Listings, the delta query and the calendar's view, each in pages.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::http::{Answer, Call, DENIED, INVALID, Refused};
use super::{Message, State};

impl State {
    fn link(&self, call: &Call, query: &str) -> String {
        format!("{}{}?{query}", self.link_base.as_ref().unwrap_or(&call.origin), call.path)
    }

    /// Answers with the first page, and keeps the others. `last` is the last page without its items.
    fn paged(&mut self, call: &Call, items: Vec<Value>, size: usize, mut last: Value) -> Answer {
        let size = if self.quirks.noisy_pages { size.min(2) } else { size };
        let mut chunks: Vec<&[Value]> = items.chunks(size).collect();
        if chunks.is_empty() || self.quirks.noisy_pages && items.len() > size {
            chunks.insert(chunks.len().min(1), &[]);
        }
        last["value"] = json!(chunks.pop());
        while let Some(chunk) = chunks.pop() {
            let link = self.link(call, &format!("$skiptoken={}", self.pages.len()));
            self.pages.push(last);
            last = json!({ "value": chunk, "@odata.nextLink": link });
        }
        Ok((200, last.to_string()))
    }

    pub(super) fn later_page(&self, call: &Call, token: &str) -> Answer {
        call.allow("$skiptoken")?;
        Ok((200, token.parse::<usize>().ok().and_then(|at| self.pages.get(at)).ok_or(INVALID)?.to_string()))
    }

    pub(super) fn delta(&mut self, call: &Call) -> Answer {
        let in_inbox = |mail: &&Message| mail.folder == "inbox";
        let whole = |mail: &Message| {
            let json = mail.json();
            json!({ "id": json["id"], "receivedDateTime": json["receivedDateTime"] })
        };
        let mut entries: Vec<Value> = match call.parameter("$deltatoken") {
            None => {
                call.allow("$select")?;
                self.messages.iter().filter(in_inbox).map(whole).collect()
            }
            Some(token) => {
                call.allow("$deltatoken")?;
                let expired =
                    if self.quirks.expires_with_400 { (400, "SyncStateNotFound") } else { (410, "resyncRequired") };
                let seen = token.strip_prefix(&format!("{}.", self.epoch)).ok_or(expired)?;
                let (earlier, later) = self.changes.split_at(seen.parse().map_err(|_| INVALID)?);
                let entry = |id: &String| match self.messages.iter().filter(in_inbox).find(|mail| mail.id == *id) {
                    None => json!({ "id": id, "@removed": { "reason": "deleted" } }),
                    Some(mail) if self.quirks.noisy_pages && earlier.contains(id) => {
                        json!({ "id": id, "isRead": mail.is_read })
                    }
                    Some(mail) => whole(mail),
                };
                later.iter().map(entry).collect()
            }
        };
        if self.quirks.noisy_pages {
            entries.reverse();
            entries.extend(entries.first().cloned());
        }
        let link = self.link(call, &format!("$deltatoken={}.{}", self.epoch, self.changes.len()));
        self.paged(call, entries, 200, json!({ "@odata.deltaLink": link }))
    }

    /// The mail in one folder, or in all.
    pub(super) fn list(&mut self, call: &Call) -> Answer {
        call.allow("$select $filter $orderby $top $expand")?;
        let folder = call.ids.first().map(|name| self.folder(name)).transpose()?;
        let mut items: Vec<Value> = Vec::new();
        for mail in self.messages.iter_mut().filter(|mail| folder.is_none_or(|folder| mail.folder == folder)) {
            items.extend((mail.hidden == 0).then(|| mail.json()));
            mail.hidden = mail.hidden.saturating_sub(1);
        }
        let order = call.parameter("$orderby").map(|order| order.strip_suffix(" desc").ok_or(INVALID)).transpose()?;
        match call.parameter("$filter").map(|filter| filter.splitn(3, ' ').collect::<Vec<_>>()).as_deref() {
            None => {}
            Some([field, ..]) if order.is_some_and(|order| order != *field) => return Err((400, "InefficientFilter")),
            Some([field, "ge", since]) => {
                let since = instant(Some(*since))?;
                items.retain(|item| instant(item[*field].as_str()).is_ok_and(|time| time >= since));
            }
            Some([field, "eq", quoted]) => {
                let value = quoted.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')).ok_or(INVALID)?;
                items.retain(|item| item[*field] == value.replace("''", "'"));
            }
            Some(_) => return Err(INVALID),
        }
        if let Some(field) = order {
            items.sort_by_key(|item| item[field].to_string());
            items.reverse();
        }
        let mut items: Vec<Value> = items.into_iter().map(|item| call.select(item)).collect::<Result<_, _>>()?;
        match call.parameter("$expand") {
            None => {}
            Some(it) if it.starts_with("attachments") => {
                for item in &mut items {
                    item["attachments"] = self.message(item["id"].as_str().unwrap())?.attachments();
                }
            }
            Some(_) => return Err(INVALID),
        }
        self.paged(call, items, top(call)?, json!({}))
    }

    pub(super) fn calendar_view(&mut self, call: &Call) -> Answer {
        call.allow("startDateTime endDateTime $select $top")?;
        if self.hides_calendar {
            return Err(DENIED);
        }
        let (from, until) = (instant(call.parameter("startDateTime"))?, instant(call.parameter("endDateTime"))?);
        let mut items: Vec<Value> = Vec::new();
        for event in &self.events {
            let is_inside = from <= event.start && event.end <= until;
            if is_inside || !self.quirks.containment && event.start < until && from < event.end {
                items.push(call.select(event.json(self.quirks))?);
            }
        }
        self.paged(call, items, top(call)?, json!({}))
    }
}

fn instant(text: Option<&str>) -> Result<DateTime<Utc>, Refused> {
    text.and_then(|text| text.parse().ok()).ok_or(INVALID)
}

fn top(call: &Call) -> Result<usize, Refused> {
    call.parameter("$top").unwrap_or("10").parse::<usize>().ok().filter(|top| (1..=1000).contains(top)).ok_or(INVALID)
}
