//! Slow checks, and checks against packages that others wrote. `tests/run --full` installs them.

mod browser;
mod console;
mod deploy;
mod encoder;
mod github;
mod mcp;
mod harness;
mod openapi;
mod telegram;
