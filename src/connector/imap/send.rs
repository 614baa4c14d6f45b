//! Sending by SMTP, with a copy of each reply in Sent.

use async_trait::async_trait;
use chrono::Utc;

use super::Imap;
use super::driver::ImapDriver;
use crate::connector::mailbox::{Outgoing, Sender};
use crate::connector::net::smtp::Smtp;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::evidence::receipt::Receipts;
use crate::mail::{letter, reply};

#[async_trait]
impl Sender for Imap {
    async fn transmit(&self, action: &ActionId, mail: Outgoing<'_>, receipts: &Receipts) -> Result<(), Failure> {
        let smtp =
            self.config.smtp().ok_or_else(|| Failure::permanent("the source has no `smtp`; add it, then retry"))?;
        let composed = match (mail, &self.address) {
            (Outgoing::Reply(reply), _) => reply::compose(reply, action, Utc::now())?,
            (Outgoing::Letter(letter), Some(from)) => letter::compose(action, letter, from, Utc::now())?,
            (Outgoing::Letter(_), None) => return Err(Failure::permanent("to send, [owner] needs `addresses`")),
        };
        Smtp::new(smtp).send(composed.envelope(), &composed.formatted(), receipts).await?;
        if matches!(mail, Outgoing::Letter(_)) {
            return Ok(());
        }
        // The mail has gone, so nothing that fails now may make it go again.
        if let Err(failure) = self.file_as_sent(&composed.formatted(), receipts).await {
            tracing::warn!("the reply was sent, but has no copy in Sent: {failure}");
        }
        Ok(())
    }

    /// SMTP keeps no record that could be asked.
    async fn has_sent(&self, _: &ActionId, _: Outgoing<'_>, _: &Receipts) -> Result<Option<bool>, Failure> {
        Ok(None)
    }
}

impl Imap {
    async fn file_as_sent(&self, mail: &[u8], receipts: &Receipts) -> Result<(), Failure> {
        let mut driver = ImapDriver::open(self, receipts).await?;
        let connection = driver.connection()?;
        // A server that files its own copy does so in the Sent of whoever logged in.
        let is_filed = self.config.smtp().is_some_and(|smtp| {
            let own_login = smtp.username.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&self.config.username));
            own_login && (files_its_own_copy(&smtp.endpoint().host.0) || connection.session.can("X-GM-EXT-1"))
        });
        if connection.folders.sent.exists && self.config.sent_copy.unwrap_or(!is_filed) {
            connection.session.append(&connection.folders.sent.name, "\\Seen", mail).await?;
        }
        Ok(())
    }
}

/// Microsoft's and Zoho's SMTP servers do, as Gmail's does. Most others do not.
fn files_its_own_copy(host: &str) -> bool {
    let labels: Vec<_> = host.trim_end_matches('.').split('.').collect();
    matches!(
        labels[..],
        [.., "office365" | "outlook", "com" | "us" | "cn"] | ["smtp" | "smtppro", "zoho" | "zohocloud", ..]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_microsoft_and_zoho_are_known_by_name_to_file_a_copy() {
        let known = ["smtp.office365.com", "smtp-mail.outlook.com", "smtp.zoho.eu", "smtppro.zoho.com.au"];
        assert!(known.into_iter().all(files_its_own_copy));
        assert!(!["smtp.mail.me.com", "outlook.example.com", "127.0.0.1"].into_iter().any(files_its_own_copy));
    }
}
