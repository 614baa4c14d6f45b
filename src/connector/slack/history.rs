//! Polling `conversations.history`, which also brings what the hook or the socket missed.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::Slack;
use super::api::{Bot, Refusal};
use super::payload::{Payload, Ts};
use crate::config::secret::Secret;
use crate::connector::{Checks, Intake};
use crate::domain::failure::{Failure, FailureKind};
use crate::store::Arrival;

/// History leaves replies out and shows them only as a parent's `latest_reply`, so parents this old are read again.
const THREAD_WINDOW: TimeDelta = TimeDelta::days(7);
/// How far Slack's clock may be ahead of this one.
const SKEW: TimeDelta = TimeDelta::minutes(5);
const PAGE_SIZE: &str = "200";
const MAX_PAGES: usize = 10_000;
/// How many messages one pass holds. A longer backlog takes several, from its oldest end.
const MAX_HELD: usize = 5_000;
const MAX_RATE_LIMITS: usize = 3;
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(120);

/// How far one channel has been read. Beyond `start` it holds only Slack's own times.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Position {
    start: Ts,
    newest: Ts,
    /// The newest reply that was taken, by parent.
    threads: BTreeMap<Ts, Ts>,
}

#[derive(Deserialize)]
struct Page {
    messages: Vec<Box<RawValue>>,
    response_metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Times {
    ts: String,
    latest_reply: Option<String>,
}

/// The oldest messages of those that were offered, in order.
#[derive(Default)]
struct Held {
    messages: BTreeMap<Ts, Box<RawValue>>,
    overflowed: bool,
}

impl Held {
    fn offer(&mut self, ts: Ts, message: Box<RawValue>) {
        self.messages.insert(ts, message);
        if self.messages.len() > MAX_HELD {
            self.messages.pop_last();
            self.overflowed = true;
        }
    }

    fn newest(&self) -> Option<Ts> {
        self.messages.keys().next_back().copied()
    }
}

/// What one pass over a channel found.
struct Pass {
    messages: BTreeMap<Ts, Box<RawValue>>,
    complete: bool,
    /// Why a thread could not be read. It is tried again at the next poll.
    refused: Option<Refusal>,
}

/// Says that it is the replies which are missing, since the usual advice on a token would mislead here.
fn about_replies(refusal: Refusal) -> Refusal {
    let why = refusal.code.map_or(refusal.failure.text.clone(), str::to_owned);
    let text = format!(
        "replies in threads cannot be polled ({why}), though other messages can; to get them, take events with \
         `app_token` or `signing_secret`"
    );
    Refusal { failure: Failure::permanent(text), ..refusal }
}

impl Slack {
    /// Reads a channel's newest message, and then its thread, which Slack may refuse by itself.
    pub(super) async fn check_history(&self, channel: &str, token: &Secret, checks: &Checks) -> Result<(), Refusal> {
        let (arguments, receipts) = ([("channel", channel), ("limit", "1")], checks.receipts());
        let page: Page = self.api.get("conversations.history", token, &arguments, &receipts).await?;
        let Some(newest) = page.messages.first().and_then(|it| serde_json::from_str::<Times>(it.get()).ok()) else {
            return Ok(());
        };
        let arguments = [arguments.as_slice(), &[("ts", &newest.ts)]].concat();
        match self.api.get::<Page>("conversations.replies", token, &arguments, &receipts).await {
            Err(refusal) if refusal.failure.kind == FailureKind::Transient => Err(refusal),
            Err(refusal) if refusal.code != Some("thread_not_found") => Err(about_replies(refusal)),
            _ => Ok(()),
        }
    }

    /// A channel that cannot be read holds up no other.
    pub(super) async fn sweep(&self, intake: &Intake, poll: Duration) -> Result<(), Failure> {
        if self.config.channels.is_empty() {
            return Ok(());
        }
        let (item_states, mut positions) = (intake.item_states(&self.account.id).await?, Vec::new());
        let start = intake.since(self.config.start).map(Ts::at).unwrap_or_default();
        for channel in &self.config.channels {
            let position = if let Some(item_state) = item_states.get(channel) {
                let unreadable = |e| Failure::permanent(format!("the position in {channel} cannot be read: {e}"));
                serde_json::from_str(item_state).map_err(unreadable)?
            } else {
                // Stored before any call, so that "now" does not slip while Slack is out of reach.
                let position = Position { start, newest: start, threads: BTreeMap::new() };
                self.commit(channel, Vec::new(), &position, intake).await?;
                position
            };
            positions.push((channel, position));
        }

        let token = self.bot_token()?;
        let bot = self.bot.get_or_try_init(|| self.api.identify(token, &intake.receipts)).await?;
        let mut swept = Ok(());
        for (channel, position) in positions {
            let read = Reader { slack: self, bot, channel, intake }.catch_up(position).await;
            swept = swept.and(read.map_err(|error| error.in_channel(channel).of_a_part(poll)));
        }
        swept
    }

    async fn commit(
        &self,
        channel: &str,
        arrivals: Vec<Arrival>,
        to: &Position,
        intake: &Intake,
    ) -> Result<(), Failure> {
        intake.deliver(&self.account.id, arrivals, vec![(channel.to_owned(), Some(json!(to).to_string()))]).await
    }
}

struct Reader<'a> {
    slack: &'a Slack,
    bot: &'a Bot,
    channel: &'a str,
    intake: &'a Intake,
}

