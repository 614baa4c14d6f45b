//! The `discord` channel: a channel's incoming webhook.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::net::http::{self, Http, Response};
use super::{Channel, Checks};
use crate::config::notify::DiscordConfig;
use crate::config::value::Period;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::notification::Notification;
use crate::domain::text::{self, cut_utf16, utf16_units};
use crate::evidence::receipt::Receipts;

/// Counted here in UTF-16 units, which is safe whichever way Discord counts.
const MAX_CONTENT: usize = 2000;
const MAX_SUBJECT_CHARS: usize = 300;
const SUPPRESS_EMBEDS: u8 = 4;

pub struct Discord {
    config: DiscordConfig,
    http: Http,
}

impl Discord {
    pub fn new(config: &DiscordConfig) -> Self {
        let http =
            Http { service: "discord", timeout: Period::or_seconds(config.timeout, 15), max_response_bytes: 1 << 20 };
        Self { config: config.clone(), http }
    }
}

#[async_trait]
impl Channel for Discord {
    async fn deliver(&self, _: &ActionId, notification: &Notification, receipts: &Receipts) -> Result<(), Failure> {
        let mut url = self.http.secret_url(&self.config.url, self.config.allow_plaintext, receipts).await?;
        // Without `wait` Discord answers 204 even if it drops the message.
        let others: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| name != "wait").collect();
        url.query_pairs_mut().clear().extend_pairs(others).append_pair("wait", "true");
        let body =
            json!({ "content": content(notification), "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS });
        accepted(&self.http.send("POST {url}", http::request(Method::POST, url)?.json(&body), receipts).await?)
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("webhook");
        let receipts = checks.receipts();
        let url = self.http.secret_url(&self.config.url, self.config.allow_plaintext, &receipts).await?;
        accepted(&self.http.send("GET {url}", http::request(Method::GET, url)?, &receipts).await?)?;
        checks.pass("Discord knows the webhook");
        Ok(())
    }
}

fn accepted(response: &Response) -> Result<(), Failure> {
    if response.status.is_success() {
        return Ok(());
    }
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let said = body.get("message").and_then(Value::as_str).map(|said| format!(" ({})", text::one_line(said, 200)));
    let answer = format!("Discord answered {}{}", response.status, said.unwrap_or_default());
    Err(match response.status {
        // Calling a deleted webhook again and again gets the address banned.
        StatusCode::NOT_FOUND => Failure::blocked(format!("{answer}; make a new webhook and set `url`")),
        StatusCode::TOO_MANY_REQUESTS => {
            let asked = body.get("retry_after").and_then(|seconds| Duration::try_from_secs_f64(seconds.as_f64()?).ok());
            Failure::transient(answer).retry_after(asked.or(response.retry_after()))
        }
        StatusCode::BAD_REQUEST if answer.contains("thread_name") => Failure::permanent(format!(
            "{answer}; the webhook is a forum's, so open a post there and add `?thread_id=` and its id to `url`"
        )),
        StatusCode::BAD_REQUEST => Failure::permanent(answer),
        _ => response.failure("Discord"),
    })
}

/// A code block, in which Discord shows markup, mentions and masked links as they were typed. The link follows it.
fn content(notification: &Notification) -> String {
    let link = notification.link.as_deref().and_then(|link| url::Url::parse(link).ok());
    let link =
        link.map(|link| format!("\n<{link}>")).filter(|link| utf16_units(link) < MAX_CONTENT / 2).unwrap_or_default();
    let room = MAX_CONTENT - utf16_units(&link) - "```\n\n```".len();
    let subject = text::one_line(&notification.subject, MAX_SUBJECT_CHARS);
    let block = |summary| {
        let shown = Notification { subject: subject.clone(), summary, link: None, mail: None, ..notification.clone() };
        unfenced(&format!("{}\n{}", shown.headline(), shown.details()))
    };
    // The summary gives way first, since the lines after it say what to do.
    let summary = cut_utf16(&unfenced(&notification.summary), room.saturating_sub(utf16_units(&block(String::new()))));
    format!("```\n{}\n```{link}", cut_utf16(&block(summary), room))
}

/// Parts each run of backticks with zero-width spaces, so that none can end the block.
fn unfenced(text: &str) -> String {
    text.replace("``", "`\u{200b}`").replace("``", "`\u{200b}`")
}
