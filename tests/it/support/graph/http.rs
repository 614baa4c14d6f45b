//! Tokens and their permissions, routing, the log of calls, and injected faults.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::{Value, json};

use super::super::receiver::Request;
use super::{Exchange, Fault, OWNER, SignInService, State};

/// A status, and an error code.
pub(super) type Refused = (u16, &'static str);
pub(super) type Answer = Result<(u16, String), Refused>;
pub(super) const INVALID: Refused = (400, "BadRequest");
pub(super) const DENIED: Refused = (403, "ErrorAccessDenied");
pub(super) const NOT_FOUND: Refused = (404, "ErrorItemNotFound");

pub(super) struct Call {
    /// Such as `GET /messages/{id}`.
    route: String,
    mailbox: String,
    pub origin: String,
    pub path: String,
    /// What stood for each `{id}`, decoded.
    pub ids: Vec<String>,
    query: HashMap<String, String>,
    pub media_type: String,
    pub body: Vec<u8>,
}

/// A plus sign stays one, in a path and in OData's queries.
fn decoded(text: &str) -> String {
    let escaped = text.replace('+', "%2B").replace('=', "%3D").replace('&', "%26");
    url::form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text.into_owned()).collect()
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

impl Call {
    fn read(request: &Request) -> Self {
        let path = request.uri.path().to_owned();
        let mut segments = path.strip_prefix("/v1.0/users/").unwrap_or_default().split('/').map(decoded);
        let mailbox = segments.next().unwrap_or_default();
        let (mut route, mut ids) = (format!("{} ", request.method), Vec::new());
        for (index, segment) in segments.enumerate() {
            if index == 1 && !route.ends_with("/calendar") {
                route += "/{id}";
                ids.push(segment);
            } else {
                route += &format!("/{segment}");
            }
        }
        let pairs = request.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let query = pairs.map(|(name, value)| (decoded(name), decoded(value))).collect();
        let media_type = header(request, "content-type").to_owned();
        let origin = format!("http://{}", header(request, "host"));
        Self { route, mailbox, origin, path, ids, query, media_type, body: request.body.to_vec() }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// Refuses any parameter but these.
    pub fn allow(&self, names: &str) -> Result<(), Refused> {
        if self.query.keys().all(|name| names.split(' ').any(|known| known == name)) { Ok(()) } else { Err(INVALID) }
    }

    pub fn json(&self) -> Result<Value, Refused> {
        serde_json::from_slice::<Value>(&self.body)
            .ok()
            .filter(|_| self.media_type == "application/json")
            .ok_or(INVALID)
    }

    /// Keeps only what `$select` names, and refuses a name that is not known.
    pub fn select(&self, mut item: Value) -> Result<Value, Refused> {
        let Some(names) = self.parameter("$select") else { return Ok(item) };
        if names.split(',').any(|name| item.get(name).is_none()) {
            return Err(INVALID);
        }
        let is_kept = |key: &str| key == "id" || key.starts_with('@') || names.split(',').any(|name| name == key);
        item.as_object_mut().unwrap().retain(|key, _| is_kept(key));
        Ok(item)
    }

    /// Any one of these allows it.
    fn permissions(&self) -> &'static [&'static str] {
        match self.route.as_str() {
            "POST /sendMail" => &["Mail.Send"],
            route if route.starts_with("POST /events") => &["Calendars.ReadWrite"],
            route if route.starts_with("GET /calendar") => &["Calendars.Read", "Calendars.ReadWrite"],
            route if route.starts_with("GET") => &["Mail.Read", "Mail.ReadWrite"],
            _ => &["Mail.ReadWrite"],
        }
    }
}

impl State {
    pub(super) fn respond(&mut self, request: &Request, sign_in: &SignInService) -> (u16, String) {
        let call = Call::read(request);
        self.calls.push((call.route.clone(), Instant::now()));
        let applies = |route: &String| *route == call.route || call.ids.first() == Some(route);
        let fault = self.faults.iter_mut().find(|fault| fault.1 > 0 && applies(&fault.0)).map(|fault| {
            fault.1 -= 1;
            fault.2
        });
        let page = |status: u16| -> Answer { Ok((status, "<html><h1>The gateway is resting</h1></html>".into())) };
        let answer = match fault {
            Some(Fault::Error(status, code)) => Err((status, code)),
            Some(Fault::Page(status)) => page(status),
            Some(Fault::Unanswered) => self.answer(&call).and_then(|_| page(504)),
            None => authorise(request, &call, sign_in).and_then(|()| self.answer(&call)),
        };
        if let Ok((200..300, text)) = &answer {
            let (body, answer) = (call.json().unwrap_or_default(), serde_json::from_str(text).unwrap_or_default());
            self.exchanges.push(Exchange { route: call.route, query: call.query, body, answer });
        }
        answer.unwrap_or_else(|(status, code)| {
            (
                status,
                json!({ "error": { "code": code, "message": "Refused for private.person@example.com" } }).to_string(),
            )
        })
    }

    fn answer(&mut self, call: &Call) -> Answer {
        if let Some(token) = call.parameter("$skiptoken") {
            return self.later_page(call, token);
        }
        match call.route.as_str() {
            "GET /mailFolders/{id}" => {
                let id = format!("{}=", self.folder(&call.ids[0])?);
                Ok((200, json!({ "id": id }).to_string()))
            }
            "GET /mailFolders/{id}/messages" | "GET /messages" => self.list(call),
            "GET /mailFolders/{id}/messages/delta" if call.ids[0] == "inbox" => self.delta(call),
            "GET /messages/{id}" => self.read_message(call),
            "GET /messages/{id}/$value" => self.read_mime(call),
            "POST /messages/{id}/move" => self.move_message(call),
            "POST /messages/{id}/createReply" => self.create_reply(call),
            "PATCH /messages/{id}" => self.update(call),
            "DELETE /messages/{id}" => self.delete(call),
            "POST /sendMail" => self.send_mail(call),
            "GET /calendar/calendarView" => self.calendar_view(call),
            "POST /events/{id}/accept" => self.answer_event(call, true),
            "POST /events/{id}/decline" => self.answer_event(call, false),
            _ => Err(INVALID),
        }
    }
}

/// An application, which asks for no scope by name, may do everything. Anybody but the owner needs the shared scopes.
fn authorise(request: &Request, call: &Call, sign_in: &SignInService) -> Result<(), Refused> {
    let tokens = sign_in.state();
    let token = header(request, "authorization").strip_prefix("Bearer ").unwrap_or_default();
    let account = tokens.access.get(token).ok_or((401, "InvalidAuthenticationToken"))?;
    if call.mailbox != OWNER {
        return Err((404, "ErrorInvalidUser"));
    }
    let is_granted = |name: &&str| {
        tokens.scope.split(' ').any(|scope| scope == format!("{name}.Shared") || scope == *name && account == OWNER)
    };
    if !tokens.scope.is_empty() && !call.permissions().iter().any(is_granted) {
        return Err(DENIED);
    }
    // The stand-in has only immutable ids.
    if header(request, "prefer").contains("IdType=\"ImmutableId\"") { Ok(()) } else { Err(INVALID) }
}
