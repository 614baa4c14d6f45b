//! Checks against packages that others wrote. `tests/run --full` installs them.

mod github;
mod mcp;
mod openapi;
mod telegram;
