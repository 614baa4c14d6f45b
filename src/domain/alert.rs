//! Telling people about Postroom's own state. An alert quotes no message, so it may go to any channel.

use super::action::{Action, Destination, Intent};
use super::id::NotificationId;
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
