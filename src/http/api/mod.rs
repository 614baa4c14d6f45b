//! The routes that need a token: one file for each resource, with its handlers and wire types.

pub mod actions;
pub mod agent;
pub mod approvals;
pub mod bundles;
pub mod cases;
pub mod corrections;
pub mod event;
mod holds;
mod mcp;
mod messages;
mod page;
mod processes;
pub mod status;
pub mod timers;
mod unanswered;
pub mod wait;

use super::Routes;

pub fn routes() -> Routes {
    let resources = [
        event::routes(),
        processes::routes(),
        status::routes(),
        messages::routes(),
        actions::routes(),
        corrections::routes(),
        holds::routes(),
        cases::routes(),
        unanswered::routes(),
        approvals::routes(),
        timers::routes(),
        bundles::routes(),
        agent::routes(),
        mcp::routes(),
    ];
    resources.into_iter().fold(Routes::default(), Routes::merge)
}
