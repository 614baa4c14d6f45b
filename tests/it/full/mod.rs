//! Checks against packages that others wrote. `tests/run --full` installs them.

mod console;
mod deploy;
mod github;
mod openapi;
mod telegram;
