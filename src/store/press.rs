//! A press on a button.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Store;
use crate::button::{Press, Pressed};

impl Store {
    pub async fn press(&self, _press: Press, _now: DateTime<Utc>) -> Result<Pressed> {
        anyhow::bail!("no notification has buttons yet")
    }
}
