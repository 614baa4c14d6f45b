//! Checking, without a write, each capability that the mailbox's jobs need.

use chrono::Utc;
use serde_json::Value;

use super::account::Provider;
use super::calendar::{events, own_calendars};
use super::drafts::DRAFTS;
use super::folders::Role;
use super::json::timestamp;
use super::refusal::lacks;
use super::session::{DAY, Session};
use super::{Unipile, stored};
use crate::config::unipile::Version;
use crate::connector::Checks;
use crate::domain::failure::Failure;
use crate::domain::policy::Job;
use crate::domain::text;
use crate::meeting::calendar::Span;

/// The scopes of which a write needs one, at Google and at Microsoft. The first of each is the one to ask for.
type Scopes = [&'static [&'static str]; 2];
const TO_MOVE: Scopes = [&["gmail.modify", "mail.google.com"], &["Mail.ReadWrite"]];
const TO_DRAFT: Scopes = [&["gmail.modify", "gmail.compose", "mail.google.com"], &["Mail.ReadWrite"]];
const TO_SEND: Scopes = [&["gmail.send", "gmail.modify", "gmail.compose", "mail.google.com"], &["Mail.Send"]];

impl Unipile {
    pub(super) async fn check(&self, checks: &mut Checks) -> Result<(), Failure> {
        let (receipts, jobs, version) = (checks.receipts(), &self.config.jobs, self.api.version);
        checks.begin("account");
        let profile = self.accounts.profile(&self.api, &receipts).await?;
        let provider = profile.provider.ok_or_else(|| Failure::blocked("`account_id` is not that of a mailbox"))?;
        let session = Session::open(self, &receipts).await?;
        let address = profile.address.as_deref().unwrap_or("the mailbox");
        checks.pass(format!("{address} is connected, as {provider}, through API {version}"));

        checks.begin("inbox");
        let recent = session.check_inbox().await?;
        let inbox = &session.folders.inbox.name;
        checks.pass(format!("{inbox} holds {} from the last day", text::count(recent, "message")));

        if jobs.contains(&Job::Archive) {
            checks.begin("archive");
            match session.check_scope(TO_MOVE).and_then(|()| session.archive()) {
                Ok(Some(name)) => checks.pass(format!("archived mail goes to {name}")),
                Ok(None) if session.is_gmail => checks.pass("archived mail loses its inbox label"),
                Ok(None) => checks.warn("archiving is off, for want of a folder; create one, and set `archive_folder`"),
                Err(failure) => checks.fail(failure),
            }
        }
        if jobs.contains(&Job::Meetings) {
            checks.begin("drafts");
            match (session.check_drafts().await, session.folders.with_role(Role::Drafts)) {
                (Ok(()), Some(folder)) => checks.pass(format!("drafts go to {}", folder.name)),
                (Ok(()), None) => checks.warn("Unipile shows no drafts folder, so a draft may not be read back"),
                (Err(failure), _) => checks.fail(failure),
            }

            // Only a warning, since a [[calendar]] may stand in for it.
            checks.begin("calendar");
            if provider == Provider::Imap {
                checks.warn("Unipile has no calendar for an IMAP account, so invitations need a [[calendar]]");
            } else if let Err(failure) = session.check_calendars().await {
                checks.warn(format!("invitations need a [[calendar]], or Unipile's calendar scopes: {failure}"));
            } else {
                checks.pass("the account's calendars can be read");
            }
        }
        // Only warnings, since a person can still answer from their mail program.
        if jobs.iter().any(|job| *job != Job::Archive) {
            checks.begin("sending");
            match (session.check_scope(TO_SEND), session.folders.with_role(Role::Sent)) {
                (Err(failure), _) => checks.warn(format!("an approved reply cannot be sent: {failure}")),
                (_, None) => checks.warn("Unipile shows no Sent folder, so Postroom cannot see what has been answered"),
                (_, Some(sent)) => match session.each_while(Some(sent), &[], |_| false).await {
                    Ok(_) => checks.pass(format!("replies and colleagues' answers are looked for in {}", sent.name)),
                    Err(refusal) => checks.fail(refusal.failure),
                },
            }
        }

        if let Some(secret) = &self.config.webhook_secret {
            checks.begin("webhook");
            secret.reveal().await?;
            checks.pass(match version {
                Version::V1 => "deliveries must carry the secret in Unipile-Auth",
                Version::V2 => "deliveries must be signed with the secret",
            });
        }
        Ok(())
    }
}

impl Session<'_> {
    /// Counts the last day's mail, and reads the newest mail as a poll would.
    async fn check_inbox(&self) -> Result<usize, Failure> {
        let (inbox, after) = (Some(&self.folders.inbox), timestamp(Utc::now() - DAY));
        let (mut recent, mut newest) = (0, None);
        self.each(inbox, &[("after", &after)], |_| recent += 1).await?;
        let keep_first = |mail: Value| {
            newest = Some(mail);
            false
        };
        self.each_while(inbox, &[], keep_first).await?;
        let Some(listed) = newest else { return Ok(recent) };
        // A poll would pass over every mail in silence, if none seemed to lie in the inbox.
        if self.folders.of(&listed).is_some() && !self.folders.holds(Role::Inbox, &listed) {
            return Err(lacks(self.listing_route(), "folders").failure);
        }
        let id = stored::id(&listed).ok_or_else(|| lacks(self.listing_route(), "id"))?;
        match self.get(id).await {
            // Only that one mail is too large.
            Err(refusal) if refusal.status == Some(413) => {}
            read => drop(read?),
        }
        self.is_starred(&listed).await?;
        Ok(recent)
    }

    async fn check_drafts(&self) -> Result<(), Failure> {
        self.check_scope(TO_DRAFT)?;
        if self.version() == Version::V2 {
            self.client.first(1, DRAFTS, &[]).await?;
        }
        Ok(())
    }

    async fn check_calendars(&self) -> Result<(), Failure> {
        let now = Utc::now();
        for calendar in &own_calendars(self.client).await? {
            events(self.client, calendar, Span { start: now, end: now + DAY }).await?;
        }
        Ok(())
    }

    /// No write may be tried, so the scopes have to tell. A list that names no mail scope at all proves nothing.
    fn check_scope(&self, [google, microsoft]: Scopes) -> Result<(), Failure> {
        let granted = self.scopes.as_deref().unwrap_or_default().to_lowercase();
        let enough = if self.is_gmail { google } else { microsoft };
        if self.is_imap || !granted.contains("mail.") || enough.iter().any(|it| granted.contains(&it.to_lowercase())) {
            return Ok(());
        }
        Err(Failure::blocked(format!(
            "the account lacks the scope {}; turn it on in Unipile's dashboard, then reconnect the account",
            enough.first().unwrap_or(&"")
        )))
    }
}
