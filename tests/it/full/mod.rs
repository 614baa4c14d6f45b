//! Checks against packages that `tests/run --full` installs.

mod github;
