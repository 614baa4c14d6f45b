//! Slow checks, and checks against packages that others wrote. `tests/run --full` installs them.

mod browser;
mod console;
mod deploy;
mod encoder;
mod github;
mod harness;
mod install;
mod limits;
mod mcp;
mod openapi;
mod telegram;
