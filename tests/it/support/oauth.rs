//! A strict stand-in for Google's and Microsoft's sign-in services, and a browser to visit them.
//!
//! It is harsher than Microsoft: a refresh token that is used twice ends the whole grant, as RFC 9700 §4.14 allows.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::dovecot::{Dovecot, Options};
use super::postroom::Entry;
use super::receiver::{Receiver, Request};
use super::{OWNER, PATIENCE};

pub const CLIENT_ID: &str = "client-4471";
pub const CLIENT_SECRET: &str = "wren-Marble-9024";
const GOOGLE_CALENDAR: &str = "https://www.googleapis.com/auth/calendar.readonly";

type Form = HashMap<String, String>;
type Answer = Result<Value, &'static str>;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Provider {
    #[default]
    Google,
    Microsoft,
}

#[derive(Default)]
pub struct State {
    provider: Provider,
    /// The account that the browser is signed in to.
    pub account: String,
    /// The person leaves this scope's box empty.
    pub unticked: &'static str,
    pub expires_in: u32,
    pub down: bool,
    /// Every request is refused with this description, which begins with one of Microsoft's numbers.
    pub complaint: Option<&'static str>,
    /// The permissions that Entra has granted to the application, which its tokens then name.
    pub roles: Vec<&'static str>,
    /// The person has typed the device's code.
    pub device_allowed: bool,
    pub device_polls: usize,
    pub refreshes: usize,
    pub refused_refreshes: usize,
    /// Every token that was ever issued.
    pub issued: Vec<String>,
    pub scope: String,
    codes: HashMap<String, Form>,
    /// Live tokens, and whose they are.
    pub access: HashMap<String, String>,
    refresh: HashMap<String, String>,
}

pub struct SignInService {
    server: Receiver,
    state: Arc<Mutex<State>>,
}

impl SignInService {
    pub fn start(provider: Provider) -> Self {
        let state =
            Arc::new(Mutex::new(State { provider, account: OWNER.into(), expires_in: 3600, ..State::default() }));
        let (server, shared) = (Receiver::start(), state.clone());
        server.answer_with(move |request| {
            let mut state = shared.lock().unwrap();
            match state.answer(request) {
                Ok(body) => (200, body.to_string()),
                Err("down") => (503, "<html>Back soon</html>".into()),
                Err(code) => {
                    let description = format!("{}\r\nTrace ID: 1", state.complaint.unwrap_or("Refused."));
                    (400, json!({ "error": code, "error_description": description }).to_string())
                }
            }
        });
        Self { server, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn url(&self) -> String {
        self.server.url("")
    }

    /// A Dovecot that believes this service's tokens.
    pub fn dovecot(&self) -> Dovecot {
        Dovecot::with(Options { introspection: Some(self.server.url("/introspect")), ..Options::default() })
    }

    pub fn source(&self, dovecot: &Dovecot) -> Entry {
        let mut oauth = json!({ "provider": "microsoft", "client_id": CLIENT_ID, "base_url": self.url() });
        if self.state().provider == Provider::Google {
            (oauth["provider"], oauth["client_secret"]) = (json!("google"), json!(CLIENT_SECRET));
        }
        dovecot.source().without("password").with("oauth", oauth)
    }

    /// Google's CalDAV, with one empty calendar. It wants a live token that has the calendar's scope.
    pub fn calendar(&self) -> (Receiver, Entry) {
        const PATH: &str = "/caldav/v2/sam%40example.com/events";
        let (server, shared) = (Receiver::start(), self.state.clone());
        server.answer_with(move |request| {
            let state = shared.lock().unwrap();
            let token = request.header("authorization").strip_prefix("Bearer ").unwrap_or_default();
            let calendar = format!(
                "<response><href>{PATH}/</href><propstat><prop><resourcetype><collection/><c:calendar/></resourcetype>\
                 </prop><status>HTTP/1.1 200 OK</status></propstat></response>"
            );
            let listing = |inner: &str| {
                format!("<multistatus xmlns='DAV:' xmlns:c='urn:ietf:params:xml:ns:caldav'>{inner}</multistatus>")
            };
            match (request.method.as_str(), request.uri.path().trim_end_matches('/')) {
                _ if !state.access.contains_key(token) => (401, String::new()),
                _ if !state.scope.contains(GOOGLE_CALENDAR) => (403, String::new()),
                ("PROPFIND", PATH) => (207, listing(&calendar)),
                ("REPORT", PATH) => (207, listing("")),
                _ => (404, String::new()),
            }
        });
        let entry = Entry::new("caldav").with("url", server.url(PATH)).with("login", "support");
        (server, entry)
    }

    pub fn revoke(&self) {
        self.state().revoke();
    }

    /// Opens the page that `screen` shows, consents, and returns the address that the browser is sent on to.
    pub fn consent(&self, screen: &str) -> Url {
        let page = screen.split_whitespace().rfind(|word| word.starts_with(&self.url())).expect("no page is shown");
        let (status, body) = visit(&page.parse().unwrap());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<String>(&body).unwrap().parse().unwrap()
    }
}

pub fn visit(url: &Url) -> (u16, String) {
    assert!(matches!(url.host_str(), Some("127.0.0.1" | "localhost")), "{url}");
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, url.port().unwrap())).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(stream, "GET {}?{} HTTP/1.0\r\n\r\n", url.path(), url.query().unwrap_or_default()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

fn require(holds: bool, code: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(code) }
}

fn field<'a>(form: &'a Form, name: &str) -> &'a str {
    form.get(name).map_or("", String::as_str)
}

