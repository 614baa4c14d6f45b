//! What a correction does to a mail's case.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::case_view;
use crate::domain::action::Intent;
use crate::domain::case::{Actor, CaseChange, CaseEntry, CaseState};
use crate::domain::id::CaseId;
use crate::domain::verdict::{Label, Verdict};
use crate::store::Transaction;
use crate::store::corrections::Correctable;
use crate::store::sql::params;

impl Transaction<'_> {
    /// Puts a mail that was corrected to a complaint into its case, and returns the escalations.
    ///
    /// `is_new` says that it had another label until now.
    pub(in crate::store) async fn file_corrected(
        &mut self,
        mail: &Correctable,
        is_new: bool,
        mut entry: CaseEntry,
        raise_at: DateTime<Utc>,
    ) -> Result<Vec<Intent>> {
        let mut known = self.joinable_cases(&mail.account, &[&entry]).await?;
        let sql = "SELECT c.id, c.state FROM case_messages k JOIN cases c ON c.id = k.case_id WHERE k.seq = $1";
        if let Some(own) = self.run(sql, params![mail.seq]).await?.pop() {
            if !is_new || own.parse::<CaseState>("state")? != CaseState::Resolved {
                return Ok(Vec::new());
            }
            // It joins its own case once more, which opens that again.
            let (case, key): (CaseId, _) = (own.parse("id")?, mail.id.to_string());
            self.run("UPDATE cases SET messages = messages - 1 WHERE id = $1", params![&case]).await?;
            known = [(self.case_key(&key), case)].into();
            entry.keys.sought = vec![key];
        }
        Ok(self.file_in_case((&mail.account, &mail.id), entry, &mut known, raise_at).await?.unwrap_or_default())
    }

    /// Resolves the case of a mail that is no complaint after all, unless it holds one that is. The answer clocks go
    /// on, since its sender may still be waiting.
    pub(in crate::store) async fn close_false_alarm(&mut self, seq: u64, actor: &Actor) -> Result<()> {
        let sql = "SELECT c.* FROM case_messages k JOIN cases c ON c.id = k.case_id WHERE k.seq = $1";
        let Some(case) = self.run(sql, params![seq]).await?.first().map(case_view).transpose()? else { return Ok(()) };
        let sql = "SELECT m.verdict FROM case_messages k JOIN messages m ON m.seq = k.seq WHERE k.case_id = $1";
        for row in self.run(sql, params![&case.id]).await? {
            if row.maybe_json::<Verdict>("verdict")?.is_some_and(|verdict| verdict.label == Label::Complaint) {
                return Ok(());
            }
        }
        // Otherwise the next mail in its thread would raise the same alarm.
        self.run("DELETE FROM case_keys WHERE case_id = $1", params![&case.id]).await?;
        if case.state != CaseState::Resolved {
            let sql = "UPDATE cases SET state = 'resolved', snoozed_until = NULL, updated_at = $2 WHERE id = $1";
            self.run(sql, params![&case.id, self.now]).await?;
            self.note_change(&case, CaseChange::Resolved, actor).await?;
        }
        Ok(())
    }
}
