//! The mail that was there before the start. At first only its names are known, and a new download of the Maildir
//! changes those. So it is read as well, a little in each sync, and remembered by identity.

use std::time::{Duration, Instant};

use super::Maildir;
use super::sync::read;
use crate::connector::Intake;
use crate::failure::Failure;
use crate::id::MessageId;
use crate::store::{Arrival, Marks};

/// The mark of a name whose mail is still to be read.
pub const TO_READ: &str = "earlier";
/// No file's name holds a slash, so these marks are apart from the names.
pub const PREFIX: &str = "/earlier/";
/// New mail waits for this long at most.
const TIME_PER_SYNC: Duration = Duration::from_secs(1);

fn item(message: &MessageId) -> String {
    format!("{PREFIX}{message}")
}

impl Maildir {
    /// Returns the marks for as many of `names` as there is time for, and the other names.
    pub(super) async fn read_earlier(
        &self,
        mut names: Vec<String>,
        intake: &Intake,
    ) -> Result<(Marks, Vec<String>), Failure> {
        let (account, limit) = (self.account.clone(), intake.max_message_size as u64);
        let reading = self.on_disk("read mail", &intake.receipts, move |folders| {
            let (files, started, mut marks) = (folders.inbox.list()?, Instant::now(), Marks::new());
            while let Some(name) = names.pop_if(|_| started.elapsed() < TIME_PER_SYNC) {
                let Some(file) = files.get(&name) else { continue };
                // One that cannot be read stays known by its name.
                let arrival = file.path.metadata().and_then(|it| read(&name, file, it.len(), &account, limit));
                marks.extend(arrival.map(|arrival| (item(&arrival.id), Some(String::new()))));
                marks.push((name, Some(String::new())));
            }
            Ok((marks, names))
        });
        reading.await
    }

    pub(super) async fn drop_earlier(&self, arrivals: &mut Vec<Arrival>, intake: &Intake) -> Result<(), Failure> {
        let earlier = intake.marked(&self.account.id, arrivals.iter().map(|it| item(&it.id)).collect()).await?;
        arrivals.retain(|arrival| !earlier.contains(&item(&arrival.id)));
        Ok(())
    }
}
