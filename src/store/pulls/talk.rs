//! Settling a pull request's cases by what is said and done there.

use std::collections::HashMap;

use anyhow::Result;

use crate::domain::case::Actor;
use crate::domain::id::{CaseId, MessageId};
use crate::domain::notification::Notification;
use crate::domain::pull::{Remark, Talk};
use crate::store::Transaction;
use crate::store::sql::{json, params};

impl Transaction<'_> {
    /// Call it once the batch's complaints have been filed.
    pub(in crate::store) async fn follow_talk(&mut self, remarks: Vec<(MessageId, Remark)>) -> Result<()> {
        let threads = remarks.iter().map(|(_, remark)| params![remark.thread.as_str()]).collect();
        let rows = self.run_rows("SELECT thread, talk FROM pulls WHERE thread IN (VALUES {rows})", threads).await?;
        let talks = rows.iter().map(|row| Ok((row.get("thread")?, row.maybe_json("talk")?.unwrap_or_default())));
        let mut talks = talks.collect::<Result<HashMap<String, Talk>>>()?;
        for (message, remark) in remarks {
            talks.entry(remark.thread.clone()).or_default().add(message, &remark);
        }
        for talk in talks.values() {
            let Some(state) = talk.settles_as() else { continue };
            // A stranger can join any case by naming its order, and can close their own pull request. So a case is
            // settled only if it began here, and if nothing has come for it from elsewhere since.
            let opened = talk.complaints.iter().map(|message| params![&CaseId::derive(&[message.as_str()])]).collect();
            let sql = "SELECT id, notification FROM cases WHERE id IN (VALUES {rows}) AND NOT EXISTS (
                SELECT 1 FROM case_messages k JOIN messages m ON m.seq = k.seq
                WHERE k.case_id = cases.id AND m.event_type = 'email_reply')";
            for row in self.run_rows(sql, opened).await? {
                let latest = row.json::<Notification>("notification").ok().and_then(|latest| latest.message);
                if latest.is_some_and(|latest| talk.complaints.contains(&latest)) {
                    self.settle_case(&row.parse("id")?, state, &Actor::Colleague).await?;
                }
            }
        }
        let rows =
            talks.iter().map(|(thread, talk)| Ok(params![thread.as_str(), json(talk)?])).collect::<Result<_>>()?;
        let sql = "UPDATE pulls SET talk = v.column2 FROM (VALUES {rows}) AS v WHERE pulls.thread = v.column1";
        self.run_rows(sql, rows).await.map(drop)
    }
}
