//! Checking what the mailbox's jobs need, by reading only.

use chrono::{TimeDelta, Utc};

use super::api::{DELTA, lacks};
use super::json::text;
use super::reading::HEADER_BYTES;
use super::{Graph, LIST, no_inbox};
use crate::connector::net::refusal::if_found;
use crate::connector::{Checks, oauth};
use crate::domain::failure::Failure;
use crate::domain::policy::Job;
use crate::meeting::calendar::Span;

impl Graph {
    pub(super) async fn check(&self, checks: &mut Checks) -> Result<(), Failure> {
        let receipts = checks.receipts();
        checks.begin("login");
        self.folder("inbox", &receipts).await.map_err(|refusal| no_inbox(&self.api, refusal))?;
        checks.pass(format!("{} is open", self.config.mailbox));

        checks.begin("permissions");
        self.check_permissions(checks).await?;

        checks.begin("inbox");
        let newest = self.api.request(LIST, &["inbox"]).query(&[("$top", "1"), ("$select", "isRead")]);
        let newest = self.api.get(&newest, &receipts).await?;
        // A token with Mail.ReadBasic lists mail, and cannot read it.
        if let Some((id, mail)) = text(&newest, "/value/0/id").zip(newest.pointer("/value/0")) {
            if_found(self.peek(id, mail, HEADER_BYTES, &receipts).await)?;
        }
        checks.pass("its mail can be read");

        checks.begin("new mail");
        let page = self.api.get(&self.first_delta(), &receipts).await?;
        let link = text(&page, "/@odata.nextLink").or(text(&page, "/@odata.deltaLink"));
        self.api.follow(DELTA, link.ok_or_else(|| lacks(DELTA, "@odata.deltaLink"))?)?;
        checks.pass(format!("Postroom asks for it every {}", humantime::format_duration(self.poll())));

        checks.begin("sent");
        let newest = self.api.request(LIST, &["sentitems"]).query(&[("$top", "1"), ("$select", "sentDateTime")]);
        self.api.get(&newest, &receipts).await?;
        checks.pass("Sent Items can be searched for answers");

        if self.config.has_job(Job::Archive) {
            checks.begin("archive");
            match self.archive(&receipts).await? {
                Some(_) => checks.pass("marketing mail goes to the Archive folder"),
                None => checks.warn("archiving is off, for want of a folder; archive one mail in Outlook to make it"),
            }
        }
        if self.config.has_job(Job::Meetings) {
            checks.begin("drafts");
            self.folder("drafts", &receipts).await?;
            checks.pass("replies are drafted in the Drafts folder");

            // Only a warning, since a [[calendar]] may stand in for it.
            checks.begin("calendar");
            let now = Utc::now();
            match self.events(Span { start: now, end: now + TimeDelta::days(1) }, &receipts).await {
                Ok(_) => checks.pass("the calendar can be read; an approved answer also sets the response in it"),
                Err(failure) => checks.warn(format!("invitations need the mailbox's calendar: {failure}")),
            }
        }
        Ok(())
    }

    /// No call can try the right to write or to send without using it, so this goes by what the sign-in was granted.
    async fn check_permissions(&self, checks: &mut Checks) -> Result<(), Failure> {
        let (login, needed) = (&self.api.login, self.config.permissions());
        let granted = oauth::granted(login, &checks.receipts()).await?;
        // Roles that Exchange has assigned to an application are not in its token.
        if !granted.iter().any(|permission| permission.to_lowercase().contains("mail.")) {
            checks.pass(format!("its jobs need {}; only the acceptance run can show these", needed.join(", ")));
            return Ok(());
        }
        let missing: Vec<_> = needed.iter().copied().filter(|it| !granted.iter().any(|own| covers(own, it))).collect();
        let lacking = format!("the sign-in lacks {}, which the mailbox's jobs need", missing.join(", "));
        if missing.is_empty() {
            checks.pass(format!("the sign-in has {}", needed.join(", ")));
        } else if login.client.application {
            checks.warn(format!("{lacking}; have an administrator grant that, unless a role in Exchange does"));
        } else if missing.iter().any(|permission| login.scopes.iter().any(|scope| covers(scope, permission))) {
            checks.fail(Failure::blocked(format!("{lacking}; run {} again", oauth::fix(login))));
        } else {
            checks.warn(format!("{lacking}; add that to `scopes` under `oauth`, and sign in again"));
        }
        Ok(())
    }
}

/// Whether the permission `granted`, which may follow its resource's URL, includes `needed`.
fn covers(granted: &str, needed: &str) -> bool {
    let (granted, needed) = (granted.rsplit('/').next().unwrap_or_default().to_lowercase(), needed.to_lowercase());
    let lesser = [granted.clone(), granted.replace(".readwrite", ".read")];
    lesser.iter().any(|it| *it == needed || it.strip_suffix(".shared") == Some(&needed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writing_includes_reading_and_shared_mailboxes_include_ones_own() {
        assert!(covers("https://graph.microsoft.com/mail.readwrite.shared", "Mail.Read"));
        assert!(covers("Calendars.ReadWrite.Shared", "Calendars.Read.Shared"));
        let short =
            [("Mail.ReadBasic", "Mail.Read"), ("Mail.ReadWrite", "Mail.Send"), ("Mail.Send", "Mail.Send.Shared")];
        assert!(short.into_iter().all(|(granted, needed)| !covers(granted, needed)));
    }
}
