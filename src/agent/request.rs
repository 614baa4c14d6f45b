//! Putting a caller's question, or its call, to the approvers.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use serde_json::Value;

use super::tool::{Caller, Who};
use crate::domain::action::Destination;
use crate::domain::id::ApprovalId;
use crate::domain::policy::within;
use crate::domain::scrub::scrub;
use crate::domain::text;
use crate::installation::{Postroom, settle};
use crate::store::{ApprovalView, Request};

/// With the rest of the question, this fits into a chat message.
const ARGUMENT_CHARS: usize = 1500;

/// Asks once for each `id`, and returns how the request stands now.
pub async fn ask(
    postroom: &Postroom,
    id: ApprovalId,
    question: &str,
    wants_words: bool,
    timeout: Option<Duration>,
    caller: &Caller,
) -> Result<ApprovalView> {
    let Postroom { config, store, .. } = postroom;
    let now = Utc::now();
    if let Some(approval) = store.approval(&id).await? {
        return Ok(approval.at(now));
    }
    let (asker, run) = match &caller.who {
        Who::Run(run) => (format!("the agent, in {run}"), Some(run.clone())),
        Who::Operator => ("`postroom tools call`".into(), None),
        Who::Client { .. } => ("an MCP client".into(), None),
    };
    // First, so that no question can push it out of sight.
    let warning = if caller.is_marked() { "[After reading outside text] " } else { "" };
    let question = format!("{warning}{}\nAsked by {asker}.", scrub(question));
    let (deadline, quotes) = (now + timeout.unwrap_or(config.approval_timeout), caller.quotes(postroom).await?);
    let mut allowed = config.all_channels();
    allowed.retain(|channel| quotes.hidden_from(channel).is_none());
    let channels =
        if allowed.is_empty() { vec![Destination::Log] } else { within(&allowed, &config.approval_channels()) };
    let by_run = run.is_some();
    let request = Request {
        id,
        question,
        wants_words,
        deadline,
        channels,
        run,
        for_approver: caller.rights().for_approver,
        quotes: quotes.0,
    };
    let (approval, notices) = store.request(request, now).await?;
    // Whoever works a run also dispatches, but a command may be alone.
    if !by_run {
        settle(postroom, &notices).await?;
    }
    Ok(approval)
}

/// Shows the short arguments first, and says what it leaves out, so that a long one can hide nothing.
pub fn about_call(tool: &str, arguments: &Value, why: &str) -> String {
    let fields = arguments.as_object().into_iter().flatten();
    let mut lines: Vec<_> = fields.map(|(name, value)| format!("{name}: {value}")).collect();
    lines.sort_by_key(String::len);
    let (mut question, mut room) = (format!("Call {tool}? {why}").trim_end().to_owned(), ARGUMENT_CHARS);
    for (shown, line) in lines.iter().enumerate() {
        let chars = line.chars().count();
        question += &format!("\n{}", text::one_line(line, room));
        if chars > room {
            let hidden = lines.iter().skip(shown).map(|line| line.chars().count()).sum::<usize>() - room;
            return format!("{question}\n[{hidden} more characters are not shown]");
        }
        room -= chars;
    }
    question
}
