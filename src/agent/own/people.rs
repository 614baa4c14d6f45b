//! Writing to the operator's channels, and asking the approvers. The configuration picks the recipients.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Nothing, Registry, json, perform, plain, planned};
use crate::agent::request;
use crate::agent::tool::{Call, Permission, Spec, ToolError, Wait, Who};
use crate::config::Named;
use crate::config::notify::ChannelConfig;
use crate::domain::action::{Action, Destination, Intent};
use crate::domain::case::ApprovalState;
use crate::domain::id::{ApprovalId, NotificationId};
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::rights::View;
use crate::domain::scrub::scrub;
use crate::domain::text;
use crate::installation::Postroom;

pub const RESPOND: &str = "respond_to_request";
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_QUESTION_BYTES: usize = 3000;
const LONGEST_WAIT: u64 = 30 * 86_400;
const PAGE: usize = 50;

pub(super) fn register(registry: &mut Registry<'_>) {
    for (name, service, kinds) in [
        ("send_email", "email", &["email", "sendgrid"][..]),
        ("send_telegram_message", "Telegram", &["telegram"]),
        ("send_slack_message", "Slack", &["slack"]),
        ("send_discord_message", "Discord", &["discord"]),
    ] {
        let description = format!("Send a text to the team by {service}. The configuration sets the recipients.");
        registry.add(name, &description, planned, move |postroom, text, call| send(postroom, kinds, text, call));
    }
    let asking = |wants_words| move |postroom, question, call| ask(postroom, question, wants_words, call);
    registry.add("request_admin_approval", "Ask a person for a yes or a no, and wait for it.", plain, asking(false));
    registry.add("request_admin_input", "Ask a person for an answer in words, and wait for it.", plain, asking(true));
    registry.add("list_pending_requests", "List the requests that wait for an answer.", Spec::outside, pending);
    // Making a client an approver is the operator's consent, and an approval to approve would leave it none.
    let approving = |spec: Spec| spec.effect().permission(Permission::Trust);
    registry.add(RESPOND, "Answer somebody else's request. Only for a client that is an approver.", approving, respond);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Text {
    /// Plain text.
    #[serde(alias = "message", alias = "body")]
    text: String,
    subject: Option<String>,
    /// The channel's name, if there are several of this kind.
    channel: Option<String>,
}

async fn send(postroom: Arc<Postroom>, kinds: &[&str], Text { text, subject, channel }: Text, call: Call) -> Answer {
    let text = scrub(text.trim());
    let first_line = text.lines().next().filter(|_| text.len() <= MAX_TEXT_BYTES);
    let first_line =
        first_line.ok_or_else(|| ToolError::Failed(format!("give 1 to {MAX_TEXT_BYTES} bytes of `text`")))?;
    let of_kind = |entry: &&Named<ChannelConfig>| kinds.contains(&(&entry.config).into());
    let names: Vec<_> = postroom.config.channels.iter().filter(of_kind).map(|entry| entry.name.as_str()).collect();
    let name = match (channel.as_deref(), names.as_slice()) {
        (_, []) => {
            return Err(ToolError::Failed(format!("no [[notify]] of the kind {} is configured", kinds.join(" or "))));
        }
        (None, [only]) => *only,
        (Some(name), _) if names.contains(&name) => name,
        _ => return Err(ToolError::Failed(format!("`channel` must be one of: {}", names.join(", ")))),
    };
    let (cause, subject) = (call.id.as_str(), text::one_line(&scrub(subject.as_deref().unwrap_or(first_line)), 120));
    let id = NotificationId::derive(&[cause]);
    let (to, quotes) = (Destination::Channel(name.into()), call.caller.quotes(&postroom).await?);
    if let Some(source) = quotes.hidden_from(&to) {
        return Err(ToolError::Failed(format!(
            "you have read messages of the source `{source}`, which `{name}` may not hear of"
        )));
    }
    let notification = Notification {
        quotes: quotes.accounts(),
        ..Notification::new(id, NotificationKind::Message, "agent", subject, text.to_string())
    };
    let intent = Intent::new(cause, None, to, cause, Action::Notify { notification });
    perform(&postroom, intent).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    /// With all that the person needs to know.
    #[serde(alias = "request_message", alias = "prompt")]
    question: String,
    /// After this the answer is no.
    timeout_seconds: Option<u64>,
}

async fn ask(postroom: Arc<Postroom>, asked: Question, wants_words: bool, call: Call) -> Answer {
    if asked.question.trim().is_empty() || asked.question.len() > MAX_QUESTION_BYTES {
        return Err(ToolError::Failed(format!("give 1 to {MAX_QUESTION_BYTES} bytes of `question`")));
    }
    let id = ApprovalId::derive(&[call.id.as_str()]);
    let timeout = asked.timeout_seconds.map(|seconds| Duration::from_secs(seconds.clamp(1, LONGEST_WAIT)));
    let approval = request::ask(&postroom, id, &asked.question, wants_words, timeout, &call.caller).await?;
    if approval.state == ApprovalState::Pending {
        return Err(ToolError::Waiting(Wait::Approval(approval.id)));
    }
    json(
        &json!({ "approved": approval.state == ApprovalState::Approved, "state": approval.state, "answer": approval.answer }),
    )
}

async fn pending(postroom: Arc<Postroom>, _: Nothing, call: Call) -> Answer {
    let mut approvals = call.caller.store(&postroom).approvals(true, 0, PAGE).await?;
    approvals.retain(|approval| approval.deadline > Utc::now());
    call.caller.reads(&postroom, approvals.iter().filter_map(|approval| approval.account.clone()).collect()).await?;
    json(&approvals)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Response {
    #[serde(alias = "request_id")]
    id: ApprovalId,
    #[serde(alias = "approved")]
    approve: bool,
    answer: Option<String>,
}

async fn respond(postroom: Arc<Postroom>, Response { id, approve, answer }: Response, call: Call) -> Answer {
    if call.caller.who != (Who::Client { approver: true }) {
        return Err(ToolError::failed("only an MCP client that is an approver can; a person uses `postroom approve`"));
    }
    if postroom.store.is_approvers_own(&id).await? {
        return Err(ToolError::failed("no agent can answer its own request; a person must"));
    }
    // No program answers for a personal mailbox, whatever it may see.
    match postroom.store.seen_by(View::Shared).decide(&id, approve, answer, call.caller.actor(), Utc::now()).await? {
        Some((true, approval)) => Ok(format!("The request is {}.", approval.state)),
        Some((false, approval)) => Err(ToolError::Failed(format!("the request is already {}", approval.state))),
        None => Err(ToolError::failed("there is no such request; list_pending_requests shows them")),
    }
}
