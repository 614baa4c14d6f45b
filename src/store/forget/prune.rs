//! Retention: removing the words that have outlived `bodies`.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::{AT_ONCE, PER_COMMIT};
use crate::domain::action::{Action, ActionKind};
use crate::domain::id::RunId;
use crate::domain::notification::Notification;
use crate::evidence::entry::Fact;
use crate::store::Store;
use crate::store::sql::{kinds, params};

const PRUNED: &str = "Removed by retention.";

impl Store {
    /// Removes the bodies of the messages that came before `before`, are done, and whose entries are all sealed.
    pub async fn prune_bodies(&self, before: DateTime<Utc>, now: DateTime<Utc>) -> Result<u64> {
        let sealed = self.last_seal().await?.map_or(0, |seal| seal.end.n);
        let (mut after, mut pruned) = (0, 0);
        loop {
            let sql = "SELECT m.seq, m.received_at FROM bodies b JOIN messages m ON m.seq = b.seq
                WHERE b.seq > $1 ORDER BY b.seq LIMIT $2";
            let page = self.read(sql, params![after, AT_ONCE]).await?;
            let old = page.iter().take_while(|row| row.time("received_at").is_ok_and(|at| at < before));
            let Some(last) = old.last().map(|row| row.count("seq")).transpose()? else { return Ok(pruned) };
            let mut tx = self.begin(now).await?;
            let sql = "DELETE FROM bodies WHERE seq IN (SELECT seq FROM messages m WHERE seq > $1 AND seq <= $2
                AND state = 'done' AND NOT EXISTS (SELECT 1 FROM ledger WHERE message = m.id AND received IS NULL AND n > $3))
                RETURNING seq";
            let bodies = tx.run(sql, params![after, last, sealed]).await?.len() as u64;
            tx.facts.extend((bodies > 0).then_some(Fact::Pruned { bodies, bundles: 0 }));
            tx.commit().await?;
            (after, pruned) = (last, pruned + bodies);
        }
    }

    /// Removes what the runs that ended before `before` have read and said. Without the steps, `erase` could not tell
    /// whom an answer is about.
    pub async fn prune_runs(&self, before: DateTime<Utc>, now: DateTime<Utc>) -> Result<()> {
        // The runs of one root go together, since each may need another's answer.
        let sql = "SELECT id FROM runs r WHERE updated_at < $1 AND EXISTS (SELECT 1 FROM steps s WHERE s.run = r.id)
            AND NOT EXISTS (SELECT 1 FROM runs o WHERE o.root = r.root AND (o.ending IS NULL OR o.updated_at >= $1))";
        let old = self.read(sql, params![before]).await?;
        for rows in old.chunks(PER_COMMIT) {
            let mut tx = self.begin(now).await?;
            for row in rows {
                let run: RunId = row.parse("id")?;
                tx.forget_run(&run, PRUNED).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }

    /// Removes the text of the notifications, chat replies and cases that were settled before `before`, since it
    /// quotes the bodies. What may yet be sent or raised keeps it.
    pub async fn prune_excerpts(&self, before: DateTime<Utc>, now: DateTime<Utc>) -> Result<()> {
        let old = |column: &str| format!(r#"updated_at < $3 AND {column} NOT LIKE '%:"{PRUNED}"%'"#);
        let finished =
            &format!("kind IN ({}) AND state IN ('done', 'skipped', 'shadow')", kinds(ActionKind::quotes_body));
        let which = format!("{finished} AND {}", old("action"));
        let actions = self.find("actions", &which, params![before], |_| Ok(true)).await?;
        self.rewrite("actions", "action", (&actions, finished), prune_words, now).await?;

        let mut tx = self.begin(now).await?;
        let sql = "DELETE FROM case_notes WHERE EXISTS (SELECT 1 FROM cases c
            WHERE c.id = case_notes.case_id AND c.state = 'resolved' AND c.updated_at < $1)";
        tx.run(sql, params![before]).await?;
        tx.commit().await?;

        let settled = "state <> 'open'";
        let which = format!("{settled} AND {}", old("notification"));
        let cases = self.find("cases", &which, params![before], |_| Ok(true)).await?;
        self.rewrite("cases", "notification", (&cases, settled), prune_summary, now).await
    }
}

fn prune_words(action: &mut Action) {
    match action {
        Action::Escalate { notification } | Action::Alert { notification } | Action::Notify { notification } => {
            prune_summary(notification);
        }
        Action::ChatReply { text, .. } => *text = PRUNED.into(),
        Action::MailReply { reply } => reply.text = PRUNED.into(),
        _ => {}
    }
}

fn prune_summary(notification: &mut Notification) {
    notification.summary = PRUNED.into();
}
