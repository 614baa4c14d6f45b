//! The reply to an invitation, and its MIME form.

use chrono::{DateTime, Utc};
use lettre::message::MessageBuilder;

use crate::action::Reply;
use crate::calendar::{Decision, Invitation};
use crate::failure::Failure;
use crate::id::ActionId;
use crate::message::Message;
use crate::owner::Owner;

pub fn to_invitation(
    _message: &Message,
    _invitation: &Invitation,
    _decision: &Decision,
    _owner: &Owner,
    _now: DateTime<Utc>,
) -> Option<Reply> {
    None
}

pub fn to_mime(_reply: &Reply, _action: &ActionId, _date: DateTime<Utc>) -> Result<Vec<u8>, Failure> {
    Err(Failure::permanent("replies cannot be written yet"))
}

pub fn message_id(action: &ActionId) -> String {
    format!("{action}@postroom.invalid")
}

pub fn own_mail(action: &ActionId) -> MessageBuilder {
    MessageBuilder::new().message_id(Some(format!("<{}>", message_id(action))))
}
