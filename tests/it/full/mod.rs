//! Checks against packages that others wrote. `tests/run --full` installs them.

mod browser;
mod console;
mod deploy;
mod encoder;
mod github;
mod openapi;
mod telegram;
