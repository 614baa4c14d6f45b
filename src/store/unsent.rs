//! Telling people of a reply that did not go out. Whoever approved it has moved on, and it is never repeated unasked.

use anyhow::Result;

use super::Transaction;
use super::audience::destinations;
use super::sql::params;
use crate::domain::action::{ActionState, Destination};
use crate::domain::alert::Alert;
use crate::domain::id::ActionId;
use crate::domain::notification::Priority;

impl Transaction<'_> {
    /// Alerts the source's audience if this action is for a correspondent, and has become `failed` or `unknown`.
    pub(super) async fn report_unsent(&mut self, action: &ActionId) -> Result<()> {
        let row = self.one("SELECT destination, state, attempts FROM actions WHERE id = $1", params![action]).await?;
        let Destination::Correspondent(account) = row.json("destination")? else { return Ok(()) };
        let (fate, advice) = match row.parse("state")? {
            ActionState::Failed => ("was not sent", "Postroom could not send it, and has stopped trying."),
            ActionState::Unknown => {
                ("may not have been sent", "The service did not confirm it, so look whether it went out.")
            }
            _ => return Ok(()),
        };
        let Some(known) = self.run("SELECT source FROM accounts WHERE account = $1", params![&account]).await?.pop()
        else {
            return Ok(());
        };
        let (source, cause) = (known.get::<String>("source")?, format!("unsent {action} {}", row.count("attempts")?));
        let subject = format!("A reply from source {source} {fate}");
        // The service's own words may name the recipient.
        let summary = format!(
            "{advice} `postroom why {action}` has the details. `postroom retry {action}` sends it again, and \
            `postroom undo {action}` dismisses it. The console has buttons for both."
        );
        let audience = self.audiences([&account].into_iter()).await?.remove(&account).unwrap_or_default();
        let alert = Alert { cause: &cause, about: &source, priority: Priority::High, subject, summary };
        self.plan(alert.to(destinations(audience)), ActionState::Ready).await
    }
}
