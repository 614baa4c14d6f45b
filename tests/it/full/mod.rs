//! Checks against packages that others wrote. `tests/run --full` installs them.

mod encoder;
mod github;
mod openapi;
mod telegram;
