//! A connection for everything but waiting for new mail, so that nothing interrupts IDLE.

use std::collections::BTreeMap;

use super::Imap;
use super::folders::Folders;
use super::session::{Access, Fetched, Selected, Session};
use crate::domain::failure::Failure;

/// Each mail that drops the connection costs two logins, and providers lock an account that logs in without end.
const MAX_RECONNECTS: u32 = 20;

/// A session that is logged in, with the folders as they were then.
pub struct Open {
    pub session: Session,
    pub folders: Folders,
    /// It was kept after its batch of work, so the server may have ended it or changed the folders since.
    pub has_rested: bool,
}

pub struct Connection<'a> {
    pub imap: &'a Imap,
    pub session: &'a mut Session,
    pub folders: &'a mut Folders,
}

/// What came of fetching mails that may be damaged.
#[derive(Default)]
pub struct Readable {
    pub mails: BTreeMap<u32, Fetched>,
    /// The mails that are there, and that the server will not hand over.
    pub withheld: BTreeMap<u32, Failure>,
}

impl Connection<'_> {
    /// Fetches `items`, which include a body or a part of one, from the `selected` folder.
    ///
    /// A damaged mail makes a server refuse its whole set, or hang up. Neither may hide the other mails.
    pub async fn fetch_readable(
        &mut self,
        (folder, selected): (&str, Selected),
        uids: &[u32],
        items: &str,
        largest: u32,
    ) -> Result<Readable, Failure> {
        let (mut read, mut reconnects) = (Readable::default(), 0);
        let mut alone = false;
        loop {
            let is_open = |uid: &&u32| !read.withheld.contains_key(uid) && !read.mails.get(uid).is_some_and(has_body);
            let mut asked: Vec<u32> = uids.iter().filter(is_open).copied().collect();
            // A server answers in order, so the first that is missing is the suspect.
            asked.truncate(if alone { 1 } else { usize::MAX });
            let Some(&first) = asked.first() else { break };
            let answer = self.session.fetch_into(&mut read.mails, &asked, items, largest).await;
            let Err(failure) = answer else {
                if !alone {
                    break;
                }
                if !read.mails.get(&first).is_some_and(has_body) {
                    read.withheld.insert(first, withheld());
                }
                alone = false;
                continue;
            };
            if self.session.is_broken() {
                reconnects += 1;
                if reconnects > MAX_RECONNECTS {
                    return Err(failure);
                }
                self.reconnect(folder, selected).await?;
            }
            if alone {
                // It is this mail's fault only if the server still answers for the rest of it.
                self.session.fetch(&[first], "FLAGS", 0).await?;
                read.withheld.insert(first, failure);
            }
            alone = !alone;
        }
        read.mails.retain(|_, mail| has_body(mail));
        let missing: Vec<u32> = uids.iter().filter(|uid| !read.mails.contains_key(uid)).copied().collect();
        let present = self.session.present(&missing).await?;
        let mut why = std::mem::take(&mut read.withheld);
        read.withheld = present.into_iter().map(|uid| (uid, why.remove(&uid).unwrap_or_else(withheld))).collect();
        Ok(read)
    }

    async fn reconnect(&mut self, folder: &str, selected: Selected) -> Result<(), Failure> {
        *self.session = self.imap.log_in(&self.session.receipts.clone()).await?;
        self.select_again(folder, Access::Read, selected.uid_validity).await.map(drop)
    }

    /// Selects a folder whose UIDs are already in hand.
    pub async fn select_again(&mut self, folder: &str, access: Access, uid_validity: u32) -> Result<Selected, Failure> {
        let selected = self.session.select(folder, access).await?;
        if selected.uid_validity != uid_validity {
            return Err(Failure::transient("the server renumbered the folder in the middle of the work"));
        }
        Ok(selected)
    }
}

impl Readable {
    /// `None` for a mail that has gone.
    pub fn take(&mut self, uid: u32) -> Result<Option<Fetched>, Failure> {
        self.withheld.remove(&uid).map_or_else(|| Ok(self.mails.remove(&uid)), Err)
    }
}

/// Some servers answer an empty string for a body that they cannot read.
pub fn has_body(mail: &Fetched) -> bool {
    mail.body.as_ref().is_some_and(|body| !body.is_empty() || mail.size == Some(0))
}

fn withheld() -> Failure {
    Failure::transient("the server will not hand the mail over")
}
