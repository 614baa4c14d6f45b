//! Telling people about Postroom's own state. An alert quotes no message, so it may go to any channel.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;

use super::action::{Action, Destination, Intent};
use super::id::NotificationId;
use super::local_time;
use super::notification::{Notification, NotificationKind, Priority};

pub struct Alert<'a> {
    /// The ids follow from it, so each channel gets one alert for one cause, however often it is planned.
    pub cause: &'a str,
    /// The name of the source or other part that it is about.
    pub about: &'a str,
    pub priority: Priority,
    pub subject: String,
    pub summary: String,
}

impl Alert<'_> {
    pub fn to(self, channels: Vec<Destination>) -> Vec<Intent> {
        let Self { cause, about, priority, subject, summary } = self;
        let plain =
            Notification::new(NotificationId::derive(&[cause]), NotificationKind::Alert, about, subject, summary);
        let action = Action::Alert { notification: Notification { priority, ..plain } };
        channels.into_iter().map(|to| Intent::new(cause, None, to, about, action.clone())).collect()
    }
}

/// A cause that changes with the hour, so that a flood raises one alert an hour.
pub fn hourly(cause: &str, now: DateTime<Utc>) -> String {
    format!("{cause} {}", now.format("%F %H"))
}

/// The summary of an alert about a part that has failed, or has recovered.
pub fn outage_summary(since: DateTime<Utc>, zone: Tz, advice: &str) -> String {
    format!("It began to fail at {}; {advice}", local_time::in_words(since, zone))
}
