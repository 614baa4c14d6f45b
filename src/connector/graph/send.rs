//! Sending a letter or an approved reply, finding it in Sent Items, and setting an answer's response in the calendar.

use async_trait::async_trait;
use chrono::Utc;
use serde_json::{Value, json};

use super::drafts::{MAX_RECENT, is_ours, is_to};
use super::json::{list, text};
use super::reading::{HEADER_BYTES, is_about_a_meeting, parsed};
use super::{Graph, LIST};
use crate::connector::mailbox::{Outgoing, Sender};
use crate::connector::net::refusal::{Refusal, if_found};
use crate::domain::action::MailReply;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::ActionId;
use crate::evidence::receipt::Receipts;
use crate::mail::{letter, reply};
use crate::meeting::calendar::plain_uid;

/// How many of the newest mails in Sent Items are looked through for one that is to go.
const MAX_SEARCHED: usize = 500;

#[async_trait]
impl Sender for Graph {
    async fn transmit(&self, action: &ActionId, mail: Outgoing<'_>, receipts: &Receipts) -> Result<(), Failure> {
        let raw = match mail {
            Outgoing::Letter(own) => letter::compose(action, own, &self.config.mailbox, Utc::now())?.formatted(),
            Outgoing::Reply(own) => reply::to_mime(own, action, Utc::now())?,
        };
        // The response comes first because it tells nobody and can be repeated, while nothing may fail after the mail.
        let response = if let Outgoing::Reply(own) = mail { self.set_response(own, receipts).await } else { Ok(()) };
        let refused = match response.map_err(Failure::from) {
            Err(failure) if matches!(failure.kind, FailureKind::Transient | FailureKind::Unknown) => {
                return Err(Failure { kind: FailureKind::Transient, ..failure });
            }
            response => response.err(),
        };
        self.api.send(&self.api.request("POST /sendMail", &[]).mime(&raw), receipts).await?;
        if let Some(failure) = refused {
            tracing::warn!("the answer is sent, but its response cannot be set in the calendar: {failure}");
        }
        Ok(())
    }

    async fn has_sent(
        &self,
        action: &ActionId,
        mail: Outgoing<'_>,
        receipts: &Receipts,
    ) -> Result<Option<bool>, Failure> {
        let (mut ids, mut count) = (Vec::new(), 0);
        let take = |listed: Value| {
            let may_be_it = match mail {
                // The tag in its subject is unique.
                Outgoing::Letter(letter) => text(&listed, "/subject") == Some(letter.subject.as_str()),
                Outgoing::Reply(reply) => is_to(&listed, &reply.to),
            };
            ids.extend(text(&listed, "/id").filter(|_| may_be_it).map(str::to_owned));
            count += 1;
            ids.len() < MAX_RECENT && count < MAX_SEARCHED
        };
        let query = [("$select", "subject,toRecipients"), ("$orderby", "sentDateTime desc"), ("$top", "250")];
        self.api.each(self.api.request(LIST, &["sentitems"]).query(&query), receipts, take).await?;
        let Outgoing::Reply(reply) = mail else { return Ok(Some(!ids.is_empty())) };
        for id in &ids {
            let read = if_found(self.api.mime(id, HEADER_BYTES, receipts).await)?;
            // A mail that only begins with the same words is another answer, and must not keep this one from going.
            let message = read.and_then(|(raw, _)| parsed(&raw));
            if message.is_some_and(|message| is_ours(&message, action, reply, |found, own| found == own)) {
                return Ok(Some(true));
            }
        }
        Ok(Some(false))
    }
}

impl Graph {
    /// Accepts or declines the event that `reply` answers, without Exchange's own mail to the organiser.
    async fn set_response(&self, reply: &MailReply, receipts: &Receipts) -> Result<(), Refusal> {
        let (Some(calendar), Some(parent)) = (&reply.calendar, &reply.in_reply_to) else { return Ok(()) };
        let Some((route, answered)) = response(calendar) else { return Ok(()) };
        let filter = format!("internetMessageId eq '<{}>'", parent.replace('\'', "''"));
        let request = self.api.request("GET /messages", &[]).query(&[("$filter", &filter), ("$select", "subject")]);
        let namesakes = self.api.get(&request, receipts).await?;
        for listed in list(&namesakes, "/value") {
            let Some(id) = text(listed, "/id").filter(|_| is_about_a_meeting(listed)) else { continue };
            let message = self.with_event(id, receipts).await?.unwrap_or_default();
            // Senders choose Message-IDs and UIDs, so the event must also be of the person who is answered.
            let organizer = text(&message, "/event/organizer/emailAddress/address");
            let is_it = text(&message, "/event/iCalUId").is_some_and(|id| plain_uid(id).replace('\\', "") == answered)
                && organizer.is_some_and(|address| address.eq_ignore_ascii_case(&reply.to.address));
            // Declining one date must not remove its whole series.
            let is_wider =
                text(&message, "/event/type") == Some("seriesMaster") && calendar.contains("\nRECURRENCE-ID");
            if let Some(event) = text(&message, "/event/id").filter(|_| is_it && !is_wider) {
                let request = self.api.request(route, &[event]).json(&json!({ "sendResponse": false }));
                return if_found(self.api.send(&request, receipts).await).map(drop);
            }
        }
        tracing::info!("the calendar holds no event for the invitation that is answered, so no response is set");
        Ok(())
    }
}

/// The route that sets the response of an iTIP REPLY, and the REPLY's UID without its escapes.
fn response(calendar: &str) -> Option<(&'static str, String)> {
    let unfolded = calendar.replace("\r\n ", "");
    let status = unfolded.lines().find_map(|line| line.strip_prefix("ATTENDEE;PARTSTAT="))?;
    let route = match status.split([';', ':']).next()? {
        "ACCEPTED" => "POST /events/{id}/accept",
        "DECLINED" => "POST /events/{id}/decline",
        _ => return None,
    };
    Some((route, plain_uid(&unfolded.lines().find_map(|line| line.strip_prefix("UID:"))?.replace('\\', ""))))
}
