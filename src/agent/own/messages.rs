//! Messages, cases and bundles.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Registry, json, outcome, perform, plain, planned, report};
use crate::agent::tool::{Call, Spec, ToolError};
use crate::connector;
use crate::domain::action::{Action, ActionKind, ActionState, Destination, Intent, Mode};
use crate::domain::case::CaseState;
use crate::domain::id::CaseId;
use crate::domain::message::{Message, guarded};
use crate::domain::place::Place;
use crate::domain::text;
use crate::domain::verdict::Label;
use crate::evidence::receipt::Receipts;
use crate::evidence::{review, story, verify};
use crate::installation::{Postroom, settle_undo};
use crate::mail::reply;
use crate::store::{Id, MessageView, Search, Undoer};

const PAGE: usize = 20;
const TEXT_PAGE_BYTES: usize = 12_000;
const MAX_DRAFT_BYTES: usize = 32 << 10;

pub(super) fn register(registry: &mut Registry<'_>) {
    registry.add(
        "search_messages",
        "Find messages among the last 50,000, newest first, 20 at a time.",
        Spec::outside,
        search,
    );
    registry.add("read_message", "Read a message's text.", Spec::outside, read);
    registry.add("explain_message", "What Postroom decided and did about a message, and why.", Spec::outside, explain);
    registry.add("list_cases", "List the complaints' cases, oldest first, 20 at a time.", Spec::outside, list_cases);
    registry.add("settle_case", "Acknowledge or resolve a case.", planned, settle_case);
    registry.add("draft_reply", "Put a reply to a mail in the drafts. Nothing is sent.", planned, draft);
    registry.add("archive_message", "Move a mail from the inbox to the archive.", planned, archive);
    registry.add("undo_action", "Bring an archived mail back, or remove an unedited draft.", planned, undo);
    registry.add("verify_bundle", "Check an evidence bundle's signature, files and ledger.", plain, verify_bundle);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Query {
    /// Words of the subject or the sender, or an order id. Bodies are not searched.
    query: Option<String>,
    label: Option<Label>,
    source: Option<String>,
    /// Only from so many of the last hours.
    hours: Option<u16>,
    /// For the next page: the last `seq` seen.
    before_seq: Option<u64>,
}

async fn search(postroom: Arc<Postroom>, query: Query, call: Call) -> Answer {
    let search = Search {
        words: query.query.unwrap_or_default(),
        label: query.label,
        source: query.source,
        since: query.hours.map(|hours| Utc::now() - TimeDelta::hours(hours.into())),
        state: None,
    };
    let line = |found: &MessageView| {
        let MessageView { seq, id, source, received_at, from, subject, label, .. } = found;
        let subject = subject.as_deref().map(|subject| text::one_line(subject, 200));
        json!({ "seq": seq, "id": id, "source": source, "at": received_at, "from": from, "subject": subject, "label": label })
    };
    let (found, _) = call.caller.store(&postroom).search(&search, query.before_seq, PAGE).await?;
    call.caller.reads(&postroom, found.iter().map(|message| message.account.clone()).collect()).await?;
    json(&found.iter().map(line).collect::<Vec<_>>())
}

/// A model writes a seq as a number or as text.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an id")]
enum Reference {
    Seq(u64),
    Id(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    /// A message's id or seq.
    #[schemars(with = "String")]
    id: Reference,
}

/// A request to approve one of these calls concerns its mail, so it goes only to those who may hear of that.
pub async fn note_target(
    postroom: &Postroom,
    tool: &str,
    arguments: &serde_json::Value,
    call: &Call,
) -> anyhow::Result<()> {
    if ["draft_reply", "archive_message", "undo_action"].contains(&tool)
        && let Some(Ok(id)) = arguments.get("id").map(Reference::deserialize)
        && let Ok(target) = find(postroom, id, call).await
    {
        call.caller.reads(postroom, vec![target.account]).await?;
    }
    Ok(())
}

async fn resolve(postroom: &Postroom, reference: Reference, call: &Call) -> Result<Id, ToolError> {
    let text = match reference {
        Reference::Seq(seq) => seq.to_string(),
        Reference::Id(id) => id,
    };
    call.caller.store(postroom).resolve(&text).await?.ok_or_else(unknown)
}

fn unknown() -> ToolError {
    ToolError::failed("no message has that id; search_messages finds ids")
}

async fn find(postroom: &Postroom, reference: Reference, call: &Call) -> Result<MessageView, ToolError> {
    let id = resolve(postroom, reference, call).await?.message.ok_or_else(unknown)?;
    postroom.store.message(&id).await?.ok_or_else(unknown)
}

async fn open(postroom: &Postroom, view: &MessageView) -> Result<(Message, Option<Place>), ToolError> {
    let original = postroom.store.original(&view.id).await?;
    // Reading a quarantined message may be what ends the process.
    let original = original.filter(|_| view.error.is_none());
    let original =
        original.ok_or_else(|| ToolError::failed("that message is quarantined, or its text is no longer kept"))?;
    let read =
        tokio::task::spawn_blocking(move || guarded(|| connector::normalise(original.format, &original.raw))).await;
    let message = read.ok().and_then(Result::ok).ok_or_else(|| ToolError::failed("that message cannot be read"))?;
    Ok((message, original.place))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reading {
    #[serde(flatten)]
    which: Which,
    /// To read on: the `next_offset` of the part before.
    #[serde(default)]
    offset: usize,
}

async fn read(postroom: Arc<Postroom>, Reading { which, offset }: Reading, call: Call) -> Answer {
    let view = find(&postroom, which.id, &call).await?;
    call.caller.reads(&postroom, vec![view.account.clone()]).await?;
    let (message, _) = open(&postroom, &view).await?;
    let start = message.text.floor_char_boundary(offset);
    let text = text::cut(message.text.get(start..).unwrap_or_default(), TEXT_PAGE_BYTES);
    json(&json!({
        "id": view.id, "source": view.source, "at": view.received_at, "from": message.from, "subject": message.subject,
        "text": text, "next_offset": Some(start + text.len()).filter(|end| *end < message.text.len()),
    }))
}

async fn explain(postroom: Arc<Postroom>, which: Which, call: Call) -> Answer {
    let view = find(&postroom, which.id, &call).await?;
    call.caller.reads(&postroom, vec![view.account.clone()]).await?;
    let history = postroom.store.history(&view.id).await?;
    let history: Vec<_> = history.iter().filter_map(|entry| story::sentence(&entry.fact)).collect();
    json(&json!({ "message": view, "verdict": view.verdict, "history": history }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cases {
    state: Option<CaseState>,
    /// For the next page: the last `seq` seen.
    #[serde(default)]
    after_seq: u64,
}

async fn list_cases(postroom: Arc<Postroom>, Cases { state, after_seq }: Cases, call: Call) -> Answer {
    let cases = call.caller.store(&postroom).cases(state, after_seq, PAGE).await?;
    call.caller.reads(&postroom, cases.iter().filter_map(|case| case.origin.clone()).collect()).await?;
    json(&cases)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settling {
    id: CaseId,
    /// `acknowledged` or `resolved`.
    state: CaseState,
}

async fn settle_case(postroom: Arc<Postroom>, Settling { id, state }: Settling, call: Call) -> Answer {
    match call.caller.store(&postroom).settle_case(&id, state, call.caller.actor(), Utc::now()).await? {
        Some((_, case)) if case.state == state => Ok(format!("The case is {state}.")),
        Some((_, case)) => Err(ToolError::Failed(format!("the case is {}, and moves only forwards", case.state))),
        None => Err(ToolError::failed("there is no such case; list_cases shows them")),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Drafting {
    #[serde(flatten)]
    which: Which,
    /// The reply, as plain text. It goes to the mail's sender.
    text: String,
}

async fn draft(postroom: Arc<Postroom>, Drafting { which, text }: Drafting, call: Call) -> Answer {
    if text.trim().is_empty() || text.len() > MAX_DRAFT_BYTES {
        return Err(ToolError::Failed(format!("give 1 to {MAX_DRAFT_BYTES} bytes of `text`")));
    }
    let view = find(&postroom, which.id, &call).await?;
    let target = postroom.store.ownerships(Some(&view.account)).await?.pop().map(|(_, it)| it).unwrap_or_default();
    if let Some(source) = call.caller.quotes(&postroom).await?.hidden_in(&target) {
        return Err(ToolError::Failed(format!(
            "you have read messages of the source `{source}`, and others can read the drafts of this mailbox"
        )));
    }
    let (message, place) = open(&postroom, &view).await?;
    let (parent, receipts) = (place.ok_or_else(not_mail)?, Receipts::default());
    let source = postroom.connectors.source_of(&view.account, &receipts).await.ok();
    let owner = postroom.policy_of(&view.account, source, &receipts).await?.person;
    let reply = reply::in_words(&message, text, &owner)
        .ok_or_else(|| ToolError::failed("the mail has no address to answer, or [owner] has none to write from"))?;
    in_mailbox(&postroom, &view, &call, Action::Draft { reply, parent, offer: None }).await
}

async fn archive(postroom: Arc<Postroom>, which: Which, call: Call) -> Answer {
    let view = find(&postroom, which.id, &call).await?;
    let archives = view.actions.iter().filter(|action| action.kind == ActionKind::Archive);
    if let Some(earlier) = archives.rev().find(|action| matches!(action.state, ActionState::Ready | ActionState::Done))
    {
        return outcome(&postroom, std::slice::from_ref(&earlier.id)).await;
    }
    let place = postroom.store.original(&view.id).await?.and_then(|original| original.place).ok_or_else(not_mail)?;
    in_mailbox(&postroom, &view, &call, Action::Archive { place }).await
}

fn not_mail() -> ToolError {
    ToolError::failed("that message is not a mail in a mailbox")
}

/// An action in a mailbox follows that mailbox's mode.
async fn in_mailbox(postroom: &Postroom, view: &MessageView, call: &Call, action: Action) -> Answer {
    if postroom.policy_for(Some(&view.account)).await?.mode == Mode::Shadow {
        return Err(ToolError::failed("that mailbox is in shadow mode, so nothing was done"));
    }
    let to = Destination::Mailbox(view.account.clone());
    perform(postroom, Intent::new(call.id.as_str(), Some(&view.id), to, view.id.as_str(), action)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Undoing {
    /// An action's id, or a message's for all its actions.
    #[schemars(with = "String")]
    id: Reference,
}

/// It teaches nothing about the sender, since only the owner corrects.
async fn undo(postroom: Arc<Postroom>, Undoing { id }: Undoing, call: Call) -> Answer {
    match postroom
        .store
        .undo(&resolve(&postroom, id, &call).await?, Undoer::Tool(call.caller.actor()), Utc::now())
        .await?
        .as_slice()
    {
        [] => Err(ToolError::failed("there is nothing to undo: only an archive or a draft can be undone")),
        actions => report(&settle_undo(&postroom, actions).await?),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Bundle {
    /// A bundle of this installation. By default the latest.
    id: Option<String>,
}

async fn verify_bundle(postroom: Arc<Postroom>, Bundle { id }: Bundle, _: Call) -> Answer {
    let verifying = tokio::task::spawn_blocking(move || {
        let mut folders = review::folders(&postroom.config.bundles_dir())?;
        folders.sort();
        let folder =
            folders.iter().rfind(|folder| id.as_deref().is_none_or(|id| folder.file_name() == Some(id.as_ref())));
        let folder = folder.ok_or_else(|| ToolError::failed("there is no such bundle"))?;
        let trusted = verify::Trusted::own(postroom.store.keys().public_pem(), &postroom.config.data_dir)?;
        json(&verify::verify(folder, &trusted))
    });
    verifying.await.map_err(anyhow::Error::from)?
}
