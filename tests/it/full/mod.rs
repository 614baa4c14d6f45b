//! Slow checks, and checks against packages that others wrote. `tests/run --full` installs them.

mod browser;
mod console;
mod deploy;
mod encoder;
mod github;
mod graph;
mod harness;
mod install;
mod kills;
mod large_mailboxes;
mod limits;
mod mcp;
mod month;
mod morning;
mod openapi;
mod telegram;
mod tlog;
mod types;
mod unipile;
mod upgrade;
