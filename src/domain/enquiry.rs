//! A message whose author waits for an answer, and the clock that counts how long.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Mail from before the start that is older than this gets no clock.
const OLDEST_AT_START: TimeDelta = TimeDelta::days(7);

/// The store keeps only a keyed hash of each text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Enquiry {
    /// The address that an answer goes to, in lower case.
    pub person: Option<String>,
    /// Another address that a reply to this very message may go to, such as that of the list which carried it.
    pub alias: Option<String>,
    /// What an answer names it by: a mail's Message-ID, or a chat message's thread.
    pub reference: Option<String>,
    /// Equal for the copies of one mail in several mailboxes.
    pub content: String,
    pub since: DateTime<Utc>,
    /// When the answer is overdue. A message with no clock has none, and is only kept for its case.
    pub due: Option<DateTime<Utc>>,
}

/// Whom a colleague has answered in a chat.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answering {
    /// Everybody who waits in this thread.
    Thread(String),
    Person(String),
}

/// The time within which a message must have reached its source.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    /// The source's last sync without it. There is none for what the first sync finds.
    pub watched_at: Option<DateTime<Utc>>,
    pub received_at: DateTime<Utc>,
}

impl Window {
    /// When it came. Its sender chose its date, so that is believed only as far as it lies within the window.
    pub fn since(self, date: Option<DateTime<Utc>>) -> DateTime<Utc> {
        let claimed = date.unwrap_or(self.received_at);
        claimed.max(self.watched_at.unwrap_or(claimed)).min(self.received_at).trunc_subsecs(0)
    }

    pub fn is_history(self, since: DateTime<Utc>) -> bool {
        self.watched_at.is_none() && self.received_at - since >= OLDEST_AT_START
    }
}

/// What happened to a message's answer clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ClockChange {
    /// It began to wait.
    Waiting,
    /// Its time ran out, and that was announced. It goes on waiting.
    Overdue,
    Answered,
    /// Somebody moved it out of the inbox.
    Filed,
    /// Somebody said that it needs no answer, or resolved its case.
    Dismissed,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + TimeDelta::days(20_000 + number)
    }

    #[test]
    fn a_senders_date_counts_only_while_postroom_was_not_watching() {
        let window = Window { watched_at: Some(day(10)), received_at: day(30) };
        let dates = [None, Some(day(0)), Some(day(12)), Some(day(99))];
        assert_eq!(dates.map(|date| window.since(date)), [day(30), day(10), day(12), day(30)]);
        assert!(!window.is_history(day(10)));
    }

    #[test]
    fn what_the_first_sync_finds_is_history_after_a_week() {
        let window = Window { watched_at: None, received_at: day(30) };
        assert_eq!([22, 24].map(|date| window.is_history(window.since(Some(day(date))))), [true, false]);
    }
}
