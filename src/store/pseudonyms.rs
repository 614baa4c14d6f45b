//! The random names under which the ledger speaks of people.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::Transaction;
use super::sql::{Row, params};
use crate::case::{Actor, By};
use crate::id::{self, Pseudonym};

impl Transaction<'_> {
    /// By address, in lower case.
    pub(super) async fn pseudonyms(&mut self, addresses: Vec<&str>) -> Result<HashMap<String, Pseudonym>> {
        let addresses = addresses.into_iter().map(str::to_lowercase);
        // Sorted, so that two writers cannot each wait for a row of the other's.
        let mut people: BTreeMap<_, _> =
            addresses.map(|address| (self.store.keys.hash("person", &address), address)).collect();
        let rows =
            people.keys().map(|person| params![person, Pseudonym::derive(&[&id::random()]).to_string()]).collect();
        self.run_rows("INSERT INTO pseudonyms VALUES {rows} ON CONFLICT DO NOTHING", rows).await?;
        let sql = "SELECT person, pseudonym FROM pseudonyms WHERE person IN (VALUES {rows})";
        let rows = self.run_rows(sql, people.keys().map(|person| params![person]).collect()).await?;
        let entry = |row: &Row| Ok((people.remove(&row.parse("person")?).unwrap_or_default(), row.parse("pseudonym")?));
        rows.iter().map(entry).collect()
    }

    /// What the ledger may say of who did something.
    pub(super) async fn witness(&mut self, actor: &Actor) -> Result<(By, Option<Pseudonym>)> {
        Ok(match actor {
            Actor::Operator => (By::Operator, None),
            Actor::Colleague => (By::Colleague, None),
            Actor::Agent => (By::Agent, None),
            Actor::Sender => (By::Sender, None),
            Actor::Deadline => (By::Deadline, None),
            Actor::Approver(user) => (By::Approver, self.pseudonyms(vec![user.as_str()]).await?.into_values().next()),
        })
    }
}