impl Reader<'_> {
    async fn catch_up(&self, mut position: Position) -> Result<(), Refusal> {
        loop {
            let before = position.clone();
            let Pass { messages, complete, refused } = self.pass(&mut position).await?;
            if position != before {
                let arrivals = messages.values().filter_map(|message| self.arrival(message)).collect();
                self.slack.commit(self.channel, arrivals, &position, self.intake).await?;
            }
            if complete {
                return refused.map_or(Ok(()), Err);
            }
        }
    }

    /// Moves `position` past the messages that it returns.
    async fn pass(&self, position: &mut Position) -> Result<Pass, Refusal> {
        let (mut held, mut parents) = (Held::default(), BTreeMap::new());
        let oldest = position.newest.min(Ts::at(Utc::now() - THREAD_WINDOW));
        self.read(None, oldest, |ts, latest_reply, message| {
            parents.extend(latest_reply.map(|reply| (ts, reply)));
            if ts > position.newest {
                held.offer(ts, message);
            }
        })
        .await?;
        position.newest = held.newest().unwrap_or(position.newest);
        position.threads.retain(|parent, _| *parent > oldest);

        let (mut messages, mut complete, mut refused) = (held.messages, !held.overflowed, None);
        for (&parent, &latest_reply) in parents.range(..=position.newest) {
            let taken = position.threads.get(&parent).copied().unwrap_or(position.start);
            if latest_reply <= taken {
                continue;
            }
            if messages.len() >= 2 * MAX_HELD {
                // These are stored now to bound memory. The position follows at the end of the pass.
                let arrivals = messages.values().filter_map(|message| self.arrival(message)).collect();
                self.intake.deliver(&self.slack.account.id, arrivals, Vec::new()).await?;
                messages.clear();
            }
            let mut replies = Held::default();
            // The parent comes with its replies, whatever is asked for.
            let offer = |ts, _, message| {
                if ts != parent && ts > taken {
                    replies.offer(ts, message);
                }
            };
            match self.read(Some(parent), taken, offer).await {
                Err(deleted) if deleted.code == Some("thread_not_found") => {}
                Err(refusal) if refusal.failure.kind != FailureKind::Transient => {
                    let holds_for_every_thread = refusal.failure.kind == FailureKind::Blocked;
                    refused = Some(about_replies(refusal));
                    if holds_for_every_thread { break } else { continue }
                }
                read => read?,
            }
            position.threads.insert(parent, replies.newest().unwrap_or(taken));
            complete &= !replies.overflowed;
            messages.append(&mut replies.messages);
        }
        Ok(Pass { messages, complete, refused })
    }

    /// Visits each message after `oldest`, in the channel or in one thread, with its time and its latest reply.
    async fn read(
        &self,
        thread: Option<Ts>,
        oldest: Ts,
        mut visit: impl FnMut(Ts, Option<Ts>, Box<RawValue>),
    ) -> Result<(), Refusal> {
        let method = if thread.is_some() { "conversations.replies" } else { "conversations.history" };
        let (oldest, parent) = (oldest.to_string(), thread.map(|parent| parent.to_string()).unwrap_or_default());
        let (latest, mut cursor) = (Ts::at(Utc::now() + SKEW).to_string(), String::new());
        for _ in 0..MAX_PAGES {
            let mut arguments = vec![("channel", self.channel), ("limit", PAGE_SIZE), ("ts", &parent)];
            arguments.extend([("oldest", &*oldest), ("latest", &latest), ("cursor", &cursor)]);
            arguments.retain(|(_, value)| !value.is_empty());
            let page = self.page(method, &arguments).await?;
            for message in page.messages {
                let times = serde_json::from_str::<Times>(message.get()).ok();
                match times.and_then(|times| Some((Ts::parse(&times.ts)?, times.latest_reply))) {
                    Some((ts, latest_reply)) => visit(ts, latest_reply.as_deref().and_then(Ts::parse), message),
                    // No position can pass a message without a time, so it is stored by itself.
                    None => {
                        let arrivals = self.arrival(&message).into_iter().collect();
                        self.intake.deliver(&self.slack.account.id, arrivals, Vec::new()).await?;
                    }
                }
            }
            // A short page, or an empty one, need not be the last.
            cursor = page.response_metadata.and_then(|metadata| metadata.next_cursor).unwrap_or_default();
            if cursor.is_empty() {
                return Ok(());
            }
        }
        Err(Failure::permanent(format!("{method} has over {MAX_PAGES} pages")).into())
    }

    /// Waits out a rate limit here. Some apps get one page a minute, and would never finish if they began again.
    async fn page(&self, method: &'static str, arguments: &[(&str, &str)]) -> Result<Page, Refusal> {
        let (token, mut limited) = (self.slack.bot_token()?, 0);
        loop {
            let error = match self.slack.api.get(method, token, arguments, &self.intake.receipts).await {
                Err(error) if error.code == Some("ratelimited") && limited < MAX_RATE_LIMITS => error,
                page => return page,
            };
            let Some(wait) = error.failure.retry_after.filter(|wait| *wait <= LONGEST_RATE_LIMIT) else {
                return Err(error);
            };
            limited += 1;
            tokio::time::sleep(wait).await;
        }
    }

    /// A message is stored as the event that it would have been, so one function reads both.
    fn arrival(&self, message: &RawValue) -> Option<Arrival> {
        let (team, channel) = (json!(self.bot.team_id), json!(self.channel));
        let bot = json!([{ "user_id": self.bot.user_id, "is_bot": true }]);
        let raw = format!(
            r#"{{"type":"event_callback","team_id":{team},"authorizations":{bot},"polled_channel":{channel},"event":{message}}}"#
        );
        match Payload::read(raw.as_bytes()) {
            Payload::Post(post) => Some(self.slack.arrival(post.identity(), raw.as_bytes())),
            Payload::Unreadable(_) => Some(self.slack.arrival(&raw, raw.as_bytes())),
            _ => None,
        }
    }
}
