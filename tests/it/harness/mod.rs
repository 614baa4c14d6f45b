//! The crash harness: the real binary under mail and webhook load, harm from outside, and then an audit.
//!
//! `POSTROOM_TEST_SEED` picks the load, the order of the kills and their delays. The scheduler still has its say, so
//! a seed repeats the plan, not each interleaving.

/// Runs each of these functions on SQLite and on PostgreSQL.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test($crate::harness::Rig::sqlite());
            }

            #[test]
            fn postgres() {
                super::$test($crate::harness::Rig::postgres(&$crate::support::postgres::create_database()));
            }
        }
    )+};
}
#[cfg(feature = "full-tests")]
pub(crate) use on_both_databases;

mod audit;
mod deliveries;
mod desk;
mod gate;
pub mod kills;
pub mod outages;

use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;
use url::Url;

use self::deliveries::Deliveries;
use self::desk::Desk;
use self::gate::Gate;
use crate::support::calendar::calendar;
use crate::support::github::hook_source;
use crate::support::postroom::{Entry, Postroom};
use crate::support::process::Port;
use crate::support::relay::Relay;
use crate::support::{PATIENCE, seed, session::Session};

pub struct Rig {
    pub postroom: Postroom,
    pub load: Load,
    calendar: Gate,
    channel: Gate,
    /// PostgreSQL's own URL, and the line on which Postroom reaches it.
    postgres: Option<(String, Relay)>,
    /// How long the daemon may go without progress.
    pub patience: Duration,
}

/// What the world sends, and remembers having sent.
pub struct Load {
    random: StdRng,
    /// The first server has MOVE. The second has not, so that archiving takes three commands.
    pub desks: [Desk; 2],
    pub deliveries: Deliveries,
}

impl Load {
    /// One mail of each kind for each mailbox, and some webhook deliveries.
    pub fn wave(&mut self) {
        self.deliveries.send(8, &mut self.random);
        self.desks.iter_mut().for_each(|desk| desk.wave(&mut self.random));
    }
}

impl Rig {
    pub fn sqlite() -> Self {
        let (desks, port) = ([Desk::open("moving", &[]), Desk::open("copying", &["MOVE"])], Port::reserve());
        let (calendar, channel) = (Gate::answering(calendar(&[])), Gate::answering(String::new()));
        let mut postroom = Postroom::watching(hook_source());
        postroom
            .add("source", desks[0].source())
            .add("source", desks[1].source())
            .add("calendar", Entry::new("ics").with("url", calendar.receiver.url("/calendar.ics")))
            .add("notify", channel.receiver.channel())
            .set("http", json!({ "listen": format!("127.0.0.1:{}", port.number) }))
            .set("seal_every", "3s")
            // A case that is raised has a second notification by right.
            .set("cases", json!({ "raise_after": "1000h", "answer_within": "1000h" }));
        let load = Load { random: StdRng::seed_from_u64(seed()), desks, deliveries: Deliveries::start(port) };
        Self { postroom, load, calendar, channel, postgres: None, patience: PATIENCE }
    }

    pub fn postgres(url: &str) -> Self {
        let (mut rig, mut relayed) = (Self::sqlite(), Url::parse(url).unwrap());
        let line = Relay::start(relayed.port().unwrap());
        relayed.set_port(Some(line.port)).unwrap();
        rig.postroom.set("database", relayed.as_str());
        Self { postgres: Some((url.into(), line)), ..rig }
    }

    pub fn line_to_postgres(&self) -> &Relay {
        &self.postgres.as_ref().unwrap().1
    }

    /// Keeps Postroom from writing until the session is dropped.
    pub fn lock_database(&self) -> Session {
        let (mut session, sql) = match &self.postgres {
            Some((url, _)) => (Session::open(url), "BEGIN; LOCK TABLE ledger_head IN EXCLUSIVE MODE"),
            None => (Session::sqlite(&self.postroom), "BEGIN IMMEDIATE"),
        };
        session.run(sql);
        session
    }
}
