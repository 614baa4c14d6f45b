//! Completing the cases that release 0.1.0 stored, which knew their messages only through their escalations.

use anyhow::Result;
use chrono::{DateTime, Utc};

use crate::domain::action::Action;
use crate::domain::id::MessageId;
use crate::domain::message::Format;
use crate::store::Store;
use crate::store::sql::params;

const AT_ONCE: usize = 500;

impl Store {
    /// It is no SQL migration, since it needs the installation's key. One that is cut off runs again.
    ///
    /// `message_id` reads a mail's Message-ID, by which a reply names it, from its stored bytes.
    pub async fn complete_earlier_cases(
        &self,
        message_id: fn(Format, &[u8]) -> Option<String>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let incomplete = "SELECT * FROM cases WHERE latest IS NULL ORDER BY seq LIMIT $1";
        if self.read(incomplete, params![1_u64]).await?.is_empty() {
            return Ok(());
        }
        let sql = "SELECT seq, action FROM actions WHERE seq > $1 AND kind = 'escalate' ORDER BY seq LIMIT $2";
        let mut after = 0;
        while let page @ [.., last] = self.read(sql, params![after, AT_ONCE]).await?.as_slice() {
            let actions: Vec<Action> = page.iter().filter_map(|row| row.json("action").ok()).collect();
            let about = actions.iter().filter_map(Action::notification);
            let rows = about.filter_map(|about| Some(params![about.message.as_ref()?, about.case.as_ref()?]));
            let insert = "INSERT INTO case_messages SELECT m.seq, v.column2 FROM (VALUES {rows}) AS v
                JOIN messages m ON m.id = v.column1 WHERE TRUE ON CONFLICT DO NOTHING";
            let mut tx = self.begin(now).await?;
            tx.run_rows(insert, rows.collect()).await?;
            tx.commit().await?;
            after = last.count("seq")?;
        }

        while let page @ [_, ..] = self.read(incomplete, params![AT_ONCE]).await?.as_slice() {
            let mut tx = self.begin(now).await?;
            for row in page {
                let about = super::latest(row)?;
                let sql = "UPDATE cases SET latest = coalesce((SELECT m.seq FROM messages m WHERE m.id = $2), 0),
                    origin = coalesce((SELECT m.account FROM messages m WHERE m.id = $2), origin)
                    WHERE seq = $1";
                tx.run(sql, params![row.count("seq")?, about.message.as_ref()]).await?;
                // An answer to one of its messages, or to their author, acknowledges it.
                let sql = "SELECT m.id, m.sender, m.from_address FROM case_messages k JOIN messages m ON m.seq = k.seq
                    WHERE k.case_id = $1";
                let messages = tx.run(sql, params![row.get::<String>("id")?]).await?;
                for message in messages {
                    let id: MessageId = message.parse("id")?;
                    let [person, alias] = [message.get::<Option<String>>("sender")?, message.get("from_address")?]
                        .map(|address| Some(self.keys.hash("person", address?.to_lowercase())));
                    let named = self.original(&id).await?.and_then(|mail| message_id(mail.format, &mail.raw));
                    let reference = named.map(|name| self.reference(&name));
                    let sql =
                        "INSERT INTO enquiries (seq, account, person, alias, reference, content, since, received_at)
                        SELECT seq, account, $2, $3, $4, id, received_at, received_at FROM messages WHERE id = $1
                        ON CONFLICT DO NOTHING";
                    tx.run(sql, params![&id, person.as_ref(), alias.as_ref(), reference.as_ref()]).await?;
                }
            }
            tx.commit().await?;
        }
        Ok(())
    }
}
