//! A notification as a mail.

use chrono::{DateTime, Utc};
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};

use super::reply::own_mail;
use crate::action::{Notification, Priority};
use crate::failure::Failure;
use crate::id::ActionId;

pub struct Parties {
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
}

/// It has no Reply-To, so that a colleague's remark cannot reach the customer by accident.
pub fn compose(
    action: &ActionId,
    notification: &Notification,
    parties: &Parties,
    now: DateTime<Utc>,
) -> Result<lettre::Message, Failure> {
    let header = |name, value: &str| HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned());
    let mut mail = own_mail(action)
        .from(parties.from.clone())
        .subject(format!("[Postroom] {}", notification.headline()))
        .date(now.into())
        // RFC 3834 §5, and Exchange's own form of it: no robot is to answer this.
        .raw_header(header("Auto-Submitted", "auto-generated"))
        .raw_header(header("X-Auto-Response-Suppress", "All"))
        .header(ContentType::TEXT_PLAIN);
    if notification.priority == Priority::High {
        mail = mail.raw_header(header("Importance", "high"));
    }
    let mail = parties.to.iter().cloned().fold(mail, |mail, to| mail.to(to));
    mail.body(notification.details()).map_err(|e| Failure::permanent(format!("cannot compose the mail: {e}")))
}
