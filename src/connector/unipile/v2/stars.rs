//! Whether a mail is flagged, on Outlook and IMAP. The mail does not say, but a listing can be narrowed to those that are.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::connector::net::refusal::Refusal;
use crate::connector::unipile::json::{Lenient, timestamp};
use crate::connector::unipile::session::{DAY, Session};
use crate::connector::unipile::stored;

/// A listing reaches this much further back than it must, so that it serves the session's next mails too.
const REACH: TimeDelta = TimeDelta::days(7);

/// What one session has listed, by the folder's id.
#[derive(Default)]
pub struct Stars(Mutex<HashMap<String, Starred>>);

struct Starred {
    /// `None` for the whole folder.
    after: Option<DateTime<Utc>>,
    ids: HashSet<String>,
}

impl Session<'_> {
    pub async fn is_among_starred(&self, mail: &Value) -> Result<bool, Refusal> {
        let id = stored::id(mail).unwrap_or_default();
        let folder = self.folders.of(mail).and_then(|mut folders| folders.pop());
        let folder = folder.as_ref().unwrap_or(&self.folders.inbox);
        // `after` may go by either time.
        let needed = mail.time("date").min(self.arrived(mail)).map(|date| date.min(Utc::now()) - DAY);

        let mut known = self.stars.0.lock().await;
        if let Some(starred) = known.get(&folder.provider_id).filter(|starred| starred.after <= needed) {
            return Ok(starred.ids.contains(id));
        }
        let (after, mut ids) = (needed.map(|needed| needed - REACH), HashSet::new());
        let bound = after.map(timestamp);
        let mut filter = vec![("is_starred", "true")];
        filter.extend(bound.as_deref().map(|bound| ("after", bound)));
        self.each(Some(folder), &filter, |mail| ids.extend(stored::id(&mail).map(str::to_owned))).await?;
        let is_starred = ids.contains(id);
        known.insert(folder.provider_id.clone(), Starred { after, ids });
        Ok(is_starred)
    }
}
