//! A mailbox, whichever service keeps it: the safety rules, written once above a [`Driver`].
//!
//! | Rule | Where |
//! |---|---|
//! | Skip what is flagged or has moved, check before repeating a move, read it back | `moves` |
//! | Write one draft, read it back, touch it only while it is unedited | `drafts` |
//! | Send once | `send` |
//! | Leave mail from before the start alone, notice a mail that was dragged back | `changes` |
//! | Notice that a person has filed a mail away | `filed` |
//! | Read Sent | `history` |
//! | Compare the inbox with the store | `reconcile` |
//!
//! A new service implements [`MailService`] and [`Driver`], and a `Poller` that hands what it finds to
//! [`Mailbox::take_in`]. One line in `tests/it/conformance` then holds it to all of these rules.

mod changes;
mod drafts;
mod driver;
mod filed;
pub mod history;
mod moves;
mod reconcile;
mod send;

use std::time::Duration;

pub use self::changes::{BATCH_BYTES, BATCH_MAILS, Changes, OVERSIZE_BYTES};
pub use self::driver::{
    Abilities, Age, Direction, Draft, Driver, Each, Folder, Found, Heading, Listed, Listing, MailService, Moves,
    Moving, Outgoing, OwnDraft, SavedDraft, Sender, Sought,
};
pub use self::moves::Move;
pub use self::reconcile::Reconciled;

/// How often a write is looked for, on a service that is slow to show it.
pub const LOOKS: u32 = 5;

#[derive(Clone, Copy)]
pub struct Mailbox<'a>(pub &'a dyn MailService);

impl Mailbox<'_> {
    /// Ends the connection that a batch of work has shared.
    pub async fn close(self) {
        self.0.disconnect().await;
    }
}

/// The wait before each look at what a write did: none, 250 ms, then doubling.
pub fn pauses(looks: u32) -> impl Iterator<Item = Duration> {
    (0..looks).map(|look| Duration::from_millis(if look == 0 { 0 } else { 125 << look }))
}

/// Waits for one of the `pauses`. Even a timer of no length would cost a millisecond.
pub async fn wait(pause: Duration) {
    if !pause.is_zero() {
        tokio::time::sleep(pause).await;
    }
}
