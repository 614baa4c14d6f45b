//! Authentication, routing, the log of calls, and injected faults.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{self, FromRequest, Multipart, Request};
use axum::http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};

use super::{Account, Fault, State, TOKEN};

#[derive(Clone, Debug)]
pub struct Call {
    pub url: String,
    /// Such as `GET /emails/{id}`.
    pub route: String,
    /// The account in the path, which only API v2 has.
    pub account: Option<String>,
    /// What stood for each `{id}`, decoded.
    pub ids: Vec<String>,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    /// The JSON, or the form's fields.
    pub body: Value,
    pub multipart: bool,
    /// Each with its media type.
    pub files: Vec<(String, Vec<u8>)>,
}

/// A status, and an error type.
pub(super) type Refused = (u16, &'static str);
pub(super) const INVALID: Refused = (400, "invalid_parameters");
pub(super) const NOT_FOUND: Refused = (404, "resource_not_found");

impl Call {
    async fn read(request: Request) -> Self {
        let (uri, headers) = (request.uri().clone(), request.headers().clone());
        let (mut route, mut ids) = (format!("{} ", request.method()), Vec::new());
        let (account, path) = match uri.path().strip_prefix("/v2/") {
            Some(path) if path.starts_with("accounts") => (None, path),
            Some(path) => path.split_once('/').map_or((None, path), |(account, path)| (Some(account.into()), path)),
            None => (None, uri.path().strip_prefix("/api/v1/").unwrap_or("unversioned")),
        };
        for (index, segment) in path.split('/').enumerate() {
            let is_id = index % 2 == 1 && !["", "send"].contains(&segment);
            route += &format!("/{}", if is_id { "{id}" } else { segment });
            if is_id {
                let escaped = segment.replace('+', "%2B").replace('=', "%3D").replace('&', "%26");
                ids.extend(url::form_urlencoded::parse(escaped.as_bytes()).map(|(id, _)| id.into_owned()));
            }
        }
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let multipart = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"));
        let (mut body, mut files) = (json!({}), Vec::new());
        if multipart {
            let mut form = Multipart::from_request(request, &()).await.unwrap();
            while let Some(field) = form.next_field().await.unwrap() {
                let (name, kind) = (field.name().unwrap().to_owned(), field.content_type().map(str::to_owned));
                let text = field.text().await.unwrap();
                match name.as_str() {
                    "attachments" => files.push((kind.unwrap(), text.into())),
                    "to" | "custom_headers" => body[name] = serde_json::from_str(&text).unwrap_or_default(),
                    _ => body[name] = text.into(),
                }
            }
        } else if let Ok(Json(json)) = Json::from_request(request, &()).await {
            body = json;
        }
        Self { url: uri.to_string(), route, account, ids, query, headers, body, multipart, files }
    }

    fn is_v2(&self) -> bool {
        self.url.starts_with("/v2/")
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// Refuses any parameter but these, and `port`.
    pub(super) fn allow(&self, names: &str) -> Result<(), Refused> {
        let allowed = |name: &String| name == "port" || names.split(' ').any(|known| known == name);
        if self.query.keys().all(allowed) { Ok(()) } else { Err(INVALID) }
    }

    pub(super) fn limit(&self, default: usize, most: usize) -> Result<usize, Refused> {
        match self.parameter("limit").map_or(Ok(default), str::parse) {
            Ok(0) | Err(_) => Err(INVALID),
            Ok(limit) if limit > most => Err((400, "limit_too_high")),
            Ok(limit) => Ok(limit),
        }
    }
}

pub(super) async fn serve(extract::State(state): extract::State<Arc<Mutex<State>>>, request: Request) -> Response {
    let call = Call::read(request).await;
    let response = state.lock().unwrap().respond(&call);
    match response {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

impl State {
    fn respond(&mut self, call: &Call) -> Option<Response> {
        self.calls.push(call.clone());
        let fault = self.fault(&call.route).or_else(|| self.fault(call.ids.first()?));
        let status = |status| StatusCode::from_u16(status).unwrap();
        let answer = match &fault {
            Some(Fault::Hang) => return None,
            Some(Fault::Error(status, kind)) => Err((*status, *kind)),
            Some(Fault::Page(code)) => Ok((status(*code), Html("<h1>The gateway is resting</h1>")).into_response()),
            Some(Fault::Redirect(url)) => Ok((status(307), [(LOCATION, url.clone())]).into_response()),
            Some(Fault::Throttled(seconds)) => Ok((status(429), [(RETRY_AFTER, seconds.to_string())]).into_response()),
            Some(Fault::Shift) => {
                let account = &mut self.accounts[0];
                account.emails.last_mut().unwrap().folders = vec![account.folder("trash")];
                self.answer(call, None)
            }
            _ => self.answer(call, fault.as_ref()),
        };
        if let Some(Fault::Stall) = fault {
            return None;
        }
        if let Some(Fault::Unanswered) = fault {
            let broken = futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other("broken"))]);
            return Some(Body::from_stream(broken).into_response());
        }
        Some(answer.unwrap_or_else(|(code, kind)| {
            if kind.contains('/') {
                let detail = "The server imap.private.example.com said no";
                let body = json!({
                    "object": "Error", "type": kind, "status": code, "title": kind, "detail": detail, "req_id": "req-1",
                });
                return (status(code), Json(body)).into_response();
            }
            let login = json!({ "imap_host": "imap.private.example.com" });
            let body =
                json!({ "status": code, "type": format!("errors/{kind}"), "title": kind, "connectionParams": login });
            (status(code), Json(body)).into_response()
        }))
    }

    fn fault(&mut self, route: &str) -> Option<Fault> {
        let mut injections = self.injections.iter_mut();
        let injection = injections.find(|each| each.times > 0 && (each.route == route || each.route == "*"))?;
        if injection.after > 0 {
            injection.after -= 1;
            return None;
        }
        injection.times -= 1;
        Some(injection.fault.clone())
    }

    fn answer(&mut self, call: &Call, fault: Option<&Fault>) -> Result<Response, Refused> {
        let is_known = call.headers.get("X-API-KEY").is_some_and(|key| key == TOKEN)
            && !call.headers.contains_key("Authorization")
            && call.is_v2() == self.quirks.v2.is_some();
        if !is_known {
            return Err((401, if call.is_v2() { "api/missing_authorization" } else { "missing_credentials" }));
        }
        if call.is_v2() {
            return self.answer_v2(call, fault);
        }
        let json = match call.route.as_str() {
            "GET /accounts" => self.list_accounts(call),
            "GET /accounts/{id}" => self.account_by_id(&call.ids[0]).map(|account| account.json()),
            "GET /folders" => self.list_folders(call),
            "GET /emails" => self.list_emails(call),
            "GET /emails/{id}" => self.read_email(call),
            "GET /emails/{id}/attachments/{id}" => return self.read_attachment(call).map(IntoResponse::into_response),
            "PUT /emails/{id}" => self.update(call, fault),
            "POST /drafts" => self.save_draft(call),
            "POST /emails" => return Ok((StatusCode::CREATED, Json(self.send(call, fault)?)).into_response()),
            "GET /calendars" => self.list_calendars(call),
            "GET /calendars/{id}/events" => self.list_events(call),
            _ => Err(NOT_FOUND),
        };
        Ok(Json(json?).into_response())
    }

    /// The account that the call must name.
    pub(super) fn account(&mut self, call: &Call) -> Result<&mut Account, Refused> {
        let id = call.account.as_deref().or(call.parameter("account_id")).or(call.body["account_id"].as_str());
        self.account_by_id(id.ok_or((400, "missing_parameters"))?)
    }

    pub(super) fn account_by_id(&mut self, id: &str) -> Result<&mut Account, Refused> {
        self.accounts.iter_mut().find(|account| account.id == id).ok_or(NOT_FOUND)
    }
}
