//! API v2, over the same accounts: its open points, its cache, its routes and its paging.

mod calendars;
mod reading;
mod writing;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::http::{Call, Refused};
use super::{Fault, Quirks, State};

const INVALID: Refused = (400, "api/invalid_parameters");
const GONE: Refused = (404, "provider/resource_not_found");
const NO_SUCH_ROUTE: Refused = (404, "api/resource_not_found");
const UNSUPPORTED: Refused = (501, "api/not_implemented");

/// The points that only API v2 leaves unconfirmed. The default gives the convenient answer to each.
#[derive(Clone, Copy, Default)]
pub struct V2 {
    /// `date`, the order of a listing and its bounds all go by the sender's Date header.
    pub senders_dates: bool,
    /// No mail shows the provider's `Received` header.
    pub no_received: bool,
    /// A mail has no `message_id`, as the migration guide says and the schema denies.
    pub no_message_id: bool,
    /// What Gmail makes of `folders_ids: []`.
    pub empty_list: EmptyList,
    /// An attachment's media type may have no parameters.
    pub bare_media_types: bool,
    /// A provider that pages by cursor refuses an offset, where the other answer is to ignore it.
    pub refuses_offsets: bool,
    /// A search by `from` or `to` finds nothing.
    pub searches_miss: bool,
    /// Drafts are listed oldest first, and one that was sent or trashed is still handed over as a draft.
    pub lingering_drafts: bool,
    /// The copy of a mail that was sent through the API has no headers at all.
    pub bare_sent_copies: bool,
    /// `ical_uid` is in Exchange's hex wrapping.
    pub wrapped_uids: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum EmptyList {
    #[default]
    Heeded,
    Ignored,
    Refused,
}

impl Quirks {
    /// API v2, with the convenient answer to each point.
    pub fn v2() -> Self {
        Self { v2: Some(V2::default()), ..Self::default() }
    }

    /// API v2, with the other answer to each. Here `bare_listings` leaves out the headers, and `offset_paging` is of
    /// every list, in short pages.
    pub fn awkward_v2() -> Self {
        let v2 = V2 {
            senders_dates: true,
            no_received: true,
            no_message_id: true,
            empty_list: EmptyList::Ignored,
            bare_media_types: true,
            refuses_offsets: true,
            searches_miss: true,
            lingering_drafts: true,
            bare_sent_copies: true,
            wrapped_uids: true,
        };
        Self { v2: Some(v2), no_ical_uid: false, ..Self::awkward() }
    }

