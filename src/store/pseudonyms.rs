//! The random names under which the ledger speaks of people.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::sql::{Row, Value, params};
use super::{Store, Transaction};
use crate::domain::case::{Actor, By, Operation};
use crate::domain::id::{self, ActionId, MessageId, Pseudonym};
use crate::evidence::entry::{Entry, Fact};

impl Transaction<'_> {
    /// By address, in lower case.
    pub(super) async fn pseudonyms(&mut self, addresses: Vec<&str>) -> Result<HashMap<String, Pseudonym>> {
        let addresses = addresses.into_iter().map(str::to_lowercase);
        // Sorted, so that two writers cannot each wait for a row of the other's.
        let mut people: BTreeMap<_, _> =
            addresses.map(|address| (self.store.keys.hash("person", &address), address)).collect();
        let rows =
            people.keys().map(|person| params![person, Pseudonym::derive(&[&id::random()]).to_string()]).collect();
        self.run_rows("INSERT INTO pseudonyms (person, pseudonym) VALUES {rows} ON CONFLICT DO NOTHING", rows).await?;
        let sql = "SELECT person, pseudonym FROM pseudonyms WHERE person IN (VALUES {rows})";
        let rows = self.run_rows(sql, people.keys().map(|person| params![person]).collect()).await?;
        let entry = |row: &Row| Ok((people.remove(&row.parse("person")?).unwrap_or_default(), row.parse("pseudonym")?));
        rows.iter().map(entry).collect()
    }

    /// What the ledger may say of who did something.
    pub(super) async fn witness(&mut self, actor: &Actor) -> Result<(By, Option<Pseudonym>)> {
        let (by, name) = match actor {
            Actor::Operator => (By::Operator, None),
            Actor::Person(id) => (By::Person, Some(id.as_str())),
            Actor::Approver(user) => (By::Approver, Some(user.as_str())),
            Actor::Agent(run) => (By::Agent, run.as_ref().map(|run| run.as_str())),
            Actor::Colleague => (By::Colleague, None),
            Actor::Sender => (By::Sender, None),
            Actor::Deadline => (By::Deadline, None),
        };
        let Some(name) = name else { return Ok((by, None)) };
        let sql = "INSERT INTO pseudonyms VALUES ($1, $2, $3) ON CONFLICT (person) DO UPDATE SET actor = $3 RETURNING pseudonym";
        let (person, fresh) =
            (self.store.keys.hash("person", name.to_lowercase()), Pseudonym::derive(&[&id::random()]));
        Ok((by, Some(self.one(sql, params![&person, fresh.to_string(), name]).await?.parse("pseudonym")?)))
    }

    /// Records who asked for an operation that has changed something.
    pub(super) async fn note_request(
        &mut self,
        operation: Operation,
        message: Option<&MessageId>,
        actions: &[ActionId],
        actor: &Actor,
    ) -> Result<()> {
        let (by, person) = self.witness(actor).await?;
        self.facts.push(Fact::Requested {
            operation,
            message: message.cloned(),
            actions: actions.to_vec(),
            by,
            person,
        });
        Ok(())
    }
}

impl Store {
    /// Who stands behind the pseudonyms of those who acted in these entries.
    pub async fn actors(&self, entries: &[Entry]) -> Result<BTreeMap<Pseudonym, String>> {
        let pseudonym = |entry: &Entry| match &entry.fact {
            Fact::CaseChanged { person, .. }
            | Fact::Clock { person, .. }
            | Fact::Decided { person, .. }
            | Fact::Requested { person, .. } => person.as_ref().map(|person| params![person.as_str()]),
            _ => None,
        };
        self.named(entries.iter().filter_map(pseudonym).collect()).await
    }

    /// Who stands behind this pseudonym, if it is that of somebody who has acted.
    pub async fn actor(&self, pseudonym: &Pseudonym) -> Result<Option<String>> {
        Ok(self.named(vec![params![pseudonym.as_str()]]).await?.into_values().next())
    }

    async fn named(&self, pseudonyms: Vec<Vec<Value>>) -> Result<BTreeMap<Pseudonym, String>> {
        let sql = "SELECT pseudonym, actor FROM pseudonyms WHERE actor IS NOT NULL AND pseudonym IN (VALUES {rows})";
        let rows = self.read_rows(sql, pseudonyms).await?;
        rows.iter().map(|row| Ok((row.parse("pseudonym")?, row.get("actor")?))).collect()
    }
}
