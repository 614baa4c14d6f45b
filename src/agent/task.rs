//! A task that the operator gives directly.

use crate::domain::id::{KeyedHash, RunId};
use crate::domain::run::{Brief, NewRun};
use crate::evidence::keys::Keys;

pub const MAX_TASK_BYTES: usize = 64 << 10;

impl NewRun {
    /// What the operator asks for directly.
    pub fn asked(keys: &Keys, key: &str, task: String, session: Option<&str>, agent: Option<String>) -> Self {
        let id = RunId::derive(&[keys.hash("run", key).as_str()]);
        let conversation = session.map(|session| session_conversation(keys, session));
        Self { conversation, by_person: true, ..Self::new(id, task, Brief { agent, ..Brief::default() }) }
    }
}

pub fn session_conversation(keys: &Keys, session: &str) -> KeyedHash {
    keys.hash("session", session)
}