impl State {
    fn revoke(&mut self) {
        self.access.clear();
        self.refresh.clear();
    }

    fn answer(&mut self, request: &Request) -> Answer {
        let posted = request.method == "POST";
        let fields = if posted { &request.body[..] } else { request.uri.query().unwrap_or_default().as_bytes() };
        let form: Form = url::form_urlencoded::parse(fields).into_owned().collect();
        if request.uri.path() == "/introspect" {
            let account = self.access.get(field(&form, "token"));
            return Ok(json!({ "active": account.is_some(), "email": account.map_or(OWNER, String::as_str) }));
        }
        require(!self.down, "down")?;
        require(field(&form, "client_id") == CLIENT_ID && self.complaint.is_none(), "invalid_client")?;
        if posted {
            require(request.header("content-type") == "application/x-www-form-urlencoded", "invalid_request")?;
            // Microsoft refuses a secret from a public client.
            let confidential = self.provider == Provider::Google || field(&form, "grant_type") == "client_credentials";
            let secret = confidential.then_some(CLIENT_SECRET);
            require(form.get("client_secret").map(String::as_str) == secret, "invalid_client")?;
        }
        match (self.provider, posted, request.uri.path()) {
            (Provider::Google, false, "/o/oauth2/v2/auth")
            | (Provider::Microsoft, false, "/common/oauth2/v2.0/authorize") => self.authorize(form),
            (Provider::Google, true, "/token") | (Provider::Microsoft, true, "/common/oauth2/v2.0/token") => {
                self.token(&form)
            }
            (Provider::Microsoft, true, "/example.com/oauth2/v2.0/token") => {
                require(field(&form, "grant_type") == "client_credentials", "unsupported_grant_type")?;
                let resources = ["https://outlook.office365.com/.default", "https://graph.microsoft.com/.default"];
                require(resources.contains(&field(&form, "scope")), "invalid_scope")?;
                Ok(self.issue(OWNER.into(), false))
            }
            (Provider::Microsoft, true, "/common/oauth2/v2.0/devicecode") => {
                self.take_scope(&form)?;
                Ok(json!({
                    "device_code": "device-1", "user_code": "BKWQ-7731", "verification_uri": "https://example.com/device",
                    "expires_in": "900", "interval": 1,
                }))
            }
            _ => Err("invalid_request"),
        }
    }

