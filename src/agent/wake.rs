//! The operator's own messages, which wake the agent. Anybody else's can do so only through a route.

use anyhow::Result;
use chrono::Utc;

use super::task::session_conversation;
use crate::config::agent::NONE;
use crate::domain::id::{MessageId, RunId};
use crate::domain::message::{EventType, Format, Message};
use crate::domain::person::Role;
use crate::domain::rights::{Rights, View, Wake};
use crate::domain::run::{Brief, NewRun};
use crate::domain::text;
use crate::installation::Postroom;
use crate::store::{Batch, Event, Queued};
use crate::triage::plan::Plan;

const MAX_METADATA_BYTES: usize = 8 << 10;
const IDLE_SOURCE: &str = "agent";

/// The run that `message` wakes has this id.
pub fn run_of(message: &MessageId) -> RunId {
    RunId::derive(&[message.as_str()])
}

/// Puts the run into the plan. Its answer goes where the message would have been passed on, so it may read only what
/// those channels may hear of.
pub fn plan_run(mut plan: Plan, run: Option<NewRun>) -> Plan {
    let Some(mut run) = run else { return plan };
    let passed_on = std::mem::take(&mut plan.passed_on);
    if run.brief.answers_in_chat {
        // An owner who asks about a complaint or a meeting makes none.
        (plan.case, plan.proposal) = (None, None);
    } else {
        run.brief.channels = passed_on.into_iter().map(|intent| intent.destination).collect();
        if !run.brief.channels.is_empty() && run.brief.rights.view.is_all() {
            run.brief.rights.view = View::Channels(run.brief.channels.clone());
        }
    }
    Plan { run: Some(run.into()), ..plan }
}

/// The run that a message wakes, if it does.
pub fn woken(postroom: &Postroom, queued: &Queued, message: &Message) -> Option<NewRun> {
    let (config, keys) = (&postroom.config, postroom.store.keys());
    if !config.has_agent() {
        return None;
    }
    let (wake, task, conversation) = match queued.format {
        Format::Event => {
            let event: Event = serde_json::from_slice(&queued.raw).ok()?;
            let session = event.metadata.get("session_id").filter(|session| !session.is_null());
            let session = session.map(|session| session.as_str().map_or_else(|| session.to_string(), str::to_owned));
            let task = task(&event, message, &queued.source);
            (event.wake?, task, session.map(|session| session_conversation(keys, &session)))
        }
        // Only these services vouch for who wrote a message.
        Format::Slack | Format::Telegram => {
            let chat = message.chat.as_ref().filter(|chat| chat.private || chat.addressed)?;
            let from = message.from.as_ref().filter(|from| config.agent.owners.contains(&from.address))?;
            // A channel's administrators read its direct messages too.
            let is_alone = chat.private && chat.conversation.topic.is_none();
            let view = match config.person_in_chat(&from.address) {
                Some(person) if person.role == Role::Viewer => return None,
                Some(person) if is_alone => View::Person(person.id.clone()),
                None if is_alone => View::Shared,
                _ => View::Group(config.audience(&queued.source)),
            };
            let conversation = keys.hash("chat", format!("{} {}", queued.account, message.thread.as_ref()?));
            (
                Wake { agent: None, rights: Rights { marked: chat.forwarded, view, ..Rights::default() } },
                message.text.clone(),
                Some(conversation),
            )
        }
        _ => return None,
    };
    let Wake { agent, rights } = wake;
    let agent = agent.or_else(|| config.agent.chosen_for(message.event_type).map(str::to_owned));
    if agent.as_deref() == Some(NONE) {
        return None;
    }
    let answers_in_chat = message.chat.is_some();
    Some(NewRun {
        message: Some(queued.id.clone()),
        conversation,
        by_person: matches!(message.event_type, EventType::WebMessage | EventType::ImMessage),
        ..NewRun::new(run_of(&queued.id), task, Brief { agent, rights, answers_in_chat, ..Brief::default() })
    })
}

fn task(event: &Event, message: &Message, source: &str) -> String {
    let mut metadata = event.metadata.clone();
    metadata.retain(|key, _| !["session_id", "agent"].contains(&key.as_str()));
    if event.event_type == EventType::WebMessage && metadata.is_empty() {
        return message.text.clone();
    }
    let metadata = serde_json::Value::Object(metadata).to_string();
    let metadata = text::cut(&metadata, MAX_METADATA_BYTES);
    format!("{}\n\n(This is a {} event from `{source}`, with the metadata {metadata})", message.text, event.event_type)
}

/// Raises one `user_timeout` when `idle_after` has passed since a person last asked for anything.
pub async fn remind_if_idle(postroom: &Postroom) -> Result<()> {
    let (store, now) = (&postroom.store, Utc::now());
    let Some(spell) = postroom.config.agent.idle_after else { return Ok(()) };
    let Some(last) = store.last_asked().await?.filter(|run| run.state.has_ended() && run.updated_at + spell.0 <= now)
    else {
        return Ok(());
    };
    let content = format!(
        "Nobody has asked for anything for {}. See whether something needs their attention.",
        humantime::format_duration(spell.0)
    );
    let account = Event::account(store.keys(), IDLE_SOURCE);
    let arrival =
        Event::new(EventType::UserTimeout, content).waking(Wake::default()).arrival(&account, last.id.as_str())?;
    if store.message(&arrival.id).await?.is_none() {
        store.take_in(Batch::of(&account.id, IDLE_SOURCE, vec![arrival]), now).await?;
    }
    Ok(())
}
