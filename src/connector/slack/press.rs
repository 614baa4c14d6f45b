//! A press on a notification's button, and the answer to it.

use reqwest::Method;
use serde::Deserialize;
use url::Url;

use super::{Slack, api, blocks};
use crate::connector::Intake;
use crate::connector::net::http;
use crate::domain::button::{Press, Pressed};
use crate::domain::failure::Failure;
use crate::domain::text;
use crate::evidence::receipt::Receipts;

const MAX_NAME_CHARS: usize = 80;

/// A `block_actions` payload.
#[derive(Deserialize)]
pub struct Interaction {
    user: User,
    actions: Vec<Action>,
    trigger_id: Option<String>,
    /// It needs no token, so it is a secret.
    response_url: Option<String>,
}

#[derive(Deserialize)]
struct User {
    id: String,
    username: Option<String>,
}

#[derive(Deserialize)]
struct Action {
    r#type: Option<String>,
    action_id: String,
    value: Option<String>,
    action_ts: Option<String>,
}

impl Slack {
    pub(super) async fn press(&self, interaction: Interaction, intake: &Intake) -> Result<(), Failure> {
        let Interaction { user, actions, trigger_id, response_url } = interaction;
        // Slack sends one action at a time, in a list.
        let Some(action) = actions.into_iter().next() else { return intake.ignore().await };
        let (token, text) = match action.r#type.as_deref() {
            Some("plain_text_input") => (action.action_id, action.value),
            _ => (action.value.unwrap_or(action.action_id), None),
        };
        let moment = action.action_ts.or(trigger_id).unwrap_or_default();
        let press = Press {
            key: format!("slack {} {moment} {token}", user.id),
            token,
            text,
            user: format!("slack:{}", user.id),
            approver: self.config.approvers.contains(&user.id),
        };
        let pressed = intake.press(press).await?;
        match response_url.and_then(|url| Url::parse(&url).ok()).filter(|url| is_slacks(url, &self.api.base)) {
            Some(url) => self.answer(url, &user, &pressed, intake.receipts.clone()),
            None => tracing::info!("a press goes unanswered, since it has no response URL at Slack"),
        }
        Ok(())
    }

    /// The press is stored, so the answer is a courtesy: it is tried once, and nothing waits for it.
    fn answer(&self, url: Url, user: &User, pressed: &Pressed, receipts: Receipts) {
        let name = text::one_line(pressed.name.as_ref().or(user.username.as_ref()).unwrap_or(&user.id), MAX_NAME_CHARS);
        let text = if pressed.changed { format!("{name}: {}", pressed.answer) } else { pressed.answer.clone() };
        let (http, message) = (self.api.http, blocks::answer(&text, pressed.changed));
        let send = async move {
            let request = api::json_body(http::request(Method::POST, url)?, &message);
            let response = http.send("POST {response_url}", request, &receipts).await?;
            if response.status.is_success() { Ok(()) } else { Err(response.failure("Slack")) }
        };
        tokio::spawn(async move {
            if let Err(failure) = send.await {
                tracing::warn!("a press was handled, but its answer was not shown: {failure}");
            }
        });
    }
}

/// A payload must not be able to send Postroom to any other host.
pub fn is_slacks(url: &Url, api: &Url) -> bool {
    let at_slack = url.domain().is_some_and(|host| host == "slack.com" || host.ends_with(".slack.com"));
    (at_slack && url.scheme() == "https" && url.port().is_none()) || url.origin() == api.origin()
}
