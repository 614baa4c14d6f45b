//! The `sendgrid` channel: the same mail as `email` sends, through SendGrid's API.

use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use lettre::message::Mailbox;
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use super::net::http::{self, Http, Response};
use super::{Channel, Checks, net};
use crate::config::ConfigError;
use crate::config::notify::{SendGridApi, SendGridConfig};
use crate::config::value::Period;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::notification::Notification;
use crate::domain::person::Person;
use crate::domain::text;
use crate::evidence::receipt::Receipts;
use crate::mail::ACTION_HEADER;
use crate::mail::notice::{Notice, Parties};

pub struct SendGrid {
    api: SendGridApi,
    parties: Parties,
    http: Http,
}

impl SendGrid {
    pub fn new(name: &str, config: &SendGridConfig, owner: &Person) -> Result<Self, ConfigError> {
        let timeout = Period::or_seconds(config.api.timeout, 60);
        Ok(Self {
            api: config.api.clone(),
            parties: config.addressing.parties(name, None, owner)?,
            http: Http { service: "sendgrid", timeout, max_response_bytes: 1 << 20 },
        })
    }

    async fn request(&self, method: Method, path: &str, receipts: &Receipts) -> Result<RequestBuilder, Failure> {
        let key = net::credential(&self.api.api_key, self.http.service, receipts).await?;
        let mut url = self.api.url().map_err(Failure::permanent)?;
        url.set_path(&format!("{}/v3/{path}", url.path().trim_end_matches('/').trim_end_matches("/v3")));
        Ok(http::request(method, url)?.bearer_auth(key.expose_secret()))
    }
}

#[async_trait]
impl Channel for SendGrid {
    async fn deliver(
        &self,
        action: &ActionId,
        notification: &Notification,
        receipts: &Receipts,
    ) -> Result<(), Failure> {
        let body = body(action, Notice::new(notification, &self.parties)?);
        let request = self.request(Method::POST, "mail/send", receipts).await?.json(&body);
        accepted(&self.http.send("POST /v3/mail/send", request, receipts).await?)
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("key");
        let receipts = checks.receipts();
        let request = self.request(Method::GET, "scopes", &receipts).await?;
        let response = self.http.send("GET /v3/scopes", request, &receipts).await?;
        accepted(&response)?;
        let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        drop(response);
        match answer.get("scopes").and_then(Value::as_array) {
            Some(scopes) if scopes.iter().any(|scope| scope == "mail.send") => {
                checks.pass("it may send mail; only a real mail can prove that the sender is verified");
            }
            Some(_) => return Err(Failure::blocked("the key may not send mail; give it the Mail Send permission")),
            None => checks.warn("the key is accepted, but its permissions were not listed; try `postroom notify`"),
        }
        Ok(())
    }
}

/// SendGrid refuses empty lists and strings, and wants plain text first.
fn body(action: &ActionId, notice: Notice) -> Value {
    let person = |mailbox: &Mailbox| match mailbox.name.as_deref().filter(|name| !name.is_empty()) {
        Some(name) => json!({ "email": mailbox.email.to_string(), "name": name }),
        None => json!({ "email": mailbox.email.to_string() }),
    };
    let Parties { from, to, cc, bcc } = &notice.parties;
    let lists = [("to", to), ("cc", cc), ("bcc", bcc)].into_iter().filter(|(_, list)| !list.is_empty());
    let recipients: Map<_, _> =
        lists.map(|(role, list)| (role.to_owned(), list.iter().map(person).collect())).collect();
    let own = [(ACTION_HEADER, action.as_str())];
    let headers: Map<_, _> =
        notice.headers.iter().chain(&own).map(|&(name, value)| (name.to_owned(), value.into())).collect();
    let mut body = json!({
        "personalizations": [recipients],
        "from": person(from),
        "subject": notice.subject,
        "content": [{ "type": "text/plain", "value": notice.text }, { "type": "text/html", "value": notice.html }],
        "headers": headers,
        // Tracking would send the link to the original through SendGrid's servers.
        "tracking_settings": { "click_tracking": { "enable": false }, "open_tracking": { "enable": false } },
    });
    let attachments = notice.files.iter().map(|file| {
        let (name, kind) = (file.name.replace([';', ','], "_"), file.media_type.split(';').next());
        json!({ "filename": name, "type": kind, "content": file.base64(), "disposition": "attachment" })
    });
    if let Some(body) = body.as_object_mut().filter(|_| !notice.files.is_empty()) {
        body.insert("attachments".into(), attachments.collect());
    }
    body
}

fn accepted(response: &Response) -> Result<(), Failure> {
    if response.status.is_success() {
        return Ok(());
    }
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let mut failure = response.failure("SendGrid");
    if let Some(said) = body.pointer("/errors/0/message").and_then(Value::as_str) {
        failure = Failure::new(failure.kind, format!("{failure}: {}", text::one_line(said, 300)));
    }
    let reset = response.header("x-ratelimit-reset").filter(|_| response.status == StatusCode::TOO_MANY_REQUESTS);
    let seconds = reset.and_then(|time| time.parse::<i64>().ok()?.checked_sub(Utc::now().timestamp())?.try_into().ok());
    Err(failure.retry_after(response.retry_after().or(seconds.map(Duration::from_secs))))
}
