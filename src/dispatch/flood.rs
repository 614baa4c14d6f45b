//! A flood of notifications becomes summaries, each of which names every one that it stands for.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::domain::button::Button;
use crate::domain::id::NotificationId;
use crate::domain::notification::{Notification, NotificationKind, Priority};
use crate::domain::text::{self, one_line};

/// Up to this many that wait together are sent one by one.
pub const SINGLY: usize = 5;
/// This many lines fit into Discord's 2,000 characters, the lowest limit.
pub const PER_SUMMARY: usize = 12;

/// Slack shows 25 buttons under one message.
const BUTTONS_EACH: usize = 2;
/// More messages than this in `WINDOW` make a channel wait for `GATHER`, so that a steady stream is summed up too.
const BUSY: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
const GATHER: Duration = Duration::from_secs(10);

/// When each channel was last written to.
#[derive(Default)]
pub struct Pace(Mutex<HashMap<String, VecDeque<Instant>>>);

impl Pace {
    pub fn note(&self, channel: &str) {
        let mut channels = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let sent = channels.entry(channel.into()).or_default();
        sent.push_back(Instant::now());
        sent.drain(..sent.len().saturating_sub(BUSY));
    }

    /// Until when to let more notifications gather.
    pub fn gather_until(&self, channel: &str) -> Option<Instant> {
        let channels = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let sent = channels.get(channel).filter(|sent| sent.len() == BUSY)?;
        (sent.front()?.elapsed() < WINDOW).then_some(*sent.back()? + GATHER)
    }
}

/// An approval needs its own buttons, an alert must stand out, and what `notify` sends could not be looked up.
pub fn can_be_summed_up(notification: &Notification) -> bool {
    matches!(notification.kind, NotificationKind::Complaint | NotificationKind::Unanswered)
        || (notification.kind == NotificationKind::Message && notification.message.is_some())
}

pub fn summary(notifications: &[&Notification]) -> Notification {
    let line = |(position, notification): (usize, &&Notification)| {
        let Notification { case, message, subject, from, order_ids, .. } = notification;
        let id = case.as_ref().map(ToString::to_string).or(message.as_ref().map(ToString::to_string));
        let parts = [
            Some(format!("{} {}", tag(position, notification), one_line(subject, 44))),
            from.as_ref().map(|from| one_line(from, 32)),
            order_ids.first().map(|order| one_line(order, 24)),
            id,
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    };
    let mut sources: Vec<_> = notifications.iter().map(|notification| notification.source.as_str()).collect();
    sources.sort_unstable();
    sources.dedup();
    let of_kind = |kind| notifications.iter().filter(|notification| notification.kind == kind).count();
    let complaints = of_kind(NotificationKind::Complaint);
    let counts = [
        (complaints, "complaint"),
        (of_kind(NotificationKind::Unanswered), "unanswered message"),
        (of_kind(NotificationKind::Message), "message"),
    ];
    let counts: Vec<_> = counts.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| text::count(n, noun)).collect();

    let id =
        NotificationId::derive(&notifications.iter().map(|notification| notification.id.as_str()).collect::<Vec<_>>());
    let (subject, lines) =
        (format!("{} at once", counts.join(" and ")), notifications.iter().enumerate().map(line).collect::<Vec<_>>());
    let summary = Notification::new(
        id,
        NotificationKind::Summary,
        &one_line(&sources.join(", "), 100),
        subject,
        lines.join("\n"),
    );
    let mut buttons = Vec::<Button>::new();
    for (position, notification) in notifications.iter().enumerate() {
        for button in notification.buttons.iter().take(BUTTONS_EACH) {
            // Slack refuses a message in which two buttons do the same.
            if buttons.iter().all(|known| known.token != button.token) {
                buttons.push(Button {
                    label: format!("{} {}", tag(position, notification), button.label),
                    ..button.clone()
                });
            }
        }
    }
    Notification { priority: if complaints > 0 { Priority::High } else { Priority::Normal }, buttons, ..summary }
}

/// What ties a line of a summary to its buttons: a case's number, or else a letter.
fn tag(position: usize, notification: &Notification) -> String {
    let letter = || format!("({})", ('a'..='z').nth(position).unwrap_or('z'));
    notification.case_number.map_or_else(letter, |number| format!("#{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_ten_messages_in_a_minute_only_that_channel_gathers() {
        let pace = Pace::default();
        for sent in 1..=11 {
            pace.note("team");
            assert_eq!(pace.gather_until("team").is_some(), sent >= 10, "after {sent}");
        }
        assert!(pace.gather_until("other").is_none());
    }
}
