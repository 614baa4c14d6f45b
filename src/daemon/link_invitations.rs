//! Microsoft 365 delivers an invitation over IMAP as a web link with no calendar part, unless a setting says otherwise.
//!
//! Exchange has already put a tentative copy in the calendar. A reply to the mail's words would clash with that copy,
//! and so decline a free time.

use anyhow::Result;
use chrono::Utc;

use super::replies::Replier;
use crate::domain::alert::Alert;
use crate::domain::message::Message;
use crate::domain::notification::Priority;
use crate::domain::policy::Job;
use crate::domain::verdict::{Reason, Signal, Verdict};
use crate::triage::plan::{Plan, Stored};

pub const REMEDY: &str = "Microsoft 365 delivers this mailbox's invitations as web links, so Postroom cannot answer them. In \
    Outlook on the web, under POP and IMAP, tick \"Send meeting invitations in iCalendar format\". Or have an \
    administrator run: Set-CASMailbox USER -ImapUseProtocolDefaults $false -ImapForceICalForCalendarRetrievalOption $true \
    (a `graph` source needs neither)";

/// Such a mail links to the calendar item, and to the setting.
pub fn is_one(message: &Message) -> bool {
    let links_to = |path: &str| message.text.contains(path) || message.text.contains(&path.replace('/', "%2F"));
    message.mail.as_ref().is_some_and(|mail| mail.calendars.is_empty())
        && links_to("path=/calendar/item")
        && links_to("/options/popandimap")
}

/// Plans no reply, and tells the operator once for each mailbox.
pub async fn plan(replier: &Replier<'_>, stored: &Stored<'_>, verdict: &mut Verdict) -> Result<Plan> {
    verdict.archive = false;
    verdict.reasons.push(Reason::new(Signal::InvitationAsLink, REMEDY));
    if replier.policy.does(Job::Meetings) {
        let (name, cause) = (stored.source, format!("invitations as links {}", stored.account));
        let subject = format!("Source {name} gets invitations as links");
        let alert = Alert { cause: &cause, about: name, priority: Priority::Normal, subject, summary: REMEDY.into() };
        let alerts = alert.to(replier.postroom.config.alert_channels(name));
        replier.postroom.store.plan(alerts, Utc::now()).await?;
    }
    Ok(replier.plan_with(stored, verdict, Default::default()))
}