    /// API v2, with the convenient answers but for these.
    pub fn v2_with(v2: V2) -> Self {
        Self { v2: Some(v2), ..Self::default() }
    }
}

/// A call that was answered with success, and the answer's JSON if it had any.
#[derive(Clone)]
#[cfg_attr(not(feature = "full-tests"), expect(dead_code))]
pub struct Exchange {
    pub call: Call,
    pub answer: Option<Value>,
}

/// The value of the `unipile-signature` header for a delivery.
pub fn signature(secret: &str, seconds: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(format!("{seconds}.{body}"));
    format!("t={seconds},v0={}", hex::encode(mac.finalize().into_bytes()))
}

/// One page of a `{data, next_cursor}` list. The cursor is an offset, so pages shift when the list changes.
fn page(items: Vec<Value>, call: &Call, quirks: Quirks) -> Result<Value, Refused> {
    let limit = call.limit(20, if quirks.offset_paging { 50 } else { 250 }).map_err(|_| INVALID)?;
    let position = match (call.parameter("cursor"), call.parameter("offset")) {
        (Some(_), _) if quirks.offset_paging => return Err(INVALID),
        (_, offset) if quirks.offset_paging => offset,
        (_, Some(_)) if quirks.v2.unwrap().refuses_offsets => return Err((400, "provider/invalid_parameters")),
        (cursor, _) => cursor.map(|cursor| cursor.trim_end_matches("+/=")),
    };
    let offset: usize = position.map_or(Ok(0), str::parse).map_err(|_| INVALID)?;
    // A limit is a ceiling, and no promise.
    let length = if quirks.offset_paging { limit.div_ceil(2) } else { limit };
    let more = offset + length < items.len() && !quirks.offset_paging;
    let mut page = json!({ "data": items.into_iter().skip(offset).take(length).collect::<Value>() });
    if more {
        page["next_cursor"] = format!("{}+/=", offset + length).into();
    }
    Ok(page)
}

/// Refuses any parameter but these.
fn allow(call: &Call, names: &str) -> Result<(), Refused> {
    if call.query.keys().all(|name| names.split(' ').any(|known| known == name)) { Ok(()) } else { Err(INVALID) }
}

fn patched(mut value: Value, patch: &Value) -> Value {
    value.as_object_mut().unwrap().extend(patch.as_object().cloned().unwrap_or_default());
    value
}

impl State {
    /// Each GET on an account's data is answered as it was the last time, unless the call forbids that.
    pub(super) fn answer_v2(&mut self, call: &Call, fault: Option<&Fault>) -> Result<Response, Refused> {
        if let Some(id) = &call.account {
            let status = &self.account_by_id(id).map_err(|_| NO_SUCH_ROUTE)?.patch["status"];
            if status == "disconnected" {
                return Err((401, "provider/invalid_authorization"));
            }
        }
        if call.route == "GET /emails/{id}/attachments/{id}" {
            let bytes = self.read_attachment(call).map_err(|_| GONE)?;
            self.exchanges.push(Exchange { call: call.clone(), answer: None });
            return Ok(bytes.into_response());
        }
        let is_cached = call.route.starts_with("GET ") && call.account.is_some();
        let asks_afresh =
            call.headers.get(CACHE_CONTROL).is_some_and(|it| it == "no-cache") && !self.loses_cache_control;
        if let Some(stale) = self.cache.get(&call.url).filter(|_| is_cached && !asks_afresh) {
            return Ok(([("X-Cache", "HIT"), ("Age", "1800")], Json(stale.clone())).into_response());
        }
        let (status, answer) = self.route_v2(call, fault)?;
        self.exchanges.push(Exchange { call: call.clone(), answer: answer.clone() });
        let Some(answer) = answer else { return Ok(status.into_response()) };
        self.cache.extend(is_cached.then(|| (call.url.clone(), answer.clone())));
        Ok((status, [("X-Cache", "MISS"), ("Age", "0")], Json(answer)).into_response())
    }

    fn route_v2(&mut self, call: &Call, fault: Option<&Fault>) -> Result<(StatusCode, Option<Value>), Refused> {
        let answer = match call.route.as_str() {
            "GET /accounts/" => self.list_accounts_v2(call),
            "GET /accounts/{id}" => self.account_by_id(&call.ids[0]).map(|it| it.v2_json()).map_err(|_| NO_SUCH_ROUTE),
            _ if call.account.is_none() => Err(NO_SUCH_ROUTE),
            "GET /email-senders" => self.list_senders(call),
            "GET /folders" => self.list_folders_v2(call),
            "POST /folders" => return Ok((StatusCode::CREATED, Some(self.create_folder(call)?))),
            "GET /emails" | "GET /folders/{id}/emails" => self.list_emails_v2(call),
            "GET /emails/{id}" => self.read_email_v2(call),
            "POST /emails/{id}/modify" => self.modify(call, fault),
            "POST /emails/send" => self.send_v2(call, fault),
            "GET /drafts" => self.list_drafts(call),
            "GET /drafts/{id}" => self.read_draft(call),
            "POST /drafts" => return Ok((StatusCode::CREATED, Some(self.save_draft_v2(call)?))),
            "DELETE /drafts/{id}" => return self.delete_draft(call, fault).map(|()| (StatusCode::NO_CONTENT, None)),
            "GET /calendars" => self.list_calendars_v2(call),
            "GET /calendars/{id}/events" => self.list_events_v2(call),
            _ => Err(NO_SUCH_ROUTE),
        };
        Ok((StatusCode::OK, Some(answer?)))
    }
}
