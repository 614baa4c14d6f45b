//! Reading Sent at other times than before an archive.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::replies::Replier;
use crate::connector::{Configured, Source};
use crate::domain::verdict::{Label, Reason, Signal, Verdict};
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;
use crate::triage::plan::{Plan, Stored};

/// Long enough to keep out of the way of a start.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(3600);

/// How long a complaint that came while Postroom was not watching waits for Sent. After that it is escalated anyway.
const PATIENCE: Duration = Duration::from_secs(10);
/// For this long a reading of Sent serves the mails that were stored before it, so a backlog costs few logins.
const FRESH: TimeDelta = TimeDelta::seconds(5);

/// Finds the mails of one batch that a person answered while they waited.
pub struct Answers<'a> {
    replier: &'a Replier<'a>,
    /// Until its Sent has been read.
    source: Option<&'a Configured<dyn Source>>,
}

impl<'a> Answers<'a> {
    pub fn new(replier: &'a Replier<'a>) -> Self {
        Self { replier, source: replier.source }
    }

    /// If this mail would be escalated or get a draft, though it has its answer, plans neither and says why. Sent has
    /// then been read since `read_since`.
    pub async fn plan_if_answered(
        &mut self,
        stored: &Stored<'_>,
        read_since: DateTime<Utc>,
        verdict: &mut Verdict,
    ) -> Result<Option<Plan>> {
        let (replier, postroom) = (self.replier, self.replier.postroom);
        if stored.message.mail.is_none() || !(verdict.escalate || verdict.label == Label::Meeting) {
            return Ok(None);
        }
        let (read_at, now) = (postroom.sent_read_at.lock().await.get(replier.account).copied(), Utc::now());
        let is_read = read_at.is_some_and(|at| read_since < at && (at..at + FRESH).contains(&now));
        let unread = self.source.take_if(|_| !is_read);
        if let Some((source, mailbox)) = unread.and_then(|it| Some((it, it.connector.mailbox()?))) {
            let dispatcher = postroom.dispatcher();
            let reading = tokio::time::timeout(PATIENCE, dispatcher.read_sent(&*source.connector, &replier.receipts));
            match postroom.stop.run_until_cancelled(reading).await {
                Some(Ok(Ok(()))) => _ = postroom.sent_read_at.lock().await.insert(replier.account.clone(), now),
                Some(Ok(Err(failure))) => tracing::warn!(source = source.name, "{failure}"),
                _ => {}
            }
            mailbox.close().await;
        }
        let invited = (!verdict.escalate).then_some(replier.account);
        if !postroom.store.is_answered(stored.message, invited).await? {
            return Ok(None);
        }
        let plan = replier.plan_with(stored, verdict, Default::default());
        verdict.escalate = false;
        verdict.reasons.push(Reason::new(Signal::AnsweredByHand, "Somebody has answered it already, as Sent shows."));
        Ok(Some(Plan { case: None, ..plan }))
    }
}

/// Spares the first archive the long first reading, and sees sent mail that the owner later files or deletes.
pub async fn periodically(postroom: Arc<Postroom>) -> Result<()> {
    let reading = async {
        tokio::time::sleep(FIRST_PAUSE).await;
        loop {
            for source in &postroom.connectors.sources {
                read(&postroom, source).await;
            }
            tokio::time::sleep(PAUSE).await;
        }
    };
    postroom.stop.run_until_cancelled(reading).await.unwrap_or(Ok(()))
}

/// A failure harms nothing here, since each archive reads Sent again first.
pub async fn read(postroom: &Postroom, source: &Configured<dyn Source>) {
    if !postroom.config.triage.read_sent {
        return;
    }
    if let Err(failure) = postroom.dispatcher().read_sent(&*source.connector, &Receipts::default()).await {
        tracing::warn!(source = source.name, "{failure}");
    }
    if let Some(mailbox) = source.connector.mailbox() {
        mailbox.close().await;
    }
}