    fn take_scope(&mut self, form: &Form) -> Result<(), &'static str> {
        let needed: &[_] = match self.provider {
            Provider::Google => &["https://mail.google.com/"],
            Provider::Microsoft if field(form, "scope").starts_with("Mail.") => &["offline_access"],
            Provider::Microsoft => &["https://outlook.office.com/IMAP.AccessAsUser.All", "offline_access"],
        };
        let asked: Vec<_> = field(form, "scope").split(' ').collect();
        self.scope = asked.iter().filter(|it| **it != self.unticked).copied().collect::<Vec<_>>().join(" ");
        require(needed.iter().all(|scope| asked.contains(scope)), "invalid_scope")
    }

    fn authorize(&mut self, form: Form) -> Answer {
        self.take_scope(&form)?;
        let mut back: Url = field(&form, "redirect_uri").parse().map_err(|_| "invalid_request")?;
        let google = self.provider == Provider::Google;
        require(back.host_str() == Some(if google { "127.0.0.1" } else { "localhost" }), "redirect_uri_mismatch")?;
        require(!google || [field(&form, "access_type"), field(&form, "prompt")] == ["offline", "consent"], "online")?;
        require([field(&form, "response_type"), field(&form, "code_challenge_method")] == ["code", "S256"], "no_pkce")?;
        require(field(&form, "state").len() >= 22, "weak_state")?;
        let code = format!("4/{:x}", rand::random::<u64>());
        back.query_pairs_mut().append_pair("code", &code).append_pair("state", field(&form, "state"));
        self.codes.insert(code, form);
        Ok(json!(back))
    }

    fn token(&mut self, form: &Form) -> Answer {
        match field(form, "grant_type") {
            "authorization_code" => {
                let asked = self.codes.remove(field(form, "code")).ok_or("invalid_grant")?;
                let verifier = field(form, "code_verifier");
                let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
                require((43..=128).contains(&verifier.len()) && proof == asked["code_challenge"], "invalid_grant")?;
                require(field(form, "redirect_uri") == asked["redirect_uri"], "invalid_grant")?;
                Ok(self.issue(self.account.clone(), true))
            }
            "urn:ietf:params:oauth:grant-type:device_code" => {
                self.device_polls += 1;
                require(field(form, "device_code") == "device-1", "bad_verification_code")?;
                require(self.device_allowed, "authorization_pending")?;
                Ok(self.issue(self.account.clone(), true))
            }
            "refresh_token" => {
                let Some(account) = self.refresh.get(field(form, "refresh_token")).cloned() else {
                    self.refused_refreshes += 1;
                    self.revoke();
                    return Err("invalid_grant");
                };
                self.refreshes += 1;
                let rotates = self.provider == Provider::Microsoft;
                if rotates {
                    self.refresh.remove(field(form, "refresh_token"));
                }
                Ok(self.issue(account, rotates))
            }
            _ => Err("unsupported_grant_type"),
        }
    }

    fn issue(&mut self, account: String, with_refresh_token: bool) -> Value {
        let mut body = json!({ "token_type": "Bearer", "expires_in": self.expires_in, "scope": self.scope });
        let kinds = [("access_token", &mut self.access), ("refresh_token", &mut self.refresh)];
        for (kind, live) in kinds.into_iter().take(1 + usize::from(with_refresh_token)) {
            let mut token = format!("{kind}_{}_{:x}", self.issued.len(), rand::random::<u128>());
            if !self.roles.is_empty() {
                token += &format!(".{}.", BASE64_URL_SAFE_NO_PAD.encode(json!({ "roles": self.roles }).to_string()));
            }
            live.insert(token.clone(), account.clone());
            body[kind] = json!(token);
            self.issued.push(token);
        }
        body
    }
}
