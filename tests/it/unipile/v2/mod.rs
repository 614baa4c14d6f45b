//! API v2. The safety rules are in `conformance`, and the acceptance run is in `acceptance_unipile`.

mod archiving;
mod calendar;
mod hook;
mod polling;
mod replies;
mod setup;

use super::does_the_main_job_and_undoes_it;
use crate::support::unipile::{Provider, Quirks, Unipile};

const LIST: &str = "GET /folders/{id}/emails";
const READ: &str = "GET /emails/{id}";
const MODIFY: &str = "POST /emails/{id}/modify";
const SEND: &str = "POST /emails/send";

pub fn gmail() -> Unipile {
    Unipile::start(Provider::Gmail, Quirks::v2())
}

/// The convenient answer to each unconfirmed point, and the other.
fn both_answers() -> [Quirks; 2] {
    [Quirks::v2(), Quirks::awkward_v2()]
}

#[test]
fn the_main_job_and_undo_work_on_gmail() {
    both_answers().into_iter().for_each(|quirks| does_the_main_job_and_undoes_it(Provider::Gmail, quirks));
}

#[test]
fn the_main_job_and_undo_work_on_outlook() {
    both_answers().into_iter().for_each(|quirks| does_the_main_job_and_undoes_it(Provider::Outlook, quirks));
}

#[test]
fn the_main_job_and_undo_work_on_imap() {
    both_answers().into_iter().for_each(|quirks| does_the_main_job_and_undoes_it(Provider::Imap, quirks));
}
